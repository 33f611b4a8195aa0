"""The two packages without which this host's web page does not load, under any driver."""

import hashlib
import os
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from gungnir_loop.errors import GungnirError
from gungnir_loop.files import write_atomically
from gungnir_loop.host.locations import BUNDLES, host_command
from gungnir_loop.host.overlays import write_patch

PICKER = "@deepseek-ai/dsh-host-directory-picker"
CONTROLLER = "@deepseek-ai/dsh-api-workspace-controller"
PACKAGES = (PICKER, CONTROLLER)
_PICKER_RELEASE = f"{PICKER}@0.1.0-rc.8"
_PICKER_SHA256 = "e5a706555c93418c9151b4ea835512ecb0b2e4a510ca8cf5827dfdf74b5ff47b"
_SECONDS = 120


def add_missing_packages(profile: Path) -> list[str]:
    """Put the missing packages into a profile, and return their names. Raises `GungnirError`."""
    missing = [name for name in PACKAGES if not (profile / "node_modules" / name).is_dir()]
    with tempfile.TemporaryDirectory(dir=profile, prefix=".") as scratch:
        made = {PICKER: _fetch_picker, CONTROLLER: _copy_controller}
        for name, folder in [(name, made[name](Path(scratch))) for name in missing]:
            (profile / "node_modules" / name).parent.mkdir(exist_ok=True)
            folder.rename(profile / "node_modules" / name)
    return missing


def _fetch_picker(scratch: Path) -> Path:
    """Fetch the directory picker, which the host's executable lacks, from npm."""
    try:
        if shutil.which("npm") is None:
            raise GungnirError("npm is not on PATH")
        _run(["npm", "pack", "--ignore-scripts", "--silent", _PICKER_RELEASE], scratch)
        (archive,) = scratch.glob("*.tgz")
        if hashlib.sha256(archive.read_bytes()).hexdigest() != _PICKER_SHA256:
            raise GungnirError("the registry gave another file than the known one")
    except GungnirError as error:
        raise GungnirError(
            f"the web page will not load: this host lacks the npm package {_PICKER_RELEASE}, and "
            f"{error}. Unpack it as {scratch.parent / 'node_modules' / PICKER}, or mend that; "
            "then install again"
        ) from error
    with tarfile.open(archive) as packed:
        for member in packed:
            if content := packed.extractfile(member):
                write_atomically(scratch / member.name, content.read())
    return scratch / "package"


def _copy_controller(scratch: Path) -> Path:
    """Copy the controller out of the executable, where it cannot import from the profile."""
    copy, home = scratch / "controller", scratch / "home"
    row = {"id": "copy", "name": str(BUNDLES / "gungnir-probe" / "copy-package.mjs")}
    config = {"package": CONTROLLER, "target": str(copy)}
    patch = write_patch(scratch / "copy.yml", [{"insert": [row | {"config": config}]}])
    command = [*host_command(), "--profile", "headless", "--patch", str(patch)]
    try:
        _run(command, scratch, DSH_HOME=str(home), DSH_TELEMETRY_DISABLED="1")
    except GungnirError as error:
        raise GungnirError(f"the web page will not load without {CONTROLLER}: {error}") from error
    return copy


def _run(command: list[str], folder: Path, **variables: str) -> None:
    """Run a command in `folder` with added environment variables, and hide its output.

    Raises `GungnirError` if it exits with an error or takes too long.
    """
    name = Path(command[0]).name
    try:
        ran = subprocess.run(
            command,
            cwd=folder,
            env=os.environ | variables,
            input="",
            capture_output=True,
            text=True,
            timeout=_SECONDS,
        )
    except subprocess.TimeoutExpired as error:
        raise GungnirError(f"{name} took over {_SECONDS} s") from error
    if ran.returncode:
        raise GungnirError(f"{name} ended with status {ran.returncode} {ran.stderr[:200]}".strip())
