"""Pricing a run's replies. A host does so itself only under a limit on cost."""

from collections.abc import Iterable

from gungnir_loop.ledger import events
from gungnir_loop.ledger.formats import read_events
from gungnir_loop.ledger.run_state import RunState
from gungnir_loop.ledger.store import Event
from gungnir_loop.ledger.stream import Stream, name_of
from gungnir_loop.prices import Tariff


def record_prices(stream: Stream[RunState]) -> None:
    """Record the price of the replies that have none yet."""
    if charge := outstanding_charge(stream.rows()):
        stream.append(charge)


def outstanding_charge(rows: Iterable[Event]) -> events.Priced | None:
    """Return the event that prices the replies which have no price yet, if there are any."""
    wanted = name_of(events.Priced), name_of(events.Replied)
    waiting: list[tuple[events.Replied, float]] = []
    for event, row in read_events(row for row in rows if row.type in wanted):
        if isinstance(event, events.Priced):
            waiting.clear()
        elif isinstance(event, events.Replied) and event.model and event.dollars is None:
            waiting.append((event, row.time))
    if not waiting:
        return None
    charges = [charge_for(reply, time) for reply, time in waiting]
    return events.Priced(
        sum(each.dollars for each in charges), sum(each.priced_tokens for each in charges)
    )


def charge_for(reply: events.Replied, time: float) -> events.Priced:
    """Return what one reply cost at that time. It covers no tokens if its price is unknown."""
    cost = Tariff(reply.model or "", reply.server, reply.price).cost(reply._asdict(), time)
    if cost is None:
        return events.Priced(0, 0)
    return events.Priced(cost, reply.input_tokens + reply.output_tokens)
