"""All that is known of a run: what its events fold to, whichever process recorded them."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import attrs

from gungnir_loop.checks import Status
from gungnir_loop.contract.model import Contract
from gungnir_loop.judge.declarations import Declaration
from gungnir_loop.judge.lock import Lock
from gungnir_loop.ledger.events import PendingItem, Rechecked
from gungnir_loop.ledger.streaks import Streak
from gungnir_loop.results import (
    Attempt,
    Cause,
    End,
    Exam,
    Outcome,
    StopCondition,
    Usage,
    Verdict,
    items_of,
    total_of,
)
from gungnir_loop.routing import Mode

CANCELLED = End(Outcome.CANCELLED, StopCondition.ABORT, "the run was cancelled")

EXAMINER = 0
"""The examiner's number among the attempts."""


class Route(NamedTuple):
    """Where the router stands."""

    mode: Mode | None = None
    position: tuple[int, int] = (0, 0)
    """The host's turn and step."""
    switches: int = 0
    """Changes of mode within that turn."""


class Claim(NamedTuple):
    """The model's claim to be done, while it stands."""

    kind: str | None = None
    """`answer` or `goal`, until the model works or is asked again."""
    is_judged: bool = False
    """The run's latest verdicts belong to this claim."""


class Counters(NamedTuple):
    """What the guards count within one attempt."""

    refusals: int = 0
    counted_refusals: int = 0
    """Those that count toward the limit, which one that follows progress does not."""
    fewest_failures: tuple[int, ...] | None = None
    """The least `failures` at any refusal."""
    idle_since_refusal: bool = False
    questioned: frozenset[str] = frozenset()
    """The keys of the review items that the model has been asked about."""
    declared: Mapping[Declaration, str] = {}
    """What its answers have declared, each with its latest reason."""
    reviewing: bool = False
    """The model has just been asked to correct its answer's format."""
    reviewed: bool = False
    blanks: int = 0
    streaks: Mapping[str, Streak] = {}
    """By agent."""
    idle_rounds: int = 0
    """Goal rounds awaited since the model last worked."""
    reported_jobs: frozenset[str] = frozenset()

    def streak(self, agent: str) -> Streak:
        return self.streaks.get(agent, Streak())

    def renewed(self) -> "Counters":
        """Return the counters for new work in the same session, which keeps its jobs and goal."""
        return Counters(idle_rounds=self.idle_rounds, reported_jobs=self.reported_jobs)


class Turn(NamedTuple):
    """One request of the user's, and how it ended."""

    number: int
    message: str
    """Empty where the host does not tell it."""
    end: End | None
    accepted: str | None
    answer: str


class Turns(NamedTuple):
    """The user's requests. The latest one's ending and answer are the run's own."""

    earlier: tuple[Turn, ...] = ()
    message: str = ""
    awaits_message: bool = False
    """The contract was locked ahead of the latest turn's message."""
    accepted: str | None = None
    """How the latest turn was accepted: by `gungnir accept`, or by passing `gungnir check ID`."""
    recheck: Rechecked | None = None
    """What `gungnir check ID` last found of it."""
    old_state_turn: int = 1
    """The first turn that was held against the present old state."""


class Review(NamedTuple):
    """What waits for the user, beside the items of the latest verdicts."""

    earlier: tuple[PendingItem, ...] = ()
    """The items of turns whose work has joined the old state."""
    taken_back: tuple[int, ...] = ()
    """The positions of those that the latest claim's work has put back."""
    is_acceptance_news: bool = False
    """The user has accepted work since the model last replied."""


class Stretch(NamedTuple):
    """Work between two snapshots. What changed between two stretches is the user's."""

    turn: int
    start: str
    end: str | None
    """None while it goes on, or if it was killed."""
    doubtful: frozenset[str] = frozenset()
    """Paths that the user may have changed within it."""


class WorkHistory(NamedTuple):
    """What the work did to the files, and when."""

    snapshot: str | None = None
    """The files at the latest claim or ending."""
    is_final: bool = False
    """No turn has run since that snapshot."""
    earlier_stretches: tuple[Stretch, ...] = ()
    stretch_start: str | None = None
    user_edits: frozenset[str] = frozenset()
    """Paths that the user may have changed, of a run in their own folder."""
    last_seen: float = 0
    """When the work last gave a sign of life."""
    may_write_until: float = 0
    """If it was killed then, its tools are taken to have stopped by this time."""


