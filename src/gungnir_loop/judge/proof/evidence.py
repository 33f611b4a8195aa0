"""All that a verdict rests on: what changed, and what each run showed."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import attrs

from gungnir_loop.runners import Embedded
from gungnir_loop.suites.suite_run import SuiteRun
from gungnir_loop.syntax.assertions import WrittenTest


class EmbeddedChange(NamedTuple):
    old: Embedded
    new: Embedded


class SourceOfTest(NamedTuple):
    path: str
    test: WrittenTest
    text: str


class LaterTests(NamedTuple):
    """The old tests that run from the first edit of their file on, by their old ids."""

    tests: frozenset[str] = frozenset()
    edited: frozenset[str] = frozenset()
    """Those of them that the work rewrote or removed."""


@attrs.frozen(kw_only=True)
class SortedChanges:
    """The files that changed since the old state."""

    tests: Collection[str] = ()
    code: Collection[str] = ()
    outputs: Collection[str] = ()
    """What the suite itself wrote."""
    settings: Collection[str] = ()
    """Those, of either sort, that say what the command's other steps demand."""
    reach: Collection[str] | None = None
    """The ids, old and new, of all that the changed test files can affect. None if that is any."""
    later: LaterTests = attrs.field(factory=LaterTests)
    """A forecast of `reach`, by the baseline alone. Empty unless only whole tests changed."""
    keeps_old_types: bool = False
    """All that a type checker saw of the old tests, it sees in the new ones too."""
    old_sources: Sequence[SourceOfTest] = ()
    new_sources: Sequence[SourceOfTest] = ()
    """The tests in the changed test files, where those can be parsed."""
    embedded: Sequence[EmbeddedChange] = ()
    """The changed code, taken apart from the tests in it."""
    grafts: Mapping[str, bytes] = attrs.field(factory=dict)
    """Files of old code with their new tests put in."""
    had_tests: bool = True
    needed_by_code: Collection[str] = ()
    """New test files without which the new code would not build."""
    hidden: Sequence[str] = ()
    """Set-up files that the work put out of any snapshot's sight."""


@attrs.frozen(kw_only=True)
class Evidence:
    """The changes and the runs that the rules judge.

    `before` and `replay` go by the old tests' ids, and the other runs by the new tests'.
    """

    changes: SortedChanges
    before: SuiteRun
    after: SuiteRun
    replay: SuiteRun
    """The old tests on the new code."""
    on_old_code: SuiteRun = attrs.field(factory=SuiteRun)
    """The new tests on the old code."""
    with_old_settings: SuiteRun | None = None
    flaky: Collection[str] = ()
    confirmed: Sequence[str] = ()
    """They failed again on the old code, and passed again on the new."""
    unconfirmed: Sequence[str] = ()
    """They looked like witnesses, and did not do the same again."""
    outside: Sequence[str] = ()
    """They failed at the lock, but pass on the old code now that ignored files have changed."""
