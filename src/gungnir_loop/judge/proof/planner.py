"""Which experiment comes next: on which files, and with which tests. Pure.

A plan is a generator. It yields an experiment, is sent its run, and returns what it has learnt.

To save time an experiment takes only the tests that it needs. But a test may behave otherwise alone
than in the suite. So a narrowed run is compared only with one that was narrowed alike. Where it
would count against the work, the whole suite is run in its place, unless it only shows that a test
which the work rewrote needed rewriting.
"""

from collections.abc import Collection, Generator, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

import attrs

from gungnir_loop.judge.check_files import Mixture
from gungnir_loop.judge.proof import rules
from gungnir_loop.judge.proof.baseline import Baseline
from gungnir_loop.judge.proof.dropped import Successors
from gungnir_loop.judge.proof.embedded import fresh_embedded_tests, with_grafts_named
from gungnir_loop.judge.proof.evidence import Evidence, SortedChanges
from gungnir_loop.judge.proof.experiment import Experiment
from gungnir_loop.judge.proof.moving_ids import moved_ids, with_ids_of
from gungnir_loop.judge.proof.terms import FIXED, KEPT, Terms
from gungnir_loop.runners import PASS, SKIP
from gungnir_loop.suites.suite_run import EVERY_TEST, WHOLE_COMMAND, SuiteRun
from gungnir_loop.text import counted

T = TypeVar("T")
Plan: TypeAlias = Generator[Experiment, SuiteRun, T]

_BEFORE = "before the work"
_ON_OLD_CODE = "the new tests on the old code"
_REPLAY = "the old tests on the new code"
_EARLY_REPLAY = "after the work, and beside it the old tests"
_OLD_ALIKE = "the same tests on the old code"
_OLD_SETTINGS = "the work with the old settings"
_OLD_AGAIN = "the witness again on the old code"
_NEW_AGAIN = "the witness again on the new code"
_PASSES_AT_FIRST, _PASSES_LATER = 4, 8
"""The runs in which a witness must pass again, unless one run can repeat it.

Three results come before those. So a test that fails half the time gets through the first try once
in 128 checks, and all later tries together add less than once in 500.
"""


def first_runs(old: Mixture, most_age: float = 0) -> Plan[Baseline]:
    """Plan the baseline's runs.

    What fails is run again, to tell a flaky test from one that is broken.
    """
    whole = _experiment(_BEFORE, old, holds_floor=True)
    first = yield attrs.evolve(whole, is_first=True, most_age=most_age)
    if not first.failing:
        return Baseline.of(first)
    title = f"{_BEFORE}, again"
    second = with_ids_of(first, (yield _experiment(title, old, first.failing, holds_floor=True)))
    if second.is_selected:
        if all(map(second.fails, first.failing)):
            return attrs.evolve(Baseline.of(first), fail_alone=first.failing)
        second = with_ids_of(first, (yield _experiment(title, old, holds_floor=True)))
    flaky = [
        test
        for test in dict.fromkeys([*first.failing, *second.failing])
        if any(not run.fails(test) and _has_seen(run, test) for run in (first, second))
    ]
    outcomes, files = {**second.outcomes, **first.outcomes}, {**second.files, **first.files}
    return Baseline.of(attrs.evolve(first, outcomes=outcomes, files=files), flaky)


def still_skips(stored: SuiteRun, old: Mixture) -> Plan[bool]:
    """Tell whether the tests that a stored run skipped are skipped here too."""
    skipped = [test for test, outcome in stored.outcomes.items() if outcome == SKIP]
    if not skipped:
        return True
    again = with_ids_of(
        stored, (yield _experiment("what was skipped before the work", old, skipped))
    )
    return all(again.outcomes.get(test) == SKIP for test in skipped)


def is_outdated(evidence: Evidence) -> bool:
    """Tell whether a stored baseline may be outdated, since tests that it skipped run now."""
    successors = Successors(evidence.changes, evidence.before, evidence.after)
    return bool(successors.old_tests_not_seen_before())


