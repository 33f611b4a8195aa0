"""Advisory locks between processes. The system frees a lock when its holder dies."""

import fcntl
import math
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

_POLL_SECONDS = 0.02


class FileLock:
    """A lock on a file or folder, which lasts until every copy of its descriptor is closed.

    So a child process that is given `descriptor` keeps the lock after its parent is killed.
    """

    def __init__(self, path: Path, create: bool = False) -> None:
        """Open `path` without locking it. With `create`, make it as a file if it is missing."""
        self.descriptor = os.open(path, os.O_RDONLY | (os.O_CREAT if create else 0), 0o600)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        os.close(self.descriptor)

    def acquire(
        self,
        shared: bool = False,
        timeout: float = math.inf,
        is_cancelled: Callable[[], bool] | None = None,
    ) -> bool:
        """Take the lock, or change its kind. Return False, holding nothing, if that failed."""
        kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        if timeout == math.inf and is_cancelled is None:
            fcntl.flock(self.descriptor, kind)
            return True
        deadline = time.monotonic() + timeout
        while True:
            try:
                fcntl.flock(self.descriptor, kind | fcntl.LOCK_NB)
            except BlockingIOError:
                self.release()  # Two sharers that both want it alone would wait for each other.
            else:
                return True
            if time.monotonic() >= deadline or (is_cancelled and is_cancelled()):
                return False
            time.sleep(_POLL_SECONDS)

    def release(self) -> None:
        """Free the lock, for every copy of the descriptor."""
        fcntl.flock(self.descriptor, fcntl.LOCK_UN)


def is_locked(path: Path) -> bool:
    """Return whether anyone holds a lock on this file. Its folder must have no lock of its own."""
    try:
        with FileLock(path.parent) as probes:
            # A probe holds the lock for a moment, so two at once would see each other.
            probes.acquire()
            with FileLock(path) as lock:
                return not lock.acquire(timeout=0)
    except OSError:
        return False
