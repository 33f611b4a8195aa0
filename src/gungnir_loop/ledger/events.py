"""The events of a run, in today's format. `formats.py` converts those of earlier ones."""

from collections.abc import Mapping
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple, Self, TypeAlias

from gungnir_loop.checks import ReviewItem, Settings
from gungnir_loop.contract.model import Check, Contract, Limits
from gungnir_loop.judge.lock import Lock
from gungnir_loop.ledger.stream import event_type
from gungnir_loop.results import Attempt, Cause, End, Exam, Outcome, StopCondition, Verdict
from gungnir_loop.routing import Mode
from gungnir_loop.stored import stored

if TYPE_CHECKING:
    from gungnir_loop.judge.judgement import Judgement

Texts: TypeAlias = tuple[str, ...]

# The contract, the old state and the turns.


@event_type("view", "name branch", later="base head")
class ViewOpened(NamedTuple):
    """The current attempt works in a view, and not in the user's folder."""

    name: str | None
    """None until a view has been made for it."""
    branch: str | None = None
    """The branch that the work is to be committed on."""
    base: str | None = None
    """The snapshot that a new view was filled with."""
    head: str | None = None
    """The branch that was checked out then."""


@event_type(
    "locked",
    "contract workspace seal task",
    later="then outputs is_check racing ahead view",
    lock="seal",
    is_racing="racing",
    awaits_message="ahead",
)
class Locked(NamedTuple):
    """A contract takes effect, with the old state that the work is held against."""

    contract: Contract
    workspace: str
    lock: Lock | None = None
    task: str = ""
    then: Texts | None = None
    """The models of later attempts. None keeps those of an earlier lock."""
    outputs: Texts = ()
    """Files that the checks of a stage's earlier tries added where none may be."""
    is_check: bool = False
    is_racing: bool = False
    awaits_message: bool = False
    view: ViewOpened | None = None


@event_type("measured", "check baseline outputs")
class Measured(NamedTuple):
    """The check with this index has its baseline."""

    check: int
    baseline: Settings
    outputs: Texts = ()


@event_type("limits", "limits", later="poll allow_running writable readable env then")
class LimitsChanged(NamedTuple):
    """The guards have new settings. A list that is None stays as it was."""

    limits: Limits
    poll: Texts | None = None
    allow_running: Texts | None = None
    writable: Texts | None = None
    readable: Texts | None = None
    env: Texts | None = None
    then: Texts | None = None

    @classmethod
    def to(cls, contract: Contract, then: Texts) -> Self:
        """Return the event that puts all of this contract's settings for guards in force."""
        return cls(contract.limits, contract.poll, contract.allow_running, *contract.grants, then)


@stored("item old work")
class PendingItem(NamedTuple):
    """An item that waits for review, with the snapshots from before and after its work."""

    item: ReviewItem
    old: str | None
    work: str | None


@event_type("asked", "message", later="seal contract pending", lock="seal")
class Asked(NamedTuple):
    """The user has sent a new message, which begins a turn."""

    message: str
    lock: Lock | None = None
    """The new old state, after a turn that passed or needs only review."""
    contract: Contract | None = None
    pending: tuple[PendingItem, ...] = ()
    """What that state holds for review. It is repeated here, so that reading can begin here."""


@event_type("handed-back", "left snapshot seal paths doubtful", later="base", lock="seal")
class HandedBack(NamedTuple):
    """The user has edited the folder since the work stopped, and those edits join the old state."""

    left: str
    """The folder as the work left it."""
    snapshot: str
    """The folder as it is now."""
    lock: Lock
    paths: Texts = ()
    """Those that joined the old state."""
    doubtful: Texts = ()
    """Those that may have been edited by either side, as after a kill."""
    base: str | None = None
    """If the work has not landed, the user's folder; `snapshot` is then the two merged."""


@event_type("user-edits", "paths", later="snapshot")
class UserEdited(NamedTuple):
    """These paths may have been changed by the user while the work went on."""

    paths: Texts
    snapshot: str | None = None


