"""A run as JUnit XML: a case for each check, one for the outcome, and each test of a suite."""

import io
from pathlib import Path

import attrs
from junitparser import Error, Failure, JUnitXml, Skipped, TestCase, TestSuite

from gungnir_loop.checks import ComparedTest, Status
from gungnir_loop.errors import GungnirError
from gungnir_loop.judge.secrecy import with_masked_ids
from gungnir_loop.masking import Secrets
from gungnir_loop.report.output import plain, save
from gungnir_loop.results import Outcome, RunResult, StopCondition, Verdict

_UNFINISHED = RunResult(
    outcome=Outcome.ERROR,
    stop_condition=StopCondition.ABORT,
    reason="the run did not finish: it could not start, it is still running, or it was killed",
)
_PASSING = (Status.PASS, Outcome.PROVEN, Outcome.UNBROKEN, Outcome.COMPLETED)
_MARKS = {Status.FAIL: Failure, Outcome.UNPROVEN: Failure, Status.OPEN: Skipped}


def begin_junit(path: Path) -> None:
    """Write a file that says that the run did not finish.

    This shows that `path` can be written, and keeps an earlier green file from outliving a kill.
    """
    save(path, to_junit(_UNFINISHED))


def finish_junit(path: Path, result: RunResult) -> None:
    """Write the result of a run that has ended."""
    save(path, to_junit(result), fault=GungnirError)


def fail_junit(path: Path, cause: str) -> None:
    """Write the error that kept the work from being judged."""
    finish_junit(path, attrs.evolve(_UNFINISHED, reason=Secrets.here().masked(cause)))


def to_junit(result: RunResult) -> bytes:
    """Return a result as JUnit XML."""
    suite = TestSuite("gungnir")
    facts = {"session": result.session, "stop_condition": result.stop_condition}
    for name, value in (facts | result.usage.to_json()).items():
        if value is not None:
            suite.add_property(name, plain(str(value)))
    for check in result.checks:
        case = _case("gungnir.checks", check.name, check.status, check.summary, check.output)
        case.time = check.seconds
        suite.add_testcase(case)
    # A limit, a stall or a signal can end a run in which no check failed.
    case = _case("gungnir.run", "outcome", result.outcome, result.reason, result.answer)
    case.time = round(max(result.usage.seconds - sum(c.seconds for c in result.checks), 0), 3)
    suite.add_testcase(case)
    report = JUnitXml()
    report.add_testsuite(suite)
    secrets = Secrets.here()
    for check in result.checks:
        if check.tests:
            report.add_testsuite(_suite_of(with_masked_ids(check, secrets)))
    report.update_statistics()  # type: ignore[no-untyped-call]
    content = io.BytesIO()
    report.write(content)
    return content.getvalue()


def _suite_of(check: Verdict) -> TestSuite:
    suite = TestSuite(plain(f"tests: {check.name}"))
    suite.add_testcases([_test_case(check.name, test) for test in check.tests])
    return suite


def _test_case(group: str, test: ComparedTest) -> TestCase:
    """Return the case for one test of a suite.

    It fails only if the test stands in the way of the proof.
    """
    case = TestCase(plain(test.id), classname=plain(group))
    history = f"before: {test.before or 'absent'}, after: {test.after or 'absent'}"
    why = plain(f"{test.note}; {history}" if test.note else history)
    if test.note == "bent" or (test.after == "fail" and test.note not in ("excused", "flaky")):
        mark = Failure(why)
        mark.text = plain(f"{why}\n\n{test.message}".strip())
        case.result = [mark]
    elif test.after != "pass" or test.note == "altered":
        case.result = [Skipped(why)]
    elif test.note:
        case.system_out = why
    return case


def _case(group: str, name: str, status: Status | Outcome, why: str, output: str) -> TestCase:
    """Return the case for one check, or for the run's outcome."""
    case = TestCase(plain(name), classname=group)
    if status not in _PASSING:
        mark = _MARKS.get(status, Error)(plain(why), str(status))
        mark.text = plain(f"{why}\n\n{output}".strip())  # Some CI systems show only this.
        case.result = [mark]
    elif output:
        case.system_out = plain(output)
    return case
