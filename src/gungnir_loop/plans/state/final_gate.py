"""Rerunning the checks of several stages as one contract, and the record of it. Pure."""

from collections.abc import Sequence

import attrs

from gungnir_loop.checks import Status
from gungnir_loop.contract.model import TESTS, Check, Contract
from gungnir_loop.judge.outcome import with_status
from gungnir_loop.plans.model.plan import Stage
from gungnir_loop.plans.state.baselines import with_baseline
from gungnir_loop.plans.state.fold import gate_result
from gungnir_loop.plans.state.next_step import describe_edit, describe_finding
from gungnir_loop.plans.state.plan_state import GateResult, PlanState, Verification
from gungnir_loop.results import Verdict
from gungnir_loop.text import one_line

VERIFIER = "the gate, with no model"


def stages_to_check(state: PlanState, stage_id: str | None) -> list[Stage]:
    """Return that stage, or else all that have passed, where they have checks to rerun."""
    return [
        stage
        for stage in state.plan.stages
        if state.checks_to_rerun(stage)
        and (stage.id == stage_id if stage_id else state.progress[stage.id].passed)
    ]


def unfinished(state: PlanState, stages: Sequence[Stage]) -> Stage | None:
    """Return the stage that is checked alone and has not passed, if there is one.

    It is judged as a try of it would be.
    """
    return stages[0] if len(stages) == 1 and not state.progress[stages[0].id].passed else None


def contract(state: PlanState, stages: Sequence[Stage]) -> Contract:
    """Return one contract with the checks of all these stages."""
    checks = tuple(
        check for name, check in _checks_to_run(state, stages).items() if check.name == name
    )
    alone = unfinished(state, stages)
    return Contract(
        goal=state.plan.goal,
        checks=checks,
        protect=alone.contract.protect if alone else state.plan.protect,
        scope=alone.contract.scope if alone else None,
    ).with_grants(*(stage.contract.grants for stage in stages))


def judge(
    state: PlanState, stages: Sequence[Stage], found: Sequence[Verdict], whole: bool
) -> tuple[Verification, dict[str, tuple[Verdict, ...]]]:
    """Return the record of a rerun that found these verdicts, and each stage's share of them."""
    given = {verdict.name: verdict for verdict in found}
    given |= {n: given[c.name] for n, c in _checks_to_run(state, stages).items() if c.name in given}
    doubts = [verdict for verdict in given.values() if verdict.kind == "workspace"]
    guarded = attrs.evolve(contract(state, stages), checks=()).verdict_names
    breaches = with_status(Status.FAIL, [given[name] for name in guarded if name in given])
    altered = ", ".join(breach.summary for breach in breaches) or None
    doubts += [
        attrs.evolve(verdict, kind="workspace")
        for verdict in with_status(Status.INCONCLUSIVE, found)
        if verdict.name in guarded
    ]
    untouched = all(name in given and given[name].status is Status.PASS for name in guarded)
    results = dict.fromkeys(state.progress, GateResult.NOT_APPLICABLE)
    verdicts = {}
    for stage in stages:
        own = [
            attrs.evolve(given[name], name=check.name)
            for check in state.checks_to_rerun(stage)
            if (name := _full_name(stage, check)) in given
        ]
        verdicts[stage.id] = (*own, *doubts)
        needed = [check.name for check in state.checks_to_rerun(stage)]
        results[stage.id] = gate_result(verdicts[stage.id], needed)
    if altered is not None:
        results |= dict.fromkeys(verdicts, GateResult.NEEDS_FIX)

    backed = untouched and GateResult.NEEDS_FIX not in results.values()
    overall = GateResult.PASS if backed else GateResult.NEEDS_FIX
    required = [
        _full_name(stage, check) for stage in stages for check in state.checks_to_rerun(stage)
    ]
    required += guarded
    open_items = [
        f"{name} ({_summarize(given.get(name))})"
        for name in dict.fromkeys(required + [doubt.name for doubt in doubts])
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
        verifier=VERIFIER if found else None,
        open_items=open_items,
        altered=altered,
    )
    return gate, verdicts


def _checks_to_run(state: PlanState, stages: Sequence[Stage]) -> dict[str, Check]:
    """Return the checks of these stages, by full name.

    Stages whose `tests` checks would do the very same share the first one's.
    """
    checks: dict[str, Check] = {}
    for stage in stages:
        for own in state.checks_to_rerun(stage):
            check = attrs.evolve(with_baseline(state, stage, own), name=_full_name(stage, own))
            alike = (
                other
                for other in checks.values()
                if check.kind == TESTS and attrs.evolve(other, name=check.name) == check
            )
            checks[check.name] = next(alike, check)
    return checks


def _summarize(verdict: Verdict | None) -> str:
    return one_line(verdict.question or verdict.summary, 300) if verdict else "no evidence"


def _full_name(stage: Stage, check: Check) -> str:
    return f"{stage.id}: {check.name}"
