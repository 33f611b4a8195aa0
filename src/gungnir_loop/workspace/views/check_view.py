"""The view that checks run in. It is filled anew for each run, which undoes what the last wrote."""

import contextlib
import errno
import os
import re
import time
from collections.abc import AsyncIterator, Callable
from pathlib import Path

import anyio
from anyio import to_thread

from gungnir_loop.checks import CommandResult
from gungnir_loop.home import is_full
from gungnir_loop.workspace.generated import PACKAGE_FOLDERS
from gungnir_loop.workspace.ignore import is_ignored
from gungnir_loop.workspace.scanner import Workspace, content_id, signature
from gungnir_loop.workspace.tree import id_of
from gungnir_loop.workspace.views.interface import Scene, Shell
from gungnir_loop.workspace.views.location import USERS, find_enclosing_view, users_folder
from gungnir_loop.workspace.views.mirror import COPY, EMPTY, Placed, listing_of
from gungnir_loop.workspace.views.mount_script import WATCH_SECONDS, install_stamp
from gungnir_loop.workspace.views.reads import Reads
from gungnir_loop.workspace.views.view import (
    IN_USE,
    ViewFolder,
    empty_view,
    held_if_free,
    views_folder,
    with_untouched_noted,
)
from gungnir_loop.workspace.views.ways import way_to_show

_POLL_SECONDS = 0.05
_SETTLING_SECONDS = 5 * WATCH_SECONDS  # a model's view must renew its own overlay first
_MET_A_MOUNT = re.compile(
    r"resource busy|EBUSY|cross-device link|EXDEV|failed to delete", re.IGNORECASE
)


class CheckView(ViewFolder):
    """The `View` that checks run in. Each workspace has one, and a second for an offline run."""

    is_private = True
    _is_for_work = False

    def __init__(
        self, workspace: Workspace, home: Path, shell: Shell, as_copy: bool, is_second: bool
    ) -> None:
        users = users_folder(workspace.root, home)
        name = id_of(os.fsencode(users))
        folder = views_folder(home) / (f"{name}-second" if is_second else name)
        super().__init__(way_to_show(users, workspace.root, folder, as_copy), home)
        self._workspace = workspace
        self._shell = shell
        self._installs: object = None

    @contextlib.asynccontextmanager
    async def open(self, scene: Scene) -> AsyncIterator[None]:
        with contextlib.ExitStack() as holding:
            while not await to_thread.run_sync(self._take, holding):  # noqa: ASYNC110
                await anyio.sleep(_POLL_SECONDS)
            await to_thread.run_sync(self._show, scene, self._workspace.ignore_rules)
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
            f: with_untouched_noted(f, each) for f, each in self._placed.items() if f not in shown
        }
        with self._explained():
            self._save()
        return {path: how for path, how in sorted(found.items()) if self._counts(path)}

    def _install_stamps(self) -> object:
        """Stamp the user's folders of packages that lie under overlays."""
        root = self.root
        enclosing = find_enclosing_view(root, self.home)
        users = enclosing / USERS if enclosing else root
        folders = (each.target for each in self.mounts if each.kind == "overlay")
        packages = (each for each in folders if each.name in PACKAGE_FOLDERS)
        return [install_stamp(f"{users / each.relative_to(root)}") for each in packages]

    def _take(self, holding: contextlib.ExitStack) -> bool:
        """Hold the view, unless another command does. Suites share ports, so they take turns."""
        with self._explained(), contextlib.ExitStack() as attempt:
            for folder in (self.folder.parent.parent, self.folder.parent, self.folder):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not attempt.enter_context(held_if_free(self.folder)):
                return False
            if (marker := self.folder / IN_USE).exists():  # its processes may be writing still
                empty_view(self.folder)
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
        seen = self.root / path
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
        return not is_ignored(self._rules, path)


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
