"""The files of an earlier snapshot, for checks: to read, or to swap into the workspace."""

import contextlib
import re
import time
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from pathlib import Path

import anyio
from anyio import to_thread

from gungnir_loop.checks import NoSnapshot
from gungnir_loop.workspace.ignore import is_ignored
from gungnir_loop.workspace.journal import FolderMutex, Journal
from gungnir_loop.workspace.scanning import Workspace
from gungnir_loop.workspace.snapshots import Snapshots
from gungnir_loop.workspace.tree import alike
from gungnir_loop.workspace.writing import entry_at

_POLL_SECONDS = 0.05
_GENERATED = re.compile(
    r"""(?ix) (?: [.-]lock(?:b|\.json|\.yaml)? | go\.sum
      | \.(?:log|out|snap|tsbuildinfo|lcov|prof|profraw|gcda|gcno|o|class|pyc|tmp)
      | (?:junit|report|result|coverage|test-)[^/]*\.xml | /\.coverage\.[^/]* | /coverage\.json ) \Z
    | (?: \.egg-info | /htmlcov | /\.nyc_output | /lcov-report ) / """
)


def looks_generated(path: str) -> bool:
    """Package managers, compilers and test runners write such files, and people do not."""
    return _GENERATED.search(f"/{path}") is not None


async def take_when_free(lock: FolderMutex, exclusive: bool) -> None:
    while not await to_thread.run_sync(lock.take, exclusive, False):  # noqa: ASYNC110
        await anyio.sleep(_POLL_SECONDS)


@contextlib.asynccontextmanager
async def sharing(
    workspace: Workspace, held: FolderMutex | None = None
) -> AsyncIterator[FolderMutex]:
    """Within it no other run swaps or restores this folder's files."""
    if held is not None:
        yield held
        return
    with contextlib.closing(FolderMutex(workspace.root, workspace.store)) as lock:
        await take_when_free(lock, exclusive=False)
        yield lock


class SnapshotFiles:
    """`LockedFiles` over a snapshot, or over the reason why there is none."""

    def __init__(
        self,
        workspace: Workspace,
        home: Path,
        snapshot: str | None,
        why_none: str | None = None,
        lock: FolderMutex | None = None,
        is_generated: Callable[[str], bool] = looks_generated,
    ) -> None:
        """`lock` is the folder's, if the caller shares it already."""
        self._workspace = workspace
        self._snapshots = Snapshots(workspace.root, home)
        self._id = snapshot
        self._why_none = why_none or "this run was locked without a snapshot"
        self._lock = lock
        self._began_ns = time.time_ns()
        self._swapped: set[str] = set()
        self._written: set[str] = set()
        """While this check ran, so most likely by it."""
        self._is_generated = is_generated

    @property
    def _snapshot(self) -> str:
        if self._id is None:
            raise NoSnapshot(self._why_none)
        return self._id

    async def paths(self) -> Collection[str]:
        return (await to_thread.run_sync(self._snapshots.digests, self._snapshot)).keys()

    async def read(self, path: str) -> bytes:
        return await to_thread.run_sync(self._snapshots.read, self._snapshot, path)

    async def changes(self) -> Mapping[str, str]:
        return await to_thread.run_sync(self._changes, self._snapshot)

    @contextlib.asynccontextmanager
    async def restored(self, paths: Collection[str]) -> AsyncIterator[None]:
        snapshot = self._snapshot
        if not paths:
            yield
            return
        journal = Journal(self._snapshots.root, self._snapshots.store)
        async with sharing(self._workspace, self._lock) as lock:
            if lock.swapping:
                raise NoSnapshot("files are swapped already")
            await take_when_free(lock, exclusive=True)
            generated = [path for path in paths if self._is_generated(path)]
            lock.swapping = True
            try:
                await to_thread.run_sync(self._swap_in, snapshot, paths, journal)
                yield
            finally:
                lock.swapping = False
                with anyio.CancelScope(shield=True):
                    left = await to_thread.run_sync(journal.take_back, generated, self._written)
                lock.take_as_it_is(exclusive=False, wait=False)
                if left:
                    raise NoSnapshot(
                        f"while older files were swapped in for a check, these were {left}. "
                        "If the check itself writes them, list them in .gitignore"
                    )

    def _changes(self, snapshot: str) -> dict[str, str]:
        with self._snapshots.store.writing() as objects:
            found = objects.tree(snapshot).differences(self._workspace.save_into(objects))
        rules = self._workspace.ignore_rules  # a plan's snapshot may be older than they are
        return {p: how for p, how in found.items() if how != "removed" or not is_ignored(rules, p)}

    def _swap_in(self, snapshot: str, paths: Collection[str], journal: Journal) -> None:
        root = self._snapshots.root
        with self._snapshots.store.writing() as objects:
            old, now = objects.tree(snapshot), self._workspace.save_into(objects)
            was, present = old.entries(paths), now.entries(paths)
        edits = {p: (present[p], was[p]) for p in was if not alike(present[p], was[p])}
        if hidden := [path for path in edits if not present[path] and entry_at(root, path)]:
            raise NoSnapshot(f"{hidden[0]} is in no snapshot, so it cannot be swapped")
        for path in edits.keys() - self._swapped:
            is_recent = present[path] and (root / path).lstat().st_ctime_ns > self._began_ns
            if is_recent and not self._is_generated(path):
                self._written.add(path)
        self._swapped.update(edits)
        journal.begin(self._snapshots.with_folders(edits, now, old, empty_ones=False))