class Attempts(NamedTuple):
    """The run's attempts and examiners. The current attempt's progress is the run's own."""

    current: int = 1
    then: tuple[str, ...] = ()
    """The models of the second and later attempts."""
    shelved: Mapping[int, Attempt] = {}
    """By number: each attempt that has been left, as it was then."""
    beside: Mapping[str, Attempt] = {}
    """By stream: the sessions with streams of their own. The run's usage includes theirs."""
    is_racing: bool = False
    """The attempts work in streams of their own, and none has been kept yet."""
    exam: Exam | None = None

    @property
    def examiners(self) -> list[Attempt]:
        return [each for each in self.beside.values() if each.number == EXAMINER]

    @property
    def examiner(self) -> Attempt | None:
        return self.examiners[-1] if self.examiners else None


class UnlandedAttempt(NamedTuple):
    """An attempt whose work is not in the user's folder."""

    view: str | None
    """The name of its view, if it has one."""
    base: str
    """The snapshot that its change is to."""
    lock: Lock
    head: str | None = None
    """The branch that was checked out."""


class InFolder(NamedTuple):
    """Work that the user's folder holds, and that another attempt's must take the place of."""

    attempt: int
    old: str
    work: str
    stretches: tuple[Stretch, ...]


class Landing(NamedTuple):
    """What landed beside the files that count."""

    turn: int
    ignored: tuple[str, str] | None
    """Two snapshots of ignored files."""
    moves: Mapping[str, Sequence[str | None]]
    """By git reference, what it held before and after."""


class DeliveryState(NamedTuple):
    """Where the work is: pending in a view, landed in the folder, or on a branch."""

    pending: Mapping[int, UnlandedAttempt] = {}
    """By attempt."""
    in_folder: InFolder | None = None
    landings: tuple[Landing, ...] = ()
    half_landed: tuple[str, str] | None = None
    """The folder's snapshots before and after a landing that has begun, and has not ended."""
    not_landed: str | None = None
    """Why the work could not be delivered at its ending."""
    branch: str | None = None
    """The branch that the work goes to, in place of the folder."""
    commit: tuple[str, str] | None = None
    """The parent of the commit that was made there, and that commit."""


