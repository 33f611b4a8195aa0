"""Starting a host in the background, finding its sidecar, and waiting on conditions."""

import contextlib
import subprocess
import time
from pathlib import Path

PATIENCE = 90
_POLL_SECONDS = 0.02


def wait_until(condition):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(_POLL_SECONDS)
    return value


@contextlib.contextmanager
def started(host, command, output=subprocess.PIPE, **options):
    """`command` running in the host's workspace. It is killed on leaving, if it still runs."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
    with subprocess.Popen(
        command, cwd=host.workspace, env=host.env, encoding="utf-8", **streams, **options
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def sidecars(host_pid):
    """The ids of the living sidecars that this host process started."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            is_child = _status(folder.name)[1] == str(host_pid)
            if is_child and b"gungnir_loop.dsh.sidecar" in (folder / "cmdline").read_bytes():
                found.append(int(folder.name))
    return found


def is_stopped(pid):
    return _status(pid)[0] == "T"


def is_gone(pid):
    try:
        return _status(pid)[0] == "Z"  # a container may have nobody to reap an orphan
    except OSError:
        return True


def _status(pid):
    return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
