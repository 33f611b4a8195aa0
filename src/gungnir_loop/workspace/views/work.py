"""The view that a model works in. It is filled once, and kept until its work has landed."""

import contextlib
import os
import stat
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

from gungnir_loop.errors import UsageError
from gungnir_loop.file_lock import FileLock
from gungnir_loop.home import require_writable
from gungnir_loop.workspace.git.branch import init_with_one_commit
from gungnir_loop.workspace.git.repository import Repository, git_folders_outside
from gungnir_loop.workspace.ignore import IgnoreRules
from gungnir_loop.workspace.tree import Entry, Tree, id_of, split, to_listing, with_parent_folders
from gungnir_loop.workspace.views.interface import Mount, Scene, shows_a_copy
from gungnir_loop.workspace.views.location import (
    RECORD,
    ViewRecord,
    folder_of_copy,
    save_hidden,
    work_views_folder,
)
from gungnir_loop.workspace.views.mirror import remove
from gungnir_loop.workspace.views.mounts import has_namespaces
from gungnir_loop.workspace.views.view import NoRoomForView, ViewFolder, move_view, views_folder
from gungnir_loop.workspace.views.ways import Copied, Mounted, way_to_show

_MERGE, _NOT_REUSABLE = "merge", "not-reusable"
_LEAVING_SECONDS = 15  # a host whose caller was killed leaves within ten
_MOST_SPARES = 3


