"""The fields by which one event cites others."""

from collections.abc import Callable
from typing import Any

_RANGE = "shadowedRange"
_FOREIGN = {"meta", "content", "stream", "header"}  # what tools and models wrote


def renumbered(event: dict[str, Any], number: Callable[[int], int]) -> dict[str, Any]:
    """A copy with `number` applied to each seq that the event cites."""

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
    found: list[int] = []

    def note(seq: int) -> int:
        found.append(seq)
        return seq

    renumbered(event, note)
    return found


def _expand(sources: list[Any], limit: int) -> list[Any]:
    """On disk, a run of seqs is written as `[first, last]`."""
    seqs: list[Any] = []
    for source in sources:
        match source:
            case [int(first), int(last)] if 0 <= first <= last < min(limit, first + 10**6):
                seqs += range(first, last + 1)
            case _:
                seqs.append(source)
    return seqs
