"""A run whose sessions work at once: an examiner beside the worker, or all attempts together.

Each session beside the run is a `TaskRun` on a thread of its own, which resumes a stream that we
have locked for it. So a first start and a start after a kill take the same path.
"""

import contextlib
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from typing import TYPE_CHECKING, Any

import attrs

from gungnir_loop.commands.gathering import Gathering
from gungnir_loop.commands.local_judge import AsyncThread, Listener
from gungnir_loop.commands.run import best_of, examiner
from gungnir_loop.commands.run.attempts import model_of
from gungnir_loop.commands.run.locking import Locking
from gungnir_loop.contract.model import TESTS, Contract
from gungnir_loop.errors import UsageError
from gungnir_loop.host import profiles
from gungnir_loop.judge.lock import snapshot_warnings, take_lock
from gungnir_loop.judge.warnings import lock_warnings
from gungnir_loop.ledger import beside, events
from gungnir_loop.ledger.history import read_run
from gungnir_loop.ledger.liveness import marked_active
from gungnir_loop.ledger.run_fold import run_stream
from gungnir_loop.ledger.run_state import CANCELLED, RunState
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.ledger.stream import Stream
from gungnir_loop.results import Cause, End, Outcome, RunResult, StopCondition, Verdict
from gungnir_loop.supervisor.given_contract import GivenContract
from gungnir_loop.workspace.git.repository import Repository

if TYPE_CHECKING:
    from gungnir_loop.commands.run.task_run import TaskRun

MAX_PARALLEL = 16


