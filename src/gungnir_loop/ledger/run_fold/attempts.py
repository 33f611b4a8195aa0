"""The fold's rules for attempts, their views, and the delivery of their work."""

import attrs

from gungnir_loop.ledger import events
from gungnir_loop.ledger.run_fold.turns import next_stretch, with_lock
from gungnir_loop.ledger.run_state import (
    EXAMINER,
    Claim,
    Counters,
    InFolder,
    Landing,
    Route,
    RunState,
    UnlandedAttempt,
)
from gungnir_loop.ledger.stream import require
from gungnir_loop.results import Attempt, Cause, End, StopCondition, total_of


def switched(state: RunState, event: events.AttemptSwitched) -> RunState:
    """Shelve the current attempt, and make a new or an earlier one current."""
    require(state.work.is_final, "the last attempt is not saved")
    number = event.number
    shelved = {each.number: attrs.evolve(each, kept=False) for each in state.all_attempts}
    is_another = number != state.attempts.current and 0 < number <= len(shelved) + 1
    require(is_another, "it has no such number")
    assert state.lock is not None
    taken = shelved.get(number) or Attempt(
        number=number, session=None, model=event.model, snapshot=state.lock.snapshot
    )
    state = _with_current(_with_files_of(state, number), taken)
    return state._replace(attempts=state.attempts._replace(shelved=shelved))


def _with_current(state: RunState, attempt: Attempt) -> RunState:
    """Take up an attempt as it was left. Its refusals return, but no steps, tokens or time."""
    end = None
    if attempt.outcome and attempt.stop_condition:
        end = End(attempt.outcome, attempt.stop_condition, attempt.reason, attempt.cause)
    return state._replace(
        attempts=state.attempts._replace(current=attempt.number),
        turns=state.turns._replace(accepted=None, recheck=None),
        work=state.work._replace(snapshot=attempt.snapshot),
        session=attempt.session,
        model=attempt.model,
        route=Route(),
        counters=Counters(),
        claim=Claim(),
        answer=attempt.answer,
        verdicts=attempt.checks,
        earlier_verdicts=(),
        end=end,
    )


def _with_files_of(state: RunState, number: int) -> RunState:
    """Return the state with the lock and starting snapshot of attempt `number`.

    No file is changed. What the folder holds makes way when that attempt lands.
    """
    lock, in_folder, pending = state.lock, state.delivery.in_folder, dict(state.delivery.pending)
    assert lock and lock.snapshot and state.work.snapshot
    head = state.unlanded.head if state.unlanded else None
    if state.unlanded is None:
        current = state.attempts.current
        in_folder = InFolder(current, lock.snapshot, state.work.snapshot, state.stretches)
    if in_folder and in_folder.attempt == number and number not in pending:
        lock, start = lock._replace(snapshot=in_folder.old), in_folder.work
    else:
        own = pending.setdefault(number, UnlandedAttempt(None, str(lock.snapshot), lock, head))
        lock, start = own.lock, own.base
    landed = in_folder.stretches if in_folder else ()
    return with_lock(state, lock)._replace(
        work=state.work._replace(earlier_stretches=landed, stretch_start=start),
        delivery=state.delivery._replace(pending=pending, in_folder=in_folder, not_landed=None),
    )


def gathered(state: RunState, event: events.Gathered) -> RunState:
    """Add the attempts, usage and exam of side sessions, and take over the kept attempt."""
    known, sessions = state.attempts, event.sessions
    counted = total_of(each.usage for name, each in known.beside.items() if name in sessions)
    usage = state.usage.plus(total_of(each.usage for each in sessions.values())).less(counted)
    attempts = {each.number: each for each in sessions.values() if each.number != EXAMINER}
    seconds = max([state.usage.seconds, *(each.usage.seconds for each in attempts.values())])
    require(known.is_racing or not (attempts or event.kept), "no attempts are at work")
    state = state._replace(
        usage=attrs.evolve(usage, seconds=seconds),
        attempts=known._replace(
            beside={**known.beside, **sessions},
            shelved={**known.shelved, **attempts},
            exam=event.exam,
        ),
    )
    return _kept(state, event.kept) if event.kept else state


