"""What one run of a command shows, with each real runner: selection, going on, and counts."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import anyio
import pytest
from support.projects import LANGUAGES, NODE_MODULES
from support.proving import put
from support.trees import EVERYTHING

from gungnir_loop.checks import CheckContext, CommandResult
from gungnir_loop.suites.frameworks.built_in import BUILT_IN
from gungnir_loop.suites.running import run_suite

ZERO, SUM, TWO = ("zero", 1, 0, 1), ("sum", 1, 2, 3), ("two", 2, 0, 2)
slow = pytest.mark.skipif(not EVERYTHING, reason="set GUNGNIR_TEST_ALL=1")


class Folder:
    def __init__(self, path):
        self.root, self.scratch = path / "my work é", path / "scratch"
        self.root.mkdir()
        self.scratch.mkdir()
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(("PYTEST_", "PYTHON"))}
        newest = os.environ.get("GUNGNIR_TEST_PATH", "")
        tools = [newest, Path(sys.executable).parent, NODE_MODULES / ".bin", self.env["PATH"]]
        self.env["PATH"] = ":".join(map(str, filter(None, tools)))
        self.env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "npm_config_update_notifier": "false"}

    def needs(self, *programs):
        for program in programs:
            if self.shell(f"command -v {program}").exit_code:
                pytest.skip(f"needs {program}")

    def put(self, files):
        put(self.root, files)

    def shell(self, command):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        ran = subprocess.run(
            ["bash", "-c", command], cwd=self.root, env=self.env, stdin=subprocess.DEVNULL, **pipes
        )
        return CommandResult(ran.returncode, ran.stdout)

    def run(self, command, **options):
        async def shell(script, _):
            return self.shell(script)

        async def read(path):
            return (self.root / path).read_bytes()

        def stamp(path):
            return (self.root / path).stat().st_mtime_ns if (self.root / path).exists() else None

        context = CheckContext(
            answer="", read=read, stamp=stamp, shell=shell, root=self.root, scratch=self.scratch
        )
        settings = {"tests": command, "timeout": 600}
        ran = anyio.run(functools.partial(run_suite, settings, context, BUILT_IN, **options))
        print(ran.command.output)
        return ran.suite


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


def runners(*quick):
    names = [name for name in LANGUAGES if name != "junit"]
    return [pytest.param(name, marks=() if name in quick else slow) for name in names]


def calculator(folder, runner):
    it = LANGUAGES[runner]
    folder.needs(*it.programs)
    folder.put(it.manifest | it.code("a - b") | it.tests(ZERO, SUM) | it.tests(TWO, file="more"))
    return it, getattr(it, "script", it.command)


@pytest.mark.parametrize("runner", runners("pytest", "unittest", "node", "mocha"))
def test_a_run_can_be_narrowed_and_made_to_go_on(folder, runner):
    it, command = calculator(folder, runner)
    failing, other = it.id_of("sum"), it.id_of("two", "more")

    whole = folder.run(f"{command} && exit 7")
    [start] = whole.starts
    assert (start.runner, len(start.tests), start.finished) == (runner, 3, True)
    assert start.total == (None if runner == "go" else 3)
    assert whole.exit_code not in (0, 7)
    assert not (whole.is_selected or whole.went_on or whole.unreliable or whole.not_run)

    narrowed = folder.run(command, only=[other])
    assert narrowed.outcomes == {other: "pass", "": "pass"}
    assert (narrowed.is_selected, narrowed.unreliable) == (True, "")
    nothing = folder.run(command, only=["elsewhere/test_x.py::test_y"])
    assert (nothing.outcomes, nothing.unreliable) == ({"": "pass"}, "")

    forgiven = folder.run(f"{command} && exit 7", forgive=[failing])
    assert (forgiven.failing, forgiven.exit_code, forgiven.went_on) == ([failing, ""], 7, True)
    unforgiven = folder.run(command, forgive=[other])
    assert (unforgiven.failing, unforgiven.exit_code, unforgiven.went_on) == ([failing], 1, False)


@pytest.mark.parametrize("runner", ["pytest", "unittest"])
def test_python_loads_no_other_file_and_names_its_modules_and_what_it_never_ran(folder, runner):
    it, command = calculator(folder, runner)
    loaded = folder.run(command, only=[it.id_of("zero")]).loaded
    assert loaded["calc"] == str(folder.root / "calc.py")
    assert "test_calc" in loaded
    assert not {"test_more", "json"} & loaded.keys()

    folder.put(it.code("__import__('os')._exit(0)"))
    run = folder.run(command)
    assert (len(run.failing), len(run.not_run), run.starts[0].finished) == (1, 2, False)


def test_a_coverage_floor_fails_a_forgiving_run_and_no_narrowed_one(folder):
    pytest.importorskip("pytest_cov")
    it, command = calculator(folder, "pytest")
    folder.put({"unused.py": "x = 1\n"})
    command += " -p pytest_cov --cov=. --cov-fail-under=100"
    assert folder.run(command, forgive=[it.id_of("sum")]).exit_code == 1
    command += " && coverage report --fail-under=100"
    assert folder.run(command, only=[it.id_of("zero")]).exit_code == 0
