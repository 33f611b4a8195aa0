"""One contract over one locked workspace: take its checks' baselines, then judge the work."""

import json
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, AsyncExitStack, asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs
from anyio import to_thread

from gungnir_loop.checks import CheckContext, CheckKind, NoSnapshot, Result, Settings, Status
from gungnir_loop.contract.model import EXAM, TESTS, Check, Contract
from gungnir_loop.errors import PluginError, UsageError
from gungnir_loop.judge.check_files import CheckFiles, Mixture, Work
from gungnir_loop.judge.judgement import (
    Judge,
    Judgement,
    generated_file_matcher,
    look_at_tree,
    outputs_between,
)
from gungnir_loop.judge.kinds.command import takes_baseline
from gungnir_loop.judge.kinds.tests import Tests
from gungnir_loop.judge.lock import Lock
from gungnir_loop.judge.result_store import ResultStore, Scope
from gungnir_loop.judge.secrecy import masked, with_withheld
from gungnir_loop.masking import Secrets, assigned_in
from gungnir_loop.results import Exam, Verdict
from gungnir_loop.sandbox.executor import Executor
from gungnir_loop.sandbox.programs import starts_a_container
from gungnir_loop.suites.output.excerpts import condensed
from gungnir_loop.workspace.journal import FolderLock
from gungnir_loop.workspace.scanner import Workspace, WorkspaceTooLarge
from gungnir_loop.workspace.tree import Tree
from gungnir_loop.workspace.views.in_place import InPlaceView, sharing
from gungnir_loop.workspace.views.interface import View
from gungnir_loop.workspace.views.view import NoRoomForView

if TYPE_CHECKING:
    from gungnir_loop.judge.observation import Observation


class Measurement(NamedTuple):
    """The baseline of the check with this index."""

    check: int
    baseline: Settings
    outputs: tuple[str, ...] = ()
    """Files that taking it added where none may be."""
    warnings: Sequence[str] = ()


