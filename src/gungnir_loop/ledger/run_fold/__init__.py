"""From a run's events to its state. The fold is pure, and rejects an event that cannot follow.

Each rule takes a state and an event, and returns the next state. `turns.py` has those for the
contract and the old state, `session.py` those for the model's work, and `attempts.py` those for
attempts and their delivery.
"""

from typing import assert_never

import attrs

from gungnir_loop.ledger import events
from gungnir_loop.ledger.formats import events_in
from gungnir_loop.ledger.run_fold import attempts, review, session, turns
from gungnir_loop.ledger.run_state import RunState
from gungnir_loop.ledger.store import Event, Ledger
from gungnir_loop.ledger.stream import Stream, rejecting, require
from gungnir_loop.results import End

_TOOL_SECONDS_AFTER_A_KILL = 10
_NO_SIGN_OF_LIFE = (
    events.Accepted,
    events.Gathered,
    events.Priced,
    events.Rechecked,
    events.Warned,
    events.LimitsChanged,
)


def run_stream(ledger: Ledger, name: str) -> Stream[RunState]:
    """Open the stream of a run, and fold what it holds."""
    return Stream(ledger, name, fold, RunState(session=name)).catch_up()


def fold(state: RunState, row: Event) -> RunState:
    """Return the state after one row of the ledger. Raise `Rejected` if that cannot follow."""
    with rejecting(row):
        seconds = row.data.get("elapsed", state.usage.seconds)
        require(seconds >= state.usage.seconds, "the clock goes backwards")
        state = state._replace(
            usage=attrs.evolve(state.usage, seconds=seconds), started=state.started or row.time
        )
        for event in events_in(row):
            is_locked = state.contract is not None or isinstance(event, events.Locked)
            require(is_locked, "no contract is locked")
            state = apply(_with_sign_of_life(state, event, row.time), event)
        return state


def _with_sign_of_life(state: RunState, event: events.RunEvent, time: float) -> RunState:
    if isinstance(event, _NO_SIGN_OF_LIFE):
        return state
    calls_follow = isinstance(event, events.Replied) and event.answer is None
    until = time + _TOOL_SECONDS_AFTER_A_KILL if calls_follow else time
    return state._replace(work=state.work._replace(last_seen=time, may_write_until=until))


def apply(state: RunState, event: events.RunEvent) -> RunState:
    """Return the state after an event. Raise `ValueError` if that cannot follow."""
    match event:
        case events.Requested():
            return session.requested(state, event)
        case events.Replied():
            return session.replied(state, event)
        case events.CallsFinished():
            return session.calls_finished(state, event)
        case events.ModeSwitched():
            return session.mode_switched(state, event)
        case events.ModeHeld():
            return session.mode_held(state, event)
        case events.SessionJoined():
            return session.joined(state, event)
        case events.TurnStarted():
            return session.turn_started(state, event)
        case events.Priced():
            return session.priced(state, event)
        case events.WorkspaceSeen():
            return session.workspace_seen(state, event)
        case events.Waited():
            return session.waited(state, event)
        case events.Notified():
            return session.notified(state, event)
        case events.Warned():
            return session.warned(state, event)
        case events.Claimed():
            return session.claimed(state, event)
        case events.Judged():
            return session.judged(state, event)
        case End():
            return session.ended(state, event)
        case events.Locked():
            state = turns.locked(state, event)
            return attempts.view_opened(state, event.view) if event.view else state
        case events.Measured():
            return turns.measured(state, event)
        case events.LimitsChanged():
            return turns.limits_changed(state, event)
        case events.Asked():
            return turns.asked(state, event)
        case events.HandedBack():
            return turns.handed_back(state, event)
        case events.UserEdited():
            return turns.user_edited(state, event)
        case events.SnapshotSaved():
            return turns.snapshot_saved(state, event)
        case events.Rechecked():
            return turns.rechecked(state, event)
        case events.Accepted():
            return review.accepted(state, event)
        case events.Reopened():
            return review.reopened(state, event)
        case events.AttemptSwitched():
            return attempts.switched(state, event)
        case events.Gathered():
            return attempts.gathered(state, event)
        case events.ViewOpened():
            return attempts.view_opened(state, event)
        case events.MergeJudged():
            return state
        case events.LandingBegun():
            return attempts.landing_begun(state, event)
        case events.Landed():
            return attempts.landed(state, event)
        case events.LandingRefused():
            return attempts.landing_refused(state, event)
        case events.Committed():
            return attempts.committed(state, event)
        case _:
            assert_never(event)
