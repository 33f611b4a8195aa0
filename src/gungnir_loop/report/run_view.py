"""All that a page shows of one run."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import attrs

from gungnir_loop.checks import ComparedTest, NoSnapshot, ReviewItem, ToReview
from gungnir_loop.contract.durations import format_duration
from gungnir_loop.home import default_home
from gungnir_loop.judge.secrecy import with_masked_ids
from gungnir_loop.ledger.history import run_status, short_id
from gungnir_loop.ledger.masked_run import read_to_show, story_of
from gungnir_loop.ledger.run_state import RunState, Stretch, Turn
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.ledger.turns import own_work
from gungnir_loop.masking import Secrets
from gungnir_loop.prices import dollars
from gungnir_loop.report.diffs import Diff, DiffReader
from gungnir_loop.report.timeline import Refusal, Timeline
from gungnir_loop.results import Attempt, Verdict, review_of
from gungnir_loop.runners import FAIL
from gungnir_loop.workspace.snapshots import Snapshots

_UNFOLDED_TESTS = 30
_NO_SNAPSHOT = "no later snapshot was taken"
_NOTES_IN_ORDER = ("bent", "altered", "witness", "gone")


@attrs.frozen
class Meter:
    """What a run has used of one limit."""

    name: str
    used: float
    limit: float | None
    show: Callable[[float], str] = "{:,}".format
    remark: str = ""

    @property
    def percent(self) -> float:
        return round(min(100 * self.used / self.limit, 100), 1) if self.limit else 0


class ComparedSuite(NamedTuple):
    """A suite's tests before and after the work, grouped for the page."""

    verdict: Verdict
    first: Sequence[ComparedTest]
    """The tests that stand out, with the most telling first."""
    more: Sequence[ComparedTest]
    unchanged: Sequence[ComparedTest]

    @classmethod
    def from_verdict(cls, verdict: Verdict) -> Self:
        """Sort a verdict's tests into those that stand out and those that did not change."""

        def rank(test: ComparedTest) -> int:
            if test.after == FAIL and test.note not in ("excused", "flaky"):
                return -1
            known = test.note in _NOTES_IN_ORDER
            return _NOTES_IN_ORDER.index(test.note) if known else len(_NOTES_IN_ORDER)

        notable = [test for test in verdict.tests if test.note or test.before != test.after]
        unchanged = [test for test in verdict.tests if not test.note and test.before == test.after]
        notable.sort(key=rank)
        return cls(verdict, notable[:_UNFOLDED_TESTS], notable[_UNFOLDED_TESTS:], unchanged)


class TurnView(NamedTuple):
    """One turn of a run, with its own verdict and diff."""

    turn: Turn
    label: str
    diff: Diff | None
    is_in_folder: bool


