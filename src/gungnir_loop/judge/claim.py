"""The one way from a claim to its verdicts.

A run, a check, a hook, a plan's stage and a merge all call `judge_claim`. They differ only in the
session that they pass: its lock is the old state, and its workspace holds the work.
"""

from collections.abc import Awaitable, Callable
from typing import TypeAlias

import attrs
from anyio import to_thread

from gungnir_loop.judge.check_files import Work
from gungnir_loop.judge.judgement import Judgement
from gungnir_loop.judge.outcome import awaits_an_exam
from gungnir_loop.judge.result_store import Scope
from gungnir_loop.judge.secrecy import without_evidence
from gungnir_loop.judge.session import JudgeSession
from gungnir_loop.judge.temporary_paths import temporary_path_verdict
from gungnir_loop.judge.undeclared_files import as_it_will_land, has_undeclared_files, with_advice
from gungnir_loop.results import Exam

ExamSource: TypeAlias = Exam | Callable[[], Awaitable[Exam | str]]
"""An exam, or a function that waits for one and may instead say why there is none."""


async def judge_claim(
    session: JudgeSession,
    answer: str = "",
    exam: ExamSource | None = None,
    *,
    hide_evidence: bool | None = None,
) -> Judgement:
    """Take the baselines that are missing, run every check, and then the exam if all has passed.

    Evidence is left out if the contract hides files from the model, unless `hide_evidence` says
    otherwise. Raises `UsageError` if a check cannot run on the old state.
    """
    async with as_it_will_land(session) as set_aside:
        if set_aside and session.scope:  # No run that saw those files may count.
            session = attrs.evolve(session, scope=Scope(f"{session.scope.name} {set_aside}"))
        judgement = await _judge(session, answer, exam, hide_evidence)
    return judgement._replace(verdicts=with_advice(judgement.verdicts, set_aside))


async def judge_ahead(session: JudgeSession, work: Work) -> None:
    """Make the runs that a claim of this work would need, and leave them in the store."""
    if not await has_undeclared_files(session):  # The model may be reading those.
        await session.run_suites(work)


async def _judge(
    session: JudgeSession,
    answer: str,
    exam: ExamSource | None,
    hide_evidence: bool | None,
) -> Judgement:
    """Take the baselines, run the checks, look for temporary paths, and run the exam if it is due.

    If `hide_evidence` is None, the checks' evidence is removed when the contract hides files.
    """
    session = await session.with_baselines()
    judgement = await session.judge(answer)
    verdicts = judgement.verdicts
    if bool(session.contract.hide) if hide_evidence is None else hide_evidence:
        verdicts = tuple(map(without_evidence, verdicts))
    if judgement.snapshot and (
        held := await to_thread.run_sync(temporary_path_verdict, session, judgement.snapshot)
    ):
        verdicts += (held,)
    if exam is not None and judgement.snapshot and awaits_an_exam(verdicts):
        written = exam if isinstance(exam, Exam) else await exam()
        verdicts += (await session.examine(written, judgement.snapshot),)
    return judgement._replace(verdicts=verdicts)