def still_refuses(findings: rules.Findings, evidence: Evidence, old: Mixture) -> Plan[bool]:
    """Plan a rerun of the tests that a refusal names, and return whether they do as stored.

    One that names none, as for want of a witness, rests on every test.
    """
    before = evidence.before
    named = {*findings.failing, *findings.bent, *findings.altered, *findings.dropped}
    if not named or WHOLE_COMMAND in named or not rules.is_complete(before):
        return False
    if not (known := named & before.outcomes.keys()):
        return True
    again = with_ids_of(before, (yield _experiment(f"{_BEFORE}, again", old, known)))
    return all(again.outcomes.get(test) == before.outcomes[test] for test in known)


def forgiven_on_the_work(terms: Terms, baseline: Baseline) -> Collection[str]:
    """Return the failures that the run on the work is to go on past.

    With no failure that could be let off, the first one may as well end the command.
    """
    return [EVERY_TEST] if terms.may_fail or baseline.flaky else []


def early_replay(changes: SortedChanges) -> Experiment | None:
    """Return the replay that may be made beside the run on the work, if one is forecast."""
    later = changes.later
    if not changes.code or changes.reach is None or later.tests <= later.edited:
        return None
    experiment = _experiment(_EARLY_REPLAY, _old_tests(changes), later.tests)
    # Where there are edited tests, their own replay checks the types.
    return attrs.evolve(experiment, checks_types=not (changes.keeps_old_types or later.edited))


def fails_alone(run: SuiteRun) -> Plan[bool]:
    """Tell whether a test that failed in this run on the work does so in any of several more."""
    if run.fails(WHOLE_COMMAND):
        return False  # Only a whole run can tell.
    for _ in range(_PASSES_LATER):
        again = yield _experiment("what failed after the work, alone", Mixture(), run.failing)
        if any(map(with_ids_of(run, again).fails, run.failing)):
            return True
    return False


class _Trial(NamedTuple):
    """Tests that look like witnesses, and the files on which they failed and passed."""

    tests: Sequence[str]
    old: Mixture
    new: Mixture
    ids: SuiteRun
    """A run whose ids they go by."""


