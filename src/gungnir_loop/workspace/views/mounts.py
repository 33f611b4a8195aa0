"""Making a view's mounts in a namespace of our own, through the script `mount_script.py`."""

import contextlib
import functools
import os
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from gungnir_loop.checks import NoSnapshot
from gungnir_loop.workspace.views.interface import Mount
from gungnir_loop.workspace.views.mount_script import MADE

_SCRIPT = Path(__file__).with_name("mount_script.py")
_TRY_SECONDS = 30


def entrance_command(
    mounts: Sequence[Mount], later: int | None = None, users: Path | None = None
) -> list[str]:
    """Build the words that go before a command, which then starts at the first mount's target.

    `later` is a socket that the command inherits, for `mount_later`. A view that lasts long
    gives `users`: the user's folder is readable there, and overlays are renewed when it changes.
    """
    words = _words(mounts) + ([] if later is None else ["later", str(later), "", ""])
    if users is not None:
        words = [
            *_words([Mount("read-only", mounts[0].target, users)]),
            "watch",
            "",
            "",
            "",
            *words,
        ]
    return [sys.executable, "-I", "-S", str(_SCRIPT), str(mounts[0].target), *words, "--"]


def mount_later(other_end: socket.socket, mounts: Sequence[Mount]) -> None:
    """Add these to the view of a command that is running. It can be done once."""
    try:
        other_end.sendall(os.fsencode("".join(f"{word}\0" for word in _words(mounts))))
        other_end.shutdown(socket.SHUT_WR)
        answer = other_end.recv(4096)
    except OSError as error:
        answer = os.fsencode(str(error))
    if answer != MADE:
        raise NoSnapshot(f"the view cannot be mounted: {os.fsdecode(answer)}")


@contextlib.contextmanager
def open_mounted(mounts: Sequence[Mount]) -> Iterator[Path]:
    """Yield a path at which this process finds the view with its mounts. Do not resolve it."""
    pipe = subprocess.PIPE
    command = [*entrance_command(mounts), "/bin/sh", "-c", "echo; read _"]
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, cwd="/", start_new_session=True
    ) as holder:
        assert holder.stdout is not None
        if complaint := holder.stdout.readline().removesuffix(b"\n"):
            raise NoSnapshot(f"the view cannot be mounted: {os.fsdecode(complaint)}")
        seen = Path(f"/proc/{holder.pid}/root{mounts[0].target}")
        if not seen.is_dir():  # or the view would seem to be empty
            raise NoSnapshot("the view cannot be read through /proc")
        yield seen


def _words(mounts: Sequence[Mount]) -> list[str]:
    return [str(field or "") for mount in mounts for field in mount]


def can_mount(mounts: Sequence[Mount]) -> bool:
    """Try these mounts, which depend on the kernel, its security rules and each file system."""
    try:
        tried = subprocess.run(
            [*entrance_command(mounts), "/bin/sh", "-c", ":"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            cwd="/",
            timeout=_TRY_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return False
    return tried.returncode == 0


@functools.cache
def has_namespaces() -> bool:
    """Try a mount. Some systems allow them to bubblewrap alone, and a container may allow none."""
    return sys.platform == "linux" and can_mount([Mount("bind", _SCRIPT.parent, _SCRIPT.parent)])
