"""One contract over one locked workspace: take its checks' baselines, then judge the work."""

import json
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self

import attrs
from anyio import to_thread

from gungnir_loop.checks import CheckContext, CheckKind, NoSnapshot, Result, Settings, Status
from gungnir_loop.contract.model import Check, Contract
from gungnir_loop.errors import PluginError, UsageError
from gungnir_loop.judge.judging import (
    Judge,
    Judgement,
    generated_under,
    look_at_tree,
    outputs_between,
)
from gungnir_loop.judge.kinds.command import takes_baseline
from gungnir_loop.judge.lock import Lock
from gungnir_loop.results import Verdict
from gungnir_loop.sandbox.executor import Executor
from gungnir_loop.suites.output.excerpts import condensed
from gungnir_loop.workspace.journal import FolderMutex
from gungnir_loop.workspace.scanning import Workspace, WorkspaceTooLarge
from gungnir_loop.workspace.swap import SnapshotFiles, sharing
from gungnir_loop.workspace.tree import Tree


class Measurement(NamedTuple):
    baseline: Settings
    outputs: Sequence[str] = ()
    """Files that taking it added where none may be."""
    warnings: Sequence[str] = ()


@attrs.frozen(kw_only=True)
class JudgeSession:
    contract: Contract
    lock: Lock
    workspace: Workspace
    home: Path
    kinds: Mapping[str, CheckKind]
    executor: Executor
    outputs: frozenset[str] = frozenset()
    """Files that earlier runs of the checks added where none may be."""
    on_check: Callable[[dict[str, Any]], None] = lambda _: None
    """Hears of each check as it starts: its `name`, and whether it is for the `baseline`."""
    folder_mutex: FolderMutex | None = None
    """Set while this session keeps other runs from swapping the files."""

    def unmeasured(self) -> list[int]:
        """The indexes of the checks that still lack their baselines."""
        return [
            index
            for index, check in enumerate(self.contract.checks)
            if check.baseline is None and check.kind in self.kinds
        ]

    async def measure(self, index: int) -> Measurement:
        """Raises `UsageError` if the check can never run."""
        async with self._undisturbed() as session:
            return await session._measure(index)

    async def judge(self, answer: str = "", known: Sequence[Verdict] = ()) -> Judgement:
        """`known` are verdicts of the workspace as it is, whose checks need not run again."""
        unused = {verdict.name: attrs.evolve(verdict, seconds=0) for verdict in known}
        async with self._undisturbed() as session:

            async def verdict_of(check: Check) -> Verdict:
                return unused.pop(check.name, None) or await session._run(check, answer)

            return await Judge(
                self.contract, self.lock, self.workspace, verdict_of, self.outputs
            ).judge()

    @asynccontextmanager
    async def as_locked(self) -> AsyncIterator[Self]:
        """Within it the workspace is as at the lock. Only the session that it gives may be used."""
        async with self._undisturbed() as session:
            locked = session._locked_files(self.lock.snapshot)
            async with locked.restored(await locked.changes()):
                yield session

    @asynccontextmanager
    async def _undisturbed(self) -> AsyncIterator[Self]:
        async with sharing(self.workspace, self.folder_mutex) as held:
            yield attrs.evolve(self, folder_mutex=held)

    async def _measure(self, index: int) -> Measurement:
        check = self.contract.checks[index]
        kind = self.kinds[check.kind]
        runs_something = takes_baseline(check, [kind])
        is_watched = self.contract.has_bounds and runs_something
        before = await self._look() if is_watched else None
        if runs_something:
            self.on_check({"name": check.name, "baseline": True})
        try:
            with self._context(check) as context:
                measured = await kind.baseline(check.settings, context)
            baseline = json.loads(json.dumps(dict(measured)))
            warn = getattr(kind, "warnings", lambda _: ())  # a kind need not be a subclass
            warnings = [str(text) for text in warn({**check.settings, **baseline})]
        except UsageError:
            raise
        except NoSnapshot as error:
            raise UsageError(f"the check {check.name!r} needs a snapshot: {error}") from error
        except Exception as error:
            raise PluginError.of(kind, error) from error
        after = await self._look() if is_watched else None
        outputs = outputs_between(self.contract, before, after) if before and after else []
        return Measurement(baseline, outputs, warnings)

    async def _run(self, check: Check, answer: str) -> Verdict:
        self.on_check({"name": check.name, "baseline": False})
        return await run_check(check, self.kinds, self._context(check, answer))

    @contextmanager
    def _context(self, check: Check, answer: str = "") -> Iterator[CheckContext]:
        async def read(path: str) -> bytes:
            return await to_thread.run_sync(self.workspace.read, path)

        folder = tempfile.TemporaryDirectory(dir=self.executor.scratch, ignore_cleanup_errors=True)
        with folder as scratch:
            yield CheckContext(
                answer=answer,
                read=read,
                stamp=self.workspace.stamp,
                shell=self.executor.run,
                root=self.workspace.root,
                scratch=Path(scratch),
                locked=self._locked_files(check.since or self.lock.snapshot),
            )

    def _locked_files(self, snapshot: str | None) -> SnapshotFiles:
        is_generated, why_none = generated_under(self.contract), self.lock.no_snapshot
        return SnapshotFiles(
            self.workspace, self.home, snapshot, why_none, self.folder_mutex, is_generated
        )

    async def _look(self) -> Tree | None:
        try:
            return await look_at_tree(self.workspace)
        except WorkspaceTooLarge:  # judging reports that
            return None


async def run_check(
    check: Check, kinds: Mapping[str, CheckKind], context: AbstractContextManager[CheckContext]
) -> Verdict:
    """Whatever goes wrong in its kind makes it inconclusive."""
    began = time.monotonic()
    try:
        if check.kind not in kinds:
            raise LookupError(f"no installed plugin has the check kind {check.kind!r}")
        with context as opened:
            result = await kinds[check.kind].run(check.all_settings, opened)
        verdict = await to_thread.run_sync(_verdict, check, result)
    except NoSnapshot as error:
        verdict = _verdict(check, Result(Status.INCONCLUSIVE, str(error)))
    except Exception as error:
        broke = Result(Status.INCONCLUSIVE, f"the {check.kind!r} check broke: {error!r}")
        verdict = _verdict(check, broke)
    return attrs.evolve(verdict, seconds=round(time.monotonic() - began, 3))


def _verdict(check: Check, result: Result) -> Verdict:
    return Verdict(
        name=check.name,
        kind=check.kind,
        status=Status(result.status),
        summary=str(result.summary),
        output=condensed(str(result.output)),
        warnings=tuple(map(str, result.warnings)),
        tests=tuple(result.tests),
        failures=result.failures,
        question=result.question,
    )
