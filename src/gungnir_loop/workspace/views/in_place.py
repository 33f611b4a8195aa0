"""`--in-place`: showing a scene by swapping its files into the user's own folder for a while.

It is for commands that hand their work to a daemon outside, which no view can reach.
"""

import contextlib
import stat
import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from pathlib import Path

import anyio
from anyio import to_thread

from gungnir_loop.checks import CommandResult, NoSnapshot
from gungnir_loop.text import in_line
from gungnir_loop.workspace.journal import FolderLock, Journal
from gungnir_loop.workspace.scanner import Workspace
from gungnir_loop.workspace.snapshots import Snapshots
from gungnir_loop.workspace.tree import Entry, Tree, same_entry
from gungnir_loop.workspace.views.interface import Scene, Shell
from gungnir_loop.workspace.writer import entry_at

IN_PLACE_NOTICE = (
    "--in-place: commands work in your own folder, and older files are swapped into it while the "
    "tests run. Do not edit or commit until this ends"
)
_POLL_SECONDS = 0.05
# In the user's own folder, bytecode would outlive a swap, and an old manifest would be installed.
_SPARING_THE_FOLDER = "export PYTHONDONTWRITEBYTECODE=1; "
_SPARING_ITS_ENVIRONMENT = "export UV_NO_SYNC=1; "


async def take_when_free(mutex: FolderLock, exclusive: bool) -> None:
    while not await to_thread.run_sync(mutex.acquire, exclusive, False):  # noqa: ASYNC110
        await anyio.sleep(_POLL_SECONDS)


@contextlib.asynccontextmanager
async def sharing(workspace: Workspace) -> AsyncIterator[FolderLock]:
    """Keep our other commands from changing this folder's files until the block ends."""
    with contextlib.closing(FolderLock(workspace.root, workspace.store)) as mutex:
        await take_when_free(mutex, exclusive=False)
        yield mutex


class InPlaceView:
    """The `View` that is the user's own folder."""

    is_private = False

    def __init__(
        self,
        workspace: Workspace,
        home: Path,
        mutex: FolderLock,
        is_generated: Callable[[str], bool],
        shell: Shell,
    ) -> None:
        """Make a view of the folder whose `mutex` the caller shares already."""
        self.path = workspace.root
        self._shell = shell
        self._has_swapped = False
        self._workspace = workspace
        self._snapshots = Snapshots(workspace.root, home)
        self._mutex = mutex
        self._is_generated = is_generated
        self._began_ns = time.time_ns()
        self._swapped: set[str] = set()
        self._checks_output: set[str] = set()
        """Files that were written while this check ran, so most likely by it."""
        self._shown: Tree | None = None

    @contextlib.asynccontextmanager
    async def open(self, scene: Scene) -> AsyncIterator[None]:
        """Swap the scene's files into the user's folder, and put them back after the block.

        Raises `NoSnapshot` if a swapped file was edited meanwhile.
        """
        self._has_swapped = bool(scene.instead)
        if not scene.instead:
            self._shown = await to_thread.run_sync(self._workspace.tree)
            yield
            return
        journal = Journal(self._snapshots.root, self._snapshots.store)
        await take_when_free(self._mutex, exclusive=True)
        generated = [path for path in scene.instead if self._is_generated(path)]
        try:
            await to_thread.run_sync(self._swap_in, scene, journal)
            yield
        finally:
            with anyio.CancelScope(shield=True):
                left = await to_thread.run_sync(journal.take_back, generated, self._checks_output)
            self._mutex.acquire_without_recovery(exclusive=False, wait=False)
            if left:
                raise NoSnapshot(
                    f"while older files were swapped in for a check, these were {left}. "
                    "If the check itself writes them, list them in .gitignore"
                )

    async def run(self, command: str, timeout: float) -> CommandResult:
        if self._has_swapped:
            command = _SPARING_ITS_ENVIRONMENT + command
        return await self._shell(_SPARING_THE_FOLDER + command, timeout, ())

    def read(self, path: str) -> bytes:
        return self._workspace.read(path)

    def stamp(self, path: str) -> object:
        return self._workspace.stamp(path)

    def written(self) -> Mapping[str, str]:
        return self._shown.differences(self._workspace.tree()) if self._shown else {}

    def watch_reads(self) -> Callable[[], frozenset[str] | None]:
        return lambda: None  # a daemon may read them from another machine

    def remove_obstacle(self, ran: CommandResult) -> bool:
        """Return False: the user's own folder has no obstacle of a view's making."""
        return False

    def _swap_in(self, scene: Scene, journal: Journal) -> None:
        """Save the user's files, and then write the scene's over them through the journal.

        Raises `NoSnapshot` if that would replace a file that is in no snapshot.
        """
        root, wanted = self._snapshots.root, scene.instead
        with self._snapshots.store.writing() as objects:
            for content in scene.contents.values():
                objects.put(content)
            now = self._workspace.save_into(objects)
            present, target = (
                now.entries(wanted),
                _folders_of(objects.overlaid(now, wanted), now),
            )
        target = _without(target, [f"{path}/" for path, entry in wanted.items() if entry])
        edits = {
            p: (present[p], wanted[p]) for p in wanted if not same_entry(present[p], wanted[p])
        }
        if hidden := [path for path in edits if not present[path] and entry_at(root, path)]:
            raise NoSnapshot(f"{in_line(hidden[0])} is in no snapshot, so it cannot be swapped")
        for path in edits.keys() - self._swapped:
            is_recent = present[path] and (root / path).lstat().st_ctime_ns > self._began_ns
            if is_recent and not self._is_generated(path):
                self._checks_output.add(path)
        self._swapped.update(edits)
        complete = self._snapshots.with_folders(edits, now, target, empty_ones=False)
        journal.begin(complete, for_a_while=True)
        self._shown = self._workspace.tree()


def _folders_of(swapped: Tree, now: Tree) -> Tree:
    """Add the folders that the tree's files need, and drop those that the swap has emptied."""
    needed = swapped.folders_with_files()
    folders = {**dict.fromkeys(needed, Entry(stat.S_IFDIR | 0o755)), **swapped.folders}
    return _without(swapped._replace(folders=folders), now.folders_with_files() - needed)


def _without(tree: Tree, prefixes: Iterable[str]) -> Tree:
    """Return the tree without the folders at or below these prefixes."""
    gone = tuple(prefixes)
    return tree._replace(folders={p: e for p, e in tree.folders.items() if not p.startswith(gone)})
