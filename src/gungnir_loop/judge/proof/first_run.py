"""Taking the baseline: which tests pass, fail or are flaky before the work."""

import math
import re
from collections.abc import Awaitable, Callable
from typing import cast

import attrs

from gungnir_loop.checks import NoSnapshot
from gungnir_loop.errors import UsageError
from gungnir_loop.judge.check_files import Mixture
from gungnir_loop.judge.observation import Observation
from gungnir_loop.judge.proof import planner
from gungnir_loop.judge.proof.baseline import Baseline
from gungnir_loop.judge.proof.experiment import (
    Experiment,
    Laboratory,
    is_stored_snapshot,
)
from gungnir_loop.judge.proof.planner import Plan, T
from gungnir_loop.judge.proof.wording import why_it_cannot_run
from gungnir_loop.sandbox import denials
from gungnir_loop.suites.conventions import is_source
from gungnir_loop.suites.suite_run import WHOLE_COMMAND, SuiteRun

RECENT_SECONDS = 3600
# The command may name a test that the work is to write. That is no failure to mend.
_FOUND_NO_TEST = re.compile(
    r"file or directory not found: |no tests ran in |\d+ deselected in |^Ran 0 tests"
    r"|unittest\.loader\._FailedTest|^ImportError: Start directory is not importable"
    r"|^No tests found|^No test files found|^Could not find '|Missing script: "
    r"|matched no packages|directory not found|no test target named",
    re.MULTILINE,
)


async def take_baseline(laboratory: Laboratory) -> Baseline:
    """Run the suite on the old state, or take that run from the store. What fails runs again."""
    files, terms = laboratory.files, laboratory.terms
    try:
        old = Mixture(old=await files.changes())
    except NoSnapshot as error:
        raise UsageError(
            f"the tests check needs a snapshot, and {error}; or use --check"
        ) from error
    # Any file may prove to be the suite's output.
    laboratory = attrs.evolve(laboratory, outputs=await files.paths())
    observations: list[Observation] = []

    async def run(experiment: Experiment) -> SuiteRun:
        observations.append(await laboratory.run(experiment))
        ran = observations[-1].ran
        if why := why_it_cannot_run(ran, terms.timeout):
            raise UsageError(f"`{terms.command}` cannot run: {why}")
        if not ran.suite.has_tests and _FOUND_NO_TEST.search(ran.command.output):
            return ran.suite.without({WHOLE_COMMAND})
        return ran.suite

    try:
        baseline = await run_plan(planner.first_runs(old, _most_age(laboratory)), run)
    except UsageError:
        if observations and observations[-1].is_old:  # The cause may have been mended since.
            return await retake_baseline(laboratory)
        raise
    first = observations[0]
    if first.is_old and (baseline.flaky or baseline.unreliable):  # What failed may pass now.
        return await retake_baseline(laboratory)
    may_hide_tests = first.is_old and first.was_offline and not files.executor.is_offline
    if may_hide_tests and not await run_plan(planner.still_skips(first.ran.suite, old), run):
        return await retake_baseline(laboratory)
    written, command = first.written, first.ran.command
    # A formatter may rewrite code, which stays the work's to change.
    outputs = [path for path, how in written.items() if how == "added" or not is_source(path)]
    # The runner went on past its failures, so the status does not show them.
    command = command._replace(exit_code=len(baseline.run().failing))
    command = denials.with_denial(command, files.executor.confinement)
    return attrs.evolve(
        baseline,
        outputs=[path for path in outputs if not is_stored_snapshot(path)],
        denial=denials.explain(command.output) if command.denied else "",
        after_the_work=files.after_the_work,
        reused=first.is_old and files.after_the_work,
    )


async def retake_baseline(laboratory: Laboratory) -> Baseline:
    """Take the baseline with no stored result."""
    if (store := laboratory.files.results) is not None:
        store.close()
    return await take_baseline(laboratory)


def _most_age(laboratory: Laboratory) -> float:
    """Return how old a stored run may be.

    After the work, any refusal that rests on it has it run again. Before the work that is not
    possible later, so it must be recent, and no excuse may depend on it.
    """
    if laboratory.files.after_the_work:
        return math.inf
    return 0 if laboratory.terms.may_fail else RECENT_SECONDS


async def run_plan(plan: Plan[T], run: Callable[[Experiment], Awaitable[SuiteRun]]) -> T:
    """Run each experiment that a plan yields, and return the plan's result."""
    try:
        experiment = next(plan)
        while True:
            experiment = plan.send(await run(experiment))
    except StopIteration as end:
        return cast(T, end.value)
