"""The `run` check: a command's exit status, and its JUnit report if it names one."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

import attrs
from anyio import to_thread

from gungnir_loop.checks import CheckContext, CheckKind, CommandResult, Result, Settings, Status
from gungnir_loop.contract.durations import format_duration, parse_duration
from gungnir_loop.contract.model import Check
from gungnir_loop.contract.patterns import parse_path
from gungnir_loop.contract.tables import parse_setting
from gungnir_loop.sandbox import denials
from gungnir_loop.suites.junit_reports import JUnitCase, read_reports, report_stamps
from gungnir_loop.suites.output.excerpts import condensed, plain
from gungnir_loop.suites.output.failures import Failure, assertion_in, failures_in
from gungnir_loop.suites.suite_run import family_of
from gungnir_loop.text import counted, one_line

LEAST_TESTS = "least_tests"
"""A JUnit check's baseline. Among its settings too, where a plan sets it a floor."""
_UNLOADED = "unloaded"
_LISTED, _FAILING = "listed", "failing"
"""The names of the tests that ran at the start, and of those among them that failed."""
# A report lists a failing hook like a test, and no longer once it is mended.
_HOOK = re.compile(
    r'" hook\b|^\(un[a-z ]+\)$|^(classMethod|TestMain|(setUp|tearDown)(Class|Module))$'
)
_ASSERTION = re.compile(r"^(?:.*\bAssertion|FAIL(?:ED)?\b).*", re.MULTILINE)
_SHELL_TROUBLE = {126: "the command cannot be executed", 127: "the command was not found"}


class Command(CheckKind):
    key = "run"
    options: ClassVar[Mapping[str, type]] = {"exit": int, "timeout": str, "junit": str}

    def prepare(self, settings: Settings, folder: Path) -> Settings:
        if not 0 <= settings.get("exit", 0) <= 255:
            raise ValueError("exit: must be from 0 to 255")
        if "junit" in settings:
            parse_setting("junit", parse_path, settings["junit"])
        timeout = parse_setting("timeout", parse_duration, settings.get("timeout", "10m"))
        return {"exit": 0, **settings, "timeout": timeout}

    def describe(self, settings: Settings) -> str:
        return f"`{settings['run']}`" + (f" exits {settings['exit']}" if settings["exit"] else "")

    async def baseline(self, settings: Settings, context: CheckContext) -> Settings:
        if "junit" not in settings:
            return {}
        stale = await report_stamps(settings["junit"], context)
        await context.shell(settings["run"], settings["timeout"])
        try:
            cases = await read_reports(settings["junit"], stale, context)
        except ValueError:
            return {}
        listed = _names_run(cases)
        floor = {
            LEAST_TESTS: max(len(listed), settings.get(LEAST_TESTS, 0)),
            _LISTED: listed,
            _FAILING: _names_run([case for case in cases if case.outcome == "fail"]),
        }
        unloaded = [case.name or case.classname for case in cases if case.is_load_error]
        return {**floor, _UNLOADED: unloaded} if unloaded else floor

    def warnings(self, settings: Settings) -> Sequence[str]:
        if not settings.get(_UNLOADED):
            return ()
        names = one_line(", ".join(settings[_UNLOADED]), 200)
        return [
            f"{names} did not load, so only {counted(settings[LEAST_TESTS], 'test')} could be "
            "counted, and a test that is removed may go unseen"
        ]

    async def run(self, settings: Settings, context: CheckContext) -> Result:
        from gungnir_loop.judge.wrong_files import run_watched  # The kinds load at every start.

        report = settings.get("junit")
        stale = await report_stamps(report, context) if report else {}
        ran = await run_watched(settings["run"], settings["timeout"], context)
        if ran.trouble is not None:
            return Result(Status.INCONCLUSIVE, ran.trouble)
        result = await to_thread.run_sync(_by_exit, settings, ran, abandon_on_cancel=True)
        if not report or ran.timed_out or result.status is Status.INCONCLUSIVE:
            return result
        try:
            cases = await read_reports(report, stale, context)
        except ValueError as error:
            return attrs.evolve(result, status=Status.FAIL, summary=f"{result.summary}, {error}")
        return _with_report(result, cases, settings)