class RunState(NamedTuple):
    """A contract, the turns under it, their attempts, and the delivery of the work."""

    contract: Contract | None = None
    lock: Lock | None = None
    workspace: str = ""
    task: str = ""
    started: float = 0
    is_check: bool = False
    """It records a `gungnir check`, so the work that it judged is not its own."""
    usage: Usage = Usage()
    warnings: tuple[str, ...] = ()
    outputs: frozenset[str] = frozenset()
    """Files that checks have added where none may be."""

    turns: Turns = Turns()
    review: Review = Review()
    attempts: Attempts = Attempts()
    work: WorkHistory = WorkHistory()
    delivery: DeliveryState = DeliveryState()

    # The rest describes the current attempt.
    session: str | None = None
    """None until it has begun."""
    model: str | None = None
    route: Route = Route()
    counters: Counters = Counters()
    claim: Claim = Claim()
    answer: str = ""
    verdicts: tuple[Verdict, ...] = ()
    earlier_verdicts: tuple[Verdict, ...] = ()
    end: End | None = None

    @property
    def terms(self) -> Contract:
        """The contract, for a run that is known to have one."""
        assert self.contract is not None
        return self.contract

    @property
    def turn(self) -> Turn:
        turns = self.turns
        return Turn(len(turns.earlier) + 1, turns.message, self.end, turns.accepted, self.answer)

    @property
    def unlanded(self) -> UnlandedAttempt | None:
        """The current attempt, if its work is not in the folder."""
        return self.delivery.pending.get(self.attempts.current)

    @property
    def left_at(self) -> str | None:
        """The workspace as the work left it. None while it goes on, or if it was killed."""
        if self.work.is_final:
            return self.work.snapshot
        return self.work.stretch_start if self.turns.awaits_message else None

    @property
    def stretches(self) -> tuple[Stretch, ...]:
        work = self.work
        if work.stretch_start is None:
            return work.earlier_stretches
        latest = Stretch(self.turn.number, work.stretch_start, self.left_at, work.user_edits)
        return (*work.earlier_stretches, latest)

    @property
    def changed_nothing(self) -> bool:
        """Whether this turn has changed no file, up to its latest claim or ending."""
        work = self.work
        own = [each for each in work.earlier_stretches if each.turn == self.turn.number]
        is_still = work.snapshot is not None and work.snapshot == work.stretch_start
        return is_still and all(each.start == each.end for each in own)

    @property
    def only_answered(self) -> bool:
        """Whether the model changed nothing, was told so, and stood by its answer."""
        return self.end is not None and self.end.cause is Cause.GAVE_UP and self.changed_nothing

    @property
    def standing(self) -> tuple[End | None, tuple[Verdict, ...], str | None]:
        """The latest turn's ending, verdicts and files, or those of a later `gungnir check ID`."""
        if found := self.turns.recheck:
            return found.end, found.verdicts, found.snapshot
        return self.end, self.verdicts, self.work.snapshot

    @property
    def own_items(self) -> tuple[PendingItem, ...]:
        """What the latest turn leaves for review."""
        end, verdicts, work = self.standing
        if end is None or not end.needs_review or self.turns.accepted is not None:
            return ()
        old = self.lock.snapshot if self.lock else None
        return tuple(PendingItem(item, old, work) for item in items_of(verdicts))

    @property
    def earlier_items(self) -> tuple[PendingItem, ...]:
        """What earlier turns left for review. An item that is found again is the latest turn's."""
        review, again = self.review, {each.item for each in self.own_items}
        kept = (each for n, each in enumerate(review.earlier) if n not in review.taken_back)
        return tuple(each for each in kept if each.item not in again)

    @property
    def pending_items(self) -> tuple[PendingItem, ...]:
        return (*self.earlier_items, *self.own_items)

    @property
    def is_settled(self) -> bool:
        """Whether the work has passed or needs only review, so the next turn may start from it."""
        if self.turns.accepted is not None or self.end is None:
            return self.turns.accepted is not None
        if self.end.cause in (Cause.QUESTION, Cause.BLOCKED):
            return self.lock is not None and self.lock.snapshot == self.work.snapshot
        return self.end.stop_condition is StopCondition.PASS or self.end.needs_review

    @property
    def has_progressed(self) -> bool:
        """Whether the latest verdicts have fewer failures than those of any refusal before them."""
        fewest = self.counters.fewest_failures
        return fewest is not None and failures(self.verdicts) < fewest

    @property
    def all_attempts(self) -> tuple[Attempt, ...]:
        """The shelved attempts and the current one, by number."""
        attempts = self.attempts
        others = [each for number, each in attempts.shelved.items() if number != attempts.current]
        usage = self.usage.less(total_of(each.usage for each in (*others, *attempts.examiners)))
        if attempts.beside:  # Sessions that work at once share their time.
            in_turn = [each.usage.seconds for each in others if not self.terms.is_parallel]
            usage = attrs.evolve(usage, seconds=round(self.usage.seconds - sum(in_turn), 3))
        current = attempts.shelved.get(attempts.current) or Attempt(
            number=attempts.current,
            session=self.session,
            model=self.model,
            **(self.end._asdict() if self.end else {}),
            answer=self.answer,
            checks=self.verdicts,
            usage=usage,
            snapshot=self.work.snapshot,
        )
        everyone = [*others, attrs.evolve(current, kept=not attempts.is_racing)]
        return tuple(sorted(everyone, key=lambda each: each.number))

    @property
    def attempts_allowed(self) -> int:
        return self.terms.attempts_with(self.attempts.then)


def best_attempt(attempts: Sequence[Attempt]) -> Attempt:
    """Return the attempt that came closest: a proven one first, and among equals the earliest."""

    def rank(attempt: Attempt) -> tuple[float, ...]:
        failing = failures(attempt.checks) if attempt.checks else (math.inf,)
        has_passed = attempt.outcome is not None and attempt.outcome.has_passed
        needs_only_review = attempt.cause in (Cause.OPEN, Cause.NO_WITNESS)
        is_fit = has_passed or needs_only_review
        return attempt.outcome is not Outcome.PROVEN, not has_passed, not is_fit, *failing

    return min(attempts, key=rank)


def failures(verdicts: Sequence[Verdict]) -> tuple[int, ...]:
    """Count the failing checks, those of them that name no test, and the failing tests.

    Work is ranked in that order, since a build that breaks has no failing test and is no progress.
    """
    failing = [verdict for verdict in verdicts if verdict.status is Status.FAIL]
    tests = [each.failures for each in failing]
    return len(failing), tests.count(0), sum(tests)
