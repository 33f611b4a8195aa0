"""The runs that a claim needs: after, and then the replay and the witness if they can tell more."""

import contextlib
from collections.abc import Collection
from pathlib import PurePosixPath

import attrs
from anyio import to_thread

from gungnir_loop.checks import CheckContext, NoSnapshot, Result, Settings, Status
from gungnir_loop.judge.check_files import Mixture
from gungnir_loop.judge.proof import rules
from gungnir_loop.judge.proof.baseline import Baseline, folded
from gungnir_loop.judge.proof.experiment import Experiment, Laboratory
from gungnir_loop.judge.proof.first_run import take_baseline
from gungnir_loop.judge.proof.right_files import run_on_the_work
from gungnir_loop.judge.proof.rules import Evidence, Terms
from gungnir_loop.judge.proof.sorting import SortedChanges, Sorter
from gungnir_loop.judge.proof.wording import Wording, about_hidden_files, why_it_cannot_run
from gungnir_loop.runners import FAIL, PASS
from gungnir_loop.suites.output.excerpts import condensed
from gungnir_loop.suites.running import Ran
from gungnir_loop.suites.suite_run import WHOLE_COMMAND, SuiteRun


@attrs.define
class _Ended(Exception):
    result: Result


async def compare(laboratory: Laboratory) -> Result:
    baseline = Baseline.among(laboratory.settings)
    result = await SuiteComparison.of(laboratory, baseline).result()
    if baseline.reused and result.status in (Status.FAIL, Status.OPEN):
        fresh = await take_baseline(laboratory, may_reuse=False)
        if attrs.evolve(fresh, reused=True) != baseline:
            return await SuiteComparison.of(laboratory, fresh).result()
    return result


@attrs.frozen
class SuiteComparison:
    laboratory: Laboratory
    baseline: Baseline

    @classmethod
    def of(cls, laboratory: Laboratory, baseline: Baseline) -> "SuiteComparison":
        return cls(attrs.evolve(laboratory, outputs=frozenset(baseline.outputs)), baseline)

    @property
    def settings(self) -> Settings:
        return self.laboratory.settings

    @property
    def context(self) -> CheckContext:
        return self.laboratory.context

    @property
    def terms(self) -> Terms:
        """A pattern for the command's own text stands for its exit status."""

        def patterns(key: str) -> list[str]:
            given = self.settings.get(key, [])
            return [*given, *[WHOLE_COMMAND] * rules.matches(self.settings["tests"], given)]

        expect = self.settings.get("expect", rules.FIXED)
        return Terms(patterns("may_fail"), patterns("may_change"), expect)

    async def result(self) -> Result:
        try:
            return await self._result()
        except _Ended as ended:
            return ended.result
        except NoSnapshot as error:
            return Result(Status.INCONCLUSIVE, str(error))

    async def _result(self) -> Result:
        seen = await run_on_the_work(self.laboratory, self.baseline.run())
        if isinstance(seen, str):
            return Result(Status.INCONCLUSIVE, seen)
        ran = self._vetted(seen.ran)
        before, after = self.baseline.run(), ran.suite
        if ran.command.denied and not after.has_tests and after.failing:
            return Result(
                Status.INCONCLUSIVE, why_it_cannot_run(ran), condensed(ran.command.output)
            )
        flaky = frozenset(self.baseline.flaky)
        evidence = Evidence(before=before, after=after, replay=after, flaky=flaky)
        findings = rules.judge(evidence, self.terms)
        changed: Collection[str] = ()
        if not (findings.failing or findings.nothing_ran or ran.command.timed_out):
            evidence, changed = await self._compared(evidence)
            findings = rules.judge(evidence, self.terms)
        return await to_thread.run_sync(
            Wording(self.settings, evidence, findings, ran, changed).result
        )

    async def _compared(self, evidence: Evidence) -> tuple[Evidence, Collection[str]]:
        """With the test files that changed."""
        before, after = evidence.before, evidence.after
        changes = await Sorter(
            settings=self.settings,
            context=self.context,
            locked=self.laboratory.files,
            runners=self.laboratory.runners,
            before=before,
            after=after,
            outputs=frozenset(self.baseline.outputs),
        ).changes()
        if changes.hidden:
            raise _Ended(Result(Status.FAIL, about_hidden_files(changes.hidden)))
        if not changes.had_tests and (after.is_readable or changes.tests):
            before = before.without({WHOLE_COMMAND})  # it failed for want of tests
        evidence = attrs.evolve(
            evidence,
            before=before,
            code_changed=bool(changes.code),
            tests_changed=bool(changes.tests),
            untried=_untried(after, changes),
        )
        if changes.tests and changes.code:
            evidence = await self._with_swapped_runs(evidence, changes)
        elif changes.tests:
            evidence = attrs.evolve(evidence, replay=before)
        replay = _as_written(evidence, changes)
        return attrs.evolve(evidence, replay=replay), changes.tests

    async def _with_swapped_runs(self, evidence: Evidence, changes: SortedChanges) -> Evidence:
        async def with_old(title: str, paths: Collection[str]) -> SuiteRun:
            experiment = Experiment(title=title, files=Mixture(old=[*paths, *changes.outputs]))
            return self._vetted((await self.laboratory.run(experiment)).ran).suite

        async def with_witness(evidence: Evidence) -> Evidence:
            witness = await with_old("the new tests on the old code", changes.code)
            untouched = await self._untouched(evidence.before, witness, changes)
            return attrs.evolve(evidence, witness=witness, untouched=untouched)

        def needs_witness(evidence: Evidence) -> bool:
            findings = rules.judge(attrs.evolve(evidence, untried=()), self.terms)
            return findings.lacks_witness and not findings.bent

        # The replay goes last where it can, so that what the command builds is of the new code.
        tried = needs_witness(evidence)
        evidence = await with_witness(evidence) if tried else evidence
        if changes.had_tests:
            old_tests = set(changes.tests).difference(changes.needed_by_code)
            replay = await with_old("the old tests on the new code", old_tests)
            evidence = attrs.evolve(evidence, replay=replay)
        return await with_witness(evidence) if needs_witness(evidence) and not tried else evidence

    def _vetted(self, ran: Ran) -> Ran:
        if ran.command.trouble is not None:
            raise _Ended(Result(Status.INCONCLUSIVE, ran.command.trouble))
        return ran._replace(suite=folded(ran.suite, self.baseline.unstable))

    async def _untouched(
        self, before: SuiteRun, witness: SuiteRun, changes: SortedChanges
    ) -> set[str]:
        """Old tests that fail on the old code with no changed file behind it: by chance."""
        suspects = {
            test: witness.files.get(test) for test in witness.failing if test in before.outcomes
        }
        names = [PurePosixPath(path).stem.encode() for path in changes.tests]
        unchanged = set()
        for file in set() if changes.fixtures_changed else set(filter(None, suspects.values())):
            with contextlib.suppress(OSError):
                source = await self.context.read(file)
                if file not in changes.tests and not any(name in source for name in names):
                    unchanged.add(file)
        return {test for test, file in suspects.items() if file in unchanged}


