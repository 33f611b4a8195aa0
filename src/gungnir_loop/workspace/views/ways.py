"""The ways to show a view's folder to a process: under mounts, or as a copy at its own path."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

import attrs

from gungnir_loop.errors import UsageError
from gungnir_loop.file_lock import FileLock
from gungnir_loop.workspace.git.repository import Repository
from gungnir_loop.workspace.paths import copy_paths
from gungnir_loop.workspace.views.interface import Mount
from gungnir_loop.workspace.views.location import USERS
from gungnir_loop.workspace.views.mirror import remove, walk
from gungnir_loop.workspace.views.mounts import entrance_command, has_namespaces, open_mounted
from gungnir_loop.workspace.views.overlays import overlay_changes
from gungnir_loop.workspace.views.relocation import Relocation


@attrs.frozen
class Way(ABC):
    """Where a view's files come from, where they are kept, and how a process gets to see them."""

    is_copy: ClassVar[bool]

    workspace: Path
    """The user's folder."""
    source: Path
    """Where this process finds the work: in the user's folder, or in the model's view of it."""
    folder: Path
    """The view's folder under the home."""
    tree: Path
    """The part of that folder which holds the workspace's files."""

    @property
    @abstractmethod
    def path(self) -> Path:
        """Where a process in the view finds the files."""

    @property
    @abstractmethod
    def users_inside(self) -> Path:
        """Where a process in the view can read the user's folder. Commands cannot."""

    @property
    @abstractmethod
    def can_be_entered(self) -> bool:
        """Whether a process can run in the view on this machine."""

    @abstractmethod
    def entrance(self, mounts: Sequence[Mount], later: int | None) -> list[str]:
        """Build the words that put a process in the view. `later` is for `mount_later`."""

    @abstractmethod
    def variables(self, env: Mapping[str, str]) -> dict[str, str]:
        """Return the environment for a process in the view."""

    @abstractmethod
    def open(self, mounts: Sequence[Mount]) -> contextlib.AbstractContextManager[Path]:
        """Yield a path at which this process finds the view's files. Do not resolve it.

        Unless the view can be entered, what is written to a large ignored folder does not last.
        """


class Mounted(Way):
    """A mount namespace shows the view at the path of its source."""

    is_copy = False

    @property
    def path(self) -> Path:
        return self.source

    @property
    def users_inside(self) -> Path:
        return self.folder / USERS

    @property
    def can_be_entered(self) -> bool:
        return has_namespaces()

    def entrance(self, mounts: Sequence[Mount], later: int | None) -> list[str]:
        if not self.can_be_entered:
            raise UsageError(
                "that run's view needs mount namespaces, and there are none here. "
                "Go on where it began, or land its work first with gungnir apply"
            )
        self.users_inside.mkdir(exist_ok=True)
        return entrance_command(mounts, later, users=self.users_inside)

    def variables(self, env: Mapping[str, str]) -> dict[str, str]:
        return dict(env)

    def open(self, mounts: Sequence[Mount]) -> contextlib.AbstractContextManager[Path]:
        return open_mounted(mounts) if self.can_be_entered else self._open_unmounted(mounts)

    @contextlib.contextmanager
    def _open_unmounted(self, mounts: Sequence[Mount]) -> Iterator[Path]:
        """Yield the view's own files, with what was written to each overlay at its mount point.

        This saves the work of a view that was made on a machine with namespaces.
        """
        with contextlib.ExitStack() as cleanup:
            lock = cleanup.enter_context(FileLock(self.folder / "unmounted", create=True))
            lock.acquire()  # Another command would empty the mount points while we read them.
            for mount in mounts:
                if mount.layer and mount.target.is_relative_to(self.source):
                    place = self.tree / mount.target.relative_to(self.source)
                    _remove_all_in(place)  # A kill may have left an earlier state there.
                    cleanup.callback(_remove_all_in, place)
                    written, removed = overlay_changes(mount.layer, mount.source)
                    # A folder counts in a snapshot even if all of its files are ignored.
                    folders = {prefix for prefix, _ in walk(mount.source)} - removed
                    copy_paths(mount.source, place, folders - {""})
                    copy_paths(mount.layer / "upper", place, written - {""}, link=True)
            yield self.tree


class Copied(Way):
    """The view is a plain folder, in which the workspace's path has been rewritten."""

    is_copy = True

    @property
    def path(self) -> Path:
        return self.tree

    @property
    def users_inside(self) -> Path:
        return self.workspace

    @property
    def can_be_entered(self) -> bool:
        return True

    def entrance(self, mounts: Sequence[Mount], later: int | None) -> list[str]:
        return []

    def variables(self, env: Mapping[str, str]) -> dict[str, str]:
        return Relocation(self.workspace, self.source, self.tree).variables(env)

    def open(self, mounts: Sequence[Mount]) -> contextlib.AbstractContextManager[Path]:
        return contextlib.nullcontext(self.tree)


def way_to_show(workspace: Path, source: Path, folder: Path, as_copy: bool) -> Way:
    """Return the way for a view that is yet to be filled.

    A copy keeps the names of the folders above it, from its repository's down. Beside them lie
    links to their neighbours, so a relative path out of the workspace still leads there.
    """
    if not as_copy:
        return Mounted(workspace, source, folder, folder / "tree")
    repository = Repository.around(workspace)
    top = repository.top if repository else workspace
    return Copied(workspace, source, folder, folder / "at" / workspace.relative_to(top.parent))


def _remove_all_in(folder: Path) -> None:
    for path in folder.iterdir():
        remove(path)
