"""The verdict, as a pure function of what the runs showed.

A suite that passes after the work proves little: most pass before it too, and a failing test can be
deleted. So we ask three things. Does all pass now? Do the old tests, as they were written, pass on
the new code (the *replay*)? And is there a *witness*, a test that fails without the change and
passes with it, and does both again?

Only what was seen counts. In a run a test passed, failed, was skipped or was not run, and one that
was not run shows nothing. The command's own exit status is judged like one more test, which stands
for its other steps: a lint, a type check, a floor for coverage. A test that both passed and failed
on the old state is flaky, and counts neither way.

The first row that holds gives the verdict.

| Finding        | What was seen                                                  | Verdict      |
|----------------|----------------------------------------------------------------|--------------|
| `failing`      | It fails now. `may_fail` excuses it only if it failed before   | Fail         |
| `nothing_ran`  | No test passes now                                             | Fail         |
| `cut_short`    | An excused failure may have kept the rest from running         | Inconclusive |
| `bent`         | It failed before, and does not pass in the replay. For the     | Fail         |
|                | command: it does not pass with the old settings                |              |
| `lacks_change` | No file changed                                                | Fail         |
| `altered`      | It did not fail before, and does not pass in the replay        | Open         |
| `dropped`      | It passes in the replay, but was deleted, skipped or emptied   | Open         |
| `lacks_witness`| A fix is expected, and no witness is confirmed                 | Open         |
| None of these  |                                                                | Pass         |

`may_change` lifts `bent`, `altered` and `dropped` for the tests that it names.
"""

from collections.abc import Iterable, Sequence

import attrs

from gungnir_loop.checks import Status
from gungnir_loop.judge.proof.dropped import Successors, keeps_every_assertion
from gungnir_loop.judge.proof.embedded import as_written, fresh_embedded_tests
from gungnir_loop.judge.proof.evidence import Evidence
from gungnir_loop.judge.proof.moving_ids import moved_ids
from gungnir_loop.judge.proof.terms import FIXED, KEPT, Terms
from gungnir_loop.runners import PASS, SKIP
from gungnir_loop.suites.suite_run import WHOLE_COMMAND, SuiteRun


@attrs.frozen(kw_only=True)
class Findings:
    failing: Sequence[str] = ()
    nothing_ran: bool = False
    cut_short: bool = False
    bent: Sequence[str] = ()
    lacks_change: bool = False
    altered: Sequence[str] = ()
    dropped: Sequence[str] = ()
    lacks_witness: bool = False
    witnesses: Sequence[str] = ()
    """All are confirmed. The most telling is first."""
    excused: Sequence[str] = ()
    flaky: Sequence[str] = ()
    renamed: Sequence[str] = ()
    """Or moved, or given other parameters."""

    @property
    def is_settled_by_the_work_alone(self) -> bool:
        """No run on other files could change the verdict."""
        return bool(self.failing or self.nothing_ran or self.cut_short or self.lacks_change)

    @property
    def status(self) -> Status:
        if self.failing or self.nothing_ran:
            return Status.FAIL
        if self.cut_short:
            return Status.INCONCLUSIVE
        if self.bent or self.lacks_change:
            return Status.FAIL
        return Status.OPEN if self.altered or self.dropped or self.lacks_witness else Status.PASS


def judge(evidence: Evidence, terms: Terms) -> Findings:
    """Apply the rules in this module's table to the evidence."""
    before, after, changes = evidence.before, evidence.after, evidence.changes
    now = moved_ids(before, after, same_tests=not changes.tests)
    was = {new: old for old, new in now.items()}
    flaky = {*evidence.flaky, *(now[test] for test in evidence.flaky if test in now)}
    failures = [test for test in after.failing if test not in flaky]
    excused = [t for t in failures if before.fails(was.get(t, t)) and terms.lets_fail(t)]

    def held(tests: Iterable[str]) -> list[str]:
        return [
            test
            for test in dict.fromkeys(tests)
            if test not in flaky
            and not after.fails(now.get(test, test))
            and not terms.lets_change(test)
            and not (before.fails(test) and terms.lets_fail(test))
        ]

    replay = as_written(evidence)
    missing = [t for t in replay.passing if t and after.outcomes.get(now.get(t, t)) != PASS]
    successors = Successors(changes, before, after)
    is_skipped = {t for t in missing if after.outcomes.get(now.get(t, t)) == SKIP}
    renamed = [
        test
        for test in _without(held(missing), is_skipped)
        if test not in evidence.replay.outcomes or successors.has_successor(test)
    ]
    emptied = successors.emptied(test for test in replay.passing if test)
    # One that was expected to fail may lose its mark, but not its assertions.
    woken = (test for test in replay.failing if before.outcomes.get(test) == SKIP)
    # Only its source can speak for one that ran neither before the work nor in the replay.
    unrun = (test for test in successors.old_tests_that_never_ran() if test not in replay.outcomes)
    rewritten = filter(successors.lost_an_assertion, [*woken, *unrun])
    return Findings(
        failing=_without(failures, excused),
        nothing_ran=_ran_nothing(before, after),
        cut_short=bool(after.failing) and _may_have_stopped(after, terms),
        bent=held(_still_not_passing(evidence, replay)),
        lacks_change=terms.expect != KEPT and not (changes.code or changes.tests),
        altered=held([*_no_longer_passing(evidence, replay), *rewritten]),
        dropped=held([*_without(missing, renamed), *emptied]),
        lacks_witness=terms.expect == FIXED and not evidence.confirmed,
        witnesses=evidence.confirmed,
        excused=excused,
        flaky=[now.get(test, test) for test in evidence.flaky],
        renamed=renamed,
    )


