"""The review gates and the replan triggers, on recorded tries."""

import pytest
from support.plans import research, stage

from gungnir_loop.plans.model.plan_file import LIFECYCLE_KEYS

pytestmark = pytest.mark.tier("quick")

LIFECYCLE = "[lifecycle]\n" + "".join(f'{key} = ["{key} one"]\n' for key in LIFECYCLE_KEYS)


def phase(project):
    return project.json("status")["state"]


@pytest.mark.parametrize(
    ("lines", "gate"),
    [
        (['kind = "decision"'], "owner-decision"),
        (['kind = "research"'], "evidence-reviewed"),
        (['kind = "prototype"', 'prototype_evidence = "trial.md"'], "prototype-reviewed"),
    ],
)
def test_a_stage_that_may_not_implement_waits_for_its_review(project, lines, gate):
    project.plan(stage("first", *lines), stage("port")).recorded("passed")
    assert f"awaits a review ({gate})" in project.do("run", exits=3).stdout
    project.review("first", "pass")
    assert project.json("status")["reason"] == "stage port is next"


def test_an_implementation_needs_no_review_and_a_free_stage_does_not_wait_for_one(project):
    project.plan(research("survey"), stage("tidy", "needs = []")).recorded("passed", "passed")
    assert project.statuses() == {"survey": "awaiting-review", "tidy": "done"}


def test_a_review_cannot_overrule_a_check(project):
    project.plan(research("survey"))
    project.recorded()
    assert "has not run" in project.review("survey", "pass", exits=2).stderr
    project.recorded("failed")
    assert "no review overrules" in project.review("survey", "pass", exits=2).stderr
    assert "no review overrules" in project.review(None, "pass", exits=2).stderr
    project.recorded("passed").rechecked(survey="fail")
    assert "no review overrules" in project.review("survey", "pass", exits=2).stderr
    project.rechecked()
    project.review("survey", "pass")


@pytest.mark.parametrize("variable", ["DSH_SHELL", "DSH_SESSION_ID"])
def test_an_agents_shell_can_neither_review_nor_archive(project, host, variable):
    project.plan(research("survey")).recorded("passed")
    host.env[variable] = "1"
    assert "agent's shell" in project.review("survey", "pass", exits=2).stderr
    assert "agent's shell" in project.do("archive", "--abandon", exits=2).stderr
    assert project.statuses() == {"survey": "awaiting-review"}


@pytest.mark.parametrize(
    ("name", "arguments", "refusal"),
    [
        ("survey", ["--blockers", "1"], "cannot pass"),
        ("survey", ["--majors", "1"], "cannot pass"),
        ("survey", ["--class", "design-change"], "cannot pass"),
        ("survey", ["--finding", "F9"], "no open finding"),
        ("survey", ["--finding", ""], "need a name"),
        ("survey", ["--cause", "why"], "review work apart"),
        ("survey", ["--accept-changes"], "need --cause"),
        ("surveys", [], "there is no stage"),
        (None, [], "add --stage survey"),
    ],
)
def test_a_pass_that_makes_no_sense_is_refused_and_not_recorded(project, name, arguments, refusal):
    project.plan(research("survey")).recorded("passed")
    assert refusal in project.review(name, "pass", *arguments, exits=2).stderr
    assert project.state.reviews == ()


def test_a_review_of_one_finding_closes_only_that_finding(project):
    project.plan(research("survey"), stage("port")).recorded("passed")
    project.review("survey", "fail", "--finding", "i2c", "--note", "The i2c bus is left out")
    project.review("survey", "fail", "--finding", "spi")
    assert "The i2c bus is left out" in project.read("resume-prompt.md")
    assert project.statuses()["survey"] == "needs-fix"
    project.recorded("passed").review("survey", "pass", "--finding", "i2c")
    assert project.json("status")["risks"] == ["finding spi on stage survey"]
    project.review("survey", "pass", "--finding", "spi")
    assert project.statuses()["survey"] == "awaiting-review"
    project.review("survey", "pass")
    assert project.statuses()["survey"] == "done"


def test_an_implementation_that_failed_a_review_waits_until_its_finding_is_closed(project):
    project.plan(stage("port")).recorded("passed").rechecked()
    project.review("port", "fail")
    assert project.recorded("passed").statuses() == {"port": "awaiting-review"}
    project.review("port", "pass", "--finding", "F1")
    assert project.json("status")["next_command"] == "gungnir plan verify move"


def test_a_lifecycle_needs_a_whole_review_and_new_work_voids_it(project):
    project.plan(stage("port"), LIFECYCLE).recorded("passed")
    assert "invariants one" in project.read("resume-prompt.md")
    assert project.rechecked().result == "not_applicable"
    project.review(None, "fail", "--finding", "race")
    project.review(None, "pass", "--finding", "race")
    project.review("port", "pass")
    assert project.json("run", exits=3)["next_command"] == "gungnir plan review move --result pass"
    project.review(None, "pass")
    assert project.rechecked(port="fail").result == "needs-fix"
    assert phase(project.recorded("passed")) == "awaiting-review"
    project.review(None, "pass")
    assert project.rechecked().result == "pass"
    assert project.json("run")["outcome"] == "proven"


