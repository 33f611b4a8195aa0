"""The sessions that work beside a run's own: its examiner, and attempts that start together.

A stream has one writer, so each of them has a stream of its own, named after the run. When they
have left, a `Gathered` event brings their endings and their usage into the run's.
"""

from collections.abc import Iterable, Mapping, Sequence

import attrs

from gungnir_loop.ledger import events
from gungnir_loop.ledger.run_fold import run_stream
from gungnir_loop.ledger.run_state import EXAMINER, RunState
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.results import Attempt, Exam, Outcome, Usage, Verdict, total_of
from gungnir_loop.text import one_line

_PREFIX = "beside:"


def attempt_stream(run: str, number: int) -> str:
    return f"{_PREFIX}{run}:attempt:{number}"


def examiner_stream(run: str, turn: int) -> str:
    return f"{_PREFIX}{run}:examiner:{turn}"


def is_side_stream(stream: str) -> bool:
    """Tell whether a stream is that of an examiner or of a parallel attempt."""
    return stream.startswith(_PREFIX)


def owner_of(stream: str) -> str:
    """Return the id of the run that a stream belongs to."""
    return stream.removeprefix(_PREFIX).rsplit(":", 2)[0] if is_side_stream(stream) else stream


def number_of(stream: str) -> int:
    """Return the number of a side stream's attempt, or `EXAMINER`."""
    _, role, number = stream.rsplit(":", 2)
    return int(number) if role == "attempt" else EXAMINER


def side_streams(ledger: Ledger, run: str, state: RunState) -> list[str]:
    """Return the streams that the run may yet gather: parallel attempts, and the examiner."""
    names = undecided_attempts(run, state).values()
    return [*filter(ledger.has, [*names, examiner_stream(run, state.turns.old_state_turn)])]


def undecided_attempts(run: str, state: RunState) -> dict[int, str]:
    """Return the stream of each attempt by its number, while they race and none has been kept."""
    numbers = range(1, state.attempts_allowed + 1) if state.attempts.is_racing else ()
    return {number: attempt_stream(run, number) for number in numbers}


def pending_exam(examiner: str) -> str:
    """Return what is marked active until the examiner has left and its tests are saved."""
    return f"{examiner}:awaited"


def as_attempt(stream: str, state: RunState) -> Attempt:
    """Return a side session's state as an attempt of its run."""
    return attrs.evolve(state.all_attempts[0], number=number_of(stream), kept=False)


def exam_in(state: RunState) -> Exam | None:
    """Return the exam of an examiner's session, if that has finished."""
    is_done = state.end and state.end.outcome is Outcome.COMPLETED and state.work.is_final
    if is_done and state.lock and state.lock.snapshot and state.work.snapshot:
        return Exam(state.lock.snapshot, state.work.snapshot)
    return None


def gathered(
    states: Mapping[str, RunState], by_others: Mapping[int, Sequence[Verdict]]
) -> events.Gathered:
    """Return the event that gathers these streams and keeps none. `by_others` is by attempt."""
    sessions, exam = {}, None
    for name, state in states.items():
        verdicts = tuple(by_others.get(number_of(name), ()))
        sessions[name] = attrs.evolve(as_attempt(name, state), exams=verdicts)
        exam = exam_in(state) if number_of(name) == EXAMINER else exam
    return events.Gathered(sessions, exam)


class SiblingSessions:
    """Follows the other streams of a run, since its limits count over all of them."""

    def __init__(self, ledger: Ledger, names: Iterable[str]) -> None:
        self._streams = [run_stream(ledger, name) for name in names]

    def exam_of(self, examiner: str) -> Exam | str:
        """Return this examiner's exam, or a sentence that says why there is none."""
        state = next(each for each in self._streams if each.name == examiner).catch_up().state
        why = f" ({one_line(state.end.reason, 200)})" if state.end else ""
        return exam_in(state) or f"the examiner did not finish{why}"

    def usage(self, own_name: str, own: RunState) -> Usage:
        """Return the usage of the whole run. Its seconds mean nothing, as the sessions overlap."""
        if not self._streams:
            return own.usage
        states = {each.name: each.catch_up().state for each in self._streams} | {own_name: own}
        in_the_run = states.get(owner_of(own_name), own).attempts.beside
        twice = total_of(each.usage for name, each in in_the_run.items() if name in states)
        return total_of(state.usage for state in states.values()).less(twice)
