"""Where a plan stands, why it stopped, what is at risk and what to do next. Pure."""

from collections.abc import Iterator

import attrs

from gungnir_loop.checks import Status
from gungnir_loop.contract.model import TESTS
from gungnir_loop.judge.outcome import describe_verdicts
from gungnir_loop.plans.model.plan import Stage
from gungnir_loop.plans.state import rules
from gungnir_loop.plans.state.plan_state import Edit, Finding, PlanState, StageStatus, TryResult
from gungnir_loop.results import StopCondition
from gungnir_loop.text import counted


@attrs.frozen
class NextStep:
    """Where a plan stands, and what is to be done about it."""

    phase: str
    stop_condition: StopCondition
    reason: str
    action: str
    command: tuple[str, ...] = ()
    stage: Stage | None = None
    """The stage that a model is to work on now."""


def command(state: PlanState, verb: str, *arguments: str) -> tuple[str, ...]:
    """Return the words of a `gungnir plan` command for this plan."""
    return ("gungnir", "plan", verb, state.id, *arguments)


def next_step(state: PlanState) -> NextStep:
    """Work out where the plan stands and what comes next."""
    blocked = StopCondition.BLOCKED
    if state.archived:
        ending = "proven" if state.proven else "abandoned"
        condition = StopCondition.PASS if state.proven else StopCondition.ABORT
        return NextStep("archived", condition, f"the plan was {ending}", "Nothing is left to do.")
    if current := state.open_try:
        return NextStep(
            "running",
            blocked,
            f"stage {current.stage} is at try {current.number}",
            "Let the run work. If it was killed, start it again.",
            command(state, "run"),
            state.plan.stage(current.stage),
        )
    if reason := rules.replan_reason(state):
        action = "Edit plan.toml if the plan must change, then accept it as it stands."
        return _plan_review_step(state, StopCondition.REPLAN, reason, action)
    if stage := rules.next_stage(state):
        return _stage_step(state, stage)
    for stage in state.stages_with(StageStatus.AWAITING_REVIEW):
        return NextStep(
            "awaiting-review",
            blocked,
            f"stage {stage.id} passed its checks and awaits a review ({stage.exit_gate})",
            f"Have {stage.owner} review stage {stage.id}, with the result pass or fail.",
            command(state, "review", "--stage", stage.id, "--result", "pass"),
        )
    if (findings := state.blocking_findings(None)) and state.reviews[-1].stage is None:
        # The command must not be the pass: one that is pasted unread would waive the findings.
        return NextStep(
            "needs-fix",
            blocked,
            f"the plan failed its review: {', '.join(each.name for each in findings)}",
            "Send back the stage that is to mend it; or mend it yourself, and review the whole "
            "again with --result pass.",
            command(state, "review", "--stage", state.plan.stages[-1].id, "--result", "fail"),
        )
    if state.awaits_whole_review:
        return NextStep(
            "awaiting-review",
            blocked,
            "every stage is done, and the plan needs a review of the whole",
            f"Have {state.plan.owner} review all the work, with the result pass or fail.",
            command(state, "review", "--result", "pass"),
        )
    if state.proven:
        reason = f"{counted(len(state.plan.stages), 'stage')} passed the final gate"
        if state.edit is not None:  # It must be settled before the plan is archived.
            settle = _plan_review_step(state, StopCondition.PASS, reason, "")
            return attrs.evolve(settle, phase="proven")
        archive = command(state, "archive")
        return NextStep("proven", StopCondition.PASS, reason, "Archive the plan.", archive)
    verify = command(state, "verify")
    if state.final_gate is None:
        return NextStep("ready", blocked, "every stage is done", "Run the final gate.", verify)
    if state.final_gate.altered is not None:
        # The command is not the review: one that is pasted unread must accept nothing.
        reason = f"protected files differ: {state.final_gate.altered}"
        action = (
            f"Restore them, or declare the change yours with {_accept_command(state)}; then verify."
        )
        return NextStep("needs-fix", blocked, reason, action, verify)
    reason = "the final gate lacks evidence: " + "; ".join(state.final_gate.open_items)
    action = "Let those checks run, then verify."
    if _has_altered_tests(state):
        action = f"Restore those tests, or accept them with {_accept_command(state)}; then verify."
    return NextStep("needs-fix", blocked, reason, action, verify)


def _has_altered_tests(state: PlanState) -> bool:
    evidence = (verdict for progress in state.progress.values() for verdict in progress.evidence)
    return any(verdict.kind == TESTS and verdict.status is Status.OPEN for verdict in evidence)


def _accept_command(state: PlanState) -> str:
    """Return the command that accepts changed files as they are."""
    return f"`{' '.join(command(state, 'review'))} --result pass --cause TEXT --accept-changes`"


