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
        """The rule by which the host cuts a stream that repeats itself."""

    @property
    def most_tokens(self) -> int | None:
        """What the next reply may take at most."""

    async def after_failure(self, reply: ReplyFacts) -> None:
        """Another try follows, unless this queues `RAISE_FAILURE`."""

    def asks_again(self, reply: ReplyFacts) -> bool:
        """Called after each step. True, with input queued, if its reply must not end the turn."""


class Supervisor(Protocol):
    """Attends one turn. Any method may raise `Stopped`.

    It may also have a `Recovery`, as the attribute `recovery`.
    """

    @property
    def mode(self) -> Mode | None: ...

    @property
    def refusals(self) -> int: ...

    @property
    def brief(self) -> str | None: ...

    def router_inputs(self) -> RouterInputs: ...

    def record(self, event: LoopEvent) -> None: ...

    async def begin(self, beside: TaskGroup) -> None:
        """What it starts in `beside` runs until the turn closes."""

    def before_step(self) -> None: ...

    def before_request(self) -> None:
        """Called for each try."""

    def after_request(self, reply: ReplyFacts) -> None: ...

    async def after_calls(self, calls: Sequence[FinishedCall]) -> None: ...

    async def verify(self) -> None:
        """Run the checks for the claim in hand, unless they have run."""

    async def conclude(self, reply: ReplyFacts | None, ending: Ending) -> Ending | None:
        """The turn would end so. Return its ending, or None with input queued to go on."""


def recovery_of(supervisor: Supervisor | None) -> Recovery | None:
    return getattr(supervisor, "recovery", None)


class Adaptive(Protocol):
    def supervise(self, host: Host, reroute: Reroute) -> Supervisor | None:
        """None leaves the turn exactly the stock driver's. `reroute` routes after a claim."""

    async def command(self, session: Session, argument: str) -> str:
        """Serve `/prove ARGUMENT`. Raise `GungnirError` to refuse it."""
