"""One run of the user's command, with every runner attached."""

import os
import re
import shlex
import stat
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from anyio import to_thread

from gungnir_loop.checks import CheckContext, CommandResult, Settings
from gungnir_loop.runners import FAIL, PASS, REPORTS, SKIP, Case, Runner, SuiteSetup
from gungnir_loop.suites.frameworks.junit import (
    against_skipped_tasks,
    as_case,
    report_pattern,
)
from gungnir_loop.suites.junit_reports import read_reports, report_stamps
from gungnir_loop.suites.suite_run import WHOLE_COMMAND, SuiteRun

MAX_REPORT_BYTES = 256 * 1024 * 1024
_SEVERITY = {SKIP: 0, PASS: 1, FAIL: 2}
_ADDRESS = re.compile(r"\b0x[\da-f]{8,16}(?=>)")
_COVERAGE_TOO_LOW = re.compile(
    r"coverage.*(not reached|not met|does not meet|less than fail-under)", re.IGNORECASE
)
_SHIM = """\
#!/usr/bin/env bash
shopt -s extglob
shims={folder} here={folder}/{program}
claim() {{
  report=${reports}/$1.$$.$RANDOM
  unset {reports}
  PATH=${{PATH//"$shims"\\/*([^:]):/}}
}}
real=$(PATH=${{PATH#*"$here:"}}; command -v {program})
# A version manager may look the program up again, and must not find this file.
if [[ $GUNGNIR_SHIM == "$$ {program}" || -z ${reports} ]]; then
  export PATH=${{PATH//"$here:"/}}
  real=$(command -v {program})
  exec "$real" "$@"
fi
export GUNGNIR_SHIM="$$ {program}"
if [[ $(pwd -P)/ == "$GUNGNIR_TEST_ROOT"/* ]]; then
{script}
fi
exec "$real" "$@"
"""


class Ran(NamedTuple):
    suite: SuiteRun
    command: CommandResult
    report_fault: str = ""
    """Why the JUnit reports gave nothing."""


async def run_suite(
    settings: Settings, context: CheckContext, runners: Sequence[Runner], swapped: bool = False
) -> Ran:
    folder = Path(tempfile.mkdtemp(dir=context.scratch))
    setup = SuiteSetup(command=settings["tests"], folder=folder)
    setup.export("GUNGNIR_TEST_ROOT", str(context.root))
    setup.export("PYTHONDONTWRITEBYTECODE", "1")  # a .pyc would outlive a swap, and be left behind
    if swapped:
        setup.export("UV_NO_SYNC", "1")  # or an old manifest would alter the environment
    pattern = report_pattern(settings)
    attached = () if pattern else runners
    for runner in attached:
        runner.attach(setup)
    stale = await report_stamps(pattern, context) if pattern else {}
    ran = await context.shell(_script(setup), settings["timeout"])

    reports: Iterable[Iterable[Case]] = _reports(folder / "reports", attached)
    fault = ""
    if pattern:
        try:
            reports = [map(as_case, await read_reports(pattern, stale, context))]
        except ValueError as error:
            reports, fault = [[]], str(error)
    suite = await to_thread.run_sync(_gather, reports, ran, context.root, swapped)
    return Ran(suite, ran, fault)


def _script(setup: SuiteSetup) -> str:
    """The command, after the lines that set its variables and put the shims on its PATH."""
    (setup.folder / "reports").mkdir()
    setup.export(REPORTS, str(setup.folder / "reports"))
    lines = [f"export {name}={shlex.quote(value)}" for name, value in setup.variables.items()]
    for name, (value, separator) in setup.prefixes.items():
        lines.append(f'export {name}={shlex.quote(value)}"${{{name}:+{separator}${name}}}"')
    for program, script in setup.shims.items():
        shim = setup.folder / "shims" / program / program
        shim.parent.mkdir(parents=True)
        folder = shlex.quote(str(setup.folder / "shims"))
        shim.write_text(
            _SHIM.format(folder=folder, program=program, script=script, reports=REPORTS)
        )
        shim.chmod(0o755)
        lines.append(f'command -v {program} >/dev/null && PATH={folder}/{program}:"$PATH"')
    return "; ".join([*lines, *against_skipped_tasks(setup), setup.command])


def _reports(folder: Path, runners: Sequence[Runner]) -> Iterator[Iterable[Case]]:
    """The command could write anything here, so no link is followed and no pipe waited for."""
    by_name = {runner.name: runner for runner in runners}
    for path in [] if folder.is_symlink() else sorted(folder.glob("*.*")):
        if runner := by_name.get(path.name.partition(".")[0]):
            with os.fdopen(os.open(path, os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as stream:
                info = os.fstat(stream.fileno())
                if not stat.S_ISREG(info.st_mode) or info.st_size > MAX_REPORT_BYTES:
                    raise ValueError(f"a report is no file within {MAX_REPORT_BYTES >> 20} MiB")
                yield runner.read(stream.read().decode(errors="replace"))


def _gather(
    reports: Iterable[Iterable[Case]], ran: CommandResult, root: Path, swapped: bool
) -> SuiteRun:

    @cache
    def within_workspace(file: str) -> str:
        path = file and os.path.relpath(root / file, root)
        return "" if path.startswith("../") else path

    cases: dict[str, Case] = {}
    support: set[str] = set()
    is_readable = False
    for report in reports:
        is_readable = True
        for test, case in _distinct(report):
            if case.outcome == "support":
                support.add(within_workspace(case.file))
            elif test not in cases or _SEVERITY[case.outcome] > _SEVERITY[cases[test].outcome]:
                cases[test] = case
    outcomes = {test: case.outcome for test, case in cases.items()}
    unloaded = {test: case.covers for test, case in cases.items() if case.covers is not None}
    if status := _exit_status(outcomes, ran, swapped):
        unloaded |= {WHOLE_COMMAND: ""} if status == FAIL and not outcomes else {}
        outcomes[WHOLE_COMMAND] = status
    return SuiteRun(
        outcomes,
        unloaded,
        files={test: within_workspace(case.file) for test, case in cases.items()},
        messages={test: case.message for test, case in cases.items() if case.message},
        embedded={test: case.embedded for test, case in cases.items() if case.embedded},
        support=support - {""},
        is_readable=is_readable,
    )


def _distinct(report: Iterable[Case]) -> Iterator[tuple[str, Case]]:
    """Namesakes are numbered, and a memory address is no part of an id."""
    seen: Counter[str] = Counter()
    for case in report:
        test = _ADDRESS.sub("0x", case.id) if "0x" in case.id else case.id or "?"
        seen[test] = number = seen.get(test, 0) + 1
        yield (test if number == 1 else f"{test} #{number}"), case


def _exit_status(outcomes: Mapping[str, str], ran: CommandResult, swapped: bool) -> str | None:
    if ran.exit_code == 0 and not ran.timed_out:
        return PASS
    if FAIL in outcomes.values():
        return None
    # Old tests cannot cover new code.
    if swapped and not ran.timed_out and _COVERAGE_TOO_LOW.search(ran.output):
        return PASS
    return FAIL
