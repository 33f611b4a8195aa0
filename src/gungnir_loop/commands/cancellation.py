"""Cancelling a command, whichever host or check it is waiting for."""

import contextlib
from collections.abc import Awaitable, Callable, Iterator
from typing import TypeVar

T = TypeVar("T")


class Cancellation:
    """A request to stop, which reaches whatever is running when it comes or starts later."""

    def __init__(self) -> None:
        self.is_requested = False
        self._callbacks: list[Callable[[], None]] = []

    def request(self) -> None:
        """Stop what is running. This is safe in a signal handler, and may be called again."""
        self.is_requested = True
        for stop in [*self._callbacks]:
            stop()

    @contextlib.contextmanager
    def stopping(self, stop: Callable[[], None]) -> Iterator[None]:
        """Have `stop` called for a request that has come already, or comes within the block."""
        self._callbacks.append(stop)
        try:
            if self.is_requested:
                stop()
            yield
        finally:
            self._callbacks.remove(stop)

    def wait_for(self, work: Callable[[], Awaitable[T]]) -> T | None:
        """Run async work on a thread of its own. Return its result, or None if it was cancelled."""
        from gungnir_loop.commands.local_judge import AsyncThread  # This is slow to import.

        background = AsyncThread(work)
        with self.stopping(background.cancel), background:
            return background.result()
