"""Reading a run's rows, of any format, as today's events. No other module knows that they differ.

A field that a format lacks takes its default from `events.py`. The rest is converted here.
"""

from collections.abc import Iterable, Iterator

from gungnir_loop.ledger import events
from gungnir_loop.ledger.store import Event
from gungnir_loop.ledger.stream import decode, rejecting
from gungnir_loop.results import Cause, End

_CAUSES_IN_FORMAT_1 = {
    "no sign of life for the quiet limit": Cause.QUIET,
    "open for a person to judge": Cause.OPEN,
    "inconclusive": Cause.INCONCLUSIVE,
}
"""By the beginning of the reason, which is all that it stored."""


def events_in(row: Event) -> list[events.RunEvent]:
    """Return the events that one row stands for. Raise `Rejected` if it is malformed."""
    if row.type == "gungnir/restored":
        # Format 2 went from one attempt to the next by rewriting the user's folder.
        with rejecting(row):
            spared = events.UserEdited(tuple(row.data["paths"]))
            return [spared, events.Landed(before=None, after=row.data["snapshot"])]
    event = decode(row)
    if isinstance(event, End) and "cause" not in row.data:
        for beginning, cause in _CAUSES_IN_FORMAT_1.items():
            if event.reason.startswith(beginning):
                return [event.because(cause)]
    return [event]


def read_events(rows: Iterable[Event]) -> Iterator[tuple[events.RunEvent, Event]]:
    """Yield each event with the row that it came from."""
    for row in rows:
        for event in events_in(row):
            yield event, row
