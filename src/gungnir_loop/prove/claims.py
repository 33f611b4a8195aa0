"""What follows from a claim: the gate runs, and the work is proven, refused or given up."""

import json
from collections.abc import Sequence
from typing import NamedTuple

import attrs

from gungnir_loop.checks import Status
from gungnir_loop.driver.adaptive import Reroute
from gungnir_loop.driver.host import Host
from gungnir_loop.errors import PluginError
from gungnir_loop.prove import notices
from gungnir_loop.prove.gate import Gate, check_context, forbidden_additions, look
from gungnir_loop.prove.kinds import takes_baseline
from gungnir_loop.prove.patterns import Bounds
from gungnir_loop.prove.run import Run, unproven
from gungnir_loop.prove.state import End, Notice, On, RunState
from gungnir_loop.prove.workspace import Snapshot, WorkspaceTooLarge
from gungnir_loop.results import Outcome, StopCondition, Verdict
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
        for index, check in enumerate(run.state.terms.checks):
            if check.baseline is None and check.kind in run.kinds:
                context = check_context(self._host, run.workspace, "")
                kind = run.kinds[check.kind]
                is_watched = run.state.terms.has_bounds and takes_baseline(check, [kind])
                before = await self._forbidden_files() if is_watched else {}
                try:
                    with run.running_checks():
                        measured = await kind.baseline(check.settings, context)
                    baseline = json.loads(json.dumps(dict(measured)))
                except Exception as error:
                    raise PluginError.of(kind, error) from error
                after = await self._forbidden_files() if is_watched else {}
                outputs = forbidden_additions(run.state.terms, before, after)
                run.record(On.MEASURED, check=index, baseline=baseline, outputs=outputs)

    async def _forbidden_files(self) -> Snapshot:
        try:
            return await look(self._run.workspace, only=Bounds(self._run.state.terms).forbids)
        except WorkspaceTooLarge:  # the gate reports that
            return {}

    async def weigh(self, kind: str, work: bool = False) -> End | Objection:
        """`work` says that calls came before the claim, in a step that is still open."""
        self._run.record(On.CLAIM, kind=kind, work=work)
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
        assert state.seal is not None
        context = check_context(self._host, run.workspace, state.answer)
        with run.running_checks():
            gate = Gate(contract, state.seal, run.workspace, run.kinds, context, state.outputs)
            verdicts, seen, outputs = await gate.judge()
        evidence = [attrs.asdict(verdict) for verdict in verdicts]
        run.record(On.VERDICTS, verdicts=evidence, state=seen, outputs=outputs)
        for verdict in evidence:
            self._host.announce("gungnir-loop/verdict", verdict)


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
            return Objection(Notice.REVIEW, notices.review(failed))
        return unproven(
            StopCondition.BLOCKED, f"the answer's format is still wrong: {listed(failed)}"
        )
    if failed:
        if state.idle_since_refusal:
            reason = f"the model did nothing after a refusal; still failing: {listed(failed)}"
            return unproven(StopCondition.BLOCKED, reason)
        if state.refusals >= state.terms.limits.refusals:
            reason = f"still failing after {counted(state.refusals, 'refusal')}: {listed(failed)}"
            return unproven(StopCondition.REPLAN, reason)
        return Objection(Notice.REFUSAL, notices.refusal(failed, state.earlier_verdicts))
    if undecided:
        return unproven(StopCondition.BLOCKED, f"inconclusive: {listed(undecided)}")
    if open_:
        names = "; ".join(verdict.name for verdict in open_)
        return unproven(StopCondition.BLOCKED, f"open for a person to judge: {names}")
    return End(
        Outcome.PROVEN, StopCondition.PASS, f"{counted(len(state.verdicts), 'check')} passed"
    )


def listed(verdicts: Sequence[Verdict]) -> str:
    def described(verdict: Verdict) -> str:
        blocked = verdict.status is Status.INCONCLUSIVE and verdict.output.strip()
        cause = f": {notices.telling_part(verdict.output, 240)}" if blocked else ""
        return f"{one_line(verdict.name, 80)} ({one_line(verdict.summary + cause, 400)})"

    return one_line("; ".join(map(described, verdicts)), 1500)
