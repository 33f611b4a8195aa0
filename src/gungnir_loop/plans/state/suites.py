"""What each `tests` check of a plan compares the work with. Pure.

A stage shows its witness against its own start, over all its tries; the plan's own check, against
the plan's start. From then on no witness is due: the tests that a stage left passing must still
pass as they were written, less those that a later stage was allowed to change.
"""

from collections.abc import Iterable, Mapping, Sequence

import attrs

from gungnir_loop.contract.model import TESTS, Check
from gungnir_loop.judge.proof.baseline import baseline_after
from gungnir_loop.judge.proof.terms import KEPT
from gungnir_loop.judge.proof.wording import ALTERED, GONE, RENAMED, as_pattern
from gungnir_loop.ledger.run_state import RunState
from gungnir_loop.plans.model.plan import Plan, Stage, check_key
from gungnir_loop.plans.state.plan_state import PlanState, Suite, Suites, TrySuites

OF_THE_PLAN = ""
"""This stands for the plan itself in the place of a stage's id."""


def with_suite(state: PlanState, stage: Stage, check: Check) -> Check:
    """Return a `tests` check with the baseline that it is compared with, if one was taken."""
    progress, settings = state.progress[stage.id], dict(check.settings)
    if progress.passed or progress.followed:
        suite = state.suites_passed.get(stage.id, {}).get(check_key(check))
        settings["expect"] = KEPT
    else:
        suite = state.suites_begun.get(_owner(state.plan, stage, check), {}).get(check_key(check))
    if suite is None:
        return attrs.evolve(check, settings=settings)
    for key, more in (("may_fail", suite.may_fail), ("may_change", suite.may_change)):
        settings[key] = list(_joined(settings.get(key, ()), more))
    return attrs.evolve(check, settings=settings, baseline=suite.baseline, since=suite.since)


def unmeasured(state: PlanState) -> list[Check]:
    """Return the `tests` checks that must be measured on the workspace as it is now."""
    return [check for _, check in _unmeasured_passes(state)] + _unmeasured_of_plan(state)


def measured(checks: Iterable[Check], snapshot: str | None) -> dict[str, Suite]:
    """Return, by key, the suites whose baselines were taken on that snapshot."""
    return {
        check_key(check): Suite(baseline=check.baseline, since=snapshot)
        for check in _tests(checks)
        if check.baseline is not None and snapshot is not None
    }


def after_measuring(state: PlanState, taken: Mapping[str, Suite]) -> PlanState:
    """Return the state with these suites, which were measured outside any try."""
    begun, passed = state.suites_begun, state.suites_passed
    for key in taken.keys() & map(check_key, _unmeasured_of_plan(state)):
        begun = _with_entry(begun, OF_THE_PLAN, key, taken[key])
    for stage, check in _unmeasured_passes(state):
        if (key := check_key(check)) in taken:
            passed = _with_entry(passed, stage.id, key, taken[key])
    return attrs.evolve(state, suites_begun=begun, suites_passed=passed)


def of_run(run: RunState, has_passed: bool) -> TrySuites:
    """Return the suites at the start and the end of a try's run."""
    checks = _tests(run.contract.checks) if run.contract else []
    rows = {verdict.name: verdict.tests for verdict in run.verdicts}
    begun, passed = {}, {}
    for check in checks:
        if check.baseline is None or run.lock is None or run.lock.snapshot is None:
            continue
        if check.since is None:
            begun[check.name] = Suite(baseline=check.baseline, since=run.lock.snapshot)
        if has_passed and run.work.snapshot is not None:
            notes = ALTERED, GONE, RENAMED
            let_go = [as_pattern(row.id) for row in rows[check.name] if row.note in notes]
            passed[check.name] = Suite(
                baseline=baseline_after(check.baseline, rows[check.name], check.settings[TESTS]),
                since=run.work.snapshot,
                may_fail=tuple(check.settings.get("may_fail", ())),
                may_change=(*check.settings.get("may_change", ()), *let_go),
            )
    return TrySuites(begun, passed)


