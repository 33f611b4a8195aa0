"""One command at a time for each plan. The kernel frees these mutexes when their holders die."""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator
from pathlib import Path

from gungnir_loop.errors import UsageError
from gungnir_loop.plans.model.folder import Folder
from gungnir_loop.plans.state.fold import stream_name
from gungnir_loop.workspace.digests import digest_of

_GLANCE_SECONDS = 0.5  # `is_held` takes the mutex for a moment
_HOST_LEAVES_SECONDS = 30.0


@contextlib.contextmanager
def holding(home: Path, folder: Folder) -> Iterator[int]:
    """Yields a descriptor for each host to keep, since a host outlives a killed run by a moment."""
    busy = (
        f"plan {folder.plan_id} is in use by another command, such as a run; wait for it to end. "
        f"To watch: gungnir plan status {folder.plan_id}"
    )
    lingering = f"the host of a killed run of plan {folder.plan_id} has not left; end it first"
    with (
        _mutex(_path(home, folder, "run"), _GLANCE_SECONDS, busy),
        _mutex(_path(home, folder, "host"), _HOST_LEAVES_SECONDS, lingering) as descriptor,
    ):
        yield descriptor


def is_held(home: Path, folder: Folder) -> bool:
    try:
        with _path(home, folder, "run").open("rb") as stream:
            return not _took(stream.fileno(), fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def _path(home: Path, folder: Folder, holder: str) -> Path:
    name = digest_of(stream_name(folder.workspace, folder.plan_id))
    return home / "gungnir" / "locks" / f"{name}.{holder}"


@contextlib.contextmanager
def _mutex(path: Path, patience: float, refusal: str) -> Iterator[int]:
    path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.parent.mkdir(exist_ok=True)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        deadline = time.monotonic() + patience
        while not _took(descriptor, fcntl.LOCK_EX):
            if time.monotonic() > deadline:
                raise UsageError(refusal)
            time.sleep(0.02)
        try:
            yield descriptor
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # for every copy of the descriptor
    finally:
        os.close(descriptor)


def _took(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
