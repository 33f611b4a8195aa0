"""Detecting an agent that repeats itself, from the cycle that its recent calls form."""

from collections.abc import Sequence
from typing import NamedTuple

MAX_CYCLE = 8
_REMEMBERED_STATES = 32


class Cycle(NamedTuple):
    period: int = 0
    rounds: int = 0


class Streak(NamedTuple):
    """One agent's recent calls."""

    prints: tuple[str, ...] = ()
    states: tuple[str, ...] = ()
    """The workspace states seen while a repeat was suspected."""
    looked: Cycle = Cycle()
    """Where the cycle stood at the last look."""
    warned: bool = False

    @property
    def cycle(self) -> Cycle:
        """The repetition that covers most of the latest calls."""
        best, prints = Cycle(), self.prints
        for period in range(1, MAX_CYCLE + 1):
            start = len(prints) - period
            while start > 0 and prints[start - 1] == prints[start - 1 + period]:
                start -= 1
            rounds = (len(prints) - start) // period
            if start >= 0 and rounds > 1 and rounds * period > best.rounds * best.period:
                best = Cycle(period, rounds)
        return best

    @property
    def needs_workspace_digest(self) -> bool:
        """Whether the calls repeat, and the workspace was not examined in this round."""
        return self.cycle not in (Cycle(), self.looked)

    def after_calls(self, prints: Sequence[str | None], most_rounds: int) -> "Streak":
        """Return the streak with these calls' fingerprints added.

        None stands for a call that may repeat. It breaks any cycle around it.
        """
        recent = list(self.prints)
        for mark in prints:
            recent = [] if mark is None else [*recent, mark]
        streak = self._replace(prints=tuple(recent[-MAX_CYCLE * most_rounds :]))
        same_cycle = streak.cycle.period == self.looked.period
        return streak if same_cycle else streak._replace(looked=Cycle(), warned=False)

    def after_workspace_digest(self, state: str) -> "Streak":
        """Return the streak after seeing this workspace digest. A new one restarts the count."""
        cycle = self.cycle
        states = (*(seen for seen in self.states if seen != state), state)[-_REMEMBERED_STATES:]
        # After progress, this is round one.
        if self.looked != Cycle() and state not in self.states:
            return Streak(self.prints[-cycle.period :], states)
        return self._replace(states=states, looked=cycle)
