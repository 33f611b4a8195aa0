import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import gungnir_loop
from gungnir_loop.cli import main
from gungnir_loop.host.locations import BUNDLES, PATCHES
from gungnir_loop.testing import RealHost, Reply, ScriptedModel, bash, call, say, write


@pytest.fixture
def diff():
    def run(*arguments):
        return CliRunner().invoke(main, ["diff", *map(str, arguments)], catch_exceptions=False)

    return run


@pytest.fixture
def faulty_diff(tmp_path):
    """`gungnir diff` from a copy of the package, whose driver has one more line."""

    def run(line, *arguments):
        package = tmp_path / "packages" / "gungnir_loop"
        shutil.copytree(Path(gungnir_loop.__file__).parent, package)
        for folder in (BUNDLES, PATCHES):
            shutil.copytree(folder, package / folder.name, dirs_exist_ok=True)
        with (package / "bundles/gungnir-loop/agents/agent.js").open("a") as source:
            source.write(f"\n{line}\n")
        command = [sys.executable, "-P", "-m", "gungnir_loop", "diff", *map(str, arguments)]
        env = {**os.environ, "PYTHONPATH": str(package.parent)}
        return subprocess.run(command, env=env, capture_output=True, text=True)

    return run


@pytest.fixture(scope="session")
def real_logs(tmp_path_factory):
    """One task under each driver, in different folders, with a retry, jobs and parallel reads."""
    for _ in range(3):
        logs = record_both(tmp_path_factory)
        # The host's process id is part of a long result, and its length moves the cut in that.
        ids = [re.search(r"dsh-subprocess-(\d+)-", json.dumps(log.events))[1] for log in logs]
        if len(ids[0]) == len(ids[1]):
            return logs
    pytest.fail("the two hosts' process ids differed in length three times")


def record_both(tmp_path_factory):
    logs = []
    for driver, folder in ("stock", "one"), ("gungnir", "the other é"):
        reads = call("read", file_path="a.txt") + call("read", file_path="a.txt", limit=1)
        steps = [
            Reply(status=500),
            write("a.txt", "alpha\n"),
            reads + call("read", file_path="b.txt") + bash("pwd") + bash("seq 100000"),
            say("Done"),
        ]
        with ScriptedModel(*steps) as model:
            root = tmp_path_factory.mktemp(driver) / folder
            host = RealHost(root, model)
            host.env["TMPDIR"] = str(tmp_path_factory.getbasetemp())
            task = "Close ticket 123e4567-e89b-42d3-a456-426614174000"
            assert host.headless(task, driver=driver).returncode == 0
        logs += host.logs()
    return logs


@pytest.fixture(scope="session")
def save():
    def write_log(path, header, events):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(json.dumps(line) + "\n" for line in [header, *events]))
        return path

    return write_log
