"""Finding the model's view that a path shows, and reading that view's records.

Under mounts the workspace's own path names the view, and in a copy another path does. Either way,
what is kept for each workspace, such as its snapshots and caches, belongs to the user's folder.
"""

import contextlib
import json
import marshal
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from gungnir_loop.files import write_atomically
from gungnir_loop.workspace.tree import Entry, Tree
from gungnir_loop.workspace.views.interface import Mount, shows_a_copy

RECORD, USERS, _HIDDEN = "record.json", "users", "hidden"


class ViewRecord(NamedTuple):
    """How a model's view began."""

    time_ns: int
    mounts: Sequence[Mount]
    refs: Mapping[str, str] | None
    """Git's, with `HEAD`. None unless the view has a copy of the user's repository."""
    workspace: str = ""
    """The user's folder."""

    @classmethod
    def load(cls, folder: Path) -> Self:
        fields = json.loads((folder / RECORD).read_bytes())
        mounts = []
        for kind, *paths in fields["mounts"]:
            source, target, layer = (path and Path(present_path(folder, path)) for path in paths)
            mounts.append(Mount(kind, source, target, layer))
        fields["mounts"] = mounts
        return cls(**fields)

    def save(self, folder: Path) -> None:
        write_atomically(folder / RECORD, json.dumps(self._asdict(), default=str).encode())


def present_path(folder: Path, recorded: str) -> str:
    """Return where a path that a model's view has recorded is now, as the home may have moved."""
    _, name, within = recorded.partition(f"/work/{folder.name}/")
    return f"{folder}/{within}" if name else recorded


def work_views_folder(home: Path) -> Path:
    return home / "gungnir" / "work"


def folder_of_copy(path: Path, home: Path) -> Path | None:
    """Return the folder of the model's view in which this path would lie."""
    views = work_views_folder(home)
    return views / path.relative_to(views).parts[0] if views in path.parents else None


def find_copy(root: Path, home: Path) -> ViewRecord | None:
    """Return the record of the model's copy whose path is `root`."""
    if (folder := folder_of_copy(root, home)) and (folder / RECORD).exists():
        record = ViewRecord.load(folder)
        if shows_a_copy(record.mounts) and record.mounts[0].target == root:
            return record
    return None


def users_folder(root: Path, home: Path) -> Path:
    """Return the workspace that `root` is a copy of, or else `root` itself."""
    copy = find_copy(root, home)
    return Path(copy.workspace) if copy else root


def find_enclosing_view(root: Path, home: Path) -> Path | None:
    """Return the folder of the model's view that this process sees at `root`."""
    if find_copy(root, home):
        return folder_of_copy(root, home)
    for tree in work_views_folder(home).glob("*/tree"):
        with contextlib.suppress(OSError):
            if os.path.samestat(root.stat(), tree.stat()):
                return tree.parent
    return None


def save_hidden(view: Path, hidden: Tree) -> None:
    folders = {p: (each.mode, hidden.listing(each.content)) for p, each in hidden.folders.items()}
    (view / _HIDDEN).write_bytes(marshal.dumps(folders))


def hidden_in(view: Path | None) -> Tree | None:
    """Return the files that this view lacks, and that each snapshot of it has all the same."""
    if view is None or not (view / _HIDDEN).exists():
        return None
    folders = marshal.loads((view / _HIDDEN).read_bytes())
    return Tree({p: Entry(mode, p) for p, (mode, _) in folders.items()}, lambda p: folders[p][1])
