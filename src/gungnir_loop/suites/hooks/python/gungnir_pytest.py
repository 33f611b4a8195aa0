"""A pytest plugin that reports each test, and lets every test run. PYTEST_DONT_REWRITE"""

from __future__ import annotations

import fnmatch
import importlib
import os
from typing import Any

import pytest

_others = [name for name in os.environ.pop("PYTEST_PLUGINS", "").split(",") if name != __name__]
if any(_others):
    os.environ["PYTEST_PLUGINS"] = ",".join(_others)
_scratch = os.path.dirname(os.path.dirname(__file__))
_report = importlib.import_module("gungnir_report").Report.claim("pytest")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: Any) -> None:
    if _report is not None:
        config.option.maxfail = 0
        config.option.stepwise = False
        config.option.continue_on_collection_errors = True
        # An empty cache leaves nothing in the project, and gives `--last-failed` every test.
        config._inicache["cache_dir"] = os.path.join(_scratch, "pytest-cache")
        config.pluginmanager.register(_Recorder(config))


class _Recorder:
    def __init__(self, config: Any) -> None:
        self._rootdir = str(getattr(config, "rootpath", None) or config.rootdir)
        patterns = [each for each in config.getini("python_files") if each != "*.py"]
        self._test_files = patterns or ["test*.py", "*_test.py", "*/tests/*"]
        self._files: dict[str, tuple[str, bool]] = {}
        self._outcomes: dict[str, tuple[str, str]] = {}

    def pytest_plugin_registered(self, plugin: Any) -> None:
        file = getattr(plugin, "__file__", None)
        if isinstance(file, str) and os.path.basename(file) == "conftest.py":
            _report.add(file, "support", file=file)

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            test, place = self._place(report.nodeid)
            covers = test + ("::" if "." in os.path.basename(test) else "/")
            covers = "" if test == "." else covers
            _report.add(test, "fail", _message(report), covers=covers, **place)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        _report.add(self._place(nodeid)[0], "started")

    def pytest_runtest_logreport(self, report: Any) -> None:
        nodeid = report.nodeid
        if report.outcome == "rerun":
            return
        if self._outcomes.get(nodeid, ("",))[0] != "fail":
            if report.failed:
                self._outcomes[nodeid] = "fail", _message(report)
            elif report.skipped or report.when == "call":
                self._outcomes[nodeid] = "skip" if report.skipped else "pass", ""
        if report.when not in ("setup", "call") and nodeid in self._outcomes:
            test, place = self._place(nodeid)
            _report.add(test, *self._outcomes.pop(nodeid), **place)

    def _place(self, nodeid: str) -> tuple[str, dict[str, str]]:
        """Its id from the workspace's root, which no change of settings can move, and its file."""
        path, separator, name = nodeid.partition("::")
        if path not in self._files:
            file = _report.relative(os.path.join(self._rootdir, path))
            names = (file, os.path.basename(file))
            holds_code = file.endswith((".py", ".pyi", ".pyx")) and not any(
                fnmatch.filter(names, pattern) for pattern in self._test_files
            )
            self._files[path] = file, holds_code
        file, holds_code = self._files[path]
        test = (file or path) + separator + name
        if holds_code:
            last_name = name.partition("[")[0].replace("::", ".").rpartition(".")[2]
            return test, {"file": file, "embedded": f"{file}::{last_name}"}
        return test, {"file": file}


def _message(report: Any) -> str:
    lines = str(report.longrepr).splitlines()
    telling = [line for line in lines if line.startswith(("E ", "> "))]
    return "\n".join(
        [*telling, lines[-1]] if telling and lines[-1] not in telling else telling or lines[-20:]
    )
