"""The verdict, as a pure function of what the runs showed."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

import attrs

from gungnir_loop.checks import Status
from gungnir_loop.runners import FAIL, PASS
from gungnir_loop.suites.suite_run import WHOLE_COMMAND, SuiteRun, family_of

FIXED, SAME = "fixed", "same"
KEPT = "kept"
"""As `same`, but nothing need change. For a plan's stage that is checked again at the end."""


class Terms(NamedTuple):
    may_fail: Sequence[str] = ()
    may_change: Sequence[str] = ()
    expect: str = FIXED


@attrs.frozen(kw_only=True)
class Evidence:
    before: SuiteRun
    after: SuiteRun
    replay: SuiteRun
    """The old tests on the new code."""
    witness: SuiteRun = attrs.field(factory=SuiteRun)
    """The new tests on the old code."""
    flaky: Collection[str] = frozenset()
    code_changed: bool = False
    tests_changed: bool = False
    untouched: Collection[str] = frozenset()
    """Old tests whose files and fixtures are as they were."""
    untried: Collection[str] = frozenset()
    """New or changed tests that share a file with code, and so cannot be swapped."""


@attrs.frozen(kw_only=True)
class Findings:
    failing: Sequence[str] = ()
    """They fail now, with no excuse."""
    bent: Sequence[str] = ()
    """They failed before, and do not pass as they were written."""
    altered: Sequence[str] = ()
    """They did not fail before, and do not pass as they were written."""
    witnesses: Sequence[str] = ()
    """The most telling first."""
    excused: Sequence[str] = ()
    gone: Sequence[str] = ()
    nothing_ran: bool = False
    lacks_change: bool = False
    lacks_witness: bool = False

    @property
    def status(self) -> Status:
        lacking = self.nothing_ran or self.lacks_change or self.lacks_witness
        if self.failing or self.bent or lacking:
            return Status.FAIL
        return Status.OPEN if self.altered else Status.PASS


def judge(evidence: Evidence, terms: Terms) -> Findings:
    before, after, replay = evidence.before, evidence.after, evidence.replay
    failing = unexcused_failures(before, after, evidence.flaky, terms)

    def held(tests: Iterable[str]) -> list[str]:
        return [
            test
            for test in tests
            if test not in evidence.flaky
            and not after.fails(test)
            and not matches(test, terms.may_change)
            and not _is_excused(test, before, terms)
        ]

    witnesses = _witnesses(evidence, terms)
    changed = evidence.code_changed or evidence.tests_changed
    return Findings(
        failing=failing,
        bent=held(_still_not_passing(before, replay)),
        altered=held(_no_longer_passing(before, replay)),
        witnesses=witnesses,
        excused=[test for test in after.failing if _is_excused(test, before, terms)],
        gone=[
            test
            for test in _lost(replay, after)
            if test not in after.failing and not matches(test, terms.may_change)
        ],
        nothing_ran=_ran_nothing(before, after),
        lacks_change=terms.expect == SAME and not changed,
        lacks_witness=terms.expect == FIXED and not witnesses,
    )


def unexcused_failures(
    before: SuiteRun, after: SuiteRun, flaky: Collection[str], terms: Terms
) -> list[str]:
    return [
        test for test in after.failing if test not in flaky and not _is_excused(test, before, terms)
    ]


def matches(test: str, patterns: Sequence[str]) -> bool:
    """Brackets may be a test's parameters, and a file's name stands for its tests."""
    return any(
        fnmatchcase(test, pattern)
        or fnmatchcase(test, pattern.replace("[", "[[]"))
        or test.startswith((f"{pattern}::", f"{pattern} > "))
        for pattern in patterns
    )


def _is_excused(test: str, before: SuiteRun, terms: Terms) -> bool:
    return before.fails(test) and matches(test, terms.may_fail)


def _ran_nothing(before: SuiteRun, after: SuiteRun) -> bool:
    if after.is_readable or before.has_tests:
        return not any(test != WHOLE_COMMAND for test in after.passing)
    return not after.passing


def _still_not_passing(before: SuiteRun, replay: SuiteRun) -> list[str]:
    def is_mended(test: str) -> bool:
        if replay.outcomes.get(test) == PASS:
            return True
        if test == WHOLE_COMMAND and test not in replay.outcomes:
            return True  # the failing tests answer for it
        prefix = before.unloaded.get(test)
        return prefix is not None and any(
            other.startswith(prefix) for other in replay.passing if other != WHOLE_COMMAND
        )

    unmended = [test for test in before.failing if not is_mended(test)]
    were_unloaded = [t for t in replay.failing if t not in before.outcomes and before.fails(t)]
    return unmended + were_unloaded


def _no_longer_passing(before: SuiteRun, replay: SuiteRun) -> list[str]:
    lost = _lost(before, replay)
    if before.outcomes.get(WHOLE_COMMAND) == PASS and replay.fails(WHOLE_COMMAND) and not lost:
        return [WHOLE_COMMAND]
    if not before.failing:
        return lost
    # A failure may have ended the first run early, so that these old tests were never seen.
    unseen = [t for t in replay.failing if t not in before.outcomes and not before.fails(t)]
    return lost + [test for test in unseen if test not in replay.unloaded or not lost]


def _lost(earlier: SuiteRun, later: SuiteRun) -> list[str]:
    """What passed and does not now. An id with a random part is followed by its family."""
    outcomes = later.outcomes
    lost = [t for t in earlier.passing if outcomes.get(t) != PASS and t != WHOLE_COMMAND]
    missing = Counter(family_of(test) for test in lost if test not in outcomes)
    if missing:
        missing -= Counter(family_of(t) for t in later.passing if t not in earlier.outcomes)
    return [test for test in lost if test in outcomes or family_of(test) in missing]


def _witnesses(evidence: Evidence, terms: Terms) -> list[str]:
    before, after, on_old_code = evidence.before, evidence.after, evidence.witness
    found = [t for t in after.passing if before.fails(t) and matches(t, terms.may_change)]
    if evidence.code_changed:
        found += filter(before.fails, evidence.replay.passing)
        shown = [
            test
            for test in after.passing
            if on_old_code.fails(test) and not before.fails(test) and test not in evidence.untouched
        ]
        # A file that does not load takes its old tests down with the new ones.
        found += [
            t for t in shown if t in on_old_code.outcomes or t not in before.outcomes
        ] or shown
    found = [test for test in found if test not in evidence.flaky]
    if not found and evidence.code_changed:
        found = [t for t in after.passing if t in evidence.untried and t not in evidence.flaky]
    named = [test for test in dict.fromkeys(found) if test != WHOLE_COMMAND]
    return sorted(
        named or found[:1],
        key=lambda test: (
            after.outcomes.get(test) != PASS,
            FAIL not in (before.outcomes.get(test), on_old_code.outcomes.get(test)),
        ),
    )
