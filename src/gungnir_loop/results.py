"""How a run ended."""

import functools
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs

from gungnir_loop.checks import ComparedTest, ReviewItem, Status, ToReview
from gungnir_loop.contract.model import EXAM
from gungnir_loop.prices import dollars
from gungnir_loop.stored import stored, to_stored

if TYPE_CHECKING:
    from gungnir_loop.workspace.patch import FileChange


class Outcome(StrEnum):
    PROVEN = "proven"
    UNBROKEN = "unbroken"
    """No test witnesses a change, and nothing broke."""
    COMPLETED = "completed"
    """The model finished, and nothing was to be checked."""
    UNPROVEN = "unproven"
    ERROR = "error"
    CANCELLED = "cancelled"

    @property
    def has_passed(self) -> bool:
        """Whether there were checks, and all of them passed."""
        return self in (Outcome.PROVEN, Outcome.UNBROKEN)


class StopCondition(StrEnum):
    """What the ending asks of the user."""

    PASS = "pass"
    REPLAN = "replan"
    SPLIT = "split"
    BLOCKED = "blocked"
    ABORT = "abort"


class Cause(StrEnum):
    """Why a run ended without a proof, for code that must act on it."""

    REFUSALS = "refusals"
    GAVE_UP = "gave-up"
    """The model did nothing after a refusal."""
    STALL = "stall"
    QUIET = "quiet"
    LIMIT = "limit"
    INCONCLUSIVE = "inconclusive"
    OPEN = "open"
    CANNOT_CHECK = "cannot-check"
    """A check cannot run at the lock."""
    PROVIDER = "provider"
    BAD_REPLIES = "bad-replies"
    NO_WITNESS = "no-witness"
    """It is open only because no test shows the change."""
    QUESTION = "question"
    """The user asked one, and no file changed."""
    BLOCKED = "blocked"
    """The model said that it cannot go on, or work that passed could not be delivered."""


class Unproven(StrEnum):
    """The three results that share the outcome `unproven`."""

    NEEDS_REVIEW = "needs-review"
    BLOCKED = "blocked"
    FAILED = "failed"


_NO_FAILURES = {
    Cause.OPEN: Unproven.NEEDS_REVIEW,
    Cause.NO_WITNESS: Unproven.NEEDS_REVIEW,
    Cause.BLOCKED: Unproven.BLOCKED,
    Cause.INCONCLUSIVE: Unproven.BLOCKED,
}


def _unproven(outcome: Outcome, cause: Cause | None) -> Unproven | None:
    if outcome is not Outcome.UNPROVEN:
        return None
    return _NO_FAILURES.get(cause, Unproven.FAILED) if cause else Unproven.FAILED


def _label(outcome: Outcome, unproven: Unproven | None) -> str:
    return (unproven or outcome).replace("-", " ")


class End(NamedTuple):
    """How a run or a check ended."""

    outcome: Outcome
    stop_condition: StopCondition
    reason: str
    cause: Cause | None = None

    @property
    def unproven(self) -> Unproven | None:
        return _unproven(self.outcome, self.cause)

    @property
    def needs_review(self) -> bool:
        return self.unproven is Unproven.NEEDS_REVIEW

    @property
    def label(self) -> str:
        """What the user reads, such as `proven` or `needs review`."""
        return _label(self.outcome, self.unproven)

    def because(self, cause: Cause | None) -> "End":
        """Return this ending with that cause."""
        return self._replace(cause=cause)

    def told(self) -> dict[str, Any]:
        """Return the fields that a result has too. Its `cause` is the broad one."""
        return self._asdict() | {"cause": self.unproven}


@stored("start end")
class Exam(NamedTuple):
    """The tests that a session wrote between these two snapshots."""

    start: str
    end: str


EXIT_CODES = {
    Outcome.PROVEN: 0,
    Outcome.UNBROKEN: 0,
    Outcome.COMPLETED: 0,
    Outcome.ERROR: 1,
    Outcome.UNPROVEN: 3,
    Outcome.CANCELLED: 130,
}


