"""All that a page shows of one run."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import attrs

from gungnir_loop.checks import ComparedTest, ToReview
from gungnir_loop.contract.durations import format_duration
from gungnir_loop.home import default_home
from gungnir_loop.judge.secrecy import with_masked_ids
from gungnir_loop.ledger.history import run_status, short_id
from gungnir_loop.ledger.masked_run import read_to_show, story_of
from gungnir_loop.ledger.run_state import RunState
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.masking import Secrets
from gungnir_loop.prices import dollars
from gungnir_loop.report.diffs import Diff, Diffs
from gungnir_loop.report.timeline import Refusal, Timeline
from gungnir_loop.results import Attempt, Verdict, review_of
from gungnir_loop.runners import FAIL
from gungnir_loop.workspace.snapshots import Snapshots

_UNFOLDED_TESTS = 30
_NOTES_IN_ORDER = ("bent", "altered", "witness", "gone")


@attrs.frozen
class Meter:
    name: str
    used: float
    limit: float | None
    show: Callable[[float], str] = "{:,}".format
    remark: str = ""

    @property
    def percent(self) -> float:
        return round(min(100 * self.used / self.limit, 100), 1) if self.limit else 0


class ComparedSuite(NamedTuple):
    verdict: Verdict
    first: Sequence[ComparedTest]
    """Those that stand out, the most telling first."""
    more: Sequence[ComparedTest]
    unchanged: Sequence[ComparedTest]

    @classmethod
    def of(cls, verdict: Verdict) -> Self:
        def rank(test: ComparedTest) -> int:
            if test.after == FAIL and test.note not in ("excused", "flaky"):
                return -1
            known = test.note in _NOTES_IN_ORDER
            return _NOTES_IN_ORDER.index(test.note) if known else len(_NOTES_IN_ORDER)

        notable = [test for test in verdict.tests if test.note or test.before != test.after]
        unchanged = [test for test in verdict.tests if not test.note and test.before == test.after]
        notable.sort(key=rank)
        return cls(verdict, notable[:_UNFOLDED_TESTS], notable[_UNFOLDED_TESTS:], unchanged)


@attrs.frozen(slots=False)
class RunView:
    session: str
    state: RunState
    timeline: Timeline
    damage: str | None = None
    _home: Path = attrs.field(factory=default_home)
    _diffs: Diffs = attrs.field(factory=Diffs)

    @classmethod
    def read(cls, ledger: Ledger, session: str, diffs: Diffs | None = None) -> Self:
        run = read_to_show(ledger, session)  # once: the run may go on
        state, damage, timeline = run.state, run.damage, Timeline(story_of(ledger, run))
        return cls(session, state, timeline, damage, ledger.home, diffs or Diffs())

    @property
    def short_id(self) -> str:
        return short_id(self.session)

    @cached_property
    def outcome(self) -> str:
        if self.damage:
            return "damaged"
        end = self.state.end
        return end.outcome if end else run_status(self.session, self.state, self._home)

    @property
    def landing(self) -> str:
        """Where the change is, if the model worked in a view."""
        state, to_land = self.state, f"To land it: gungnir apply {self.short_id}"
        if state.unlanded is None:
            return "The change has landed in the folder." * bool(state.delivery.landings)
        if state.delivery.not_landed:
            return f"The change has not landed, as {state.delivery.not_landed}. {to_land}"
        if state.delivery.half_landed:
            return f"Its landing was interrupted. To finish it: gungnir apply {self.short_id}"
        if state.delivery.commit and state.end:
            return f"The change is on the branch {state.delivery.branch}, and not in the folder."
        nothing = "Nothing has landed in the folder."
        return nothing if self.outcome == "running" else f"{nothing} {to_land}"

    @property
    def meters(self) -> list[Meter]:
        state = self.state
        usage, limits = state.usage, state.terms.limits
        remarks = ["estimated"] * usage.estimated
        remarks += [f"{usage.cached_tokens:,} cached"] * bool(usage.cached_tokens)
        cost = usage.cost_text + (f" of {dollars(limits.cost)}" if limits.cost else "")
        remarks += [cost] * bool(usage.tokens)
        uncounted = state.counters.refusals - state.counters.counted_refusals
        after_progress = f"and {uncounted} after progress" * bool(uncounted)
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
        of_checks = (text for verdict in self.state.verdicts for text in verdict.warnings)
        first = self.timeline.first_warnings
        texts = dict.fromkeys([*self.state.warnings, *of_checks])
        return [f"At the start: {text}" if text in first else text for text in texts]

    @property
    def suites(self) -> list[ComparedSuite]:
        secrets = Secrets.known(Path(self.state.workspace), os.environ)
        suites = (with_masked_ids(each, secrets) for each in self.state.verdicts if each.tests)
        return [*map(ComparedSuite.of, suites)]

    @cached_property
    def review(self) -> Sequence[ToReview]:
        """Empty if the work went on since, for then the lines have moved."""
        return review_of(self.state.verdicts) if self.state.claim.is_judged else ()

    @cached_property
    def changes(self) -> Diff | None:
        """None if the run was locked without a snapshot."""
        return self._since_the_lock(self.state.work.snapshot, self.review)

    @cached_property
    def attempts(self) -> list[tuple[Attempt, Diff | None]]:
        """Empty unless there were several. The diff of the one that was kept is `changes`."""
        return [
            (each, None if each.kept else self._since_the_lock(each.snapshot))
            for each in (self.state.all_attempts if self.state.attempts.shelved else ())
        ]

    @cached_property
    def refusals(self) -> list[tuple[Refusal, Diff]]:
        """Each with what changed next, if snapshots show that."""
        return [
            (each, self._between(each.snapshot, each.next_snapshot))
            for each in self.timeline.refusals
            if each.snapshot is not None
        ]

    def _since_the_lock(self, snapshot: str | None, review: Sequence[ToReview] = ()) -> Diff | None:
        lock = self.state.lock
        return self._between(lock.snapshot, snapshot, review) if lock and lock.snapshot else None

    def _between(self, before: str, after: str | None, review: Sequence[ToReview] = ()) -> Diff:
        if after is None:
            return Diff("no later snapshot was taken")
        snapshots = Snapshots(Path(self.state.workspace), self._home)
        return self._diffs.between(snapshots, before, after, review)
