"""The folder that holds the host's sessions and our records."""

import hashlib
import os
import sys
from collections.abc import Mapping
from pathlib import Path

from gungnir_loop.errors import UsageError

FREE_SPACE = "free some space, as with gungnir prune, or "
_ANOTHER_HOME = "set DSH_HOME to a folder that can be written"
_LEAST_FREE_BYTES = 1 << 20


def default_home(environ: Mapping[str, str] = os.environ) -> Path:
    """Return `DSH_HOME`, else the user's data folder."""
    if chosen := environ.get("DSH_HOME", "").strip():
        return Path(chosen).expanduser().resolve()
    import platformdirs  # The sidecar is told its home and never pays for this.

    usual = platformdirs.user_data_path("gungnir-loop")
    if sys.platform == "darwin" and not usual.exists():
        # Commands run in copies under the home, and many builds cannot bear the space in that path.
        return Path.home() / ".local" / "share" / "gungnir-loop"
    return usual


def is_full(folder: Path) -> bool:
    """Tell whether the folder's disk has run out of blocks or inodes.

    Some file systems count no blocks or no inodes, and root may use their reserve.
    """
    disk, is_root = os.statvfs(folder), os.geteuid() == 0
    free = (disk.f_bfree if is_root else disk.f_bavail) * disk.f_frsize
    return (disk.f_blocks > 0 and free < _LEAST_FREE_BYTES) or (
        disk.f_files > 0 and not disk.f_ffree
    )


def require_writable(folder: Path) -> None:
    """Raise `UsageError` if nothing could be kept in this folder of the home."""
    if why := _why_unwritable(folder):
        raise UsageError(f"the home cannot be written: {why}")


def _why_unwritable(path: Path) -> str | None:
    """Return why a path in the home cannot be written, with the cure. It need not exist."""
    nearest = next(filter(os.path.exists, (path, *path.absolute().parents)))
    if nearest != path and not nearest.is_dir():
        return f"{nearest} is no folder; {_ANOTHER_HOME}"
    if not os.access(nearest, os.W_OK):
        return f"{nearest} is read-only; {_ANOTHER_HOME}"
    return (
        f"the disk of {nearest} is full; {FREE_SPACE}{_ANOTHER_HOME}" if is_full(nearest) else None
    )


def explain_database_error(cause: object, path: Path) -> str:
    """Explain why one of our databases failed.

    After a full disk SQLite frees its room again, so the error is read before the disk.
    """
    if getattr(cause, "sqlite_errorname", None) == "SQLITE_FULL":
        return f"its disk is full; {FREE_SPACE}{_ANOTHER_HOME}"
    is_of_the_disk = isinstance(cause, OSError) or hasattr(cause, "sqlite_errorname")
    return (is_of_the_disk and _why_unwritable(path)) or str(cause)


def caches_folder(home: Path) -> Path:
    """Return the folder that holds each workspace's tool caches."""
    return home / "gungnir" / "sandbox"


def caches_of(workspace: Path, home: Path) -> Path:
    """Return the folder of this workspace's tool caches."""
    return caches_folder(home) / hashlib.sha256(os.fsencode(workspace)).hexdigest()[:16]
