"""A plan's stream in the ledger, and the strict fold that reads it. Pure but for loading."""

from pathlib import Path
from typing import Any, assert_never

from attrs import evolve

from gungnir_loop.checks import Status
from gungnir_loop.contract.model import EXAM, Contract
from gungnir_loop.contract.patterns import matcher
from gungnir_loop.ledger.store import Event, Ledger, LedgerError
from gungnir_loop.ledger.stream import Stream, decode, name_of, rejecting, require
from gungnir_loop.plans.model.plan import Stage
from gungnir_loop.plans.state import baselines, events, review_rules, rules, suites
from gungnir_loop.plans.state.plan_state import (
    GateResult,
    PlanState,
    Progress,
    Try,
    TryResult,
)
from gungnir_loop.results import Verdict


def stream_name(workspace: Path, plan_id: str) -> str:
    """Return the name of a plan's stream in the ledger."""
    return f"plan:{plan_id}:{workspace.resolve().as_uri()}"


def plan_stream(ledger: Ledger, workspace: Path, plan_id: str) -> Stream[PlanState]:
    """Return a plan's stream, read to its end."""
    name = stream_name(workspace, plan_id)
    return Stream(ledger, name, fold, PlanState(), str(workspace)).catch_up()


def load(ledger: Ledger, workspace: Path, plan_id: str) -> PlanState | None:
    """Return a plan's state, or None if it has never been run in that workspace."""
    state = plan_stream(ledger, workspace, plan_id).state
    return state if state.locked else None


def read_plan(ledger: Ledger, workspace: Path, plan_id: str) -> tuple[PlanState | None, str | None]:
    """Return as much of a plan as can be read, and why the rest cannot."""
    stream, damage = Stream(ledger, stream_name(workspace, plan_id), fold, PlanState()), None
    try:
        stream.catch_up()
    except LedgerError as error:
        if stream.state.locked is None:
            raise
        damage = str(error)
    return stream.state if stream.state.locked else None, damage


def load_all(ledger: Ledger) -> list[PlanState]:
    """Return the plans of every workspace, newest first."""
    names = ledger.streams(name_of(events.Locked))
    return [Stream(ledger, name, fold, PlanState()).catch_up().state for name in names]


def fold(state: PlanState, row: Event) -> PlanState:
    """Return the state after one row of the ledger. Raise `Rejected` if that cannot follow."""
    with rejecting(row):
        require(row.type.startswith("gungnir/plan-"), "its type is unknown")
        event: events.PlanEvent = decode(row)
        require(state.locked is not None or isinstance(event, events.Locked), "no plan is locked")
        require(not state.archived, "the plan is archived")
        is_of_a_try = isinstance(event, events.TrySession | events.TrySettled)
        in_turn = isinstance(event, events.Edited) or is_of_a_try == (state.open_try is not None)
        require(in_turn, "it is out of turn")
        if not isinstance(event, events.Undone | events.Redone | events.Edited):
            state = evolve(state, before_undo=None)
        return evolve(_apply(state, event, row.time), events=state.events + 1)


def _apply(state: PlanState, event: events.PlanEvent, time: float) -> PlanState:
    """Return the plan's state after one event, by the rule for that kind of event."""
    match event:
        case events.Locked():
            return _locked(state, event)
        case events.Measured():
            return _measured(state, event)
        case events.TryBegun():
            return _begun(state, event, time)
        case events.TrySession():
            return _start_try_session(state, event)
        case events.TrySettled():
            return _settled(state, event)
        case events.Reviewed():
            return review_rules.after_review(state, event.review)
        case events.Edited():
            return evolve(state, edit=event.edit)
        case events.Replanned():
            return _replanned(state, event)
        case events.Verified():
            return _verified(state, event)
        case events.Undone():
            return _undone(state, event)
        case events.Redone():
            if state.before_undo is None:
                raise ValueError("no undo came just before it")
            return evolve(state.before_undo, edit=state.edit)
        case events.Archived():
            require(state.proven or event.abandoned, "the plan is not proven")
            return evolve(state, archived=True)
        case _:
            assert_never(event)


def _with_progress(state: PlanState, stage: str, **changes: Any) -> PlanState:
    progress = {**state.progress, stage: evolve(state.progress[stage], **changes)}
    return evolve(state, progress=progress)


def _locked(state: PlanState, event: events.Locked) -> PlanState:
    """Start the state afresh from the locked plan, which is allowed only before any try."""
    require(not state.tries, "a model has worked on the plan, so a change takes a review")
    plan = event.plan
    require(bool(plan.stages), "it has no stage")
    progress = {stage.id: Progress() for stage in plan.stages}
    return PlanState(
        id=event.id,
        workspace=event.workspace,
        locked=plan,
        text=event.text,
        progress=progress,
        protected=event.protected,
    )


def _measured(state: PlanState, event: events.Measured) -> PlanState:
    state = evolve(state, options=event.options, trouble=event.trouble)
    state = suites.after_measuring(state, event.suites)
    return baselines.after_measuring(state, event.baselines)


