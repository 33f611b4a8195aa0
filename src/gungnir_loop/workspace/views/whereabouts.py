"""Whether a process is inside a model's view. There the workspace's path names another folder."""

import contextlib
import marshal
import os
from pathlib import Path

from gungnir_loop.workspace.tree import Entry, Tree

_HIDDEN = "hidden"


def work_views_folder(home: Path) -> Path:
    return home / "gungnir" / "work"


def view_at(root: Path, home: Path) -> Path | None:
    """The folder of the model's view that this process sees at `root`."""
    for tree in work_views_folder(home).glob("*/tree"):
        with contextlib.suppress(OSError):
            if os.path.samestat(root.stat(), tree.stat()):
                return tree.parent
    return None


def save_hidden(view: Path, hidden: Tree) -> None:
    folders = {p: (each.mode, hidden.listing(each.content)) for p, each in hidden.folders.items()}
    (view / _HIDDEN).write_bytes(marshal.dumps(folders))


def hidden_in(view: Path | None) -> Tree | None:
    """The files that this view lacks, and that each snapshot of it has all the same."""
    if view is None or not (view / _HIDDEN).exists():
        return None
    folders = marshal.loads((view / _HIDDEN).read_bytes())
    return Tree({p: Entry(mode, p) for p, (mode, _) in folders.items()}, lambda p: folders[p][1])
