"""What a judged claim leads to: a refusal, one question, or an ending. It needs no host."""

from typing import NamedTuple

from gungnir_loop.checks import Status
from gungnir_loop.judge import feedback
from gungnir_loop.judge.declarations import Declaration, declarations_in
from gungnir_loop.judge.outcome import describe_verdicts, outcome_of, with_status
from gungnir_loop.judge.review import UNWITNESSED, questions_of
from gungnir_loop.ledger.events import Notice
from gungnir_loop.ledger.run_state import RunState
from gungnir_loop.results import Cause, End, Outcome, StopCondition, Verdict, items_of
from gungnir_loop.text import counted

_ONLY_ANSWERED = "the model changed no file, and only answered"


class Objection(NamedTuple):
    """A notice that sends the model back to work."""

    kind: Notice
    text: str


def unproven(stop_condition: StopCondition, reason: str, cause: Cause | None = None) -> End:
    return End(Outcome.UNPROVEN, stop_condition, reason).because(cause)


def decide(state: RunState) -> End | Objection:
    """Return the ending or the objection that the latest verdicts call for."""
    if not state.terms.verdict_names:
        return End(Outcome.COMPLETED, StopCondition.PASS, "nothing was to be checked")
    if failed := with_status(Status.FAIL, state.verdicts):
        return _after_failure(state, failed)
    at_lock = state.lock.snapshot if state.lock else None
    end = outcome_of(state.verdicts, at_lock is not None and at_lock == state.work.snapshot)
    unexplained = [item for item in questions_of(state.verdicts) if not item.reason]
    unasked = [item for item in unexplained if item.key not in state.counters.questioned]
    if unasked and (end.needs_review or end.outcome.has_passed):
        return Objection(Notice.QUESTION, feedback.question(unasked))
    if not end.needs_review:
        return end
    items = items_of(state.verdicts)
    if not all(item.kind in UNWITNESSED and not item.reason for item in items):
        return end
    if state.changed_nothing and at_lock == state.work.snapshot:
        return unproven(StopCondition.BLOCKED, _ONLY_ANSWERED, Cause.GAVE_UP)
    return end.because(Cause.NO_WITNESS)


def declared_blocked(answer: str) -> End | None:
    """Return the ending for an answer in which the model says that it cannot go on."""
    reason = declarations_in(answer).get(Declaration.BLOCKED)
    return unproven(StopCondition.BLOCKED, reason, Cause.BLOCKED) if reason else None


def _after_failure(state: RunState, failed: list[Verdict]) -> End | Objection:
    """Refuse a claim whose checks fail, or end the run if another refusal would not help."""
    failing = describe_verdicts(failed)
    if all(verdict.kind == "answer" for verdict in failed):
        if not state.counters.reviewed:
            return Objection(Notice.REVIEW, feedback.format_correction(failed))
        return unproven(StopCondition.BLOCKED, f"the answer's format is still wrong: {failing}")
    if state.counters.idle_since_refusal:
        what = _ONLY_ANSWERED if state.changed_nothing else "the model did nothing after a refusal"
        reason = f"{what}; still failing: {failing}"
        return unproven(StopCondition.BLOCKED, reason, Cause.GAVE_UP)
    if state.counters.counted_refusals >= state.terms.limits.refusals and not state.has_progressed:
        reason = f"still failing after {counted(state.counters.refusals, 'refusal')}: {failing}"
        return unproven(StopCondition.REPLAN, reason, Cause.REFUSALS)
    return Objection(Notice.REFUSAL, feedback.refusal(failed, state.earlier_verdicts))
