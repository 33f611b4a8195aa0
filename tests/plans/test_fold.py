import contextlib
import re
from pathlib import Path
from typing import get_args

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.plans import KINDS, research, settlement, stage

from gungnir_loop import plans
from gungnir_loop.ledger.events import Warned
from gungnir_loop.ledger.store import Ledger, Rejected
from gungnir_loop.ledger.stream import encode, name_of
from gungnir_loop.plans.model.folder import Folder
from gungnir_loop.plans.model.plan_file import parse_plan
from gungnir_loop.plans.pages import documents
from gungnir_loop.plans.state import events, final_gate
from gungnir_loop.plans.state.fold import fold
from gungnir_loop.plans.state.next_step import next_step
from gungnir_loop.plans.state.plan_state import Deviation, PlanState, Review, StageLock, TryResult
from gungnir_loop.results import Verdict

pytestmark = pytest.mark.tier("quick")

TEXT = f'version = 2\ngoal = "g"\n{research("a")}{stage("b")}'
PLAN = parse_plan(TEXT, Folder(Path("/nowhere"), "p"), KINDS)
LOCK = events.Locked("p", "/w", PLAN, TEXT, StageLock())
SESSION = events.TrySession("s")
EXPLAINED = Deviation(accepted=True, reviewer="r", cause="c", impact="i", decision="d")
REPLAN = events.Replanned(EXPLAINED, PLAN, TEXT, StageLock())


def begun(name):
    return events.TryBegun(name, {name: StageLock()})


def tried(name, result, status=None):
    status = status or ("pass" if result == "passed" else "fail")
    return [begun(name), SESSION, settlement(PLAN.stage(name), result, status)]


def reviewed(name, passed, **more):
    return events.Reviewed(Review(stage=name, passed=passed, reviewer="r", **more))


def verified(state, status):
    stages = final_gate.stages_to_check(state, None)
    checks = final_gate.contract(state, stages).checks
    verdicts = tuple(Verdict(name=check.name, kind="file", status=status) for check in checks)
    return events.Verified(*final_gate.judge(state, stages, verdicts, whole=True))


def folded(history):
    state = PlanState()
    for event in history:
        state = fold(state, encode(event))
    return state


ALL_DONE = [LOCK, *tried("a", "passed"), reviewed("a", True), *tried("b", "passed")]
PASSING = verified(folded(ALL_DONE), "pass")
ALTERED = attrs.evolve(PASSING.gate, altered="tests/a was changed")


@pytest.mark.parametrize(
    ("history", "why"),
    [
        ([begun("a")], "no plan is locked"),
        ([LOCK, Warned("a run's event")], "its type is unknown"),
        ([LOCK, begun("b")], "not the next"),
        ([LOCK, begun("a"), begun("a")], "out of turn"),
        ([LOCK, SESSION], "out of turn"),
        ([LOCK, begun("a"), SESSION, SESSION], "has its session"),
        ([LOCK, *tried("a", "passed")[::2]], "had no session"),
        ([LOCK, *tried("a", "passed", "inconclusive")], "a check has no pass"),
        ([LOCK, *tried("a", "failed"), LOCK], "takes a review"),
        ([LOCK, *tried("a", "failed"), reviewed("a", True)], "no review overrules"),
        ([LOCK, *tried("a", "silent"), begun("a")], "needs a replan"),
        ([LOCK, *tried("a", "passed"), begun("b")], "not the next"),
        ([*ALL_DONE, begun("b")], "not the next"),
        ([*ALL_DONE[:-3], PASSING], "does not apply yet"),
        (
            [*ALL_DONE, PASSING._replace(verdicts={})],
            "lacks the evidence",
        ),
        ([*ALL_DONE, PASSING._replace(gate=ALTERED)], "files differ"),
        ([*ALL_DONE, events.Archived(abandoned=False)], "not proven"),
        ([LOCK, events.Archived(abandoned=True), begun("a")], "is archived"),
    ],
)
def test_the_fold_rejects_the_last_of_these_events(history, why):
    state = folded(history[:-1])
    with pytest.raises(Rejected, match=why):
        fold(state, encode(history[-1]))


MOVES = [
    *(tried(name, result) for name in "ab" for result in [*TryResult, "passed", "passed"]),
    *([reviewed(name, passed)] for name in ("a", "b", None) for passed in (True, False)),
    [reviewed("a", True, finding="F1")],
    [REPLAN],
    "pass",
    "fail",
    "inconclusive",
]


@settings(max_examples=60)
@given(st.integers(1, len(ALL_DONE)), st.lists(st.sampled_from(MOVES), max_size=40))
def test_no_history_proves_a_plan_without_evidence_or_leaves_it_with_no_way_on(start, moves):
    state = folded(ALL_DONE[:start] if start in (1, 4, 5, 8) else ALL_DONE)
    for move in moves:
        with contextlib.suppress(Rejected):
            for event in [verified(state, move)] if isinstance(move, str) else move:
                state = fold(state, encode(event))
        now = next_step(state)
        assert now.command
        assert "## Next action" in documents.resume_prompt(state)
        if now.stage is not None:
            fold(state, encode(begun(now.stage.id)))
        if state.proven:
            assert all(v.status == "pass" for p in state.progress.values() for v in p.evidence)
            assert state.progress["a"].reviewed
            assert not any(finding.blocks for finding in state.findings)


def test_only_accept_changes_lets_go_of_the_lock(project):
    project.plan(stage("a")).recorded("failed").review(None, "pass", "--cause", "Once more")
    assert "a" in project.state.locks
    project.review(None, "pass", "--cause", "I mended a test", "--accept-changes")
    assert project.state.locks == {}


def test_a_plan_is_found_by_its_workspace_and_id(project, host):
    project.plan(stage("a"), stage("b")).recorded("failed", "passed")
    with Ledger(host.home) as ledger:
        state = plans.load(ledger, project.root, "move")
        assert plans.load(ledger, host.root, "move") is None
        assert plans.load_all(ledger) == [state]
    assert (state.status("a"), state.sessions("a")) == ("done", ["session-1", "session-2"])


def test_the_docs_list_every_event():
    page = (Path(__file__).parents[2] / "docs/internals/plans.md").read_text(encoding="utf-8")
    assert set(re.findall(r"gungnir/plan-[\w-]+", page)) == set(
        map(name_of, get_args(events.PlanEvent))
    )