@attrs.define
class Planner:
    """Plans the experiments for one claim, from the run on the work onwards."""

    terms: Terms
    baseline: Baseline
    evidence: Evidence
    early: SuiteRun | None = None
    """What `early_replay` showed, offline."""
    _is_first_try: bool = attrs.field(default=True, init=False)
    """No test has had a second chance to look like a witness."""

    @classmethod
    def of(
        cls,
        terms: Terms,
        baseline: Baseline,
        before: SuiteRun,
        after: SuiteRun,
        changes: SortedChanges,
    ) -> "Planner":
        if not changes.had_tests and (after.is_readable or changes.tests):
            before = before.without({WHOLE_COMMAND})  # It failed for want of tests.
        replay = with_ids_of(before, after, same_tests=not changes.tests)
        evidence = Evidence(
            changes=changes, before=before, after=after, replay=replay, flaky=baseline.flaky
        )
        return cls(terms, baseline, evidence)

    def plan(self) -> Plan[Evidence]:
        """Yield the experiments that a verdict needs, and return the evidence."""
        yield from self._try_what_never_ran()
        if self._findings().is_settled_by_the_work_alone:
            return self.evidence
        # The new code goes last, so that what the command builds in place is of the new code.
        has_candidates = any(trial.tests for trial in self._trials_of_what_failed_before())
        is_tried = self.terms.expect == FIXED and not has_candidates
        if is_tried:
            yield from self._try_the_new_tests()
        yield from self._replay()
        yield from self._try_the_old_settings()
        if self.terms.expect == KEPT or self._findings().bent:
            return self.evidence
        for trial in self._trials_of_what_failed_before():
            if trial.tests and not self.evidence.confirmed:
                yield from self._confirm_mended(trial)
        if self.terms.expect == FIXED and not self.evidence.confirmed:
            if not is_tried:
                yield from self._try_the_new_tests()
            yield from self._confirm_new()
        return self.evidence

    def every_witness(self) -> Plan[Evidence]:
        """Confirm the remaining witnesses too.

        `plan` stops at the first that it confirms, which may not be those that show most.
        """
        known = self.evidence
        if known.on_old_code.is_selected or not known.on_old_code.outcomes:
            yield from self._try_the_new_tests(whole=True)
        more = [t for t in rules.new_witnesses(self.evidence) if t and t not in known.confirmed]
        if not more:
            return known
        yield from self._confirm(_Trial(more, self._old_code, Mixture(), known.after), more)
        confirmed = [*self.evidence.confirmed, *known.confirmed]
        return attrs.evolve(known, confirmed=confirmed, on_old_code=self.evidence.on_old_code)

    @property
    def _changes(self) -> SortedChanges:
        return self.evidence.changes

    @property
    def _old_state(self) -> Mixture:
        return self._with_old([*self._changes.code, *self._changes.tests])

    @property
    def _old_code(self) -> Mixture:
        return attrs.evolve(self._with_old(self._changes.code), edits=self._changes.grafts)

    @property
    def _old_tests(self) -> Mixture:
        return _old_tests(self._changes)

    def _with_old(self, paths: Collection[str]) -> Mixture:
        return _with_old(self._changes, paths)

    def _findings(self) -> rules.Findings:
        return rules.judge(self.evidence, self.terms)

    def _learn(self, **seen: object) -> None:
        """Set these fields of the evidence."""
        self.evidence = attrs.evolve(self.evidence, **seen)  # type: ignore[arg-type]

    def _try_what_never_ran(self) -> Plan[None]:
        """Run on the old state the failing tests that have no result there.

        Whether a failing test is broken or may be excused depends on its old result.
        """
        before = self.evidence.before
        unseen = [t for t in self._findings().failing if t and not _has_seen(before, t)]
        if unseen and before.has_tests:
            title = "what did not get to run before the work"
            run = yield _experiment(title, self._old_state, unseen)
            found = with_ids_of(self.evidence.after, run, same_tests=False).outcomes
            outcomes = {**{t: found[t] for t in unseen if t in found}, **before.outcomes}
            self._learn(before=attrs.evolve(before, outcomes=outcomes))

    def _try_the_new_tests(self, whole: bool = False) -> Plan[None]:
        """Plan a run of the new tests on the old code, and add it to the evidence.

        Unless `whole` is set, it tries the likely witnesses first, and the whole suite only if
        they give none.
        """
        changes, after = self._changes, self.evidence.after
        if not changes.code or not (changes.tests or changes.grafts):
            return
        only = None if whole else self._likely_witnesses()
        run = yield from self._run(_ON_OLD_CODE, self._old_code, only or None, after)
        self._learn(on_old_code=run)
        if run.is_selected and not rules.new_witnesses(self.evidence):
            self._is_first_try = False
            yield from self._try_the_new_tests(whole=True)

    def _likely_witnesses(self) -> set[str]:
        """Return the tests that are new or rewritten, or else all that the changed files can
        affect.
        """
        evidence, changes = self.evidence, self._changes
        likely = {*Successors(changes, evidence.before, evidence.after).new_or_rewritten()}
        likely = likely or evidence.after.outcomes.keys() & (changes.reach or ())
        if likely or changes.reach is not None:
            likely.update(fresh_embedded_tests(evidence))
        return likely

    def _replay(self) -> Plan[None]:
        """Run the old tests, as they were written, on the new code."""
        changes, before = self._changes, self.evidence.before
        if not changes.tests or not changes.had_tests:
            return
        if not changes.code:
            self._learn(replay=before)
            return
        guess = self.evidence.replay
        mended = {test for test in before.failing if not guess.fails(test)}
        if changes.reach is not None and rules.is_complete(before) and self._fail_alone(mended):
            unrun = Successors(changes, before, self.evidence.after).old_tests_that_never_ran()
            only = {*before.outcomes.keys() & changes.reach, *mended, *unrun}
            new = guess.outcomes.keys() & changes.reach
            self._learn(replay=guess.without({*only, *new}))
            if only:
                run = yield from self._replay_some(only, guess)
                self._learn(replay=_overlaid(self.evidence.replay, run) if run.is_selected else run)
                if not run.is_selected:
                    return
            findings = self._findings()
            if not findings.bent and (yield from self._were_altered(findings.altered, only)):
                return
        self._learn(replay=(yield from self._run(_REPLAY, self._old_tests, None, before)))

    def _replay_some(self, only: set[str], on_the_work: SuiteRun) -> Plan[SuiteRun]:
        """Replay these tests, or take the early replay if each test did there as it did before.

        A test may pass offline by doing nothing. So that run speaks only for the tests that did
        the same on the work, as they were written. It shows that they needed no new test's help.
        """
        before, edited = self.evidence.before, self._changes.later.edited
        early = self.early and with_ids_of(before, self.early)
        if early and only <= early.outcomes.keys() and _does_as_before(early, before):
            rest = {t for t in only if on_the_work.outcomes.get(t) != before.outcomes[t]} | edited
            if not rest:
                return early
            run = yield from self._run(_REPLAY, self._old_tests, rest, before)
            if rest <= run.outcomes.keys() and _does_as_before(run, before):
                return early
        return (yield from self._run(_REPLAY, self._old_tests, only, before))

    def _were_altered(self, tests: Sequence[str], only: Collection[str]) -> Plan[bool]:
        """Return whether the work rewrote each test, and narrowing is not why it fails."""
        if not tests:
            return True
        before, after = self.evidence.before, self.evidence.after
        if not only or not all(map(Successors(self._changes, before, after).is_rewritten, tests)):
            return False
        alike = yield from self._run(_OLD_ALIKE, self._old_state, only, before)
        return all(alike.outcomes.get(test) == PASS for test in tests)

    def _try_the_old_settings(self) -> Plan[None]:
        """Plan a run of the work with the old test settings, if new ones may be why it passes."""
        before, after = self.evidence.before, self.evidence.after
        never_ended = WHOLE_COMMAND not in before.outcomes and self.terms.may_have_steps
        is_in_doubt = rules.has_failing_step(before) or (never_ended and before.has_tests)
        passes = after.is_readable and not after.fails(WHOLE_COMMAND)
        if is_in_doubt and passes and self._changes.settings:
            files = self._with_old(self._changes.settings)
            self._learn(
                with_old_settings=(yield _experiment(_OLD_SETTINGS, files, holds_floor=True))
            )

    def _trials_of_what_failed_before(self) -> list[_Trial]:
        evidence, old = self.evidence, self._old_state
        command = [WHOLE_COMMAND] if rules.is_command_mended(evidence) else []
        return [
            _Trial(rules.mended_tests(evidence), old, self._old_tests, evidence.before),
            _Trial(rules.corrected_tests(evidence, self.terms), old, Mixture(), evidence.before),
            _Trial(command, old, Mixture(), evidence.before),
        ]

    def _confirm_mended(self, trial: _Trial) -> Plan[None]:
        """Confirm as witnesses tests that failed twice before.

        If that was at the lock, ignored files may have changed since.
        """
        has_failed_again = self.baseline.after_the_work
        is_narrowed = False
        if self._fail_alone(trial.tests):
            is_narrowed = yield from self._confirm(trial, trial.tests, has_failed_again)
            if self.evidence.confirmed or not is_narrowed:
                return
        yield from self._confirm(trial, None, has_failed_again and not is_narrowed)

    def _confirm_new(self) -> Plan[None]:
        """Plan reruns to confirm the new witnesses, of the whole suite if narrow ones do not."""

        def trial() -> _Trial:
            tests = rules.new_witnesses(self.evidence)
            return _Trial(tests, self._old_code, Mixture(), self.evidence.after)

        if not (first := trial()).tests:
            return
        if (yield from self._confirm(first, first.tests)) and not self.evidence.confirmed:
            if self.evidence.on_old_code.is_selected:
                yield from self._try_the_new_tests(whole=True)
            if (second := trial()).tests:
                yield from self._confirm(second, None)

    def _confirm(
        self, trial: _Trial, only: Collection[str] | None, has_failed_again: bool = False
    ) -> Plan[bool]:
        """Run the tests again on each side, and return whether the runs were narrowed."""
        failing, passing = list(trial.tests), []
        holds_floor = trial.old == self._old_state
        if not has_failed_again:
            old = yield from self._run(_OLD_AGAIN, trial.old, only, trial.ids, holds_floor)
            failing = list(filter(old.fails, trial.tests))
            passing = [test for test in trial.tests if old.outcomes.get(test) == PASS]
        new = yield from self._run(_NEW_AGAIN, trial.new, only, trial.ids, repeated=failing)
        passes = _PASSES_AT_FIRST if self._is_first_try else _PASSES_LATER
        passes += 1 if has_failed_again else 0  # It makes up for the run that was spared.
        self._is_first_try = False
        confirmed = yield from self._always_passing(failing, new, passes, trial, only)
        now = moved_ids(trial.ids, self.evidence.after, same_tests=not self._changes.tests)
        self._learn(
            confirmed=[now.get(test, test) for test in confirmed],
            unconfirmed=[test for test in trial.tests if not confirmed],
        )
        if trial.ids is self.evidence.before and not self.baseline.after_the_work:
            self._learn(outside=passing)
        return new.is_selected

    def _always_passing(
        self,
        tests: Sequence[str],
        first: SuiteRun,
        passes: int,
        trial: _Trial,
        only: Collection[str] | None,
    ) -> Plan[list[str]]:
        """Return those of the tests that pass in so many runs on the new code, `first` included."""
        passing = [test for test in tests if first.outcomes.get(test) == PASS]
        runs_left = passes - 1
        if first.is_repeated and passing:
            return passing
        # An honest test may dislike the marks in that run, or leave something that fails a repeat.
        if not passing:
            passing, runs_left = list(tests), _PASSES_LATER
        while passing and runs_left:
            again = yield from self._run(_NEW_AGAIN, trial.new, only, trial.ids)
            passing = [test for test in passing if again.outcomes.get(test) == PASS]
            runs_left -= 1
        return passing

    def _fail_alone(self, tests: Collection[str]) -> bool:
        """Tell whether each test, or its file, was seen to fail with no other test around."""
        before, alone = self.evidence.before, set(self.baseline.fail_alone)
        return all(test in alone or (alone and test not in before.outcomes) for test in tests)

    def _run(
        self,
        title: str,
        files: Mixture,
        only: Collection[str] | None,
        ids: SuiteRun,
        holds_floor: bool = False,
        repeated: Collection[str] = (),
    ) -> Plan[SuiteRun]:
        """Yield one experiment, and return its run with the tests named as they are in `ids`.

        If `only` is None, the whole suite runs.
        """
        embedded = ids.embedded.keys() & only if only and self._changes.grafts else ()
        hosts = {ids.files.get(test, "") for test in embedded} - {""}  # A graft has another id.
        experiment = _experiment(title, files, only and {*only, *hosts}, holds_floor)
        may_hang = title == _ON_OLD_CODE
        # An old test may assert what only a type checker sees.
        checks_types = title == _REPLAY and not self._changes.keeps_old_types
        run = yield attrs.evolve(
            experiment, repeated=repeated, may_hang=may_hang, checks_types=checks_types
        )
        if files.edits:
            run = with_grafts_named(ids, run)
        # A file that is not swapped may hold new tests, so it is only alike that are paired.
        return with_ids_of(ids, run, same_tests=not self._changes.embedded)


