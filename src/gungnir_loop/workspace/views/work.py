"""The view that a model works in. It is filled once, and kept until its work has landed."""

import contextlib
import json
import stat
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from gungnir_loop.errors import UsageError
from gungnir_loop.file_lock import FileLock
from gungnir_loop.files import write_atomically
from gungnir_loop.home import require_writable
from gungnir_loop.workspace.git.repository import Repository
from gungnir_loop.workspace.ignore import IgnoreRules
from gungnir_loop.workspace.journal import holding
from gungnir_loop.workspace.scanning import Workspace
from gungnir_loop.workspace.snapshots import Snapshots, is_saved
from gungnir_loop.workspace.store import Store
from gungnir_loop.workspace.tree import Entry, Tree, split, to_listing, with_those_above
from gungnir_loop.workspace.views.mirror import remove
from gungnir_loop.workspace.views.scene import Mount, Scene
from gungnir_loop.workspace.views.view import NoRoomForView, View
from gungnir_loop.workspace.views.whereabouts import hidden_in, save_hidden, work_views_folder

_RECORD, _MERGE = "record.json", "merge"
_LEAVING_SECONDS = 15  # a host whose caller was killed leaves within ten


class ViewStart(NamedTuple):
    """How a view began."""

    time_ns: int
    mounts: Sequence[Sequence[str]]
    refs: Mapping[str, str] | None
    """Git's, with `HEAD`. None unless the view has a copy of the user's repository."""


