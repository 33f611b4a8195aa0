"""What one experiment showed, as the store of results keeps it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

import attrs

from gungnir_loop.suites.execution import Ran


class WatchNotes(NamedTuple):
    """What a run did with the work's files."""

    changes: Mapping[str, str] = {}
    """The changed files that were watched."""
    opened: frozenset[str] | None = None
    """None if the system cannot tell."""
    container_calls: Sequence[Sequence[str]] = ()
    other_copies: Mapping[str, str] = {}
    """By a changed file's path, the file that Python imported in its place."""


class Output(StrEnum):
    """What a first run wrote besides tools' caches, if only among the ignored files."""

    NONE = "none"
    COVERAGE = "coverage"
    OTHER = "other"


class Observation(NamedTuple):
    ran: Ran
    written: Mapping[str, str]
    """What the run `added`, `changed` or `removed`, of the files that are not ignored."""
    seconds: float = 0
    notes: WatchNotes = WatchNotes()
    marks: Collection[str] = ()
    """The names of the marks that the code made."""
    output: Output = Output.NONE
    forgiven: Collection[str] = ()
    """The failing tests that it was told to go on past."""
    was_offline: bool = False
    """It had no network, so it may have skipped tests that would run."""
    is_old: bool = False
    """It comes from the store, and from another scope."""

    def masked(self, mask: Callable[[str], str]) -> "Observation":
        """Return it with no secret in what the command printed."""
        suite, command = self.ran.suite, self.ran.command
        messages = {test: mask(text) for test, text in suite.messages.items()}
        command = command._replace(output=mask(command.output))
        suite = attrs.evolve(suite, messages=messages)
        return self._replace(ran=self.ran._replace(suite=suite, command=command))
