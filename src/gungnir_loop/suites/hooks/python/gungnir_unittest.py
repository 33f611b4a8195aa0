"""Makes unittest's text runner report each test, and lets every test run."""

from __future__ import annotations

import copy
import fnmatch
import functools
import importlib
import os
import re
import sys
import traceback
from typing import Any

_OUTCOMES = {
    "addSuccess": "pass",
    "addSkip": "skip",
    "addExpectedFailure": "skip",
    "addFailure": "fail",
    "addError": "fail",
    "addUnexpectedSuccess": "fail",
}


@functools.lru_cache(maxsize=None)
def _claim() -> Any:
    return importlib.import_module("gungnir_report").ReportFile.claim("unittest")


def attach(unittest: Any) -> None:
    """Patch the module's loader and text runner, so that they select and report tests."""
    run, parse = unittest.TextTestRunner.run, unittest.TestProgram.parseArgs
    load = unittest.TestLoader.loadTestsFromName
    match_path = unittest.TestLoader._match_path
    running: list[object] = []

    def load_and_name(self: Any, name: str, *args: Any, **options: Any) -> Any:
        """Load tests, and note the whole name of what fails, which unittest shortens."""
        suite = load(self, name, *args, **options)
        for test in getattr(suite, "_tests", ()):
            if type(test).__name__ == "_FailedTest":
                test.asked_for = name
        return suite

    def match_if_wanted(self: Any, path: str, full_path: str, pattern: str) -> Any:
        is_claimed = _claim.cache_info().currsize and _claim() and not running
        modules = _wanted_modules(pattern) if is_claimed else None
        return (modules is None or path in modules) and match_path(self, path, full_path, pattern)

    def claim_and_parse(self: Any, argv: Any) -> None:
        _claim()  # before the tests load, since that may end the process
        parse(self, argv)

    def run_and_report(self: Any, suite: Any) -> Any:
        if running or _claim() is None:
            return run(self, suite)
        recorder = _UnittestRecorder(_claim())
        make_result, self.failfast = self._makeResult, False
        self._makeResult = lambda: recorder.attach_to(make_result())
        running.append(self)
        try:
            recorder.begin(suite)
            return recorder.end(run(self, suite))
        finally:
            running.pop()
            del self._makeResult

    unittest.TextTestRunner.run, unittest.TestProgram.parseArgs = run_and_report, claim_and_parse
    unittest.TestLoader.loadTestsFromName = load_and_name
    unittest.TestLoader._match_path = match_if_wanted


@functools.lru_cache(maxsize=None)
def _wanted_modules(pattern: str) -> set[str] | None:
    """Return the files to load, or None if any may bring in a wanted test, such as a doctest."""
    if _claim().only is None:
        return None
    ours = [test for test in _claim().only if not re.search(r"::| > |/", test)]
    files = [fnmatch.filter([f"{part}.py" for part in t.split(".")[:-1]], pattern) for t in ours]
    return {file for each in files for file in each} if all(files) else None


