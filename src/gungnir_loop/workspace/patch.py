"""One file's change, as `git apply` takes it.

dulwich writes no binary patch, quotes no path, and takes a lone carriage return for a line's end.
"""

import base64
import difflib
import hashlib
import os
import re
import stat
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from gungnir_loop.workspace.tree import Entry, how_changed

_CONTEXT = 3
_MAX_TEXT_BYTES = 16 << 20
_MAX_MATCHED_LINES = 20_000  # past this, matching lines up can take minutes
_BINARY_LINE_BYTES = 52
_LENGTH_LETTERS = b" ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"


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
    content: bytes


class _Span(NamedTuple):
    """Old lines that give way to new ones."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


def compare(
    path: str, before: Entry | None, after: Entry | None, read: Callable[[str], bytes]
) -> tuple[FileChange, Callable[[], bytes]]:
    """The change, and what makes its patch, which costs more."""
    change = FileChange(path, how_changed(before, after))
    if not all(entry.has_content for entry in (before, after) if entry):
        return change._replace(binary=True, saved=False), bytes
    if before and after and stat.S_IFMT(before.mode) != stat.S_IFMT(after.mode):
        gone, removal = compare(path, before, None, read)
        come, addition = compare(path, None, after, read)
        counts = come.added, gone.removed, gone.binary or come.binary
        return FileChange(path, "changed", *counts), lambda: removal() + addition()
    old, new = (_Side(e.git_mode, read(e.content)) if e else _Side(0, b"") for e in (before, after))
    if old.content == new.content:
        return change, lambda: _header(path, old, new)
    if any(b"\0" in each.content or len(each.content) > _MAX_TEXT_BYTES for each in (old, new)):
        return change._replace(binary=True), lambda: _header(path, old, new) + _binary(old, new)
    old_lines, new_lines = (re.findall(rb"[^\n]*\n|[^\n]+", each.content) for each in (old, new))
    spans = _spans(old_lines, new_lines)
    change = change._replace(
        added=sum(span.new_end - span.new_start for span in spans),
        removed=sum(span.old_end - span.old_start for span in spans),
    )

    def text() -> bytes:
        end = b"\t\n" if " " in path else b"\n"
        sides = (b"--- ", "a/", old), (b"+++ ", "b/", new)
        names = [
            mark + (_quoted(side + path) + end if each.mode else b"/dev/null\n")
            for mark, side, each in sides
        ]
        return b"".join([_header(path, old, new), *names, *_hunks(old_lines, new_lines, spans)])

    return change, text


def _header(path: str, old: _Side, new: _Side) -> bytes:
    lines = [b"diff --git %s %s" % (_quoted(f"a/{path}"), _quoted(f"b/{path}"))]
    if not old.mode:
        lines.append(b"new file mode %o" % new.mode)
    elif not new.mode:
        lines.append(b"deleted file mode %o" % old.mode)
    elif old.mode != new.mode:
        lines += [b"old mode %o" % old.mode, b"new mode %o" % new.mode]
    if (ids := (_git_id(old), _git_id(new)))[0] != ids[1]:
        lines.append(b"index %s..%s" % ids + (b" %o" % old.mode if old.mode == new.mode else b""))
    return b"\n".join(lines) + b"\n"


def _git_id(side: _Side) -> bytes:
    if not side.mode:
        return b"0" * 40
    blob = hashlib.sha1(b"blob %d\0" % len(side.content), usedforsecurity=False)
    blob.update(side.content)
    return blob.hexdigest().encode()


def _quoted(path: str) -> bytes:
    name = os.fsencode(path)
    escaped = re.sub(rb'[^ -~]|["\\]', lambda found: b"\\%03o" % found[0][0], name)
    return name if escaped == name and b" /" not in name else b'"%s"' % escaped


def _binary(old: _Side, new: _Side) -> bytes:
    lines = [b"GIT binary patch"]
    for content in (new.content, old.content):
        packed = zlib.compress(content, 1)
        lines.append(b"literal %d" % len(content))
        for start in range(0, len(packed), _BINARY_LINE_BYTES):
            piece = packed[start : start + _BINARY_LINE_BYTES]
            lines.append(b"%c%s" % (_LENGTH_LETTERS[len(piece)], base64.b85encode(piece, pad=True)))
        lines.append(b"")
    return b"\n".join(lines) + b"\n"


def _spans(old: Sequence[bytes], new: Sequence[bytes]) -> list[_Span]:
    def shared(one: Sequence[bytes], other: Sequence[bytes]) -> int:
        unlike = (n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
        return next(unlike, min(len(one), len(other)))

    head = shared(old, new)
    tail = shared(old[head:][::-1], new[head:][::-1])
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    if min(len(old), len(new)) > _MAX_MATCHED_LINES:
        return [_Span(head, head + len(old), head, head + len(new))]
    return [
        _Span(*(head + index for index in indexes))
        for tag, *indexes in difflib.SequenceMatcher(None, old, new).get_opcodes()
        if tag != "equal"
    ]


def _hunks(old: Sequence[bytes], new: Sequence[bytes], spans: Sequence[_Span]) -> Iterator[bytes]:
    groups: list[list[_Span]] = []
    for span in spans:
        if not groups or span.old_start - groups[-1][-1].old_end > 2 * _CONTEXT:
            groups.append([])
        groups[-1].append(span)
    for group in groups:
        first, last = group[0], group[-1]
        lead, trail = min(_CONTEXT, first.old_start), min(_CONTEXT, len(old) - last.old_end)
        yield b"@@ -%s +%s @@\n" % (
            _range(first.old_start - lead, last.old_end + trail),
            _range(first.new_start - lead, last.new_end + trail),
        )
        at = first.old_start - lead
        for span in group:
            yield from _marked(b" ", old[at : span.old_start])
            yield from _marked(b"-", old[span.old_start : span.old_end])
            yield from _marked(b"+", new[span.new_start : span.new_end])
            at = span.old_end
        yield from _marked(b" ", old[at : at + trail])


def _range(start: int, end: int) -> bytes:
    return b"%d" % end if end - start == 1 else b"%d,%d" % (start + (end > start), end - start)


def _marked(mark: bytes, lines: Sequence[bytes]) -> Iterator[bytes]:
    for line in lines:
        yield mark + line + (b"" if line.endswith(b"\n") else b"\n\\ No newline at end of file\n")
