"""Signals: cancelling a command, and suspending it together with all that it has started."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gungnir_loop.sandbox.keeper import descendants, send


@contextmanager
def cancelling_on_signals(cancel: Callable[[], None]) -> Iterator[list[int]]:
    """Call `cancel` on a signal within the block, and yield the list of signals received.

    The first decides the exit code, which is 128 plus its number.
    """
    received: list[int] = []

    def handle(number: int, _frame: object) -> None:
        received.append(number)
        cancel()

    handlers = {signal.SIGHUP: handle, signal.SIGTSTP: _suspend_all}
    handlers = {  # A signal that is ignored, as under `nohup`, stays so.
        number: handler
        for number, handler in handlers.items()
        if signal.getsignal(number) is not signal.SIG_IGN
    } | {signal.SIGINT: handle, signal.SIGTERM: handle}
    earlier = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    try:
        yield received
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _suspend_all(_number: int, _frame: object) -> None:
    """Stop all that this process started, and then itself, until it is continued.

    Ctrl-Z does not reach the host and the checks, which have terminal sessions of their own.
    """
    stopped: list[int] = []
    # One of them may start another before it stops.
    while running := [
        pid
        for pid, is_stopped in descendants(os.getpid()).items()
        if not is_stopped and pid not in stopped
    ]:
        for pid in running:
            send(pid, signal.SIGSTOP)
        stopped += running
    signal.signal(signal.SIGTSTP, signal.SIG_DFL)
    signal.raise_signal(signal.SIGTSTP)
    signal.signal(signal.SIGTSTP, _suspend_all)
    for pid in reversed(stopped):  # Children go first, so that no shell sees its job stopped.
        send(pid, signal.SIGCONT)