def after_try(state: PlanState, stage: Stage, of_try: TrySuites) -> PlanState:
    """Return the state with the suites of a try's start and end.

    `state` does not know yet whether the stage has passed.
    """
    starts, ends = of_try
    begun, passed = state.suites_begun, state.suites_passed
    checks = _tests(stage.contract.checks)
    for check in checks:
        if check.name in starts and not state.progress[stage.id].followed:
            owner = _owner(state.plan, stage, check)
            begun = _with_entry(begun, owner, check_key(check), starts[check.name])
    for check in (each for each in checks if each.name in ends):
        key, end = check_key(check), ends[check.name]
        since = with_suite(state, stage, check).since or starts[check.name].since
        owners = stage.id, _owner(state.plan, stage, check)
        begun = {
            name: {
                each: suite if name in owners else _with_excuses_of(suite, end)
                for each, suite in own.items()
            }
            for name, own in begun.items()
        }
        # A pass stands for an earlier one only if no work came between that and this comparison.
        passed = {
            name: {
                each: end if (each, suite.since) == (key, since) else _with_excuses_of(suite, end)
                for each, suite in own.items()
            }
            for name, own in passed.items()
        }
        passed = _with_entry(passed, stage.id, key, end)
    return attrs.evolve(state, suites_begun=begun, suites_passed=passed)


def after_replan(state: PlanState, plan: Plan) -> PlanState:
    """Return the state with the starting suites that hold under a new plan.

    Unfinished work keeps its start, also in another stage. Finished work is no new witness.
    """
    stages = {stage.id: stage for stage in plan.stages}
    begun: Suites = {OF_THE_PLAN: state.suites_begun.get(OF_THE_PLAN, {})}
    for old in state.plan.stages:
        own, new = state.suites_begun.get(old.id, {}), stages.get(old.id)
        if state.progress[old.id].passed:
            same_task = new is not None and new.has_the_task_of(old)
            begun = {**begun, old.id: own} if same_task else begun
            continue
        untried = [each for each in plan.stages if state.last_try(each.id) is None]
        for key, suite in own.items():
            heirs = (each for each in (new, *untried) if each and key in each.check_keys)
            if heir := next(heirs, None):
                begun = _with_entry(begun, heir.id, key, suite)
    return attrs.evolve(state, suites_begun=begun)


def _owner(plan: Plan, stage: Stage, check: Check) -> str:
    """Return the id of the stage that owns a check, or `OF_THE_PLAN`.

    The plan's own checks come after those of its last stage.
    """
    of_the_plan = _tests(stage.contract.checks)[::-1][: len(_tests(plan.checks))]
    return OF_THE_PLAN if stage.id == plan.stages[-1].id and check in of_the_plan else stage.id


def _unmeasured_of_plan(state: PlanState) -> list[Check]:
    known = state.suites_begun.get(OF_THE_PLAN, {})
    return [check for check in _tests(state.plan.checks) if check_key(check) not in known]


def _unmeasured_passes(state: PlanState) -> list[tuple[Stage, Check]]:
    """Return the `tests` checks of passed stages that have no suite.

    They lose it after an undo, or once a person has accepted the workspace as it is.
    """
    return [
        (stage, check)
        for stage in state.plan.stages
        if state.progress[stage.id].passed or state.progress[stage.id].followed
        for check in _tests(state.checks_to_rerun(stage))
        if check_key(check) not in state.suites_passed.get(stage.id, {})
    ]


def _with_excuses_of(suite: Suite, later: Suite) -> Suite:
    """Return a suite that also excuses what the later one does."""
    return attrs.evolve(
        suite,
        may_fail=_joined(suite.may_fail, later.may_fail),
        may_change=_joined(suite.may_change, later.may_change),
    )


def _joined(patterns: Sequence[str], more: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*patterns, *more]))


def _with_entry(suites: Suites, owner: str, key: str, suite: Suite) -> Suites:
    own: Mapping[str, Suite] = {**suites.get(owner, {}), key: suite}
    return {**suites, owner: own}


def _tests(checks: Iterable[Check]) -> list[Check]:
    return [check for check in checks if check.kind == TESTS]
