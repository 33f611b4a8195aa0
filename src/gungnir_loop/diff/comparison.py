"""Compares two recordings of one scenario."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import attrs

from gungnir_loop.diff.call_order import HOST_PARALLEL_TOOLS, OrderedEvent, canonical_order
from gungnir_loop.diff.divergence import Divergence, ShownEvent, first_divergence
from gungnir_loop.diff.expectations import find_problems
from gungnir_loop.diff.logs import compare_logs
from gungnir_loop.diff.normalization import Renamer, without_clocks
from gungnir_loop.diff.recording import ObservedEvent, Recording
from gungnir_loop.diff.scenario import Scenario

_PARALLEL = HOST_PARALLEL_TOOLS | {"parallel_probe"}
# The port, a length that follows from the body, and a random id of the home.
_PER_RUN_HEADERS = {"host", "content-length", "x-deepseek-harness-user-id"}


@attrs.frozen
class Aspect:
    """One thing that is compared, such as the logs, and where the two sides first differ in it."""

    count: int  # of things compared, on the stock side
    divergence: Divergence | None


@attrs.frozen
class Comparison:
    """The result of playing one scenario under both drivers."""

    name: str
    claim: str
    duties: list[str]
    aspects: dict[str, Aspect]  # logs, requests, live, exit
    exit_statuses: list[int]
    stock_problems: list[str]
    gungnir_problems: list[str]

    @property
    def outcome(self) -> str:
        """Return `same`, `different`, or `trouble` if it fails under the stock driver."""
        if self.stock_problems:
            return "trouble"
        differs = any(aspect.divergence for aspect in self.aspects.values())
        return "different" if differs or self.gungnir_problems else "same"


def compare_recordings(scenario: Scenario, stock: Recording, ours: Recording) -> Comparison:
    """Compare the logs, model requests, live events and exits of the two recordings."""

    def compare(where: str, entries: Callable[[Recording, Renamer], list[ShownEvent]]) -> Aspect:
        left, right = (entries(side, _renamer(side, informed=True)) for side in (stock, ours))
        return Aspect(len(left), first_divergence(where, left, right))

    logs = compare_logs(stock.logs, ours.logs, _renamer(stock), _renamer(ours), _PARALLEL)
    aspects = {
        "logs": Aspect(sum(len(log.events) for log in stock.logs), logs),
        "requests": compare("model requests", _requests),
        "live": compare("live events", _live),
        "exit": compare("exit status", _exits),
    }
    return Comparison(
        scenario.name,
        scenario.claim,
        scenario.duties,
        aspects,
        [observed.fields["status"] for observed in stock.timeline if observed.event == "host/exit"],
        find_problems(scenario, stock),
        find_problems(scenario, ours),
    )


def _renamer(recording: Recording, informed: bool = False) -> Renamer:
    """Make a renamer, which if `informed` has learnt the ids of the live events.

    Requests hold ids only inside text, where they cannot be learnt.
    """
    rename = Renamer({str(recording.root): "<root>"})
    if informed:
        for events in _by_agent(recording):
            rename.learn([event.data for _, event in events])
    return rename


def _by_agent(recording: Recording) -> list[list[tuple[ObservedEvent, OrderedEvent]]]:
    """Group the live events by agent, since only the order within one agent is fixed."""
    agents = defaultdict(list)
    for observed in recording.timeline:
        if "agent" in observed.fields:
            event = OrderedEvent(observed.event, without_clocks(observed.event, observed.fields))
            agents[observed.fields["agent"]].append((observed, event))
    return [
        [seen[index] for index in canonical_order([event for _, event in seen], _PARALLEL)]
        for seen in agents.values()
    ]


def _live(recording: Recording, rename: Renamer) -> list[ShownEvent]:
    """Return a recording's live events, agent by agent, labelled and renamed to compare."""
    entries = []
    for events in _by_agent(recording):
        for observed, event in events:
            fields = event.data
            if observed.logged:  # the log has its payload; here only its place counts
                fields = {key: fields.get(key) for key in ("agent", "initiator", "callId")}
            label = f"{fields['agent']} {event.type} {_detail(event)}".strip()
            entries.append(ShownEvent(label, rename({"type": event.type, "data": fields})))
    return entries


def _detail(event: OrderedEvent) -> Any:
    """Pick the field that tells this event from its neighbours in a report."""
    match event:
        case OrderedEvent("agent/status", {"status": detail}) | OrderedEvent(
            "mark", {"name": detail}
        ):
            return detail
        case OrderedEvent(_, {"frame": {"chunk": {"type": detail}} | {"type": detail}}):
            return detail
    return event.call or ""


def _requests(recording: Recording, rename: Renamer) -> list[ShownEvent]:
    requests = sorted(recording.requests, key=lambda request: rename(request.session or ""))
    entries = []
    for number, request in enumerate(requests, 1):
        headers = {k: v for k, v in request.headers.items() if k not in _PER_RUN_HEADERS}
        content = {"type": request.path, "headers": headers, "body": request.body}
        entries.append(ShownEvent(f"request {number} {request.path}", rename(content)))
    return entries


def _exits(recording: Recording, rename: Renamer) -> list[ShownEvent]:
    exits = [observed for observed in recording.timeline if observed.event == "host/exit"]
    return [
        ShownEvent(f"host start {number}", rename({"type": observed.event} | observed.fields))
        for number, observed in enumerate(exits, 1)
    ]
