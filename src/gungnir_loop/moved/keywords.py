"""Lets a function or class answer to the former names of its arguments and attributes."""

import functools
from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import Any


def with_former_names(target: Any, renamed: Mapping[str, str]) -> Any:
    """A class is changed in place, so that the instances which we make have the names too."""
    if not isinstance(target, type):
        return _translating(target, renamed)
    for method in ("__new__", "_replace") if issubclass(target, tuple) else ("__init__",):
        setattr(target, method, _translating(getattr(target, method), renamed))
    for former, present in renamed.items():
        setattr(target, former, _alias(present))
    return target


def _translating(function: Callable[..., Any], renamed: Mapping[str, str]) -> Callable[..., Any]:
    @functools.wraps(function)
    def translated(*args: Any, **keywords: Any) -> Any:
        former = {new: keywords.pop(old) for old, new in renamed.items() if old in keywords}
        return function(*args, **keywords | former)  # `attrs.evolve` passes both names

    return translated


def _alias(present: str) -> property:
    return property(attrgetter(present), lambda self, value: setattr(self, present, value))
