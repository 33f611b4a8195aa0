"""A view's folder under the home: holding it, filling it, and reading what a command left there."""

import contextlib
import errno
import marshal
import os
import re
import shutil
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from pathlib import Path

import anyio
from anyio import to_thread

from gungnir_loop.checks import CommandResult, NoSnapshot
from gungnir_loop.file_lock import FileLock
from gungnir_loop.home import FREE_SPACE, is_full
from gungnir_loop.workspace.generated import PACKAGE_FOLDERS
from gungnir_loop.workspace.ignore import is_ignored
from gungnir_loop.workspace.scanner import Workspace, content_id, signature
from gungnir_loop.workspace.tree import id_of
from gungnir_loop.workspace.views.interface import Mount, Scene, Shell
from gungnir_loop.workspace.views.layout import Layout, Site
from gungnir_loop.workspace.views.location import (
    USERS,
    find_copy,
    find_enclosing_view,
    folder_of_copy,
    users_folder,
)
from gungnir_loop.workspace.views.mirror import COPY, EMPTY, Placed, listing_of, remove
from gungnir_loop.workspace.views.mount_script import WATCH_SECONDS, install_stamp
from gungnir_loop.workspace.views.mounts import can_mount
from gungnir_loop.workspace.views.reads import Reads

_POLL_SECONDS = 0.05
_SETTLING_SECONDS = 5 * WATCH_SECONDS  # a model's view must renew its own overlay first
_MET_A_MOUNT = re.compile(
    r"resource busy|EBUSY|cross-device link|EXDEV|failed to delete", re.IGNORECASE
)
_IN_USE = "in-use"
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
    """Return what the view in this folder was filled with."""
    _, placed, _ = marshal.loads((folder / _RECORD).read_bytes())
    return {path: Placed(*each) for path, each in placed.items()}


def move_copy(old: Path, new: Path, was_used: bool) -> None:
    """Move a copy's folder to a free name, with the record that spares the next fill its work."""
    rules, placed, copied = marshal.loads((old / _RECORD).read_bytes())
    old.rename(new)
    length = len(str(old))
    placed = {f"{new}{path[length:]}": each for path, each in placed.items()}
    if was_used:
        placed = {path: tuple(_looked_at(path, Placed(*each))) for path, each in placed.items()}
    copied = {f"{new}{path[length:]}" for path in copied}
    (new / _RECORD).write_bytes(marshal.dumps((rules, placed, copied)))


def _looked_at(folder: str, placed: Placed) -> Placed:
    """Note whether a folder's files are untouched after a run, so the next fill need not look."""
    now = listing_of(folder) if placed.basis is not None else None
    is_untouched = now is not None and now.stamp == placed.stamp
    return placed._replace(folders_seen=now.folders if now and is_untouched else None)


