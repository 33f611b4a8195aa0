"""One command at a time for each plan. The kernel frees these mutexes when their holders die."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from gungnir_loop.errors import UsageError
from gungnir_loop.file_lock import FileLock, is_locked
from gungnir_loop.plans.model.folder import Folder
from gungnir_loop.plans.state.fold import stream_name
from gungnir_loop.workspace.digests import digest_of

_GLANCE_SECONDS = 0.5  # `is_held` takes the mutex for a moment.
_HOST_LEAVES_SECONDS = 30.0


@contextlib.contextmanager
def lock_plan(home: Path, folder: Folder) -> Iterator[int]:
    """Hold the plan for one command, and yield a descriptor for each host to keep.

    A host outlives a killed run by a moment, and the next command must wait for it.
    """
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
    """Return whether a command is using this plan now."""
    return is_locked(_path(home, folder, "run"))


def _path(home: Path, folder: Folder, holder: str) -> Path:
    name = digest_of(stream_name(folder.workspace, folder.plan_id))
    return home / "gungnir" / "locks" / f"{name}.{holder}"


@contextlib.contextmanager
def _mutex(path: Path, timeout: float, refusal: str) -> Iterator[int]:
    """Hold a file lock for the block, and yield its descriptor.

    Raises `UsageError` with `refusal` if the lock is not free within `timeout` seconds.
    """
    path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.parent.mkdir(exist_ok=True)
    with FileLock(path, create=True) as lock:
        if not lock.acquire(timeout=timeout):
            raise UsageError(refusal)
        try:
            yield lock.descriptor
        finally:
            lock.release()
