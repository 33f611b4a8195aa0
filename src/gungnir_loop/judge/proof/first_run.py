"""The run at the lock: what passes, what fails, and what cannot make up its mind."""

import re
from collections.abc import Mapping, Sequence

import attrs

from gungnir_loop.checks import CheckContext, NoSnapshot, Settings
from gungnir_loop.errors import UsageError
from gungnir_loop.judge.proof.baseline import Baseline
from gungnir_loop.judge.proof.wording import why_it_cannot_run
from gungnir_loop.runners import Runner
from gungnir_loop.sandbox import denials
from gungnir_loop.suites.conventions import is_cache
from gungnir_loop.suites.running import Ran, run_suite
from gungnir_loop.suites.suite_run import WHOLE_COMMAND

# The command may name a test that the work is to write. That is no failure to mend.
_FOUND_NO_TEST = re.compile(
    r"file or directory not found: |no tests ran in |\d+ deselected in |^Ran 0 tests"
    r"|unittest\.loader\._FailedTest|^ImportError: Start directory is not importable"
    r"|^No tests found|^No test files found|^Could not find '|Missing script: "
    r"|matched no packages|directory not found|no test target named",
    re.MULTILINE,
)


async def take_baseline(
    settings: Settings, context: CheckContext, runners: Sequence[Runner]
) -> Baseline:
    async def run() -> Ran:
        ran = await run_suite(settings, context, runners)
        if why := why_it_cannot_run(ran, settings["timeout"]):
            raise UsageError(f"`{settings['tests']}` cannot run: {why}")
        if not ran.suite.has_tests and _FOUND_NO_TEST.search(ran.command.output):
            return ran._replace(suite=ran.suite.without({WHOLE_COMMAND}))
        return ran

    earlier = await _changes(context)
    first = await run()
    second = await run() if first.suite.failing else first
    added = {path for path, how in (await _changes(context)).items() if how == "added"}
    return attrs.evolve(
        Baseline.of(first.suite, second.suite),
        outputs=sorted(path for path in added - earlier.keys() if not is_cache(path)),
        denial=denials.explain(first.command.output) if first.command.denied else "",
    )


async def _changes(context: CheckContext) -> Mapping[str, str]:
    try:
        return await context.locked.changes() if context.locked else {}
    except NoSnapshot as error:
        raise UsageError(
            f"the tests check needs a snapshot, and {error}; or use --check"
        ) from error
