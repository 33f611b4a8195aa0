"""All that is known of a run, and the events that tell it."""

import functools
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

import attrs

from gungnir_loop.checks import Status
from gungnir_loop.contract.model import Contract
from gungnir_loop.judge.lock import Lock
from gungnir_loop.ledger.streaks import Streak
from gungnir_loop.results import Attempt, End, Outcome, StopCondition, Usage, Verdict
from gungnir_loop.routing import Mode


class RunEvent(StrEnum):
    """The types of event. `docs/ledger.md` lists their fields."""

    LOCKED = "gungnir/locked"
    MEASURED = "gungnir/measured"
    LIMITS = "gungnir/limits"
    TURN = "gungnir/turn"
    TRANSITION = "gungnir/loop-transition"
    STATE = "gungnir/loop-state"
    REQUEST = "gungnir/request"
    REPLY = "gungnir/reply"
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


class Notice(StrEnum):
    REFUSAL = "refusal"
    REVIEW = "review"
    QUESTION = "question"
    BLANK = "blank"
    JOB = "job"
    STALL = "stall"
    BAD_REPLY = "bad-reply"


CANCELLED = End(Outcome.CANCELLED, StopCondition.ABORT, "the run was cancelled")


class RunState(NamedTuple):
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
    """The number of the one whose work is in the workspace, which the fields above describe."""
    session: str | None = None
    """That attempt's; None until it has begun."""
    model: str | None = None
    then: tuple[str, ...] = ()
    """The models of the second and later attempts."""
    shelved: Mapping[int, Attempt] = {}
    """By number: each attempt that has been left, as it was then."""
    restoring_from: str | None = None
    """The snapshot that the workspace is yet to be brought from, to this attempt's."""
    user_edits: frozenset[str] = frozenset()
    """Paths that changed while the model had no tool running."""
    edits_sorted_at: str | None = None
    """The snapshot up to which that is known; at first, the lock's."""

    @property
    def attempts(self) -> tuple[Attempt, ...]:
        others = [each for number, each in self.shelved.items() if number != self.attempt]
        usage = functools.reduce(Usage.less, [each.usage for each in others], self.usage)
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
        everyone = [*others, attrs.evolve(current, kept=True)]
        return tuple(sorted(everyone, key=lambda each: each.number))

    @property
    def attempts_allowed(self) -> int:
        return max(self.terms.limits.attempts, len(self.then) + 1)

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


def failures(verdicts: Sequence[Verdict]) -> tuple[int, ...]:
    """To rank work by: its failing checks, those that name no test, and its failing tests.

    A build that breaks has no failing test, and is no progress.
    """
    failing = [verdict for verdict in verdicts if verdict.status is Status.FAIL]
    tests = [each.failures for each in failing]
    return len(failing), tests.count(0), sum(tests)
