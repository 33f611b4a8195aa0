"""Rerunning the checks of several stages as one contract, and the record of it. Pure."""

from collections.abc import Sequence

import attrs

from gungnir_loop.checks import Status
from gungnir_loop.gate.contract.model import PROTECT_VERDICT, Check, Contract
from gungnir_loop.plans.model.plan import Stage
from gungnir_loop.plans.state.fold import gate_result
from gungnir_loop.plans.state.measures import with_baseline
from gungnir_loop.plans.state.next_step import describe_edit, describe_finding
from gungnir_loop.plans.state.plan_state import GateResult, PlanState, Verification
from gungnir_loop.results import RunResult, Verdict
from gungnir_loop.text import one_line


def stages_to_check(state: PlanState, stage_id: str | None) -> list[Stage]:
    return [
        stage
        for stage in state.plan.stages
        if stage.repeatable_checks
        and (stage.id == stage_id if stage_id else state.progress[stage.id].passed)
    ]


def contract(state: PlanState, stages: Sequence[Stage]) -> Contract:
    unfinished = [stage.contract.protect for stage in stages if stage.id in state.seals]
    checks = tuple(
        attrs.evolve(with_baseline(state, stage, check), name=_full_name(stage, check))
        for stage in stages
        for check in stage.repeatable_checks
    )
    protect = unfinished[0] if len(stages) == 1 and unfinished else state.plan.protect
    return Contract(goal=state.plan.goal, checks=checks, protect=protect)


def judge(
    state: PlanState, stages: Sequence[Stage], result: RunResult | None, whole: bool
) -> tuple[Verification, dict[str, tuple[Verdict, ...]]]:
    """The record, and each stage's verdicts."""
    given = {verdict.name: verdict for verdict in (result.checks if result else ())}
    doubts = [verdict for verdict in given.values() if verdict.kind == "workspace"]
    guarded = [PROTECT_VERDICT] * bool(result and contract(state, stages).protect)
    breach = given.get(PROTECT_VERDICT)
    altered = breach.summary if breach and breach.status is Status.FAIL else None
    untouched = all(name in given and given[name].status is Status.PASS for name in guarded)
    results = dict.fromkeys(state.progress, GateResult.NOT_APPLICABLE)
    verdicts = {}
    for stage in stages:
        own = [
            attrs.evolve(given[name], name=check.name)
            for check in stage.repeatable_checks
            if (name := _full_name(stage, check)) in given
        ]
        verdicts[stage.id] = (*own, *doubts)
        needed = [check.name for check in stage.repeatable_checks]
        results[stage.id] = gate_result(verdicts[stage.id], needed)
    if altered is not None:
        results |= dict.fromkeys(verdicts, GateResult.NEEDS_FIX)

    backed = untouched and GateResult.NEEDS_FIX not in results.values()
    overall = GateResult.PASS if backed else GateResult.NEEDS_FIX
    required = [_full_name(stage, check) for stage in stages for check in stage.repeatable_checks]
    required += guarded
    open_items = [
        f"{name} ({one_line(given[name].summary, 200) if name in given else 'no evidence'})"
        for name in required + [doubt.name for doubt in doubts]
        if name not in given or given[name].status is not Status.PASS
    ]
    open_items += [describe_finding(finding) for finding in state.findings if finding.open]
    open_items += [describe_edit(state.edit)] if state.edit else []
    claimed = [name for name, progress in state.progress.items() if progress.passed]
    gate = Verification(
        result=overall if whole and state.final_gate_applies else GateResult.NOT_APPLICABLE,
        stages=results,
        goal=state.plan.goal,
        claim=f"these stages are done: {', '.join(claimed) or 'none'}",
        required_evidence=required,
        claimant=[state.sessions(name)[-1] for name in claimed],
        verifier=result.session if result else None,
        open_items=open_items,
        altered=altered,
    )
    return gate, verdicts


def _full_name(stage: Stage, check: Check) -> str:
    return f"{stage.id}: {check.name}"
