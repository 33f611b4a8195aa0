"""Judging a claim: run the suite on the work, then each experiment that the planner asks for."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import NamedTuple

import anyio
import attrs
from anyio import to_thread

from gungnir_loop.checks import NoSnapshot, Result, Status
from gungnir_loop.judge.check_files import Mixture
from gungnir_loop.judge.observation import Observation
from gungnir_loop.judge.proof import rules
from gungnir_loop.judge.proof.baseline import Baseline, with_families_merged
from gungnir_loop.judge.proof.classifier import ChangeClassifier
from gungnir_loop.judge.proof.early_replay import EarlyReplay
from gungnir_loop.judge.proof.edited_tests import Texts
from gungnir_loop.judge.proof.evidence import Evidence, SortedChanges
from gungnir_loop.judge.proof.experiment import Experiment, Laboratory, without_guesses
from gungnir_loop.judge.proof.first_run import RECENT_SECONDS, retake_baseline, run_plan
from gungnir_loop.judge.proof.planner import (
    Planner,
    forgiven_on_the_work,
    is_outdated,
    still_refuses,
)
from gungnir_loop.judge.proof.rules import Findings
from gungnir_loop.judge.proof.terms import FIXED
from gungnir_loop.judge.proof.wording import Wording, about_hidden_files, why_it_cannot_run
from gungnir_loop.judge.wrong_files import Watch
from gungnir_loop.runners import SKIP
from gungnir_loop.suites.conventions import is_source
from gungnir_loop.suites.execution import Ran
from gungnir_loop.suites.output.excerpts import condensed
from gungnir_loop.suites.suite_run import SuiteRun

HANG_IN_SUITES, HANG_GRACE_SECONDS = 3, 15
_BUILD_NOTHING = {"pytest", "unittest", "jest", "vitest", "mocha", "node"}


@attrs.frozen(kw_only=True)
class JudgedClaim:
    """All that is known of a claim once the rules have been applied.

    The examination of the change starts from it.
    """

    laboratory: Laboratory
    evidence: Evidence
    """The sorted changes, and the runs."""
    findings: Findings
    """With the confirmed witnesses."""
    ran: Ran
    """The run on the work."""
    seconds: float
    """How long that took."""
    opened: Collection[str] | None
    """The files that it read, if the system can tell."""
    find_every_witness: Callable[[], Awaitable[Evidence]]

    async def with_every_witness(self) -> "JudgedClaim":
        evidence = await self.find_every_witness()
        findings = attrs.evolve(self.findings, witnesses=evidence.confirmed)
        return attrs.evolve(self, evidence=evidence, findings=findings)

    async def result(self) -> Result:
        texts = await self._test_texts() if self.findings.altered or self.findings.dropped else {}
        wording = Wording(self.laboratory.terms, self.evidence, self.findings, self.ran, texts)
        return await to_thread.run_sync(wording.result)

    async def _test_texts(self) -> Texts:
        """Read the changed test files and settings. One that is absent or binary has no text."""

        async def text(content: Awaitable[bytes]) -> str:
            try:
                found = await content
            except (OSError, NoSnapshot):
                return ""
            return "" if b"\0" in found else found.decode("utf-8-sig", "replace").replace("\r", "")

        changes, old, new = self.evidence.changes, self.laboratory.files, self.laboratory.context
        return {
            path: (await text(old.read(path)), await text(new.read(path)))
            for path in sorted({*changes.tests, *changes.settings})
        }


class LastStage(NamedTuple):
    """The examination of the change, which follows the comparison of the tests."""

    conclude: Callable[[JudgedClaim], Awaitable[Result]]
    marked_files: Callable[[Laboratory, SortedChanges], Awaitable[Mapping[str, bytes]]]
    """Returns the altered code on which it will run the witnesses."""


@attrs.define
class _EarlyResult(Exception):
    """Ends the comparison early, with this result."""

    result: Result


async def compare(laboratory: Laboratory, baseline: Baseline, last: LastStage) -> Result:
    """Judge the work. A refusal that rests on stored runs stands only if it is seen again."""
    result, store = await _compare(laboratory, baseline, last), laboratory.files.results
    if store is None or not store.has_served or not _may_have_been_mended(result):
        return result
    if not store.has_served_failures and not await laboratory.files.changes():
        return result
    store.close()
    return await _compare(laboratory, baseline, last)


def _may_have_been_mended(result: Result) -> bool:
    """Tell whether something that no fingerprint covers, such as a server, may be in the way."""
    if result.status is Status.OPEN:
        return any(row.after == SKIP and row.before != SKIP for row in result.tests)
    return result.status is not Status.PASS


async def _compare(laboratory: Laboratory, baseline: Baseline, last: LastStage) -> Result:
    """Judge the work against the baseline, and take a reused one again if it is in doubt.

    If the fresh baseline differs, the work is judged again. `NoSnapshot` gives an inconclusive
    result.
    """
    try:
        claim = await _judge(laboratory, baseline, last)
        result = None
        if not (baseline.reused and await to_thread.run_sync(is_outdated, claim.evidence)):
            result = await last.conclude(claim)
            is_refused = result.status in (Status.FAIL, Status.OPEN)
            if not (baseline.reused and is_refused) or await _refusal_still_holds(claim, baseline):
                return result
        fresh = await retake_baseline(laboratory)
        if attrs.evolve(fresh, reused=True) != baseline:
            return await last.conclude(await _judge(laboratory, fresh, last))
        return result or await last.conclude(claim)
    except _EarlyResult as ended:
        return ended.result
    except NoSnapshot as error:
        return Result(Status.INCONCLUSIVE, str(error))


async def _refusal_still_holds(claim: JudgedClaim, kept: Baseline) -> bool:
    """Rerun what a refusal takes from a stored baseline, and tell whether it still holds."""

    async def run(experiment: Experiment) -> SuiteRun:
        return _suite_or_stop((await claim.laboratory.run(experiment)).ran, kept)

    old = Mixture(old=await claim.laboratory.files.changes())
    return await run_plan(still_refuses(claim.findings, claim.evidence, old), run)


async def _judge(laboratory: Laboratory, baseline: Baseline, last: LastStage) -> JudgedClaim:
    """Run the suite on the work and then the planned experiments, and apply the rules."""
    laboratory = attrs.evolve(laboratory, outputs=frozenset(baseline.outputs))
    terms = laboratory.terms
    before = without_guesses(baseline.run(), terms)
    watch = Watch(terms.command, laboratory.files, await laboratory.files.changes())
    early = EarlyReplay(laboratory, before)
    try:
        async with anyio.create_task_group() as beside:
            beside.start_soon(early.run, last.marked_files)
            forgive = forgiven_on_the_work(terms, baseline)
            seen = await _run_on_the_work(laboratory, watch, before, forgive, early)
            ran = seen.ran
            after = _suite_or_stop(ran, baseline)
            if ran.command.denied and not after.has_tests and after.failing:
                output = condensed(ran.command.output)
                raise _EarlyResult(Result(Status.INCONCLUSIVE, why_it_cannot_run(ran), output))
            changes = await ChangeClassifier(laboratory, before, after).changes()
            replayed = await early.result(changes)
    except* Exception as failures:  # No caller expects it in a group.
        raise failures.exceptions[0] from None
    doubts = [before.unreliable, after.unreliable]

    async def run(experiment: Experiment) -> SuiteRun:
        shown = None
        if terms.expect == FIXED and laboratory.may_mark(experiment):
            marked = await last.marked_files(laboratory, changes)
            shown = await laboratory.confirm_with_marks(experiment, marked) if marked else None
        shown = shown or await _run_unless_hung(laboratory, experiment, seen)
        suite = _suite_or_stop(shown, baseline)
        doubts.append(suite.unreliable)
        return suite

    planner = attrs.evolve(Planner.of(terms, baseline, before, after, changes), early=replayed)
    if changes.hidden and not rules.judge(planner.evidence, terms).failing:
        raise _EarlyResult(Result(Status.FAIL, about_hidden_files(changes.hidden)))
    evidence = planner.evidence if ran.command.timed_out else await run_plan(planner.plan(), run)
    findings = await to_thread.run_sync(rules.judge, evidence, terms)
    # A runner that we could read before the work was silenced by the work.
    is_refused_anyway = findings.failing or (findings.nothing_ran and before.has_tests)
    if any(doubts) and not is_refused_anyway:
        raise _EarlyResult(Result(Status.INCONCLUSIVE, next(filter(None, doubts))))
    return JudgedClaim(
        laboratory=laboratory,
        evidence=evidence,
        findings=findings,
        ran=ran,
        seconds=seen.seconds,
        opened=watch.notes.opened,
        find_every_witness=lambda: run_plan(planner.every_witness(), run),
    )


async def _run_unless_hung(
    laboratory: Laboratory, experiment: Experiment, on_the_work: Observation
) -> Ran:
    """Run an experiment. End one that may hang once it has taken far longer than the whole suite.

    It then shows nothing, since its tests may only be slow. A build is given all its time.
    """
    limit = HANG_IN_SUITES * on_the_work.seconds + HANG_GRACE_SECONDS
    if experiment.may_hang and limit < laboratory.terms.timeout:
        ran = (await laboratory.run(attrs.evolve(experiment, timeout=limit))).ran
        unfinished = (start for start in ran.suite.starts if not start.finished)
        has_begun = any(start.tests or start.runner in _BUILD_NOTHING for start in unfinished)
        if not ran.command.timed_out:
            return ran
        if has_begun:
            return ran._replace(suite=SuiteRun(exit_code=None))
    return (await laboratory.run(experiment)).ran


async def _run_on_the_work(
    laboratory: Laboratory,
    watch: Watch,
    before: SuiteRun,
    forgive: Collection[str],
    early: EarlyReplay,
) -> Observation:
    """Run the suite on the work, and end the check if it tested other files."""
    paths = {*await laboratory.files.paths()}.difference(watch.changes).union(watch.changed)
    store = laboratory.files.results
    is_as_at_the_lock = store and store.scope and store.scope.is_untouched and not watch.changes

    async def start(is_renewed: bool) -> Observation:
        experiment = Experiment(
            title="after the work, built afresh" if is_renewed else "after the work",
            files=Mixture(renewed=list(filter(is_source, paths if is_renewed else watch.changed))),
            watch=watch,
            forgive=forgive,
            is_first=not is_renewed,
            most_age=RECENT_SECONDS if is_as_at_the_lock else 0,
        )
        return await laboratory.run(experiment, early.may_have_disturbed)

    def missed_the_code(seen: Observation) -> bool:
        ran = seen.ran
        if why_it_cannot_run(ran):
            return False
        is_test = laboratory.conventions(before, ran.suite, paths).is_test_file
        return watch.missed_the_code(ran.suite, ran.command.output, paths, is_test)

    seen = await watch.run(start, missed_the_code)
    if isinstance(seen, str):
        raise _EarlyResult(Result(Status.INCONCLUSIVE, seen))
    return seen


def _suite_or_stop(ran: Ran, baseline: Baseline) -> SuiteRun:
    """Return a run's results, or end the comparison if the command could not run."""
    if ran.command.trouble is not None:
        raise _EarlyResult(Result(Status.INCONCLUSIVE, ran.command.trouble))
    return with_families_merged(ran.suite, baseline.unstable)