@attrs.frozen(kw_only=True)
class JudgeSession:
    """A contract, its lock and a workspace, with the means to run its checks."""

    contract: Contract
    lock: Lock
    workspace: Workspace
    home: Path
    kinds: Mapping[str, CheckKind]
    executor: Executor
    outputs: frozenset[str] = frozenset()
    """Files that earlier runs of the checks added where none may be."""
    on_check: Callable[[dict[str, Any]], None] = lambda _: None
    """Hears of each check as it starts: its `name`, whether it is for the `baseline`, and for
    each of its experiments that one's title."""
    on_measured: Callable[[Measurement], None] = lambda _: None
    """Hears of each baseline as soon as it is taken."""
    after_the_work: bool = False
    """The folder is no longer as it was at the lock, so every baseline is taken on old files."""
    scope: Scope | None = None
    """That of the stored results which may count for the work. With None it is run anew."""
    on_observed: Callable[[str, "Observation"], None] = lambda *_: None
    """Hears what each experiment of the check with that name showed."""

    async def with_baselines(self) -> "JudgeSession":
        """Return a session whose checks all have their baselines, taking those that are missing.

        Raises `UsageError` if a check can never run.
        """
        session = self
        for index in unmeasured(self.contract, self.kinds):
            taken = await session.measure(index)
            self.on_measured(taken)
            contract = session.contract.with_baseline(index, taken.baseline)
            outputs = session.outputs.union(taken.outputs)
            session = attrs.evolve(session, contract=contract, outputs=outputs)
        return session

    async def measure(self, index: int) -> Measurement:
        """Take the baseline of the check with this index."""
        check = self.contract.checks[index]
        kind = self.kinds[check.kind]
        secrets = await self._secrets()
        runs_something = takes_baseline(check, [kind])
        on_old_files = runs_something and (
            self.after_the_work or check.kind == TESTS or bool(self.contract.hide)
        )
        if runs_something and check.kind != TESTS:
            self.on_check({"name": check.name, "baseline": True})
        in_folder = self.contract.in_place or not on_old_files
        try:
            async with AsyncExitStack() as held:
                mutex = await held.enter_async_context(sharing(self.workspace))
                is_watched = self.contract.has_bounds and runs_something and in_folder
                before = await self._read_tree() if is_watched else None
                work = None if in_folder else await to_thread.run_sync(Work.save, self.workspace)
                if work is not None:
                    await held.aclose()
                files = self._files(check, work, mutex, secrets, is_baseline=True)
                async with AsyncExitStack() as shown:
                    if on_old_files and check.kind != TESTS:
                        await shown.enter_async_context(files.restored(await files.changes()))
                    context = shown.enter_context(self._context(files))
                    measured = await kind.baseline(check.settings, context)
                after = await self._read_tree() if is_watched else None
            baseline = json.loads(json.dumps(dict(measured)))
            told = kind.warnings({**check.settings, **baseline})
            warnings = [secrets.masked_output(str(text)) for text in told]
        except UsageError as error:
            raise UsageError(secrets.masked_output(str(error))) from None
        except NoRoomForView as error:
            raise UsageError(str(error)) from error
        except NoSnapshot as error:
            raise UsageError(f"the check {check.name!r} needs a snapshot: {error}") from error
        except Exception as error:
            raise PluginError.of(kind, error) from error
        outputs = outputs_between(self.contract, before, after) if before and after else ()
        return Measurement(index, baseline, outputs, warnings)

    async def judge(self, answer: str = "") -> Judgement:
        """Run each check. Call it by `judge_claim`."""
        secrets = await self._secrets()
        mutex: FolderLock | None = None

        @asynccontextmanager
        async def undisturbed() -> AsyncIterator[None]:
            nonlocal mutex
            async with sharing(self.workspace) as mutex:
                yield

        async def verdict_of(check: Check, work: Work | None) -> Verdict:
            if check.kind != TESTS:  # A `tests` check announces each of its experiments.
                self.on_check({"name": check.name, "baseline": False})
            files = self._files(check, work, mutex, secrets)
            withheld = self.executor.confinement.withheld
            async with AsyncExitStack() as shown:
                if self.contract.hide and check.kind == "run":  # The model's view lacks them.
                    await shown.enter_async_context(files.showing(Mixture()))
                return await run_check(
                    check, self.kinds, self._context(files, answer), secrets, withheld
                )

        return await Judge(
            self.contract,
            self.lock,
            self.workspace,
            verdict_of,
            lambda check: check.kind == TESTS and not self.contract.in_place,
            undisturbed,
            self.outputs,
        ).judge()

    async def run_suites(self, work: Work) -> None:
        """Run the `tests` checks for what they leave in the store. Call it by `judge_ahead`."""
        secrets = await self._secrets()
        for check in (each for each in self.contract.checks if each.kind == TESTS):
            context = self._context(self._files(check, work, None, secrets))
            await run_check(check, self.kinds, context, secrets, ())

    async def examine(self, exam: Exam | str, snapshot: str) -> Verdict:
        """Run the exam on that snapshot of the work. A text says why there is no exam."""
        # This is seldom needed.
        from gungnir_loop.judge.exam import exam_result, no_opinion, run_exam

        began, kind, marks = time.monotonic(), self.kinds[TESTS], []
        hides = bool(self.contract.hide)
        assert isinstance(kind, Tests)
        try:
            if isinstance(exam, str) or self.contract.in_place:
                raise NoSnapshot(exam if isinstance(exam, str) else "an exam needs views")
            work = await to_thread.run_sync(Work.save, self.workspace)
            if work.snapshot != snapshot:
                work = Work(snapshot, taken_ns=0)  # No file of the folder may stand in for its own.
            for check in (each for each in self.contract.checks if each.kind == TESTS):
                with self._context(self._files(check, work)) as context:
                    laboratory = kind.laboratory(check.all_settings, context)
                    marks.append(await run_exam(laboratory, check.all_settings, exam, hides))
            result = exam_result(marks)
        except (NoSnapshot, WorkspaceTooLarge, ValueError) as error:
            result = no_opinion(str(error))
        named = Check(kind=EXAM, name=EXAM, description="", settings={})
        verdict = _verdict(named, result, await self._secrets())
        return attrs.evolve(verdict, seconds=round(time.monotonic() - began, 3))

    def _files(
        self,
        check: Check,
        work: Work | None,
        mutex: FolderLock | None = None,
        secrets: Secrets | None = None,
        is_baseline: bool = False,
    ) -> CheckFiles:
        """Give a check its files. `--in-place` swaps them, under the folder's mutex.

        Its runs are stored only if the `secrets` to keep out of them are given.
        """
        view: View
        store = None
        if self.contract.in_place:
            assert mutex is not None
            is_generated = generated_file_matcher(self.contract)
            view = InPlaceView(self.workspace, self.home, mutex, is_generated, self.executor.run)
        else:
            as_copy = starts_a_container([check.subject], self.workspace.root)
            view = self.executor.view_of(self.workspace, as_copy)
            if secrets is not None:
                store = ResultStore(
                    self.workspace, self.executor, self.scope, secrets.masked_output
                )

        def on_progress(title: str) -> None:
            self.on_check({"name": check.name, "baseline": is_baseline, "experiment": title})

        return CheckFiles(
            workspace=self.workspace,
            home=self.home,
            executor=self.executor,
            view=view,
            old=check.since or self.lock.snapshot,
            why_no_old=self.lock.no_snapshot,
            work=work,
            after_the_work=self.after_the_work,
            on_progress=on_progress,
            results=store,
            on_observed=partial(self.on_observed, check.name),
        )

    @contextmanager
    def _context(self, files: CheckFiles, answer: str = "") -> Iterator[CheckContext]:
        folder = tempfile.TemporaryDirectory(dir=self.executor.scratch, ignore_cleanup_errors=True)
        with folder as scratch:
            yield files.context(answer, Path(scratch))

    async def _secrets(self) -> Secrets:
        env = self.executor.confinement.env
        typed = assigned_in("\n".join(check.subject for check in self.contract.checks))
        return await to_thread.run_sync(Secrets.known, self.workspace.root, env, typed)

    async def _read_tree(self) -> Tree | None:
        try:
            return await look_at_tree(self.workspace)
        except WorkspaceTooLarge:  # Judging reports that.
            return None


