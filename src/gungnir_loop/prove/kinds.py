"""The built-in kinds of check."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple
from xml.etree import ElementTree

from gungnir_loop.checks import CheckContext, CheckKind, Result, Settings, Status
from gungnir_loop.prove.contract import Check
from gungnir_loop.prove.durations import format_duration, parse_duration
from gungnir_loop.prove.patterns import parse_path
from gungnir_loop.prove.tables import read_small_text
from gungnir_loop.text import counted, one_line

LEAST_TESTS = "least_tests"
"""A JUnit check's baseline. Among its settings too, where a plan sets it a floor."""
_SHELL_TROUBLE = {126: "the command cannot be executed", 127: "the command was not found"}


def _vetted(key: str, parser: Callable[[Any], Any], value: Any) -> Any:
    try:
        return parser(value)
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from error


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
            _vetted("junit", parse_path, settings["junit"])
        timeout = _vetted("timeout", parse_duration, settings.get("timeout", "10m"))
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


class File(CheckKind):
    key = "file"
    options: ClassVar[Mapping[str, type]] = {"contains": str, "sha256": str, "absent": bool}

    def prepare(self, settings: Settings, folder: Path) -> Settings:
        _vetted("file", parse_path, settings["file"])
        if set("*?") & set(settings["file"]):
            raise ValueError("file: takes one path and no wildcard; use a `run` check for many")
        if settings.get("absent") and settings.keys() & {"contains", "sha256"}:
            raise ValueError("absent: an absent file has no content; remove contains and sha256")
        digest = settings.get("sha256", "0" * 64).lower()
        if len(digest) != 64 or digest.strip("0123456789abcdef"):
            raise ValueError("sha256: must be 64 hex digits, as sha256sum prints them")
        return settings

    def describe(self, settings: Settings) -> str:
        demands = [f"contains {settings['contains']!r}"] if "contains" in settings else []
        demands += [f"has sha256 {settings['sha256']}"] if "sha256" in settings else []
        plain = "is absent" if settings.get("absent") else "exists"
        return f"{settings['file']} {' and '.join(demands) or plain}"

    async def run(self, settings: Settings, context: CheckContext) -> Result:
        path = settings["file"]
        if settings.get("absent"):
            if context.stamp(path) is None:
                return Result(Status.PASS, "absent")
            return Result(Status.FAIL, "it exists, and must be absent")
        try:
            content = await context.read(path)
        except OSError as error:
            return Result(Status.FAIL, error.strerror or str(error))
        digest = hashlib.sha256(content).hexdigest()
        if settings.get("sha256", digest).lower() != digest:
            return Result(Status.FAIL, f"its sha256 is {digest}")
        text = content.decode("utf-8-sig", "replace").replace("\r\n", "\n")
        if settings.get("contains", "").replace("\r\n", "\n") not in text:
            return Result(Status.FAIL, f"it does not contain {settings['contains']!r}")
        return Result(Status.PASS, f"sha256 {digest[:12]}")


class Answer(CheckKind):
    key = "answer"

    def prepare(self, settings: Settings, folder: Path) -> Settings:
        import jsonschema  # slow to import, and few contracts need it

        try:
            schema = json.loads(read_small_text(folder / settings["answer"]))
            if not isinstance(schema, dict):
                raise ValueError("it must hold an object")
            jsonschema.validators.validator_for(schema).check_schema(schema)
        except (ValueError, jsonschema.SchemaError) as error:
            cause = error.message if isinstance(error, jsonschema.SchemaError) else error
            cure = "name a JSON Schema file, relative to the contract"
            raise ValueError(f"answer: {settings['answer']}: {cause}; {cure}") from error
        return {**settings, "schema": schema}

    def describe(self, settings: Settings) -> str:
        return f"your final answer is bare JSON that fits {json.dumps(settings['schema'])}"

    async def run(self, settings: Settings, context: CheckContext) -> Result:
        import jsonschema
        import referencing

        def no_constant(name: str) -> None:
            raise ValueError(f"{name} is no JSON value")

        try:
            answer = json.loads(context.answer, parse_constant=no_constant)
        except (ValueError, RecursionError) as error:
            return Result(Status.FAIL, f"the answer is not JSON: {error}")
        schema = settings["schema"]
        # An empty registry, or a `$ref` would be fetched from outside the sandbox.
        validator = jsonschema.validators.validator_for(schema)(
            schema, registry=referencing.Registry()
        )
        misfit = jsonschema.exceptions.best_match(validator.iter_errors(answer))
        if misfit is None:
            return Result(Status.PASS, "the answer fits")
        return Result(Status.FAIL, f"at {misfit.json_path}: {one_line(misfit.message, 300)}")


class Human(CheckKind):
    key = "human"

    def describe(self, settings: Settings) -> str:
        return f"a person judges: {settings['human']}"

    async def run(self, settings: Settings, context: CheckContext) -> Result:
        return Result(Status.OPEN, "only a person can judge this")
