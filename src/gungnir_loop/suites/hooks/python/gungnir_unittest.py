"""Makes unittest's text runner report each test, and lets every test run."""

from __future__ import annotations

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
    return importlib.import_module("gungnir_report").Report.claim("unittest")


def join(unittest: Any) -> None:
    run, parse = unittest.TextTestRunner.run, unittest.TestProgram.parseArgs
    load = unittest.TestLoader.loadTestsFromName
    running: list[object] = []

    def load_and_name(self: Any, name: str, *args: Any, **options: Any) -> Any:
        """unittest names what it cannot load by its last part alone."""
        suite = load(self, name, *args, **options)
        for test in getattr(suite, "_tests", ()):
            if type(test).__name__ == "_FailedTest":
                test.asked_for = name
        return suite

    def claim_and_parse(self: Any, argv: Any) -> None:
        _claim()  # before the tests load, since that may end the process
        parse(self, argv)

    def run_and_report(self: Any, suite: Any) -> Any:
        if running or _claim() is None:
            return run(self, suite)
        make_result, self.failfast = self._makeResult, False
        self._makeResult = lambda: _Recorder(_claim()).attached_to(make_result())
        running.append(self)
        try:
            return run(self, suite)
        finally:
            running.pop()
            del self._makeResult

    unittest.TextTestRunner.run, unittest.TestProgram.parseArgs = run_and_report, claim_and_parse
    unittest.TestLoader.loadTestsFromName = load_and_name


class _Recorder:
    def __init__(self, report: Any) -> None:
        self._report = report
        self._current: Any = None
        self._outcome = "skip", ""

    def attached_to(self, result: Any) -> Any:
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
        if not _is_yet_to_be_written(test):
            self._report.add(self._place(test)[0], "started")

    def _note(self, outcome: str, test: Any, error: Any = None) -> None:
        message = _message(error) if outcome == "fail" and error else ""
        if self._current is None and outcome == "fail":
            # Such as "setUpClass (module.Class)".
            group = re.sub(r".*\((.*)\)", r"\1", test.id())
            self._report.add(group, outcome, message, covers=group + ".")
        elif self._outcome[0] != "fail" and outcome != "skip":
            self._outcome = outcome, message

    def _stop(self, test: Any) -> None:
        name, place = self._place(test)
        if not _is_yet_to_be_written(test):
            self._report.add(name, *self._outcome, **place)
        self._current = None

    def _place(self, test: Any) -> tuple[str, dict[str, str]]:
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


def _is_yet_to_be_written(test: Any) -> bool:
    if not hasattr(test, "asked_for"):
        return False
    error = test._exception
    missing = re.findall(r"No module named '(.+)'", str(error))
    return isinstance(error, AttributeError) or any(map(test.asked_for.startswith, missing))


def _message(error: Any) -> str:
    frames = [each for each in traceback.extract_tb(error[2]) if "/unittest/" not in each.filename]
    lines = traceback.format_list(frames[-1:]) + traceback.format_exception_only(*error[:2])
    return "".join(lines).strip()