def test_a_lifecycle_is_frozen(project):
    project.plan(stage("port"), LIFECYCLE).recorded("interrupted").edit("states one", "other")
    assert "lifecycle is frozen" in project.json("run", exits=3)["reason"]


def test_two_retries_are_the_budget_and_kills_errors_and_blocks_spend_none(project):
    project.plan(research("survey"))
    project.recorded("failed", "interrupted", "error", "blocked", "passed")
    project.review("survey", "fail")
    assert phase(project) == "needs-fix"
    assert phase(project.recorded("failed")) == "replan"
    assert "retry budget of 2" in project.do("run", exits=3).stdout
    project.review(None, "pass", "--cause", "The board is back")
    assert phase(project.recorded("failed", "failed")) == "ready"


@pytest.mark.parametrize("name", ["design-change", "Design change", "design"])
def test_a_review_that_finds_a_design_change_calls_for_a_replan(project, name):
    project.plan(research("survey")).recorded("passed").review("survey", "fail", "--class", name)
    assert project.json("run", exits=3)["reason"] == "a review found a design change"
    assert "add --cause" in project.review(None, "pass", exits=2).stderr


@pytest.mark.parametrize(
    ("reviews", "replan"),
    [
        (["blockers race", "majors leak"], True),
        (["blockers race", "majors race"], False),
        (["blockers race", "minors leak"], False),
        (["blockers race", "majors race", "majors leak"], False),
        (["majors race", "majors race", "majors leak", "majors hang"], True),
    ],
)
def test_two_reviews_running_with_a_new_serious_class_call_for_a_replan(project, reviews, replan):
    project.plan("retries = 9", research("survey"))
    for weight, name in map(str.split, reviews):
        project.recorded("passed").review("survey", "fail", f"--{weight}", "1", "--class", name)
    assert phase(project) == ("replan" if replan else "needs-fix")


def test_an_edit_waits_for_a_review_and_over_thirty_percent_stops_the_plan(project):
    project.plan(*(stage(f"s{number}") for number in range(10))).recorded("passed", "passed")
    for number in (1, 2, 3):
        project.edit(f"notes/s{number}", "other")
    assert phase(project) == "ready"
    project.review("s1", "pass")
    assert "notes/s2 exists" in project.read("resume-prompt.md")
    assert "the unreviewed edit" in project.read("attestation.json")
    project.edit('id = "s0"', 'id = "s0"\nlimits = {steps = 9}')
    assert project.json("run", exits=3)["reason"].startswith("over 30% of the stages differ")

    project.review(None, "pass", "--cause", "New paths", "--impact", "a day", "--decision", "go on")
    assert "other exists" in project.read("resume-prompt.md")
    assert [*project.statuses().values()][:3] == ["done", "unfinished", "pending"]
    (deviation,) = project.json("status")["deviations"]
    assert (deviation["cause"], deviation["decision"]) == ("New paths", "accepted: go on")
    assert "stage s1 changes, and must be done again" in deviation["impact"]
    assert deviation["impact"].endswith(": a day")
    assert "Cause: New paths." in project.read("risk-ledger.md")


def test_a_lost_or_faulty_plan_file_stops_the_plan_and_can_be_restored(project):
    text = project.plan(stage("port")).recorded("failed").read("plan.toml")
    assert "no edit to reject" in project.review(None, "fail", "--cause", "x", exits=2).stderr
    project.edit("version = 2", "version = 3")
    assert "version" in project.review(None, "pass", "--cause", "x", exits=2).stderr
    (project.folder / "plan.toml").unlink()
    assert project.json("run", exits=3)["stop_condition"] == "replan"
    assert "has run here before" in project.do("propose", exits=2).stderr
    project.review(None, "fail", "--cause", "Deleted by mistake")
    assert (project.read("plan.toml"), phase(project)) == (text, "ready")


@pytest.mark.parametrize("status", [None, "inconclusive"])
def test_a_claim_with_no_evidence_needs_a_fix_but_is_not_sent_back_to_the_model(project, status):
    project.plan(stage("one"), stage("two")).recorded("passed", "passed")
    gate = project.rechecked(two=status)
    assert (gate.result, gate.stages["two"]) == ("needs-fix", "needs-fix")
    assert gate.open_items[0].startswith("two: notes/two")
    assert (phase(project), project.statuses()["two"]) == ("needs-fix", "done")


def test_a_gate_that_does_not_apply_overwrites_no_evidence(project):
    project.plan(stage("one"), stage("two")).recorded("passed", "failed")
    before = project.state.progress["two"].evidence
    assert project.rechecked().stages["two"] == "not_applicable"
    assert (project.state.progress["two"].evidence, project.state.final_gate) == (before, None)
