"""Puts the events of parallel tool calls in one order, so that legal orders compare equal."""

import json
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from gungnir_loop.diff.normalization import without_ids

HOST_PARALLEL_TOOLS = frozenset(
    {"read", "read_image", "web_search", "web_fetch", "subagent", "subagent_fork"}
    | {"session_trace", "session_event_trace", "session_event_read"}
)
_STARTING = {"tool/call", "tools/pre-execute"}
_COMMITTING = {"tool/result", "tools/post-execute", "tools/result"}
_BOUNDARIES = ("turn/", "step/", "assistant/")


class OrderedEvent(NamedTuple):
    type: str
    data: dict[str, Any]

    @property
    def call(self) -> str | None:
        """Return the id of the tool call that this event belongs to."""
        match self.data:
            case {"callId": str(call)} | {"toolCall": {"callId": str(call)}}:
                return call
            case {"message": {"toolCallId": str(call)}}:
                return call
        return None


def overlapping_tools(events: Sequence[OrderedEvent]) -> set[str]:
    """Return the tools that ran at the same time as another call."""
    found: set[str] = set()
    running: dict[str | None, str] = {}
    for event in events:
        if event.type == "tool/call":
            running[event.call] = str(event.data.get("name"))
            found.update(running.values() if len(running) > 1 else ())
        elif event.type == "tool/result":
            running.pop(event.call, None)
        elif event.type.startswith(_BOUNDARIES):
            running.clear()
    return found


def canonical_order(events: Sequence[OrderedEvent], parallel: Collection[str]) -> list[int]:
    """Return the indexes of `events`, with each batch of parallel calls in one fixed order.

    That order is the starts, what the tools themselves logged, and then the results with the inbox
    changes among them. Starts keep their order, and so do results.
    """
    order = list(range(len(events)))
    for batch in _batches(events, parallel):
        order[batch.start : batch.stop] = _sort_batch(events, batch)
    return order


def _sort_batch(events: Sequence[OrderedEvent], batch: range) -> list[int]:
    """Return the batch's indices in a fixed order, whichever way its calls interleaved.

    Starts come first, then each call's own events, then those of no call, and last the results
    and the agent's events.
    """
    starts = {events[index].call: index for index in batch if events[index].type == "tool/call"}

    def place(index: int) -> tuple[int, int, str]:
        event = events[index]
        if event.type in _STARTING:
            return 0, 0, ""
        if event.type in _COMMITTING or event.type.startswith("agent/"):
            return 3, 0, ""
        if event.call in starts:
            return 1, starts[event.call], ""
        return 2, 0, without_ids(json.dumps(event, sort_keys=True))

    return sorted(batch, key=place)


def _batches(events: Sequence[OrderedEvent], parallel: Collection[str]) -> Iterator[range]:
    """Yield each range from the first start to the last result of parallel calls in a row."""
    first = last = calls = 0
    running: set[str | None] = set()
    for index, event in enumerate([*events, OrderedEvent("turn/end", {})]):
        if event.type == "tool/call" and str(event.data.get("name")) in parallel:
            first = first if calls else index
            calls += 1
            running.add(event.call)
        elif event.type == "tool/result" and event.call in running:
            running.remove(event.call)
            last = index
        elif event.type.startswith(("tool/call", "tool/result", *_BOUNDARIES)):
            if calls > 1 and not running:
                yield range(first, last + 1)
            calls = 0
            running.clear()
