"""The scenarios that are one item smaller than a given one."""

from collections.abc import Iterator
from typing import Any

from gungnir_loop.diff.fuzz.generate import ScenarioEntry

_PARTS = ("when", "model", "do")
_OPTIONAL_KEYS = ("nth", "setup")


def smaller(entry: ScenarioEntry) -> Iterator[ScenarioEntry]:
    for part in _PARTS:
        for reduced in _without_one_item(entry[part]):
            if reduced or part != "do":
                yield entry | {part: reduced}


def _without_one_item(value: Any) -> Iterator[Any]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            before, after = value[:index], value[index + 1 :]
            yield before + after
            yield from ([*before, reduced, *after] for reduced in _without_one_item(item))
    elif isinstance(value, dict):
        for key, item in value.items():
            if key in _OPTIONAL_KEYS:
                yield {other: kept for other, kept in value.items() if other != key}
            if not (key in ("calls", "background", "do") and len(item) == 1):
                yield from (value | {key: reduced} for reduced in _without_one_item(item))
