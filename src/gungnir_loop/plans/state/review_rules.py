"""What a person's review may say, and what follows from it. Pure."""

from attrs import evolve

from gungnir_loop.plans.state.plan_state import Finding, PlanState, Review, StageStatus

DESIGN_CLASSES = ("design-change", "design")
_UNCLASSIFIED = "unclassified"


def objection(state: PlanState, review: Review) -> str | None:
    """Return why this review cannot be given now, or None if it can."""
    stage = review.stage
    if stage is not None and stage not in state.progress:
        return f"there is no stage {stage!r}; use one of {', '.join(state.progress)}"
    if review.passed and (review.blockers or review.majors or review.category in DESIGN_CLASSES):
        return "a review with a blocker, a major or a design change cannot pass; use --result fail"
    if stage is not None and state.last_try(stage) is None:
        return f"stage {stage} has not run, so there is nothing to review"
    if review.closes_one_finding:
        names = [each.name for each in state.findings if each.open and each.review.stage == stage]
        if review.finding not in names:
            where = f"stage {stage}" if stage else "the whole plan (for a stage's, add --stage)"
            return f"{review.finding!r} is no open finding of {where}; open: {names or 'none'}"
    if review.passed:
        for name in [stage] if stage else state.progress:
            if not state.progress[name].passed or state.progress[name].broken:
                return f"the checks of stage {name} have not passed, and no review overrules that"
    if stage is None and review.passed and not review.finding and not state.all_done:
        waiting = state.stages_with(StageStatus.AWAITING_REVIEW)[0].id
        return f"stage {waiting} awaits its own review; add --stage {waiting}"
    return None


def after_review(state: PlanState, review: Review) -> PlanState:
    """Return the state after this review, or raise `ValueError` if it cannot be given."""
    if why := objection(state, review):
        raise ValueError(why)
    state = _with_triggers(state, review)
    state = evolve(state, reviews=(*state.reviews, review), findings=_findings(state, review))
    if review.closes_one_finding:
        return state
    if review.stage is None:
        return evolve(state, whole_reviewed=review.passed)
    progress = evolve(state.progress[review.stage], reviewed=review.passed)
    if not review.passed and progress.passed:
        progress = evolve(
            progress, passed=False, broken=False, next_try_is_free=False, setback=True
        )
    return evolve(state, progress={**state.progress, review.stage: progress})


def _findings(state: PlanState, review: Review) -> tuple[Finding, ...]:
    """Return the plan's findings, with those that this review closes or adds."""

    def is_closed(finding: Finding) -> bool:
        covered = review.passed if review.finding is None else finding.name == review.finding
        return covered and finding.review.stage == review.stage

    findings = [evolve(each, open=False) if is_closed(each) else each for each in state.findings]
    if not review.passed or review.minors:
        named = review.finding if not review.passed else None
        findings.append(Finding(name=named or _fresh_name(findings), review=review))
    return tuple(findings)


def _fresh_name(findings: list[Finding]) -> str:
    taken = {finding.name for finding in findings}
    return next(name for n in range(len(taken) + 1) if (name := f"F{n + 1}") not in taken)


def _serious_class(review: Review) -> str | None:
    return (review.category or _UNCLASSIFIED) if review.blockers or review.majors else None


def _with_triggers(state: PlanState, review: Review) -> PlanState:
    """Return the state with the replan that this review calls for, if it calls for one."""
    if review.closes_one_finding:
        return state  # It looked for nothing new.
    found = _serious_class(review)
    is_new = found is not None and found not in map(_serious_class, state.reviews)
    running = state.new_classes_running + 1 if is_new else 0
    replan = state.replan
    if review.category in DESIGN_CLASSES:
        replan = "a review found a design change"
    elif running >= 2:
        replan = f"two reviews running found a new class of blocker or major, the last {found!r}"
    return evolve(state, new_classes_running=running, replan=replan)
