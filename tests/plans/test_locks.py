"""What a stage's changes, and the final gate, are measured against."""

import shlex

from support.plans import ACCEPT, ONE_CLAIM, SUITE, failures, research, stage

from gungnir_loop.contract.patterns import Bounds
from gungnir_loop.judge.lock import locked_digests
from gungnir_loop.plans.locks import Locks
from gungnir_loop.plans.model.folder import Folder
from gungnir_loop.testing import bash, say, write

PROTECT = 'protect = ["tests/**"]'


def next_lock(project, name):
    state, folder = project.state, Folder(project.root, project.name)
    stage, home = state.plan.stage(name), project.host.home
    lock = Locks(state, folder, home).for_try(stage).lock
    return lock._replace(
        files=locked_digests(lock, project.root, home, Bounds(stage.contract).forbids)
    )


def test_what_an_earlier_stage_ignores_is_free_of_the_scope_but_still_protected(project, tries):
    project.put(".gitignore", "*.log\n")
    project.put("tests/wanted", "strict")
    project.plan(PROTECT, ONE_CLAIM, stage("a"), stage("b", 'scope = ["notes/", "tests/"]'))
    project.recorded("passed").put(".gitignore", "*.log\ntests/\nbuild/\n")
    project.put("tests/.gitignore", "*")
    project.put("lib/.gitignore", "*.o")
    honest = "mkdir notes build; touch notes/b build/app lib/a.o tests/last.log"
    tries.work = [f"{honest}; echo lax > tests/wanted; touch tests/new"]
    assert failures(project.json("run", exits=3)) == {
        "protected paths": "tests/new was added, tests/wanted was changed"
    }
    project.review(None, "pass", *ACCEPT)
    assert not any(path.startswith("tests/") for path in next_lock(project, "b").files)


def test_an_unfinished_stage_answers_for_its_own_breaches_after_another_has_worked(project, tries):
    project.put("tests/wanted", "strict")
    second = stage("b", PROTECT, 'scope = ["notes/b", "tests/"]')
    project.plan("limits = {refusals = 0}\nretries = 1", stage("a"), second)
    project.put("notes/a", "made")
    project.recorded("passed", "failed")
    for path in ("tests/wanted", "stray", "notes/a", "notes/b"):
        project.put(path, "by b")
    project.rechecked(a="fail")
    tries.work = ["echo mended > notes/a; touch by-a"]
    stopped = project.json("run", exits=3)
    assert project.statuses() == {"a": "done", "b": "needs-fix"}
    assert failures(stopped) == {
        "protected paths": "tests/wanted was changed",
        "scope": "stray was added",
    }


def test_a_stage_that_replaces_another_keeps_its_lock_where_both_forbid_a_change(project):
    for name in ("tests/a", "src/a", "docs/a"):
        project.put(name, "before")
    project.plan(stage("a", 'scope = ["src/**"]', check='run = "true"')).recorded("failed")
    first = next_lock(project, "a")
    for name in ("tests/a", "tests/added", "src/a", ".gitignore"):
        project.put(name, "tests")
    project.plan(stage("b", 'scope = ["docs/**"]', check='run = "true"'))
    project.review(None, "pass", "--cause", "Another way")
    second = next_lock(project, "b")
    assert set(first.files) == {"tests/a", "docs/a"}
    assert set(second.files) == {"tests/a", "src/a"}
    assert second.files["tests/a"] == first.files["tests/a"]
    assert second.ignore_rules == first.ignore_rules


def test_the_final_gate_holds_protected_files_to_the_lock_until_a_person_accepts_them(project):
    for path in ("tests/wanted", "tests/lifted", "notes/a"):
        project.put(path, "strict")
    project.plan(PROTECT, stage("a", 'protect = ["!tests/lifted"]')).recorded("passed")
    project.put("tests/lifted", "by a")
    assert project.json("verify")["state"] == "proven"

    project.put("tests/wanted", "lax")
    project.put(".gitignore", "tests/")
    project.review(None, "pass", "--cause", "A replan accepts no file")
    stopped = project.json("verify", exits=3)
    assert stopped["reason"] == "protected files differ: tests/wanted was changed"
    assert "--accept-changes" in stopped["next_action"]
    assert project.statuses() == {"a": "done"}
    assert "not ready to archive" in project.do("archive", exits=2).stderr

    project.review(None, "pass", *ACCEPT)
    assert project.json("verify")["state"] == "proven"


def test_verifying_an_unfinished_stage_judges_what_it_protects(project):
    project.put("tests/wanted", "strict")
    project.plan(stage("a", PROTECT)).recorded("blocked").put("notes/a", "made")
    project.do("verify", "--stage", "a")
    project.put("tests/wanted", "lax")
    assert "tests/wanted was changed" in project.do("verify", "--stage", "a", exits=3).stdout


def test_verifying_an_unfinished_stage_judges_its_scope_and_the_plans_lock_too(project):
    project.put("tests/wanted", "strict")
    project.plan(PROTECT, stage("a"), research("b")).recorded("passed", "blocked")
    project.put("notes/b", "made")
    project.do("verify", "--stage", "b")
    project.put("stray", "by b")
    assert "stray was added" in project.do("verify", "--stage", "b", exits=3).stdout
    (project.root / "stray").unlink()
    project.put("tests/wanted", "lax")
    for name in "ab":
        assert "tests/wanted was changed" in project.do("verify", "--stage", name, exits=3).stdout


def test_each_stage_counts_the_tests_that_there_were_when_it_began(project, tries):
    project.put("cases", "<testcase/>")
    project.plan("limits = {refusals = 0}", stage("a", check=SUITE), stage("b", check=SUITE))
    three = "echo '<testcase/><testcase/><testcase/>' > cases"
    tries.work = [three, "echo '<testcase/>' > cases", three]
    assert project.json("run")["outcome"] == "proven"
    assert "only 1 test ran, where 3 ran at the start" in tries.tasks[2]


def test_the_runs_own_output_is_no_breach_of_scope_and_another_log_is(project, host, model):
    project.plan(research("survey"))
    model.script(write("notes/survey", "x"), bash("touch other.log nohup.out"), say("Done."))
    model.script(bash("rm other.log"), say("Done."))
    project.put("my logs/err [1]", "of an earlier run")
    host.run(["sh", "-c", f"{shlex.join(project.command('run'))} > run.log 2> 'my logs/err [1]'"])
    assert "scope: other.log was added\n" in model.requests[3].news
    assert project.statuses() == {"survey": "awaiting-review"}
