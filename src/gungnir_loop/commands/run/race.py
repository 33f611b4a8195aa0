"""Attempts that start together, and the choice of the one that is kept."""

import time
from collections.abc import Mapping, Sequence
from concurrent.futures import as_completed

from gungnir_loop.commands.run import best_of
from gungnir_loop.commands.run.locker import RunLocker
from gungnir_loop.commands.run.open_run import OpenRun
from gungnir_loop.commands.run.request import RunRequest
from gungnir_loop.commands.run.session import SessionEnd, error_end
from gungnir_loop.commands.run.side_by_side import (
    MAX_PARALLEL,
    SideSessions,
    for_one_session,
    lock_in_a_view,
    whole_task,
)
from gungnir_loop.commands.side_results import SideResults
from gungnir_loop.commands.view_judge import ViewJudge
from gungnir_loop.contract.model import Contract
from gungnir_loop.errors import UsageError
from gungnir_loop.judge.lock import snapshot_warnings
from gungnir_loop.judge.warnings import lock_warnings
from gungnir_loop.ledger import events, side_sessions
from gungnir_loop.ledger.liveness import marked_active
from gungnir_loop.ledger.run_fold import run_stream
from gungnir_loop.ledger.run_state import CANCELLED, RunState
from gungnir_loop.ledger.stream import Stream
from gungnir_loop.results import Cause, End, Outcome, RunResult, Verdict


def run_race(run: OpenRun, contract: Contract) -> SessionEnd:
    """Run all attempts at once, and leave the winner as the run's current one.

    After a cancel none is chosen, so that a resume goes on with them all.
    """
    request, stream = run.request, run.stream
    with marked_active(request.home, stream.name):
        if not stream.length and not _lock_for_all(run, contract):
            return SessionEnd(RunResult(**CANCELLED.told()), is_recorded=False)
        if contract.limits != run.state.terms.limits:
            stream.append(events.LimitsChanged(contract.limits))
        attempts, sides = _open_attempts(run), SideSessions(run, contract)
        sides.streams += [each.name for each in attempts.values()]
        request.listener({"type": "session", "sessionId": stream.name})
        passed = [number for number, each in attempts.items() if _has_passed(each.state.end)]
        try:
            if contract.best_of or not passed:
                unfinished = {n: each for n, each in attempts.items() if _may_go_on(each.state.end)}
                passed += _race(run, contract, sides, unfinished)
        except BaseException:
            sides.gather().record()
            raise
        results = sides.gather()
        kept, exams = _choose(request, contract, results, passed)
        if request.cancellation.is_requested:
            results.record()
            stream.append(CANCELLED)
        else:
            results.record(kept, exams)
            request.listener({"type": "attempt", "number": kept, "text": f"{kept} is kept"})
        state = run.state
        run.views.hold_current(state, request.home)
    end = state.end or error_end("the ledger has no end for it")
    result = RunResult(
        **end.told(), session=stream.name, answer=state.answer, checks=state.verdicts
    )
    return SessionEnd(result, is_recorded=True)


def _lock_for_all(run: OpenRun, contract: Contract) -> bool:
    """Record the run's lock and the baselines that serve every attempt. False if cancelled."""
    request, began = run.request, time.monotonic()
    assert request.given is not None
    if not 1 < contract.attempts_with(request.connection.then) <= MAX_PARALLEL:
        raise UsageError(f"--parallel and --best-of take 2 to {MAX_PARALLEL} attempts")
    locking = RunLocker(
        request.given, request.workspace, request.home, request.connection, request.listener, None
    )
    given = request.cancellation.wait_for(locking.lock_and_measure)
    if given is None or (lock := given.lock) is None:
        return False
    locked = events.Locked(
        given.contract,
        str(request.workspace),
        lock,
        task=given.task or request.task,
        then=tuple(request.connection.then),
        outputs=tuple(given.outputs),
        is_racing=True,
    )
    lock_in_a_view(run.stream, locked, request, round(time.monotonic() - began, 3))
    of_lock = (*snapshot_warnings(lock), *lock_warnings(given.contract, lock, request.workspace))
    for text in (*of_lock, *given.warnings):
        run.warn(text)
    return True


def _open_attempts(run: OpenRun) -> dict[int, Stream[RunState]]:
    """Return each attempt's stream, and lock those that are new."""
    state, attempts = run.state, {}
    locked = events.Locked(
        for_one_session(state.terms),
        state.workspace,
        state.lock,
        whole_task(run.request, state),
        outputs=tuple(sorted(state.outputs)),
    )
    for number in range(1, state.attempts_allowed + 1):
        attempts[number] = run_stream(
            run.ledger, side_sessions.attempt_stream(run.stream.name, number)
        )
        if not attempts[number].length:
            lock_in_a_view(attempts[number], locked, run.request, state.usage.seconds)
    return attempts


def _race(
    run: OpenRun, contract: Contract, sides: SideSessions, attempts: Mapping[int, Stream[RunState]]
) -> list[int]:
    """Run these attempts, and return the numbers of those that passed, the earliest first."""
    request, passed, numbers = run.request, [], {}
    with sides.running():
        for number, side in attempts.items():
            model = request.model_of(number, run.state)
            task = request.task if side.state.usage.steps else ""
            numbers[sides.start(side, best_of.name_of(number), contract, model, task)] = number
        for ended in as_completed(numbers):
            if _has_passed(ended.result()):
                passed.append(numbers[ended])
                if not contract.best_of:
                    break
    refusals = [sides.refusals.get(side.name) for side in attempts.values()]
    if refusals and all(refusals) and refusals[0]:  # A server may not have been named again.
        raise refusals[0]
    return passed


def _choose(
    request: RunRequest, contract: Contract, results: SideResults, passed: Sequence[int]
) -> tuple[int, dict[int, list[Verdict]]]:
    """Return the attempt to keep, and by attempt what the others' tests found."""
    if not passed:
        return results.closest(), {}
    if not contract.best_of:
        return passed[0], {}
    attempts, exams, cancellation = results.attempts, {}, request.cancellation
    judge = ViewJudge(request.home, request.connection.env, lambda: cancellation.is_requested)
    for number in passed:
        name = f"attempt {number}, by the others' tests"
        request.listener({"type": "checking", "name": name, "baseline": False})
        exams[number] = best_of.cross_examine(number, attempts, judge)
    sizes = {number: best_of.size_of(attempts[number], request.home) for number in passed}
    return best_of.winner(exams, sizes), exams


def _has_passed(end: End | None) -> bool:
    return end is not None and end.outcome.has_passed


def _may_go_on(end: End | None) -> bool:
    return not end or end.outcome in (Outcome.CANCELLED, Outcome.ERROR) or end.cause is Cause.LIMIT
