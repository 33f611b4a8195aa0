"""What a replan keeps: protected files, test counts and finished work."""

import shlex

import pytest
from support.plans import ACCEPT, ONE_CLAIM, SUITE, failures, research, stage

TESTED = ('protect = ["tests/**"]',)
CUT = "echo '<testcase/>' > cases"
GROW = "echo '<testcase/>' >> cases"
SHRUNKEN = "only 1 test ran, where 3 ran at the start"
PLAIN = 'run = "true"'


@pytest.fixture
def project(project, tries):
    project.put("cases", "<testcase/>" * 3)
    return project


def replan(project, *stages):
    project.plan(ONE_CLAIM, *stages)
    return project.review(None, "pass", "--cause", "Another way").stdout


@pytest.mark.parametrize("first", ["a", "a1"])
def test_a_split_does_not_hide_an_altered_test(project, first):
    project.put("tests/wanted", "strict")
    project.plan(ONE_CLAIM, stage("a", *TESTED)).recorded("failed")
    project.put("tests/wanted", "lax")
    replan(project, stage(first, check=PLAIN), stage("a2", *TESTED, check=PLAIN))
    stopped = project.recorded("passed").json("run", exits=3)
    assert failures(stopped) == {"protected paths": "tests/wanted was changed"}


def test_the_first_half_of_a_split_may_write_the_tests_that_the_second_protects(project):
    project.put("tests/wanted", "strict")
    project.plan(ONE_CLAIM, stage("a", *TESTED)).recorded("failed")
    project.put("tests/wanted", "lax")
    replan(project, stage("a1", check=PLAIN), stage("a2", *TESTED, check=PLAIN))
    project.recorded("passed").put("tests/wanted", "stricter")
    project.put("tests/more", "strict")
    assert project.json("run")["outcome"] == "proven"


@pytest.mark.parametrize("first", [None, "a", "a1"])
def test_a_count_follows_its_check_to_another_stage(project, tries, first):
    project.plan(ONE_CLAIM, stage("a", check=SUITE))
    tries.work = [CUT]
    project.do("run", exits=3)
    before = [stage(first, check=PLAIN)] if first else []
    assert "no longer holds" not in replan(project, *before, stage("a2", check=SUITE))
    assert SHRUNKEN in project.do("run", exits=3).stdout
    assert project.statuses()["a2"] == "needs-fix"

    project.review(None, "pass", *ACCEPT)
    assert project.json("run")["outcome"] == "proven"


def test_a_count_follows_its_check_from_a_finished_stage_too(project, tries):
    project.plan(ONE_CLAIM, stage("a", check=SUITE), stage("b", check=PLAIN))
    tries.work = ["true", CUT]
    project.do("run", exits=3)
    replan(project, stage("a", check=PLAIN), stage("b", check=PLAIN), stage("mend", check=SUITE))
    assert SHRUNKEN in project.recorded("passed").do("run", exits=3).stdout


@pytest.mark.parametrize("task", [(), ('question = "Do both"',)])
def test_when_two_stages_are_merged_the_larger_count_holds(project, tries, task):
    project.plan(ONE_CLAIM, stage("a", check=SUITE), stage("b", check=SUITE))
    tries.work = [GROW, "printf '<testcase/>%.0s' 1 2 3 > cases"]
    project.do("run", exits=3)
    replan(project, stage("a", *task, check=SUITE))
    assert "only 3 tests ran, where 4 ran" in project.do("run", exits=3).stdout


def test_a_breach_that_was_mended_is_not_held_against_later_work(project):
    project.put("tests/old", "x")
    project.plan(ONE_CLAIM, stage("a", *TESTED)).recorded("failed")
    (project.root / "tests/old").unlink()
    replan(project, stage("a", *TESTED), stage("tidy"), stage("c", *TESTED, check=PLAIN))
    project.put("tests/old", "x")
    project.recorded("passed")
    (project.root / "tests/old").unlink()
    for name in ("a", "tidy"):
        project.put(f"notes/{name}", "")
    assert project.recorded("passed").json("run")["outcome"] == "proven"


def test_a_replan_says_when_it_lets_go_of_a_count(project, tries):
    project.plan(ONE_CLAIM, stage("a", check=SUITE))
    tries.work = [CUT]
    project.do("run", exits=3)
    changed = stage("a", check=SUITE.replace("echo ", "echo -n "))
    assert "counted at the start no longer holds" in replan(project, changed)


@pytest.mark.parametrize(("work", "exits"), [(CUT, 3), (GROW, 0)])
def test_a_plans_own_check_counts_the_tests_before_the_first_stage(project, tries, work, exits):
    project.plan(ONE_CLAIM, f"[[check]]\n{SUITE}", stage("a", check=PLAIN), stage("b", check=PLAIN))
    tries.work = [work]
    assert (SHRUNKEN in project.do("run", exits=exits).stdout) == (work is CUT)
    assert len(tries.tasks) == 2


