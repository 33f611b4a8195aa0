"""A pytest plugin that reports each test, and lets every test run. PYTEST_DONT_REWRITE"""

from __future__ import annotations

import fnmatch
import importlib
import os
import re
from collections import Counter
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

_others = [name for name in os.environ.pop("PYTEST_PLUGINS", "").split(",") if name != __name__]
if any(_others):
    os.environ["PYTEST_PLUGINS"] = ",".join(_others)
_scratch = os.path.dirname(os.path.dirname(__file__))
_report = importlib.import_module("gungnir_report").ReportFile.claim("pytest")
if _report is not None:
    _report.total = 0  # it may be asked only for its version
_TESTS_FAILED, _NO_TESTS = 1, 5


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: Any) -> None:
    """Register the recorder, and turn off the options that stop early or leave tests out.

    For a narrowed run, also register the selector.
    """
    if _report is not None:
        config.option.maxfail = 0
        config.option.stepwise = False
        # pytest-testmon and pytest-picked leave out the tests that a change did not concern.
        vars(config.option).update({"no-testmon": True, "picked": None})
        config.option.continue_on_collection_errors = True
        # An empty cache leaves nothing in the project, and gives `--last-failed` every test.
        config._inicache["cache_dir"] = os.path.join(_scratch, "pytest-cache")
        recorder = _PytestRecorder(config)
        config.pluginmanager.register(recorder)
        has_group_ids = getattr(config.option, "dist", "") == "loadgroup"  # only xdist gives those
        if _report.only is not None and "." not in _report.only and not has_group_ids:
            config.option.dist, config.option.tx = "no", []  # xdist's workers do not load us
            config.pluginmanager.register(_Selector(recorder))
            _report.add("", "selected")


class _Selector:
    """Keeps the wanted tests, each with all its parameters, since those may differ by run."""

    def __init__(self, recorder: _PytestRecorder) -> None:
        self._recorder = recorder
        self._wanted = {_function_of(test) for test in _report.only}
        files = {test.partition("::")[0] for test in self._wanted}
        self._paths = {path for file in files for path in _path_and_parents(file)}

    def _is_wanted(self, name: str) -> bool:
        return not self._wanted.isdisjoint([name, *_path_and_parents(name.partition("::")[0])])

    def _ignores(self, path: Any) -> bool | None:
        name = _report.relative(str(path))
        is_needed = name in ("", ".") or name in self._paths or name.endswith("__init__.py")
        return None if is_needed or self._is_wanted(name) else True

    if hasattr(pytest, "version_tuple"):  # since pytest 7

        def pytest_ignore_collect(self, collection_path: Any) -> bool | None:
            return self._ignores(collection_path)
    else:

        def pytest_ignore_collect(self, path: Any) -> bool | None:  # type: ignore[misc]
            return self._ignores(path)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        place = self._recorder.place
        items[:] = [each for each in items if self._is_wanted(_function_of(place(each.nodeid)[0]))]

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: Any) -> None:
        """Clear a failure that a plugin, such as coverage, added for the tests left out."""
        may_pass = _report.goes_on or not self._recorder.failures
        if may_pass and session.exitstatus in (_TESTS_FAILED, _NO_TESTS):
            session.exitstatus = 0
            _report.add("", "forgiven")


def _function_of(test: str) -> str:
    file, separator, name = test.partition("::")
    return file + separator + re.split(r"\[| #", name)[0]


def _path_and_parents(file: str) -> list[str]:
    parts = file.split("/")
    return ["/".join(parts[: end + 1]) for end in range(len(parts))]


