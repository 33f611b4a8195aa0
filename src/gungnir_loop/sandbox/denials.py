"""Finding, in a command's output, what the sandbox kept it from writing or reaching."""

import contextlib
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from gungnir_loop.checks import CommandResult
from gungnir_loop.sandbox.confinement import Confinement
from gungnir_loop.text import one_line

_BUBBLEWRAP_WORDS = re.compile("read-only file system", re.IGNORECASE)
_OTHER_WORDS = re.compile("permission denied|operation not permitted", re.IGNORECASE)
"""Landlock's and Seatbelt's."""
_WARNING = re.compile(r"warn(ing)?\b", re.IGNORECASE)
_QUOTED_PATH = re.compile(r"""['"`‘]((?:\.\.)?/[^'"`’\n]+)['"`’]""")  # noqa: RUF001
_BARE_PATH = re.compile(r"(?:^|[\s=(])((?:\.\.)?/[^\s:,;()]+)")
_CAUSE = re.compile(r"\s*(Caused by:)?\s*[\w -]+ \(os error \d+\)")
_REACH = 400
_REAL_FOLDER = "gungnir: commands run in a copy of the workspace, and cannot use the real "
_IN_TMP = re.compile(r"""(?<![\w.])/tmp/[^\s'"`:,;()]+""")
_HIDDEN_SOCKET = "gungnir: the sandbox has a /tmp of its own, which lacks the socket "


def with_denial(ran: CommandResult, confinement: Confinement) -> CommandResult:
    """Mark a failed command whose output names a path that the sandbox denied it."""
    if not (ran.confined and ran.exit_code):
        return ran
    paths = [*_paths(ran.output, _BUBBLEWRAP_WORDS)]
    if (backend := confinement.backend) and not backend.has_mounts:
        # These words are also those of a file's own permissions, which rule in the workspace.
        named = _paths(ran.output, _OTHER_WORDS)
        paths += [each for each in named if not _is_within(each, confinement.root)]
    real = [each for each in paths if confinement.copy and _is_within(each, confinement.workspace)]
    if real and _REAL_FOLDER not in ran.output:
        ran = ran._replace(output=f"{ran.output}\n{_REAL_FOLDER}{real[0]}\n")
    if socket := _hidden_socket(ran.output, confinement):
        note = "" if _HIDDEN_SOCKET in ran.output else f"\n{_HIDDEN_SOCKET}{socket}\n"
        return ran._replace(output=ran.output + note, denied=True)
    return ran._replace(denied=bool(paths))


def _hidden_socket(output: str, confinement: Confinement) -> str | None:
    """Return a socket that the output names, if the user's /tmp has it and the sandbox's not."""
    shown = [confinement.root, *confinement.writable]
    for found, _ in zip(_IN_TMP.finditer(output), range(1000), strict=False):
        with contextlib.suppress(OSError, ValueError):
            is_shown = any(_is_within(found[0], folder) for folder in shown)
            if not is_shown and Path(found[0]).is_socket():
                return found[0] if confinement.backend and confinement.backend.has_mounts else None
    return None


def denied_paths(output: str) -> list[str]:
    """List the denied paths. A real denial names its path, as a test's mock of one seldom does."""
    return [*dict.fromkeys([*_paths(output, _BUBBLEWRAP_WORDS)] or _paths(output, _OTHER_WORDS))]


def explain(output: str) -> str:
    """Tell the user of the denial and its cure."""
    if real := output.partition(_REAL_FOLDER)[2].partition("\n")[0]:
        return (
            f"it runs in a copy of your folder, yet asked for {one_line(real, 200)} in the real "
            "one; make that path relative, or add --in-place"
        )
    if socket := one_line(output.partition(_HIDDEN_SOCKET)[2].partition("\n")[0], 200):
        return (
            f"the sandbox hides the socket {socket}; open it with --writable {shlex.quote(socket)}"
        )
    paths = denied_paths(output)
    if not paths:
        return "the sandbox denied it a file; allow that file's folder with --writable PATH"
    return (
        f"the sandbox denied it a file, {one_line(paths[0], 200)}; "
        "allow that path, or a folder above it, with --writable PATH"
    )


def _is_within(path: str, folder: Path) -> bool:
    return Path(os.path.normpath(path)).is_relative_to(folder)


def _paths(output: str, words: re.Pattern[str]) -> Iterator[str]:
    """Yield the path nearest to each match of `words` in the output, except in warnings."""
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
