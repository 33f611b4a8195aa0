"""One session of a run: start a host for the current attempt, and read how it ended."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from gungnir_loop.checks import NoSnapshot
from gungnir_loop.commands.run import resume
from gungnir_loop.commands.run.host_launch import HostLaunch
from gungnir_loop.commands.run.host_view import NoSnapshotForView
from gungnir_loop.commands.run.open_run import OpenRun
from gungnir_loop.commands.run.request import RunRequest
from gungnir_loop.errors import UsageError
from gungnir_loop.host.launch import HostFacts
from gungnir_loop.ledger import events
from gungnir_loop.ledger.costs import record_prices
from gungnir_loop.ledger.formats import read_events
from gungnir_loop.ledger.run_state import RunState
from gungnir_loop.ledger.store import Event, LedgerError
from gungnir_loop.results import Cause, End, Outcome, RunResult, StopCondition
from gungnir_loop.workspace.journal import recover
from gungnir_loop.workspace.views.view import NoRoomForView

_CARRY_ON = "Carry on with the task."


class SessionEnd(NamedTuple):
    """How a run's last session ended."""

    result: RunResult
    is_recorded: bool
    """The run's stream holds that session's part. Otherwise there is nothing to deliver."""
    failure: Mapping[str, Any] = {}
    """The host's error, if it ended in one."""

    def failed(self, reason: str) -> "SessionEnd":
        """Return this ending as an error that came after the host had left."""
        return self._replace(result=attrs.evolve(self.result, **error_end(reason).told()))


def error_end(reason: str) -> End:
    return End(Outcome.ERROR, StopCondition.ABORT, reason)


def run_session(run: OpenRun) -> SessionEnd:
    """Run one host to its end, and record its cost and its files. Bad input raises `UsageError`."""
    try:
        ended = _run_host(run)
    except NoSnapshotForView as error:
        run.views.why_none = f"it has no snapshot ({error})"
        ended = _run_host(run)
    except NoRoomForView as error:
        raise UsageError(str(error)) from error
    if not ended.is_recorded:
        return ended
    run.set_message("")
    try:
        # The host may have been killed while files were swapped.
        for sentence in recover(run.request.workspace, run.request.home):
            run.request.listener({"type": "warning", "text": sentence})
        record_prices(run.stream)
        run.save()
    except (LedgerError, NoSnapshot) as error:
        return ended.failed(str(error))
    return ended


def _run_host(run: OpenRun) -> SessionEnd:
    """Run a host for the current attempt, and return how its session ended.

    It also puts the run's name into `run.request`, and discards a new view that got no task.
    """
    rows_before = run.stream.catch_up().length if run.request.run else 0
    launch = _prepare_launch(run)
    try:
        with run.request.cancellation.stopping(launch.cancel):
            heard = launch.run()
    finally:
        if launch.view and launch.view.is_new and not launch.gave_task:
            launch.view.view.discard()
    # Without the Prove layer no stream joins a session to its copy.
    name = (run.request.run if run.request.given else None) or launch.session
    run.request = attrs.evolve(run.request, run=name)
    unrecorded = SessionEnd(attrs.evolve(heard, session=name), False, launch.failure)
    if run.request.given is None or name is None:
        return unrecorded
    try:
        run.stream.catch_up()
        news = [*run.ledger.read(name, rows_before)] if launch.had_session else []
    except LedgerError as error:
        return unrecorded.failed(str(error))
    result = _recorded_result(run, launch, unrecorded.result, news)
    if launch.view and launch.ledger_failure is not None:
        where = f"; the model's files are in {launch.view.view.tree}"
        result = attrs.evolve(result, reason=result.reason + where, landed=False)
    return SessionEnd(result, bool(news) and launch.ledger_failure is None, launch.failure)


def _prepare_launch(run: OpenRun) -> HostLaunch:
    """Work out the task, model and session for a host, and open the view if one is needed."""
    request, state = run.request, run.state
    logs = resume.logs_by_session(request.home) if request.run else {}
    log = logs.get(state.session or "")
    given, contract, needs_lock = request.given, request.contract(state), request.needs_lock(state)
    task = _task_for(request, state, log)  # It may refuse, so it comes before a view is made.
    began_in = resume.folder_of(log) if log else None
    view = run.views.open(request, state, contract, began_in) if contract else None
    session, copy = state.session if log else None, None
    if session and began_in != (folder := view.view.path if view else request.workspace):
        copy = resume.SessionCopy.of(session, folder)
    if given is not None:
        given = attrs.evolve(
            given,
            task=given.task or task,
            run=request.run if state.contract or given.beside or copy else None,
            then=request.connection.then,
            lock=given.lock or (run.views.first_lock if needs_lock else None),
        )
    model = request.model or request.model_of(state.attempts.current, state)
    connection = request.connection.for_model(model)

    def vet(facts: HostFacts) -> None:
        first = request.earlier_session or state.all_attempts[0].session
        if known := log or logs.get(first or ""):
            resume.require_a_chosen_provider(known, facts, connection)
        if model != request.connection.model and not connection.is_what_runs(facts):
            raise UsageError(f"a patch sets the model, so {model} cannot take effect")
        is_limited = contract is not None and contract.limits.cost is not None
        if is_limited and (problem := connection.tariff(facts.provider, facts.model).problem):
            raise UsageError(problem)

    return HostLaunch(
        task=copy.with_notice(task) if copy else task,
        given=given,
        contract=contract,
        needs_lock=needs_lock,
        workspace=request.workspace,
        home=request.home,
        connection=connection,
        session=session,
        session_copy=copy,
        listener=request.listener,
        holds=request.holds,
        vet=vet,
        seconds_used=state.usage.seconds,
        view=view,
    )


def _task_for(request: RunRequest, state: RunState, log: Path | None) -> str:
    """Return what the model is sent: the new message, or for a new session the whole task."""
    if resume.has_task(log):
        return request.task if request.task.strip() else _CARRY_ON
    goal = request.given.contract.goal if request.given else None
    parts = filter(str.strip, dict.fromkeys([state.task, state.turns.message, request.task]))
    if task := "\n\n".join(parts) or goal:
        return task
    raise UsageError("that session ended before it was given its task; give the task again")


def _recorded_result(
    run: OpenRun, launch: HostLaunch, heard: RunResult, news: Sequence[Event]
) -> RunResult:
    """Return the result that the ledger gives, since only that can say that a run succeeded."""
    state = run.state
    end = state.end if news else None
    if launch.ledger_failure is not None:
        end = error_end(launch.ledger_failure)
    elif end is None or (end.stop_condition is StopCondition.PASS and launch.exit_code != 0):
        end = End(heard.outcome, heard.stop_condition, heard.reason)
        if end.outcome is Outcome.COMPLETED:
            end = error_end("the ledger has no end for this run")
    if end.cause is Cause.CANNOT_CHECK:
        run.delivery.deliver()
        raise UsageError(end.reason)
    # An earlier host's answer and verdicts say nothing of the workspace as it is now.
    new = [event for event, _ in read_events(news)]
    has_answered = any(isinstance(each, events.Replied) and each.answer for each in new)
    was_judged = any(isinstance(each, events.Judged) for each in new)
    return attrs.evolve(
        heard,
        **end.told(),
        answer=state.answer if has_answered else "",
        checks=state.verdicts if was_judged else (),
        usage=state.usage,
    )
