"""The `run` check: a command's exit status, and its JUnit report if it names one."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple
from xml.etree import ElementTree

from gungnir_loop.checks import CheckContext, CheckKind, Result, Settings, Status
from gungnir_loop.gate.contract.durations import format_duration, parse_duration
from gungnir_loop.gate.contract.model import Check
from gungnir_loop.gate.contract.patterns import parse_path
from gungnir_loop.gate.contract.tables import vetted
from gungnir_loop.text import counted, one_line

LEAST_TESTS = "least_tests"
"""A JUnit check's baseline. Among its settings too, where a plan sets it a floor."""
_SHELL_TROUBLE = {126: "the command cannot be executed", 127: "the command was not found"}


class _Tests(NamedTuple):
    ran: int
    failed: list[str]


class Command(CheckKind):
    key = "run"
    options: ClassVar[Mapping[str, type]] = {"exit": int, "timeout": str, "junit": str}

    def prepare(self, settings: Settings, folder: Path) -> Settings:
        if not 0 <= settings.get("exit", 0) <= 255:
            raise ValueError("exit: must be from 0 to 255")
        if "junit" in settings:
            vetted("junit", parse_path, settings["junit"])
        timeout = vetted("timeout", parse_duration, settings.get("timeout", "10m"))
        return {"exit": 0, **settings, "timeout": timeout}

    def describe(self, settings: Settings) -> str:
        return f"`{settings['run']}`" + (f" exits {settings['exit']}" if settings["exit"] else "")

    async def baseline(self, settings: Settings, context: CheckContext) -> Settings:
        if "junit" not in settings:
            return {}
        stale = context.stamp(settings["junit"])
        await context.shell(settings["run"], settings["timeout"])
        try:
            tests = await _read_junit(settings["junit"], stale, context)
        except ValueError:
            return {}
        return {LEAST_TESTS: max(tests.ran, settings.get(LEAST_TESTS, 0))}

    async def run(self, settings: Settings, context: CheckContext) -> Result:
        report = settings.get("junit")
        stale = context.stamp(report) if report else None
        ran = await context.shell(settings["run"], settings["timeout"])
        if ran.trouble is not None:
            return Result(Status.INCONCLUSIVE, ran.trouble)
        if ran.timed_out:
            late = f"timed out after {format_duration(settings['timeout'])}"
            return Result(Status.FAIL, late, ran.output)
        passed = ran.exit_code == settings["exit"]
        if not passed and ran.denied:
            return Result(Status.INCONCLUSIVE, "the sandbox denied it a file", ran.output)
        if not passed and ran.exit_code in _SHELL_TROUBLE:
            return Result(Status.INCONCLUSIVE, _SHELL_TROUBLE[ran.exit_code], ran.output)
        summary = "killed by a signal" if ran.exit_code is None else f"exit {ran.exit_code}"
        if report:
            sound, finding = await _judge_junit(settings, stale, context)
            passed, summary = passed and sound, f"{summary}, {finding}"
        return Result(Status.PASS if passed else Status.FAIL, summary, ran.output)


async def _judge_junit(
    settings: Settings, stale: object, context: CheckContext
) -> tuple[bool, str]:
    try:
        ran, failed = await _read_junit(settings["junit"], stale, context)
    except ValueError as error:
        return False, str(error)
    least = settings.get(LEAST_TESTS, 0)
    if failed:
        return (
            False,
            f"{len(failed)} of {counted(ran, 'test')} failed: {one_line(', '.join(failed), 300)}",
        )
    if ran < least:
        return False, f"only {counted(ran, 'test')} ran, where {least} ran at the start"
    return ran > 0, f"{counted(ran, 'test')} passed" if ran else "no test ran"


async def _read_junit(path: str, stale: object, context: CheckContext) -> _Tests:
    """Counts the cases themselves: a report's totals may be missing or wrong."""
    if context.stamp(path) in (stale, None):
        raise ValueError(f"{path} was not written")
    try:
        cases = ElementTree.fromstring(await context.read(path)).iter("testcase")
    except (OSError, LookupError, ElementTree.ParseError) as error:
        raise ValueError(f"{path} is no JUnit report: {error}") from error
    ran = [case for case in cases if case.find("skipped") is None]
    failed = [case for case in ran if any(child.tag in ("failure", "error") for child in case)]
    return _Tests(len(ran), [case.get("name", "?") for case in failed])


def takes_baseline(check: Check, kinds: Sequence[CheckKind]) -> bool:
    if check.kind == Command.key:
        return "junit" in check.settings
    measuring = [kind.key for kind in kinds if type(kind).baseline is not CheckKind.baseline]
    return check.kind in measuring
