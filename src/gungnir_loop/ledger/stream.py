"""Typed events, and the streams that fold them into a state.

An event is a named tuple that `event_type` has given a name and stored keys. It is stored as one
row of the ledger. A stream folds the row, and not the tuple, so that a writer's state is always
what a later reader will get.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, NamedTuple, Self, TypeVar

from gungnir_loop.ledger.store import Event, Ledger, Rejected
from gungnir_loop.stored import from_stored, stored, to_stored

State = TypeVar("State")
T = TypeVar("T")

_classes: dict[str, type] = {}
_names: dict[type, str] = {}


def event_type(
    name: str, keys: str, later: str = "", **renamed: str
) -> Callable[[type[T]], type[T]]:
    """Declare a class as the event `gungnir/NAME`. The other arguments are those of `stored`."""

    def declare(cls: type[T]) -> type[T]:
        _classes[f"gungnir/{name}"], _names[cls] = cls, f"gungnir/{name}"
        return stored(keys, later, **renamed)(cls)

    return declare


def name_of(cls: type) -> str:
    """Return the type that events of this class have in the ledger."""
    return _names[cls]


def encode(event: NamedTuple, elapsed: float | None = None, at: float = 0) -> Event:
    """Return the row for an event. `elapsed` is the run's working time so far, in seconds."""
    data = to_stored(event)
    if elapsed is not None:
        data["elapsed"] = elapsed
    return Event(_names[type(event)], data, at)


def decode(row: Event) -> Any:
    """Return the event that a row of today's format holds. Raise `Rejected` if it is malformed."""
    with rejecting(row):
        require(row.type in _classes, "its type is unknown")
        return from_stored(row.data, _classes[row.type])


def require(condition: bool, otherwise: str) -> None:
    """Refuse the event that is being folded, for the reason `otherwise`, unless this holds."""
    if not condition:
        raise ValueError(otherwise)


@contextmanager
def rejecting(row: Event) -> Iterator[None]:
    """Turn a broken rule or a malformed payload within the block into `Rejected`."""
    try:
        yield
    except (AssertionError, AttributeError, LookupError, TypeError, ValueError) as error:
        why = error if type(error) is ValueError else repr(error)
        raise Rejected(f"the event {row.type} is rejected: {why}") from error


class Stream(Generic[State]):
    """One stream and its folded state. An event that the fold rejects is never stored."""

    def __init__(
        self,
        ledger: Ledger,
        name: str,
        fold: Callable[[State, Event], State],
        initial: State,
        workspace: str = "",
    ) -> None:
        """Prepare a stream, which stores no secret of the workspace's `.env` files.

        An event may name the workspace instead.
        """
        self._workspace = workspace
        self.name = name
        self.state = initial
        self.length = 0
        self._ledger = ledger
        self._fold = fold

    def catch_up(self) -> Self:
        """Fold the rows that have been stored since the last call."""
        for row in self._ledger.read(self.name, self.length):
            self.state = self._fold(self.state, row)
            self._workspace = row.data.get("workspace", self._workspace)
            self.length += 1
        return self

    def rows(self) -> Iterator[Event]:
        return self._ledger.read(self.name)

    def append(self, event: NamedTuple, elapsed: float | None = None) -> None:
        """Fold an event and store it. Raise `LedgerError` if either fails."""
        row = encode(event, elapsed, time.time())
        state = self._fold(self.state, row)
        self._workspace = row.data.get("workspace", self._workspace)
        masked = self._ledger.without_secrets(row, self._workspace)
        self._ledger.append(self.name, self.length, masked)
        self.state = state
        self.length += 1
