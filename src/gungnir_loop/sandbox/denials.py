"""Finding, in a command's output, what the sandbox kept it from writing."""

import re
from collections.abc import Iterator

from gungnir_loop.checks import CommandResult
from gungnir_loop.text import one_line

_BUBBLEWRAP_WORDS = re.compile("read-only file system", re.IGNORECASE)
_OTHER_WORDS = re.compile("permission denied|operation not permitted", re.IGNORECASE)
"""Landlock's and Seatbelt's."""
_WARNING = re.compile(r"warn(ing)?\b", re.IGNORECASE)
_QUOTED_PATH = re.compile(r"""['"`‘]((?:\.\.)?/[^'"`’\n]+)['"`’]""")  # noqa: RUF001
_BARE_PATH = re.compile(r"(?:^|[\s=(])((?:\.\.)?/[^\s:,;()]+)")
_CAUSE = re.compile(r"\s*(Caused by:)?\s*[\w -]+ \(os error \d+\)")
_REACH = 400


def with_denial(ran: CommandResult, is_bubblewrap: bool = True) -> CommandResult:
    """The host looks on standard error alone, and takes more words for a denial than we do."""
    words = _BUBBLEWRAP_WORDS if is_bubblewrap else _OTHER_WORDS
    has_failed = ran.confined and bool(ran.exit_code)
    return ran._replace(denied=has_failed and any(_paths(ran.output, words)))


def denied_paths(output: str) -> list[str]:
    """A real denial names its path, as a test's mock of one seldom does."""
    return [*dict.fromkeys([*_paths(output, _BUBBLEWRAP_WORDS)] or _paths(output, _OTHER_WORDS))]


def explain(output: str) -> str:
    """The denial and its cure, for the user."""
    paths = denied_paths(output)
    if not paths:
        return "the sandbox denied it a file; allow that file's folder with --writable PATH"
    return (
        f"the sandbox denied it a file, {one_line(paths[0], 200)}; "
        "allow that path, or a folder above it, with --writable PATH"
    )


def _paths(output: str, words: re.Pattern[str]) -> Iterator[str]:
    for found, _ in zip(words.finditer(output), range(100), strict=False):
        *earlier, before = output[max(found.start() - _REACH, 0) : found.start()].split("\n")
        after = output[found.end() : found.end() + _REACH].split("\n")[0]
        if _CAUSE.fullmatch(before + found[0] + after):  # Rust names the path on an earlier line
            before = next((line for line in reversed(earlier) if "/" in line), "")
        if _WARNING.search(before):
            continue
        # The nearest path: an earlier one is often the program or the script that complains.
        if paths := _named(after)[:1] or _named(before)[-1:]:
            yield paths[0]


def _named(text: str) -> list[str]:
    return _QUOTED_PATH.findall(text) or _BARE_PATH.findall(text)
