"""The host as the driver sees it, for the length of one turn.

`do` only queues an operation. The next `ask` sends the queue, which the host runs in order, so a
round trip is paid only where Python needs an answer. A `when` is tested in the same tick as its
operation: nothing can slip in between.

Once the turn has closed, for whatever reason, the driver's task is cancelled at its next await. A
cancel or a failure needs no code here: the host answers open calls and closes step and turn.
"""

from collections.abc import Awaitable, Callable
from enum import StrEnum
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from gungnir_loop.driver.facts import (
    Background,
    CommandAnswer,
    ConfigBasis,
    FinishedCalls,
    Json,
    Opening,
    PendingCall,
    ReplyFacts,
    RequestFacts,
    ShellFacts,
)
from gungnir_loop.routing import RouterInputs
from gungnir_loop.text import printable

T = TypeVar("T")


class If(StrEnum):
    """What the host can test in the tick in which it acts."""

    REJECTED = "rejected"  # `agent/pre-step` refused the step
    NO_INPUT = "noInput"  # it let the step in, with no message
    INBOX_QUIET = "inboxQuiet"  # nothing waits for the next step
    CONCLUDED = "concluded"  # a tool of the last step asked to end the turn
    FACTS_STALE = "factsStale"  # what REQUEST_FACTS read in the log has changed
    FAILED = "failed"
    SUCCEEDED = "succeeded"
    CALL_WAITING = "callWaiting"
    CALL_RUNNING = "callRunning"
    POOL_EMPTY = "poolEmpty"
    POOL_SHARED = "poolShared"  # the running calls are parallel-safe
    POOL_HAS_ROOM = "poolHasRoom"  # fewer than maxParallelToolCalls run
    NEXT_IS_PARALLEL = "nextIsParallel"


class Do(StrEnum):
    """The operations, with their arguments."""

    HALT = "halt"  # skip the rest of the queue; its `ask` answers None
    HALT_UNLESS_BASIS = "haltUnlessBasis"  # basis: what CONFIG_BASIS is taken to answer
    CLAIM = "claim"
    ASSEMBLE = "assemble"
    PRE_STEP = "preStep"  # offers the runtime context and runs `agent/pre-step`
    OPEN_STEP = "openStep"
    CLOSE_STEP = "closeStep"
    OFFER_STOP = "offerStop"  # runs `agent/turn-stopping`
    CLOSE_TURN = "closeTurn"  # the fields of an Ending
    PREPARE_REQUEST = "prepareRequest"  # seed, override, most_tokens; runs `agent/request`
    LOG_PROMPT = "logPrompt"  # replacing, blank
    LOG_INPUT = "logInput"  # index
    LOG_CONTEXT = "logContext"
    LOG_NOTICE = "logNotice"  # text, summary; if the history holds that text, only with `again`
    LOG_HEADER = "logHeader"  # reason, starts_series
    LOG_TOOL_CHANGE = "logToolChange"  # added, removed
    LOG_ROUTE = "logRoute"  # route
    STREAM = "stream"  # stop_markers; with `repetition` the try is inspected
    LOG_ATTEMPT = "logAttempt"
    LOG_REPLY = "logReply"
    OFFER_RETRY = "offerRetry"  # with_policy, code: in place of its own; runs `agent/request-error`
    RAISE_FAILURE = "raiseFailure"  # message
    LEAD_CALL = "leadCall"  # starts the next call as the first of a pool
    JOIN_CALL = "joinCall"  # starts it beside those that run
    AWAIT_CALL = "awaitCall"  # until one ends; results are logged in the model's order
    # Calls of the tools that are `screened` go to `Host.screen` first. Shell commands that hold
    # the text `answered` then go to `Host.answer`.
    WATCH = "watch"  # screened, answered, noise, masks
    AWAIT_BACKGROUND = "awaitBackground"  # ms; until something changes after BACKGROUND
    PAUSE = "pause"  # ms; it does not count as silence
    INJECT = "inject"  # text, summary


class Question(NamedTuple, Generic[T]):
    """An operation with an answer. `build` takes an object's fields as keywords."""

    op: str
    build: Callable[..., T]


TEST = Question("test", bool)  # conditions
CONFIG_BASIS = Question("configBasis", ConfigBasis)
REQUEST_FACTS = Question("requestFacts", RequestFacts)
REPLY = Question("reply", ReplyFacts)
USE_OUTPUT_FIELD = Question("useOutputField", bool)  # provider, field
CALLS_WAITING = Question("callsWaiting", int)
ROUTER_INPUTS = Question("routerInputs", RouterInputs)
CURRENT_MODE = Question("currentMode", str)
BACKGROUND = Question("background", Background)
FINISHED_CALLS = Question("finishedCalls", FinishedCalls.build)


class Ending(NamedTuple):
    """How a turn is closed."""

    reason: Json
    carry_on: bool = False
    """Open the next turn at once if input is queued."""
    expect_wake_ms: int | None = None
    """Keep `whenIdle` waiting for another turn, and open an empty one after this long."""
    notice: Json | None = None
    """Text and summary of an explanation for the user."""
    shown: Json | None = None
    """What the user sees and the model does not: `Shown` in the bundle's `turn/shown.js`."""


def shown(app: str | None, text: str, failed: bool) -> Json:
    """Build `Ending.shown`. ACP joins it to the model's last words, so it opens a paragraph."""
    as_reply = app == "acp"
    text = f"\n\n[Gungnir] {text}" if as_reply else text
    return {"text": printable(text), "failed": failed, "asReply": as_reply}


class Host(Protocol):
    opening: Opening
    screen: Callable[[PendingCall], Awaitable[str | None]] | None
    """Asked before each watched call. A text refuses the call with that reason."""
    answer: Callable[[PendingCall], Awaitable[CommandAnswer | None]] | None
    """Asked once an offered command has been allowed. With None the host runs it."""
    on_close: Callable[[Json], None] | None
    """Called with the logged reason, before any later turn is heard of."""

    def do(self, op: Do, *when: If, repeat: bool = False, **arguments: Any) -> None:
        """Queue `op`, to run if all of `when` hold; with `repeat`, for as long as they do."""

    async def ask(self, question: Question[T], **arguments: Any) -> T:
        """Send the queue, then `question`."""

    async def ask_unless_halted(self, question: Question[T]) -> T | None:
        """Ask as `ask` does, but return None if a `HALT` in the queue took effect."""

    def announce(self, name: str, payload: Json) -> None:
        """Emit an event, to Python plugins and on the host's bus."""

    def interrupt(self, ending: Ending) -> None:
        """Close the turn now, cutting short whatever runs."""

    async def silence(self) -> float:
        """Return the seconds since the watched turn last showed life, at any time."""

    async def shell(self) -> ShellFacts:
        """Describe how the host would run a command. It may be asked at any time."""