@attrs.define
class SideBySide:
    lead: "TaskRun"
    ledger: Ledger
    contract: Contract
    """The one in force, with the examiner that is to be asked."""
    _listener: Listener = attrs.field(init=False)
    _name: str = attrs.field(init=False)
    _exam_stream: str | None = attrs.field(default=None, init=False)
    _streams: list[str] = attrs.field(factory=list, init=False)
    """Those beside the run's own."""
    _at_work: dict[Future[End], "TaskRun"] = attrs.field(factory=dict, init=False)
    _cancels: list[Callable[[], None]] = attrs.field(factory=list, init=False)
    _telling: threading.Lock = attrs.field(factory=threading.Lock, init=False)
    _refusals: dict[str, UsageError] = attrs.field(factory=dict, init=False)
    """By stream: why a session was not given its task."""

    def cancel(self) -> None:
        """Safe in a signal handler."""
        for cancel in [*self._cancels]:
            cancel()

    def run(self) -> RunResult:
        lead = self.lead
        self._listener, self._name = lead.listener, lead.session or f"session-{uuid.uuid4()}"
        stream = run_stream(self.ledger, self._name)
        is_race = stream.state.attempts.is_racing if stream.length else self.contract.is_parallel
        self._require_views()
        profiles.install_run_profile(lead.home)
        if not is_race:
            return self._examined(stream)
        with marked_active(lead.home, self._name):
            if not stream.length and not self._lock_for_all(stream):
                return RunResult(**CANCELLED.told())
            return self._raced(stream)

    def _require_views(self) -> None:
        contract = self.contract
        option = "--examiner" if contract.examiner else "--parallel or --best-of"
        if contract.in_place:
            raise UsageError(
                f"{option} needs a view for each session, and --in-place rules them out"
            )
        if contract.examiner and all(check.kind != TESTS for check in contract.checks):
            raise UsageError("--examiner needs --tests, the command that is to run its tests")
        if contract.is_parallel and not contract.verdict_names:
            raise UsageError(f"{option} needs --tests or --check, to choose among the attempts")

    def _examined(self, stream: Stream[RunState]) -> RunResult:
        """The run's own session is the worker."""
        lead = self.lead
        assert lead.given is not None
        self._listener({"type": "session", "sessionId": self._name})
        try:
            with self._sessions() as threads:
                self._prepare_examiner(stream.state)
                self._start_examiner(threads)
                lead.session, lead.listener = self._name, self._listener_for("worker")
                lead.given = self._with_company(lead.given, self._name)
                try:
                    result = lead.work(self.ledger)
                finally:
                    lead.listener({"type": "left"})
                    lead.listener = self._listener
        finally:
            Gathering.of(self.ledger, stream.catch_up(), lead.home, self._streams).record()
        if (state := stream.state).contract is None:
            return attrs.evolve(result, session=None)
        return attrs.evolve(
            result, usage=state.usage, attempts=state.all_attempts, examiner=state.attempts.examiner
        )

    def _lock_for_all(self, stream: Stream[RunState]) -> bool:
        """With the baselines, which serve every attempt. False if it was cancelled."""
        lead, began = self.lead, time.monotonic()
        assert lead.given is not None
        count = self.contract.attempts_with(lead.connection.then)
        if not 1 < count <= MAX_PARALLEL:
            raise UsageError(f"--parallel and --best-of take 2 to {MAX_PARALLEL} attempts")
        locking = Locking(
            lead.given, lead.workspace, lead.home, lead.connection, self._listener, None
        )
        background = AsyncThread(locking.lock_and_measure)
        self._on_cancel(background.cancel)
        with background:
            given = background.result()
        if given is None or (lock := given.lock) is None:
            return False
        locked = events.Locked(
            given.contract,
            str(lead.workspace),
            lock,
            task=given.task or lead.task,
            then=tuple(lead.connection.then),
            outputs=tuple(given.outputs),
            is_racing=True,
        )
        self._lock(stream, locked, round(time.monotonic() - began, 3))
        of_lock = (*snapshot_warnings(lock), *lock_warnings(given.contract, lock, lead.workspace))
        for text in (*of_lock, *given.warnings):
            stream.append(events.Warned(text=text))
            self._listener({"type": "warning", "text": text})
        return True

    def _lock(self, stream: Stream[RunState], locked: events.Locked, elapsed: float = 0) -> None:
        """Record the lock of a session that works in its own view, from the lock's snapshot."""
        lead, lock = self.lead, locked.lock
        assert lock is not None
        if lock.snapshot is None:
            raise UsageError(f"sessions side by side need a snapshot: {lock.no_snapshot}")
        branch = None if beside.is_beside(stream.name) else lead.branch
        if branch is not None:
            from gungnir_loop.workspace.git.branching import require_free  # slow to import

            require_free(lead.workspace, branch)
        repository = Repository.around(lead.workspace)
        head = repository.branch() if repository else None
        view = events.ViewOpened(None, branch, lock.snapshot, head)
        stream.append(locked._replace(view=view), elapsed)

    def _raced(self, stream: Stream[RunState]) -> RunResult:
        lead, state = self.lead, stream.state
        assert state.lock is not None
        if self.contract.limits != state.terms.limits:
            stream.append(events.LimitsChanged(self.contract.limits))
        numbers = range(1, state.attempts_allowed + 1)
        sides = {n: run_stream(self.ledger, beside.attempt_stream(self._name, n)) for n in numbers}
        outputs = tuple(sorted(state.outputs))
        locked = events.Locked(
            _alone(state.terms), state.workspace, state.lock, self._task(state), outputs=outputs
        )
        for side in (each for each in sides.values() if not each.length):
            self._lock(side, locked, state.usage.seconds)
        self._streams += [side.name for side in sides.values()]
        self._listener({"type": "session", "sessionId": self._name})
        proven = [number for number, side in sides.items() if _is_proven(side.state)]
        try:
            if self.contract.best_of or not proven:
                proven += self._race({n: s for n, s in sides.items() if _may_go_on(s.state)}, state)
        except BaseException:
            Gathering.of(self.ledger, stream, lead.home, self._streams).record()
            raise
        gathering = Gathering.of(self.ledger, stream, lead.home, self._streams)
        kept, exams = self._chosen(gathering, proven)
        if lead.is_cancelled:
            gathering.record()
            stream.append(CANCELLED)
        else:
            gathering.record(kept, exams)
            self._listener({"type": "attempt", "number": kept, "text": f"{kept} is kept"})
        return lead.concluded(stream)

    def _race(self, sides: Mapping[int, Stream[RunState]], state: RunState) -> list[int]:
        """Gives those that were proven, the earliest first."""
        lead, proven = self.lead, []
        then = lead.connection.then or state.attempts.then
        with self._sessions() as threads:
            self._prepare_examiner(state)
            self._start_examiner(threads)
            numbers = {}
            for number, side in sides.items():
                model = model_of(number, lead.connection.model, then)
                task = lead.task if side.state.usage.steps else ""
                who = best_of.name_of(number)
                numbers[self._start(threads, side, who, self.contract, model, task)] = number
            for ended in as_completed(numbers):
                if ended.result().outcome.has_passed:
                    proven.append(numbers[ended])
                    if not self.contract.best_of:
                        break
        refusals = [self._refusals.get(side.name) for side in sides.values()]
        if refusals and all(refusals) and refusals[0]:  # such as a server that was not named again
            raise refusals[0]
        return proven

    def _chosen(
        self, gathering: Gathering, proven: Sequence[int]
    ) -> tuple[int, dict[int, list[Verdict]]]:
        lead, attempts = self.lead, gathering.attempts
        if not proven or not self.contract.best_of:
            return proven[0] if proven else gathering.closest(), {}
        exams = {}
        for number in proven:
            name = f"attempt {number}, by the others' tests"
            self._listener({"type": "checking", "name": name, "baseline": False})
            exams[number] = best_of.cross_examine(
                number, attempts, lead.home, lead.connection.env, lambda: lead.is_cancelled
            )
        sizes = {number: best_of.size_of(attempts[number], lead.home) for number in proven}
        return best_of.winner(exams, sizes), exams

    def _task(self, state: RunState) -> str:
        """A plan records a label in its place, and gives the task itself each time."""
        is_plans = self.lead.given is not None and self.lead.given.task
        parts = [self.lead.task] if is_plans else [state.task, state.turns.message, self.lead.task]
        return "\n\n".join(filter(str.strip, dict.fromkeys(parts)))

    def _prepare_examiner(self, state: RunState) -> None:
        """One exam serves an old state, in all its turns and attempts."""
        lead, task = self.lead, self._task(state)
        assert lead.given is not None
        if not self.contract.examiner:
            return
        is_next = bool(lead.given.message) and state.is_settled
        name = beside.examiner_stream(
            self._name, state.turn.number + 1 if is_next else state.turns.old_state_turn
        )
        if not self.ledger.has(name):
            lock = lead.given.lock if state.lock is None else state.lock
            if is_next and lock and state.unlanded:
                lock = lock._replace(snapshot=state.work.snapshot)
            elif is_next or lock is None:
                lock = take_lock(self.contract, lead.workspace, lead.home)
            if is_next:
                done = state.turns.message
                task = f"{lead.task}\n\nThat follows this task, which is done:\n\n{done}"
            contract = _alone(examiner.contract_for(self.contract))
            request = examiner.request_for(task, self.contract)
            locked = events.Locked(contract, str(lead.workspace), lock, request)
            self._lock(run_stream(self.ledger, name), locked)
        self._exam_stream = name
        self._streams.append(name)

    def _start_examiner(self, threads: ThreadPoolExecutor) -> None:
        if self._exam_stream is None:
            return
        side, message = run_stream(self.ledger, self._exam_stream), ""
        if side.state.usage.steps and self.lead.task.strip():
            message = f"The task has changed. Bring your tests up to date:\n\n{self.lead.task}"
        elif beside.exam_in(side.state):
            return
        awaited = contextlib.ExitStack()
        awaited.enter_context(marked_active(self.lead.home, beside.pending_exam(side.name)))
        contract, model = examiner.contract_for(self.contract), self.contract.examiner
        started = self._start(threads, side, "examiner", contract, model, message)
        started.add_done_callback(lambda _: awaited.close())

    @contextlib.contextmanager
    def _sessions(self) -> Iterator[ThreadPoolExecutor]:
        """However it is left, it stops those still at work and waits for them."""
        with ThreadPoolExecutor(MAX_PARALLEL + 1) as threads:
            try:
                yield threads
            finally:
                for ending, session in self._at_work.items():
                    if not (ending.done() or session.is_cancelled):
                        session.cancel()

    def _start(
        self,
        threads: ThreadPoolExecutor,
        side: Stream[RunState],
        who: str,
        contract: Contract,
        model: str | None,
        task: str,
    ) -> Future[End]:
        contract = _alone(contract)
        given = GivenContract(
            contract=contract,
            lock=side.state.lock,
            flag_limits=attrs.asdict(contract.limits),
            flag_grants=contract.grants,
        )
        session = attrs.evolve(
            self.lead,
            task=task,
            given=self._with_company(given, side.name),
            connection=attrs.evolve(self.lead.connection, then=()),
            model=model,
            session=side.name,
            earlier_session=read_run(self.ledger, self._name).state.all_attempts[0].session,
            listener=self._listener_for(who),
            branch=None,
        )
        self._on_cancel(session.cancel)
        ending = threads.submit(self._attend, session, side.name)
        self._at_work[ending] = session
        return ending

    def _attend(self, session: "TaskRun", name: str) -> End:
        """Whatever ends this session is its own affair, and is in its stream afterwards."""
        session.listener({"type": "started", "model": session.model})
        try:
            result = session.run()
            end = End(result.outcome, result.stop_condition, result.reason)
        except Exception as error:
            self._refusals |= {name: error} if isinstance(error, UsageError) else {}
            end = End(Outcome.ERROR, StopCondition.ABORT, str(error) or repr(error))
        with Ledger(session.home, session.connection.env) as ledger:
            stream = run_stream(ledger, name)
            recorded = stream.state.end
            is_told = recorded and (recorded.outcome is end.outcome or recorded.outcome.has_passed)
            if not is_told and end.stop_condition is not StopCondition.PASS:
                stream.append(end)
        session.listener({"type": "left", "label": end.label, **end.told()})
        return end

    def _with_company(self, given: GivenContract, own: str) -> GivenContract:
        others = [name for name in (self._name, *self._streams) if name != own]
        return attrs.evolve(given, beside=others, examiner=self._exam_stream)

    def _listener_for(self, who: str) -> Listener:
        def listen(event: Mapping[str, Any]) -> None:
            if event["type"] != "session":  # the run goes by one id
                with self._telling:
                    self._listener({**event, "who": who})

        return listen

    def _on_cancel(self, cancel: Callable[[], None]) -> None:
        self._cancels.append(cancel)
        if self.lead.is_cancelled:
            cancel()


def _alone(contract: Contract) -> Contract:
    limits = attrs.evolve(contract.limits, attempts=1)
    return attrs.evolve(contract, limits=limits, examiner=None, parallel=False, best_of=None)


def _is_proven(state: RunState) -> bool:
    return state.end is not None and state.end.outcome.has_passed


def _may_go_on(state: RunState) -> bool:
    end = state.end
    return not end or end.outcome in (Outcome.CANCELLED, Outcome.ERROR) or end.cause is Cause.LIMIT
