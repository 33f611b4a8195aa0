"""Whether the moment that a scenario is about really happened."""

import json
from collections.abc import Iterator
from typing import Any

from gungnir_loop.diff.invariants import violations
from gungnir_loop.diff.recording import Recording, Sighting
from gungnir_loop.diff.scenario import Named, Scenario, split


def shortcomings(scenario: Scenario, recording: Recording) -> list[str]:
    """All that is wrong with one side, whatever the other did."""
    found = list(recording.troubles)
    timeline = list(_without_replays(recording.timeline))
    remaining = iter(timeline)
    for number, pattern in enumerate(scenario.expect, 1):
        if not any(_fits(pattern, sighting) for sighting in remaining):
            early = any(_fits(pattern, sighting) for sighting in timeline)
            fault = "did not follow the item before it" if early else "was not seen"
            found.append(f"`expect` item {number} {fault}: {_spell(pattern)}")
            break
    found += [
        f"seen in spite of `never`: {_spell(pattern)}"
        for pattern in scenario.never
        if any(_fits(pattern, sighting) for sighting in timeline)
    ]
    if recording.answers and not scenario.lenient:
        found.append(f"nobody asked for {len(recording.answers)} of the replies in `model`")
    return found + [
        f"log {log.header['id']}: {violation}"
        for log in recording.logs
        for violation in violations(log)
    ]


def matches(pattern: Any, value: Any) -> bool:
    """A mapping names some keys, a list all items, null an absence, `contains` a piece of text."""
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


def _fits(pattern: Named, sighting: Sighting) -> bool:
    event, fields = split(pattern)
    return sighting.event == event and matches(fields, sighting.fields)


def _without_replays(timeline: list[Sighting]) -> Iterator[Sighting]:
    """A resumed session shows its whole log again; only the repairs in it are news."""
    seen = set()
    for sighting in timeline:
        key = (sighting.fields.get("agent"), sighting.fields.get("seq"), sighting.event)
        if not (sighting.logged and key in seen):
            seen.add(key)
            yield sighting


def _spell(pattern: Named) -> str:
    event, fields = split(pattern)
    return f"{event} {json.dumps(fields, ensure_ascii=False)}" if fields else event