stored("id before after note message")(ComparedTest)
stored("path start end why")(ToReview)
stored("kind subject detail question paths tests old new reason")(ReviewItem)


def status_label(status: str) -> str:
    """Return the word that the user reads for a check's status. JSON has `open` for `review`."""
    return "review" if status == Status.OPEN else status


@stored(
    "name kind status summary output seconds",
    later="warnings tests failures question review unbroken items",
)
@attrs.frozen(kw_only=True)
class Verdict:
    """The result of one check, as it is recorded and shown."""

    name: str
    kind: str
    status: Status = attrs.field(converter=Status)
    summary: str = ""
    output: str = ""
    seconds: float = 0
    warnings: tuple[str, ...] = ()
    tests: tuple[ComparedTest, ...] = ()
    failures: int = 0
    question: str = ""
    review: tuple[ToReview, ...] = ()
    unbroken: bool = False
    items: tuple[ReviewItem, ...] = ()

    def to_json(self) -> dict[str, Any]:
        """Return the verdict as JSON data, with only the tests that stand out."""
        data: dict[str, Any] = to_stored(attrs.evolve(self, tests=()))
        notable = [row._asdict() for row in self.tests if row.note or row.before != row.after]
        return data | ({"tests": notable} if self.tests else {})


def items_of(verdicts: Sequence[Verdict]) -> tuple[ReviewItem, ...]:
    """Return what these verdicts leave to a person. An open one with no items is one itself."""
    items = (
        item
        for each in verdicts
        if each.status is Status.OPEN
        for item in each.items or [ReviewItem("check", each.name, each.summary, each.question)]
    )
    return tuple(dict.fromkeys(items))


def review_of(verdicts: Sequence[Verdict]) -> tuple[ToReview, ...]:
    """Return the notes, without those that another suite covers or an item says better."""
    suites = [each.review for each in verdicts if each.tests and each.status is Status.PASS]

    def is_covered(place: ToReview) -> bool:
        return place.why in ("unrun", "unchecked", "untried") and not all(
            any(
                other.path == place.path and other.start <= place.end and place.start <= other.end
                for other in review
            )
            for review in (suites if len(suites) > 1 else ())
        )

    places = dict.fromkeys(place for verdict in verdicts for place in verdict.review)
    shown = {path for item in items_of(verdicts) for path in item.paths if item.tests}
    return tuple(
        place
        for place in places
        if not is_covered(place) and not (place.why == "untried" and place.path in shown)
    )


