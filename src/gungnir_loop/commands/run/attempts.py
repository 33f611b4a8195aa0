"""What happens to a run between two hosts: another attempt begins, or an earlier is kept."""

import contextlib
import math
from collections.abc import Sequence
from pathlib import Path

import attrs

from gungnir_loop.checks import NoSnapshot
from gungnir_loop.commands.run.host_launch import Listener
from gungnir_loop.contract.model import Limits
from gungnir_loop.ledger import events, turns
from gungnir_loop.ledger.run_state import RunState, best
from gungnir_loop.ledger.stream import Stream
from gungnir_loop.results import Cause, Outcome, Usage

CURED_BY_A_FRESH_START = (Cause.REFUSALS, Cause.GAVE_UP, Cause.STALL, Cause.NO_WITNESS)


def model_of(number: int, first: str | None, then: Sequence[str]) -> str | None:
    models = [first, *then]
    return models[min(number, len(models)) - 1]


def is_spent(limits: Limits, usage: Usage) -> bool:
    return (
        usage.steps >= limits.steps
        or usage.tokens >= (limits.tokens or math.inf)
        or usage.dollars >= (limits.cost or math.inf)
        or usage.seconds >= (limits.time or math.inf)
    )


@attrs.frozen
class Attempts:
    """Each attempt has a view of its own, so going from one to another changes no file."""

    stream: Stream[RunState]
    home: Path
    listener: Listener
    has_views: bool

    def start_another(self, limits: Limits, first_model: str | None, then: Sequence[str]) -> bool:
        """If the last one has failed in a way that a fresh start may cure, and one is left."""
        state = self.stream.state
        allowed, number = max(limits.attempts, len(then) + 1), len(state.all_attempts) + 1
        failed = state.end is not None and state.end.cause in CURED_BY_A_FRESH_START
        if not failed or number > allowed or is_spent(limits, state.usage):
            return False
        if state.lock is None or state.lock.snapshot is None or not state.work.is_final:
            self._warn("no further attempt is made, since there is no snapshot to start from")
            return False
        if not self.has_views:
            self._warn("no further attempt is made, since the model works in your own folder")
            return False
        assert state.end is not None
        model = model_of(number, first_model, then)
        self._tell(
            state.attempts.current,
            f"{state.attempts.current} of {allowed} failed: {state.end.reason}",
        )
        self._switch_to(number, model)
        self._tell(number, f"{number} of {allowed} starts afresh" + f", with {model}" * bool(model))
        return True

    def keep_the_best(self) -> None:
        """After an error or a cancel the work in hand stays, to be resumed."""
        state = self.stream.state
        if state.end and state.end.outcome is Outcome.UNPROVEN and state.work.is_final:
            kept = best(state.all_attempts)
            if kept.number != state.attempts.current:
                self._switch_to(kept.number, kept.model)
                self._tell(kept.number, f"{kept.number} came closest, and is kept")

    def take_up(self, joins_edits: bool) -> None:
        """For a resumed run: join what the user has done to the folder since."""
        if joins_edits and self.stream.state.unlanded is None:
            with contextlib.suppress(NoSnapshot):  # the host tries again, and tells of it
                has_snapshot = (lock := self.stream.state.lock) and lock.snapshot
                find = turns.handed_back if has_snapshot else turns.with_first_snapshot
                if edits := find(self.stream.state, self.home):
                    self.stream.append(edits)

    def go_back_to_the_last(self) -> None:
        """If a limit cut it short."""
        last = self.stream.state.all_attempts[-1]
        in_turn = self.has_views and not self.stream.state.terms.is_parallel
        if in_turn and not last.kept and last.cause is Cause.LIMIT:
            self._switch_to(last.number, last.model)
            self._tell(last.number, f"{last.number} was cut short by a limit, and goes on")

    def _switch_to(self, number: int, model: str | None) -> None:
        self.stream.append(events.AttemptSwitched(number=number, model=model))

    def _tell(self, number: int, text: str) -> None:
        self.listener({"type": "attempt", "number": number, "text": text})

    def _warn(self, text: str) -> None:
        if text not in self.stream.state.warnings:
            self.stream.append(events.Warned(text=text))
            self.listener({"type": "warning", "text": text})
