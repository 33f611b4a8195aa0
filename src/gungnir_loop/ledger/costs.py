"""Pricing a run's replies. A host does so itself only under a limit on cost."""

from collections.abc import Iterable, Mapping
from typing import Any

from gungnir_loop.ledger.run_state import RunEvent, RunState
from gungnir_loop.ledger.store import Event, Stream
from gungnir_loop.prices import Tariff


def price(stream: Stream[RunState]) -> None:
    if charge := priced(stream.events()):
        stream.append(RunEvent.PRICED, charge)


def priced(events: Iterable[Event]) -> dict[str, Any] | None:
    """The fields of a `PRICED` event, for the replies that await one. None if none does."""
    waiting: list[Event] = []
    for event in events:
        if event.type == RunEvent.PRICED:
            waiting.clear()
        elif event.type == RunEvent.REPLY and "model" in event.data and "dollars" not in event.data:
            waiting.append(event)
    charges = [charge_for(event.data, event.time) for event in waiting]
    return {key: sum(each[key] for each in charges) for key in charges[0]} if charges else None


def charge_for(reply: Mapping[str, Any], time: float) -> dict[str, Any]:
    cost = Tariff(reply["model"], reply["server"], reply.get("price")).cost(reply, time)
    tokens = reply["input_tokens"] + reply["output_tokens"]
    return {"dollars": cost or 0, "priced_tokens": 0 if cost is None else tokens}
