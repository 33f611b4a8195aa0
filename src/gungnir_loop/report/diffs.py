"""The difference between two snapshots, cut to what a page can hold. It only reads."""

import os
import re
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple, Self

import attrs

from gungnir_loop.checks import NoSnapshot, ToReview
from gungnir_loop.commands.changes import totals
from gungnir_loop.masking import Secrets
from gungnir_loop.text import counted, printable
from gungnir_loop.workspace.patch import FileChange
from gungnir_loop.workspace.snapshots import UNSAVED, Snapshots

MAX_FILES = 5000
MAX_LINES_OF_A_FILE = 500
MAX_LINE_CHARS = 500
MAX_PAGE_CHARS = 4_000_000
"""The limit for all diffs of a page. The markup of a line or a file counts toward it too."""
_LINE_COST, _FILE_COST = 15, 300
_OPEN_LINES = 120
_UNGROUPED_FILES = 25
_TAGS = {"+": "ins", "-": "del", "@": "b", "\\": "b"}


class Line(NamedTuple):
    """One line of a patch, with the HTML tag that shows it."""

    tag: str
    text: str
    is_to_review: bool = False
    begins: tuple[tuple[int, ToReview], ...] = ()
    """The places to review that are first seen here, with their numbers."""


class FileDiff(NamedTuple):
    change: FileChange
    lines: Sequence[Line]
    note: str

    @property
    def path(self) -> str:
        return self.change.path.replace("\n", "\\n")

    @property
    def has_review(self) -> bool:
        return any(line.begins for line in self.lines)


class Group(NamedTuple):
    """The changed files below one folder."""

    folder: str
    files: Sequence[FileDiff]
    totals: str


class Diff(NamedTuple):
    summary: str
    """The totals, or why there are none."""
    files: Sequence[FileDiff] = ()
    unlisted: int = 0

    @classmethod
    def unavailable(cls, cause: Exception) -> Self:
        """Return a diff that only says why it cannot be shown."""
        return cls(f"the changes cannot be shown: {cause}")

    @property
    def is_short(self) -> bool:
        """Tell whether the diff is short enough to be shown unfolded."""
        return sum(len(each.lines) + 2 for each in self.files) <= _OPEN_LINES

    @property
    def marked(self) -> set[int]:
        """Return the numbers of the notes that are marked in this diff."""
        return {number for file in self.files for line in file.lines for number, _ in line.begins}

    @property
    def groups(self) -> list[Group]:
        """Group the files by folder, as deep as leaves few groups.

        If the files are few, there are no groups.
        """
        if len(self.files) <= _UNGROUPED_FILES:
            return []

        def folder(file: FileDiff) -> str:
            return "".join(f"{part}/" for part in file.path.split("/")[:-1][:depth]) or "./"

        for depth in range(4, 0, -1):  # noqa: B007
            if len(set(map(folder, self.files))) <= _UNGROUPED_FILES:
                break
        grouped = ((name, [*own]) for name, own in groupby(sorted(self.files, key=folder), folder))
        return [Group(name, own, totals([each.change for each in own])) for name, own in grouped]


@attrs.define
class DiffReader:
    """Reads the diffs of one page, within its size limit.

    The first that are asked for get the room.
    """

    room: int = MAX_PAGE_CHARS

    def between(
        self, snapshots: Snapshots, before: str, after: str, review: Sequence[ToReview] = ()
    ) -> Diff:
        """Return the diff between two snapshots, with its secrets masked and `review` marked."""
        changes = []
        files: list[FileDiff] = []
        secrets = Secrets.known(snapshots.root, os.environ)
        try:
            for change, patch in snapshots.patches(before, after):
                changes.append(change)
                if len(files) < MAX_FILES and (self.room > 0 or len(files) < _UNGROUPED_FILES):
                    file = self._file_diff(change, patch, secrets)
                    files.append(_with_notes(file, review) if review else file)
        except NoSnapshot as error:
            return Diff.unavailable(error)
        return Diff(totals(changes), files, len(changes) - len(files))

    def _file_diff(self, change: FileChange, patch: bytes, secrets: Secrets) -> FileDiff:
        """Turn a file's patch into masked lines for the page, and deduct them from its room."""
        self.room -= _FILE_COST
        if change.binary:
            return FileDiff(change, (), "binary" if change.saved else UNSAVED)
        header, has_hunks, hunks = secrets.masked(patch.decode(errors="replace")).partition("\n@@")
        lines = f"@@{hunks}".removesuffix("\n").split("\n") if has_hunks else []
        if all(line.endswith("\r") for line in lines if line[:1] in " +-"):
            lines = [line.removesuffix("\r") for line in lines]
        shown = [_parse_line(text) for text in lines[:MAX_LINES_OF_A_FILE]] if self.room > 0 else []
        self.room -= sum(len(line.text) + _LINE_COST for line in shown)
        notes = []
        if "\nnew mode " in header:
            notes.append("its mode changed")
        if " 120000" in header.partition("\n")[2].partition("\n---")[0]:
            notes.append("a link")
        if hidden := len(lines) - len(shown):
            notes.append(f"{counted(hidden, 'line')} not shown")
        return FileDiff(change, shown, ", ".join(notes))


def _with_notes(file: FileDiff, review: Sequence[ToReview]) -> FileDiff:
    """Return a file's diff with the lines marked that these notes are about."""
    tried = ((n, place) for n, place in enumerate(review, 1) if place.why != "untried")
    places = [(n, place) for n, place in tried if place.path == file.change.path]
    lines, seen, number = [], set[int](), 0
    for line in file.lines:
        if hunk := re.match(r"@@ -\S+ \+(\d+)", line.text):
            number = int(hunk[1]) - 1
        elif line.tag in ("ins", "span"):
            number += 1
            around = [(n, place) for n, place in places if place.start <= number <= place.end]
            begins = tuple((n, place) for n, place in around if n not in seen)
            seen.update(n for n, _ in begins)
            line = line._replace(is_to_review=bool(around), begins=begins)
        lines.append(line)
    return file._replace(lines=lines)


def _parse_line(text: str) -> Line:
    cut = f"{text[:MAX_LINE_CHARS]}…" if len(text) > MAX_LINE_CHARS else text
    return Line(_TAGS.get(text[:1], "span"), printable(cut))  # An escape code here is content.
