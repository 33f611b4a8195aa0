"""What one run of a suite showed."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Self

import attrs

from gungnir_loop.runners import FAIL, PASS

WHOLE_COMMAND = ""
"""The id of the command's exit status. It has no outcome while a failing test explains it."""
EVERY_TEST = "*"
"""Among the ids to forgive, it stands for all."""
_PARAMETERS = re.compile(r"\[.*\]$", re.DOTALL)
_FIGURES = re.compile(r"(?:\b[a-f]+)?\d[\da-f.:-]*", re.IGNORECASE)


@attrs.frozen
class Start:
    """One start of a runner. A command may make several."""

    runner: str
    tests: Sequence[str] = ()
    """The ids that it gave an outcome, with those of files that did not load."""
    finished: bool = True
    """It was not cut short. If it was, a test that it does not name may still exist."""
    total: int | None = None
    """How many tests it counted itself, if it says."""


@attrs.frozen
class SuiteRun:
    """The outcome of each test in one run of the command, by its id."""

    outcomes: Mapping[str, str] = attrs.field(factory=dict)
    unloaded: Mapping[str, str] = attrs.field(factory=dict)
    """Of the failing ids, those of files that did not load, with how their tests' ids begin."""
    files: Mapping[str, str] = attrs.field(factory=dict, kw_only=True)
    messages: Mapping[str, str] = attrs.field(factory=dict, kw_only=True)
    embedded: Mapping[str, str] = attrs.field(factory=dict, kw_only=True)
    """The keys of the tests that share a file with code."""
    support: Collection[str] = attrs.field(default=(), kw_only=True)
    """Set-up files that the runner named."""
    is_readable: bool = attrs.field(default=True, kw_only=True)
    """A runner that we know was started."""
    exit_code: int | None = attrs.field(default=0, kw_only=True)
    """The command's own, whatever its tests did. None if it was killed or ran out of time."""
    starts: Sequence[Start] = attrs.field(default=(), kw_only=True)
    """In the order of their last reports."""
    not_run: Collection[str] = attrs.field(default=(), kw_only=True)
    """Tests that a runner collected and never started. They have no outcome."""
    is_selected: bool = attrs.field(default=False, kw_only=True)
    """A runner took up `only`, so a test that was not asked for may be absent."""
    is_repeated: bool = attrs.field(default=False, kw_only=True)
    """A runner took up `repeated`, so a test of those that passed did so every time."""
    unreliable: str = attrs.field(default="", kw_only=True)
    """Why we may have misread a runner. Nothing can be proven from such a run. Code that ends
    the runner with status 0 before its first test shows so too."""
    loaded: Mapping[str, str] = attrs.field(factory=dict, kw_only=True)
    """The absolute path of each Python module that was loaded, but for the standard library's."""

    @cached_property
    def passing(self) -> list[str]:
        return [test for test, outcome in self.outcomes.items() if outcome == PASS]

    @cached_property
    def failing(self) -> list[str]:
        return [test for test, outcome in self.outcomes.items() if outcome == FAIL]

    @property
    def has_tests(self) -> bool:
        return len(self.outcomes) > (WHOLE_COMMAND in self.outcomes)

    def fails(self, test: str) -> bool:
        """Return whether the test failed, or the file that holds it did not load."""
        if test in self.outcomes:
            return self.outcomes[test] == FAIL
        return test != WHOLE_COMMAND and test.startswith(self._unloaded_prefixes)

    def without(self, tests: Collection[str]) -> Self:
        """Return this run as if it had not seen these tests."""
        outcomes = {test: each for test, each in self.outcomes.items() if test not in tests}
        unloaded = {test: each for test, each in self.unloaded.items() if test not in tests}
        return attrs.evolve(self, outcomes=outcomes, unloaded=unloaded)

    @cached_property
    def _unloaded_prefixes(self) -> tuple[str, ...]:
        return tuple(self.unloaded.values())


def family_of(test: str) -> str:
    """Return an id without what may be random in it: its parameters, or else its numbers."""
    family, found = _PARAMETERS.subn("[*]", test)
    if found:
        return family
    file, separator, title = test.partition(" > ")
    if not separator:
        file, separator, title = test.partition("/" if "::" not in test else " > ")
    return file + separator + _FIGURES.sub("*", title)
