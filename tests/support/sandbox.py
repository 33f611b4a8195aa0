"""A user's home and workspace where a sandbox can see them, which is anywhere but in /tmp."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import anyio
import pytest

from gungnir_loop import check
from gungnir_loop.contract.model import Grants
from gungnir_loop.place import Place
from gungnir_loop.sandbox import backends
from gungnir_loop.sandbox.executor import Executor
from gungnir_loop.workspace.views.mounts import has_namespaces
from trials.container import WITHOUT_NAMESPACES

_TOOL_SETTINGS = ("XDG_", "GO", "CARGO_", "UV_", "POETRY_", "MAVEN_", "GRADLE_", "DSH_", "NPM_")

# A seccomp filter answers Landlock's first call with ENOSYS, as an older kernel does.
_WITHOUT_LANDLOCK = """
import ctypes, os, struct, sys
steps = [(0x20, 0, 0, 0), (0x15, 0, 1, 444), (6, 0, 0, 0x50000 | 38), (6, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in steps))
libc = ctypes.CDLL(None)
assert libc.prctl(38, 1, 0, 0, 0) == 0
assert libc.prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code)), 0, 0) == 0
os.execvp(sys.argv[1], sys.argv[1:])
"""


def pytest_terminal_summary(terminalreporter):
    if trouble := backends.why_no_backend(os.environ):
        terminalreporter.write_line(
            f"The tests of the sandbox did not run: {trouble}.", yellow=True
        )


def has_bubblewrap():
    backend = backends.find_backend(os.environ)
    return backend is not None and backend.has_mounts


needs_bubblewrap = pytest.mark.skipif(not has_bubblewrap(), reason="needs a working bubblewrap")
needs_mounts = pytest.mark.skipif(not has_namespaces(), reason="needs a mounted view")


def require_landlock():
    if backends.find_backend({"PATH": ""}) is None:
        pytest.skip("needs Landlock")


def use_landlock(monkeypatch):
    """Makes this process find no bubblewrap."""
    require_landlock()
    candidates = backends._candidates
    monkeypatch.setattr(backends, "_candidates", lambda *given: candidates(*given)[-1:])


def without_any_sandbox():
    """The words that run a command with no namespace, on a kernel that seems to lack Landlock."""
    return [*without_namespaces(), sys.executable, "-c", _WITHOUT_LANDLOCK]


def without_namespaces():
    """The words that run a command as a container does: unprivileged, and with no namespace."""
    require_landlock()
    if not has_namespaces():
        return []
    if not shutil.which("setpriv") or subprocess.run([*WITHOUT_NAMESPACES, "true"]).returncode:
        pytest.skip("needs unshare and setpriv")
    return list(WITHOUT_NAMESPACES)


@pytest.fixture
def visible_path():
    """Like `tmp_path`. The test is skipped where there is no sandbox."""
    if trouble := backends.why_no_backend(os.environ):
        pytest.skip(trouble)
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
