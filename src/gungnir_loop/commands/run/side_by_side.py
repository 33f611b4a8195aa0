"""Sessions that work beside a run's own: its examiner, and attempts that start together.

Each has a thread, a view and a stream of its own. It resumes a stream that has been locked for it
here, so a first start and a start after a kill take the same path.
"""

import contextlib
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import attrs

from gungnir_loop.commands.cancellation import Cancellation
from gungnir_loop.commands.run import examiner
from gungnir_loop.commands.run.attempts import prepare_resume, run_attempts
from gungnir_loop.commands.run.host_launch import Listener
from gungnir_loop.commands.run.open_run import OpenRun, open_run
from gungnir_loop.commands.run.request import RunRequest
from gungnir_loop.commands.run.session import SessionEnd, error_end, run_session
from gungnir_loop.commands.side_results import SideResults
from gungnir_loop.contract.model import TESTS, Contract
from gungnir_loop.errors import UsageError
from gungnir_loop.judge.lock import take_lock
from gungnir_loop.ledger import events, side_sessions
from gungnir_loop.ledger.history import read_run
from gungnir_loop.ledger.liveness import marked_active
from gungnir_loop.ledger.run_fold import run_stream
from gungnir_loop.ledger.run_state import RunState
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.ledger.stream import Stream
from gungnir_loop.results import End, StopCondition
from gungnir_loop.supervisor.given_contract import GivenContract
from gungnir_loop.workspace.git.branch import require_new_branch
from gungnir_loop.workspace.git.repository import Repository

MAX_PARALLEL = 16


def require_fit(contract: Contract) -> None:
    """Refuse a contract under which its sessions could not work side by side."""
    if contract.examiner and all(check.kind != TESTS for check in contract.checks):
        raise UsageError("--examiner needs --tests, the command that is to run its tests")
    if contract.is_parallel and not contract.verdict_names:
        raise UsageError("--parallel or --best-of needs --tests or --check, to choose an attempt")


def run_with_examiner(run: OpenRun, contract: Contract) -> SessionEnd:
    """Make the run's attempts in turn while its examiner writes tests, and record the exam."""
    request, sides = run.request, SideSessions(run, contract)
    assert request.given is not None
    request.listener({"type": "session", "sessionId": request.run})
    try:
        with sides.running():
            listener = sides.listener_for("worker")
            given = sides.with_sibling_streams(request.given, run.stream.name)
            run.request = attrs.evolve(request, given=given, listener=listener)
            try:
                return run_attempts(run)
            finally:
                listener({"type": "left"})
                run.request = request
    finally:
        sides.gather().record()


def lock_in_a_view(
    stream: Stream[RunState], locked: events.Locked, request: RunRequest, elapsed: float = 0
) -> None:
    """Record the lock of a session that works in its own view, from the lock's snapshot."""
    assert locked.lock is not None
    if locked.lock.snapshot is None:
        raise UsageError(f"sessions side by side need a snapshot: {locked.lock.no_snapshot}")
    branch = None if side_sessions.is_side_stream(stream.name) else request.branch
    if branch is not None:
        require_new_branch(request.workspace, branch)
    repository = Repository.around(request.workspace)
    head = repository.branch() if repository else None
    view = events.ViewOpened(None, branch, locked.lock.snapshot, head)
    stream.append(locked._replace(view=view), elapsed)


def for_one_session(contract: Contract) -> Contract:
    """Return the contract without its further attempts and its examiner."""
    limits = attrs.evolve(contract.limits, attempts=1)
    return attrs.evolve(contract, limits=limits, examiner=None, parallel=False, best_of=None)


def whole_task(request: RunRequest, state: RunState) -> str:
    """Return all that the user has asked, for a session that has not heard it."""
    if request.given is not None and request.given.task:
        return request.task  # A plan records a label in its place, and gives the task each time.
    parts = [state.task, state.turns.message, request.task]
    return "\n\n".join(filter(str.strip, dict.fromkeys(parts)))


