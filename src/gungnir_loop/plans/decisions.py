"""What only a person may do to a plan: review its work, decide on an edit, undo, archive."""

import attrs

from gungnir_loop.commands.undo import Undone, redo_in, undo_span
from gungnir_loop.contract.tables import MAX_FILE_BYTES
from gungnir_loop.errors import UsageError
from gungnir_loop.plans import spans
from gungnir_loop.plans.model.folder import PLAN_FILE
from gungnir_loop.plans.model.ignored_files import REJECTED_PLAN
from gungnir_loop.plans.model.plan import Plan, check_key
from gungnir_loop.plans.model.plan_file import parse_plan, read_text
from gungnir_loop.plans.open_plan import OpenPlan
from gungnir_loop.plans.state import baselines, events, review_rules, rules
from gungnir_loop.plans.state.next_step import describe_edit, next_step
from gungnir_loop.plans.state.plan_state import Deviation, PlanState, Review, StageStatus
from gungnir_loop.workspace.snapshots import EditedMeanwhile


def review_work(opened: OpenPlan, review: Review) -> None:
    """Record a person's review of a stage or of the whole, or raise `UsageError` with why not."""
    state = opened.state
    if review.stage is None and review.finding is None and (state.edit or state.replan):
        due = (
            describe_edit(state.edit)
            if state.edit
            else f"the plan itself needs a review: {state.replan}."
        )
        raise UsageError(f"{due} To decide on the plan itself, add --cause 'what changed, and why'")
    if why := review_rules.objection(state, review):
        if review.stage is None and not review.finding and not state.all_done:
            why += "; to decide on the plan itself, add --cause 'why'"
        raise UsageError(why)
    opened.record(events.Reviewed(review=review))


def stage_accepted_with(state: PlanState, session: str) -> str | None:
    """Return the stage that waits for no other review than that of this session's items."""
    for stage in state.stages_with(StageStatus.AWAITING_REVIEW):
        last = state.last_try(stage.id)
        needs_more = stage.needs_review or state.blocking_findings(stage.id)
        if last is not None and last.session == session and not needs_more:
            return stage.id
    return None


def accept_plan(opened: OpenPlan, said: Deviation, accept_changes: bool) -> None:
    """Put `plan.toml` in force, and give every stage its retries again."""
    text = read_text(opened.folder)
    plan = parse_plan(text, opened.folder, opened.kinds)
    impact = _describe_impact(opened.state, plan)
    if accept_changes:
        impact.append("changed files are accepted as they are")
    deviation = _with_facts(said, "; ".join(impact) or "no stage changes", "accepted")
    protected = opened.locks().for_plan(plan, afresh=accept_changes)
    opened.record(
        events.Replanned(
            deviation=deviation,
            plan=plan,
            text=text,
            accept_changes=accept_changes,
            protected=protected,
            breaches={} if accept_changes else opened.locks().breaches(),
        )
    )


def reject_edit(opened: OpenPlan, said: Deviation) -> None:
    """Put the plan in force back into `plan.toml`, and keep the edit beside it."""
    state, folder = opened.state, opened.folder
    if state.edit is None:
        raise UsageError(
            "plan.toml is the reviewed plan, so there is no edit to reject. To give the plan up: "
            f"gungnir plan archive {state.id} --abandon"
        )
    if (edited := folder.read(PLAN_FILE, MAX_FILE_BYTES)) is not None:
        if len(edited) > MAX_FILE_BYTES:
            raise UsageError(f"{folder.prefix}{PLAN_FILE} is too large to keep; move it away first")
        folder.write(REJECTED_PLAN, edited)
    folder.write(PLAN_FILE, state.text.encode())
    opened.record(
        events.Replanned(deviation=_with_facts(said, describe_edit(state.edit), "rejected"))
    )
    opened.note_edit()  # A schema that the plan names may still differ.


def undo(opened: OpenPlan, stage_id: str | None, force: bool) -> Undone:
    """Take the files and the plan back to the start of that stage, or of the plan.

    What came after is to be done again.
    """
    span = spans.span_since(opened.state, stage_id, opened.home)
    tries = opened.state.tries_since(stage_id)
    doubtful = sorted({path for each in tries if each.work for path in each.work.doubtful})
    if doubtful and not force:
        raise EditedMeanwhile(doubtful, "written after a try was killed")
    undone = undo_span(span, force)
    if not opened.state.archived:
        opened.record(events.Undone(stage=stage_id, changed_files=bool(undone.files)))
    return undone


def redo(opened: OpenPlan, force: bool) -> Undone:
    """Take back the plan's latest undo."""
    state, name = opened.state, spans.span_name(opened.state)
    if state.before_undo is None and not state.archived:
        raise UsageError(
            f"no undo of {name} is the last thing that happened to it. "
            "For the files alone: gungnir undo --redo"
        )
    redone = Undone(name, [])
    if state.archived or state.undo_changed_files:
        redone = redo_in(opened.folder.workspace, opened.home, name, force)
    if not state.archived:
        opened.record(events.Redone())
    return redone


def archive(opened: OpenPlan, abandon: bool) -> None:
    """Close the plan for good. Unless it is abandoned, it must be proven."""
    state = opened.state
    if state.archived:
        return  # A kill may have cut the files short, and the caller writes them again.
    opened.require_begun()
    settled = state.proven and rules.replan_reason(state) is None
    if not abandon and not settled:
        raise UsageError(
            f"the plan is not ready to archive: {next_step(state).reason}. "
            "Finish it, or give it up with --abandon"
        )
    if not abandon and state.edit is not None:
        raise UsageError(
            f"{describe_edit(state.edit)} Accept or reject it first, with review --cause"
        )
    opened.record(events.Archived(abandoned=not state.proven))


def _with_facts(said: Deviation, impact: str, decision: str) -> Deviation:
    """Return a deviation with its facts, to which the person's own words are added."""
    return attrs.evolve(
        said,
        impact=": ".join(filter(None, [impact.rstrip("."), said.impact])),
        decision=": ".join(filter(None, [decision, said.decision])),
    )


def _describe_impact(state: PlanState, plan: Plan) -> list[str]:
    """Describe what this new plan changes, one stage or key at a time."""
    before, after = state.plan, {stage.id: stage for stage in plan.stages}

    def change(name: str) -> str:
        if name not in after or name not in state.progress:
            return "is added" if name in after else "is removed"
        is_kept = after[name].asks_no_more_than(before.stage(name))
        again = state.progress[name].passed and not is_kept
        return "changes, and must be done again" if again else "changes"

    stages = [f"stage {name} {change(name)}" for name in before.changed_stages(plan)]
    keys = [f"{key} changes" for key in before.changed_keys(plan)]
    checked = {key for stage in plan.stages for key in stage.check_keys}
    dropped = [
        f"what the check {check.name!r} counted at the start no longer holds"
        for check, _ in baselines.dropped_baselines(state, plan)
        if check_key(check) not in checked
    ]
    return stages + keys + dropped
