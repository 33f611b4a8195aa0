"""Whether a run is at work. Its events cannot tell that from a run that was killed."""

import contextlib
import fcntl
import hashlib
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def holding_marker(marker: Path) -> Iterator[None]:
    """The system lets go of it when the process ends, however that happens."""
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError):  # the ledger will say what is wrong with this home
            marker.parent.mkdir(mode=0o700, exist_ok=True)
            fcntl.flock(held.enter_context(marker.open("a")), fcntl.LOCK_SH)
        yield


def is_held(marker: Path) -> bool:
    try:
        with marker.open() as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def marker_of(home: Path, run: str) -> Path:
    return home / "gungnir" / "live" / hashlib.sha256(run.encode()).hexdigest()[:32]
