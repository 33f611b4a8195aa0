"""Attempts one after another, and taking up a run that is resumed.

Each attempt has a view of its own, so going from one to another changes no file.
"""

import contextlib
import math

from gungnir_loop.checks import NoSnapshot
from gungnir_loop.commands.run.open_run import OpenRun
from gungnir_loop.commands.run.session import SessionEnd, run_session
from gungnir_loop.commands.unlanded_work import require_workspace
from gungnir_loop.contract.model import Limits
from gungnir_loop.errors import UsageError
from gungnir_loop.ledger import events, turns
from gungnir_loop.ledger.costs import record_prices
from gungnir_loop.ledger.liveness import is_active
from gungnir_loop.ledger.run_state import best_attempt
from gungnir_loop.ledger.store import LedgerError
from gungnir_loop.results import Cause, Outcome, Usage

CURED_BY_A_FRESH_START = (Cause.REFUSALS, Cause.GAVE_UP, Cause.STALL, Cause.NO_WITNESS)


def run_attempts(run: OpenRun) -> SessionEnd:
    """Make attempts until one needs no successor, and leave the best as the run's current one."""
    while True:
        ended = run_session(run)
        if not ended.is_recorded or run.request.cancellation.is_requested:
            return ended
        try:
            if ended.result.outcome is Outcome.ERROR or not _start_another(run):
                _keep_the_best(run)
                return ended
        except LedgerError as error:
            return ended.failed(str(error))


def prepare_resume(run: OpenRun) -> None:
    """Prepare a recorded run for its next host: join the user's edits, and choose the attempt."""
    stream, home = run.stream, run.request.home
    if stream.state.is_check:
        raise UsageError(f"{stream.name} is a check, which has no session to resume")
    if is_active(home, stream.name):
        raise UsageError(f"{stream.name} is at work; let it end first")
    require_workspace(stream.state)
    run.views.hold_current(stream.state, home)
    record_prices(stream.catch_up())
    if not run.request.sets_old_state:
        run.set_message(run.request.task.strip())
    request, state = run.request, stream.state
    has_message = bool(request.given and request.given.message)
    request.require_same_terms(state)
    if state.attempts.is_racing:  # Each attempt resumes its own stream.
        if has_message:
            raise UsageError(
                "that run's attempts are undecided, and a new message would not reach them all; "
                "resume it with none first, or take one with gungnir apply --attempt K"
            )
        return
    if request.given is None or request.needs_lock(state):
        return
    if not request.sets_old_state and state.unlanded is None:
        _join_edits_to_the_old_state(run)
    if state.end is not None or state.unlanded:
        run.save()
    _resume_attempt_cut_short(run)
    if not (state.is_settled or (has_message and state.only_answered)):
        _start_another(run)
    if not request.sets_old_state:
        _show_edits_to_the_work(run)
    elif (view := run.pending.view) and not view.way.can_be_entered:
        # A plan's try or a side session would otherwise go on in the view that it has.
        with contextlib.suppress(NoSnapshot, OSError):
            run.pending.release_view()


def _join_edits_to_the_old_state(run: OpenRun) -> None:
    state = run.state
    find = turns.handed_back if state.lock and state.lock.snapshot else turns.with_first_snapshot
    with contextlib.suppress(NoSnapshot):  # The host tries again, and tells of it.
        if edits := find(state, run.request.home):
            run.stream.append(edits)


def _show_edits_to_the_work(run: OpenRun) -> None:
    """Give work that has not landed what the user has done meanwhile, such as clear an obstacle."""
    run.views.hold_current(run.state, run.request.home)
    with contextlib.suppress(NoSnapshot, OSError):  # The work then goes on as it was left.
        run.pending.join_user_edits()
        run.pending.release_view()


def _start_another(run: OpenRun) -> bool:
    """Begin the next attempt, if one is left and a fresh start may cure how the last one failed."""
    request, state = run.request, run.state
    contract, end = request.contract(state), state.end
    assert contract is not None
    allowed = max(contract.limits.attempts, len(request.later_models(state)) + 1)
    number = len(state.all_attempts) + 1
    if end is None or end.cause not in CURED_BY_A_FRESH_START:
        return False
    if number > allowed or _is_spent(contract.limits, state.usage):
        return False
    if state.lock is None or state.lock.snapshot is None or not state.work.is_final:
        run.warn("no further attempt is made, since there is no snapshot to start from")
        return False
    if not _has_views(run):
        run.warn("no further attempt is made, since the model works in your own folder")
        return False
    model, last = request.model_of(number, state), state.attempts.current
    _announce(run, last, f"of {allowed} failed: {end.reason}")
    run.stream.append(events.AttemptSwitched(number, model))
    _announce(run, number, f"of {allowed} starts afresh" + (f", with {model}" if model else ""))
    return True


def _keep_the_best(run: OpenRun) -> None:
    """Return to the attempt that came closest. After an error the work in hand stays instead."""
    state = run.state
    if state.end and state.end.outcome is Outcome.UNPROVEN and state.work.is_final:
        kept = best_attempt(state.all_attempts)
        if kept.number != state.attempts.current:
            run.stream.append(events.AttemptSwitched(kept.number, kept.model))
            _announce(run, kept.number, "came closest, and is kept")


def _resume_attempt_cut_short(run: OpenRun) -> None:
    """Go on with the last attempt, if a limit ended it and an earlier one was kept."""
    last = run.state.all_attempts[-1]
    is_in_turn = _has_views(run) and not run.state.terms.is_parallel
    if is_in_turn and not last.kept and last.cause is Cause.LIMIT:
        run.stream.append(events.AttemptSwitched(last.number, last.model))
        _announce(run, last.number, "was cut short by a limit, and goes on")


def _has_views(run: OpenRun) -> bool:
    contract = run.request.contract(run.state)
    return contract is not None and run.views.are_possible(contract)


def _is_spent(limits: Limits, usage: Usage) -> bool:
    return (
        usage.steps >= limits.steps
        or usage.tokens >= (limits.tokens or math.inf)
        or usage.dollars >= (limits.cost or math.inf)
        or usage.seconds >= (limits.time or math.inf)
    )


def _announce(run: OpenRun, number: int, what: str) -> None:
    run.request.listener({"type": "attempt", "number": number, "text": f"{number} {what}"})
