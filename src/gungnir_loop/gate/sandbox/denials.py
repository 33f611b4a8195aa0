"""Finding, in a command's output, what the sandbox kept it from writing."""

import re
from collections.abc import Iterator

from gungnir_loop.checks import CommandResult
from gungnir_loop.text import one_line

BUBBLEWRAP_WORDS = re.compile("read-only file system", re.IGNORECASE)
_WARNING = re.compile(r"warn(ing)?\b", re.IGNORECASE)
_QUOTED_PATH = re.compile(r"""['"`‘]((?:\.\.)?/[^'"`’\n]+)['"`’]""")  # noqa: RUF001
_BARE_PATH = re.compile(r"(?:^|[\s=(])((?:\.\.)?/[^\s:,;()]+)")
_CAUSE = re.compile(r"\s*(Caused by:)?\s*Read-only file system \(os error 30\)")
_REACH = 400


def with_denial(ran: CommandResult) -> CommandResult:
    """The host looks on standard error alone, and takes more words for a denial than we do."""
    return ran._replace(denied=bool(ran.confined and ran.exit_code and denied_paths(ran.output)))


def denied_paths(output: str, warnings_too: bool = False) -> list[str]:
    """A real denial names its path, as a test's mock of one seldom does."""
    return list(dict.fromkeys(_paths(output, warnings_too)))


def explain(output: str) -> str:
    """The denial and its cure, for the user."""
    paths = denied_paths(output) or denied_paths(output, warnings_too=True)
    if not paths:
        return "the sandbox denied it a file; allow that file's folder with --writable PATH"
    return (
        f"the sandbox denied it a file, {one_line(paths[0], 200)}; "
        "allow that path, or a folder above it, with --writable PATH"
    )


def _paths(output: str, warnings_too: bool) -> Iterator[str]:
    for found, _ in zip(BUBBLEWRAP_WORDS.finditer(output), range(100), strict=False):
        *earlier, before = output[max(found.start() - _REACH, 0) : found.start()].split("\n")
        after = output[found.end() : found.end() + _REACH].split("\n")[0]
        if _CAUSE.fullmatch(before + found[0] + after):  # Rust names the path on an earlier line
            before = next((line for line in reversed(earlier) if "/" in line), "")
        if _WARNING.search(before) and not warnings_too:
            continue
        # The nearest path: an earlier one is often the program or the script that complains.
        if paths := _named(after)[:1] or _named(before)[-1:]:
            yield paths[0]


def _named(text: str) -> list[str]:
    return _QUOTED_PATH.findall(text) or _BARE_PATH.findall(text)
