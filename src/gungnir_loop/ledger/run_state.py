"""All that is known of a run, and the events that tell it."""

import math
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

import attrs

from gungnir_loop.checks import Status
from gungnir_loop.contract.model import Contract
from gungnir_loop.judge.lock import Lock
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
    total_of,
)
from gungnir_loop.routing import Mode


class RunEvent(StrEnum):
    """The types of event. `docs/internals/ledger.md` lists their fields."""

    LOCKED = "gungnir/locked"
    MEASURED = "gungnir/measured"
    LIMITS = "gungnir/limits"
    TURN = "gungnir/turn"
    TRANSITION = "gungnir/loop-transition"
    STATE = "gungnir/loop-state"
    REQUEST = "gungnir/request"
    REPLY = "gungnir/reply"
    PRICED = "gungnir/priced"
    GATHERED = "gungnir/gathered"
    CALLS = "gungnir/calls"
    LOOKED = "gungnir/looked"
    WAITING = "gungnir/waiting"
    NOTICE = "gungnir/notice"
    CLAIM = "gungnir/claim"
    VERDICTS = "gungnir/verdicts"
    WARNING = "gungnir/warning"
    ENDED = "gungnir/ended"
    SESSION = "gungnir/session"
    SNAPSHOT = "gungnir/snapshot"
    USER_EDITS = "gungnir/user-edits"
    ATTEMPT = "gungnir/attempt"
    RESTORED = "gungnir/restored"
    HANDED_BACK = "gungnir/handed-back"
    ASKED = "gungnir/asked"
    RECHECKED = "gungnir/rechecked"
    VIEW = "gungnir/view"
    LANDING = "gungnir/landing"
    LANDED = "gungnir/landed"
    NOT_LANDED = "gungnir/not-landed"
    COMMITTED = "gungnir/committed"


class Notice(StrEnum):
    REFUSAL = "refusal"
    REVIEW = "review"
    QUESTION = "question"
    BLANK = "blank"
    JOB = "job"
    STALL = "stall"
    BAD_REPLY = "bad-reply"


CANCELLED = End(Outcome.CANCELLED, StopCondition.ABORT, "the run was cancelled")

EXAMINER = 0
"""Its number among the attempts."""


class Stretch(NamedTuple):
    """Work between two snapshots. What changed between two stretches is the user's."""

    turn: int
    start: str
    end: str | None
    """None while it goes on, or if it was killed."""
    doubtful: frozenset[str] = frozenset()
    """Paths that the user may have changed within it."""


class Apart(NamedTuple):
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
    """By reference of git's, what it held before and after."""


class Turn(NamedTuple):
    """One request of the user's, and how it ended."""

    number: int
    message: str
    """Empty where the host does not tell it."""
    end: End | None
    accepted: str | None
    answer: str