@event_type("snapshot", "snapshot")
class SnapshotSaved(NamedTuple):
    """The work has stopped, and left these files."""

    snapshot: str


# The session.


@event_type("session", "session model")
class SessionJoined(NamedTuple):
    """The current attempt goes on in this session of the host, with this model."""

    session: str
    model: str | None = None


@event_type("part-of-run", "run")
class PartOfRun(NamedTuple):
    """The only event in the stream of a later session, which records into that run's stream."""

    run: str


@event_type("turn", "turn")
class TurnStarted(NamedTuple):
    """The host has begun a turn, by its own count."""

    turn: int


@event_type("loop-transition", "from to turn step rule", previous="from", mode="to")
class ModeSwitched(NamedTuple):
    """The router has chosen another mode."""

    previous: Mode | None
    mode: Mode
    turn: int
    step: int
    rule: str = ""


@event_type("loop-state", "mode turn step rule")
class ModeHeld(NamedTuple):
    """The router has kept the mode."""

    mode: Mode
    turn: int
    step: int
    rule: str = ""


@event_type("request", "agent subagent", is_subagent="subagent")
class Requested(NamedTuple):
    """A request is about to be sent to the model."""

    agent: str
    is_subagent: bool = False


@event_type(
    "reply",
    "agent input_tokens output_tokens failure",
    later="answer cached_tokens cache_write_tokens estimated model server price dollars "
    "priced_tokens",
)
class Replied(NamedTuple):
    """The model has replied, or its provider has failed."""

    agent: str
    input_tokens: int = 0
    output_tokens: int = 0
    failure: str | None = None
    answer: str | None = None
    """Its text, if that may be the final answer."""
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    estimated: bool = False
    model: str | None = None
    server: str = ""
    price: tuple[float, ...] | None = None
    dollars: float | None = None
    """None if a later `Priced` event is to cover it."""
    priced_tokens: int = 0


@event_type("priced", "dollars priced_tokens")
class Priced(NamedTuple):
    """What the replies that had no price yet cost, and how many of their tokens that covers."""

    dollars: float
    priced_tokens: int


@event_type("calls", "agent prints labels work", fingerprints="prints", is_work="work")
class CallsFinished(NamedTuple):
    """The tool calls of one step have their results."""

    agent: str
    fingerprints: tuple[str | None, ...]
    """None stands for a call that may repeat."""
    labels: Texts = ()
    is_work: bool = False


@event_type("looked", "agent state", digest="state")
class WorkspaceSeen(NamedTuple):
    """The workspace had this digest while a stall was suspected."""

    agent: str
    digest: str


@event_type("waiting", "subject goal_round", is_goal_round="goal_round")
class Waited(NamedTuple):
    """The loop waits for something, at no request."""

    subject: str
    is_goal_round: bool = False


class Notice(StrEnum):
    REFUSAL = "refusal"
    REVIEW = "review"
    QUESTION = "question"
    BLANK = "blank"
    JOB = "job"
    STALL = "stall"
    BAD_REPLY = "bad-reply"


@event_type("notice", "agent kind text", later="jobs")
class Notified(NamedTuple):
    """The model was told something."""

    agent: str
    kind: Notice
    text: str = ""
    jobs: Texts = ()


@event_type("warning", "text")
class Warned(NamedTuple):
    """The user was told something."""

    text: str


# Claims and endings.


@event_type("claim", "kind work", follows_work="work")
class Claimed(NamedTuple):
    """The model says that it is done, by an `answer` or by completing its `goal`."""

    kind: str = "answer"
    follows_work: bool = False
    """Calls came before it, in a step that is still open."""


