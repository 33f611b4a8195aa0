"""A run that one command is working on, between its hosts."""

import contextlib
from collections.abc import Iterator

import attrs

from gungnir_loop.checks import NoSnapshot
from gungnir_loop.commands.delivery import Delivery
from gungnir_loop.commands.pending_work import PendingWork
from gungnir_loop.commands.run.model_views import ModelViews
from gungnir_loop.commands.run.request import RunRequest
from gungnir_loop.ledger import events
from gungnir_loop.ledger.run_fold import run_stream
from gungnir_loop.ledger.run_state import RunState
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.ledger.stream import Stream


@attrs.define
class OpenRun:
    """A request, the ledger that records it, and the views that it holds."""

    request: RunRequest
    """It is replaced when the run gets its id, and when its message has been passed on."""
    ledger: Ledger
    views: ModelViews
    _stream: Stream[RunState] | None = attrs.field(default=None, init=False)

    @property
    def stream(self) -> Stream[RunState]:
        """The run's stream, as far as it has been read. The run must have its id."""
        assert self.request.run is not None
        if self._stream is None:
            self._stream = run_stream(self.ledger, self.request.run)
        return self._stream

    @property
    def state(self) -> RunState:
        return self.stream.state if self.request.run else RunState()

    @property
    def pending(self) -> PendingWork:
        return PendingWork(self.stream, self.request.home)

    @property
    def delivery(self) -> Delivery:
        request = self.request
        return Delivery(
            pending=self.pending,
            env=request.connection.env,
            listener=request.listener,
            is_cancelled=lambda: request.cancellation.is_requested,
            joins_edits=not request.sets_old_state,
            earlier_work=request.predecessors.landed,
        )

    def set_message(self, message: str) -> None:
        """Set the user's new message, which the next host is to begin a turn with."""
        if (given := self.request.given) is not None:
            self.request = attrs.evolve(self.request, given=attrs.evolve(given, message=message))

    def warn(self, text: str) -> None:
        """Tell the user something once, and keep it for the result."""
        if text not in self.state.warnings:
            self.stream.append(events.Warned(text))
            self.request.listener({"type": "warning", "text": text})

    def save(self) -> None:
        """Record the files that the last host left."""
        try:
            self.pending.save()
        except NoSnapshot as error:
            self.warn(f"the run's last changes could not be saved: {error}")


@contextlib.contextmanager
def open_run(request: RunRequest) -> Iterator[OpenRun]:
    """Open the ledger for a request, and let go of the run's views afterwards."""
    with Ledger(request.home, request.connection.env) as ledger, contextlib.ExitStack() as cleanup:
        yield OpenRun(request, ledger, ModelViews(cleanup))
