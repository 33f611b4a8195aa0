"""One root session under a contract: its record, its clock, and the turns that count toward it."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Protocol

import attrs
from anyio import to_thread

from gungnir_loop.checks import CheckKind, NoSnapshot
from gungnir_loop.contract.durations import format_duration
from gungnir_loop.contract.model import Contract
from gungnir_loop.driver.adaptive import Stopped
from gungnir_loop.driver.facts import PendingCall
from gungnir_loop.driver.host import Ending, Host
from gungnir_loop.driver.prompt import notice
from gungnir_loop.judge.lock import open_workspace, snapshot_warnings, take_lock
from gungnir_loop.judge.warnings import lock_warnings
from gungnir_loop.ledger import events, turns
from gungnir_loop.ledger.decision import unproven
from gungnir_loop.ledger.history import short_id
from gungnir_loop.ledger.liveness import marked_active
from gungnir_loop.ledger.review import verdict_text
from gungnir_loop.ledger.run_fold import fold
from gungnir_loop.ledger.run_state import RunState
from gungnir_loop.ledger.side_sessions import SiblingSessions
from gungnir_loop.ledger.store import LedgerError, Rejected
from gungnir_loop.ledger.stream import Stream, encode
from gungnir_loop.masking import Secrets, variables_in_prose
from gungnir_loop.prices import dollars
from gungnir_loop.results import Cause, End, Outcome, StopCondition
from gungnir_loop.supervisor import notices
from gungnir_loop.supervisor.clock import clock
from gungnir_loop.supervisor.conversation import has_a_verdict, with_verdict
from gungnir_loop.supervisor.given_contract import GivenContract
from gungnir_loop.text import counted, printable
from gungnir_loop.workspace.journal import FolderLock, recover
from gungnir_loop.workspace.scanner import Workspace
from gungnir_loop.workspace.views.location import find_copy

_TOLD = ("answer", "failure", "labels", "reason", "subject", "text")
"""The fields of events that hold words which no resume needs whole."""
SILENT_STOP = Ending({"kind": "blocked"})


def warn(text: str) -> None:
    print(f"gungnir: {printable(text)}", file=sys.stderr, flush=True)


class CallGate(Protocol):
    async def make_way(self, call: PendingCall) -> None:
        """Return once this call may run."""


class SupervisedRun:
    """A run from inside the host: it locks the contract, judges claims and writes the ledger."""

    def __init__(
        self,
        stream: Stream[RunState],
        home: Path,
        kinds: Mapping[str, CheckKind],
        standalone: bool,
        app: str | None,
        siblings: SiblingSessions,
        examiner: str | None,
    ) -> None:
        """Prepare a run. A `standalone` one has no `gungnir run` to report its ending."""
        self.stream = stream
        self.kinds = kinds
        self.turns: list[Host] = []
        self.ledger_failure: str | None = None
        self.last_activity = clock.now()
        self.checking = 0
        """How many waits for a check there are."""
        self.home = home
        self.ahead: CallGate | None = None
        """The judge's work beside the root's open turn, which every agent's calls must heed."""
        self.standalone = standalone
        self.app = app
        self.siblings = siblings
        self.examiner = examiner
        """The stream that the exam is to come from."""
        self._stopped: dict[Host, End] = {}
        """Turns that were told to stop. Each runs on until the host has closed it."""
        self._at_work = ExitStack()
        self._clock_zero = 0.0
        self._copy: Path | None = None
        """The copy of the workspace that the host works in, if it does."""
        self._workspace: Workspace | None = None
        self._secrets: Secrets | None = None

    @property
    def state(self) -> RunState:
        return self.stream.state

    @property
    def elapsed(self) -> float:
        """Time with a turn open. It stands still while the session is idle or its host is down."""
        running = round(clock.now() - self._clock_zero, 3) if self.turns else 0
        return max(running, self.state.usage.seconds)

    @property
    def workspace(self) -> Workspace:
        if self._workspace is None:
            state = self._state_here
            root = Path(state.workspace)
            self._workspace = open_workspace(state.terms, state.lock, root, self.home)
        return self._workspace

    @property
    def _state_here(self) -> RunState:
        """The state, with the folder in which this process finds the work as its workspace."""
        return self.state._replace(workspace=str(self._copy)) if self._copy else self.state

    @property
    def secrets(self) -> Secrets:
        return self._secrets or self.read_secrets()

    def read_secrets(self) -> Secrets:
        """Read the secrets again, since a new contract or an edit may add some. This blocks."""
        if self.state.contract is None:
            return Secrets(os.environ.items())
        typed = variables_in_prose(check.subject for check in self.state.terms.checks)
        self._secrets = Secrets.known(Path(self.state.workspace), os.environ, typed)
        return self._secrets

    def enter(self, host: Host) -> None:
        """Add a turn to the run, starting its clock and marking it active if it was idle."""
        if not self.standalone and find_copy(
            folder := Path(host.opening.session.workspace), self.home
        ):
            self._copy = folder
        if not self.turns:
            self._clock_zero = clock.now() - self.state.usage.seconds
            self._at_work.enter_context(marked_active(self.home, self.stream.name))
        self.turns.append(host)

    def leave(self, host: Host) -> None:
        self.turns.remove(host)
        self._stopped.pop(host, None)
        if not self.turns:
            self._at_work.close()
        self.last_activity = clock.now()

    @contextmanager
    def running_checks(self) -> Iterator[None]:
        """Suspend the quiet limit within the block.

        Checks have timeouts of their own, so their silence is not the model's.
        """
        self.checking += 1
        try:
            yield
        finally:
            self.checking -= 1
            self.last_activity = clock.now()

    def record(self, event: events.RunEvent) -> None:
        """Record an event, and never raise. After one failure the run cannot be proven."""
        if told := {key: value for key in _TOLD if (value := getattr(event, key, None))}:
            event = event._replace(**self.secrets.masked_data(told))
        if self.ledger_failure is None:
            try:
                self.stream.append(event, self.elapsed)
                return
            except LedgerError as error:
                self.ledger_failure = str(error)
                warn(f"LEDGER FAILURE: {error}. The turn goes on, but the run will end as an error")
        try:  # The guards still need their counters.
            self.stream.state = fold(self.state, encode(event, self.elapsed))
        except Rejected as error:
            warn(str(error))

    def warn(self, *texts: str) -> None:
        """Tell the user each of these once, and keep it for the result."""
        for text in (self.secrets.masked_output(each) for each in texts):
            if text not in self.state.warnings:
                self.record(events.Warned(text=text))
                warn(text)

    async def recover(self, root: Path) -> None:
        """Put back the files that a killed host had swapped.

        Under plain `dsh` no `gungnir` command has done so.
        """
        if self.standalone:
            for sentence in await to_thread.run_sync(recover, root, self.home):
                warn(sentence)

    async def lock(self, given: GivenContract, root: Path, ahead: bool = False) -> None:
        """Lock a contract and record it. `ahead` says that its first message is yet to come."""
        contract, lock = given.contract, given.lock
        if lock is None:
            lock = await to_thread.run_sync(
                take_lock, contract, self._copy or root, self.home, abandon_on_cancel=True
            )
        self._clock_zero -= given.seconds
        self.record(
            events.Locked(
                contract=contract,
                workspace=str(root),
                lock=lock,
                task=given.task,
                outputs=tuple(given.outputs),
                then=tuple(given.then),
                awaits_message=ahead,
            )
        )
        await self._start_from_lock()
        if self.standalone and contract.limits.attempts > 1:
            self.warn("only gungnir run makes further attempts; this session is the only one")
        if self.standalone and (contract.examiner or contract.is_parallel):
            self.warn("only gungnir run starts an examiner or attempts side by side")
        self.warn(*given.warnings)

    async def _start_from_lock(self) -> None:
        contract, lock, root = self.state.terms, self.state.lock, Path(self.state.workspace)
        assert lock is not None
        self._workspace = None
        self.warn(*snapshot_warnings(lock))
        if contract.verdict_names:
            self.warn(*await to_thread.run_sync(list, lock_warnings(contract, lock, root)))

    async def record_user_edits(self, jobs_ran: bool = False) -> None:
        """Record the edits that the user has made since the work stopped."""
        try:
            with self.running_checks():
                edits = await to_thread.run_sync(
                    turns.handed_back, self._state_here, self.home, jobs_ran, abandon_on_cancel=True
                )
        except NoSnapshot as error:
            self.warn(f"your edits since the last turn cannot be told from the run's: {error}")
        else:
            if edits is not None:
                self.record(edits)

    async def begin_turn(self, message: str, contract: Contract | None) -> None:
        """Begin a turn. `contract` is one that the user has changed for it."""
        with self.running_checks():
            asked = await to_thread.run_sync(
                turns.asked, self._state_here, self.home, message, contract, abandon_on_cancel=True
            )
        self.record(asked)
        if asked.lock is not None:
            await self._start_from_lock()

    def join(self, session: str, model: str | None) -> None:
        if (session, model) != (self.state.session, self.state.model):
            self.record(events.SessionJoined(session=session, model=model))

    async def adopt_contract(
        self, given: GivenContract, root: Path, is_changed: bool = False
    ) -> None:
        """Lock `given`, or on resume take from it only the guards' settings."""
        locked = self.state.contract
        if locked is None:
            await self.lock(given, root)
            return
        guarded = given.with_new_guards(locked, root)
        then = tuple(given.then) or self.state.attempts.then
        if given.replaces(locked):
            contract = attrs.evolve(given.contract, limits=guarded.limits)
            await self.lock(attrs.evolve(given, contract=contract, then=then), root)
        elif guarded != locked or then != self.state.attempts.then:
            self.set_guards(guarded, then)
        if not is_changed and given.file_is_overruled_by(self.state.terms):
            differs = "differs from this session's locked contract, which stays in force"
            self.warn(f"{given.file} {differs}")

    def set_guards(self, guarded: Contract, then: Sequence[str]) -> None:
        self.record(events.LimitsChanged.to(guarded, tuple(then)))

    def reason_to_stop(self, host: Host) -> End | None:
        """Return the ending if this turn was stopped or a limit is reached."""
        if host in self._stopped:
            return self._stopped[host]
        limits, usage = self.state.terms.limits, self.siblings.usage(self.stream.name, self.state)
        if usage.steps >= limits.steps:
            reason = f"the limit of {counted(limits.steps, 'step')} is reached"
            return unproven(StopCondition.SPLIT, reason, Cause.LIMIT)
        if limits.tokens is not None and usage.tokens >= limits.tokens:
            reason = f"the limit of {limits.tokens:,} tokens is reached ({usage.tokens:,} used)"
            return unproven(StopCondition.SPLIT, reason, Cause.LIMIT)
        if limits.cost is not None and usage.dollars >= limits.cost:
            used = f"{dollars(usage.dollars)} used"
            reason = f"the limit of {dollars(limits.cost)} is reached ({used})"
            return unproven(StopCondition.SPLIT, reason, Cause.LIMIT)
        if limits.time is not None and self.elapsed >= limits.time:
            return self.out_of_time()
        return None

    def out_of_time(self) -> End:
        limit = format_duration(self.state.terms.limits.time or 0)
        return unproven(StopCondition.ABORT, f"the time limit of {limit} is reached", Cause.LIMIT)

    def end(self, end: End, host: Host) -> End:
        """Record the ending. Another comes back if it came too late, or could not be recorded."""
        if host in self._stopped:
            return self._stopped[host]
        end = end._replace(reason=self.secrets.masked_output(end.reason))
        if self.standalone:  # `gungnir run` does it, once the host and its jobs are gone.
            self._save_workspace()
        self.record(end)
        if self.ledger_failure is not None:
            reason = f"the proof cannot be read back: {self.ledger_failure}"
            end = End(Outcome.ERROR, StopCondition.ABORT, reason)
            self.record(end)
        recorded = self.ledger_failure is None
        payload = {"agentId": self.stream.name, "recorded": recorded, **end.told()}
        host.announce("gungnir-loop/ended", payload)
        if self.standalone and has_a_verdict(end):
            warn(verdict_text(end, self.state, f"gungnir accept {short_id(self.stream.name)}"))
        return end

    def _save_workspace(self) -> None:
        """Record a snapshot, unless a check has files swapped, since an ending cannot wait."""
        if self.state.lock is None or self.state.lock.snapshot is None:
            return
        workspace = self.workspace
        folder_mutex = FolderLock(workspace.root, workspace.store)
        with suppress(NoSnapshot, OSError), closing(folder_mutex):
            if folder_mutex.acquire_without_recovery(exclusive=False, wait=False):
                self.record(events.SnapshotSaved(snapshot=workspace.save()))

    def stop(self, end: End, host: Host) -> Stopped:
        """End the run and every turn in it. The caller raises what comes back."""
        end = self.end(end, host)
        for turn in [each for each in self.turns if each not in self._stopped]:
            self._stopped[turn] = end
            is_root = turn.opening.session.id == turn.opening.session.root
            turn.interrupt(self.turn_ending(end) if is_root else failure_ending(end))
        return Stopped(self.turn_ending(end))

    def turn_ending(self, end: End, if_passed: Ending = SILENT_STOP) -> Ending:
        """Return how the root's turn closes on a recorded ending."""
        ending = if_passed if end.stop_condition is StopCondition.PASS else failure_ending(end)
        return with_verdict(ending, end, self.app, self.state)


def failure_ending(end: End) -> Ending:
    if end.outcome is Outcome.UNPROVEN:
        return SILENT_STOP._replace(notice=notice(notices.stopped(end)))
    return Ending({"kind": "error", "error": {"message": end.reason, "code": "GUNGNIR_PROVE"}})
