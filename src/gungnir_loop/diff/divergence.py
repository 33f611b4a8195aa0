"""Finds the first place where two sequences of events differ."""

import json
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import attrs

from gungnir_loop.text import printable

_CONTEXT = 3
_WIDTH = 100
_ABSENT = object()


@attrs.frozen
class ShownEvent:
    label: str  # where a person finds it: "seq 12 tool/call"
    content: dict[str, Any]  # what is compared


@attrs.frozen
class DivergingSide:
    """One side of a divergence. `at` is None where that side has ended, `value` where absent."""

    before: list[str]
    at: str | None
    after: list[str]
    value: str | None


@attrs.frozen
class Divergence:
    where: str
    field: str | None  # None if the two are not even the same kind of event
    left: DivergingSide
    right: DivergingSide


def first_divergence(
    where: str, left: Sequence[ShownEvent], right: Sequence[ShownEvent]
) -> Divergence | None:
    """Return the first event and field at which the sequences differ, if they do."""
    for index, (one, other) in enumerate(zip_longest(left, right)):
        if one is None or other is None or one.content["type"] != other.content["type"]:
            return Divergence(
                where, None, _side_at(left, index, None), _side_at(right, index, None)
            )
        if found := _first_difference(one.content, other.content):
            field, *values = found
            shown = _excerpts(*values)
            views = _side_at(left, index, shown[0]), _side_at(right, index, shown[1])
            return Divergence(where, field.removeprefix("."), *views)
    return None


def _first_difference(left: Any, right: Any) -> tuple[str, Any, Any] | None:
    """Return the path of the first field that differs, with its two values."""
    if isinstance(left, dict) and isinstance(right, dict):
        pairs = [(f".{k}", left.get(k, _ABSENT), right.get(k, _ABSENT)) for k in left | right]
    elif isinstance(left, list) and isinstance(right, list):
        items = enumerate(zip_longest(left, right, fillvalue=_ABSENT))
        pairs = [(f"[{index}]", one, other) for index, (one, other) in items]
    elif left == right and isinstance(left, bool) == isinstance(right, bool):
        return None
    else:
        return "", left, right
    for step, one, other in pairs:
        if found := _first_difference(one, other):
            return step + found[0], found[1], found[2]
    return None


def _excerpts(left: Any, right: Any) -> list[str | None]:
    """Show both values, cut to the stretch where they first differ."""
    texts = ["" if v is _ABSENT else json.dumps(v, ensure_ascii=False) for v in (left, right)]
    parting = next((n for n, (a, b) in enumerate(zip_longest(*texts)) if a != b), 0)
    start = max(0, parting - _WIDTH // 3)
    start = start if max(map(len, texts)) > _WIDTH else 0
    return [_excerpt(text, start) or None for text in texts]


def _excerpt(text: str, start: int) -> str:
    before = "…" if start > 0 else ""
    after = "…" if len(text) > start + _WIDTH else ""
    return before + printable(text[start : start + _WIDTH]) + after


def _side_at(entries: Sequence[ShownEvent], index: int, value: str | None) -> DivergingSide:
    before = [entry.label for entry in entries[max(0, index - _CONTEXT) : index]]
    after = [entry.label for entry in entries[index + 1 : index + _CONTEXT]]
    return DivergingSide(
        before, entries[index].label if index < len(entries) else None, after, value
    )
