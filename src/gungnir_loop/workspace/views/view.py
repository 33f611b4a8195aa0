"""A view's folder under the home: holding it, filling it, and reading what a command left there."""

import contextlib
import errno
import marshal
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from gungnir_loop.checks import NoSnapshot
from gungnir_loop.file_lock import FileLock
from gungnir_loop.home import FREE_SPACE, is_full
from gungnir_loop.workspace.ignore import is_ignored
from gungnir_loop.workspace.scanning import Workspace, content_id, signature
from gungnir_loop.workspace.tree import id_of
from gungnir_loop.workspace.views.filling import Filling
from gungnir_loop.workspace.views.mirror import COPY, EMPTY, Placed, listing_of, remove
from gungnir_loop.workspace.views.scene import Mount, Scene

_IN_USE = "in-use"
_RECORD = "placed"


class NoRoomForView(NoSnapshot):
    exit_code = 2

    def __init__(self, folder: Path, error: OSError) -> None:
        cure = FREE_SPACE * (error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG))
        super().__init__(
            f"a copy of the workspace cannot be made in {folder} "
            f"({error.strerror}); {cure}set DSH_HOME to a folder that can be written"
        )


def views_folder(home: Path) -> Path:
    return home / "gungnir" / "views"


def clear_abandoned(home: Path) -> None:
    """Remove the views of commands that were killed."""
    for marker in views_folder(home).glob(f"*/{_IN_USE}"):
        with contextlib.suppress(OSError), _held(marker.parent) as is_held:
            if is_held and marker.exists():
                _empty(marker.parent)


def discard(folder: Path) -> None:
    """Remove this view, unless it is in use."""
    with contextlib.suppress(OSError), _held(folder) as is_held:
        if is_held:
            _empty(folder)


def placed_in(folder: Path) -> dict[str, Placed]:
    """What the view in this folder was filled with."""
    _, placed, _ = marshal.loads((folder / _RECORD).read_bytes())
    return {path: Placed(*each) for path, each in placed.items()}