class ViewFolder:
    """The files of one view. They are kept, so that the next fill writes little. It blocks."""

    def __init__(
        self, workspace: Workspace, home: Path, folder: Path, is_copy: bool, is_for_work: bool
    ) -> None:
        self.workspace, self.folder = workspace, folder
        self.mounts: Sequence[Mount] = ()
        self.shown: Sequence[str] = ()
        self._home, self._is_for_work = home, is_for_work
        self._site = Site(users_folder(workspace.root, home), workspace.root, folder, is_copy)
        self.tree = self._site.tree
        self._placed: dict[str, Placed] = {}
        self._copied: set[str] = set()

    def fill(self, scene: Scene) -> None:
        """Show the scene, and undo all that earlier runs wrote. With no overlays, it copies."""
        with self._explained():
            if self._site.is_copy or not self._is_for_work:  # else a host may have begun in it
                self._load()
            try:
                self._fill(scene, overlays=True)
            except PermissionError:
                if not self._site.is_copy:
                    raise
                _clear(self.folder / "at")
                self._placed = {}
                self._fill(scene, overlays=True)
            overlays = [mount for mount in self.mounts if mount.kind == "overlay"]
            if overlays and not can_mount(self.mounts):
                self._fill(scene, overlays=False)
                mounted = {mount.target for mount in self.mounts}
                self._copy_from_now_on([each for each in overlays if each.target not in mounted])

    def _copy_from_now_on(self, overlays: Sequence[Mount]) -> None:
        root = self.workspace.root
        for target in (each.target for each in overlays if each.target.is_relative_to(root)):
            self._copied.add(f"{self.tree / target.relative_to(root)}/")
        self._save()

    def _fill(self, scene: Scene, overlays: bool) -> None:
        """Write the scene into the view, prepare its overlay layers, and record what it holds."""
        workspace = self.workspace
        source = find_copy(workspace.root, self._home)
        source_folder = folder_of_copy(workspace.root, self._home) if source else None
        with workspace.store.reading() as objects:
            objects.query("BEGIN")  # or each file would lock the store anew
            layout = Layout(
                self._site,
                workspace.ignore_rules,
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
        self.mounts = layout.mounts + [m for m in shared if source_folder not in m.source.parents]
        self.shown, self._placed, self._copied = layout.shown, layout.mirror.placed, layout.copied
        self._save()

    def _load(self) -> None:
        """Read the last fill's record. Under other ignore rules, each folder is chosen anew."""
        self._placed, self._copied = {}, set()
        with contextlib.suppress(OSError, ValueError, TypeError, EOFError):  # only a cache
            rules, placed, self._copied = marshal.loads((self.folder / _RECORD).read_bytes())
            is_same = rules == self.workspace.ignore_rules
            self._placed = {
                folder: Placed(basis if is_same else None, *rest)
                for folder, (basis, *rest) in placed.items()
            }
        # Build output is good only beside the times that it was built from.
        if f"{self.tree}/" not in self._placed:
            self._placed = {}
            for name in ("tree", "at", "layers"):
                _clear(self.folder / name)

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


class PrivateView(ViewFolder):
    """The `View` that checks run in. Each workspace has one."""

    is_private = True

    def __init__(self, workspace: Workspace, home: Path, shell: Shell, is_copy: bool) -> None:
        name = id_of(os.fsencode(users_folder(workspace.root, home)))
        super().__init__(workspace, home, views_folder(home) / name, is_copy, is_for_work=False)
        self.path = self.tree if is_copy else workspace.root
        self._shell = shell
        self._installs: object = None

    @contextlib.asynccontextmanager
    async def open(self, scene: Scene) -> AsyncIterator[None]:
        with contextlib.ExitStack() as holding:
            while not await to_thread.run_sync(self._take, holding):  # noqa: ASYNC110
                await anyio.sleep(_POLL_SECONDS)
            await to_thread.run_sync(self.fill, scene)
            self._installs = await to_thread.run_sync(self._install_stamps)
            try:
                yield
            except Exception:
                self._require_room()
                raise
            self._require_room()

    async def run(self, command: str, timeout: float) -> CommandResult:
        return await self._shell(command, timeout, self.mounts)

    def read(self, path: str) -> bytes:
        folder, within = self._place_of(path)
        return Workspace(folder).read(within)

    def stamp(self, path: str) -> object:
        folder, within = self._place_of(path)
        return Workspace(folder).stamp(within)

    def watch_reads(self) -> Callable[[], frozenset[str] | None]:
        return Reads(self.tree, self.shown).finish

    def remove_obstacle(self, ran: CommandResult) -> bool:
        """Wait for an install that disturbed a failed command, or copy what it tried to remove."""
        if ran.exit_code and self._install_stamps() != self._installs:
            while self._installs != (now := self._install_stamps()):
                self._installs = now
                time.sleep(_SETTLING_SECONDS)
            return True
        # A mount cannot be removed.
        if not (ran.exit_code and _MET_A_MOUNT.search(ran.output)):
            return False
        named = [m for m in self.mounts if m.kind == "overlay" and m.target.name in ran.output]
        before = len(self._copied)
        self._copy_from_now_on(named)
        return len(self._copied) > before

    def written(self) -> dict[str, str]:
        """Compare the files with the fill. No command may run after this, until the next one."""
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
        shown = {f"{self.tree}/{prefix}" for prefix in shown}
        self._placed |= {
            f: _looked_at(f, each) for f, each in self._placed.items() if f not in shown
        }
        with self._explained():
            self._save()
        return {path: how for path, how in sorted(found.items()) if self._counts(path)}

    def _install_stamps(self) -> object:
        """Stamp the user's folders of packages that lie under overlays."""
        root = self.workspace.root
        enclosing = find_enclosing_view(root, self._home)
        users = enclosing / USERS if enclosing else root
        folders = (each.target for each in self.mounts if each.kind == "overlay")
        packages = (each for each in folders if each.name in PACKAGE_FOLDERS)
        return [install_stamp(f"{users / each.relative_to(root)}") for each in packages]

    def _take(self, holding: contextlib.ExitStack) -> bool:
        """Hold the view, unless another command does. Suites share ports, so they take turns."""
        with self._explained(), contextlib.ExitStack() as attempt:
            for folder in (self.folder.parent.parent, self.folder.parent, self.folder):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not attempt.enter_context(_held(self.folder)):
                return False
            if (marker := self.folder / _IN_USE).exists():  # its processes may be writing still
                _empty(self.folder)
            marker.touch()
            attempt.callback(marker.unlink, missing_ok=True)
            holding.enter_context(attempt.pop_all())
        return True

    def _require_room(self) -> None:
        """Raise if the disk is full: a run that has met that says nothing of its files."""
        if is_full(self.folder):
            with self._explained():
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def _place_of(self, path: str) -> tuple[Path, str]:
        """Return the folder that holds this file, and its path in that folder."""
        seen = self.workspace.root / path
        for mount in self.mounts[1:]:
            if mount.target == seen:
                return mount.source.parent, mount.source.name
            if seen.is_relative_to(mount.target):
                within = str(seen.relative_to(mount.target))
                if mount.layer and Workspace(mount.layer / "upper").stamp(within):
                    return mount.layer / "upper", within
                return mount.source, within
        return self.tree, path

    def _counts(self, path: str) -> bool:
        return not is_ignored(self.workspace.ignore_rules, path)


@contextlib.contextmanager
def _held(folder: Path) -> Iterator[bool]:
    with FileLock(folder) as lock:
        yield lock.acquire(timeout=0)


def _empty(folder: Path) -> None:
    """Empty a view's folder, its marker last. The folder stays, as others may wait for it."""
    for path in sorted(folder.iterdir(), key=lambda path: path.name == _IN_USE):
        _clear(path)


def _clear(path: Path) -> None:
    """Remove a part of a view. What a container has left as root is moved out of the way."""
    try:
        remove(path)
    except PermissionError:
        aside = path.parents[2] / "unremovable"
        aside.mkdir(mode=0o700, exist_ok=True)
        shutil.rmtree(path.rename(aside / str(time.time_ns())), ignore_errors=True)


def _holds(folder: str, name: str, content: str) -> bool:
    """Tell whether the file or link is known to have this content id."""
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
