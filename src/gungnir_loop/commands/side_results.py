"""Bringing the sessions that worked beside a run into its own record, once they have left."""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import attrs

from gungnir_loop.checks import NoSnapshot
from gungnir_loop.commands.delivery import is_fit_to_land
from gungnir_loop.commands.pending_work import PendingWork
from gungnir_loop.commands.unlanded_work import has_commits, view_of
from gungnir_loop.errors import UsageError
from gungnir_loop.ledger import events, side_sessions
from gungnir_loop.ledger.costs import record_prices
from gungnir_loop.ledger.run_fold import run_stream
from gungnir_loop.ledger.run_state import EXAMINER, RunState, best_attempt
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.ledger.stream import Stream
from gungnir_loop.results import Verdict
from gungnir_loop.workspace.generated import NEVER_COUNTED
from gungnir_loop.workspace.ignore import is_ignored
from gungnir_loop.workspace.views.view_changes import find_changes
from gungnir_loop.workspace.views.work import WorkView


@attrs.frozen
class SideResults:
    """The final states of a run's side sessions. Its methods block."""

    ledger: Ledger
    stream: Stream[RunState]
    home: Path
    states: Mapping[str, RunState]
    """By stream."""

    @classmethod
    def of(
        cls, ledger: Ledger, stream: Stream[RunState], home: Path, names: Sequence[str] = ()
    ) -> "SideResults":
        """Read the side sessions' streams, and save what a kill has left unsaved."""
        states = {}
        for name in names or side_sessions.side_streams(ledger, stream.name, stream.state):
            own = run_stream(ledger, name)
            view = view_of(own.state, home)
            with view.held() if view else contextlib.nullcontext(), contextlib.suppress(NoSnapshot):
                record_prices(own.catch_up())
                PendingWork(own, home).save()
            states[name] = own.state
        return cls(ledger, stream, home, states)

    @property
    def attempts(self) -> dict[int, RunState]:
        numbered = {side_sessions.number_of(name): state for name, state in self.states.items()}
        return {number: state for number, state in numbered.items() if number != EXAMINER}

    def closest(self) -> int:
        """Return the number of the attempt that came closest."""
        own = (side_sessions.as_attempt(name, state) for name, state in self.states.items())
        return best_attempt([each for each in own if each.number != EXAMINER]).number

    def record(
        self, kept: int | None = None, exams: Mapping[int, Sequence[Verdict]] | None = None
    ) -> None:
        """Record the results in the run's stream, and keep the attempt `kept`.

        A view goes once snapshots hold all that may still be needed of it.
        """
        gathered = side_sessions.gathered(self.states, exams or {})
        winner = self.attempts[kept] if kept else None
        if kept and winner:
            own_view = winner.unlanded.view if winner.unlanded else None
            outputs = tuple(sorted(winner.outputs))
            taken = events.KeptAttempt(
                kept, own_view, winner.terms.checks, outputs, winner.warnings
            )
            gathered = gathered._replace(kept=taken)
        if self.stream.state.contract is not None:
            self.stream.append(gathered)
        if winner is not None and winner.work.is_final and winner.work.snapshot:
            self.stream.append(events.SnapshotSaved(winner.work.snapshot))
        for name, state in self.states.items():
            view = view_of(state, self.home)
            if view and state is not winner and state.work.is_final:
                may_yet_win = winner is None and side_sessions.number_of(name) != EXAMINER
                if not (may_yet_win and _needs_its_view(view, state)):
                    view.discard()


def _needs_its_view(view: WorkView, state: RunState) -> bool:
    """Tell whether a merge may be judged there, or it has commits or ignored files."""
    rules = state.lock.ignore_rules if state.lock else {}
    if is_fit_to_land(state.end) or has_commits(view):
        return True
    written = find_changes(view, view.root).written
    return any(is_ignored(rules, p) and NEVER_COUNTED.isdisjoint(p.split("/")) for p in written)


def settle_side_sessions(
    ledger: Ledger, stream: Stream[RunState], home: Path, kept: int | None = None
) -> None:
    """End what a kill or a cancel has left undecided. By default the closest attempt is kept."""
    results = SideResults.of(ledger, stream, home)
    if stream.state.attempts.is_racing:
        if kept is not None and not 1 <= kept <= (allowed := stream.state.attempts_allowed):
            raise UsageError(f"{stream.name} has no attempt {kept}; it had {allowed}")
        results.record(kept if kept in results.attempts else results.closest())
    elif results.states:
        results.record()
