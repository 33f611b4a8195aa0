"""One run of the user's command, with every runner attached."""

import os
import re
import shlex
import stat
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import attrs
from anyio import to_thread

from gungnir_loop.checks import CheckContext, CommandResult, Settings
from gungnir_loop.runners import REPORTS, Case, Runner, SuiteSetup
from gungnir_loop.suites.checkers import skip_checkers, skipped_a_checker
from gungnir_loop.suites.frameworks.junit import JUnit, Modules, attach_to_builds, report_pattern
from gungnir_loop.suites.frameworks.task_caches import against_task_caches
from gungnir_loop.suites.gathering import Report, gather
from gungnir_loop.suites.junit_reports import read_reports, report_stamps
from gungnir_loop.suites.output.excerpts import plain
from gungnir_loop.suites.suite_run import WHOLE_COMMAND, SuiteRun

MAX_REPORT_BYTES = 256 * 1024 * 1024
_HOOK_FAILED = (
    "Gungnir's hook {hook} failed inside the test command, which says nothing of the work. "
    "Have the runner write JUnit XML and set `report`, or use --check"
)
_PYTHON_FRAME = re.compile(r'^(?:INTERNALERROR>)? +File "(/.+)", line \d+', re.MULTILINE)
_JAVASCRIPT_FRAME = re.compile(r"^ +at (?:.*? \()?(?:file://)?(/.+):\d+:\d+\)?$", re.MULTILINE)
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
    settings: Settings,
    context: CheckContext,
    runners: Sequence[Runner],
    swapped: bool = False,
    *,
    only: Collection[str] | None = None,
    forgive: Collection[str] = (),
    checks_types: bool = True,
) -> Ran:
    """Run the test command once, and read how each test did.

    With `only`, runners that can do so run just those tests, or the files that hold them. The
    command's linters are then passed over, and so are its type checkers unless it `checks_types`.

    With `forgive`, runners that can do so let the command go on past failing tests, which still
    count as failed. The exit status is 0 only if all of those are in `forgive`.
    """
    folder = Path(tempfile.mkdtemp(dir=context.scratch))
    setup = SuiteSetup(
        command=settings["tests"],
        folder=folder,
        only=None if only is None or WHOLE_COMMAND in only else sorted(only),
        goes_on=bool(forgive),
    )
    setup.export("GUNGNIR_TEST_ROOT", str(context.root))
    pattern = report_pattern(settings)
    attached = () if pattern else runners
    for runner in attached:
        runner.attach(setup)
    if attached and setup.only is not None:
        skip_checkers(setup, checks_types)
    against_task_caches(setup)
    builds_go_on = attach_to_builds(setup)
    stale = await report_stamps(pattern, context) if pattern else {}
    ran = await context.shell(_script(setup), settings["timeout"])

    reports: Iterable[Report] = _reports(folder / "reports", attached)
    fault = ""
    if pattern:
        modules = Modules(context)
        try:
            cases = list(map(modules.as_case, await read_reports(pattern, stale, context)))
        except ValueError as error:
            cases, fault = [], str(error)
        cases += modules.not_compiled(ran.output) if ran.exit_code else []
        reports = [Report(JUnit(), cases + [Case("", "forgiven")] * builds_go_on)]
    suite = await to_thread.run_sync(gather, reports, ran, context.root, swapped, forgive)
    if skipped_a_checker(setup):
        suite = attrs.evolve(suite, is_selected=True)
    if ran.exit_code and not suite.has_tests and (hook := _crashed_hook(ran.output, folder)):
        ran = ran._replace(trouble=_HOOK_FAILED.format(hook=hook))
    return Ran(suite, ran, fault)


def _crashed_hook(output: str, folder: Path) -> str:
    """Return the name of our hook if the innermost frame of a stack trace lies in it."""
    text = plain(output)
    for frame in [*_PYTHON_FRAME.findall(text)[-1:], *_JAVASCRIPT_FRAME.findall(text)[:1]]:
        if Path(unquote(frame)).is_relative_to(folder):
            return Path(frame).name
    return ""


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
    return "; ".join([*lines, setup.command])


def _reports(folder: Path, runners: Sequence[Runner]) -> Iterator[Report]:
    """The command could write anything here, so no link is followed and no pipe waited for."""
    by_name = {runner.name: runner for runner in runners}
    paths = [] if folder.is_symlink() else folder.glob("*.*")
    for path in sorted(paths, key=lambda each: each.lstat().st_mtime_ns):
        if runner := by_name.get(path.name.partition(".")[0]):
            with os.fdopen(os.open(path, os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as stream:
                info = os.fstat(stream.fileno())
                if not stat.S_ISREG(info.st_mode) or info.st_size > MAX_REPORT_BYTES:
                    raise ValueError(f"a report is no file within {MAX_REPORT_BYTES >> 20} MiB")
                yield Report(runner, runner.read(stream.read().decode(errors="replace")))
