"""The tests of how runners are read, with the pinned releases and with each registry's newest."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import click

_ROOT = Path(__file__).parents[1]
_TESTS = ("tests/suites/test_running.py", "tests/suites/test_workspaces.py")
# By the program that installs them. Each may use the ones before it.
_INSTALLERS = {
    "micromamba": "micromamba create -qy -p ./conda -c conda-forge "
    "python nodejs go-nocgo rust maven gradle",
    "python": "python -m venv venv && "
    "venv/bin/pip install -q pytest pytest-cov pytest-rerunfailures pytest-xdist",
    "npm": "npm install -s --prefix . jest vitest mocha turbo nx pnpm c8 nyc",
}
_PROGRAM_FOLDERS = ("venv/bin", "node_modules/.bin", "conda/bin")
_VERSIONS = (
    *(f"{name} --version" for name in ("python", "pytest", "node", "jest", "vitest", "mocha")),
    *(f"{name} --version" for name in ("turbo", "pnpm", "cargo", "mvn")),
    *("go version", "nx --version | grep Global", "gradle --version | grep ^Gradle"),
)


def try_releases() -> bool:
    pinned = f"{_ROOT / 'node_modules' / '.bin'}:{os.environ['PATH']}"
    is_sound = _passes("pinned", "", pinned)
    with tempfile.TemporaryDirectory(dir="/var/tmp", prefix="gungnir-trial-") as folder:
        newest = ":".join(f"{folder}/{each}" for each in _PROGRAM_FOLDERS)
        path = f"{newest}:{pinned}"
        for program, command in _INSTALLERS.items():
            if shutil.which(program, path=path) is None:
                click.echo(f"skip  newest: `{command}` needs {program}")
            elif (ran := _shell(command, folder, PATH=path)).returncode:
                raise click.ClickException(f"`{command}` failed:\n{ran.stdout}")
        return _passes("newest", newest, path) and is_sound


def _passes(which: str, programs: str, path: str) -> bool:
    pytest = shlex.join([sys.executable, "-m", "pytest", "-q", "--tb=short", *_TESTS])
    ran = _shell(pytest, _ROOT, GUNGNIR_TEST_ALL="1", GUNGNIR_TEST_PATH=programs)
    lines = ran.stdout.splitlines()
    click.echo(f"{'FAIL' if ran.returncode else 'pass'}  {which:<24} {lines[-1]}")
    for command in _VERSIONS:
        version = _shell(command, tempfile.gettempdir(), PATH=path)
        said = "not installed" if version.returncode else version.stdout.partition("\n")[0]
        click.echo(f"      {command.split()[0]:<24} {said}")
    if ran.returncode:
        click.echo(ran.stdout)
    return ran.returncode == 0


def _shell(command: str, folder: Path | str, **variables: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        ["bash", "-c", command],
        cwd=folder,
        env=os.environ | {"TURBO_TELEMETRY_DISABLED": "1"} | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
