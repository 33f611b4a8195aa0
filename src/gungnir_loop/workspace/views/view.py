"""A view's folder under the home: filling it, holding it and clearing it.

`CheckView` and `WorkView` build on it. They differ in how long the files stay.
"""

import contextlib
import errno
import marshal
import shutil
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar

from gungnir_loop.checks import NoSnapshot
from gungnir_loop.file_lock import FileLock
from gungnir_loop.home import FREE_SPACE
from gungnir_loop.workspace.ignore import IgnoreRules
from gungnir_loop.workspace.store import Store
from gungnir_loop.workspace.views.interface import Mount, Scene
from gungnir_loop.workspace.views.layout import Layout
from gungnir_loop.workspace.views.location import find_copy, folder_of_copy, present_path
from gungnir_loop.workspace.views.mirror import Placed, listing_of, remove
from gungnir_loop.workspace.views.mounts import can_mount
from gungnir_loop.workspace.views.ways import Way

IN_USE = "in-use"
_RECORD = "placed"


class NoRoomForView(NoSnapshot):
    exit_code = 2

    def __init__(self, folder: Path, error: OSError) -> None:
        cure = FREE_SPACE if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) else ""
        super().__init__(
            f"a copy of the workspace cannot be made in {folder} "
            f"({error.strerror}); {cure}set DSH_HOME to a folder that can be written"
        )


def views_folder(home: Path) -> Path:
    return home / "gungnir" / "views"


def clear_abandoned(home: Path) -> None:
    """Remove the views of commands that were killed."""
    for marker in views_folder(home).glob(f"*/{IN_USE}"):
        with contextlib.suppress(OSError), held_if_free(marker.parent) as is_held:
            if is_held and marker.exists():
                empty_view(marker.parent)


def discard(folder: Path) -> None:
    """Remove this view, unless it is in use."""
    with contextlib.suppress(OSError), held_if_free(folder) as is_held:
        if is_held:
            empty_view(folder)


def placed_in(folder: Path) -> dict[str, Placed]:
    """Return what the view in this folder was filled with."""
    _, placed, _ = marshal.loads((folder / _RECORD).read_bytes())
    return {present_path(folder, path): Placed(*each) for path, each in placed.items()}


def move_view(old: Path, new: Path, was_used: bool) -> None:
    """Move a view's folder to a free name, with the record that spares the next fill its work."""
    rules, placed, copied = marshal.loads((old / _RECORD).read_bytes())
    old.rename(new)
    length = len(str(old))
    placed = {f"{new}{path[length:]}": each for path, each in placed.items()}
    if was_used:
        placed = {
            path: tuple(with_untouched_noted(path, Placed(*each))) for path, each in placed.items()
        }
    copied = {f"{new}{path[length:]}" for path in copied}
    (new / _RECORD).write_bytes(marshal.dumps((rules, placed, copied)))


def with_untouched_noted(folder: str, placed: Placed) -> Placed:
    """Note whether a folder's files are untouched after a run, so the next fill need not look."""
    now = listing_of(folder) if placed.basis is not None else None
    is_untouched = now is not None and now.stamp == placed.stamp
    return placed._replace(folders_seen=now.folders if now and is_untouched else None)


