"""The service `gungnirAdaptive`: finds each turn's contract, if it has one."""

import os
from functools import cached_property
from pathlib import Path

from anyio import to_thread

from gungnir_loop.checks import CheckKind
from gungnir_loop.contract.model import Contract
from gungnir_loop.driver.adaptive import Reroute, Setup, Supervisor
from gungnir_loop.driver.facts import Session
from gungnir_loop.driver.host import Host
from gungnir_loop.errors import UsageError
from gungnir_loop.judge import feedback
from gungnir_loop.judge.review import item_lines
from gungnir_loop.ledger.history import join_run, run_of
from gungnir_loop.ledger.review import acceptance, user_name
from gungnir_loop.ledger.run_fold import fold
from gungnir_loop.ledger.run_state import RunState
from gungnir_loop.ledger.side_sessions import SiblingSessions
from gungnir_loop.ledger.store import Ledger, LedgerError
from gungnir_loop.ledger.stream import Stream
from gungnir_loop.supervisor.clock import clock
from gungnir_loop.supervisor.given_contract import GivenContract
from gungnir_loop.supervisor.guards import Guards
from gungnir_loop.supervisor.root import RootSupervisor
from gungnir_loop.supervisor.supervised_run import SupervisedRun, warn

_IDLE_RUNS_KEPT = 8


class Prove:
    """The Prove layer in one host: it gives each turn its supervisor, and answers `/prove`."""

    def __init__(self, setup: Setup, ledger: Ledger) -> None:
        self._setup = setup
        self._ledger = ledger
        clock.notice_stops()
        self._runs: dict[str, SupervisedRun] = {}
        # Read once, before any model runs, since the file may lie in the workspace.
        self._from_file: GivenContract | None = None
        if setup.order_file is None and setup.contract_file is not None:
            kinds = [*self._kinds.values()]
            self._from_file = GivenContract.from_contract_file(setup.contract_file, kinds)

    @cached_property
    def _given(self) -> GivenContract | None:
        """`gungnir run` writes its file while the host boots, just before it gives the task."""
        file = self._setup.order_file
        return self._from_file if file is None else GivenContract.load(file)

    @cached_property
    def _kinds(self) -> dict[str, CheckKind]:
        return {kind.key: kind for kind in self._setup.check_kinds()}

    def supervise(self, host: Host, reroute: Reroute) -> Supervisor | None:
        """Return the supervisor for a turn, or None if its session has no contract."""
        session = host.opening.session
        run = self._supervised_run(session.root)
        locked = run.state.contract is not None
        if session.id != session.root:
            return Guards(run, host) if locked else None
        if not locked and self._given is None:
            return None
        # Once this host has made a request for the session, it has taken what it was given.
        given = None if locked and host.opening.anchored else self._given
        return RootSupervisor(run, host, reroute, given)

    async def command(self, session: Session, argument: str) -> str:
        """Answer `/prove`: lock a contract, accept the work, or say how the run stands."""
        run = self._supervised_run(session.root)
        if argument.strip().lower() == "accept":
            return await self._accept(run)
        if name := argument.strip().strip("\"'"):
            if run.turns:
                raise UsageError("a turn is running; give the new contract when it has ended")
            root = Path(session.workspace)
            path = root / Path(name).expanduser()  # noqa: ASYNC240
            given = GivenContract.from_contract_file(path, [*self._kinds.values()])
            if _repeats_locked_demands(run.state, given.contract):
                run.set_guards(given.contract, run.state.attempts.then)
            else:
                if run.state.contract is not None:
                    await run.record_user_edits()
                await run.lock(given, root, ahead=True)
            if run.ledger_failure is not None:
                raise LedgerError(run.ledger_failure)
        if run.state.contract is None:
            return "No contract is locked. Give one with /prove FILE."
        status = "Locked; it holds from the next turn." if name else "A contract is locked."
        if run.state.turns.accepted is not None:
            status += f" Last outcome: accepted, {run.state.turns.accepted}."
        elif end := run.state.end:
            status += f" Last outcome: {end.label}, {end.reason}."
        pending = [each.item for each in run.state.pending_items]
        waiting = ["To review, and then /prove accept:", *item_lines(pending)] if pending else []
        return "\n".join([status, *feedback.terms(run.state.terms), *waiting])

    async def _accept(self, run: SupervisedRun) -> str:
        """Accept the work that needs review.

        Only the user can send a command, so this needs no proof that it is no agent's.
        """
        by = user_name(os.environ)
        event = await to_thread.run_sync(acceptance, run.stream.name, run.state, run.home, by)
        run.record(event)
        if run.ledger_failure is not None:
            raise LedgerError(run.ledger_failure)
        return f"accepted: {event.summary}"

    def _supervised_run(self, session: str) -> SupervisedRun:
        """Return the session's run, kept or newly made, and forget the oldest idle runs.

        An idle run first catches up with the ledger. If that fails, it raises `LedgerError` when
        a contract was given or events were read before, and otherwise only warns.
        """
        run = self._runs.pop(session, None)
        if run is None or (run.ledger_failure is not None and not run.turns and run.stream.length):
            # A run whose ledger failed starts again from the last event that was stored.
            name = self._run_of(session)
            stream = Stream(self._ledger, name, fold, RunState(session=name))
            run = SupervisedRun(
                stream,
                self._setup.home,
                self._kinds,
                standalone=self._setup.order_file is None,
                app=self._setup.app,
                siblings=SiblingSessions(self._ledger, self._given.beside if self._given else ()),
                examiner=self._given.examiner if self._given else None,
            )
        if not run.turns and run.ledger_failure is None:
            try:
                run.stream.catch_up()
            except LedgerError as error:
                if self._given is not None or run.stream.length:
                    raise  # What was locked cannot be known, so nothing may run unchecked.
                warn(f"{error}. If this session has a contract, it is NOT enforced")
        idle = [name for name, other in self._runs.items() if not other.turns]
        for name in idle[:-_IDLE_RUNS_KEPT]:
            del self._runs[name]
        self._runs[session] = run
        return run

    def _run_of(self, session: str) -> str:
        if self._given is not None and self._given.run and self._given.run != session:
            join_run(self._ledger, session, self._given.run)
            return self._given.run
        try:
            return run_of(self._ledger, session)
        except LedgerError:
            return session  # Reading its stream reports that.


def _repeats_locked_demands(state: RunState, contract: Contract) -> bool:
    """Tell whether a contract repeats an unsettled run's demands, as with a higher limit.

    A new lock would excuse failed work.
    """
    locked = state.contract
    if locked is None or not locked.verdict_names or state.is_settled or state.turns.awaits_message:
        return False
    return contract.demands_the_same_as(locked) and contract.goal == locked.goal
