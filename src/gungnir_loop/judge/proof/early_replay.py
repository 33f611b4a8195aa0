"""The replay, made on a free core beside a long run on the work.

An old test that runs after a new one may pass only by what that one left behind, so it must run
again without it. In a large file that takes much of the suite's time. It need not wait, since the
sources and the baseline tell which tests those will be.

The two runs share no port, server or file: this one is offline and has a view of its own. So it may
fail or skip a test for no good reason, and the planner takes it only if no test did. They do share
the machine, so a failure on the work stands only if it is seen again alone.
"""

import contextlib
import os
from collections.abc import Awaitable, Callable

import anyio
import attrs

from gungnir_loop.checks import NoSnapshot
from gungnir_loop.judge.check_files import CheckFiles
from gungnir_loop.judge.proof import planner, rules
from gungnir_loop.judge.proof.classifier import ChangeClassifier
from gungnir_loop.judge.proof.evidence import SortedChanges
from gungnir_loop.judge.proof.experiment import Experiment, Laboratory
from gungnir_loop.judge.proof.first_run import run_plan
from gungnir_loop.suites.execution import Ran
from gungnir_loop.suites.suite_run import SuiteRun
from gungnir_loop.workspace.views.check_view import CheckView

DELAY_SECONDS = 2.0
"""A suite that ends sooner has little to gain, and is left alone."""
_SHARE_OF_THE_TIMEOUT = 0.1
"""It gets no more, so that it is not why the run on the work ran out of time."""


@attrs.define
class EarlyReplay:
    """What is done beside one run on the work. Start `run` with that, and end it by `result`."""

    laboratory: Laboratory
    before: SuiteRun
    _cancel_scope: anyio.CancelScope = attrs.field(factory=anyio.CancelScope, init=False)
    _has_ended: anyio.Event = attrs.field(factory=anyio.Event, init=False)
    _begun: Experiment | None = attrs.field(default=None, init=False)
    _shown: SuiteRun | None = attrs.field(default=None, init=False)

    async def run(
        self, parse_code: Callable[[Laboratory, SortedChanges], Awaitable[object]]
    ) -> None:
        """Parse the changed files, which later stages then find parsed, and make the replay."""
        # The judgement meets the same trouble, and reports it.
        try:
            with self._cancel_scope, contextlib.suppress(NoSnapshot, OSError):
                await anyio.sleep(DELAY_SECONDS)
                if not self.laboratory.files.view.is_private:
                    return
                reader = self._unheard()
                changes = await ChangeClassifier(reader, self.before, self.before).changes()
                if (experiment := self._experiment(changes)) and (second := self._second()):
                    self._begun = experiment
                    self._shown = (await second.run(experiment)).ran.suite
                await parse_code(reader, changes)
        finally:
            self._has_ended.set()

    async def may_have_disturbed(self, ran: Ran) -> bool:
        """Tell whether the run on the work, which has just ended, must be made again alone."""
        if self._begun is not None and not ran.suite.failing:
            return False
        await self._stop()
        was_beside, self._begun = self._begun is not None, None
        if not was_beside or ran.command.timed_out:
            return False

        async def run(experiment: Experiment) -> SuiteRun:
            return (await self._unheard(results=None).run(experiment)).ran.suite

        return not await run_plan(planner.fails_alone(ran.suite), run)

    async def result(self, changes: SortedChanges) -> SuiteRun | None:
        """Return the replay for these changes, if it is under way or in the store."""
        wanted = self._experiment(changes)
        reached = self.before.outcomes.keys() & (changes.reach or ())
        if wanted is None or not reached or not reached <= changes.later.tests:
            await self._stop()
            return None
        if self._begun is not None and _terms_of(wanted) == _terms_of(self._begun):
            await self._has_ended.wait()
            return self._shown
        await self._stop()
        seen = await self.laboratory.stored(wanted)
        return seen.ran.suite if seen else None

    async def _stop(self) -> None:
        self._cancel_scope.cancel()
        await self._has_ended.wait()

    def _experiment(self, changes: SortedChanges) -> Experiment | None:
        if self.before.failing or not rules.is_complete(self.before):
            return None
        experiment = planner.early_replay(changes)
        timeout = _SHARE_OF_THE_TIMEOUT * self.laboratory.terms.timeout
        return experiment and attrs.evolve(experiment, timeout=timeout)

    def _second(self) -> Laboratory | None:
        """Return a laboratory whose runs cannot meet the first one's, if there can be one here."""
        files = self.laboratory.files
        is_mounted = isinstance(files.view, CheckView) and not files.view.way.is_copy
        offline = files.executor.offline() if is_mounted else None
        if offline is None or offline.confinement.writable or len(os.sched_getaffinity(0)) < 2:
            return None
        view = offline.view_of(files.workspace, is_second=True)
        return self._unheard(executor=offline, view=view)

    def _unheard(self, **changed: object) -> Laboratory:
        """Return a laboratory that reads the snapshots, and whose results go to no listener."""
        first = self.laboratory
        files: CheckFiles = attrs.evolve(first.files, on_observed=lambda _: None, **changed)  # type: ignore[arg-type]
        assert first.context.scratch is not None
        return attrs.evolve(first, context=files.context("", first.context.scratch))


def _terms_of(experiment: Experiment) -> object:
    return set(experiment.files.old), experiment.terms_of_result()
