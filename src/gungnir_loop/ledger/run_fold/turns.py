"""The fold's rules for the contract, the old state, and whose work is whose."""

from collections.abc import Sequence

import attrs

from gungnir_loop.contract.model import TESTS, Contract
from gungnir_loop.judge.lock import Lock
from gungnir_loop.ledger import events
from gungnir_loop.ledger.run_fold.session import counters_after_ending
from gungnir_loop.ledger.run_state import Claim, InFolder, RunState
from gungnir_loop.ledger.stream import require


def locked(state: RunState, event: events.Locked) -> RunState:
    """Put a contract and its old state in force, in a new turn if there was one before."""
    if state.contract is not None:
        state = _with_earlier_items(_next_turn(state), state.pending_items)
    state = _with_new_old_state(state, event.contract, event.lock, event.outputs)
    then = state.attempts.then if event.then is None else event.then
    return state._replace(
        workspace=event.workspace,
        task=state.task or event.task,
        is_check=event.is_check,
        turns=state.turns._replace(message=event.task, awaits_message=event.awaits_message),
        attempts=state.attempts._replace(then=then, is_racing=event.is_racing),
    )


def asked(state: RunState, event: events.Asked) -> RunState:
    """Begin a turn for the user's message, with a new old state if the event has a lock."""
    require(event.lock is None or state.is_settled, "the last turn's work is not proven")
    state = _next_turn(state)
    state = state._replace(
        contract=event.contract or state.terms, turns=state.turns._replace(message=event.message)
    )
    if event.lock is None:
        return state
    state = _with_earlier_items(state, event.pending)
    # The warnings were about the former old state.
    return _with_new_old_state(state, state.terms, event.lock)._replace(warnings=())


def _with_earlier_items(state: RunState, items: tuple[events.PendingItem, ...]) -> RunState:
    return state._replace(review=state.review._replace(earlier=items, taken_back=()))


def _next_turn(state: RunState) -> RunState:
    """Put the current turn among the earlier ones, and clear its claim, answer and ending.

    A turn that still awaits its message is reused, and is not listed as an earlier one.
    """
    turns, left = state.turns, state.left_at or state.work.snapshot or state.work.stretch_start
    earlier = turns.earlier if turns.awaits_message else (*turns.earlier, state.turn)
    state = next_stretch(state, left, left)
    return state._replace(
        turns=turns._replace(earlier=earlier, awaits_message=False, accepted=None, recheck=None),
        work=state.work._replace(is_final=False),
        counters=counters_after_ending(state),
        claim=Claim(),
        answer="",
        end=None,
    )


def _with_new_old_state(
    state: RunState, contract: Contract, lock: Lock | None, outputs: Sequence[str] = ()
) -> RunState:
    """Return the state for a first attempt from this lock. Work in a view stays there."""
    snapshot = lock.snapshot if lock else None
    delivery = state.delivery._replace(pending={}, in_folder=None)
    if (unlanded := state.unlanded) and lock and snapshot:
        landed = state.delivery.in_folder.stretches if state.delivery.in_folder else ()
        delivery = delivery._replace(
            pending={1: unlanded._replace(lock=lock)},
            in_folder=InFolder(1, snapshot, unlanded.base, landed),
        )
    return state._replace(
        contract=contract,
        lock=lock,
        outputs=frozenset(outputs),
        verdicts=(),
        earlier_verdicts=(),
        counters=state.counters.renewed(),
        turns=state.turns._replace(old_state_turn=state.turn.number),
        attempts=state.attempts._replace(current=1, shelved={}, exam=None),
        work=state.work._replace(snapshot=None, stretch_start=snapshot, user_edits=frozenset()),
        delivery=delivery,
    )


def next_stretch(state: RunState, left: str | None, start: str | None) -> RunState:
    """End the latest stretch of work at the snapshot `left`, and begin the next at `start`."""
    earlier = state.work.earlier_stretches
    ended = [each._replace(end=left) for each in state.stretches[len(earlier) :]]
    worked = [each for each in ended if each.end != each.start]
    work = state.work._replace(earlier_stretches=(*earlier, *worked), stretch_start=start)
    return state._replace(work=work)


def with_lock(state: RunState, lock: Lock) -> RunState:
    """Hold the work against this lock, and drop the suites' baselines if its files differ."""
    contract = state.terms
    if state.lock is None or lock.snapshot != state.lock.snapshot:
        # Only a suite can be measured on the old state. Another check would count the work in.
        checks = (
            attrs.evolve(each, baseline=None) if each.kind == TESTS else each
            for each in contract.checks
        )
        contract = attrs.evolve(contract, checks=tuple(checks))
    return state._replace(contract=contract, lock=lock)


def handed_back(state: RunState, event: events.HandedBack) -> RunState:
    state = user_edited(with_lock(state, event.lock), events.UserEdited(event.doubtful))
    state = next_stretch(state, event.left, event.snapshot)
    if event.base is not None and state.unlanded is not None:
        rebased = state.unlanded._replace(base=event.base, lock=event.lock)
        pending = {**state.delivery.pending, state.attempts.current: rebased}
        state = state._replace(delivery=state.delivery._replace(pending=pending))
    return snapshot_saved(state, events.SnapshotSaved(event.snapshot))


def user_edited(state: RunState, event: events.UserEdited) -> RunState:
    paths = state.work.user_edits.union(event.paths)
    return state._replace(work=state.work._replace(user_edits=paths))


def snapshot_saved(state: RunState, event: events.SnapshotSaved) -> RunState:
    return state._replace(work=state.work._replace(snapshot=event.snapshot, is_final=True))


def rechecked(state: RunState, event: events.Rechecked) -> RunState:
    """Record a later check of the run, and accept the turn if it has only now passed."""
    state = state._replace(turns=state.turns._replace(recheck=event))
    had_passed = state.end is not None and state.end.outcome.has_passed
    if had_passed or state.turns.accepted or not event.outcome.has_passed:
        return state
    return state._replace(
        turns=state.turns._replace(accepted=event.reason),
        review=state.review._replace(is_acceptance_news=True),
    )


def measured(state: RunState, event: events.Measured) -> RunState:
    """Store a check's baseline, and add the event's outputs to those of the run.

    The check must not have a baseline yet.
    """
    require(state.terms.checks[event.check].baseline is None, "that check has its baseline")
    return state._replace(
        contract=state.terms.with_baseline(event.check, event.baseline),
        outputs=state.outputs.union(event.outputs),
    )


def limits_changed(state: RunState, event: events.LimitsChanged) -> RunState:
    """Apply the limits and later models that the event gives, and keep the others."""
    given = {name: value for name, value in event._asdict().items() if value is not None}
    then = given.pop("then", state.attempts.then)
    return state._replace(
        contract=attrs.evolve(state.terms, **given), attempts=state.attempts._replace(then=then)
    )
