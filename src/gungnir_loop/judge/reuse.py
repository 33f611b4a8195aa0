"""Sparing the suite a second run on work that it has just passed, as when a goal was completed."""

from collections.abc import Sequence

from anyio import to_thread

from gungnir_loop.checks import NoSnapshot, Status
from gungnir_loop.contract.model import TESTS
from gungnir_loop.judge.judging import Judgement
from gungnir_loop.judge.session import JudgeSession
from gungnir_loop.judge.surroundings import fingerprint
from gungnir_loop.results import Verdict


class PassedSuites:
    """A refusal is never used again, since its cause may have been mended where we cannot see."""

    def __init__(self) -> None:
        self._verdicts: list[Verdict] = []
        self._basis: tuple[str | None, str | None] | None = None

    async def remember(self, session: JudgeSession, judgement: Judgement) -> None:
        self._verdicts = [
            each for each in judgement.verdicts if (each.kind, each.status) == (TESTS, Status.PASS)
        ]
        if self._verdicts:
            self._basis = judgement.snapshot, await _surroundings(session)

    async def take(self, session: JudgeSession) -> Sequence[Verdict]:
        """Those that still hold. Each serves once."""
        verdicts, self._verdicts = self._verdicts, []
        if not verdicts or self._basis is None or None in self._basis:
            return ()
        try:
            now = await to_thread.run_sync(session.workspace.save), await _surroundings(session)
        except NoSnapshot:
            return ()
        return verdicts if now == self._basis else ()


async def _surroundings(session: JudgeSession) -> str | None:
    return await to_thread.run_sync(
        fingerprint, session.workspace, session.executor, abandon_on_cancel=True
    )