class SideSessions:
    """The sessions beside one run."""

    def __init__(self, run: OpenRun, contract: Contract) -> None:
        self.streams: list[str] = []
        self.refusals: dict[str, UsageError] = {}
        """By stream: why a session was not given its task."""
        self._run, self._request, self._contract = run, run.request, contract
        self._exam_stream: str | None = None
        self._threads = ThreadPoolExecutor(MAX_PARALLEL + 1)
        self._at_work: dict[Future[End], Cancellation] = {}
        self._cleanup = contextlib.ExitStack()
        self._telling = threading.Lock()

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Start the examiner, if there is one. Afterwards stop every session, and wait for it."""
        with self._cleanup, self._threads:
            try:
                if self._contract.examiner:
                    self._start_examiner(self._lock_examiner())
                yield
            finally:
                for ending, cancellation in self._at_work.items():
                    if not (ending.done() or cancellation.is_requested):
                        cancellation.request()

    def gather(self) -> SideResults:
        """Save and read the sessions' streams, once they have left."""
        run = self._run
        return SideResults.of(run.ledger, run.stream.catch_up(), self._request.home, self.streams)

    def start(
        self, side: Stream[RunState], who: str, contract: Contract, model: str | None, task: str
    ) -> Future[End]:
        """Start a session that resumes this stream. `who` names it in progress lines."""
        contract, lead = for_one_session(contract), self._request
        given = GivenContract(
            contract=contract,
            lock=side.state.lock,
            flag_limits=attrs.asdict(contract.limits),
            flag_grants=contract.grants,
        )
        whole = read_run(self._run.ledger, self._run.stream.name).state
        request = attrs.evolve(
            lead,
            task=task,
            given=self.with_sibling_streams(given, side.name),
            connection=attrs.evolve(lead.connection, then=()),
            model=model,
            run=side.name,
            earlier_session=whole.all_attempts[0].session,
            listener=self.listener_for(who),
            cancellation=Cancellation(),
            branch=None,
        )
        self._cleanup.enter_context(lead.cancellation.stopping(request.cancellation.request))
        ending = self._threads.submit(self._run_to_its_end, request, side.name)
        self._at_work[ending] = request.cancellation
        return ending

    def with_sibling_streams(self, given: GivenContract, own: str) -> GivenContract:
        """Return a session's contract with the run's other streams, over which limits count."""
        others = [name for name in (self._run.stream.name, *self.streams) if name != own]
        return attrs.evolve(given, beside=others, examiner=self._exam_stream)

    def listener_for(self, who: str) -> Listener:
        """Return a listener that passes a session's events on, marked with `who`."""

        def listen(event: Mapping[str, Any]) -> None:
            if event["type"] != "session":  # The run goes by one id.
                with self._telling:
                    self._request.listener({**event, "who": who})

        return listen

    def _run_to_its_end(self, request: RunRequest, name: str) -> End:
        """Run a session on this thread. Whatever ends it is recorded, and ends no other."""
        request.listener({"type": "started", "model": request.model})
        try:
            with open_run(request) as side:
                prepare_resume(side)
                result = run_session(side).result
            end = End(result.outcome, result.stop_condition, result.reason)
        except Exception as error:
            if isinstance(error, UsageError):
                self.refusals[name] = error
            end = error_end(str(error) or repr(error))
        with Ledger(request.home, request.connection.env) as ledger:
            stream = run_stream(ledger, name)
            recorded = stream.state.end
            is_told = recorded and (recorded.outcome is end.outcome or recorded.outcome.has_passed)
            if not is_told and end.stop_condition is not StopCondition.PASS:
                stream.append(end)
        request.listener({"type": "left", "label": end.label, **end.told()})
        return end

    def _lock_examiner(self) -> Stream[RunState]:
        """Return the examiner's stream. One exam serves an old state, in all turns and attempts."""
        request, state = self._request, self._run.state
        assert request.given is not None
        is_next_turn = bool(request.given.message) and state.is_settled
        turn = state.turn.number + 1 if is_next_turn else state.turns.old_state_turn
        stream = run_stream(
            self._run.ledger, side_sessions.examiner_stream(self._run.stream.name, turn)
        )
        if not stream.length:
            lock, task = state.lock or request.given.lock, whole_task(request, state)
            if is_next_turn and lock and state.unlanded:
                lock = lock._replace(snapshot=state.work.snapshot)
            elif is_next_turn or lock is None:
                lock = take_lock(self._contract, request.workspace, request.home)
            if is_next_turn:
                done = state.turns.message
                task = f"{request.task}\n\nThat follows this task, which is done:\n\n{done}"
            contract = for_one_session(examiner.contract_for(self._contract))
            brief = examiner.request_for(task, self._contract)
            locked = events.Locked(contract, str(request.workspace), lock, brief)
            lock_in_a_view(stream, locked, request)
        self._exam_stream = stream.name
        self.streams.append(stream.name)
        return stream

    def _start_examiner(self, side: Stream[RunState]) -> None:
        """Start the examiner, unless its exam is finished and no new message changes the task.

        The exam is marked as pending until that session ends.
        """
        task, message = self._request.task, ""
        if side.state.usage.steps and task.strip():
            message = f"The task has changed. Bring your tests up to date:\n\n{task}"
        elif side_sessions.exam_in(side.state):
            return
        pending = contextlib.ExitStack()
        pending.enter_context(
            marked_active(self._request.home, side_sessions.pending_exam(side.name))
        )
        contract, model = examiner.contract_for(self._contract), self._contract.examiner
        started = self.start(side, "examiner", contract, model, message)
        started.add_done_callback(lambda _: pending.close())
