"""Rerunning the checks of several stages as one contract, and the record of it. Pure."""

from collections.abc import Sequence

import attrs

from gungnir_loop.checks import Status
from gungnir_loop.plans.fold import gate_result
from gungnir_loop.plans.plan import Stage
from gungnir_loop.plans.seals import with_baseline
from gungnir_loop.plans.standing import describe_edit, describe_finding
from gungnir_loop.plans.state import Gate, GateResult, PlanState
from gungnir_loop.prove.contract import Check, Contract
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
    checks = tuple(
        attrs.evolve(with_baseline(state, check), name=_full_name(stage, check))
        for stage in stages
        for check in stage.repeatable_checks
    )
    return Contract(goal=state.plan.goal, checks=checks)


def judge(
    state: PlanState, stages: Sequence[Stage], result: RunResult | None, whole: bool
) -> tuple[Gate, dict[str, tuple[Verdict, ...]]]:
    """The record, and each stage's verdicts."""
    given = {verdict.name: verdict for verdict in (result.checks if result else ())}
    doubts = [verdict for verdict in given.values() if verdict.kind == "workspace"]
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

    overall = GateResult.NEEDS_FIX if GateResult.NEEDS_FIX in results.values() else GateResult.PASS
    required = [_full_name(stage, check) for stage in stages for check in stage.repeatable_checks]
    open_items = [
        f"{name} ({one_line(given[name].summary, 200) if name in given else 'no evidence'})"
        for name in required + [doubt.name for doubt in doubts]
        if name not in given or given[name].status is not Status.PASS
    ]
    open_items += [describe_finding(finding) for finding in state.findings if finding.open]
    open_items += [describe_edit(state.edit)] if state.edit else []
    claimed = [name for name, progress in state.progress.items() if progress.passed]
    gate = Gate(
        result=overall if whole and state.final_gate_applies else GateResult.NOT_APPLICABLE,
        stages=results,
        goal=state.plan.goal,
        claim=f"these stages are done: {', '.join(claimed) or 'none'}",
        required_evidence=required,
        claimant=[state.sessions(name)[-1] for name in claimed],
        verifier=result.session if result else None,
        open_items=open_items,
    )
    return gate, verdicts


def _full_name(stage: Stage, check: Check) -> str:
    return f"{stage.id}: {check.name}"
