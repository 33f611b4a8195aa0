"""`stage_only`, `writable`, `--junit` and `--no-sandbox`."""

import subprocess
from xml.etree import ElementTree

import pytest
from support.plans import ONE_CLAIM, research, stage

from gungnir_loop.testing import bash, say

SCAFFOLD = 'file = "shim"\nstage_only = true'


@pytest.mark.parametrize(("marked", "exits"), [("true", 0), ("false", 3)])
def test_a_later_stage_may_undo_only_what_is_marked_as_a_stages_own(project, tries, marked, exits):
    first = stage("bridge", check=SCAFFOLD.replace("true", marked))
    project.plan(ONE_CLAIM, first, stage("tidy", check='file = "shim"\nabsent = true'))
    tries.work = ["touch shim", "rm shim"]
    assert (
        project.json("run", exits=exits)["stages"][0]["status"] == ["done", "needs-fix"][exits > 0]
    )


def test_a_stages_own_check_holds_until_another_stage_works_and_not_for_a_mend(project, tries):
    both = f'{SCAFFOLD}\n[[stage.check]]\nfile = "kept"'
    project.plan(research("bridge", 'scope = ["shim", "kept"]', check=both), stage("tidy"))
    tries.work = ["touch shim kept"]
    project.do("run", exits=3)
    (project.root / "shim").unlink()
    project.do("verify", "--stage", "bridge", exits=3)
    project.put("shim", "")
    project.do("verify", "--stage", "bridge")
    project.review("bridge", "pass")

    tries.work = ["rm shim kept; mkdir notes; touch notes/tidy", "touch kept"]
    assert "kept" in project.json("run", exits=3)["reason"]
    project.do("run", exits=3)
    assert "shim exists" not in tries.tasks[-1]
    project.review("bridge", "pass")
    assert project.json("run")["final_gate"]["required_evidence"][0] == "bridge: kept"


def test_a_stage_that_is_sent_back_with_no_check_left_waits_for_its_review(project, model):
    project.plan(stage("bridge", check=SCAFFOLD), stage("tidy")).recorded("passed", "passed")
    project.review("bridge", "fail", "--note", "Say why there was a shim")
    model.script(say("It is in the log now."))
    assert project.json("run", exits=3)["state"] == "awaiting-review"


def test_stage_only_takes_true_or_false_and_only_in_a_stage(project):
    project.plan(f"[[check]]\n{SCAFFOLD}", stage("a", check=SCAFFOLD.replace("true", '"yes"')))
    faults = project.do("check", exits=2).stderr
    assert "stage a: check[1].stage_only: must be true or false" in faults
    assert ": check[1].stage_only: unknown key" in faults


def test_writable_paths_are_open_to_the_model_its_checks_and_the_final_gate(project, host, model):
    host.env["DSH_PERMISSION_MODE"] = "workspace-write"
    by_flag, by_plan = host.root / "by flag", host.root / "by-plan"
    by_flag.mkdir()
    by_plan.mkdir()
    check = f"""run = "echo >> '{by_flag}/checked' && echo >> {by_plan}/checked" """
    project.plan(f'writable = ["{by_plan}"]', stage("a", check=check))
    assert f"may write {by_plan}" in project.do("check").stdout
    model.script(bash(f"touch '{by_flag}/made'"), say("Done."))

    project.do("run", "--writable", "../by flag")

    assert (by_flag / "made").exists()
    assert [(each / "checked").read_text() for each in (by_flag, by_plan)] == ["\n\n"] * 2
    project.do("verify", exits=3)
    project.do("verify", "--writable", str(by_flag))
    project.do("verify", "--no-sandbox")


def test_verify_and_baselines_start_no_host(project, tries, monkeypatch):
    started, start = [], subprocess.Popen.__init__

    def note(self, command, *more, **named):
        started.append(str(command[0]))
        start(self, command, *more, **named)

    monkeypatch.setattr(subprocess.Popen, "__init__", note)
    suite = """run = 'echo "<testcase/>" > out.xml'\njunit = "out.xml" """
    project.plan(f"[[check]]\n{suite}", *(stage(name, check='run = "true"') for name in "ab"))
    project.do("run")
    project.do("verify")
    assert {name.rpartition("/")[2] for name in started} == {"bash"}


def test_junit_has_each_stages_checks_and_the_outcome_and_is_no_breach_of_scope(project, tries):
    def cases():
        found = ElementTree.parse(project.root / "out/plan.xml").iter("testcase")
        return {case.get("name"): [mark.tag for mark in case] for case in found}

    project.plan(ONE_CLAIM, stage("a", 'scope = ["notes/"]'))
    project.do("run", "--junit", "out/plan.xml", exits=3)
    assert cases() == {"a: scope": [], "a: notes/a": ["failure"], "outcome": ["failure"]}
    project.review(None, "pass", "--cause", "Once more")
    tries.work = ["mkdir notes; touch notes/a"]
    project.do("run", "--junit", "out/plan.xml")
    assert cases() == {"a: scope": [], "a: notes/a": [], "outcome": []}
    project.do("run", "--junit", "out/plan.xml", "--modle", exits=2)
    assert cases() == {"outcome": ["error"]}