class _PytestRecorder:
    def __init__(self, config: Any) -> None:
        self._rootdir = str(getattr(config, "rootpath", None) or config.rootdir)
        patterns = [each for each in config.getini("python_files") if each != "*.py"]
        self._test_files = patterns or ["test*.py", "*_test.py", "*/tests/*"]
        self._files: dict[str, tuple[str, bool]] = {}
        self._outcomes: dict[str, tuple[str, str]] = {}
        self.failures: Counter[str] = Counter()
        self._reported = 0
        self._repeated = {_function_of(test) for test in _report.repeated}

    def pytest_plugin_registered(self, plugin: Any) -> None:
        file = getattr(plugin, "__file__", None)
        if isinstance(file, str) and os.path.basename(file) == "conftest.py":
            _report.add(file, "support", file=file)

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self.failures[report.nodeid] += 1
            test, place = self.place(report.nodeid)
            covers = test + ("::" if "." in os.path.basename(test) else "/")
            covers = "" if test == "." else covers
            _report.add(test, "fail", _message(report), covers=covers, **place)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        _report.total = None

    def pytest_collection_finish(self, session: Any) -> None:
        tests = [] if session.config.option.collectonly else session.items
        _report.add_all([{"id": self.place(t.nodeid)[0], "outcome": "collected"} for t in tests])

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: Any) -> None:
        """Run a test that is to be repeated in silence first, and keep any failure."""
        test = self.place(item.nodeid)[0]
        if _function_of(test) not in self._repeated:
            return
        _report.add_all([{"id": "", "outcome": "repeated"}, {"id": test, "outcome": "started"}])
        for _ in range(_report.repeats - 1):
            # With its parent next, only the test's own fixtures are torn down.
            for report in runtestprotocol(item, log=False, nextitem=item.parent):
                if report.failed:
                    self._outcomes[item.nodeid] = "fail", _message(report)
                    return

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        _report.add(self.place(nodeid)[0], "started")

    def pytest_runtest_logreport(self, report: Any) -> None:
        """Collect the outcome of each phase of a test, and report the test at its teardown.

        A failure in any phase fails the test. A try that is to be rerun is forgotten.
        """
        nodeid = report.nodeid
        if report.outcome == "rerun":
            self._outcomes.pop(nodeid, None)  # with the subtests that failed in that try
            del self.failures[nodeid]
            return
        if report.failed:
            self.failures[nodeid] += 1
        if self._outcomes.get(nodeid, ("",))[0] != "fail":
            if report.failed:
                self._outcomes[nodeid] = "fail", _message(report)
            elif report.skipped or report.when == "call":
                self._outcomes[nodeid] = "skip" if report.skipped else "pass", ""
        if report.when not in ("setup", "call") and nodeid in self._outcomes:
            test, place = self.place(nodeid)
            _report.add(test, *self._outcomes.pop(nodeid), **place)
            self._reported += 1

    def pytest_keyboard_interrupt(self) -> None:
        _report.is_cut_short = True

    def pytest_internalerror(self) -> None:
        _report.is_cut_short = True

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> Any:
        """Clear the count of failures before a plugin such as syrupy turns it into a status."""
        ended = yield
        if not ended.excinfo and session.testscollected and self._may_exit_zero(session):
            session.testsfailed = 0
            _report.add("", "forgiven")

    def _may_exit_zero(self, session: Any) -> bool:
        """Return whether only tests failed. A coverage floor adds a failure to the count."""
        return bool(_report.goes_on and 0 < session.testsfailed <= sum(self.failures.values()))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: Any) -> None:
        option = session.config.option
        _report.is_cut_short |= bool(session.shouldstop or session.shouldfail)
        # A plugin may run a test more than once.
        _report.total = 0 if option.collectonly else max(session.testscollected, self._reported)
        if self._may_exit_zero(session) and session.exitstatus == _TESTS_FAILED:  # no file loaded
            session.exitstatus = 0
            _report.add("", "forgiven")

    def place(self, nodeid: str) -> tuple[str, dict[str, str]]:
        """Return a test's id from the workspace's root, which no setting moves, and its file."""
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
    """Return the assertion that failed, its place, and a parametrized test's arguments."""
    lines = str(report.longrepr).splitlines()
    telling = [line for line in lines if line.startswith(("E ", "> "))]
    if telling and lines[-1] not in telling:
        telling.append(lines[-1])
    frames = getattr(getattr(report.longrepr, "reprtraceback", None), "reprentries", ())
    arguments = getattr(frames[0], "reprfuncargs", None) if frames else None
    if telling and arguments and report.nodeid.endswith("]"):
        telling += [f"with {name} = {value}" for name, value in arguments.args if name != "self"]
    return "\n".join(telling or lines[-20:])
