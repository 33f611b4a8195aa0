"""A scripted model installs a dependency in its view. Does it land whole, and does undo undo it?"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import click

from gungnir_loop.testing import RealHost, ScriptedModel, bash, say

_INSTALLED = "the install went well"
_RUN_SECONDS = 900


class Install(NamedTuple):
    program: str
    set_up: str
    """It leaves a folder of dependencies that is large enough to lie under a mount."""
    command: str
    use: str
    """It fails without the new dependency."""


def _padded(folder: str) -> str:
    return f"mkdir {folder}/pad && (cd {folder}/pad && seq 5100 | xargs touch)"


_NPM = f"npm init -y && npm install is-even@1.0.0 && {_padded('node_modules/is-even')}"
_UV = "uv init -q --bare --python python && uv sync -q"
_VENV = f"python -m venv .venv && {_padded('.venv')}"
_REQUIRE, _IMPORT = "node -e 'require(\"ms\")'", ".venv/bin/python -c 'import six'"
INSTALLS = {
    "npm install": Install("npm", _NPM, "npm install ms@2.1.3", _REQUIRE),
    "npm ci": Install("npm", _NPM, "npm install --package-lock-only ms@2.1.3 && npm ci", _REQUIRE),
    "pip": Install("python", _VENV, ".venv/bin/pip install six", _IMPORT),
    "uv add": Install("uv", f"{_UV} && {_padded('.venv')}", "uv add six", _IMPORT),
    "uv venv": Install("uv", _VENV, "uv venv --clear && uv pip install six", _IMPORT),
}


def try_installs() -> bool:
    is_sound = True
    for name, install in INSTALLS.items():
        if shutil.which(install.program) is None:
            click.echo(f"skip  {name:<24} needs {install.program}")
            continue
        # Not in /tmp, which the sandbox replaces.
        with tempfile.TemporaryDirectory(dir="/var/tmp", prefix="gungnir-trial-") as folder:
            fault = _try(install, Path(folder))
        click.echo(f"{'FAIL' if fault else 'pass'}  {name:<24} {fault or ''}")
        is_sound = is_sound and not fault
    return is_sound


def _try(install: Install, folder: Path) -> str | None:
    def succeeds(command: str) -> bool:
        ran = subprocess.run(["bash", "-c", command], cwd=host.workspace, capture_output=True)
        return ran.returncode == 0

    with ScriptedModel() as model:
        host = RealHost(folder, model)
        del host.env["DSH_PERMISSION_MODE"]
        if not succeeds(install.set_up) or succeeds(install.use):
            return "the project could not be set up"
        command = bash(f"{install.command} && echo {_INSTALLED}", timeoutMs=600_000)
        model.script(command, say("Done."))
        gungnir = [sys.executable, "-P", "-m", "gungnir_loop"]
        ran = host.run([*gungnir, "run", "--json", "Add it", "--check", install.use], _RUN_SECONDS)
        news = model.requests[1].news if model.requests[1:] else ran.stderr
    if _INSTALLED not in news:
        return f"the model's command failed: {news[-600:]}"
    if ran.returncode != 0:
        return str(json.loads(ran.stdout)["reason"])
    if not succeeds(install.use):
        return "the dependency has not landed"
    if host.run([*gungnir, "undo"]).returncode != 0 or succeeds(install.use):
        return "undo has left the dependency"
    return None