class _UnittestRecorder:
    def __init__(self, report: Any) -> None:
        self._report = report
        self._current: Any = None
        self._outcome = "skip", ""
        self._names: list[str] = []
        self._repeated = {test.partition(" #")[0] for test in report.repeated}
        self._failed_repeats: dict[str, tuple[str, str]] = {}
        self._uncounted = 0
        """Our tests less unittest's, which also counts modules that do not load."""

    def begin(self, suite: Any) -> None:
        wanted = None
        if self._report.only is not None:
            wanted = {test.partition(" #")[0] for test in self._report.only}
            self._report.add("", "selected")
        self._names = self._collect(suite, wanted)
        self._report.add_all([{"id": name, "outcome": "collected"} for name in self._names])
        self._report.is_cut_short = True

    def _collect(self, suite: Any, wanted: set[str] | None) -> list[str]:
        """Take the tests that are not wanted out of the suite, and name the others."""
        names, kept = [], []
        for test in getattr(suite, "_tests", ()):
            if not hasattr(test, "id"):
                names += self._collect(test, wanted)
            elif type(test).__name__ != "_FailedTest":
                parts = self._place(test)[0].split(".")
                groups = (".".join(parts[: end + 1]) for end in range(len(parts)))
                if wanted is not None and wanted.isdisjoint(groups):
                    continue
                names.append(".".join(parts))
                kept += self._repeats_of(test) if names[-1] in self._repeated else []
            kept.append(test)
        if (wanted is not None or self._repeated) and hasattr(suite, "_tests"):
            suite._tests = kept
        return names

    def _repeats_of(self, test: Any) -> list[Any]:
        """Return the copies of a test that run before it, and are reported as part of it."""
        self._report.add("", "repeated")
        copies = [copy.copy(test) for _ in range(self._report.repeats - 1)]
        for each in copies:
            each.is_gungnir_repeat = True
        return copies

    def end(self, result: Any) -> Any:
        """Note how the run ended, and clear the result's failures if the command must go on."""
        report = self._report
        report.is_cut_short = result.shouldStop
        report.total = (report.total or 0) + result.testsRun + self._uncounted
        if report.goes_on and not result.wasSuccessful():
            result.failures, result.errors, result.unexpectedSuccesses = [], [], []
            report.add("", "forgiven")
        if report.only is not None:
            result.testsRun = result.testsRun or 1  # or Python 3.12 exits with 5
        return result

    def attach_to(self, result: Any) -> Any:
        """Wrap the result's methods so that this recorder hears of each test, and return it."""

        def listen(method: str, listener: Any) -> None:
            original = getattr(result, method)

            def both(*args: Any) -> Any:
                listener(*args)
                return original(*args)

            setattr(result, method, both)

        listen("startTest", self._start)
        listen("stopTest", self._stop)
        listen(
            "addSubTest",
            lambda test, _, error: self._note("fail" if error else "pass", test, error),
        )
        for method, outcome in _OUTCOMES.items():
            listen(method, functools.partial(self._note, outcome))
        return result

    def _start(self, test: Any) -> None:
        self._current, self._outcome = test, ("skip", "")
        if not _is_missing_test(test):
            self._report.add(self._place(test)[0], "started")

    def _note(self, outcome: str, test: Any, error: Any = None) -> None:
        """Keep the running test's outcome, or report a class or module that failed or skipped."""
        message = _message(error) if outcome == "fail" and error else ""
        if self._current is None and outcome == "fail":
            # Such as "setUpClass (module.Class)".
            group = re.sub(r".*\((.*)\)", r"\1", test.id())
            self._report.add(group, outcome, message, covers=group + ".")
        elif self._current is None and outcome == "skip" and test.id().startswith("setUp"):
            group = re.sub(r".*\((.*)\)", r"\1.", test.id())
            for name in [each for each in self._names if each.startswith(group)]:
                self._report.add(name, outcome)
                self._uncounted += 1
        elif self._outcome[0] != "fail" and outcome != "skip":
            self._outcome = outcome, message

    def _stop(self, test: Any) -> None:
        """Report the test that has ended, and correct the count of tests.

        A repeat is not reported itself, but its failure is kept for the test that it repeats.
        """
        name, place = self._place(test)
        # Python 3.12.1 stops a skipped test that it never started.
        self._uncounted += (self._current is None) - ("covers" in place)
        if "is_gungnir_repeat" in vars(test):
            self._uncounted -= 1
            if self._outcome[0] == "fail":
                self._failed_repeats[name] = self._outcome
        elif not _is_missing_test(test):
            self._report.add(name, *self._failed_repeats.pop(name, self._outcome), **place)
        self._current = None

    def _place(self, test: Any) -> tuple[str, dict[str, str]]:
        """Return a test's id, and the fields that say where it is or which tests it covers."""
        if type(test).__name__ in ("_FailedTest", "ModuleSkipped"):
            name = getattr(test, "asked_for", test._testMethodName)
            return name, {"covers": name + "."} if type(test).__name__ == "_FailedTest" else {}
        doctest = getattr(test, "_dt_test", None)
        module = sys.modules.get(type(test).__module__)
        path = doctest.filename if doctest else getattr(module, "__file__", None)
        file = self._report.relative(path) if path else ""
        name = test.id().replace("__main__", os.path.splitext(os.path.basename(file))[0], 1)
        if file.endswith(".py") and (doctest or "test" not in file):
            return name, {"file": file, "embedded": f"{file}::{name.rpartition('.')[2]}"}
        return name, {"file": file}


def _is_missing_test(test: Any) -> bool:
    if not hasattr(test, "asked_for"):
        return False
    error = test._exception
    missing = re.findall(r"No module named '(.+)'", str(error))
    return isinstance(error, AttributeError) or any(map(test.asked_for.startswith, missing))


def _message(error: Any) -> str:
    frames = [each for each in traceback.extract_tb(error[2]) if "/unittest/" not in each.filename]
    lines = traceback.format_list(frames[-1:]) + traceback.format_exception_only(*error[:2])
    return "".join(lines).strip()