def _kept(state: RunState, kept: events.KeptAttempt) -> RunState:
    """Make one of the attempts that started together the run's own."""
    attempt, start = state.attempts.shelved[kept.number], state.unlanded
    assert start and state.delivery.in_folder
    is_judged = attempt.stop_condition is StopCondition.PASS or attempt.cause is Cause.OPEN
    pending = dict.fromkeys(state.attempts.shelved, start)
    pending[kept.number] = start._replace(view=kept.view)
    in_folder = state.delivery.in_folder._replace(attempt=kept.number)
    state = _with_current(state, attempt)
    return state._replace(
        contract=attrs.evolve(state.terms, checks=kept.checks),
        outputs=frozenset(kept.outputs),
        warnings=tuple(dict.fromkeys([*state.warnings, *kept.warnings])),
        claim=Claim("answer", is_judged=True) if is_judged else Claim(),
        attempts=state.attempts._replace(is_racing=False),
        work=state.work._replace(is_final=False),
        delivery=state.delivery._replace(pending=pending, in_folder=in_folder),
    )


def view_opened(state: RunState, event: events.ViewOpened) -> RunState:
    """Record the current attempt's view and branch, and mark its work as not yet landed."""
    lock, own, current = state.lock, state.unlanded, state.attempts.current
    if lock is None or lock.snapshot is None:
        raise ValueError("there is no snapshot to show")
    delivery = state.delivery
    if own is None:
        assert event.base is not None
        state = next_stretch(state, state.left_at or state.work.stretch_start, event.base)
        in_folder = InFolder(current, lock.snapshot, event.base, state.work.earlier_stretches)
        delivery = delivery._replace(in_folder=in_folder)
        own = UnlandedAttempt(None, event.base, lock)
    own = own._replace(view=event.name, head=own.head or event.head)
    delivery = delivery._replace(
        pending={**delivery.pending, current: own},
        branch=event.branch,
        commit=delivery.commit if event.branch == delivery.branch else None,
    )
    return state._replace(delivery=delivery)


def landing_begun(state: RunState, event: events.LandingBegun) -> RunState:
    landings = (*state.delivery.landings, Landing(state.turn.number, event.ignored, event.moves))
    delivery = state.delivery._replace(landings=landings, half_landed=event.files, not_landed=None)
    return state._replace(delivery=delivery)


def landed(state: RunState, event: events.Landed) -> RunState:
    """Return the state in which the stretches tell what was done to the user's folder."""
    own, other, lock = state.unlanded, state.delivery.in_folder, state.lock
    require(own is not None and state.work.is_final, "no saved work awaits landing")
    assert own and lock
    current, work = state.attempts.current, state.work
    pending = {number: each for number, each in state.delivery.pending.items() if number != current}
    if other and other.attempt != current:
        made_way = UnlandedAttempt(None, other.old, lock._replace(snapshot=other.old))
        pending[other.attempt] = pending.get(other.attempt, made_way)._replace(base=other.old)
    before = event.before or (other.work if other else own.base)
    if (before, event.after) != (own.base, work.snapshot):
        earlier = other.stretches if other else ()
        work = work._replace(earlier_stretches=earlier, stretch_start=before)
    if event.lock:
        state = with_lock(state, event.lock)
    return state._replace(
        work=work._replace(snapshot=event.after),
        delivery=state.delivery._replace(
            pending=pending, in_folder=None, half_landed=None, not_landed=None
        ),
    )


def landing_refused(state: RunState, event: events.LandingRefused) -> RunState:
    return state._replace(delivery=state.delivery._replace(not_landed=event.reason))


def committed(state: RunState, event: events.Committed) -> RunState:
    commit = event.parent, event.commit
    return state._replace(delivery=state.delivery._replace(commit=commit, not_landed=None))
