"""Which baseline, such as a count of tests, each check of a plan is held to. Pure.

Those of `tests` checks go with a snapshot, and have their rules in `suites.py`.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import attrs

from gungnir_loop.checks import CheckKind, Settings
from gungnir_loop.contract.model import TESTS, Check
from gungnir_loop.judge.kinds.command import LEAST_TESTS, takes_baseline
from gungnir_loop.plans.model.plan import Plan, Stage, check_key
from gungnir_loop.plans.state import suites
from gungnir_loop.plans.state.plan_state import PlanState


def with_baseline(state: PlanState, stage: Stage, check: Check) -> Check:
    """Return a stage's check with the baseline that it is held to."""
    if check.kind == TESTS:
        return suites.with_suite(state, stage, check)
    key = check_key(check)
    held = _baseline_of(state, stage, key)
    if held and LEAST_TESTS in held and key not in state.baselines.get(stage.id, {}):
        # The suite may have grown since, so the stage counts it again, with this as a floor.
        return attrs.evolve(check, settings={**check.settings, **held})
    return attrs.evolve(check, baseline=held)


def from_checks(checks: Iterable[Check]) -> dict[str, Settings]:
    """Return, by key, the baselines that these checks have, except those of suites."""
    return {
        check_key(check): check.baseline
        for check in checks
        if check.baseline is not None and check.kind != TESTS
    }


def unmeasured(state: PlanState, stage: Stage, kinds: Sequence[CheckKind]) -> list[Check]:
    """Return other stages' checks whose baselines must be taken before `stage` spoils them."""
    plan = state.plan
    known = {*state.carried, *state.baselines.get(plan.stages[-1].id, {}), *stage.check_keys}
    wanted = [check for check in plan.checks if check_key(check) not in known]
    wanted += [check for _, check in _unmeasured_of_finished_stages(state)]
    return [check for check in wanted if takes_baseline(check, kinds) and check.kind != TESTS]


def after_measuring(state: PlanState, measured: Mapping[str, Settings]) -> PlanState:
    """Return the state with these baselines, which were taken outside any try."""
    own = {name: dict(each) for name, each in state.baselines.items()}
    for stage, check in _unmeasured_of_finished_stages(state):
        if (key := check_key(check)) in measured:
            own.setdefault(stage.id, {})[key] = measured[key]
    waiting = {key: measured[key] for key in map(check_key, state.plan.checks) if key in measured}
    return attrs.evolve(state, baselines=own, carried={**waiting, **state.carried})


def after_passing(state: PlanState, stage: Stage) -> PlanState:
    """Return the state in which the baselines that a stage met are its own, for the final gate."""
    met = {
        key: held
        for key in stage.check_keys
        if (held := _baseline_of(state, stage, key)) is not None
    }
    carried = {key: each for key, each in state.carried.items() if key not in stage.check_keys}
    return attrs.evolve(state, baselines={**state.baselines, stage.id: met}, carried=carried)


def after_replan(state: PlanState, plan: Plan) -> PlanState:
    """Return the state that carries on the baselines of the checks that leave their stage."""
    carried = dict(state.carried)
    for check, baseline in dropped_baselines(state, plan):
        carried[check_key(check)] = _stricter(carried.get(check_key(check)), baseline)
    return attrs.evolve(state, carried=carried)


def dropped_baselines(state: PlanState, plan: Plan) -> Iterator[tuple[Check, Settings]]:
    """Yield each check that `plan` takes from its stage, with the baseline that it was held to."""
    staying = {stage.id: stage.check_keys for stage in plan.stages}
    for stage in state.plan.stages:
        for check in stage.contract.checks:
            baseline = _baseline_of(state, stage, check_key(check))
            if baseline and check_key(check) not in staying.get(stage.id, ()):
                yield check, baseline


def _baseline_of(state: PlanState, stage: Stage, key: str) -> Settings | None:
    own, carried = state.baselines.get(stage.id, {}).get(key), state.carried.get(key)
    return _stricter(own, carried) if carried else own


def _stricter(first: Settings | None, second: Settings) -> Settings:
    """Return the baseline that counts more tests.

    Other baselines cannot be compared, so the first stands.
    """
    return second if not first or second.get(LEAST_TESTS, 0) > first.get(LEAST_TESTS, 0) else first


def _unmeasured_of_finished_stages(state: PlanState) -> Iterator[tuple[Stage, Check]]:
    """Yield the checks of finished stages that have no baseline.

    They lost it when a person accepted the workspace as it is.
    """
    for stage in state.plan.stages:
        for check in state.checks_to_rerun(stage) if state.progress[stage.id].passed else ():
            if check_key(check) not in state.baselines.get(stage.id, {}):
                yield stage, check