@stored(
    "steps input_tokens output_tokens seconds",
    later="cached_tokens estimated dollars priced_tokens",
)
@attrs.frozen(kw_only=True)
class Usage:
    """Steps, tokens, time and cost over a whole session, with its subagents and retries."""

    steps: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 0
    cached_tokens: int = 0
    """The part of the input that the provider read from its cache."""
    estimated: bool = False
    """The server left some usage unreported."""
    dollars: float = 0
    priced_tokens: int = 0
    """Those whose price is known, and which cost `dollars`."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def cost(self) -> float | None:
        """In US dollars. None if a price is unknown."""
        return self.dollars if self.priced_tokens == self.tokens else None

    @property
    def cost_text(self) -> str:
        if self.cost is not None:
            return dollars(self.cost)
        return f"{dollars(self.dollars)} and an unknown cost" if self.dollars else "cost unknown"

    def plus(self, other: "Usage", times: int = 1) -> "Usage":
        """Return this usage with `other` added `times` times. It is an estimate if either is."""
        sums = {
            name: round(getattr(self, name) + times * amount, 3 if name == "seconds" else 9)
            for name, amount in attrs.asdict(other).items()
        }
        return Usage(**sums | {"estimated": self.estimated or other.estimated})

    def less(self, other: "Usage") -> "Usage":
        return self.plus(other, -1)

    def to_json(self) -> dict[str, Any]:
        fields = attrs.asdict(self, filter=attrs.filters.exclude("dollars", "priced_tokens"))
        return fields | {"tokens": self.tokens, "cost": self.cost}


def total_of(usages: Iterable[Usage]) -> Usage:
    return functools.reduce(Usage.plus, usages, Usage())


@stored(
    "number session model outcome stop_condition reason cause answer checks usage snapshot kept "
    "exams"
)
@attrs.frozen(kw_only=True)
class Attempt:
    """One go at the task, in a session of its own, from the workspace as it was at the lock."""

    number: int
    session: str | None
    model: str | None
    outcome: Outcome | None = None
    """None while it is unfinished."""
    stop_condition: StopCondition | None = None
    reason: str = ""
    cause: Cause | None = None
    answer: str = ""
    checks: tuple[Verdict, ...] = ()
    usage: Usage = Usage()
    snapshot: str | None = None
    """The workspace as it left it."""
    kept: bool = False
    """Its work is the run's."""

    exams: tuple[Verdict, ...] = ()
    """What the other attempts' tests found, each named after its author."""

    @property
    def label(self) -> str:
        if self.outcome is None:
            return "unfinished"
        return _label(self.outcome, _unproven(self.outcome, self.cause))

    @property
    def opinions(self) -> list[Verdict]:
        """The verdicts of other sessions' tests: the examiner's and the other attempts'."""
        own = [each for each in self.checks if each.kind == EXAM and each.tests]
        return [*(attrs.evolve(each, name="the examiner") for each in own), *self.exams]

    def to_json(self) -> dict[str, Any]:
        """Return the attempt as a dictionary that can be written as JSON."""
        return attrs.asdict(self, recurse=False) | {
            "checks": [verdict.to_json() for verdict in self.checks],
            "exams": [verdict.to_json() for verdict in self.exams],
            "usage": self.usage.to_json(),
        }


@attrs.frozen(kw_only=True)
class RunResult:
    outcome: Outcome
    stop_condition: StopCondition
    reason: str
    cause: Unproven | None = None
    """Which of its three results an unproven outcome is."""
    session: str | None = None
    answer: str = ""
    checks: tuple[Verdict, ...] = ()
    usage: Usage = Usage()
    warnings: tuple[str, ...] = ()
    attempts: tuple[Attempt, ...] = ()
    examiner: Attempt | None = None
    changes: "tuple[FileChange, ...] | None" = None
    """None where no snapshot can tell."""
    landed: bool = True
    """False while the work is not in the folder."""
    branch: str | None = None
    """The one that the work was committed on."""
    install: str | None = None
    """The command that installs the packages which the landed work declares."""
    earlier_items: tuple[ReviewItem, ...] = ()
    """What earlier turns left for review, and is neither accepted nor taken back."""

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.outcome]

    @property
    def label(self) -> str:
        return _label(self.outcome, self.cause)

    @property
    def items(self) -> tuple[ReviewItem, ...]:
        """What needs review, if that is the result."""
        return items_of(self.checks) if self.cause is Unproven.NEEDS_REVIEW else ()

    @property
    def review(self) -> tuple[ToReview, ...]:
        return review_of(self.checks)

    def to_json(self) -> dict[str, Any]:
        """Return the result as a dictionary that can be written as JSON."""
        return attrs.asdict(self, recurse=False) | {
            "checks": [verdict.to_json() for verdict in self.checks],
            "items": [each._asdict() for each in self.items],
            "earlier_items": [each._asdict() for each in self.earlier_items],
            "review": [each._asdict() for each in self.review],
            "usage": self.usage.to_json(),
            "attempts": [attempt.to_json() for attempt in self.attempts],
            "examiner": self.examiner.to_json() if self.examiner else None,
            "changes": None if self.changes is None else [each._asdict() for each in self.changes],
        }
