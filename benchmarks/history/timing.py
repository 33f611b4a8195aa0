"""Wall and CPU time, that of sandboxed commands included."""

import contextlib
import ctypes
import os
import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from gungnir_loop.stored import stored

T = TypeVar("T")
_PR_SET_CHILD_SUBREAPER = 36


@stored("wall cpu")
class Seconds(NamedTuple):
    wall: float
    cpu: float


def timed(work: Callable[[], T]) -> tuple[T, Seconds]:
    """bubblewrap leaves before its child, whose time counts only if we adopt and wait for it."""
    prctl = getattr(ctypes.CDLL(None), "prctl", lambda *_: None)  # only Linux has it
    prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        wall, cpu = time.monotonic(), _cpu_so_far()
        result = work()
        return result, Seconds(time.monotonic() - wall, _cpu_so_far() - cpu)
    finally:
        prctl(_PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


def _cpu_so_far() -> float:
    time.sleep(0.02)  # for the last of them to end
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    return sum(os.times()[:4])