@attrs.frozen(slots=False)
class RunView:
    """A recorded run, with its secrets masked, as the templates read it."""

    session: str
    state: RunState
    timeline: Timeline
    damage: str | None = None
    _home: Path = attrs.field(factory=default_home)
    _diffs: DiffReader = attrs.field(factory=DiffReader)

    @classmethod
    def read(cls, ledger: Ledger, session: str, diffs: DiffReader | None = None) -> Self:
        """Read a run from the ledger. Several runs on one page share `diffs`."""
        run = read_to_show(ledger, session)  # It is read once, since the run may go on.
        state, damage, timeline = run.state, run.damage, Timeline(story_of(ledger, run))
        return cls(session, state, timeline, damage, ledger.home, diffs or DiffReader())

    @property
    def short_id(self) -> str:
        return short_id(self.session)

    @cached_property
    def label(self) -> str:
        """Return the word that the terminal has for the latest turn, such as `needs review`."""
        if self.damage:
            return "damaged"
        return _label_of(self.state.turn) or run_status(self.session, self.state, self._home)

    @property
    def items(self) -> list[ReviewItem]:
        """Return what the latest turn leaves for review."""
        return [each.item for each in self.state.own_items]

    @property
    def earlier_items(self) -> list[ReviewItem]:
        """Return what earlier turns left for review."""
        return [each.item for each in self.state.earlier_items]

    @property
    def can_undo(self) -> bool:
        """Tell whether the user's folder holds work of this run that `gungnir undo` takes back."""
        if self.state.is_check or self.state.delivery.half_landed or self.label == "running":
            return False
        return any(each.start != each.end for each in self._stretches_in_folder)

    @property
    def _stretches_in_folder(self) -> Sequence[Stretch]:
        if self.state.unlanded is None:
            return self.state.stretches
        in_folder = self.state.delivery.in_folder
        return in_folder.stretches if in_folder else ()

    @property
    def meters(self) -> list[Meter]:
        """Return what the run has used of each of its limits."""
        state = self.state
        usage, limits = state.usage, state.terms.limits
        remarks = ["estimated"] if usage.estimated else []
        if usage.cached_tokens:
            remarks.append(f"{usage.cached_tokens:,} cached")
        if usage.tokens:
            remarks.append(usage.cost_text + (f" of {dollars(limits.cost)}" if limits.cost else ""))
        uncounted = state.counters.refusals - state.counters.counted_refusals
        after_progress = f"and {uncounted} after progress" if uncounted else ""
        return [
            Meter("Steps", usage.steps, limits.steps),
            Meter("Tokens", usage.tokens, limits.tokens, remark=", ".join(remarks)),
            Meter("Time", usage.seconds, limits.time, format_duration),
            Meter("Attempts", len(state.all_attempts), state.attempts_allowed)
            if state.attempts.shelved
            else Meter(
                "Refusals", state.counters.counted_refusals, limits.refusals, remark=after_progress
            ),
        ]

    @property
    def warnings(self) -> list[str]:
        """Return the warnings of the run and of its checks, each once."""
        of_checks = (text for verdict in self.state.verdicts for text in verdict.warnings)
        first = self.timeline.first_warnings
        texts = dict.fromkeys([*self.state.warnings, *of_checks])
        return [f"At the start: {text}" if text in first else text for text in texts]

    @property
    def suites(self) -> list[ComparedSuite]:
        """Return the tests of each suite in the latest verdicts."""
        secrets = Secrets.known(Path(self.state.workspace), os.environ)
        suites = (with_masked_ids(each, secrets) for each in self.state.verdicts if each.tests)
        return [*map(ComparedSuite.from_verdict, suites)]

    @cached_property
    def notes(self) -> Sequence[ToReview]:
        """Return the places that the tests say little about.

        There are none if the work went on since, for then the lines have moved.
        """
        return review_of(self.state.verdicts) if self.state.claim.is_judged else ()

    @cached_property
    def changes(self) -> Diff | None:
        """Return the diff of all turns together, or None if the run has no snapshot."""
        if self.state.turns.earlier:
            return self._diff_of(self.state.stretches)
        return self._diff_of(self.state.stretches, self.notes)

    @cached_property
    def turns(self) -> list[TurnView]:
        """Return each turn with its verdict and diff, or nothing if there was only one."""
        state = self.state
        if not state.turns.earlier:
            return []
        latest = self._turn_view(state.turn, self.label, self.notes)  # It gets the most room.
        earlier = (self._turn_view(t, _label_of(t) or "unfinished") for t in state.turns.earlier)
        return [*earlier, latest]

    def _turn_view(self, turn: Turn, label: str, notes: Sequence[ToReview] = ()) -> TurnView:
        own = [each for each in self.state.stretches if each.turn == turn.number]
        is_in_folder = any(each.turn == turn.number for each in self._stretches_in_folder)
        return TurnView(turn, label, self._diff_of(own, notes), is_in_folder)

    @cached_property
    def attempts(self) -> list[tuple[Attempt, Diff | None]]:
        """Return each attempt with its diff, or nothing if there was only one.

        The diff of the kept attempt is `changes`.
        """
        return [
            (each, None if each.kept else self._diff_from_old_state(each.snapshot))
            for each in (self.state.all_attempts if self.state.attempts.shelved else ())
        ]

    @cached_property
    def refusals(self) -> list[tuple[Refusal, Diff]]:
        """Return each refusal that has a snapshot, with what changed next."""
        return [
            (each, self._diff_between(each.snapshot, each.next_snapshot))
            for each in self.timeline.refusals
            if each.snapshot is not None
        ]

    def _diff_of(self, stretches: Sequence[Stretch], notes: Sequence[ToReview] = ()) -> Diff | None:
        """Return the diff of this work, without the user's edits, as `gungnir changes` has it.

        Work that has not ended is shown up to its latest snapshot, since a report takes none.
        """
        if self.state.lock is None or self.state.lock.snapshot is None:
            return None
        if not stretches:
            return Diff("no file changed")
        end = stretches[-1].end or self.state.work.snapshot
        if end is None and len(stretches) == 1:
            return Diff(_NO_SNAPSHOT)
        try:
            work = own_work(self._snapshots, stretches, end or stretches[-1].start)
        except (NoSnapshot, OSError) as error:  # Leaving out the user's edits writes to the store.
            return Diff.unavailable(error)
        return self._diffs.between(self._snapshots, work.start, work.end, notes)

    def _diff_from_old_state(self, snapshot: str | None) -> Diff | None:
        lock = self.state.lock
        return self._diff_between(lock.snapshot, snapshot) if lock and lock.snapshot else None

    def _diff_between(self, before: str, after: str | None) -> Diff:
        if after is None:
            return Diff(_NO_SNAPSHOT)
        return self._diffs.between(self._snapshots, before, after)

    @property
    def _snapshots(self) -> Snapshots:
        return Snapshots(Path(self.state.workspace), self._home)


def _label_of(turn: Turn) -> str | None:
    """Return the word for how a turn ended, or None if it has no ending."""
    if turn.accepted is not None:
        return "accepted"
    return turn.end.label if turn.end else None