class View:
    """The judge has one for each workspace. It is kept, so that the next fill writes little.

    Its methods block.
    """

    def __init__(self, workspace: Workspace, folder: Path, is_for_work: bool = False) -> None:
        self.workspace = workspace
        self._is_for_work = is_for_work
        self.folder = folder
        self.tree = folder / "tree"
        self.mounts: Sequence[Mount] = ()
        self.shown: Sequence[str] = ()
        self._placed: dict[str, Placed] = {}
        self._copied: set[str] = set()
        self._holding = contextlib.ExitStack()

    @classmethod
    def of_judge(cls, workspace: Workspace, home: Path) -> "View":
        return cls(workspace, views_folder(home) / id_of(os.fsencode(workspace.root)))

    def take(self) -> bool:
        """False while another command has it. Suites share ports, so they must take turns."""
        with self._explained(), contextlib.ExitStack() as holding:
            for folder in (self.folder.parent.parent, self.folder.parent, self.folder):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not holding.enter_context(_held(self.folder)):
                return False
            if (marker := self.folder / _IN_USE).exists():  # its processes may be writing still
                _empty(self.folder)
            marker.touch()
            holding.callback(marker.unlink, missing_ok=True)
            self._holding = holding.pop_all()
        return True

    def release(self) -> None:
        self._holding.close()

    def fill(self, scene: Scene, can_mount: Callable[[Sequence[Mount]], bool]) -> None:
        """Undoes all that earlier runs wrote. Where overlays cannot be mounted, it copies."""
        with self._explained():
            if not self._is_for_work:  # there a host may have begun in the empty folder
                self._load()
            self._fill(scene, overlays=True)
            overlays = [mount for mount in self.mounts if mount.kind == "overlay"]
            if overlays and not can_mount(self.mounts):
                self._fill(scene, overlays=False)
                # Or the next fill would remove these copies, to try again.
                mounted = {mount.target for mount in self.mounts}
                self.copy_from_now_on(each for each in overlays if each.target not in mounted)

    def require_room(self) -> None:
        """A run that has met a full disk says nothing of the files that it ran on."""
        if is_full(self.folder):
            with self._explained():
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def copy_from_now_on(self, mounts: Iterable[Mount]) -> None:
        """For folders that the user's command removes, which it cannot do to a mount."""
        self._copied.update(str(mount.target) for mount in mounts)
        self._save()

    def written(self) -> dict[str, str]:
        """`added`, `changed` or `removed` since the fill, for the files that are not ignored.

        No command may run in the view after this, until it is filled again.
        """
        found: dict[str, str] = {}
        shown, pending = set(self.shown), list(self.shown)
        while pending:
            prefix = pending.pop()
            folder = f"{self.tree}/{prefix}"
            now, placed = listing_of(folder), self._placed.get(folder, Placed())
            inner = (f"{prefix}{name}/" for name in now.folders)
            pending += [each for each in inner if each not in shown and self._counts(each)]
            if placed.basis is not None and now.stamp == placed.stamp:
                self._placed[folder] = placed._replace(folders_seen=now.folders)
                continue
            files = placed.files
            found |= {prefix + name: "added" for name in now.files.keys() - files.keys()}
            for name, (content, _, signed) in files.items():
                if name not in now.files:
                    found[prefix + name] = "removed"
                elif signature(now.files[name]) != signed and not _holds(folder, name, content):
                    found[prefix + name] = "changed"
        with self._explained():
            self._save()
        return {path: how for path, how in sorted(found.items()) if self._counts(path)}

    def places_of(self, path: str) -> list[tuple[Path, str]]:
        """The folders in which to look for this file, the first first, and its path in each."""
        seen = self.workspace.root / path
        for mount in self.mounts[1:]:
            if seen.is_relative_to(mount.target) and mount.target != seen:
                within = str(seen.relative_to(mount.target))
                upper = [(mount.layer / "upper", within)] if mount.layer else []
                return [*upper, (mount.source, within)]
            if mount.target == seen:
                return [(mount.source.parent, mount.source.name)]
        return [(self.tree, path)]

    def _counts(self, path: str) -> bool:
        return not is_ignored(self.workspace.ignore_rules, path)

    def _fill(self, scene: Scene, overlays: bool) -> None:
        workspace = self.workspace
        with workspace.store.reading() as objects:
            objects.query("BEGIN")  # or each file would lock the store anew
            filling = Filling(
                workspace.root,
                workspace.ignore_rules,
                self.folder,
                scene,
                objects,
                self._placed,
                overlays=overlays,
                copied=self._copied,
                is_for_work=self._is_for_work,
            )
            filling.fill()
        for layer in set(self.folder.glob("layers/*")) - filling.kept_layers:
            remove(layer)
        for mount in filling.mounts:
            if mount.layer:
                (mount.layer / "upper").mkdir(parents=True, exist_ok=True)
                remove(mount.layer / "work")
        self.mounts, self.shown, self._placed = filling.mounts, filling.shown, filling.mirror.placed
        self._save()

    def _load(self) -> None:
        """Other ignore rules choose other files, so with them every folder is gone through."""
        self._placed, self._copied = {}, set()
        with contextlib.suppress(OSError, ValueError, TypeError, EOFError):  # only a cache
            rules, placed, self._copied = marshal.loads((self.folder / _RECORD).read_bytes())
            is_same = rules == self.workspace.ignore_rules
            self._placed = {
                folder: Placed(basis if is_same else None, *rest)
                for folder, (basis, *rest) in placed.items()
            }
        if not self._placed:  # build output is good only beside the times that it was built from
            for name in ("tree", "layers"):
                remove(self.folder / name)

    def _save(self) -> None:
        placed = {folder: tuple(each) for folder, each in self._placed.items()}
        record = marshal.dumps((self.workspace.ignore_rules, placed, self._copied))
        (self.folder / _RECORD).write_bytes(record)

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if self._placed or self.tree.exists():
                with contextlib.suppress(OSError):
                    _empty(self.folder)  # half a view is of no use, and the room may be needed
            raise NoRoomForView(self.folder, error) from error


@contextlib.contextmanager
def _held(folder: Path) -> Iterator[bool]:
    with FileLock(folder) as lock:
        yield lock.acquire(timeout=0)


def _empty(folder: Path) -> None:
    """The folder stays, since others may be waiting for it. The marker goes last."""
    for path in sorted(folder.iterdir(), key=lambda path: path.name == _IN_USE):
        remove(path)


def _holds(folder: str, name: str, content: str) -> bool:
    if content == EMPTY or content.startswith(COPY):
        return False
    try:
        if os.path.islink(folder + name):
            return id_of(os.fsencode(os.readlink(folder + name))) == content
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            return content_id(name, descriptor, os.lstat(folder + name).st_size) == content
        finally:
            os.close(descriptor)
    except OSError:
        return False
