"""The `bwrap` program: finding it, trying it, and the arguments that the host gives it."""

import functools
import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

READ_ONLY = (
    *("--ro-bind", "/", "/", "--dev", "/dev"),
    *("--unshare-pid", "--proc", "/proc", "--die-with-parent"),
)
CURE = "On Linux install bubblewrap (apt-get install bubblewrap) and allow it user namespaces"
FAILURE_SIGNATURE = "bwrap: "
_PROBE_SECONDS = 30


def workspace_write(root: Path) -> list[str]:
    return [*READ_ONLY, "--tmpfs", "/tmp", "--bind", str(root), str(root)]


def find_program(name: str, env: Mapping[str, str], untrusted: Sequence[Path] = ()) -> str | None:
    """It will run unconfined, so a folder on PATH that commands can write is passed over."""
    for folder in map(Path, os.get_exec_path(env)):
        found = shutil.which(name, path=folder) if folder.is_absolute() else None
        if found is None:
            continue
        program = Path(found).resolve()
        places = (program, folder, folder.resolve())
        if not any(place.is_relative_to(path) for place in places for path in untrusted):
            return str(program)
    return None


@functools.cache
def trouble_with(program: str | None) -> str | None:
    """Why it cannot confine a command on this machine."""
    if program is None:
        return "bwrap is not on PATH"
    try:
        tried = subprocess.run(
            [program, *READ_ONLY, "--", "/bin/sh", "-c", ":"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            cwd="/",
            timeout=_PROBE_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    return (tried.stderr.strip() or f"{program} failed") if tried.returncode else None
