"""A build of the host other than the one that came with Gungnir, as `--dsh PATH` names it."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from gungnir_loop.errors import UsageError
from gungnir_loop.text import one_line

_VERSION = re.compile(r"^\d+\.\d+\.\d+(?:[-+][\w.+-]+)?$", re.MULTILINE)
_VERSION_SECONDS = 60
_SCRIPT_SUFFIXES = (".js", ".mjs", ".cjs")


class HostBuild(NamedTuple):
    command: tuple[str, ...]
    version: str


def find_build(name: str) -> HostBuild:
    """Find the host that is a program, a script for Node or a name on the PATH; ask its version."""
    path = Path(name).absolute()
    if program := shutil.which(name):
        command: tuple[str, ...] = (str(Path(program).absolute()),)
    elif path.is_file() and path.suffix in _SCRIPT_SUFFIXES:
        command = ("node", str(path))
    else:
        raise UsageError(f"--dsh: {name} is neither a program nor a script for Node")
    return HostBuild(command, _ask_version(command))


def _ask_version(command: tuple[str, ...]) -> str:
    """Run a build of the host with `--version` in a scratch home, and return its version.

    Raises `UsageError` if it cannot be run or gives no version.
    """
    with tempfile.TemporaryDirectory(prefix="gungnir-") as home:
        try:
            asked = subprocess.run(
                [*command, "--version"],
                cwd=home,
                env=os.environ | {"DSH_HOME": home, "DSH_TELEMETRY_DISABLED": "1"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                timeout=_VERSION_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise UsageError(f"--dsh: {command[-1]} cannot be run: {error}") from error
    if asked.returncode == 0 and (version := _VERSION.search(asked.stdout)):
        return version[0]
    said = one_line(asked.stdout + asked.stderr, 400) or "nothing"
    raise UsageError(f"--dsh: {command[-1]} gives no version of the host; --version prints {said}")