def _begun(state: PlanState, event: events.TryBegun, time: float) -> PlanState:
    """Add a new try to the state, after checking that its stage may start now."""
    stage = rules.next_stage(state)
    if stage is None or stage.id != event.stage:
        raise ValueError("that stage is not the next")
    require(rules.replan_reason(state) is None, "the plan needs a replan")
    require(rules.spent_limit(state, stage) is None, "the stage's limit is spent")
    locks = event.locks
    require(stage.id in locks or stage.id in state.locks, "the workspace is not locked")
    number = len(state.tries_of(stage.id)) + 1
    begun = Try(stage=stage.id, number=number, started=time, locks=locks)
    return evolve(state, tries=(*state.tries, begun), options=event.options, trouble=None)


def _start_try_session(state: PlanState, event: events.TrySession) -> PlanState:
    """Record the current try's session, and reset its stage's progress for the new work.

    Count a retry if one is due, adopt the try's locks, and mark passed stages as followed. The
    final gate and the review of the whole plan must then be done again.
    """
    *earlier, current = state.tries
    require(current.session is None, "the try has its session")
    before = state.progress[current.stage]
    afresh = Progress(
        retries=before.retries
        + ((before.setback or before.broken) and not before.next_try_is_free),
        blocks=before.blocks,
        tries_before=before.tries_before,
        evidence=before.evidence,
        followed=before.followed,
    )
    others = {
        name: evolve(each, followed=each.followed or each.passed)
        for name, each in state.progress.items()
    }
    # This try's lock has taken over from those of stages that a replan removed.
    locks = {name: lock for name, lock in state.locks.items() if name in state.progress}
    return evolve(
        state,
        tries=(*earlier, evolve(current, session=event.session, locks={})),
        progress={**others, current.stage: afresh},
        locks={**locks, **current.locks},
        final_gate=None,
        whole_reviewed=False,
    )


def passes(contract: Contract, verdicts: tuple[Verdict, ...]) -> bool:
    """Tell whether these verdicts pass a stage's contract.

    What needs a person is settled by the review that such a stage waits for.
    """
    verdicts = tuple(verdict for verdict in verdicts if verdict.kind != EXAM)
    good = [verdict.name for verdict in verdicts if verdict.status in (Status.PASS, Status.OPEN)]
    return good == contract.verdict_names and len(good) == len(verdicts)


def _settled(state: PlanState, event: events.TrySettled) -> PlanState:
    """Close the open try with its result, and update its stage's progress and baselines.

    A try that never had a session is dropped.
    """
    *earlier, current = state.tries
    result, stage = event.result, current.stage
    if current.session is None:  # No model ran, so there is nothing to count or keep.
        require(result in (TryResult.INTERRUPTED, TryResult.ERROR), "the try had no session")
        trouble = event.reason if result is TryResult.ERROR else None
        return evolve(state, tries=tuple(earlier), trouble=trouble)
    verdicts = event.verdicts
    settled = evolve(
        current,
        result=result,
        reason=event.reason,
        answer=event.answer,
        verdicts=verdicts,
        usage=event.usage,
        heartbeat=event.heartbeat,
        attempts=event.attempts,
        work=event.work,
    )
    own = {**event.baselines, **state.baselines.get(stage, {})}
    state = evolve(state, tries=(*earlier, settled), baselines={**state.baselines, stage: own})
    state = _with_progress(state, stage, evidence=verdicts or state.progress[stage].evidence)
    if event.suites is not None:
        state = suites.after_try(state, state.plan.stage(stage), event.suites)
    match result:
        case TryResult.PASSED:
            contract = state.contract_of(state.plan.stage(stage))
            require(passes(contract, verdicts), "a check has no pass")
            left_open = any(verdict.status is Status.OPEN for verdict in verdicts)
            state = _with_progress(state, stage, left_open=left_open)
            return _passed(state, state.plan.stage(stage))
        case TryResult.FAILED:
            return _with_progress(state, stage, setback=True)
        case TryResult.BLOCKED:
            return _with_progress(state, stage, blocks=state.progress[stage].blocks + 1)
        case TryResult.SILENT:
            return evolve(state, replan=f"the heartbeat of stage {stage} stopped: {settled.reason}")
    return state


def _passed(state: PlanState, stage: Stage) -> PlanState:
    state = baselines.after_passing(_with_progress(state, stage.id, passed=True), stage)
    mended = matcher(stage.contract.protect)
    return evolve(
        state,
        locks={name: lock for name, lock in state.locks.items() if name != stage.id},
        breaches={path: each for path, each in state.breaches.items() if not mended(path)},
    )


