"""The fold's rules for what waits for the user's review. `ledger/review.py` explains them."""

from gungnir_loop.judge.declarations import EXPLAINED_BY
from gungnir_loop.ledger import events
from gungnir_loop.ledger.run_fold.turns import with_lock
from gungnir_loop.ledger.run_state import Review, RunState
from gungnir_loop.ledger.stream import require


def accepted(state: RunState, event: events.Accepted) -> RunState:
    """Mark each turn that waits for review as accepted, and clear the pending items."""
    require(bool(state.pending_items), "nothing waits for review")
    earlier = (
        turn._replace(accepted=turn.accepted or event.summary)
        if turn.end and turn.end.needs_review
        else turn
        for turn in state.turns.earlier
    )
    latest = event.summary if state.own_items else state.turns.accepted
    return state._replace(
        turns=state.turns._replace(earlier=tuple(earlier), accepted=latest),
        review=Review(is_acceptance_news=True),
    )


def reopened(state: RunState, event: events.Reopened) -> RunState:
    """Go back to the last turn's old state. Its items are found again, and not asked about."""
    assert state.lock is not None
    earlier = state.review.earlier
    last = [each.item for each in earlier if each.work == state.lock.snapshot]
    reasons = {EXPLAINED_BY[item.kind]: item.reason for item in last if item.reason}
    counters = state.counters._replace(
        questioned=state.counters.questioned.union(item.key for item in last),
        declared={**reasons, **state.counters.declared},
    )
    review = Review(tuple(each for each in earlier if each.work != state.lock.snapshot))
    return with_lock(state, event.lock)._replace(counters=counters, review=review)
