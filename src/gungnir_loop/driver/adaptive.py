"""The optional service `gungnirAdaptive`: what the driver asks of a layer above it."""

from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeAlias

from anyio.abc import TaskGroup

from gungnir_loop.driver.facts import FinishedCall, Json, ReplyFacts, Session
from gungnir_loop.driver.host import Ending, Host
from gungnir_loop.routing import Mode, RouterInputs
from gungnir_loop.routing.hysteresis import LoopEvent

if TYPE_CHECKING:
    from gungnir_loop.checks import CheckKind

Reroute: TypeAlias = Callable[[], Awaitable[None]]


class Setup(NamedTuple):
    """What the user started this host with."""

    home: Path
    contract_file: Path | None
    order_file: Path | None
    """What `gungnir run` hands over in place of a contract file."""
    check_kinds: Callable[[], list["CheckKind"]]
    app: str | None = None
    """`headless`, `acp`, `sdk` or `web`, if the profile has one of the host's apps."""


class Stopped(Exception):
    """Raised by a supervisor to end the turn on the spot."""

    def __init__(self, ending: Ending) -> None:
        self.ending = ending


class Recovery(Protocol):
    """Decides what follows a failed try or a bad reply. Any method may raise `Stopped`."""

    @property
    def repetition(self) -> Json:
        """Return the rule by which the host cuts a stream that repeats itself."""

    @property
    def most_tokens(self) -> int | None:
        """Return the most tokens that the next reply may take."""

    async def after_failure(self, reply: ReplyFacts) -> None:
        """Handle a failed try. Another follows, unless this queues `RAISE_FAILURE`."""

    def asks_again(self, reply: ReplyFacts) -> bool:
        """Tell, after each step, whether input was queued because the reply cannot end the turn."""


class Lookahead(Protocol):
    """Judges beside the model."""

    @property
    def advice(self) -> str | None:
        """Return what a baseline has shown since the brief was written."""

    async def work_ahead(self) -> None:
        """Begin to judge the files as they are, and return at once."""


class Supervisor(Protocol):
    """Watches over one turn. Any method may raise `Stopped`.

    It may also have a `Recovery`, as the attribute `recovery`, and a `Lookahead`, as `lookahead`.
    """

    @property
    def mode(self) -> Mode | None:
        """Return the mode that the session was last in."""

    @property
    def refusals(self) -> int:
        """Return how many claims have been sent back."""

    @property
    def brief(self) -> str | None:
        """Return the contract's terms in words for the model."""

    def router_inputs(self) -> RouterInputs:
        """Return the facts from which the router picks the mode."""

    def record(self, event: LoopEvent) -> None:
        """Store a change of mode."""

    async def begin(self, beside: TaskGroup) -> None:
        """Prepare the turn. What it starts in `beside` runs until the turn closes."""

    def before_step(self) -> None:
        """Check that another step may begin."""

    def before_request(self) -> None:
        """Check and count a request. It is called for each try."""

    def after_request(self, reply: ReplyFacts) -> None:
        """Take note of a try's reply or failure."""

    async def after_calls(self, calls: Sequence[FinishedCall]) -> None:
        """Take note of a step's finished tool calls."""

    async def verify(self) -> None:
        """Run the checks for the claim in hand, unless they have run."""

    async def conclude(self, reply: ReplyFacts | None, ending: Ending) -> Ending | None:
        """Decide how a turn that would end so really ends, or queue input and return None."""


def recovery_of(supervisor: Supervisor | None) -> Recovery | None:
    """Return the supervisor's optional `Recovery`."""
    return getattr(supervisor, "recovery", None)


def lookahead_of(supervisor: Supervisor | None) -> Lookahead | None:
    """Return the supervisor's optional `Lookahead`."""
    return getattr(supervisor, "lookahead", None)


class Adaptive(Protocol):
    def supervise(self, host: Host, reroute: Reroute) -> Supervisor | None:
        """Make a turn's supervisor, or return None to leave the turn as the stock driver's.

        The supervisor calls `reroute` to pick the mode again after a claim.
        """

    async def command(self, session: Session, argument: str) -> str:
        """Serve `/prove ARGUMENT`. Raise `GungnirError` to refuse it."""
