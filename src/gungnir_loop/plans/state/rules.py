"""What a plan's state allows next, and when it calls for a replan. Pure."""

import attrs

from gungnir_loop.contract.durations import format_duration
from gungnir_loop.contract.model import Limits
from gungnir_loop.plans.model.plan import Stage
from gungnir_loop.plans.state.plan_state import PlanState, StageStatus
from gungnir_loop.prices import dollars
from gungnir_loop.results import Usage
from gungnir_loop.text import counted

MOST_CHANGED_PERCENT = 30
BLOCKS_BEFORE_SPLIT = 3
_TO_DO = (StageStatus.PENDING, StageStatus.UNFINISHED, StageStatus.NEEDS_FIX)


def next_stage(state: PlanState) -> Stage | None:
    """Return the stage to work on next, if one is ready.

    Work that has not passed goes on first, while it is fresh in the workspace.
    """
    to_do = state.stages_with(*_TO_DO)
    if state.tries and state.tries[-1].stage in state.locks:
        for stage in to_do:
            if stage.id == state.tries[-1].stage and _is_ready(state, stage):
                return stage
    return next((stage for stage in to_do if _is_ready(state, stage)), None)


def _is_ready(state: PlanState, stage: Stage) -> bool:
    return all(state.status(need) is StageStatus.DONE for need in stage.needs)


def replan_reason(state: PlanState) -> str | None:
    """Return why a person must review the plan itself, or None if work may go on."""
    plan, edit = state.plan, state.edit
    if state.replan is not None:
        return state.replan
    if edit is not None and edit.fault is not None:
        return f"plan.toml no longer holds the reviewed plan: {edit.fault}"
    if edit is not None and "lifecycle" in edit.keys and plan.lifecycle is not None:
        return "the lifecycle is frozen, and plan.toml changes it"
    if edit is not None and 100 * len(edit.stages) > MOST_CHANGED_PERCENT * len(plan.stages):
        return (
            f"over {MOST_CHANGED_PERCENT}% of the stages differ from the reviewed plan: "
            + ", ".join(edit.stages)
        )
    for stage in state.stages_with(StageStatus.NEEDS_FIX):
        progress = state.progress[stage.id]
        if progress.retries >= plan.retries and not progress.next_try_is_free:
            return f"stage {stage.id} has spent its retry budget of {plan.retries}"
    return None


def _spent(state: PlanState, stage: Stage) -> Usage:
    """Return what a stage has used over all its tries at the same task."""
    return state.usage(stage.id, state.progress[stage.id].tries_before)


def spent_limit(state: PlanState, stage: Stage) -> str | None:
    """Describe the limit that a stage has used up, or return None."""
    limits, usage = stage.contract.limits, _spent(state, stage)
    if usage.steps >= limits.steps:
        return counted(limits.steps, "step")
    if limits.tokens is not None and usage.tokens >= limits.tokens:
        return counted(limits.tokens, "token")
    if limits.cost is not None and usage.dollars >= limits.cost:
        return dollars(limits.cost)
    if limits.time is not None and usage.seconds >= limits.time:
        return format_duration(limits.time)
    return None


def limits_left(state: PlanState, stage: Stage) -> Limits:
    """Return a stage's limits, less what its earlier tries have used."""
    limits, usage = stage.contract.limits, _spent(state, stage)
    return attrs.evolve(
        limits,
        steps=limits.steps - usage.steps,
        tokens=None if limits.tokens is None else limits.tokens - usage.tokens,
        cost=None if limits.cost is None else round(limits.cost - usage.dollars, 9),
        time=None if limits.time is None else round(limits.time - usage.seconds, 3),
    )
