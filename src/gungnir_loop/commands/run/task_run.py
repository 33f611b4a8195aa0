"""One task to its true end: its attempts, the delivery of the one that is kept, and the result."""

import uuid
from collections.abc import Mapping
from typing import Any, NamedTuple

import attrs

from gungnir_loop.checks import NoSnapshot
from gungnir_loop.commands.changes import Summary, summary
from gungnir_loop.commands.run.attempts import CURED_BY_A_FRESH_START, prepare_resume, run_attempts
from gungnir_loop.commands.run.model_views import refuse_in_place_if_views_are_needed
from gungnir_loop.commands.run.open_run import OpenRun, open_run
from gungnir_loop.commands.run.request import RunRequest
from gungnir_loop.commands.run.session import SessionEnd, error_end
from gungnir_loop.contract.model import Contract
from gungnir_loop.errors import NO_PROVE, UsageError
from gungnir_loop.host import profiles
from gungnir_loop.ledger.history import short_id
from gungnir_loop.ledger.run_state import RunState
from gungnir_loop.ledger.store import LedgerError
from gungnir_loop.results import Cause, End, Outcome, RunResult, StopCondition


class FinishedRun(NamedTuple):
    """A run's result, with what a terminal needs to say how to go on."""

    result: RunResult
    state: RunState
    """As the ledger has it. It is empty if this command recorded nothing."""
    failure: Mapping[str, Any]
    """The host's error, if the run ended in one."""
    summary: Summary | None = None
    """What the run changed, where that is known."""


def run_task(request: RunRequest) -> FinishedRun:
    """Run a task. Bad input raises `UsageError`, and any other trouble is in the result."""
    if request.run is None and not request.task.strip():
        raise UsageError("the task is empty; say what is to be done")
    if request.branch is not None and request.given is None:
        raise UsageError(NO_PROVE)
    with open_run(request) as run:
        if request.run is not None:
            prepare_resume(run)
        contract = run.request.contract_with_sessions(run.state)
        if contract is not None:
            refuse_in_place_if_views_are_needed(run.request, run.state, contract)
            run.request.require_usable_models(contract, run.state)
        ended = _make_attempts(run, contract)
        if not ended.is_recorded:
            return FinishedRun(ended.result, RunState(), ended.failure)
        if run.state.attempts.is_racing:  # It was cancelled before an attempt was kept.
            return _sum_up(run, ended, None)
        ended = _deliver(run, ended)
        return _sum_up(run, ended, summary(run.stream.name, run.state, request.home))


def _make_attempts(run: OpenRun, contract: Contract | None) -> SessionEnd:
    """Make the attempts in turn or all at once, with an examiner beside them if one is named."""
    if contract is None:
        return run_attempts(run)
    is_race = run.state.attempts.is_racing if run.state.contract else contract.is_parallel
    if not (is_race or contract.examiner):
        return run_attempts(run)
    from gungnir_loop.commands.run import race, side_by_side  # Most runs never need these.

    side_by_side.require_fit(contract)
    profiles.install_run_profile(run.request.home)
    run.request = attrs.evolve(run.request, run=run.request.run or f"session-{uuid.uuid4()}")
    if is_race:
        return race.run_race(run, contract)
    ended = side_by_side.run_with_examiner(run, contract)
    if run.state.contract is None:  # The worker never began, so no run has that id.
        return ended._replace(result=attrs.evolve(ended.result, session=None))
    return ended


def _deliver(run: OpenRun, ended: SessionEnd) -> SessionEnd:
    """Deliver the kept attempt's work, and return the ending, as a failure if that broke."""
    has_broken_off = ended.result.outcome in (Outcome.ERROR, Outcome.CANCELLED)
    try:
        run.delivery.deliver(error_end(ended.result.reason) if has_broken_off else None)
    except (LedgerError, NoSnapshot) as error:
        return ended.failed(str(error))
    return ended


def _sum_up(run: OpenRun, ended: SessionEnd, changed: Summary | None) -> FinishedRun:
    """Build the run's final result from all its attempts, its changes and its delivery."""
    state = run.state
    result = attrs.evolve(
        _over_all_attempts(ended.result, state),
        changes=tuple(changed.files) if changed else None,
        install=changed.install if changed else None,
        usage=state.usage,
        examiner=state.attempts.examiner,
        earlier_items=tuple(each.item for each in state.earlier_items),
    )
    return FinishedRun(_as_delivered(result, state), state, ended.failure, changed)


def _over_all_attempts(last: RunResult, state: RunState) -> RunResult:
    """Return the run's result, given that of its last session, which may not have been kept."""
    result, attempts = last, state.all_attempts
    if len(attempts) > 1 and last.outcome is Outcome.UNPROVEN and state.end is not None:
        kept = f"attempt {state.attempts.current} of {len(attempts)} is kept"
        if attempts[-1].cause in CURED_BY_A_FRESH_START or state.end.needs_review:
            end = state.end._replace(reason=f"{kept}: {state.end.reason}")
            result = attrs.evolve(last, **end.told())
        else:
            result = attrs.evolve(last, reason=f"{last.reason}; {kept}")
        # Why the task cannot be done is worth more than a claim that was refused.
        gave_up = [each.answer for each in attempts if each.cause is Cause.GAVE_UP]
        result = attrs.evolve(result, checks=state.verdicts, answer=[state.answer, *gave_up][-1])
    from_checks = (text for verdict in result.checks for text in verdict.warnings)
    return attrs.evolve(result, attempts=attempts, warnings=(*state.warnings, *from_checks))


def _as_delivered(result: RunResult, state: RunState) -> RunResult:
    """Add where the work is. A proof that has not reached the user is no success."""
    delivery = state.delivery
    is_committed = state.unlanded and delivery.commit and delivery.not_landed is None
    result = attrs.evolve(
        result, landed=state.unlanded is None, branch=delivery.branch if is_committed else None
    )
    if not delivery.not_landed:
        return result
    command = f"gungnir apply {short_id(str(result.session))}"
    reason = f"nothing has landed, as {delivery.not_landed}. To land it: {command}"
    if result.stop_condition is not StopCondition.PASS:
        return attrs.evolve(result, reason=f"{result.reason}; {reason}")
    reason = f"the work was {result.label} in its view, but {reason}"
    end = End(Outcome.UNPROVEN, StopCondition.BLOCKED, reason, Cause.BLOCKED)
    return attrs.evolve(result, **end.told())
