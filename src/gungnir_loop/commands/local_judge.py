"""The judge on this machine's own sandbox, for callers that are not async."""

import concurrent.futures
import contextlib
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any, Generic, Self, TypeAlias, TypeVar

from anyio.from_thread import start_blocking_portal

from gungnir_loop.checks import CheckKind
from gungnir_loop.contract.model import Contract
from gungnir_loop.judge.lock import Lock, open_workspace
from gungnir_loop.judge.session import JudgeSession, Measurement
from gungnir_loop.place import Place
from gungnir_loop.sandbox.executor import Executor

T = TypeVar("T")
Listener: TypeAlias = Callable[[Mapping[str, Any]], None]


def local_judge(
    contract: Contract,
    lock: Lock,
    place: Place,
    kinds: Sequence[CheckKind],
    *,
    no_sandbox: bool = False,
    after_the_work: bool = False,
    outputs: Iterable[str] = (),
    listener: Listener = lambda _: None,
    on_measured: Callable[[Measurement], None] = lambda _: None,
) -> JudgeSession:
    """Return a judge that runs commands in this machine's sandbox.

    Raises `UsageError` if commands cannot be confined here.
    """
    return JudgeSession(
        contract=contract,
        lock=lock,
        workspace=open_workspace(contract, lock, place.root, place.home),
        home=place.home,
        kinds={kind.key: kind for kind in kinds},
        executor=Executor.local(place, contract.grants, no_sandbox),
        after_the_work=after_the_work,
        outputs=frozenset(outputs),
        on_check=lambda check: listener({"type": "checking", **check}),
        on_measured=on_measured,
    )


class AsyncThread(Generic[T]):
    """Async work on a thread of its own, so the caller may have an event loop or a host to attend.

    Leaving the `with` block cancels the work and waits until it has cleaned up.
    """

    def __init__(self, work: Callable[[], Awaitable[T]]) -> None:
        self._work = work
        self._cleanup = contextlib.ExitStack()
        self._future: concurrent.futures.Future[T] | None = None
        self._cancelled = False

    def __enter__(self) -> Self:
        portal = self._cleanup.enter_context(start_blocking_portal())
        self._future = portal.start_task_soon(self._work)
        self._cleanup.callback(self._future.cancel)
        if self._cancelled:
            self._future.cancel()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def cancel(self) -> None:
        """Cancel the work. This is safe in a signal handler."""
        self._cancelled = True
        if self._future is not None:
            self._future.cancel()

    def result(self) -> T | None:
        """Wait for the work, and return its result, or None if it was cancelled."""
        assert self._future is not None
        with contextlib.suppress(concurrent.futures.CancelledError):
            return self._future.result()
        return None
