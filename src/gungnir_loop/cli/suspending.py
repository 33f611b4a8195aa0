"""Ctrl-Z. The terminal does not reach the host and the checks, which have their own sessions."""

import os
import signal

from gungnir_loop.sandbox.keeper import descendants, send


def suspend_all(_number: int, _frame: object) -> None:
    """Stop all that this process started, and then itself, until it is continued."""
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
    signal.signal(signal.SIGTSTP, suspend_all)
    for pid in reversed(stopped):  # children first, so that no shell sees its job stopped
        send(pid, signal.SIGCONT)
