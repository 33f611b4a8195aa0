"""Fields that the first release named otherwise, and that programs may still name so."""

import functools
import operator
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


def formerly(**present: str) -> Callable[[type[T]], type[T]]:
    """`old="new"` keeps `old` working on an attrs class, as an attribute and as an argument."""

    def keep(cls: Any) -> Any:
        initialise = cls.__init__

        @functools.wraps(initialise)
        def with_former_names(self: object, *fields: Any, **named: Any) -> None:
            renamed = {new: named.pop(old) for old, new in present.items() if old in named}
            initialise(self, *fields, **named | renamed)

        cls.__init__ = with_former_names
        for old, new in present.items():
            setattr(cls, old, property(operator.attrgetter(new)))
        return cls

    return keep
