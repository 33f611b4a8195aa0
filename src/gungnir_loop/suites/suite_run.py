"""What one run of a suite showed."""

import re
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Self

import attrs

from gungnir_loop.runners import FAIL, PASS

WHOLE_COMMAND = ""
"""The id of the command's exit status. It has no outcome while a failing test explains it."""
_PARAMETERS = re.compile(r"\[.*\]$", re.DOTALL)
_FIGURES = re.compile(r"(?:\b[a-f]+)?\d[\da-f.:-]*", re.IGNORECASE)


@attrs.frozen
class SuiteRun:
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
        """Itself, or with the file that holds it."""
        if test in self.outcomes:
            return self.outcomes[test] == FAIL
        return test != WHOLE_COMMAND and test.startswith(self._unloaded_prefixes)

    def without(self, tests: Collection[str]) -> Self:
        outcomes = {test: each for test, each in self.outcomes.items() if test not in tests}
        unloaded = {test: each for test, each in self.unloaded.items() if test not in tests}
        return attrs.evolve(self, outcomes=outcomes, unloaded=unloaded)

    @cached_property
    def _unloaded_prefixes(self) -> tuple[str, ...]:
        return tuple(self.unloaded.values())


def family_of(test: str) -> str:
    """An id without what may be random in it: its parameters, or else its figures."""
    family, found = _PARAMETERS.subn("[*]", test)
    if found:
        return family
    file, separator, title = test.partition(" > ")
    if not separator:
        file, separator, title = test.partition("/" if "::" not in test else " > ")
    return file + separator + _FIGURES.sub("*", title)
