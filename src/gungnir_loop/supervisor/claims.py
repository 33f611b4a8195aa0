"""What follows from a claim: the judge runs, and the work is proven, refused or given up."""

from collections.abc import Mapping
from functools import partial

import anyio
import attrs
from anyio.abc import TaskGroup

from gungnir_loop.checks import CheckKind
from gungnir_loop.contract.model import TESTS
from gungnir_loop.driver.adaptive import Reroute
from gungnir_loop.driver.host import Host
from gungnir_loop.errors import UsageError
from gungnir_loop.judge.lock import open_workspace
from gungnir_loop.judge.session import JudgeSession, unmeasured
from gungnir_loop.judge.undeclared_files import as_it_will_land
from gungnir_loop.ledger import events
from gungnir_loop.ledger.claims import judge_and_record, recording_baselines
from gungnir_loop.ledger.decision import Objection, decide
from gungnir_loop.ledger.liveness import is_active
from gungnir_loop.ledger.side_sessions import pending_exam
from gungnir_loop.place import Place
from gungnir_loop.results import Cause, End, Exam, Outcome, StopCondition
from gungnir_loop.sandbox.executor import Executor
from gungnir_loop.supervisor.supervised_run import SupervisedRun
from gungnir_loop.supervisor.work_ahead import WorkAhead, suite_to_judge_ahead

_POLL_SECONDS = 0.05


class Claims:
    """Takes the baselines and has each claim judged, in one turn of a root session."""

    def __init__(self, run: SupervisedRun, host: Host, reroute: Reroute) -> None:
        self._run = run
        self._host = host
        self._reroute = reroute
        self.ahead: WorkAhead | None = None

    @property
    def outstanding(self) -> bool:
        state = self._run.state
        return (
            state.claim.kind is not None
            and not state.claim.is_judged
            and bool(state.terms.verdict_names)
        )

    async def begin(self, beside: TaskGroup) -> None:
        """Take the baselines that the lock still lacks. Those of suites go on beside the model."""
        run = self._run
        suite = suite_to_judge_ahead(run.state.terms)
        others = {key: kind for key, kind in run.kinds.items() if not suite or key != TESTS}
        with run.running_checks():
            await self._measure_without_undeclared_files()
            await self._measure(others)
        if suite:
            run.ahead = self.ahead = WorkAhead(run, self._host, suite, beside, self._judge_session)
            self._host.answer = self.ahead.answer
            await self.ahead.start_baseline(partial(self._measure, run.kinds))

    async def _measure_without_undeclared_files(self) -> None:
        """Take all baselines now if earlier turns left ignored files that a claim sets aside.

        The model may read those files, so they cannot be set aside while it works.
        """
        run, state = self._run, self._run.state
        if state.usage.steps and state.lock and unmeasured(state.terms, run.kinds):
            async with as_it_will_land(await self._judge_session()) as set_aside:
                if set_aside:
                    await self._measure(run.kinds)

    async def _measure(self, kinds: Mapping[str, CheckKind]) -> None:
        """Take and record the missing baselines of the checks of these kinds.

        If a check can never run, it stops the run with an error.
        """
        run = self._run
        if run.state.lock is None or not unmeasured(run.state.terms, kinds):
            return
        try:
            session = attrs.evolve(await self._judge_session(), kinds=kinds)
            await recording_baselines(session, run).with_baselines()
        except UsageError as error:
            end = End(Outcome.ERROR, StopCondition.BLOCKED, str(error))
            raise run.stop(end.because(Cause.CANNOT_CHECK), self._host) from error

    async def _judge_session(self) -> JudgeSession:
        """Build a judge's session for the run, which runs commands as the host's shell does."""
        run, host, contract = self._run, self._host, self._run.state.terms
        assert run.state.lock is not None
        shell = await host.shell()
        place = Place(run.workspace.root, run.home, dict(shell.env))
        return JudgeSession(
            contract=contract,
            lock=run.state.lock,
            # It scans on other threads than the guards do, so it shares no `Workspace` with them.
            workspace=open_workspace(contract, run.state.lock, place.root, run.home),
            home=run.home,
            kinds=run.kinds,
            executor=Executor.like_host(
                place,
                contract.grants,
                shell.mode,
                shell.sandbox,
                dict(shell.added),
                shell.trouble,
            ),
            outputs=run.state.outputs,
            scope=self.ahead.scope if self.ahead else None,
            on_check=lambda check: host.announce("gungnir-loop/checking", check),
            on_observed=self.ahead.observe if self.ahead else lambda *_: None,
        )

    async def handle(self, kind: str, work: bool = False) -> End | Objection:
        """Record a claim, have it judged, and return what follows from the verdicts.

        `work` says that calls came before the claim, in a step that is still open.
        """
        if self.ahead is not None:
            await self.ahead.finish()
        self._run.record(events.Claimed(kind=kind, follows_work=work))
        await self._reroute()
        await self.verify()  # The switch budget may have kept the mode from changing.
        return decide(self._run.state)

    async def _exam(self, examiner: str) -> Exam | str:
        """Wait for the examiner, and return its exam or why there is none.

        Its own guards and limits end the wait.
        """
        home, pending = self._run.home, pending_exam(examiner)
        if is_active(home, pending):
            self._host.announce("gungnir-loop/waiting", {"subject": "the examiner"})
        while is_active(home, pending):  # noqa: ASYNC110
            await anyio.sleep(_POLL_SECONDS)
        return self._run.siblings.exam_of(examiner)

    async def verify(self) -> None:
        """Judge the outstanding claim, if there is one, and announce its verdicts."""
        if not self.outstanding:
            return
        run, state = self._run, self._run.state
        contract = state.terms
        # The final answer is yet to come, and is a claim of its own.
        if state.claim.kind == "goal":
            checks = tuple(check for check in contract.checks if check.kind != "answer")
            contract = attrs.evolve(contract, checks=checks)
        with run.running_checks():
            session = attrs.evolve(await self._judge_session(), contract=contract)
            exam = partial(self._exam, run.examiner) if run.examiner else None
            judgement = await judge_and_record(session, run, exam)
            for verdict in judgement.verdicts:
                self._host.announce("gungnir-loop/verdict", verdict.to_json())