def _by_exit(settings: Settings, ran: CommandResult) -> Result:
    """Judge a command by its exit status.

    A failure that only the sandbox or the shell explains is inconclusive.
    """
    output = condensed(ran.output)
    if ran.timed_out:
        late = f"timed out after {format_duration(settings['timeout'])}"
        return Result(Status.FAIL, late, output)
    summary = "killed by a signal" if ran.exit_code is None else f"exit {ran.exit_code}"
    if ran.exit_code == settings["exit"]:
        return Result(Status.PASS, summary, output)
    failures = failures_in(plain(ran.output))
    if ran.denied and not _fails_anyway(failures, output):
        return Result(Status.INCONCLUSIVE, denials.explain(ran.output), output)
    if ran.exit_code in _SHELL_TROUBLE and not failures:
        return Result(Status.INCONCLUSIVE, _SHELL_TROUBLE[ran.exit_code], output)
    warnings = [denials.explain(ran.output)] if ran.denied else []
    return Result(Status.FAIL, summary, output, warnings=warnings, failures=len(failures))


def _fails_anyway(failures: Sequence[Failure], output: str) -> bool:
    """Tell whether some failure is not the sandbox's doing, so the model can mend it."""
    assertions = [each.assertion for each in failures if each.assertion]
    assertions = assertions or _ASSERTION.findall(output)
    return any(not denials.denied_paths(text) for text in assertions)


def _names_run(cases: Sequence[JUnitCase]) -> list[str]:
    return [
        ".".join(filter(None, (case.classname, case.name)))
        for case in cases
        if case.outcome != "skip" and not case.is_load_error and not _HOOK.search(case.name)
    ]


def _missing_tests(names: Sequence[str], baseline: Settings) -> list[str]:
    """Return the tests of the baseline that no longer run, and that nothing makes up for.

    A test under a new name makes up for one that passed, which may have been renamed. For one that
    failed it must differ only in its parameters. A test that is listed again makes up for none.
    """
    old, now = Counter[str](baseline.get(_LISTED, ())), Counter(names)
    gone, new = old - now, [name for name in names if name not in old]
    if gone.total() > len(new):
        return list(gone)
    families = set(map(family_of, new))
    return [t for t in baseline.get(_FAILING, ()) if t in gone and family_of(t) not in families]


def _with_report(result: Result, cases: Sequence[JUnitCase], baseline: Settings) -> Result:
    """Add a JUnit report's findings to a result: failed tests, and tests that are gone."""
    listed, least = _names_run(cases), baseline.get(LEAST_TESTS, 0)
    ran, failed = len(listed), [case for case in cases if case.outcome == "fail"]
    missing = one_line(", ".join(_missing_tests(listed, baseline)), 300)
    failures = [
        Failure(case.name or case.classname, assertion_in(plain(case.message))) for case in failed
    ]
    names, output = one_line(", ".join(each.name for each in failures), 300), result.output
    if failed and all(case.is_load_error for case in failed):
        finding = f"did not load: {names}"
    elif failed:
        finding = f"{len(failed)} of {counted(max(ran, len(failed)), 'test')} failed: {names}"
    elif ran < least:
        finding = f"only {counted(ran, 'test')} ran, where {least} ran at the start"
        finding += f"; missing: {missing}" if missing else ""
    elif missing:
        finding = f"ran at the start, and no longer: {missing}"
    else:
        finding = f"{counted(ran, 'test')} passed" if ran else "no test ran"
    if failed and not result.failures:
        output = condensed(output, failures)
    is_sound = not failed and not missing and ran >= max(least, 1)
    return attrs.evolve(
        result,
        status=result.status if is_sound else Status.FAIL,
        summary=f"{result.summary}, {finding}",
        output=output,
        failures=len(failed),
    )


def takes_baseline(check: Check, kinds: Sequence[CheckKind]) -> bool:
    """Tell whether this check measures something on the old state."""
    if check.kind == Command.key:
        return "junit" in check.settings
    measuring = [kind.key for kind in kinds if type(kind).baseline is not CheckKind.baseline]
    return check.kind in measuring
