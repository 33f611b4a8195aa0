"""Fields and arguments that the first release named otherwise, and programs may still name so."""

import functools
import operator
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


def formerly(**present: str) -> Callable[[T], T]:
    """`old="new"` keeps `old` working as an argument, and on a class as an attribute too."""

    def keep(target: Any) -> Any:
        if isinstance(target, type):
            for old, new in present.items():
                setattr(target, old, property(operator.attrgetter(new)))
            target.__init__ = keep(target.__init__)  # type: ignore[misc]
            return target

        @functools.wraps(target)
        def with_former_names(*given: Any, **named: Any) -> Any:
            renamed = {new: named.pop(old) for old, new in present.items() if old in named}
            return target(*given, **named | renamed)

        return with_former_names

    return keep
