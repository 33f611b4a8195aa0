"""Carrying edits over to another snapshot. `test_landing.py` compares full merges with git's."""

import pytest
from support.trees import write

from gungnir_loop.workspace.merge import carry_edits
from gungnir_loop.workspace.snapshots import Snapshots

BASE = "a\n1\n2\n3\nb\n"


@pytest.mark.parametrize(
    ("edited", "other", "result", "conflicts"),
    [
        ("A\n1\n2\n3\nb\n", "a\n1\n2\n3\nB\n", "A\n1\n2\n3\nB\n", []),
        ("A\n1\n2\n3\nb\n", "A\n1\n2\n3\nB\n", "A\n1\n2\n3\nB\n", []),
        ("A\n1\n2\n3\nb\n", "x\n1\n2\n3\nB\n", "A\n1\n2\n3\nB\n", ["file"]),
        ("\0edited", "\0other", "\0edited", ["file"]),
    ],
)
def test_the_carried_edit_wins_only_the_lines_that_conflict(
    tmp_path, edited, other, result, conflicts
):
    snapshots, taken = Snapshots(tmp_path / "root", tmp_path / "home"), []
    for text in BASE, edited, other:
        write(snapshots.root, {"file": text})
        taken.append(snapshots.take({}))
    with snapshots.store.writing() as objects:
        carried = carry_edits(objects, *taken)
        cautious = carry_edits(objects, *taken, lambda _, in_conflict: not in_conflict)
    assert snapshots.read(carried.snapshot, "file").decode() == result
    assert carried.conflicts == conflicts
    assert snapshots.read(cautious.snapshot, "file").decode() == (other if conflicts else result)
