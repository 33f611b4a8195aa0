"""The rules that every finished session log keeps, and how its events cite each other."""

from collections.abc import Callable, Iterator
from typing import Any

from gungnir_loop.host.session_log import SessionLog

_IN_A_STEP = {"assistant/message", "assistant/attempt", "tool/call", "tool/result"}
_RANGE = "shadowedRange"
_FOREIGN = {"meta", "content", "stream", "header"}  # what tools and models wrote


def violations(log: SessionLog) -> list[str]:
    """List each rule that a log breaks, with the event that breaks it."""
    checker = _LogChecker()
    found = []
    due = 0
    for event in log.events:
        faults = [] if event["seq"] == due else [f"comes where seq {due} is due"]
        due = event["seq"] + 1
        try:
            faults += checker.check(event)
        except (KeyError, TypeError, AttributeError):
            faults.append("lacks the payload that its type has")
        found += [f"seq {event['seq']} {event['type']} {fault}" for fault in faults]
    return found + [f"the log ends {fault}" for fault in checker.close_turn()]


class _LogChecker:
    """Follows a log's open turn, step and calls. Each method yields the faults that it finds."""

    def __init__(self) -> None:
        self.turn: int | None = None
        self.step: int | None = None
        self.last_turn = 0
        self.last_step = 0
        # The calls that await a result, in the model's order, with the seq of their `tool/call`.
        self.calls: dict[str, int | None] = {}

    def check(self, event: dict[str, Any]) -> Iterator[str]:
        """Follow the log's next event, and yield each rule that it breaks."""
        kind, data = event["type"], event["data"]
        if any(not 0 <= seq < event["seq"] for seq in references(event)):
            yield "cites an event that does not come before it"
        if kind == "turn/start":
            yield from (f"comes {fault}" for fault in self.close_turn())
            if data["turn"] != self.last_turn + 1:
                yield f"opens turn {data['turn']} after turn {self.last_turn}"
            self.turn = self.last_turn = data["turn"]
            self.last_step = 0
        elif kind == "turn/end":
            yield from (f"comes {fault}" for fault in self.close_step())
            if data["turn"] != self.turn:
                yield f"closes turn {data['turn']}, which is not open"
            self.turn = None
        elif kind == "step/start":
            yield from (f"comes {fault}" for fault in self.close_step())
            if data["turn"] != self.turn:
                yield f"is in turn {data['turn']}, which is not open"
            elif data["step"] != self.last_step + 1:
                yield f"opens step {data['step']} after step {self.last_step}"
            self.step = self.last_step = data["step"]
        elif kind == "step/end":
            yield from self._in_step(data)
            self.step = None
            yield from (f"comes {fault}" for fault in self.close_step())
        elif kind in _IN_A_STEP and not isinstance(event.get("surfaceOp"), dict):  # no replacement
            yield from self._in_step(data)
            yield from self._follow_calls(event)

    def close_turn(self) -> Iterator[str]:
        yield from self.close_step()
        if self.turn is not None:
            yield f"with turn {self.turn} still open"
        self.turn = None

    def close_step(self) -> Iterator[str]:
        yield from (f"with call {call} unanswered" for call in self.calls)
        if self.step is not None:
            yield f"with step {self.step} still open"
        self.calls, self.step = {}, None

    def _in_step(self, data: dict[str, Any]) -> Iterator[str]:
        if (data["turn"], data["step"]) != (self.turn, self.step):
            yield f"is in turn {data['turn']}, step {data['step']}, which is not open"

    def _follow_calls(self, event: dict[str, Any]) -> Iterator[str]:
        """Track the tool calls that await a result, and yield each rule this event breaks.

        Calls must start and be answered in the model's order, and a result must cite its call.
        """
        kind, data = event["type"], event["data"]
        if kind == "assistant/message":
            blocks = data["message"]["content"]
            self.calls |= {block["id"]: None for block in blocks if block["type"] == "tool-call"}
        elif kind == "tool/call":
            due = next((call for call, seq in self.calls.items() if seq is None), None)
            if data["callId"] != due:
                yield f"starts {data['callId']}, which is not the model's next call"
            self.calls[data["callId"]] = event["seq"]
        elif kind == "tool/result":
            call = data["message"]["toolCallId"]
            if call not in self.calls:
                yield f"answers {call}, which awaits no result"
                return
            if call != next(iter(self.calls)):
                yield f"answers {call} out of the model's order"
            started = self.calls.pop(call)
            if event.get("sourceEventSeqs", []) != ([] if started is None else [started]):
                yield f"does not cite the tool/call of {call}"


def renumbered(event: dict[str, Any], number: Callable[[int], int]) -> dict[str, Any]:
    """Copy an event, with `number` applied to each seq that it cites."""

    def walk(value: Any, cites: bool) -> Any:
        if isinstance(value, dict):
            return {
                key: item
                if key in _FOREIGN
                else walk(item, cites or key == _RANGE or key.endswith(("Seq", "Seqs")))
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [walk(item, cites) for item in value]
        return number(value) if cites and type(value) is int else value

    sources = event.get("sourceEventSeqs")
    if isinstance(sources, list):
        event = event | {"sourceEventSeqs": _expand(sources, event["seq"])}
    copy: dict[str, Any] = walk(event, False)
    return copy


def references(event: dict[str, Any]) -> list[int]:
    """List the seqs that an event cites."""
    found: list[int] = []

    def note(seq: int) -> int:
        found.append(seq)
        return seq

    renumbered(event, note)
    return found


def _expand(sources: list[Any], limit: int) -> list[Any]:
    """Spell out each run of seqs, which is stored as `[first, last]`."""
    seqs: list[Any] = []
    for source in sources:
        match source:
            case [int(first), int(last)] if 0 <= first <= last < min(limit, first + 10**6):
                seqs += range(first, last + 1)
            case _:
                seqs.append(source)
    return seqs