class WorkView:
    """Any number can show one workspace at once. Its methods block."""

    def __init__(self, root: Path, home: Path, name: str) -> None:
        self.root, self.home, self.name = root, home, name
        self.folder = work_views_folder(home) / name
        self.tree = self.folder / "tree"

    @classmethod
    def new(cls, root: Path, home: Path) -> Self:
        view = cls(root, home, uuid.uuid4().hex)
        require_writable(view.folder.parent)
        try:
            for folder in (view.folder.parent.parent, view.folder.parent, view.folder, view.tree):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise NoRoomForView(view.folder, error) from error
        return view

    @property
    def is_filled(self) -> bool:
        return (self.folder / _RECORD).exists()

    @property
    def start(self) -> ViewStart:
        return ViewStart(**json.loads((self.folder / _RECORD).read_bytes()))

    @property
    def mounts(self) -> list[Mount]:
        """Without those whose place has gone since. Until it is filled, only its own folder's."""
        mounts = [Mount("bind", self.tree, self.root)]
        for kind, source, target, layer in self.start.mounts[1:] if self.is_filled else ():
            mount = Mount(kind, Path(source), Path(target), Path(layer) if layer else None)  # type: ignore[arg-type]
            is_within = any(mount.target.is_relative_to(each.target) for each in mounts)
            place = _copy_of(mount.target, mounts) if is_within else mount.target
            if mount.source.exists() and place.exists() and place.resolve() == place:
                mounts.append(mount)
        return mounts

    @contextlib.contextmanager
    def held(self, patience: float = _LEAVING_SECONDS) -> Iterator[int]:
        """Gives the descriptor that holds it, which a host is to keep open too."""
        # Not the folder itself, whose lock is the folder mutex of those inside.
        with FileLock(self.folder / "held", create=True) as lock:
            if not lock.acquire(timeout=patience):
                raise UsageError("that run is at work; let it end first")
            yield lock.descriptor

    def fill(
        self,
        scene: Scene,
        rules: IgnoreRules,
        can_mount: Callable[[Sequence[Mount]], bool],
        is_hidden: Callable[[str], bool] | None = None,
    ) -> None:
        """A snapshot of the filled view is the scene's own."""
        began = time.time_ns()
        view = View(Workspace(self.root, rules, hidden=self.home), self.folder, is_for_work=True)
        with view.workspace.store.reading() as objects:
            tree = objects.tree(scene.snapshot)
            hidden = {p: entry for p, entry in tree.files() if is_hidden(p)} if is_hidden else {}
        if is_hidden and not hidden:
            raise UsageError("--hide matches no file, or only files that git ignores")
        view.fill(scene._replace(instead=dict.fromkeys(hidden), with_output=not hidden), can_mount)
        mounts, refs = list(view.mounts), None
        try:
            for prefix in view.shown:
                mode = stat.S_IMODE(tree.folders[prefix].mode)
                (self.tree / prefix).chmod(mode | stat.S_IRWXU)
            if hidden:
                save_hidden(self.folder, _tree_of(hidden, tree))
                mounts = self._without_history(mounts, view.shown)
            elif repository := self.repository(mounts):
                refs = repository.refs()
            words = [[str(field or "") for field in mount] for mount in mounts]
            record = ViewStart(scene.taken_ns or began, words, refs)._asdict()
            write_atomically(self.folder / _RECORD, json.dumps(record).encode())
        except OSError as error:
            raise NoRoomForView(self.folder, error) from error

    def repository(self, mounts: Sequence[Mount]) -> Repository | None:
        """Its copy of the user's, as it is read from outside."""
        if (users := Repository.around(self.root)) is None:
            return None
        copy = Repository(users.top, _copy_of(users.own.resolve(), mounts))
        copy.common = _copy_of(users.common.resolve(), mounts)
        return copy if copy.common.resolve().is_relative_to(self.folder) else None

    def save(self, seen: Path, rules: IgnoreRules) -> str:
        """Take a snapshot. `seen` is where this process finds the view with its mounts."""
        workspace = Workspace(self.root, rules, hidden=self.home)
        workspace.root = seen  # which must not be resolved
        with self.store.writing() as objects:
            return objects.add_snapshot(workspace.save_into(objects))

    @property
    def shows_a_merge(self) -> bool:
        """It does not hold the model's work alone, because a kill came while that was judged."""
        return (self.folder / _MERGE).exists()

    def show(self, seen: Path, rules: IgnoreRules, snapshot: str, is_a_merge: bool) -> None:
        """Make its files as in this snapshot."""
        snapshots, hidden = Snapshots(self.root, self.home), hidden_in(self.folder)
        snapshots.root = seen
        (self.folder / _MERGE).touch()
        with holding(seen, self.store, exclusive=True):  # which mends what a kill left half done
            now = self.save(seen, rules)
        with self.store.reading() as objects:
            pairs = objects.tree(now).compared_with(objects.tree(snapshot), exactly=True)
        left = [path for path, pair in pairs.items() if not is_saved(pair)]
        snapshots.restore(now, snapshot, [*left, *(dict(hidden.files()) if hidden else ())])
        if not is_a_merge:
            (self.folder / _MERGE).unlink()

    @property
    def store(self) -> Store:
        return Store.of(self.root, self.home)

    def discard(self) -> None:
        with contextlib.suppress(OSError):  # `prune` takes what is left
            (self.folder / _RECORD).unlink(missing_ok=True)
            remove(self.folder)

    def _without_history(self, mounts: Sequence[Mount], shown: Sequence[str]) -> list[Mount]:
        """Git's objects would give the hidden files away, so a repository of one commit serves."""
        from gungnir_loop.workspace.git.branching import start_afresh  # slow to import

        outer = [each for each in mounts[1:] if each.source.parent == self.folder]
        gits = [self.root / prefix / ".git" for prefix in shown] + [each.target for each in outer]
        for prefix in shown:
            remove(self.tree / prefix / ".git")
        for each in outer:
            remove(each.source)
            each.source.mkdir()
        if Repository.around(self.root):
            start_afresh(self.tree)
        return [m for m in mounts if m in outer or not any(map(m.target.is_relative_to, gits))]


def _copy_of(path: Path, mounts: Sequence[Mount]) -> Path:
    for mount in reversed(mounts):
        if mount.kind == "bind" and path.is_relative_to(mount.target):
            return mount.source / path.relative_to(mount.target)
    return path


def _tree_of(files: Mapping[str, Entry], like: Tree) -> Tree:
    listed: dict[str, dict[str, Entry]] = {}
    for prefix in with_those_above(split(path)[0] for path in files):
        listed[prefix] = {}
    for path, entry in files.items():
        prefix, name = split(path)
        listed[prefix][name] = entry
    folders = {prefix: Entry(like.folders[prefix].mode, prefix) for prefix in listed}
    return Tree(folders, lambda prefix: to_listing(listed[prefix].items()))