def _replanned(state: PlanState, event: events.Replanned) -> PlanState:
    """Record a deviation and, if it is accepted, put the edited plan in force."""
    deviation = event.deviation
    require(all((deviation.cause, deviation.impact, deviation.decision)), "it is not explained")
    state = evolve(state, deviations=(*state.deviations, deviation), edit=None)
    if not deviation.accepted:
        return state
    plan, protected = event.plan, event.protected
    assert plan is not None and protected is not None
    progress = {stage.id: _after_replan(state, stage) for stage in plan.stages}
    findings = tuple(
        each if each.review.stage in (None, *progress) else evolve(each, open=False)
        for each in state.findings
    )
    if event.accept_changes:
        state = evolve(state, locks={}, baselines={}, carried={}, suites_passed={})
    return evolve(
        suites.after_replan(baselines.after_replan(state, plan), plan),
        locked=plan,
        text=event.text,
        progress=progress,
        findings=findings,
        protected=protected,
        breaches=event.breaches,
        replan=None,
        new_classes_running=0,
        whole_reviewed=False,
        final_gate=None,
    )


def _after_replan(state: PlanState, stage: Stage) -> Progress:
    """Return the progress that a stage keeps under a new plan."""
    if (before := state.progress.get(stage.id)) is not None:
        old = state.plan.stage(stage.id)
        if stage.asks_no_more_than(old) and (before.passed or old.asks_no_more_than(stage)):
            evidence = tuple(v for v in before.evidence if v.name in stage.contract.verdict_names)
            renewed = evolve(before, retries=0, blocks=0, setback=False, evidence=evidence)
            return evolve(renewed, next_try_is_free=before.broken)
    return Progress(tries_before=len(state.tries_of(stage.id)))


def gate_result(verdicts: tuple[Verdict, ...], needed: list[str]) -> GateResult:
    """Return a pass only if exactly the needed checks have passed."""
    if not needed:
        return GateResult.NOT_APPLICABLE
    passed = [verdict.name for verdict in verdicts if verdict.status is Status.PASS]
    backed = passed == needed and len(passed) == len(verdicts)
    return GateResult.PASS if backed else GateResult.NEEDS_FIX


def _verified(state: PlanState, event: events.Verified) -> PlanState:
    """Record a verification: each stage's evidence, whether it broke, and the final gate."""
    gate = event.gate
    results = gate.stages
    if gate.altered is not None:  # That says nothing of a stage's work, and no model can mend it.
        require(GateResult.PASS not in (gate.result, *results.values()), "protected files differ")
        return evolve(state, final_gate=gate if gate.result is GateResult.NEEDS_FIX else None)
    for stage in state.plan.stages:
        verdicts = event.verdicts.get(stage.id, ())
        needed = [check.name for check in state.checks_to_rerun(stage)]
        before, result = state.progress[stage.id], results[stage.id]
        if result is GateResult.NOT_APPLICABLE:
            unchecked = bool(needed) and gate.result is GateResult.PASS
            require(not unchecked, f"stage {stage.id} was not checked")
            continue
        require(result is gate_result(verdicts, needed), f"stage {stage.id} lacks the evidence")
        require(result is GateResult.PASS or gate.result is not GateResult.PASS, "a stage failed")
        # A check that could not run is not the model's to mend, and is no news of the work.
        failed = any(verdict.status is Status.FAIL for verdict in verdicts)
        broken = before.passed and result is not GateResult.PASS and (failed or before.broken)
        latest = {v.name: v for v in (*before.evidence, *verdicts) if v.kind != "workspace"}
        next_try_is_free, evidence = before.next_try_is_free and broken, tuple(latest.values())
        state = _with_progress(
            state, stage.id, broken=broken, next_try_is_free=next_try_is_free, evidence=evidence
        )
    if gate.result is GateResult.NOT_APPLICABLE:
        return state if state.all_done else evolve(state, final_gate=None)
    require(state.final_gate_applies, "the final gate does not apply yet")
    return evolve(state, final_gate=gate)


def _undone(state: PlanState, event: events.Undone) -> PlanState:
    """Return the state after an undo.

    The stages that passed before those tries stay done, and the rest of theirs begin afresh.
    """
    undone = state.tries_since(event.stage)
    require(bool(undone), "there is nothing to undo")
    tries = tuple(evolve(each, undone=True) if each in undone else each for each in state.tries)
    kept = [each for each in tries if not each.undone]
    passed = {each.stage for each in kept if each.result is TryResult.PASSED}
    afresh = {each.stage for each in undone} - passed
    progress = {
        name: Progress(tries_before=len(state.tries_of(name)))
        if name in afresh
        else evolve(each, broken=False, followed=each.followed and name != kept[-1].stage)
        for name, each in state.progress.items()
    }
    return evolve(
        state,
        tries=tries,
        progress=progress,
        locks={name: lock for name, lock in state.locks.items() if name not in afresh},
        baselines={name: own for name, own in state.baselines.items() if name not in afresh},
        suites_begun={n: own for n, own in state.suites_begun.items() if kept and n not in afresh},
        suites_passed={},
        findings=tuple(
            evolve(each, open=False) if each.review.stage in afresh else each
            for each in state.findings
        ),
        whole_reviewed=False,
        final_gate=None,
        before_undo=state,
        undo_changed_files=event.changed_files,
    )
