"""`tests` checks in stages, with the real unittest."""

import sys

import pytest
from support.plans import ACCEPT, ONE_CLAIM, failures, stage

import gungnir_loop
from gungnir_loop.testing import bash, say

pytestmark = pytest.mark.tier("default")

TESTS = f'name = "suite"\ntests = "{sys.executable} -B -m unittest"'
PLAIN = 'run = "true"'


def sets(name, value):
    return f"echo '{name} = {value}' >> app.py"


def expects(name, value):
    lines = ["import unittest, app", "class T(unittest.TestCase):"]
    lines += [f"    def test_{name}(self): self.assertEqual(app.{name}, {value})"]
    return "printf '%s\\n' " + " ".join(f"'{line}'" for line in lines) + f" > test_{name}.py"


def fixes(name, value=1):
    return f"{sets(name, value)}; {expects(name, value)}"


@pytest.fixture
def project(project, host):
    host.run(["sh", "-c", f"{sets('a', 0)}; {sets('b', 0)}; {fixes('old')}"])
    return project


def test_each_stage_shows_its_own_witness_and_the_final_gate_asks_for_none(project, host, model):
    host.env["DSH_PERMISSION_MODE"] = "workspace-write"
    project.plan(stage("a", check=TESTS), stage("b", check=TESTS))
    model.script(bash(fixes("a")), say("Done."), say("Done."), bash(fixes("b")), say("Done."))

    ran = project.do("run")

    assert "no file changed" in model.requests[3].news
    witnesses = [each.verdicts[0].summary for each in project.state.tries]
    assert "test_a failed on the old code" in witnesses[0]
    assert "test_b failed on the old code" in witnesses[1]
    assert ran.stderr.partition("checks of a, b")[2].count("checking") == 1
    assert [each["summary"] for each in project.json("status")["checks"]] == [
        "3 tests still pass"
    ] * 2


@pytest.mark.tier("all")
def test_a_later_try_keeps_the_witness_and_the_old_tests_of_the_stages_start(project, tries):
    also = f'{TESTS}\n[[stage.check]]\nfile = "done"'
    project.plan("retries = 1\nlimits = {refusals = 0}", stage("a", check=also))
    tries.work = [f"{fixes('a')}; {fixes('old', 2)}", "true"]
    assert list(failures(project.json("run", exits=3))) == ["done"]

    project.review(None, "pass", *ACCEPT)
    tries.work = ["touch done"]
    stopped = project.json("run", exits=3)

    assert stopped["state"] == "awaiting-review"
    assert "test_old passed before" in stopped["risks"][0]
    project.do("verify", "--stage", "a")
    assert project.statuses() == {"a": "awaiting-review"}
    project.review("a", "pass")
    project.do("run")


@pytest.mark.parametrize("accepted_by", ["may_change", "review", "accept", "the API"])
def test_an_expectation_that_a_later_stage_rightly_changes_breaks_no_earlier_one(
    project, tries, accepted_by
):
    later = TESTS.replace("unittest", "unittest discover")
    later += '\nmay_change = ["*test_a"]' * (accepted_by == "may_change")
    project.plan(ONE_CLAIM, stage("a", check=TESTS), stage("b", check=later))
    tries.work = [fixes("a"), fixes("a", 2)]
    if accepted_by == "review":
        project.do("run", exits=3)
        project.review("b", "pass")
    if accepted_by == "accept":
        assert "1. An expectation changed: " in project.do("run", exits=3).output
        assert "To go on: gungnir plan run" in project.host.gungnir("accept").stdout
    if accepted_by == "the API":
        project.do("run", exits=3)
        assert gungnir_loop.accept(cwd=project.host.workspace, env=project.host.env).items
    project.do("run")


def test_a_stage_with_no_tests_check_cannot_quietly_take_away_what_an_earlier_one_showed(
    project, tries
):
    project.plan(
        ONE_CLAIM, stage("a", check=TESTS), stage("tidy", check=PLAIN), stage("b", check=TESTS)
    )
    tries.work = [fixes("a"), f"rm test_a.py; {sets('a', 0)}", fixes("b")]
    stopped = project.json("run", exits=3)
    assert "test_a passed before, and no longer runs" in stopped["reason"]
    assert "--accept-changes" in stopped["next_action"]

    project.review(None, "pass", *ACCEPT)
    project.do("verify")
    (project.root / "test_b.py").unlink()
    project.put("app.py", "old = 1")
    project.do("verify", exits=3)


def test_one_mend_serves_all_the_stages_that_broke_and_needs_no_new_test(project, tries):
    project.plan(stage("a", check=TESTS), stage("b", check=TESTS), stage("tidy", check=PLAIN))
    tries.work = [fixes("a"), fixes("b"), f"mv test_a.py test_moved.py; {sets('b', 0)}"]
    assert "passed, and fails now" in project.json("run", exits=3)["reason"]
    tries.work = [sets("b", 1)]
    assert [len(each["sessions"]) for each in project.json("run")["stages"]] == [2, 1, 1]


@pytest.mark.parametrize(("work", "exits"), [(fixes("a"), 0), (sets("a", 1), 3)])
def test_the_plans_own_check_takes_its_witness_from_any_stage(project, tries, work, exits):
    project.plan(ONE_CLAIM, f"[[check]]\n{TESTS}", stage("a", check=PLAIN), stage("b", check=PLAIN))
    project.put("cache", "which the first stage has git ignore")
    tries.work = [f"{work}; echo cache > .gitignore"]
    report = project.json("run", exits=exits)
    is_unshown = "no test fails without the change" in str(report)
    assert (failures(report), is_unshown) == ({}, exits > 0)


@pytest.mark.tier("all")
def test_a_replan_that_renames_a_stage_or_adds_an_excuse_keeps_its_start(project, tries):
    project.plan(ONE_CLAIM, stage("a", check=f'{TESTS}\n[[stage.check]]\nfile = "done"'))
    tries.work = [f"{fixes('a')}; {fixes('old', 2)}"]
    project.do("run", exits=3)
    project.plan(ONE_CLAIM, stage("renamed", check=f'{TESTS}\nmay_change = ["*test_old"]'))
    project.review(None, "pass", "--cause", "The old value was wrong")
    project.do("run")

    project.edit('"renamed"', '"renamed"\nquestion = "Now fix b"')
    project.review(None, "pass", "--cause", "One more thing")
    assert "no file changed" in failures(project.json("run", exits=3))["suite"]


def test_an_undone_stage_shows_its_witness_again(project, tries):
    project.plan(ONE_CLAIM, stage("a", check=TESTS), stage("b", check=TESTS))
    tries.work = [fixes("a"), fixes("b"), fixes("b", 2)]
    project.do("run")
    project.do("undo", "--stage", "b")
    assert "no file changed" in project.do("verify", "--stage", "b", exits=3).stdout
    project.do("run")


def test_a_test_command_that_cannot_run_is_bad_usage_before_any_request(project, model):
    project.plan(stage("a", check='tests = "cd . && no-such-runner"'))
    assert "no-such-runner" in project.do("run", exits=2).stderr
    assert (model.requests, project.json("status")["state"]) == ([], "error")


def test_an_excuse_given_as_an_option_is_pointed_to_the_plans_file(project):
    project.plan(stage("a"))
    assert 'add may_fail = ["slow*"]' in project.do("run", "--may-fail", "slow*", exits=2).stderr
