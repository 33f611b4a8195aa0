"""One task to its true end: a new run or a resumed one, over as many attempts as it may have."""

import contextlib
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from gungnir_loop.checks import NoSnapshot
from gungnir_loop.commands.changes import Summary, summary
from gungnir_loop.commands.delivery import (
    Delivery,
    Predecessors,
    require_workspace,
    view_of,
    work_name,
)
from gungnir_loop.commands.run import resuming
from gungnir_loop.commands.run.attempts import CURED_BY_A_FRESH_START, Attempts, model_of
from gungnir_loop.commands.run.connection import Connection
from gungnir_loop.commands.run.host_launch import HostLaunch, Listener
from gungnir_loop.commands.run.host_view import HostView, NothingToShow
from gungnir_loop.contract.model import Contract, Limits
from gungnir_loop.errors import NO_PROVE, UsageError
from gungnir_loop.host.launch import HostFacts
from gungnir_loop.judge.lock import Lock, take_lock
from gungnir_loop.ledger import events
from gungnir_loop.ledger.beside import is_beside, number_of
from gungnir_loop.ledger.costs import record_prices
from gungnir_loop.ledger.formats import read_events
from gungnir_loop.ledger.history import short_id
from gungnir_loop.ledger.liveness import is_active, marked_active
from gungnir_loop.ledger.run_fold import run_stream
from gungnir_loop.ledger.run_state import EXAMINER, RunState
from gungnir_loop.ledger.store import Event, Ledger, LedgerError
from gungnir_loop.ledger.stream import Stream
from gungnir_loop.results import Cause, End, Outcome, RunResult, StopCondition
from gungnir_loop.sandbox.environment import UNCONFINED
from gungnir_loop.supervisor.given_contract import GivenContract
from gungnir_loop.workspace.journal import recover
from gungnir_loop.workspace.views.retention import find_inheritance, set_expendable
from gungnir_loop.workspace.views.view import NoRoomForView
from gungnir_loop.workspace.views.work import WorkView

_CARRY_ON = "Carry on with the task."


