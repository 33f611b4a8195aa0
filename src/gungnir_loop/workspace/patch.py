"""One file's change, as `git apply` takes it.

libgit2 compares the contents. The header is ours, since libgit2 knows no mode for bytes in memory
and takes no path that is not UTF-8.
"""

import re
import stat
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from gungnir_loop.workspace.git.checkout import blob_id
from gungnir_loop.workspace.git.repository import quoted_path
from gungnir_loop.workspace.tree import Entry, how_changed

if TYPE_CHECKING:
    import pygit2

_MAX_TEXT_BYTES = 16 << 20
_BODY_START = re.compile(rb"(?m)^(?:@@ |GIT binary patch$)")


class FileChange(NamedTuple):
    path: str
    how: str
    """`added`, `changed` or `removed`."""
    added: int = 0
    removed: int = 0
    """Lines."""
    binary: bool = False
    saved: bool = True
    """False if it is too large or unreadable for a snapshot. It then has no patch."""


class _Side(NamedTuple):
    mode: int
    """Zero where the file does not exist."""
    content: bytes


def compare(
    path: str, before: Entry | None, after: Entry | None, read: Callable[[str], bytes]
) -> tuple[FileChange, Callable[[], bytes]]:
    """Return a file's change, and a function that makes its patch, which costs more."""
    change = FileChange(path, how_changed(before, after))
    if not all(entry.has_content for entry in (before, after) if entry):
        return change._replace(binary=True, saved=False), bytes
    if before and after and stat.S_IFMT(before.mode) != stat.S_IFMT(after.mode):
        removal, removal_patch = compare(path, before, None, read)
        addition, addition_patch = compare(path, None, after, read)
        counts = addition.added, removal.removed, removal.binary or addition.binary
        return FileChange(path, "changed", *counts), lambda: removal_patch() + addition_patch()
    old, new = (_Side(e.git_mode, read(e.content)) if e else _Side(0, b"") for e in (before, after))
    if old.content == new.content:
        return change, lambda: _header(path, old, new)
    if any(b"\0" in each.content or len(each.content) > _MAX_TEXT_BYTES for each in (old, new)):
        change = change._replace(binary=True)
        return change, lambda: _header(path, old, new) + _body(_diff(old, new, is_binary=True))
    diff = _diff(old, new, is_binary=False)
    _, added, removed = diff.line_stats
    change = change._replace(added=added, removed=removed)
    return change, lambda: _header(path, old, new) + _file_names(path, old, new) + _body(diff)


def _diff(old: _Side, new: _Side, is_binary: bool) -> "pygit2.Patch":
    import pygit2  # It is slow to import.
    from pygit2.enums import DiffOption

    flags = DiffOption.FORCE_BINARY | DiffOption.SHOW_BINARY if is_binary else DiffOption.FORCE_TEXT
    return pygit2.Patch.create_from(old.content, new.content, flag=flags)


def _body(diff: "pygit2.Patch") -> bytes:
    """Return the hunks or the binary data, without libgit2's own header."""
    text = diff.data
    start = _BODY_START.search(text)
    assert start is not None
    return text[start.start() :]


def _header(path: str, old: _Side, new: _Side) -> bytes:
    """Build the `diff --git` header for one file, with its modes and blob ids."""
    lines = [f"diff --git {_quoted(f'a/{path}')} {_quoted(f'b/{path}')}"]
    if not old.mode:
        lines.append(f"new file mode {new.mode:o}")
    elif not new.mode:
        lines.append(f"deleted file mode {old.mode:o}")
    elif old.mode != new.mode:
        lines += [f"old mode {old.mode:o}", f"new mode {new.mode:o}"]
    old_id, new_id = (blob_id(side.content) if side.mode else "0" * 40 for side in (old, new))
    if old_id != new_id:
        lines.append(
            f"index {old_id}..{new_id}" + (f" {old.mode:o}" if old.mode == new.mode else "")
        )
    return "".join(f"{line}\n" for line in lines).encode()


def _file_names(path: str, old: _Side, new: _Side) -> bytes:
    end = "\t" if " " in path else ""
    old_name = _quoted(f"a/{path}") + end if old.mode else "/dev/null"
    new_name = _quoted(f"b/{path}") + end if new.mode else "/dev/null"
    return f"--- {old_name}\n+++ {new_name}\n".encode()


def _quoted(path: str) -> str:
    """Quote a path only where `git apply` would misread it."""
    quoted = quoted_path(path)
    return quoted if "\\" in quoted or " /" in path else path
