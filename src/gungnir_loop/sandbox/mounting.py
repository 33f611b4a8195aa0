"""The command lines that put a command in a view: through our own script, or through bubblewrap."""

import functools
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from gungnir_loop.sandbox.entering import FAILURE_SIGNATURE as FAILURE_SIGNATURE
from gungnir_loop.workspace.views.scene import Mount

_SCRIPT = Path(__file__).with_name("entering.py")
_TRY_SECONDS = 30


def entering(mounts: Sequence[Mount]) -> list[str]:
    """To go before a command, which then starts at the first mount's target."""
    words = [str(field or "") for mount in mounts for field in mount]
    return [sys.executable, "-I", "-S", str(_SCRIPT), str(mounts[0].target), *words, "--"]


def can_mount(mounts: Sequence[Mount]) -> bool:
    """Found by trying, since it depends on the kernel, its security rules and each file system."""
    try:
        tried = subprocess.run(
            [*entering(mounts), "/bin/sh", "-c", ":"],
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
    """Some systems allow them to bubblewrap alone, and a container may allow none."""
    return sys.platform == "linux" and can_mount([Mount("bind", _SCRIPT.parent, _SCRIPT.parent)])


def by_bubblewrap(mounts: Sequence[Mount]) -> list[str]:
    """Arguments that make these mounts, of which none is an overlay."""
    options = {"bind": "--bind", "read-only": "--ro-bind"}
    return [
        word
        for mount in mounts
        for word in (options[mount.kind], str(mount.source), str(mount.target))
    ]


def kept_writable(mounts: Sequence[Mount]) -> list[str]:
    """Arguments for a bubblewrap that starts in the view: its copy of git may lie outside it."""
    outer = (m for m in mounts[1:] if m.kind == "bind" and m.source != m.target)
    return by_bubblewrap([mount._replace(source=mount.target) for mount in outer])