@attrs.define(kw_only=True)
class TaskRun:
    """A run from outside the host: it starts the host, follows it and delivers the work."""

    task: str
    """May be empty on resume."""
    given: GivenContract | None
    workspace: Path
    home: Path
    connection: Connection = attrs.field(factory=Connection)
    session: str | None = None
    """The run's id, which is that of its first session. Given, the run to resume."""
    listener: Listener = lambda _: None
    holds: tuple[int, ...] = ()
    """Descriptors that the host keeps open, so that a mutex on one lasts until it has left."""
    branch: str | None = None
    """The work becomes a commit on it, and does not land."""
    model: str | None = None
    """For a session beside a run: its model, which may be on another server."""
    earlier_session: str | None = None
    """One of the same run, whose provider this one must not leave unasked."""
    predecessors: Predecessors = attrs.field(factory=Predecessors)
    """For a plan's try: what the tries before it have done."""
    limits: Limits | None = attrs.field(default=None, init=False)
    """Afterwards, the limits that were in force."""
    summary: Summary | None = attrs.field(default=None, init=False)
    """Afterwards, what the run changed."""
    only_answered: bool = attrs.field(default=False, init=False)
    """Afterwards: the model changed nothing and stood by its answer, which may be a question."""
    not_landed: str | None = attrs.field(default=None, init=False)
    """Afterwards, why the work could not be delivered."""
    _no_view: str | None = attrs.field(default=None, init=False)
    """Why the model cannot have one."""
    _first_lock: Lock | None = attrs.field(default=None, init=False)
    """A new run's, if it had to be taken before the host was started."""
    _views: dict[str, int] = attrs.field(factory=dict, init=False)
    """By name, the descriptors that hold them."""
    _at_work: contextlib.ExitStack = attrs.field(factory=contextlib.ExitStack, init=False)
    _launch: HostLaunch | None = attrs.field(default=None, init=False)
    _cancel_company: Callable[[], None] = attrs.field(default=lambda: None, init=False)
    _cancelled: bool = attrs.field(default=False, init=False)

    @property
    def failure(self) -> Mapping[str, Any]:
        """Afterwards, the host's error, if the run ended in one."""
        return self._launch.failure if self._launch else {}

    @property
    def is_cancelled(self) -> bool:
        return self._cancelled

    def cancel(self) -> None:
        """Safe in a signal handler."""
        self._cancelled = True
        self._cancel_company()
        if self._launch is not None:
            self._launch.cancel()

    def run(self) -> RunResult:
        """Raises `UsageError` for bad input. Anything else that goes wrong is in the result."""
        if self.session is None and not self.task.strip():
            raise UsageError("the task is empty; say what is to be done")
        if self.branch is not None and self.given is None:
            raise UsageError(NO_PROVE)
        with Ledger(self.home, self.connection.env) as ledger, self._at_work:
            if self.session is not None:
                self.session = resuming.find_run_to_resume(ledger, self.home, self.session)
                self._take_up(run_stream(ledger, self.session))
            state = run_stream(ledger, self.session).state if self.session else RunState()
            contract = self._with_sessions(state)
            if contract is not None:
                self._require_prices(contract, state)
            is_race = (
                state.attempts.is_racing if state.contract else contract and contract.is_parallel
            )
            if contract is None or not (contract.examiner or is_race):
                return self.work(ledger)
            from gungnir_loop.commands.run.side_by_side import SideBySide  # seldom needed

            company = SideBySide(self, ledger, contract)
            self._cancel_company = company.cancel
            return company.run()

    def work(self, ledger: Ledger) -> RunResult:
        """The run's own sessions, one after another."""
        while True:
            try:
                result, stream = self._launch_host(ledger)
            except NothingToShow as error:
                self._no_view = f"it has no snapshot ({error})"
                continue
            except NoRoomForView as error:
                raise UsageError(str(error)) from error
            if stream is None:
                return result
            try:
                if self._move_on(stream, result):
                    self.given = self.given and attrs.evolve(self.given, message="")
                    continue
            except (LedgerError, NoSnapshot) as error:
                result = _ended(result, _error(str(error)))
            return self._summed_up(result, stream)

    def concluded(self, stream: Stream[RunState]) -> RunResult:
        """Once its attempts have all been made beside it, deliver the one that is kept."""
        state, self.session = stream.state, stream.name
        if not state.attempts.is_racing:
            if view := view_of(state, self.home):
                self._hold(view)
            self._delivery(stream).deliver()
        self.limits, end = state.terms.limits, state.end or _error("the ledger has no end for it")
        result = RunResult(**end.told(), session=stream.name, answer=state.answer)
        return self._summed_up(attrs.evolve(result, checks=state.verdicts), stream)

    def _summed_up(self, result: RunResult, stream: Stream[RunState]) -> RunResult:
        state = stream.state
        self.only_answered, self.not_landed = state.only_answered, state.delivery.not_landed
        self.summary = None if state.attempts.is_racing else summary(stream.name, state, self.home)
        result = attrs.evolve(
            _over_all_attempts(result, state),
            changes=tuple(self.summary.files) if self.summary else None,
            install=self.summary.install if self.summary else None,
            usage=state.usage,
            examiner=state.attempts.examiner,
            earlier_items=tuple(each.item for each in state.earlier_items),
        )
        return _as_delivered(result, state)

    def _with_sessions(self, state: RunState) -> Contract | None:
        """The contract in force. On resume the user may name another examiner."""
        contract, given = self._contract(state), self.given
        if not (contract and given and state.contract) or given.model_can_edit(self.workspace):
            return contract
        if given.contract.is_parallel and not state.terms.is_parallel:
            raise UsageError("--parallel and --best-of start a run; this one has begun without")
        return attrs.evolve(contract, examiner=given.contract.examiner or contract.examiner)

    def _require_prices(self, contract: Contract, state: RunState) -> None:
        """Before any request. Only a host can say which model a patch or its default chooses."""
        first = None if self.connection.patches else self.connection.model
        for name in filter(None, (first, *self._then(state), contract.examiner)):
            tariff = self.connection.for_model(name).tariff()
            if contract.limits.cost is not None and (problem := tariff.problem):
                raise UsageError(problem)

    def _take_up(self, stream: Stream[RunState]) -> None:
        if stream.state.is_check:
            raise UsageError(f"{stream.name} is a check, which has no session to resume")
        if is_active(self.home, stream.name):
            raise UsageError(f"{stream.name} is at work; let it end first")
        require_workspace(stream.state)
        if view := view_of(stream.state, self.home):
            self._hold(view)
        record_prices(stream.catch_up())
        state = stream.state
        if self.given is not None and self.given.lock is None:  # else a plan sets the old state
            self.given = attrs.evolve(self.given, message=self.task.strip())
        if state.attempts.is_racing and self.given and self.given.message:
            raise UsageError(
                "that run's attempts are undecided, and a new message would not reach them all; "
                "resume it with none first, or take one with gungnir apply --attempt K"
            )
        self._require_consistency(state)
        if self.given is not None and not self.given.replaces(state.contract):
            attempts = self._attempts(stream)
            attempts.take_up(joins_edits=self.given.lock is None)
            if state.end is not None or state.unlanded:
                self._save(stream)
            attempts.go_back_to_the_last()
            is_a_reply = self.given.message and state.only_answered
            if not (state.is_settled or is_a_reply):
                self._start_another(attempts)
            if self.given.lock is None:
                self._refresh_view(stream)

    def _refresh_view(self, stream: Stream[RunState]) -> None:
        """Show work that is resumed what the user has done meanwhile, such as clear an obstacle."""
        if view := view_of(stream.state, self.home):
            self._hold(view)
        with contextlib.suppress(NoSnapshot, OSError):  # the work then goes on as it was left
            self._delivery(stream).join_user_edits()
            self._delivery(stream).release_view()

    def _move_on(self, stream: Stream[RunState], result: RunResult) -> bool:
        """After a host has left. True if another is to be started."""
        for sentence in recover(self.workspace, self.home):  # it may have been killed in a swap
            self.listener({"type": "warning", "text": sentence})
        record_prices(stream)
        self._save(stream)
        if is_beside(stream.name):
            return False
        if not self._cancelled:
            attempts = self._attempts(stream)
            if self._start_another(attempts):
                return True
            attempts.keep_the_best()
        has_broken_off = result.outcome in (Outcome.ERROR, Outcome.CANCELLED)
        self._delivery(stream).deliver(_error(result.reason) if has_broken_off else None)
        return False

    def _save(self, stream: Stream[RunState]) -> None:
        try:
            self._delivery(stream).save()
        except NoSnapshot as error:
            text = f"the run's last changes could not be saved: {error}"
            stream.append(events.Warned(text=text))
            self.listener({"type": "warning", "text": text})

    def _delivery(self, stream: Stream[RunState]) -> Delivery:
        return Delivery(
            stream=stream,
            home=self.home,
            env=self.connection.env,
            listener=self.listener,
            is_cancelled=lambda: self._cancelled,
            joins_edits=self.given is None or self.given.lock is None,
            earlier_work=self.predecessors.landed,
        )

    def _attempts(self, stream: Stream[RunState]) -> Attempts:
        contract = self._contract(stream.state)
        has_views = contract is not None and not contract.in_place and self._no_view is None
        return Attempts(stream, self.home, self.listener, has_views)

    def _start_another(self, attempts: Attempts) -> bool:
        state = attempts.stream.state
        contract = self._contract(state)
        assert contract is not None
        return attempts.start_another(contract.limits, self.connection.model, self._then(state))

    def _wants_a_view(self, state: RunState, contract: Contract) -> bool:
        needs_one = "--hide" if contract.hide else "--branch" if self.branch is not None else None
        if state.unlanded:
            needs_one = "a run whose work has not landed"
        if contract.in_place and needs_one:
            raise UsageError(f"{needs_one} needs a view, which --in-place rules out")
        may_try_again = contract.limits.attempts > 1 or self._then(state)
        if contract.in_place and may_try_again:
            raise UsageError(
                "each further attempt needs a view, which --in-place rules out; "
                "give --attempts 1, and no --then"
            )
        if contract.in_place or not (needs_one or contract.verdict_names or may_try_again):
            return False
        if self._no_view is None:
            return True
        if needs_one:
            raise UsageError(f"{needs_one} needs a view, and there is none: {self._no_view}")
        if self.connection.env.get("DSH_PERMISSION_MODE") != UNCONFINED:
            raise UsageError(
                f"the model cannot have a view of its own, since {self._no_view}. "
                "To let it work in your own folder instead, add --in-place"
            )
        text = f"the model works in your own folder, as with --in-place: {self._no_view}"
        text += ". So it makes one attempt only" * bool(may_try_again)
        self.listener({"type": "warning", "text": text})
        return False

    def _hold(self, view: WorkView) -> int:
        if view.name not in self._views:
            self._views[view.name] = self._at_work.enter_context(view.held())
        return self._views[view.name]

    def _host_view(
        self, state: RunState, contract: Contract, needs_lock: bool, began_in: Path | None
    ) -> HostView | None:
        """The one that holds the attempt's work, or else a new one."""
        if not self._wants_a_view(state, contract):
            self._at_work.enter_context(marked_active(self.home, self.workspace))
            return None
        if self.branch is not None and self.branch != state.delivery.branch:
            from gungnir_loop.workspace.git.branching import require_free  # slow to import

            require_free(self.workspace, self.branch)
        if (view := view_of(state, self.home)) is None:
            view = WorkView.new(self.workspace, self.home, at=began_in)
            self._views.pop(view.name, None)  # an earlier view may have had its name
        branch = self.branch or (state.delivery.branch if state.unlanded else None)
        held = HostView(
            view=view,
            descriptor=self._hold(view),
            contract=contract,
            branch=branch,
            is_new=not view.is_filled,
        )
        if not held.is_new:
            set_expendable(view, False)
            return held
        self._inherit(held, state)
        self._at_work.callback(lambda: None if view.is_filled else view.discard())
        if needs_lock and held.can_wait(self.connection):
            return held
        assert self.given is not None
        began, lock = time.time_ns(), state.lock
        if state.unlanded and lock:
            snapshot = state.work.snapshot or state.unlanded.base
            now = take_lock(contract, self.workspace, self.home, ignore_rules=lock.ignore_rules)
            # The folder's files may stand in only for a snapshot that was just taken of them.
            held.fill(lock, snapshot, began if now.snapshot == snapshot else 0)
        elif needs_lock and self.given.lock:
            held.fill(self.given.lock)
        else:
            is_new_lock = needs_lock or (self.given.message and state.is_settled)
            rules = lock.ignore_rules if lock and not is_new_lock else None
            lock = take_lock(contract, self.workspace, self.home, ignore_rules=rules)
            held.fill(lock, taken_ns=began)
            self._first_lock = lock if needs_lock else None
        return held

    def _inherit(self, view: HostView, state: RunState) -> None:
        """Give a new view what earlier work has left and the user's folder lacks."""
        name = self.predecessors.work_name
        is_examiner = is_beside(self.session or "") and number_of(str(self.session)) == EXAMINER
        if state.work.snapshot is not None and self.session is not None:
            name = work_name(self.session, state)
        elif is_examiner:
            name = None
        else:
            view.unlanded = self.predecessors.unlanded
        view.inheritance = find_inheritance(self.workspace, self.home, name)

    def _then(self, state: RunState) -> Sequence[str]:
        return self.connection.then or state.attempts.then

    def _require_consistency(self, earlier: RunState) -> None:
        given, locked = self.given, earlier.contract
        if locked is not None and Path(earlier.workspace) != self.workspace:
            raise UsageError(f"that session belongs to {earlier.workspace}; resume it there")
        if given is None:
            if self.connection.then or (locked is not None and locked.verdict_names):
                raise UsageError(NO_PROVE)
        elif locked and given.conflicts_with(locked, self.workspace):
            if given.changed(earlier, self.workspace) is None:
                raise UsageError(
                    "that session's checks and protected paths are locked, and these differ. They "
                    "may change with a new message after a proven or accepted turn; "
                    "resume it without them, or start a new run"
                )
        elif self.session and not (locked or given.file or given.contract.verdict_names):
            raise UsageError(
                "the ledger has no contract for that session, so nothing would be checked; "
                "give its --tests, --check or --contract again"
            )

    def _launch_host(self, ledger: Ledger) -> tuple[RunResult, Stream[RunState] | None]:
        """With the run's stream, if this host has recorded its part there."""
        stream = run_stream(ledger, self.session) if self.session else None
        events_before = stream.length if stream else 0
        self._launch = launch = self._host_launch(stream.state if stream else RunState())
        if self._cancelled:
            launch.cancel()
        try:
            heard = launch.run()
        finally:
            if launch.view and launch.view.is_new and not launch.gave_task:
                launch.view.view.discard()
        self.session = self.session or launch.session
        heard = attrs.evolve(heard, session=self.session)
        if self.given is None or self.session is None:
            return heard, None
        try:
            stream = stream.catch_up() if stream else run_stream(ledger, self.session)
            news = [*ledger.read(self.session, events_before)] if launch.had_session else []
        except LedgerError as error:
            return _ended(heard, _error(str(error))), None
        result = self._recorded_result(launch, heard, stream, news)
        if launch.view and launch.ledger_failure is not None:
            where = f"; the model's files are in {launch.view.view.tree}"
            result = attrs.evolve(result, reason=result.reason + where, landed=False)
        return result, stream if news and launch.ledger_failure is None else None

    def _host_launch(self, state: RunState) -> HostLaunch:
        logs = resuming.logs_by_session(self.home) if self.session else {}
        log = logs.get(state.session or "")
        given, contract = self.given, self._contract(state)
        needs_lock = given is not None and given.replaces(state.contract)
        began_in = resuming.folder_of(log) if log else None
        self._task(state, log)  # which may refuse, before a view is made
        view = self._host_view(state, contract, needs_lock, began_in) if contract else None
        if log and began_in != (view.view.path if view else self.workspace):
            self.listener({"type": "warning", "text": resuming.MOVED.format(began_in)})
            log = None
        task = self._task(state, log)
        if given is not None:
            run = self.session if state.contract or given.beside else None
            given = attrs.evolve(given, task=given.task or task, run=run, then=self.connection.then)
            given = (
                attrs.evolve(given, lock=given.lock or self._first_lock) if needs_lock else given
            )

        model = self.model or model_of(
            state.attempts.current, self.connection.model, self._then(state)
        )
        connection = self.connection.for_model(model)

        def vet(facts: HostFacts) -> None:
            first = self.earlier_session or state.all_attempts[0].session
            if known := log or logs.get(first or ""):
                resuming.require_a_chosen_provider(known, facts, connection)
            if model != self.connection.model and not connection.is_what_runs(facts):
                raise UsageError(f"a patch sets the model, so {model} cannot take effect")
            is_limited = contract is not None and contract.limits.cost is not None
            if is_limited and (problem := connection.tariff(facts.provider, facts.model).problem):
                raise UsageError(problem)

        return HostLaunch(
            task=task,
            given=given,
            contract=contract,
            needs_lock=needs_lock,
            workspace=self.workspace,
            home=self.home,
            connection=connection,
            session=state.session if log else None,
            listener=self.listener,
            holds=self.holds,
            vet=vet,
            seconds_used=state.usage.seconds,
            view=view,
        )

    def _contract(self, state: RunState) -> Contract | None:
        """The one that the host will hold to."""
        if self.given is None or self.given.replaces(state.contract):
            return self.given.contract if self.given else None
        changed = self.given.changed(state, self.workspace)
        return changed or self.given.with_new_guards(state.terms, self.workspace)

    def _task(self, state: RunState, log: Path | None) -> str:
        if resuming.has_task(log):
            return self.task if self.task.strip() else _CARRY_ON
        goal = self.given.contract.goal if self.given else None
        parts = filter(str.strip, dict.fromkeys([state.task, state.turns.message, self.task]))
        if task := "\n\n".join(parts) or goal:
            return task
        raise UsageError("that session ended before it was given its task; give the task again")

    def _recorded_result(
        self, launch: HostLaunch, heard: RunResult, stream: Stream[RunState], news: Sequence[Event]
    ) -> RunResult:
        """Only the ledger can say that a run succeeded."""
        state = stream.state
        self.limits = state.contract.limits if state.contract else None
        end = state.end if news else None
        if launch.ledger_failure is not None:
            end = _error(launch.ledger_failure)
        elif end is None or (end.stop_condition is StopCondition.PASS and launch.exit_code != 0):
            end = End(heard.outcome, heard.stop_condition, heard.reason)
            if end.outcome is Outcome.COMPLETED:
                end = _error("the ledger has no end for this run")
        if end.cause is Cause.CANNOT_CHECK:
            self._delivery(stream).deliver()
            raise UsageError(end.reason)
        # An earlier launch's answer and verdicts say nothing of the workspace as it is now.
        new = [event for event, _ in read_events(news)]
        answered = any(isinstance(each, events.Replied) and each.answer for each in new)
        checks = state.verdicts if any(isinstance(each, events.Judged) for each in new) else ()
        return attrs.evolve(
            _ended(heard, end),
            answer=state.answer if answered else "",
            checks=checks,
            usage=state.usage,
        )


