"""A user's home and workspace where a sandbox can see them, which is anywhere but in /tmp."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

import anyio
import pytest

from gungnir_loop import check
from gungnir_loop.contract.model import Grants
from gungnir_loop.place import Place
from gungnir_loop.sandbox import bubblewrap
from gungnir_loop.sandbox.executor import Executor

_TOOL_SETTINGS = ("XDG_", "GO", "CARGO_", "UV_", "POETRY_", "MAVEN_", "GRADLE_", "DSH_", "NPM_")


def pytest_terminal_summary(terminalreporter):
    if advice := bubblewrap.advice(os.environ):
        terminalreporter.write_line(f"The tests of the sandbox did not run: {advice}.", yellow=True)


@pytest.fixture
def visible_path():
    """Like `tmp_path`. The test is skipped where there is no sandbox."""
    if trouble := bubblewrap.trouble_with(bubblewrap.find_program("bwrap", os.environ)):
        pytest.skip(f"needs bubblewrap: {trouble}")
    with tempfile.TemporaryDirectory(dir="/var/tmp", prefix="gungnir-test-") as folder:
        yield Path(folder).resolve()


@pytest.fixture
def user(visible_path):
    return User(visible_path)


class User:
    def __init__(self, folder):
        self.folder = folder
        self.home = folder / "user"
        self.gungnir_home = folder / "our home é"
        self.workspace = folder / "workspace"
        self.home.mkdir()
        self.workspace.mkdir()
        self.env = {
            name: value
            for name, value in os.environ.items()
            if name != "CI" and not name.upper().startswith(_TOOL_SETTINGS)
        } | {
            "HOME": str(self.home),
            "DSH_HOME": str(self.gungnir_home),
            "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")),
        }

    def confined(self, command, writable=(), timeout=200):
        grants = Grants(tuple(writable))
        executor = Executor.local(Place(self.workspace, self.gungnir_home, self.env), grants)
        return anyio.run(executor.run, command, timeout)

    def check(self, contract):
        return self.judge(contract).checks

    def judge(self, contract):
        """`gungnir check` with a contract's text."""
        if re.search(
            "^(junit|tests) =", contract, re.MULTILINE
        ):  # its baseline is taken on the last commit
            self.unconfined(
                "git init -q; git add -A; git -c user.name=a -c user.email=a commit -qma"
            )
        file = self.folder / "contract.toml"
        file.write_text(contract, encoding="utf-8")
        return check(contract=file, cwd=self.workspace, env=self.env)

    def unconfined(self, command, cwd=None):
        ran = subprocess.run(
            ["bash", "-c", command],
            cwd=cwd or self.workspace,
            env=self.env,
            capture_output=True,
            text=True,
        )
        assert ran.returncode == 0, ran.stdout + ran.stderr
        return ran.stdout

    def files_at_home(self):
        found = (path for path in self.home.rglob("*") if path.is_file())
        return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in found}
