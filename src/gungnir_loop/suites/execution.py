"""One run of the user's command, with every runner attached."""

import os
import re
import stat
import tempfile
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import attrs
from anyio import to_thread

from gungnir_loop.checks import CheckContext, CommandResult, Settings
from gungnir_loop.runners import Case, Runner, SuiteSetup
from gungnir_loop.suites.aggregation import Report, aggregate
from gungnir_loop.suites.checkers import skip_checkers, skipped_a_checker
from gungnir_loop.suites.frameworks.build_tools import attach_to_java_builds, disable_task_caches
from gungnir_loop.suites.frameworks.junit import JUnit, Modules, report_pattern
from gungnir_loop.suites.injection import build_script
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


class Ran(NamedTuple):
    """A run of the test command: how its tests did, and its status and output."""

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
    repeated: Collection[str] = (),
    checks_types: bool = True,
    shell: Callable[[str, float], Awaitable[CommandResult]] | None = None,
) -> Ran:
    """Run the test command once, and read how each test did.

    With `only`, runners that can do so run just those tests, or the files that hold them. The
    command's linters are then passed over, and so are its type checkers unless it `checks_types`.

    Runners that can do so run the `repeated` tests several times, to show up a flaky one.

    With `forgive`, runners that can do so let the command go on past failing tests, which still
    count as failed. The exit status is 0 only if all of those are in `forgive`.

    `shell` runs the command in place of the context's, which still lists the reports.
    """
    folder = Path(tempfile.mkdtemp(dir=context.scratch))
    setup = SuiteSetup(
        command=settings["tests"],
        folder=folder,
        only=None if only is None or WHOLE_COMMAND in only else sorted(only),
        repeated=sorted(repeated),
        goes_on=bool(forgive),
    )
    setup.export("GUNGNIR_TEST_ROOT", str(context.root))
    pattern = report_pattern(settings)
    attached = () if pattern else runners
    for runner in attached:
        runner.attach(setup)
    if attached and setup.only is not None:
        skip_checkers(setup, checks_types)
    disable_task_caches(setup)
    builds_continue = attach_to_java_builds(setup)
    stale = await report_stamps(pattern, context) if pattern else {}
    ran = await (shell or context.shell)(build_script(setup), settings["timeout"])

    reports: Iterable[Report] = _read_report_files(folder / "reports", attached)
    fault = ""
    if pattern:
        modules = Modules(context)
        try:
            cases = list(map(modules.as_case, await read_reports(pattern, stale, context)))
        except ValueError as error:
            cases, fault = [], str(error)
        cases += modules.not_compiled(ran.output) if ran.exit_code else []
        if builds_continue:
            cases.append(Case("", "forgiven"))
        reports = [Report(JUnit(), cases)]
    suite = await to_thread.run_sync(aggregate, reports, ran, context.root, swapped, forgive)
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


def _read_report_files(folder: Path, runners: Sequence[Runner]) -> Iterator[Report]:
    """Read each runner's reports. The command can write here, so no link or pipe is trusted."""
    by_name = {runner.name: runner for runner in runners}
    paths = [] if folder.is_symlink() else folder.glob("*.*")
    for path in sorted(paths, key=lambda each: each.lstat().st_mtime_ns):
        if runner := by_name.get(path.name.partition(".")[0]):
            with os.fdopen(os.open(path, os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as stream:
                info = os.fstat(stream.fileno())
                if not stat.S_ISREG(info.st_mode) or info.st_size > MAX_REPORT_BYTES:
                    raise ValueError(f"a report is no file within {MAX_REPORT_BYTES >> 20} MiB")
                yield Report(runner, runner.read(stream.read().decode(errors="replace")))
