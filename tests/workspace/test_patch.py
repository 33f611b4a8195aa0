"""Counting and showing one file's change. `tests/commands/test_undo.py` has git apply many more."""

from gungnir_loop.workspace.patch import compare
from gungnir_loop.workspace.tree import Entry


def test_two_distant_edits_among_repeated_lines_are_two_lines():
    old = [f"{number % 10}\n" for number in range(1000)]
    new = [*old[:7], "x\n", *old[8:992], "y\n", *old[993:]]
    sides = (Entry(0o100644, "".join(lines)) for lines in (old, new))
    change, patch = compare("digits", *sides, str.encode)
    assert (change.added, change.removed, patch().count(b"\n@@ ")) == (2, 2, 2)