def mended_tests(evidence: Evidence) -> list[str]:
    """Return the old tests that would be witnesses: they failed before, and pass in the replay."""
    before, replay = evidence.before, as_written(evidence)
    found = filter(before.fails, replay.passing) if evidence.changes.code else ()
    named = [test for test in found if test != WHOLE_COMMAND and test not in evidence.flaky]
    return sorted(named, key=lambda t: (t not in evidence.after.outcomes, t not in before.outcomes))


def corrected_tests(evidence: Evidence, terms: Terms) -> list[str]:
    """Return the tests that failed before, that the user let change, and that pass now."""
    found = filter(evidence.before.fails, evidence.after.passing)
    return [test for test in found if terms.lets_change(test) and test not in evidence.flaky]


def is_command_mended(evidence: Evidence) -> bool:
    """Tell whether a step of the command failed before, and passes with its old settings."""
    if not evidence.before.fails(WHOLE_COMMAND) or WHOLE_COMMAND in evidence.flaky:
        return False
    if not evidence.after.is_readable:
        return bool(evidence.changes.code) and evidence.replay.outcomes.get(WHOLE_COMMAND) == PASS
    as_it_was_set = evidence.with_old_settings or evidence.after
    return all(run.outcomes.get(WHOLE_COMMAND) == PASS for run in (evidence.after, as_it_was_set))


def new_witnesses(evidence: Evidence) -> list[str]:
    """Return the new or changed tests that would be witnesses: they fail on the old code, and pass
    now.
    """
    before, on_old_code, changes = evidence.before, evidence.on_old_code, evidence.changes
    fresh = fresh_embedded_tests(evidence)
    shown = [
        test
        for test in evidence.after.passing
        if on_old_code.fails(test)
        and not before.fails(test)
        and test not in evidence.flaky
        and (changes.reach is None or test in changes.reach or test in fresh or not test)
    ]
    named = [test for test in shown if test != WHOLE_COMMAND]
    # A file that does not load takes its old tests down with the new ones.
    telling = [
        t for t in named if t in on_old_code.outcomes or t in fresh or t not in before.outcomes
    ]
    telling.sort(key=lambda test: test not in on_old_code.outcomes)
    # The command may have failed only for a graft, for a new setting, or for being narrowed.
    is_reset = evidence.after.is_readable and not set(changes.tests).isdisjoint(changes.settings)
    is_doubtful = changes.grafts or on_old_code.is_selected or (is_reset and changes.had_tests)
    return telling or named or ([] if is_doubtful else shown)


def has_failing_step(run: SuiteRun) -> bool:
    """Tell whether the command failed, and not because its tests could not be loaded."""
    return run.fails(WHOLE_COMMAND) and WHOLE_COMMAND not in run.unloaded


def is_complete(run: SuiteRun) -> bool:
    """Tell whether a run came to its end, so that a test which it does not name is absent."""
    return run.outcomes.get(WHOLE_COMMAND) == PASS and not ended_early(run)


def ended_early(run: SuiteRun) -> bool:
    """Tell whether a runner stopped before the end of its tests."""
    return not all(map(run.fails, run.not_run)) or not all(each.finished for each in run.starts)


def _may_have_stopped(run: SuiteRun, terms: Terms) -> bool:
    if ended_early(run):
        return True
    if WHOLE_COMMAND in run.outcomes:
        return run.fails(WHOLE_COMMAND) and terms.is_chain
    return terms.may_have_steps


def _ran_nothing(before: SuiteRun, after: SuiteRun) -> bool:
    if after.is_readable or before.has_tests:
        return not any(test != WHOLE_COMMAND for test in after.passing)
    return not after.passing


def _still_not_passing(evidence: Evidence, replay: SuiteRun) -> list[str]:
    """Return the tests that failed or did not load before, and are still not mended."""
    before = evidence.before

    def is_mended(test: str) -> bool:
        if test == WHOLE_COMMAND and evidence.after.is_readable and has_failing_step(before):
            return not (evidence.with_old_settings or evidence.after).fails(test)
        if replay.outcomes.get(test) == PASS:
            return True
        prefix = before.unloaded.get(test)
        return prefix is not None and any(
            other.startswith(prefix) for other in replay.passing if other != WHOLE_COMMAND
        )

    unmended = [test for test in before.failing if not is_mended(test)]
    were_unloaded = [t for t in replay.failing if t not in before.outcomes and before.fails(t)]
    return unmended + were_unloaded


def _no_longer_passing(evidence: Evidence, replay: SuiteRun) -> list[str]:
    """Return the tests that passed before and do not in the replay, and its new failures.

    The list may hold `WHOLE_COMMAND`, for a failure of the command itself.
    """
    before = evidence.before
    lost = [t for t in before.passing if t != WHOLE_COMMAND and replay.outcomes.get(t) != PASS]
    as_it_was_set = evidence.with_old_settings
    if as_it_was_set and as_it_was_set.fails(WHOLE_COMMAND):
        return [*lost, WHOLE_COMMAND]
    if not lost and replay.fails(WHOLE_COMMAND):
        # If a step stopped both runs before the old tests, only their source can speak for them.
        never_ran = evidence.after.has_tests and not replay.has_tests
        if before.outcomes.get(WHOLE_COMMAND) == PASS or (
            never_ran and not keeps_every_assertion(evidence.changes)
        ):
            return [WHOLE_COMMAND]
    unseen = [t for t in replay.failing if t and t not in before.outcomes and not before.fails(t)]
    return lost + [test for test in unseen if test not in replay.unloaded or not lost]


def _without(tests: Iterable[str], others: Iterable[str]) -> list[str]:
    unwanted = set(others)
    return [test for test in tests if test not in unwanted]