class WorkView(ViewFolder):
    """The model's view. Any number can show one workspace at once. `open_view` reads its files.

    A large view takes long to make and to remove, so a discarded one is kept as a spare.
    """

    _is_for_work = True

    def __init__(self, root: Path, home: Path, name: str, as_copy: bool = False) -> None:
        """Find the view of this name. `as_copy` counts only if it has not been filled."""
        self.name, self.folder = name, work_views_folder(home) / name
        try:
            mounts = self.start.mounts
        except (OSError, ValueError):
            way = way_to_show(root, root, self.folder, as_copy)
        else:
            way = (Copied if shows_a_copy(mounts) else Mounted)(
                root, root, self.folder, mounts[0].source
            )
        super().__init__(way, home)

    @classmethod
    def new(cls, root: Path, home: Path, as_copy: bool = False, at: Path | None = None) -> Self:
        """Make a view that is yet to be filled: mounted where that is allowed, and else a copy.

        `at` is the path of an earlier view, which this one has too if it can.
        """
        view = cls(root, home, uuid.uuid4().hex, (as_copy and at != root) or not has_namespaces())
        if at and (earlier := folder_of_copy(at, home)) and not (earlier / RECORD).exists():
            view = cls(root, home, earlier.name, as_copy=True)
        require_writable(view.folder.parent)
        try:
            for folder in (view.folder.parent.parent, view.folder.parent):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            view.discard()
            _move_any(((spare, view.folder) for spare in view._spares), was_used=False)
            view.folder.mkdir(mode=0o700, exist_ok=True)
            view.tree.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise NoRoomForView(view.folder, error) from error
        return view

    @property
    def is_filled(self) -> bool:
        return (self.folder / RECORD).exists()

    @property
    def start(self) -> ViewRecord:
        return ViewRecord.load(self.folder)

    @property
    def mounts(self) -> list[Mount]:
        """Those whose place is still there. Until it is filled, only that of its own folder."""
        mounts = [Mount("bind", self.tree, self.path)]
        for mount in self.start.mounts[1:] if self.is_filled else ():
            is_within = any(mount.target.is_relative_to(each.target) for each in mounts)
            place = _copy_of(mount.target, mounts) if is_within else mount.target
            if mount.source.exists() and place.exists() and place.resolve() == place:
                mounts.append(mount)
        return mounts

    def entrance(self, later: int | None = None) -> list[str]:
        """Build the words that put a process in the view. Start it at `path`, with `variables`."""
        return self.way.entrance(self.mounts, later)

    def variables(self, env: Mapping[str, str]) -> dict[str, str]:
        """Return the environment for a process in the view."""
        return self.way.variables(env)

    @contextlib.contextmanager
    def held(self, patience: float = _LEAVING_SECONDS) -> Iterator[int]:
        """Hold it for the block, and yield the descriptor, which a host is to keep open too."""
        # Not the folder itself, whose lock is the folder mutex of those inside.
        with FileLock(self.folder / "held", create=True) as lock:
            if not lock.acquire(timeout=patience):
                raise UsageError("that run is at work; let it end first")
            yield lock.descriptor

    def fill(
        self,
        scene: Scene,
        rules: IgnoreRules,
        is_hidden: Callable[[str], bool] | None = None,
    ) -> None:
        """Fill it, so that a snapshot of it is the scene's own."""
        began = time.time_ns()
        with self.store.reading() as objects:
            tree = objects.tree(scene.snapshot)
            hidden = {p: entry for p, entry in tree.files() if is_hidden(p)} if is_hidden else {}
        if is_hidden and not hidden:
            raise UsageError("--hide matches no file, or only files that git ignores")
        self._show(scene._replace(instead=dict.fromkeys(hidden), with_output=not hidden), rules)
        mounts, refs = list(self._mounts), None
        lacking = hidden | (self._linked_files(scene, mounts) if self.way.is_copy else {})
        try:
            for prefix in self.shown:
                mode = stat.S_IMODE(tree.folders[prefix].mode)
                (self.tree / prefix).chmod(mode | stat.S_IRWXU)
            if lacking:
                save_hidden(self.folder, _tree_of(lacking, tree))
            if hidden:
                mounts = self._without_history(mounts)
            elif repository := self.repository():
                refs = repository.refs()
            ViewRecord(scene.taken_ns or began, mounts, refs, str(self.root)).save(self.folder)
        except OSError as error:
            raise NoRoomForView(self.folder, error) from error

    def repository(self) -> Repository | None:
        """Return its copy of the user's repository, to be read from outside the view."""
        if (users := Repository.around(self.root)) is None:
            return None
        outer = enumerate(git_folders_outside(self.root))
        copies = [Mount("bind", self.folder / f"git-{n}", each) for n, each in outer]
        copies.append(Mount("bind", self.tree, self.root))
        copy = Repository(users.top, _copy_of(users.own.resolve(), copies))
        copy.common = _copy_of(users.common.resolve(), copies)
        return copy if copy.common.resolve().is_relative_to(self.folder) else None

    @property
    def shows_a_merge(self) -> bool:
        """Whether it holds a merge with the user's edits, since a kill came while judging that."""
        return (self.folder / _MERGE).exists()

    def mark_merge(self, shows_a_merge: bool) -> None:
        """Record whether it holds a merge, so that the next command knows after a kill."""
        if shows_a_merge:
            (self.folder / _MERGE).touch()
        else:
            (self.folder / _MERGE).unlink()

    def forbid_reuse(self) -> None:
        """Keep it from becoming a spare, since a process that outlives the run may write there."""
        (self.folder / _NOT_REUSABLE).touch()

    def discard(self) -> None:
        """Remove the view, but keep its own files as a spare for the next if that is allowed."""
        with contextlib.suppress(OSError):  # `prune` takes what is left
            (self.folder / RECORD).unlink(missing_ok=True)
            if self.tree.exists() and not (self.folder / _NOT_REUSABLE).exists():
                for path in self.folder.iterdir():
                    if not path.name.startswith(("at", "tree", "placed", "git-")):
                        remove(path)
                views_folder(self.home).mkdir(mode=0o700, exist_ok=True)
                _move_any(((self.folder, spare) for spare in self._spares), was_used=True)
            remove(self.folder)

    @property
    def _spares(self) -> list[Path]:
        name = f"{id_of(os.fsencode(self.root))}-{'copy' if self.way.is_copy else 'mounted'}"
        return [views_folder(self.home) / f"{name}-spare-{n}" for n in range(_MOST_SPARES)]

    def _linked_files(self, scene: Scene, mounts: Sequence[Mount]) -> dict[str, Entry]:
        """List the snapshot's files that are too large to copy, to which a copy has mere links."""
        shared = (each.source for each in mounts if self.root in each.source.parents)
        with self.store.reading() as objects:
            paths = [str(path.relative_to(self.root)) for path in shared]
            entries = objects.tree(scene.snapshot).entries(paths)
        return {path: entry for path, entry in entries.items() if entry}

    def _without_history(self, mounts: Sequence[Mount]) -> list[Mount]:
        """Replace git's objects, which hold the hidden files, by a repository of one commit."""
        outer = [
            each for each in mounts[1:] if each.kind == "bind" and each.source.parent == self.folder
        ]
        gits = [self.root / prefix / ".git" for prefix in self.shown] + git_folders_outside(
            self.root
        )
        for prefix in self.shown:
            remove(self.tree / prefix / ".git")
        for each in outer:
            remove(each.source)
            each.source.mkdir()
        if Repository.around(self.root):
            init_with_one_commit(self.tree)
        return [m for m in mounts if m in outer or not any(map(m.target.is_relative_to, gits))]


def _move_any(moves: Iterable[tuple[Path, Path]], was_used: bool) -> None:
    """Make the first of these moves that is possible. Other runs compete for the spares."""
    for old, new in moves:
        with contextlib.suppress(OSError, ValueError, TypeError, EOFError):
            move_view(old, new, was_used)
            return


def _copy_of(path: Path, mounts: Sequence[Mount]) -> Path:
    for mount in reversed(mounts):
        if mount.kind == "bind" and path.is_relative_to(mount.target):
            return mount.source / path.relative_to(mount.target)
    return path


def _tree_of(files: Mapping[str, Entry], like: Tree) -> Tree:
    """Build a tree of just these files, with the folders' modes taken from `like`."""
    listed: dict[str, dict[str, Entry]] = {}
    for prefix in with_parent_folders(split(path)[0] for path in files):
        listed[prefix] = {}
    for path, entry in files.items():
        prefix, name = split(path)
        listed[prefix][name] = entry
    folders = {prefix: Entry(like.folders[prefix].mode, prefix) for prefix in listed}
    return Tree(folders, lambda prefix: to_listing(listed[prefix].items()))
