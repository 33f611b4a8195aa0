"""The tests of how runners are read, with the pinned releases and with each registry's newest."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import click

_ROOT = Path(__file__).parents[1]
_READING = ("tests/suites/test_execution.py", "tests/suites/test_workspaces.py")
# No release of these runners is pinned, so their verdicts are tried with the newest.
_VERDICTS = (
    "tests/suites/test_runner_table.py",
    "tests/judge/proof/test_runner_table_verdicts.py",
    "tests/judge/proof/test_every_runner.py",
    "tests/judge/proof/test_other_projects.py",
    *("-k", "nextest or bun or deno or playwright or ctest or bats or runner_table or testmon"),
)
# By the program that installs them. Each may use the ones before it.
_INSTALLERS = {
    "micromamba": "micromamba create -qy -p ./conda -c conda-forge "
    "python nodejs go-nocgo rust cargo-nextest cmake bats-core maven gradle",
    "python": "python -m venv venv && "
    "venv/bin/pip install -q pytest pytest-cov pytest-rerunfailures pytest-testmon pytest-xdist",
    "npm": "npm install -s --prefix . jest vitest mocha turbo nx pnpm c8 nyc "
    "bun deno @playwright/test",
}
_PROGRAM_FOLDERS = ("venv/bin", "node_modules/.bin", "conda/bin")
_VERSIONS = (
    *(f"{name} --version" for name in ("python", "pytest", "node", "jest", "vitest", "mocha")),
    *(f"{name} --version" for name in ("turbo", "pnpm", "cargo", "mvn")),
    *(f"{name} --version" for name in ("cargo-nextest", "bun", "deno", "playwright", "ctest")),
    "bats --version",
    *("go version", "nx --version | grep Global", "gradle --version | grep ^Gradle"),
)


def try_releases() -> bool:
    pinned = f"{_ROOT / 'node_modules' / '.bin'}:{os.environ['PATH']}"
    passes = [_passes("pinned", _READING)]
    _show_versions(pinned)
    with tempfile.TemporaryDirectory(dir="/var/tmp", prefix="gungnir-trial-") as folder:
        newest = ":".join(f"{folder}/{each}" for each in _PROGRAM_FOLDERS)
        path = f"{newest}:{pinned}"
        for program, command in _INSTALLERS.items():
            if shutil.which(program, path=path) is None:
                click.echo(f"skip  newest: `{command}` needs {program}")
            elif (ran := _shell(command, folder, PATH=path)).returncode:
                raise click.ClickException(f"`{command}` failed:\n{ran.stdout}")
        found = {"GUNGNIR_TEST_PATH": newest, "NODE_PATH": f"{folder}/node_modules"}
        passes += [_passes("newest", _READING, **found), _passes("verdicts", _VERDICTS, **found)]
        _show_versions(path)
    return all(passes)


def _passes(title: str, tests: Sequence[str], **variables: str) -> bool:
    pytest = shlex.join([sys.executable, "-m", "pytest", "-q", "--tb=short", *tests])
    ran = _shell(pytest, _ROOT, GUNGNIR_TEST_ALL="1", **variables)
    click.echo(f"{'FAIL' if ran.returncode else 'pass'}  {title:<24} {ran.stdout.splitlines()[-1]}")
    if ran.returncode:
        click.echo(ran.stdout)
    return ran.returncode == 0


def _show_versions(path: str) -> None:
    for command in _VERSIONS:
        version = _shell(command, tempfile.gettempdir(), PATH=path)
        said = "not installed" if version.returncode else version.stdout.partition("\n")[0]
        click.echo(f"      {command.split()[0]:<24} {said}")


def _shell(command: str, folder: Path | str, **variables: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        ["bash", "-c", command],
        cwd=folder,
        env=os.environ | {"TURBO_TELEMETRY_DISABLED": "1", "DO_NOT_TRACK": "1"} | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