class ViewFolder:
    """A private view: a folder of ours, and the way in which it is shown. Its methods block.

    The files are kept, so that the next fill writes little.
    """

    _is_for_work: ClassVar[bool]

    def __init__(self, way: Way, home: Path) -> None:
        self.way, self.home = way, home
        self.root, self.folder, self.tree, self.path = way.source, way.folder, way.tree, way.path
        self.shown: Sequence[str] = ()
        """The prefixes of the folders that hold the snapshot's files."""
        self._mounts: Sequence[Mount] = ()
        self._rules: IgnoreRules = {}
        self._placed: dict[str, Placed] = {}
        self._copied: set[str] = set()

    @property
    def mounts(self) -> Sequence[Mount]:
        return self._mounts

    @property
    def store(self) -> Store:
        return Store.of(self.root, self.home)

    def _show(self, scene: Scene, rules: IgnoreRules) -> None:
        """Show the scene, and undo all that earlier runs wrote. With no overlays, it copies."""
        self._rules = rules
        with self._explained():
            self._load()
            try:
                self._write(scene, overlays=True)
            except PermissionError:
                if not self.way.is_copy:
                    raise
                _clear(self.folder / "at")
                self._placed = {}
                self._write(scene, overlays=True)
            overlays = [mount for mount in self._mounts if mount.kind == "overlay"]
            if overlays and not can_mount(self._mounts):
                self._write(scene, overlays=False)
                mounted = {mount.target for mount in self._mounts}
                self._copy_from_now_on([each for each in overlays if each.target not in mounted])

    def _copy_from_now_on(self, overlays: Sequence[Mount]) -> None:
        for target in (each.target for each in overlays if each.target.is_relative_to(self.root)):
            self._copied.add(f"{self.tree / target.relative_to(self.root)}/")
        self._save()

    def _write(self, scene: Scene, overlays: bool) -> None:
        """Write the scene into the view, prepare its overlay layers, and record what it holds."""
        source = find_copy(self.root, self.home)
        source_folder = folder_of_copy(self.root, self.home) if source else None
        with self.store.reading() as objects:
            objects.query("BEGIN")  # or each file would lock the store anew
            layout = Layout(
                self.way,
                self._rules,
                scene,
                objects,
                self._placed,
                placed_in_source=placed_in(source_folder) if source_folder else {},
                overlays=overlays,
                copied=self._copied,
                is_for_work=self._is_for_work,
            )
            layout.fill()
        for layer in set(self.folder.glob("layers/*")) - layout.kept_layers:
            remove(layer)
        for mount in layout.mounts:
            if mount.layer:
                (mount.layer / "upper").mkdir(parents=True, exist_ok=True)
                remove(mount.layer / "work")
        # The links in the model's copy lead to files of the user's, and ours have the same targets.
        shared = source.mounts if source else ()
        self._mounts = layout.mounts + [m for m in shared if source_folder not in m.source.parents]
        self.shown, self._placed, self._copied = layout.shown, layout.mirror.placed, layout.copied
        self._save()

    def _load(self) -> None:
        """Read the last fill's record. Under other ignore rules, each folder is chosen anew."""
        self._placed, self._copied = {}, set()
        with contextlib.suppress(OSError, ValueError, TypeError, EOFError):  # only a cache
            rules, placed, self._copied = marshal.loads((self.folder / _RECORD).read_bytes())
            is_same = rules == self._rules
            self._placed = {
                folder: Placed(basis if is_same else None, *rest)
                for folder, (basis, *rest) in placed.items()
            }
        # Build output is good only beside the times that it was built from.
        if f"{self.tree}/" not in self._placed:
            self._placed = {}
            # A host may be booting in a model's mounted folder already, so that must stay.
            for name in ("at",) if self._is_for_work else ("tree", "at", "layers"):
                _clear(self.folder / name)

    def _save(self) -> None:
        placed = {folder: tuple(each) for folder, each in self._placed.items()}
        record = marshal.dumps((dict(self._rules), placed, self._copied))
        (self.folder / _RECORD).write_bytes(record)

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if self._placed or self.tree.exists():
                with contextlib.suppress(OSError):
                    empty_view(self.folder)  # half a view is of no use, and the room may be needed
            raise NoRoomForView(self.folder, error) from error


@contextlib.contextmanager
def held_if_free(folder: Path) -> Iterator[bool]:
    """Hold a view's folder for the block, and yield whether that was possible."""
    with FileLock(folder) as lock:
        yield lock.acquire(timeout=0)


def empty_view(folder: Path) -> None:
    """Empty a view's folder, its marker last. The folder stays, as others may wait for it."""
    for path in sorted(folder.iterdir(), key=lambda path: path.name == IN_USE):
        _clear(path)


def _clear(path: Path) -> None:
    """Remove a part of a view. What a container has left as root is moved out of the way."""
    try:
        remove(path)
    except PermissionError:
        aside = path.parents[2] / "unremovable"
        aside.mkdir(mode=0o700, exist_ok=True)
        shutil.rmtree(path.rename(aside / str(time.time_ns())), ignore_errors=True)
