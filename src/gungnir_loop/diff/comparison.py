"""Comparing two recordings of one scenario."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import attrs

from gungnir_loop.diff.divergence import Divergence, ShownEvent, first_divergence
from gungnir_loop.diff.expectations import shortcomings
from gungnir_loop.diff.incidentals import Renamer, without_clocks
from gungnir_loop.diff.interleaving import HOST_PARALLEL_TOOLS, OrderedEvent, settled_order
from gungnir_loop.diff.logs import compare_logs
from gungnir_loop.diff.recording import Recording, Sighting
from gungnir_loop.diff.scenario import Scenario

_PARALLEL = HOST_PARALLEL_TOOLS | {"parallel_probe"}
# The port, a length that follows from the body, and a random id of the home.
_PER_RUN_HEADERS = {"host", "content-length", "x-deepseek-harness-user-id"}


@attrs.frozen
class Aspect:
    count: int  # of things compared, on the stock side
    divergence: Divergence | None


@attrs.frozen
class Comparison:
    name: str
    claim: str
    duties: list[str]
    aspects: dict[str, Aspect]  # logs, requests, live, exit
    exit_statuses: list[int]
    stock_problems: list[str]
    gungnir_problems: list[str]

    @property
    def outcome(self) -> str:
        """A scenario that fails under the stock driver shows nothing about ours."""
        if self.stock_problems:
            return "trouble"
        differs = any(aspect.divergence for aspect in self.aspects.values())
        return "different" if differs or self.gungnir_problems else "same"


def judge(scenario: Scenario, stock: Recording, ours: Recording) -> Comparison:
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
        [sighting.fields["status"] for sighting in stock.timeline if sighting.event == "host/exit"],
        shortcomings(scenario, stock),
        shortcomings(scenario, ours),
    )


def _renamer(recording: Recording, informed: bool = False) -> Renamer:
    """Requests hold ids only inside text, so an informed one has learnt them from the events."""
    rename = Renamer({str(recording.root): "<root>"})
    if informed:
        for events in _by_agent(recording):
            rename.learn([event.data for _, event in events])
    return rename


def _by_agent(recording: Recording) -> list[list[tuple[Sighting, OrderedEvent]]]:
    """Agents run side by side, so only the order within each one is fixed."""
    agents = defaultdict(list)
    for sighting in recording.timeline:
        if "agent" in sighting.fields:
            event = OrderedEvent(sighting.event, without_clocks(sighting.event, sighting.fields))
            agents[sighting.fields["agent"]].append((sighting, event))
    return [
        [seen[index] for index in settled_order([event for _, event in seen], _PARALLEL)]
        for seen in agents.values()
    ]


def _live(recording: Recording, rename: Renamer) -> list[ShownEvent]:
    entries = []
    for events in _by_agent(recording):
        for sighting, event in events:
            fields = event.data
            if sighting.logged:  # the log has its payload; here only its place counts
                fields = {key: fields.get(key) for key in ("agent", "initiator", "callId")}
            label = f"{fields['agent']} {event.type} {_detail(event)}".strip()
            entries.append(ShownEvent(label, rename({"type": event.type, "data": fields})))
    return entries


def _detail(event: OrderedEvent) -> Any:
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
    exits = [sighting for sighting in recording.timeline if sighting.event == "host/exit"]
    return [
        ShownEvent(f"host start {number}", rename({"type": sighting.event} | sighting.fields))
        for number, sighting in enumerate(exits, 1)
    ]
