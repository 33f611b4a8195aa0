"""Checks that the moment which a scenario is about really happened."""

import json
from collections.abc import Iterator
from typing import Any

from gungnir_loop.diff.invariants import violations
from gungnir_loop.diff.recording import ObservedEvent, Recording
from gungnir_loop.diff.scenario import Named, Scenario, name_and_argument


def find_problems(scenario: Scenario, recording: Recording) -> list[str]:
    """List all that is wrong with one driver's recording, whatever the other driver did."""
    found = list(recording.troubles)
    timeline = list(_without_replays(recording.timeline))
    remaining = iter(timeline)
    for number, pattern in enumerate(scenario.expect, 1):
        if not any(_fits(pattern, observed) for observed in remaining):
            early = any(_fits(pattern, observed) for observed in timeline)
            fault = "did not follow the item before it" if early else "was not seen"
            found.append(f"`expect` item {number} {fault}: {_format_pattern(pattern)}")
            break
    found += [
        f"seen in spite of `never`: {_format_pattern(pattern)}"
        for pattern in scenario.never
        if any(_fits(pattern, observed) for observed in timeline)
    ]
    if recording.answers and not scenario.lenient:
        found.append(f"nobody asked for {len(recording.answers)} of the replies in `model`")
    return found + [
        f"log {log.header['id']}: {violation}"
        for log in recording.logs
        for violation in violations(log)
    ]


def matches(pattern: Any, value: Any) -> bool:
    """Tell whether a value fits a scenario's pattern.

    A mapping names some of the keys, a list all of the items, null an absent key, and `contains` a
    piece of text at any depth.
    """
    if isinstance(pattern, list):
        fits = isinstance(value, list) and len(value) == len(pattern)
        return fits and all(map(matches, pattern, value))
    if not isinstance(pattern, dict):
        return bool(pattern == value) and isinstance(pattern, bool) == isinstance(value, bool)
    return all(
        _holds_text(value, str(wanted))
        if key == "contains"
        else isinstance(value, dict) and matches(wanted, value.get(key))
        for key, wanted in pattern.items()
    )


def _holds_text(value: Any, text: str) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return any(_holds_text(item, text) for item in value)
    return isinstance(value, str) and text in value


def _fits(pattern: Named, observed: ObservedEvent) -> bool:
    event, fields = name_and_argument(pattern)
    return observed.event == event and matches(fields, observed.fields)


def _without_replays(timeline: list[ObservedEvent]) -> Iterator[ObservedEvent]:
    """Drop the logged events that a resumed session shows again, and keep its repairs."""
    seen = set()
    for observed in timeline:
        key = (observed.fields.get("agent"), observed.fields.get("seq"), observed.event)
        if not (observed.logged and key in seen):
            seen.add(key)
            yield observed


def _format_pattern(pattern: Named) -> str:
    event, fields = name_and_argument(pattern)
    return f"{event} {json.dumps(fields, ensure_ascii=False)}" if fields else event
