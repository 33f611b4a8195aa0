"""What a judged claim leads to: a refusal, one question, or an ending. It needs no host."""

from typing import NamedTuple

from gungnir_loop.checks import Status
from gungnir_loop.judge import feedback
from gungnir_loop.judge.outcome import having, listed, outcome_of
from gungnir_loop.ledger.events import Notice
from gungnir_loop.ledger.run_state import RunState
from gungnir_loop.ledger.turns import lacks_only_a_witness
from gungnir_loop.results import Cause, End, Outcome, StopCondition, Verdict
from gungnir_loop.text import counted

_ONLY_ANSWERED = "the model changed no file, and only answered"


class Objection(NamedTuple):
    kind: Notice
    text: str


def unproven(stop_condition: StopCondition, reason: str, cause: Cause | None = None) -> End:
    return End(Outcome.UNPROVEN, stop_condition, reason).because(cause)


def decide(state: RunState) -> End | Objection:
    """Pure: what the latest verdicts mean."""
    if not state.terms.verdict_names:
        return End(Outcome.COMPLETED, StopCondition.PASS, "nothing was to be checked")
    if failed := having(Status.FAIL, state.verdicts):
        return _after_failure(state, failed)
    at_lock = state.lock.snapshot if state.lock else None
    end = outcome_of(state.verdicts, at_lock is not None and at_lock == state.work.snapshot)
    open_ = having(Status.OPEN, state.verdicts) if end.cause is Cause.OPEN else []
    if any(each.question and each.name not in state.counters.questioned for each in open_):
        return Objection(Notice.QUESTION, feedback.question(open_))
    if not lacks_only_a_witness(state.verdicts):
        return end
    if state.changed_nothing and at_lock == state.work.snapshot:
        return unproven(StopCondition.BLOCKED, _ONLY_ANSWERED, Cause.GAVE_UP)
    return end.because(Cause.NO_WITNESS)


def _after_failure(state: RunState, failed: list[Verdict]) -> End | Objection:
    failing = listed(failed)
    if all(verdict.kind == "answer" for verdict in failed):
        if not state.counters.reviewed:
            return Objection(Notice.REVIEW, feedback.review(failed))
        return unproven(StopCondition.BLOCKED, f"the answer's format is still wrong: {failing}")
    if state.counters.idle_since_refusal:
        what = _ONLY_ANSWERED if state.changed_nothing else "the model did nothing after a refusal"
        reason = f"{what}; still failing: {failing}"
        return unproven(StopCondition.BLOCKED, reason, Cause.GAVE_UP)
    if state.counters.counted_refusals >= state.terms.limits.refusals and not state.has_progressed:
        reason = f"still failing after {counted(state.counters.refusals, 'refusal')}: {failing}"
        return unproven(StopCondition.REPLAN, reason, Cause.REFUSALS)
    return Objection(Notice.REFUSAL, feedback.refusal(failed, state.earlier_verdicts))