class RunState(NamedTuple):
    """What a run's events in the ledger fold to, whichever process recorded them."""

    contract: Contract | None = None
    workspace: str = ""
    lock: Lock | None = None
    task: str = ""
    started: float = 0
    mode: Mode | None = None
    position: tuple[int, int] = (0, 0)
    switches: int = 0
    usage: Usage = Usage()
    answer: str = ""
    claim: str | None = None
    """`answer` or `goal`, until the model works or is asked again."""
    judged: bool = False
    """`verdicts` belong to that claim."""
    verdicts: tuple[Verdict, ...] = ()
    earlier_verdicts: tuple[Verdict, ...] = ()
    outputs: frozenset[str] = frozenset()
    """Files that checks have added where none may be."""
    refusals: int = 0
    idle_since_refusal: bool = False
    reviewing: bool = False
    reviewed: bool = False
    blanks: int = 0
    idle_rounds: int = 0
    """Goal rounds awaited since the model last worked."""
    reported_jobs: frozenset[str] = frozenset()
    streaks: Mapping[str, Streak] = {}
    end: End | None = None
    warnings: tuple[str, ...] = ()
    counted_refusals: int = 0
    """Those that count toward the limit, which one that follows progress does not."""
    fewest_failures: tuple[int, ...] | None = None
    """The least `failures` at any refusal of this attempt."""
    questioned: frozenset[str] = frozenset()
    """The open checks that the model has been told of."""
    snapshot: str | None = None
    """The workspace at the latest claim or end."""
    snapshot_is_final: bool = False
    """No turn has run since."""
    attempt: int = 1
    """The number of the one whose work is kept, which the fields above describe."""
    session: str | None = None
    """That attempt's; None until it has begun."""
    model: str | None = None
    then: tuple[str, ...] = ()
    """The models of the second and later attempts."""
    shelved: Mapping[int, Attempt] = {}
    """By number: each attempt that has been left, as it was then."""
    restoring_from: str | None = None
    """In format 2: the snapshot that the folder is yet to be brought from, to this attempt's."""
    user_edits: frozenset[str] = frozenset()
    """Paths that the user may have changed, of a run in their own folder."""
    is_check: bool = False
    """It records a `gungnir check`, so the work that it judged is not its own."""
    earlier_turns: tuple[Turn, ...] = ()
    message: str = ""
    """That of the latest turn, which the fields above describe."""
    awaits_message: bool = False
    """The contract was locked ahead of its first turn."""
    accepted: str | None = None
    """What `gungnir check ID` found when it proved a turn that had not ended so."""
    earlier_stretches: tuple[Stretch, ...] = ()
    stretch_start: str | None = None
    last_seen: float = 0
    """When the work last gave a sign of life."""
    may_write_until: float = 0
    """If it was killed then, its tools are taken to have stopped by this time."""
    apart: Mapping[int, Apart] = {}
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
    is_racing: bool = False
    """Its attempts work in streams of their own, and none has been kept yet."""
    beside: Mapping[str, Attempt] = {}
    """By stream: the sessions that have worked beside this one. `usage` includes theirs."""
    exam: Exam | None = None
    old_state_turn: int = 1
    """The first turn that was held against the present old state."""

    @property
    def examiners(self) -> list[Attempt]:
        return [each for each in self.beside.values() if each.number == EXAMINER]

    @property
    def examiner(self) -> Attempt | None:
        return self.examiners[-1] if self.examiners else None

    @property
    def unlanded(self) -> Apart | None:
        return self.apart.get(self.attempt)

    @property
    def turn(self) -> Turn:
        number = len(self.earlier_turns) + 1
        return Turn(number, self.message, self.end, self.accepted, self.answer)

    @property
    def left_at(self) -> str | None:
        """The workspace as the work left it. None while it goes on, or if it was killed."""
        if self.snapshot_is_final:
            return self.snapshot
        return self.stretch_start if self.awaits_message else None

    @property
    def stretches(self) -> tuple[Stretch, ...]:
        if self.stretch_start is None:
            return self.earlier_stretches
        latest = Stretch(self.turn.number, self.stretch_start, self.left_at, self.user_edits)
        return (*self.earlier_stretches, latest)

    @property
    def changed_nothing(self) -> bool:
        """Up to its latest claim or end, this turn has changed no file."""
        own = [each for each in self.earlier_stretches if each.turn == self.turn.number]
        is_still = self.snapshot is not None and self.snapshot == self.stretch_start
        return is_still and all(each.start == each.end for each in own)

    @property
    def only_answered(self) -> bool:
        """The model changed nothing, was told so, and stood by its answer."""
        return self.end is not None and self.end.cause is Cause.GAVE_UP and self.changed_nothing

    @property
    def is_settled(self) -> bool:
        """No work is left unproven, so that the next turn may start from the workspace as it is."""
        if self.accepted is not None or self.end is None:
            return self.accepted is not None
        if self.end.cause is Cause.QUESTION:
            return self.lock is not None and self.lock.snapshot == self.snapshot
        return self.end.stop_condition is StopCondition.PASS

    @property
    def attempts(self) -> tuple[Attempt, ...]:
        others = [each for number, each in self.shelved.items() if number != self.attempt]
        usage = self.usage.less(total_of(each.usage for each in (*others, *self.examiners)))
        if self.beside:  # sessions that work at once share their time
            in_turn = [each.usage.seconds for each in others if not self.terms.is_parallel]
            usage = attrs.evolve(usage, seconds=round(self.usage.seconds - sum(in_turn), 3))
        current = self.shelved.get(self.attempt) or Attempt(
            number=self.attempt,
            session=self.session,
            model=self.model,
            **(self.end.told() if self.end else {}),
            cause=self.end.cause if self.end else None,
            answer=self.answer,
            checks=self.verdicts,
            usage=usage,
            snapshot=self.snapshot,
        )
        everyone = [*others, attrs.evolve(current, kept=not self.is_racing)]
        return tuple(sorted(everyone, key=lambda each: each.number))

    @property
    def attempts_allowed(self) -> int:
        return self.terms.attempts_with(self.then)

    @property
    def has_progressed(self) -> bool:
        """The latest verdicts have fewer failures than those of any refusal before them."""
        return self.fewest_failures is not None and failures(self.verdicts) < self.fewest_failures

    @property
    def terms(self) -> Contract:
        assert self.contract is not None
        return self.contract

    def streak(self, agent: str) -> Streak:
        return self.streaks.get(agent, Streak())


def best(attempts: Sequence[Attempt]) -> Attempt:
    """A proven one comes first, one that was never judged last, and among equals the earliest."""

    def rank(attempt: Attempt) -> tuple[float, ...]:
        failing = failures(attempt.checks) if attempt.checks else (math.inf,)
        return attempt.outcome is not Outcome.PROVEN, *failing

    return min(attempts, key=rank)


def failures(verdicts: Sequence[Verdict]) -> tuple[int, ...]:
    """To rank work by: its failing checks, those that name no test, and its failing tests.

    A build that breaks has no failing test, and is no progress.
    """
    failing = [verdict for verdict in verdicts if verdict.status is Status.FAIL]
    tests = [each.failures for each in failing]
    return len(failing), tests.count(0), sum(tests)
