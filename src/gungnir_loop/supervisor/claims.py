"""What follows from a claim: the gate runs, and the work is proven, refused or given up."""

import contextlib
from typing import NamedTuple

import attrs
from anyio import to_thread

from gungnir_loop.checks import NoSnapshot, Status
from gungnir_loop.contract.model import Contract
from gungnir_loop.driver.adaptive import Reroute
from gungnir_loop.driver.host import Host
from gungnir_loop.errors import UsageError
from gungnir_loop.judge import feedback
from gungnir_loop.judge.outcome import having, listed, outcome_of
from gungnir_loop.judge.session import JudgeSession, unmeasured
from gungnir_loop.ledger.run_state import Notice, RunEvent, RunState
from gungnir_loop.ledger.store import LedgerError
from gungnir_loop.ledger.turns import lacks_only_a_witness
from gungnir_loop.place import Place
from gungnir_loop.results import Cause, End, Outcome, StopCondition, Verdict
from gungnir_loop.sandbox.executor import Executor
from gungnir_loop.stored import to_stored
from gungnir_loop.supervisor.supervised_run import SupervisedRun, unproven
from gungnir_loop.supervisor.user_edits import sort_edits, tool_times
from gungnir_loop.text import counted

_ONLY_ANSWERED = "the model changed no file, and only answered"


class Objection(NamedTuple):
    kind: Notice
    text: str


class Claims:
    def __init__(self, run: SupervisedRun, host: Host, reroute: Reroute) -> None:
        self._run = run
        self._host = host
        self._reroute = reroute

    @property
    def outstanding(self) -> bool:
        state = self._run.state
        return state.claim is not None and not state.judged and bool(state.terms.verdict_names)

    async def measure(self) -> None:
        """Take the baselines that the lock still lacks."""
        run = self._run
        if run.state.lock is None or not run.state.terms.checks:
            return
        for index in unmeasured(run.state.terms, run.kinds):
            try:
                with run.running_checks():
                    session = await self._judge_session(run.state.terms)
                    baseline, outputs, warnings = await session.measure(index)
            except UsageError as error:
                end = End(Outcome.ERROR, StopCondition.BLOCKED, str(error))
                raise run.stop(end.because(Cause.CANNOT_CHECK), self._host) from error
            run.record(RunEvent.MEASURED, check=index, baseline=baseline, outputs=outputs)
            run.warn(*warnings)

    async def _judge_session(self, contract: Contract) -> JudgeSession:
        run, host = self._run, self._host
        assert run.state.lock is not None
        shell = await host.shell()
        place = Place(run.workspace.root, run.home, dict(shell.env))
        return JudgeSession(
            contract=contract,
            lock=run.state.lock,
            workspace=run.workspace,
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
            on_check=lambda check: host.announce("gungnir-loop/checking", check),
        )

    async def weigh(self, kind: str, work: bool = False) -> End | Objection:
        """`work` says that calls came before the claim, in a step that is still open."""
        self._run.record(RunEvent.CLAIM, kind=kind, work=work)
        await self._reroute()
        await self.verify()  # whatever mode the switch budget left us in
        return decide(self._run.state)

    async def verify(self) -> None:
        if not self.outstanding:
            return
        run, state = self._run, self._run.state
        contract = state.terms
        if state.claim == "goal":  # the final answer is yet to come, and is a claim of its own
            checks = tuple(check for check in contract.checks if check.kind != "answer")
            contract = attrs.evolve(contract, checks=checks)
        with run.running_checks():
            await self._note_user_edits()
            session = await self._judge_session(contract)
            judgement = await session.judge(state.answer, await run.passed.take(session))
            verdicts, seen, outputs, _ = judgement
            run.record(
                RunEvent.VERDICTS,
                verdicts=to_stored(verdicts),
                state=seen,
                outputs=outputs,
                snapshot=judgement.snapshot,
            )
            for verdict in verdicts:
                self._host.announce("gungnir-loop/verdict", verdict.to_json())
            claims_again = state.claim == "goal" or isinstance(decide(run.state), Objection)
            if claims_again:
                await run.passed.remember(session, judgement)

    async def _note_user_edits(self) -> None:
        """Before the checks, whose swapping of files wipes out when those were written."""
        run, state = self._run, self._run.state
        if state.attempts_allowed > 1 and state.lock and state.lock.snapshot:
            with contextlib.suppress(NoSnapshot, LedgerError):  # then no attempt follows either
                tools_ran = tool_times(run.stream.events())
                edits = await to_thread.run_sync(
                    sort_edits, state, tools_ran, run.home, abandon_on_cancel=True
                )
                run.record(RunEvent.USER_EDITS, **edits)


def decide(state: RunState) -> End | Objection:
    """Pure: what the latest verdicts mean."""
    if not state.terms.verdict_names:
        return End(Outcome.COMPLETED, StopCondition.PASS, "nothing was to be checked")
    if failed := having(Status.FAIL, state.verdicts):
        return _after_failure(state, failed)
    at_lock = state.lock.snapshot if state.lock else None
    end = outcome_of(state.verdicts, at_lock is not None and at_lock == state.snapshot)
    open_ = having(Status.OPEN, state.verdicts) if end.cause is Cause.OPEN else []
    if any(each.question and each.name not in state.questioned for each in open_):
        return Objection(Notice.QUESTION, feedback.question(open_))
    if not lacks_only_a_witness(state.verdicts):
        return end
    if state.changed_nothing and at_lock == state.snapshot:
        return unproven(StopCondition.BLOCKED, _ONLY_ANSWERED, Cause.GAVE_UP)
    return end.because(Cause.NO_WITNESS)


def _after_failure(state: RunState, failed: list[Verdict]) -> End | Objection:
    failing = listed(failed)
    if all(verdict.kind == "answer" for verdict in failed):
        if not state.reviewed:
            return Objection(Notice.REVIEW, feedback.review(failed))
        return unproven(StopCondition.BLOCKED, f"the answer's format is still wrong: {failing}")
    if state.idle_since_refusal:
        what = _ONLY_ANSWERED if state.changed_nothing else "the model did nothing after a refusal"
        reason = f"{what}; still failing: {failing}"
        return unproven(StopCondition.BLOCKED, reason, Cause.GAVE_UP)
    if state.counted_refusals >= state.terms.limits.refusals and not state.has_progressed:
        reason = f"still failing after {counted(state.refusals, 'refusal')}: {failing}"
        return unproven(StopCondition.REPLAN, reason, Cause.REFUSALS)
    return Objection(Notice.REFUSAL, feedback.refusal(failed, state.earlier_verdicts))
