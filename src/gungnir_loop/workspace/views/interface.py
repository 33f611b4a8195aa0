"""The one interface to a view: what it is to show, and what a check can do with it."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Literal, NamedTuple, Protocol, TypeAlias

from gungnir_loop.checks import CommandResult
from gungnir_loop.workspace.tree import Entry


class Scene(NamedTuple):
    """A snapshot, with some of its files replaced."""

    snapshot: str
    """A recent one. The ignored files come from the workspace as it is now."""
    taken_ns: int
    """When taking it began. A file that was written since then may differ from it."""
    instead: Mapping[str, Entry | None] = {}
    """Files to show in place of the snapshot's, or to leave out."""
    contents: Mapping[str, bytes] = {}
    """By id, the content of those that the store does not have."""
    renewed: Collection[str] = ()
    """Files that get a new time, so that every build tool reads them again."""
    with_output: bool = True
    """It has the ignored folders in which builds and coverage tools leave copies of the source."""


class Mount(NamedTuple):
    """One of the mounts that show a view. The first is that of the view's own files.

    A copy has only mounts of a path on itself, which merely say what commands may read and write.
    """

    kind: Literal["bind", "read-only", "overlay"]
    source: Path
    """For an overlay, the user's folder, which is only read."""
    target: Path
    layer: Path | None = None
    """For an overlay: what is written goes to `upper` in this folder."""


def shows_a_copy(mounts: Sequence[Mount]) -> bool:
    """Return whether these mounts leave the view at its own path."""
    return bool(mounts) and mounts[0].source == mounts[0].target


Shell: TypeAlias = Callable[[str, float, Sequence[Mount]], Awaitable[CommandResult]]
"""Runs a confined command, with a timeout in seconds, under a view's mounts."""


class View(Protocol):
    """Shows one scene at a time. Its plain methods are about the open scene, and block."""

    @property
    def path(self) -> Path:
        """Where commands find the files."""

    @property
    def is_private(self) -> bool:
        """Whether the user's folder is left alone."""

    def open(self, scene: Scene) -> AbstractAsyncContextManager[None]:
        """Show the scene until the block ends."""

    async def run(self, command: str, timeout: float) -> CommandResult:
        """Run a command on the open scene."""

    def read(self, path: str) -> bytes:
        """Return a file's content, as a command would find it."""

    def stamp(self, path: str) -> object:
        """Return a value that changes whenever the file is written, or None if it is absent."""

    def written(self) -> Mapping[str, str]:
        """List what commands have `added`, `changed` or `removed`, but for ignored files."""

    def watch_reads(self) -> Callable[[], frozenset[str] | None]:
        """Start to watch. The result gives the files opened since, or None if that is not known."""

    def remove_obstacle(self, ran: CommandResult) -> bool:
        """Mend what in the view itself made this command fail, and return whether anything did."""
