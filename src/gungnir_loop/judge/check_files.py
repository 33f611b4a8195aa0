"""The files that one check reads and runs on: the work, the old state, or a mixture of the two."""

import contextlib
import stat
import time
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import attrs
from anyio import to_thread

from gungnir_loop.checks import CheckContext, CommandResult, NoSnapshot
from gungnir_loop.judge.result_store import ResultStore
from gungnir_loop.sandbox.executor import Executor
from gungnir_loop.text import in_line
from gungnir_loop.workspace.ignore import is_ignored
from gungnir_loop.workspace.scanner import Workspace
from gungnir_loop.workspace.snapshots import UNSAVED, Snapshots
from gungnir_loop.workspace.tree import Entry, how_changed, id_of, split
from gungnir_loop.workspace.views.interface import Scene, View
from gungnir_loop.workspace.views.reads import Reads

if TYPE_CHECKING:
    from gungnir_loop.judge.observation import Observation


class Work(NamedTuple):
    """The state of the workspace that is judged."""

    snapshot: str
    taken_ns: int

    @classmethod
    def save(cls, workspace: Workspace) -> "Work":
        """Take a snapshot of the workspace. This blocks."""
        began = time.time_ns()
        return cls(workspace.save(), began)


@attrs.frozen(kw_only=True)
class Mixture:
    """A set of files to run on: the work, with some files replaced."""

    old: Collection[str] = ()
    """They are as in the old state, and absent if they were."""
    edits: Mapping[str, bytes | None] = attrs.field(factory=dict)
    """They have this content, or are absent. An edit wins over `old`."""
    renewed: Collection[str] = ()
    """They get a new time, so that every build tool reads them again."""


@attrs.define(kw_only=True)
class CheckFiles:
    """One check's access to the work and the old state, and its `LockedFiles`.

    Any method may raise `NoSnapshot`.
    """

    workspace: Workspace
    home: Path
    executor: Executor
    view: View
    old: str | None
    """The snapshot of the old state."""
    why_no_old: str | None = None
    work: Work | None = None
    """None for a check that works in the user's folder, and so sees it as it is at each moment."""
    after_the_work: bool = False
    """The old state is judged only now, and may have been judged before."""
    on_progress: Callable[[str], None] = lambda _: None
    """Hears which experiment is running."""
    results: ResultStore | None = None
    """None where runs are not kept, as when they swap the user's own files."""
    on_observed: Callable[["Observation"], None] = lambda _: None
    """Hears what each experiment showed."""
    _showing: Mixture | None = attrs.field(default=None, init=False)

    def context(self, answer: str, scratch: Path) -> CheckContext:
        """Build the context through which a check reads these files and runs its commands."""
        return CheckContext(
            answer=answer,
            read=lambda path: to_thread.run_sync(self._read_present, path),
            stamp=lambda path: (self.view if self._showing else self.workspace).stamp(path),
            shell=self._shell,
            root=self.view.path if self._showing else self.workspace.root,
            scratch=scratch,
            locked=self,
        )

    async def paths(self) -> Collection[str]:
        return (await to_thread.run_sync(self._snapshots.digests, self._old)).keys()

    async def read(self, path: str) -> bytes:
        return await to_thread.run_sync(self._snapshots.read, self._old, path)

    async def changes(self) -> Mapping[str, str]:
        return await to_thread.run_sync(self._changes, self._old)

    def restored(self, paths: Collection[str]) -> contextlib.AbstractAsyncContextManager[None]:
        return self.showing(Mixture(old=paths))

    @contextlib.asynccontextmanager
    async def showing(self, mixture: Mixture) -> AsyncIterator[None]:
        """Make the check's commands and reads see this mixture, within the block."""
        if self._showing is not None:
            raise NoSnapshot("other files are being shown already")
        async with self.view.open(await to_thread.run_sync(self._scene, mixture)):
            self._showing = mixture
            try:
                yield
            finally:
                self._showing = None

    def digest(self, mixture: Mixture) -> str:
        """Return a digest of what a mixture shows, whichever snapshots it is made of. It blocks."""
        scene = self._scene(mixture)
        with self._snapshots.store.reading() as objects:
            return objects.tree(scene.snapshot).digest_with(scene.instead)

    def watch_reads(self, paths: Collection[str]) -> Callable[[], frozenset[str] | None]:
        """Start watching reads, and return a function that lists the files opened since.

        It watches at least these paths.
        """
        if self._showing is not None:
            return self.view.watch_reads()
        return Reads(self.workspace.root, {split(path)[0] for path in paths}).finish

    @property
    def _snapshots(self) -> Snapshots:
        return Snapshots(self.workspace.root, self.home)

    @property
    def _old(self) -> str:
        if self.old is None:
            raise NoSnapshot(self.why_no_old or "this run was locked without a snapshot")
        return self.old

    async def _shell(self, command: str, timeout: float) -> CommandResult:
        if self._showing is None:
            return await self.executor.run(command, timeout)
        return await self.view.run(command, timeout)

    def _read_present(self, path: str) -> bytes:
        """Read a file from the view being shown, or else the saved work, or else the workspace.

        Raises `FileNotFoundError` if the saved work lacks a file that is not ignored.
        """
        if self._showing is not None:
            return self.view.read(path)
        if self.work is not None:
            with self._snapshots.store.reading() as objects:
                (entry,) = objects.tree(self.work.snapshot).entries([path]).values()
                if entry and entry.has_content and stat.S_ISREG(entry.mode):
                    return objects.get(entry.content)
            if entry is None and not is_ignored(self.workspace.ignore_rules, path):
                raise FileNotFoundError(f"{path} is not in the snapshot")
        return self.workspace.read(path)

    def _changes(self, old: str) -> dict[str, str]:
        """Return how each path differs between the snapshot `old` and the work.

        It leaves out new files that are too large to save, and removed ones that are now
        ignored.
        """
        work = self.work or Work.save(self.workspace)
        with self._snapshots.store.reading() as objects:
            pairs = objects.tree(old).compared_with(objects.tree(work.snapshot))
        rules = self.workspace.ignore_rules  # A plan's snapshot may be older than they are.
        return {
            path: how_changed(was, now)
            for path, (was, now) in pairs.items()
            # A new file that is too large to save is data, and is there in every state.
            if ((was or now.has_content) if now else not is_ignored(rules, path))
        }

    def _scene(self, mixture: Mixture) -> Scene:
        """Build the scene for a mixture: the work, with old and edited files put in its place.

        Raises `NoSnapshot` if the content of one of those old files was not saved.
        """
        work, edits = self.work or Work.save(self.workspace), mixture.edits
        with self._snapshots.store.reading() as objects:
            instead = objects.tree(self._old).entries(mixture.old) if mixture.old else {}
            present = objects.tree(work.snapshot).entries(edits)
        if unsaved := [path for path, entry in instead.items() if entry and not entry.has_content]:
            raise NoSnapshot(f"{in_line(unsaved[0])} has changed, and was {UNSAVED}")
        for path, content in edits.items():
            now = present[path]
            mode = now.mode if now and stat.S_ISREG(now.mode) else 0o100644
            instead[path] = None if content is None else Entry(mode, id_of(content))
        contents = {id_of(content): content for content in edits.values() if content is not None}
        return Scene(*work, instead, contents, mixture.renewed)