def unmeasured(contract: Contract, kinds: Mapping[str, CheckKind]) -> list[int]:
    """Return the indexes of the checks that still lack their baselines."""
    checks = enumerate(contract.checks)
    return [index for index, check in checks if check.baseline is None and check.kind in kinds]


async def run_check(
    check: Check,
    kinds: Mapping[str, CheckKind],
    context: AbstractContextManager[CheckContext],
    secrets: Secrets,
    withheld: Sequence[str],
) -> Verdict:
    """Run one check and return its verdict, which is inconclusive if its kind raises."""
    began = time.monotonic()
    try:
        if check.kind not in kinds:
            raise LookupError(f"no installed plugin has the check kind {check.kind!r}")
        with context as opened:
            result = await kinds[check.kind].run(check.all_settings, opened)
        verdict = await to_thread.run_sync(
            _verdict, check, with_withheld(result, check, withheld), secrets
        )
    except NoSnapshot as error:
        verdict = _verdict(check, Result(Status.INCONCLUSIVE, str(error)), secrets)
    except Exception as error:
        broke = Result(Status.INCONCLUSIVE, f"the {check.kind!r} check broke: {error!r}")
        verdict = _verdict(check, broke, secrets)
    return attrs.evolve(verdict, seconds=round(time.monotonic() - began, 3))


def _verdict(check: Check, result: Result, secrets: Secrets) -> Verdict:
    """Turn a check's result into a verdict, with secrets masked and the output condensed."""
    # Masking comes before any cut, which could leave half a secret.
    result = masked(result, secrets)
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
        review=tuple(result.review),
        unbroken=result.unbroken,
        items=tuple(result.items),
    )
