"""The run at the lock: what passes, what fails, and what cannot make up its mind."""

import re

import attrs
from anyio import to_thread

from gungnir_loop.checks import NoSnapshot
from gungnir_loop.errors import UsageError
from gungnir_loop.judge.check_files import Mixture
from gungnir_loop.judge.proof.baseline import Baseline
from gungnir_loop.judge.proof.experiment import (
    Experiment,
    Laboratory,
    Observation,
    is_stored_snapshot,
)
from gungnir_loop.judge.proof.kept_baselines import KeptBaseline
from gungnir_loop.judge.proof.right_files import is_source
from gungnir_loop.judge.proof.wording import why_it_cannot_run
from gungnir_loop.sandbox import denials
from gungnir_loop.suites.suite_run import WHOLE_COMMAND

# The command may name a test that the work is to write. That is no failure to mend.
_FOUND_NO_TEST = re.compile(
    r"file or directory not found: |no tests ran in |\d+ deselected in |^Ran 0 tests"
    r"|unittest\.loader\._FailedTest|^ImportError: Start directory is not importable"
    r"|^No tests found|^No test files found|^Could not find '|Missing script: "
    r"|matched no packages|directory not found|no test target named",
    re.MULTILINE,
)


async def take_baseline(laboratory: Laboratory, may_reuse: bool = True) -> Baseline:
    files, kept = laboratory.files, None
    if files.after_the_work:
        kept = await to_thread.run_sync(KeptBaseline.of, laboratory.settings, files)
        if may_reuse and (found := kept.load()):
            return found
    baseline = await _run_on_the_old_state(laboratory)
    if kept is not None:
        kept.save(baseline)
    return baseline


async def _run_on_the_old_state(laboratory: Laboratory) -> Baseline:
    settings = laboratory.settings
    try:
        old = Mixture(old=await laboratory.files.changes())
    except NoSnapshot as error:
        raise UsageError(
            f"the tests check needs a snapshot, and {error}; or use --check"
        ) from error
    # Any file may prove to be the suite's output.
    laboratory = attrs.evolve(laboratory, outputs=await laboratory.files.paths())

    async def run(title: str) -> Observation:
        seen = await laboratory.run(Experiment(title=title, files=old))
        ran = seen.ran
        if why := why_it_cannot_run(ran, settings["timeout"]):
            raise UsageError(f"`{settings['tests']}` cannot run: {why}")
        if not ran.suite.has_tests and _FOUND_NO_TEST.search(ran.command.output):
            return seen._replace(ran=ran._replace(suite=ran.suite.without({WHOLE_COMMAND})))
        return seen

    seen = await run("before the work")
    first = second = seen.ran
    if first.suite.failing:
        second = (await run("before the work, again")).ran
    # A formatter may rewrite code, which stays the work's to change.
    outputs = [p for p, how in seen.written.items() if how == "added" or not is_source(p)]
    return attrs.evolve(
        Baseline.of(first.suite, second.suite),
        outputs=[path for path in outputs if not is_stored_snapshot(path)],
        denial=denials.explain(first.command.output) if first.command.denied else "",
    )
