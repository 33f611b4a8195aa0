"""Choosing among proven attempts, with each one's new tests as an exam for the others."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import attrs

from gungnir_loop.commands.unlanded_work import view_of
from gungnir_loop.commands.view_judge import ViewJudge
from gungnir_loop.contract.model import TESTS
from gungnir_loop.ledger.run_state import RunState
from gungnir_loop.results import Exam, Verdict
from gungnir_loop.runners import PASS
from gungnir_loop.workspace.snapshots import Snapshots


def name_of(number: int) -> str:
    return f"attempt {number}"


def cross_examine(number: int, attempts: Mapping[int, RunState], judge: ViewJudge) -> list[Verdict]:
    """Run the other attempts' tests on this one. Each verdict is named after their author."""
    state = attempts[number]
    exams = {
        name_of(author): Exam(other.lock.snapshot, other.work.snapshot)
        for author, other in attempts.items()
        if author != number and other.lock and other.lock.snapshot and other.work.snapshot
    }
    if not exams or all(check.kind != TESTS for check in state.terms.checks):
        return []
    verdicts = judge.examine(view_of(state, judge.home), state, [*exams.values()])
    named = (attrs.evolve(each, name=name) for name, each in zip(exams, verdicts, strict=False))
    return [each for each in named if each.tests]


def size_of(state: RunState, home: Path) -> int:
    """Count the lines that an attempt added and removed."""
    assert state.lock and state.lock.snapshot and state.work.snapshot
    changes = Snapshots(Path(state.workspace), home).changes(
        state.lock.snapshot, state.work.snapshot
    )
    return sum(each.added + each.removed for each in changes)


def winner(verdicts: Mapping[int, Sequence[Verdict]], sizes: Mapping[int, int]) -> int:
    """Return the attempt that passes most tests, and among equals the smallest.

    It passes its own tests, or else whoever wrote most tests would give most points away.
    """

    def passed(number: int) -> int:
        every = (verdict for each in verdicts.values() for verdict in each)
        own = {test.id for each in every if each.name == name_of(number) for test in each.tests}
        return len(own) + sum(t.after == PASS for each in verdicts[number] for t in each.tests)

    return min(verdicts, key=lambda number: (-passed(number), sizes[number], number))
