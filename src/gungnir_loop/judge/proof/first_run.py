"""The run at the lock: what passes, what fails, and what cannot make up its mind."""

import re
from collections.abc import Awaitable, Callable
from typing import cast

import attrs
from anyio import to_thread

from gungnir_loop.checks import NoSnapshot
from gungnir_loop.errors import UsageError
from gungnir_loop.judge.check_files import Mixture
from gungnir_loop.judge.proof import planner
from gungnir_loop.judge.proof.baseline import Baseline
from gungnir_loop.judge.proof.experiment import (
    Experiment,
    Laboratory,
    Observation,
    is_stored_snapshot,
)
from gungnir_loop.judge.proof.kept_baselines import KeptBaseline
from gungnir_loop.judge.proof.planner import Plan, T
from gungnir_loop.judge.proof.wording import why_it_cannot_run
from gungnir_loop.sandbox import denials
from gungnir_loop.suites.conventions import is_source
from gungnir_loop.suites.suite_run import WHOLE_COMMAND, SuiteRun

# The command may name a test that the work is to write. That is no failure to mend.
_FOUND_NO_TEST = re.compile(
    r"file or directory not found: |no tests ran in |\d+ deselected in |^Ran 0 tests"
    r"|unittest\.loader\._FailedTest|^ImportError: Start directory is not importable"
    r"|^No tests found|^No test files found|^Could not find '|Missing script: "
    r"|matched no packages|directory not found|no test target named",
    re.MULTILINE,
)


async def take_baseline(laboratory: Laboratory, may_reuse: bool = True) -> Baseline:
    files, terms, kept = laboratory.files, laboratory.terms, None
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

    if files.after_the_work:
        kept = await to_thread.run_sync(KeptBaseline.of, terms, files)
        found = kept.load() if may_reuse else None
        if found is not None:
            still_holds = await carry_out(planner.still_holds(found, old), run)
            if still_holds:
                return found
        observations.clear()
    baseline = await carry_out(planner.first_runs(old), run)
    written, command = observations[0].written, observations[0].ran.command
    # A formatter may rewrite code, which stays the work's to change.
    outputs = [path for path, how in written.items() if how == "added" or not is_source(path)]
    # The runner went on past its failures, so the status does not show them.
    command = command._replace(exit_code=len(baseline.run().failing))
    command = denials.with_denial(command, files.executor.confinement)
    baseline = attrs.evolve(
        baseline,
        outputs=[path for path in outputs if not is_stored_snapshot(path)],
        denial=denials.explain(command.output) if command.denied else "",
        after_the_work=files.after_the_work,
    )
    if kept is not None:
        kept.save(baseline)
    return baseline


async def carry_out(plan: Plan[T], run: Callable[[Experiment], Awaitable[SuiteRun]]) -> T:
    try:
        experiment = next(plan)
        while True:
            experiment = plan.send(await run(experiment))
    except StopIteration as end:
        return cast(T, end.value)
