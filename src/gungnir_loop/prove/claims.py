"""What follows from a claim: the gate runs, and the work is proven, refused or given up."""

from collections.abc import Sequence
from typing import NamedTuple

import attrs

from gungnir_loop.checks import Status
from gungnir_loop.driver.adaptive import Reroute
from gungnir_loop.driver.host import Host
from gungnir_loop.errors import UsageError
from gungnir_loop.gate import feedback
from gungnir_loop.gate.contract.model import Contract
from gungnir_loop.gate.session import GateSession
from gungnir_loop.ledger.run_state import End, Notice, RunEvent, RunState
from gungnir_loop.prove.host_executor import executor_for
from gungnir_loop.prove.run import Run, unproven
from gungnir_loop.results import Cause, Outcome, StopCondition, Verdict
from gungnir_loop.stored import to_stored
from gungnir_loop.text import counted, one_line


class Objection(NamedTuple):
    kind: Notice
    text: str


class Claims:
    def __init__(self, run: Run, host: Host, reroute: Reroute) -> None:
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
        if run.state.lock is None:
            return
        gate = self._gate(run.state.terms)
        for index in gate.unmeasured():
            try:
                with run.running_checks():
                    baseline, outputs, warnings = await gate.measure(index)
            except UsageError as error:
                end = End(Outcome.ERROR, StopCondition.BLOCKED, str(error))
                raise run.stop(end.because(Cause.CANNOT_CHECK), self._host) from error
            run.record(RunEvent.MEASURED, check=index, baseline=baseline, outputs=outputs)
            run.warn(*warnings)

    def _gate(self, contract: Contract) -> GateSession:
        run, host = self._run, self._host
        assert run.state.lock is not None
        return GateSession(
            contract=contract,
            lock=run.state.lock,
            workspace=run.workspace,
            home=run.home,
            kinds=run.kinds,
            executor=executor_for(host, contract, run.workspace.root, run.home),
            outputs=run.state.outputs,
            on_check=lambda check: host.announce("gungnir-loop/checking", {"name": check.name}),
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
            verdicts, seen, outputs = await self._gate(contract).judge(state.answer)
        run.record(RunEvent.VERDICTS, verdicts=to_stored(verdicts), state=seen, outputs=outputs)
        for verdict in verdicts:
            self._host.announce("gungnir-loop/verdict", verdict.to_json())


def decide(state: RunState) -> End | Objection:
    """Pure: what the latest verdicts mean."""
    if not state.terms.verdict_names:
        return End(Outcome.COMPLETED, StopCondition.PASS, "nothing was to be checked")
    failed, undecided, open_ = (
        [verdict for verdict in state.verdicts if verdict.status is status]
        for status in (Status.FAIL, Status.INCONCLUSIVE, Status.OPEN)
    )
    if failed and all(verdict.kind == "answer" for verdict in failed):
        if not state.reviewed:
            return Objection(Notice.REVIEW, feedback.review(failed))
        return unproven(
            StopCondition.BLOCKED, f"the answer's format is still wrong: {listed(failed)}"
        )
    if failed:
        if state.idle_since_refusal:
            reason = f"the model did nothing after a refusal; still failing: {listed(failed)}"
            return unproven(StopCondition.BLOCKED, reason, Cause.GAVE_UP)
        if state.refusals >= state.terms.limits.refusals:
            reason = f"still failing after {counted(state.refusals, 'refusal')}: {listed(failed)}"
            return unproven(StopCondition.REPLAN, reason, Cause.REFUSALS)
        return Objection(Notice.REFUSAL, feedback.refusal(failed, state.earlier_verdicts))
    if undecided:
        return unproven(
            StopCondition.BLOCKED, f"inconclusive: {listed(undecided)}", Cause.INCONCLUSIVE
        )
    if open_:
        names = "; ".join(verdict.name for verdict in open_)
        return unproven(StopCondition.BLOCKED, f"open for a person to judge: {names}", Cause.OPEN)
    return End(
        Outcome.PROVEN, StopCondition.PASS, f"{counted(len(state.verdicts), 'check')} passed"
    )


def listed(verdicts: Sequence[Verdict]) -> str:
    def described(verdict: Verdict) -> str:
        blocked = verdict.status is Status.INCONCLUSIVE and verdict.output.strip()
        cause = f": {feedback.telling_part(verdict.output, 240)}" if blocked else ""
        return f"{one_line(verdict.name, 80)} ({one_line(verdict.summary + cause, 400)})"

    return one_line("; ".join(map(described, verdicts)), 1500)
