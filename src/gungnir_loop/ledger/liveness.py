"""Whether something is at work now. Events cannot tell a live run from one that was killed."""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from gungnir_loop.file_lock import FileLock, is_locked


@contextlib.contextmanager
def marked_active(home: Path, subject: str | Path) -> Iterator[None]:
    """Mark a run, or a workspace that a model works in, until this block or process ends."""
    marker = _marker(home, subject)
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError):  # The ledger will say what is wrong with this home.
            for folder in (marker.parent.parent, marker.parent):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            held.enter_context(FileLock(marker, create=True)).acquire(shared=True)
        yield


def is_active(home: Path, subject: str | Path) -> bool:
    """Return whether a living process has marked this run or workspace as active."""
    return is_locked(_marker(home, subject))


def _marker(home: Path, subject: str | Path) -> Path:
    name = os.fsencode(subject.resolve() if isinstance(subject, Path) else subject)
    return home / "gungnir" / "live" / hashlib.sha256(name).hexdigest()[:32]