def _untried(after: SuiteRun, changes: SortedChanges) -> set[str]:
    """Embedded tests that are new, or assert something new."""
    stricter = {
        key
        for old, new in changes.embedded
        for key, expectations in new.expectations.items()
        if key not in old.tests or set(expectations) - set(old.expectations.get(key, ()))
    }
    return {test for test, key in after.embedded.items() if key in stricter}


def _as_written(evidence: Evidence, changes: SortedChanges) -> SuiteRun:
    """The replay, less what it cannot show: tests that are switched off or edited in place."""
    before, after, replay = evidence.before, evidence.after, evidence.replay
    outcomes = dict(replay.outcomes)
    if changes.manifests:
        only_manifests = set(changes.tests) == set(changes.manifests)
        for test in replay.passing:
            file = replay.files.get(test)
            is_same = only_manifests or (
                file and file not in changes.tests and file not in changes.code
            )
            if is_same and test in before.outcomes and after.outcomes.get(test) != PASS:
                del outcomes[test]
    edited, loosened, removed = set(), set(), set()
    for old, new in changes.embedded:
        for key, source in old.tests.items():
            if key not in new.tests and old.expectations.get(key):
                removed.add(key)
            elif new.tests.get(key, source) != source:
                edited.add(key)
                if set(old.expectations.get(key, ())) - set(new.expectations.get(key, ())):
                    loosened.add(key)
    for test, key in after.embedded.items():
        if key in (edited if before.outcomes.get(test) == FAIL else loosened):
            outcomes[test] = FAIL
    if not before.has_tests:  # nothing compiled, so only their source shows that they were there
        outcomes |= dict.fromkeys(sorted(removed), FAIL)
    return attrs.evolve(replay, outcomes=outcomes)
