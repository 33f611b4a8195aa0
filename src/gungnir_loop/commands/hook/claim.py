"""Runs the checks for an agent's stop. It is slow to import, so a question never does."""

import anyio
import attrs
from anyio import to_thread

from gungnir_loop.commands.hook.background_baseline import await_baselines
from gungnir_loop.commands.hook.protocol import HOOK_SECONDS
from gungnir_loop.commands.local_judge import local_judge
from gungnir_loop.errors import GungnirError
from gungnir_loop.judge.judgement import Judgement
from gungnir_loop.judge.result_store import Scope
from gungnir_loop.ledger.claims import RecordingRun, judge_and_record
from gungnir_loop.ledger.liveness import marked_active
from gungnir_loop.place import Place
from gungnir_loop.plugins import local_kinds

_JUDGING_SECONDS = HOOK_SECONDS - 120


def judge_stop(run: RecordingRun, name: str, place: Place, asked_at: float) -> Judgement:
    """Judge the turn that the run `name` began at `asked_at`, and record the verdicts."""
    # We see none of the agent's commands, so the scope is the whole turn.
    scope = Scope(f"{name} {asked_at}")
    with marked_active(place.home, place.root), marked_active(place.home, name):
        return anyio.run(_judge, run, place, scope)


async def _judge(run: RecordingRun, place: Place, scope: Scope) -> Judgement:
    """Wait for the background baselines, then judge the work and record the verdicts.

    Raises `GungnirError` if that takes too long.
    """
    state, kinds = run.state, local_kinds(place.env)
    assert state.lock is not None
    judge = local_judge(
        state.terms, state.lock, place, kinds, after_the_work=True, outputs=state.outputs
    )
    with anyio.move_on_after(_JUDGING_SECONDS):
        await to_thread.run_sync(await_baselines, place, _JUDGING_SECONDS)
        return await judge_and_record(attrs.evolve(judge, scope=scope), run)
    raise GungnirError(f"the checks took over {_JUDGING_SECONDS // 60} minutes")
