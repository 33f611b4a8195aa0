"""A folder in which a command is run once, as the judge runs it but with no sandbox."""

import functools
import os
import subprocess

import anyio
import pytest
from support.projects import path_with_runners
from support.proving import put

from gungnir_loop.checks import CheckContext, CommandResult
from gungnir_loop.suites.execution import run_suite
from gungnir_loop.suites.frameworks.built_in import BUILT_IN


class Folder:
    def __init__(self, path):
        self.root, self.scratch = path / "my work é", path / "scratch"
        self.root.mkdir()
        self.scratch.mkdir()
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(("PYTEST_", "PYTHON"))}
        self.env["PATH"] = path_with_runners()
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

    def run(self, command, report=None, **options):
        return self.run_with_output(command, report, **options).suite

    def run_with_output(self, command, report=None, **options):
        async def shell(script, _):
            return self.shell(script)

        async def read(path):
            return (self.root / path).read_bytes()

        def stamp(path):
            return (self.root / path).stat().st_mtime_ns if (self.root / path).exists() else None

        context = CheckContext(
            answer="", read=read, stamp=stamp, shell=shell, root=self.root, scratch=self.scratch
        )
        settings = {"tests": command, "timeout": 600, "report": report}
        ran = anyio.run(functools.partial(run_suite, settings, context, BUILT_IN, **options))
        print(ran.command.output)
        return ran
