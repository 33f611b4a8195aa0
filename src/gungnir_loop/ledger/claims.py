"""Judging a recorded run's claim, and recording what the judge found."""

from typing import Protocol

import attrs
from anyio import to_thread

from gungnir_loop.judge.claim import ExamSource, judge_claim
from gungnir_loop.judge.judgement import Judgement
from gungnir_loop.judge.session import JudgeSession, Measurement
from gungnir_loop.ledger import events, review
from gungnir_loop.ledger.run_state import RunState


class RecordingRun(Protocol):
    """A run that is being recorded, by a host or by another agent's hooks."""

    @property
    def state(self) -> RunState: ...

    def record(self, event: events.RunEvent) -> None: ...

    def warn(self, *texts: str) -> None: ...


def recording_baselines(session: JudgeSession, run: RecordingRun) -> JudgeSession:
    """Return a session that records each baseline in the run as soon as it is taken."""

    def record(taken: Measurement) -> None:
        run.record(events.Measured(taken.check, taken.baseline, taken.outputs))
        run.warn(*taken.warnings)

    return attrs.evolve(session, on_measured=record)


async def judge_and_record(
    session: JudgeSession,
    run: RecordingRun,
    exam: ExamSource | None = None,
) -> Judgement:
    """Judge the run's outstanding claim, and record its baselines and verdicts."""
    if run.state.review.earlier:
        session = await _reopened(session, run)
    session = recording_baselines(session, run)
    judgement = await judge_claim(session, run.state.answer, exam)
    judged = await to_thread.run_sync(
        review.without_settled_items, events.Judged.of(judgement), run.state, session.home
    )
    run.record(judged)
    return judgement._replace(verdicts=run.state.verdicts)


async def _reopened(session: JudgeSession, run: RecordingRun) -> JudgeSession:
    """Go back to the last turn's old state if this turn only adds the tests that it lacked."""
    event = await to_thread.run_sync(
        review.reopening, run.state, session.workspace.save, session.home
    )
    if event is None:
        return session
    run.record(event)
    names = {check.name for check in session.contract.checks}
    checks = tuple(check for check in run.state.terms.checks if check.name in names)
    contract = attrs.evolve(session.contract, checks=checks)
    return attrs.evolve(session, contract=contract, lock=event.lock, after_the_work=True)
