"""What the ledger of a try's host session says became of that try."""

from collections.abc import Callable, Iterable

from gungnir_loop.checks import Status
from gungnir_loop.ledger import events as run_events
from gungnir_loop.ledger.formats import read_events
from gungnir_loop.ledger.history import all_runs, first_lock, read_run, short_id
from gungnir_loop.ledger.run_state import RunState
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.plans.state import baselines, events, suites
from gungnir_loop.plans.state.fold import passes
from gungnir_loop.plans.state.plan_state import AttemptSummary, PlanState, TryResult, TryWork
from gungnir_loop.results import Attempt, Cause, Outcome, RunResult, StopCondition
from gungnir_loop.text import counted


def task_label(state: PlanState) -> str:
    """Return the task that the open try's session is recorded under."""
    current = state.tries[-1]
    return f"plan {state.id}, stage {current.stage}, try {current.number}"


def closing_events(
    ledger: Ledger,
    state: PlanState,
    reported: RunResult | None = None,
    work_of: Callable[[RunState, float], TryWork | None] = lambda *_: None,
) -> list[events.PlanEvent]:
    """Return the events that close the open try. With nothing `reported`, its run was killed."""
    current = state.tries[-1]
    session = open_session(ledger, state)
    _, run, rows, _ = read_run(ledger, session or "")
    heartbeat = rows[-1].time if rows else current.started
    result, reason = _result(run, reported)
    if run.unlanded and run.delivery.not_landed:
        reason += f". To land it: gungnir apply {short_id(str(session))}"
    elif run.unlanded:
        reason += f". Its work has not landed; to see it: gungnir changes {short_id(str(session))}"
    has_passed, as_judged = result is TryResult.PASSED, run
    for event, _ in read_events(rows) if has_passed else ():
        if isinstance(event, run_events.SnapshotSaved):  # The user's edits came after its verdicts.
            as_judged = run._replace(work=run.work._replace(snapshot=event.snapshot))
    settled = events.TrySettled(
        result=result,
        reason=reason,
        answer=run.answer,
        verdicts=run.verdicts,
        usage=run.usage,
        heartbeat=heartbeat,
        attempts=tuple(map(_summarize_attempt, run.all_attempts)) if run.attempts.shelved else (),
        work=work_of(run, heartbeat),
        baselines=baselines.from_checks(run.contract.checks if run.contract else ()),
        suites=suites.of_run(as_judged, has_passed),
    )
    if session is None or session == current.session:
        return [settled]
    return [events.TrySession(session), settled]


def open_session(ledger: Ledger, state: PlanState) -> str | None:
    """Return the session of the open try, if it has one."""
    return state.tries[-1].session or _unannounced_session(ledger, state)


def last_heartbeat(ledger: Ledger, state: PlanState) -> float:
    """Return the time of the open try's latest event."""
    current = state.tries[-1]
    rows = ledger.read(current.session) if current.session else ()
    return max((row.time for row in rows), default=current.started)


def check_outputs(ledger: Ledger, sessions: Iterable[str]) -> list[str]:
    """Return the files that these sessions' checks added where none may be.

    A later try is not to blame for them.
    """
    return sorted({path for s in sessions for path in read_run(ledger, s).state.outputs})


def _unannounced_session(ledger: Ledger, state: PlanState) -> str | None:
    """Find the open try's session in the ledger by its task.

    A kill may come after the host has begun, and before we have heard of its session.
    """
    for session in all_runs(ledger):
        locked, time = first_lock(ledger, session)
        if time < state.tries[-1].started:
            break
        if (locked.task, locked.workspace) == (task_label(state), state.workspace):
            return session
    return None


def _summarize_attempt(attempt: Attempt) -> AttemptSummary:
    return AttemptSummary(
        number=attempt.number,
        model=attempt.model,
        outcome=attempt.outcome,
        reason=attempt.reason,
        usage=attempt.usage,
        kept=attempt.kept,
    )


def _result(run: RunState, reported: RunResult | None) -> tuple[TryResult, str]:
    """Return how a try ended, and why."""
    if run.unlanded and run.delivery.not_landed:
        return TryResult.BLOCKED, f"its work has not landed, as {run.delivery.not_landed}"
    # The verdicts decide, not the ending: a kill may come between the two.
    is_judged = run.claim.kind == "answer" and (run.claim.is_judged or not run.terms.verdict_names)
    if is_judged and not run.unlanded and passes(run.terms, run.verdicts):
        passed = sum(verdict.status is Status.PASS for verdict in run.verdicts)
        return TryResult.PASSED, f"{counted(passed, 'check')} passed"
    end = run.end
    if end is not None and end.outcome is Outcome.UNPROVEN:
        if end.cause is Cause.QUIET:
            return TryResult.SILENT, end.reason
        results = {StopCondition.REPLAN: TryResult.FAILED, StopCondition.BLOCKED: TryResult.BLOCKED}
        return results.get(end.stop_condition, TryResult.LIMIT), end.reason
    if reported is None:
        return TryResult.INTERRUPTED, "the run was killed"
    if reported.outcome is Outcome.CANCELLED:
        return TryResult.INTERRUPTED, reported.reason
    return TryResult.ERROR, reported.reason