@event_type("verdicts", "verdicts state snapshot outputs", later="taken_back", digest="state")
class Judged(NamedTuple):
    """The checks have judged the latest claim."""

    verdicts: tuple[Verdict, ...]
    digest: str | None = None
    """That of the workspace which they saw."""
    snapshot: str | None = None
    outputs: Texts = ()
    """Files that they added where none may be."""
    taken_back: tuple[int, ...] = ()
    """The positions of the items of earlier turns that this work has put back."""

    @classmethod
    def of(cls, judgement: "Judgement") -> Self:
        return cls(judgement.verdicts, judgement.digest, judgement.snapshot, judgement.outputs)


event_type("ended", "outcome stop_condition reason cause")(End)


@event_type("rechecked", "command outcome stop_condition reason cause verdicts snapshot")
class Rechecked(NamedTuple):
    """`gungnir check ID` has judged the run's folder again."""

    command: str
    outcome: Outcome
    stop_condition: StopCondition
    reason: str
    cause: Cause | None = None
    verdicts: tuple[Verdict, ...] = ()
    snapshot: str | None = None

    @property
    def end(self) -> End:
        return End(self.outcome, self.stop_condition, self.reason, self.cause)


@event_type("accepted", "summary fingerprints")
class Accepted(NamedTuple):
    """The user has accepted all that waited for review."""

    summary: str
    fingerprints: Texts = ()
    """Of each item with its files, by which a later check knows it."""


@event_type("reopened", "seal", lock="seal")
class Reopened(NamedTuple):
    """This turn adds the tests that the last one lacked, so both are held against its old state."""

    lock: Lock


# Attempts and delivery.


@event_type("attempt", "number model")
class AttemptSwitched(NamedTuple):
    """A new attempt becomes the current one, or an earlier one does again. No file changes."""

    number: int
    model: str | None = None


@stored("number view checks outputs warnings")
class KeptAttempt(NamedTuple):
    """What the run takes over from the attempt that it keeps."""

    number: int
    view: str | None
    checks: tuple[Check, ...]
    outputs: Texts
    warnings: Texts


@event_type("gathered", "sessions exam", later="kept")
class Gathered(NamedTuple):
    """Sessions with streams of their own have left, and their results join the run's."""

    sessions: Mapping[str, Attempt]
    """By stream."""
    exam: Exam | None = None
    kept: KeptAttempt | None = None


@event_type("merge-judged", "end verdicts")
class MergeJudged(NamedTuple):
    """The files that are to land differ from those that were judged, and were judged again."""

    end: End
    verdicts: tuple[Verdict, ...]


@event_type("landing", "files ignored moves")
class LandingBegun(NamedTuple):
    """The folder is about to change. Each pair is of snapshots, before and after."""

    files: tuple[str, str] | None = None
    ignored: tuple[str, str] | None = None
    moves: Mapping[str, tuple[str | None, ...]] = {}
    """By git reference, what it holds before and after."""


@event_type("landed", "before after seal", lock="seal")
class Landed(NamedTuple):
    """The current attempt's work is in the user's folder."""

    before: str | None
    """The folder before. None says that it was as the last attempt had left it."""
    after: str
    lock: Lock | None = None
    """The old state, if the user's edits have joined it."""


@event_type("not-landed", "reason")
class LandingRefused(NamedTuple):
    """The work could not be delivered."""

    reason: str


@event_type("committed", "parent commit")
class Committed(NamedTuple):
    """The work is a commit on the run's branch."""

    parent: str
    commit: str


RunEvent: TypeAlias = (
    Locked
    | Measured
    | LimitsChanged
    | Asked
    | HandedBack
    | UserEdited
    | SnapshotSaved
    | SessionJoined
    | TurnStarted
    | ModeSwitched
    | ModeHeld
    | Requested
    | Replied
    | Priced
    | CallsFinished
    | WorkspaceSeen
    | Waited
    | Notified
    | Warned
    | Claimed
    | Judged
    | End
    | Rechecked
    | Accepted
    | Reopened
    | AttemptSwitched
    | Gathered
    | ViewOpened
    | MergeJudged
    | LandingBegun
    | Landed
    | LandingRefused
    | Committed
)