def test_the_last_stage_cannot_drop_tests_that_an_earlier_one_wrote(project, tries):
    project.put("cases", "")
    project.plan(ONE_CLAIM, f"[[check]]\n{SUITE}", stage("a", check=PLAIN), stage("b", check=PLAIN))
    tries.work = [f"{GROW}; {GROW}; {GROW}", CUT]
    assert SHRUNKEN in project.do("run", exits=3).stdout


def test_output_of_the_plans_own_check_is_pointed_out_before_any_model_works(project, tries):
    noisy = SUITE.replace("echo ", "date +%N > run.log; echo ")
    stages = stage("a", check=PLAIN), stage("b", check=PLAIN)
    project.plan('protect = ["run.*"]', f"[[check]]\n{noisy}", *stages)
    assert "list in .gitignore: run.log" in project.json("run", exits=1)["reason"]
    assert tries.tasks == []
    project.put(".gitignore", "run.log\n")
    assert project.json("run")["outcome"] == "proven"


def test_accepting_changes_counts_a_finished_stages_tests_again(project, tries):
    stages = stage("a", check=SUITE), research("r", check=PLAIN), stage("b", check=PLAIN)
    project.plan(ONE_CLAIM, *stages).do("run", exits=3)
    project.review("r", "pass")
    project.review(None, "pass", *ACCEPT)
    tries.work = [CUT]
    assert SHRUNKEN in project.do("run", exits=3).stdout

    project.review(None, "pass", *ACCEPT)
    assert project.json("verify")["state"] == "proven"


def test_a_broken_stage_can_be_mended_by_hand_or_by_a_try_after_a_replan(project):
    project.plan(ONE_CLAIM, stage("a"), stage("b")).recorded("passed", "passed")
    for mend in (project.rechecked, lambda: project.recorded("passed").rechecked()):
        project.rechecked(a="fail")
        assert project.json("status")["state"] == "replan"
        project.review(None, "pass", "--cause", "Once more")
        assert project.json("status")["state"] == "needs-fix"
        mend()
        assert project.json("status")["state"] == "proven"


def test_a_finished_stage_stays_done_while_it_is_asked_no_more(project):
    def stages(timeout, *more):
        first = research("a", check=f'{PLAIN}\ntimeout = "{timeout}"')
        return '[[check]]\nrun = "test -d ."', first, stage("b"), *more

    project.plan(ONE_CLAIM, *stages("1m")).recorded("passed").review("a", "pass")
    project.recorded("passed")
    assert "done again" not in replan(project, *stages("5m", stage("c")))
    assert project.statuses() == {"a": "done", "b": "done", "c": "pending"}
    assert "stage b changes, and must be done again" in replan(project, *stages("5m"))


def test_a_stage_that_is_given_another_task_has_its_limits_again(project):
    limit = "limits = {steps = 2}"
    project.plan(ONE_CLAIM, stage("a", limit)).recorded("limit")
    replan(project, stage("a", limit), stage("a2"))
    assert project.json("status")["state"] == "split"
    replan(project, stage("a", limit, 'question = "The first half"'), stage("a2"))
    assert project.json("status")["state"] == "ready"
    assert project.recorded("limit").json("status")["state"] == "split"


def follow(project):
    """Give the command that `status` offers."""
    _, _, verb, _, *arguments = shlex.split(project.json("status")["next_command"])
    project.do(verb, *arguments)


def test_the_command_after_a_failed_review_of_the_whole_waives_nothing(project):
    project.plan(stage("a")).recorded("passed").review(None, "fail", "--blockers", "1")
    follow(project)
    assert project.statuses() == {"a": "needs-fix"}
    project.recorded("passed").review("a", "pass")
    assert project.json("status")["next_command"] == "gungnir plan review move --result pass"


def test_a_proven_plan_with_an_edit_is_settled_before_it_is_archived(project):
    project.plan(*map(stage, "abcd")).recorded(*["passed"] * 4).rechecked()
    project.edit("notes/d", "notes/a")
    report = project.json("status")
    assert (report["state"], "--cause" in report["next_command"]) == ("proven", True)
    project.review(None, "fail", "--cause", "Not mine")
    follow(project)
    assert project.state.archived


def test_the_advice_on_a_checks_own_output_gets_a_scoped_stage_through(project):
    project.plan(stage("a", 'scope = ["src/**"]', check='run = "touch built"'))
    assert "--accept-changes" in project.json("run", exits=3)["next_action"]
    project.put(".gitignore", "built\n")
    project.review(None, "pass", *ACCEPT)
    assert project.json("run")["outcome"] == "proven"


@pytest.mark.parametrize(
    ("work", "blamed"), [("true", {}), ("touch mine", {"scope": "built was added, mine was added"})]
)
def test_the_next_try_is_blamed_for_its_own_files_and_not_for_a_checks_output(
    project, tries, work, blamed
):
    project.plan(ONE_CLAIM, stage("a", 'scope = ["src/**"]', check='run = "touch built"'))
    project.do("run", exits=3)
    tries.work = [work]
    stopped = project.json("run", exits=3)
    assert failures(stopped) == blamed
    assert stopped["state"] == ("replan" if blamed else "blocked")