def _plan_review_step(state: PlanState, stop: StopCondition, reason: str, action: str) -> NextStep:
    """Return the step in which a person decides on the plan itself.

    A command that is pasted unread must never accept what a model may have written.
    """
    result = "pass"
    if state.edit is not None and (state.edit.during or state.edit.fault):
        result = "fail"
        action = "Restore the reviewed plan.toml; or, if the edit is yours, give --result pass."
    elif state.edit is not None:
        action = "Accept the edit of plan.toml; or restore the reviewed one with --result fail."
    review = command(state, "review", "--result", result, "--cause", "what happened, and why")
    return NextStep(stop.value, stop, reason, action, review)


def _stage_step(state: PlanState, stage: Stage) -> NextStep:
    """Return the step for a stage that is to be worked on next."""

    def work(phase: str, reason: str, action: str, stop: str = "blocked") -> NextStep:
        return NextStep(phase, StopCondition(stop), reason, action, command(state, "run"), stage)

    progress, name = state.progress[stage.id], f"stage {stage.id}"
    if limit := rules.spent_limit(state, stage):
        action = "Split the stage or raise its limit in plan.toml, then accept that edit."
        reason = f"{name} has used its limit of {limit}"
        return _plan_review_step(state, StopCondition.SPLIT, reason, action)
    if state.trouble is not None:
        return work("error", state.trouble, "Mend that, then go on.", "abort")
    if progress.broken:
        reason = f"{name} passed, and fails now: {_describe_failures(state, stage)}"
        action = "Have the stage mend it; or mend it yourself, and verify the plan."
        return work("needs-fix", reason, action)
    last = state.last_try(stage.id)
    if last is None or last.result is TryResult.PASSED:
        if findings := state.blocking_findings(stage.id):
            reason = f"{name} failed its review: {', '.join(each.name for each in findings)}"
            return work("needs-fix", reason, "Have the stage mend what the review found.")
        return work("ready", f"{name} is next", "Run it.")
    reason = f"try {last.number} of {name} ended: {last.reason}"
    if last.result is TryResult.BLOCKED and progress.blocks >= rules.BLOCKS_BEFORE_SPLIT:
        advice = f"It was blocked {progress.blocks} times: split it in plan.toml, or try once more."
        return work("split", reason, advice, "split")
    if last.result is TryResult.BLOCKED:
        action = "Clear what is in the way, then go on."
        if any(
            v.kind in ("protect", "scope") and v.status is not Status.PASS for v in last.verdicts
        ):
            action += (
                " If those files are yours, or a check's output that you now list in .gitignore,"
                f" first declare that with {_accept_command(state)}."
            )
        return work("blocked", reason, action)
    if last.result is TryResult.ERROR:
        return work("error", reason, "Mend that, then go on.", "abort")
    if last.result is TryResult.INTERRUPTED:
        return work("interrupted", reason, "Go on.", "abort")
    return work("ready", reason, "Try it again.")


def _describe_failures(state: PlanState, stage: Stage) -> str:
    """Describe a stage's checks that failed or could not run."""
    evidence = state.progress[stage.id].evidence
    return describe_verdicts(
        [each for each in evidence if each.status in (Status.FAIL, Status.INCONCLUSIVE)]
    )


def risks(state: PlanState) -> Iterator[str]:
    """Yield a line for everything that is not settled."""
    if reason := rules.replan_reason(state):
        yield f"the plan itself needs a review: {reason}"
    if state.edit is not None:
        yield describe_edit(state.edit)
    yield from (describe_finding(finding) for finding in state.findings if finding.open)
    for stage in state.plan.stages:
        progress = state.progress[stage.id]
        if failing := _describe_failures(state, stage):
            yield f"stage {stage.id} does not pass: {failing}"
        if not progress.reviewed:
            for verdict in progress.evidence:
                if verdict.status is Status.OPEN:
                    subject = verdict.question or verdict.name
                    yield f"stage {stage.id} leaves to a person: {subject}"
        if progress.passed:
            continue
        tries = (each for each in state.tries_of(stage.id) if not each.undone)
        if any(each.result is TryResult.INTERRUPTED for each in tries):
            yield f"stage {stage.id} was cut off, so its files may hold half-done work"
        if progress.retries:
            yield f"stage {stage.id} has used {progress.retries} of {state.plan.retries} retries"
        if progress.blocks:
            yield f"stage {stage.id} was blocked {counted(progress.blocks, 'time')}"


def describe_edit(edit: Edit) -> str:
    changes = [f"stage {name}" for name in edit.stages] + list(edit.keys)
    what = "it is faulty" if edit.fault else ", ".join(changes)
    when = f" The edit came while stage {edit.during} was open." if edit.during else ""
    return f"plan.toml differs from the reviewed plan ({what}), which stays in force.{when}"


def describe_finding(finding: Finding) -> str:
    """Describe a review's finding: its name, stage, counts by severity, class and note."""
    review = finding.review
    counts = {"blocker": review.blockers, "major": review.majors, "minor": review.minors}
    facts = [counted(number, noun) for noun, number in counts.items() if number]
    facts += [f"class {review.category}"] if review.category else []
    where = f"stage {review.stage}" if review.stage else "the whole plan"
    details = f" ({', '.join(facts)})" if facts else ""
    if review.note:
        details += f": {review.note}"
    return f"finding {finding.name} on {where}{details}"