def _over_all_attempts(last: RunResult, state: RunState) -> RunResult:
    """`last` is that of the last host, whose work may have made way for an earlier attempt's."""
    result, attempts = last, state.all_attempts
    if len(attempts) > 1 and last.outcome is Outcome.UNPROVEN and state.end is not None:
        kept = f"attempt {state.attempts.current} of {len(attempts)} is kept"
        if attempts[-1].cause in CURED_BY_A_FRESH_START:
            result = _ended(last, state.end._replace(reason=f"{kept}: {state.end.reason}"))
        else:
            result = attrs.evolve(last, reason=f"{last.reason}; {kept}")
        # Why the task cannot be done is worth more than a claim that was refused.
        gave_up = [each.answer for each in attempts if each.cause is Cause.GAVE_UP]
        result = attrs.evolve(result, checks=state.verdicts, answer=[state.answer, *gave_up][-1])
    from_checks = (text for verdict in result.checks for text in verdict.warnings)
    return attrs.evolve(result, attempts=attempts, warnings=(*state.warnings, *from_checks))


def _as_delivered(result: RunResult, state: RunState) -> RunResult:
    """A proof that has not reached the user is no success."""
    is_committed = state.unlanded and state.delivery.commit and state.delivery.not_landed is None
    result = attrs.evolve(
        result,
        landed=state.unlanded is None,
        branch=state.delivery.branch if is_committed else None,
    )
    if not state.delivery.not_landed:
        return result
    command = f"gungnir apply {short_id(str(result.session))}"
    reason = f"nothing has landed, as {state.delivery.not_landed}. To land it: {command}"
    if result.stop_condition is not StopCondition.PASS:
        return attrs.evolve(result, reason=f"{result.reason}; {reason}")
    reason = f"the work was {result.label} in its view, but {reason}"
    return _ended(result, End(Outcome.UNPROVEN, StopCondition.BLOCKED, reason, Cause.BLOCKED))


def _error(reason: str) -> End:
    return End(Outcome.ERROR, StopCondition.ABORT, reason)


def _ended(result: RunResult, end: End) -> RunResult:
    return attrs.evolve(result, **end.told())