def _experiment(
    title: str, files: Mixture, only: Collection[str] | None = None, holds_floor: bool = False
) -> Experiment:
    """Build an experiment that goes on past failing tests, so that one hides no other."""
    only = None if only is None or WHOLE_COMMAND in only else only
    return Experiment(
        title=title if only is None else f"{title} ({counted(len(only), 'test')})",
        files=files,
        only=only,
        forgive=[EVERY_TEST],
        holds_floor=holds_floor,
    )


def _old_tests(changes: SortedChanges) -> Mixture:
    return _with_old(changes, set(changes.tests).difference(changes.needed_by_code))


def _with_old(changes: SortedChanges, paths: Collection[str]) -> Mixture:
    return Mixture(old=[*paths, *changes.outputs] if paths else ())


def _does_as_before(run: SuiteRun, before: SuiteRun) -> bool:
    """Tell whether a narrowed run came to its end, with no failure and no new outcome."""
    is_sound = run.is_selected and rules.is_complete(run) and not (run.failing or run.unreliable)
    return is_sound and run.outcomes.items() <= before.outcomes.items()


def _has_seen(run: SuiteRun, test: str) -> bool:
    """Tell whether the run has a result for this test, or shows that it is not there."""
    return test in run.outcomes or run.fails(test) or rules.is_complete(run)


def _overlaid(run: SuiteRun, more: SuiteRun) -> SuiteRun:
    return attrs.evolve(
        run,
        outcomes={**run.outcomes, **more.outcomes},
        unloaded={**run.unloaded, **more.unloaded},
        files={**run.files, **more.files},
    )
