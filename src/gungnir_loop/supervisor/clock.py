"""A clock that stands still while the sidecar is stopped, as it is after a Ctrl-Z."""

import signal
import threading
import time

import anyio

_TICK_SECONDS = 1.0


class _Clock:
    def __init__(self) -> None:
        self.continued = float("-inf")
        """When the process last went on after a stop."""
        self._read_at = time.monotonic()
        self._stopped_for = 0.0

    def notice_stops(self) -> None:
        """Handle SIGCONT, so that time spent suspended is left out."""
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGCONT, self._continue)

    def now(self) -> float:
        self._read_at = time.monotonic()
        return self._read_at - self._stopped_for

    async def sleep(self, seconds: float) -> None:
        """Sleep by this clock. It is read meanwhile, since a stop is dated by the last reading."""
        end = self.now() + seconds
        while (left := end - self.now()) > 0:  # noqa: ASYNC110
            await anyio.sleep(min(left, _TICK_SECONDS))

    def _continue(self, _number: int, _frame: object) -> None:
        self._stopped_for += time.monotonic() - self._read_at
        self.continued = self.now()


clock = _Clock()
