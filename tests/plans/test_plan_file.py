import os
import re

import pytest
from support.plans import KINDS, research, stage

from gungnir_loop.plans.model.folder import Folder
from gungnir_loop.plans.model.plan_file import parse_plan, read_text

pytestmark = pytest.mark.tier("quick")

TWO_STAGES = """\
version = 2
goal = "Move the board to the new kernel"

[[stage]]
id = "survey"
kind = "research"
question = "Which drivers need porting?"
[[stage.check]]
run = "test -s notes/drivers.md"

[[stage]]
id = "port"
[[stage.check]]
run = "sh build.sh"
"""


def parsed(project):
    folder = Folder(project.root, project.name)
    return parse_plan(read_text(folder), folder, KINDS)


def faults(project):
    lines = project.do("check", exits=2).stderr.splitlines()
    return [line.partition("plan.toml: ")[2] for line in lines]


def test_a_two_stage_plan_is_fourteen_lines_and_the_rest_has_defaults(project):
    project.put("docs/changes/move/plan.toml", TWO_STAGES)
    plan = parsed(project)
    survey, port = plan.stages
    assert (plan.retries, survey.retention, survey.contract.limits.quiet) == (2, "keep-final", 900)
    assert (survey.needs, survey.contract.scope) == ((), ("notes/**",))
    assert (port.kind, port.needs, port.contract.scope) == ("implementation", ("survey",), None)
    assert port.question == plan.goal


def test_a_stage_adds_to_the_plans_terms_and_the_last_one_takes_the_plans_own_checks(project):
    project.plan(
        'protect = ["a"]\nlimits = {steps = 9, tokens = 99}\n[[check]]\nrun = "true"',
        stage("one", 'protect = ["b"]', "limits = {steps = 500}"),
        stage("two", "needs = []"),
        '[[stage]]\nid = "last"',
    )
    one, two, last = parsed(project).stages
    assert (one.contract.protect, two.contract.protect) == (("a", "b"), ("a",))
    assert (one.contract.limits.steps, one.contract.limits.tokens) == (500, 99)
    assert ([c.name for c in last.contract.checks], set(last.needs)) == (["true"], {"one", "two"})


def test_the_template_lists_what_is_left_to_fill_in_and_is_sound_with_every_option_on(project):
    project.do("propose")
    blanks = [fault.partition(": is empty")[0] for fault in faults(project)]
    assert blanks == [
        "goal",
        "stage survey: question",
        "stage build: check[1].run",
        "stage build: question",
    ]
    filled = re.sub(r"(?m)^# (?=\w+ = |\[)", "", project.read("plan.toml")).replace('""', '"true"')
    project.put("docs/changes/move/plan.toml", filled)
    assert parsed(project).lifecycle["resources"] == ["serial0"]
    assert "exists already" in project.do("propose", exits=2).stderr
    assert project.read("plan.toml") == filled


def test_a_bad_plan_gets_all_its_faults_at_once_each_with_its_stage_and_cure(project):
    project.plan(
        'ownr = "me"',
        stage("a", 'needs = ["b"]'),
        stage("b", 'needs = ["a"]', 'kind = "spike"'),
        stage("early", 'needs = ["late", "lat"]', 'handoff = "a"'),
        '[[stage]]\nid = "late"\nneeds = []\nretention = "forever"',
        research("wide", 'scope = ["**"]', check='run = "true && no-such-tool -v"'),
        stage("trial", 'kind = "prototype"'),
        stage("trial", 'prototype_evidence = "x"'),
        "[lifecycle]\nowners = []",
    )
    wanted = [
        "ownr: unknown key; did you mean 'owner'?",
        "stage a: needs: a cycle, a -> b -> a; take out",
        "stage b: kind: 'spike' is unknown; use decision, research",
        "stage early: needs: 'late' comes later; move it above",
        "stage early: needs: there is no stage 'lat'; did you mean 'late'?",
        "stage early: handoff: 'a' does not wait for this stage; put it below",
        "stage late: check: there is none; add a [[stage.check]]",
        "stage late: retention: 'forever' is unknown; use keep-final",
        "stage wide: scope: a research stage may not implement, yet this covers the whole",
        "stage wide: check 'true && no-such-tool -v': the command 'no-such-tool' was not found; in",
        "stage trial: prototype_evidence: a prototype needs one; name its file",
        "stage trial: prototype_evidence: only a prototype has one; remove it",
        "stage trial: id: an earlier stage has it; give each",
        *(f"lifecycle.{key}: a lifecycle must list them; write" for key in ("owners", "states")),
        *(f"lifecycle.{key}:" for key in ("events", "resources", "termination", "invariants")),
    ]
    found = faults(project)
    assert [each for each in wanted if not any(line.startswith(each) for line in found)] == []
    assert len(found) == len(wanted)
    assert project.do("run", exits=2).stderr == project.do("check", exits=2).stderr
    assert project.state is None


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        ('version = 2\ngoal = "g"', "stage: the plan has none; add a [[stage]]"),
        ('version = 2\ngoal = "g"\nstage = []', "stage: the plan has none"),
        ('version = 2\ngoal = "g"\n[stage]\nid = "a"', "stage: must be tables"),
        (TWO_STAGES.replace("= 2", "= 1"), "version: 1 is not supported; write version = 2"),
        (TWO_STAGES.replace("= 2", "= 2.0"), "version: 2.0 is not supported"),
        (
            TWO_STAGES.replace("= 2", '= "2"'),
            "version: is text; write version = 2, without the quotes",
        ),
        (TWO_STAGES.replace("version = 2", ""), "version: is missing"),
        (TWO_STAGES.replace("goal =", "#"), "goal: is missing"),
        (TWO_STAGES.replace('"port"', '"../port"'), "stage[2].id: '../port' is no id"),
        (TWO_STAGES.replace('id = "port"', ""), "stage[2].id: is missing"),
        (TWO_STAGES.replace('"research"', '["research"]'), "stage survey: kind: ['research'] is"),
        (TWO_STAGES + stage("x") * 99, "stage: over the limit of 100 stages"),
        (TWO_STAGES + "#" * 300_000, "over the size limit of 256 KiB"),
        (TWO_STAGES + "[", "not valid TOML"),
        (TWO_STAGES.encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: value[:24] if len(value) < 60 else "",
)
def test_a_plan_with_this_one_fault_is_refused_with_it(project, content, fault):
    project.folder.mkdir(parents=True)
    raw = content if isinstance(content, bytes) else content.encode()
    (project.folder / "plan.toml").write_bytes(raw)
    (found,) = faults(project)
    assert found.startswith(fault)


@pytest.mark.parametrize(
    ("scope", "sound"),
    [
        ("src/**", False),
        ("src", False),
        ("*", False),
        ("./", False),
        ("src/NOTES.md", True),
        ("*.md", True),
        ("notes/", True),
    ],
)
def test_only_an_implementation_may_have_the_implementation_in_its_scope(project, scope, sound):
    survey = research("survey", f'scope = ["{scope}"]', check='run = "true"')
    project.plan(survey, stage("port", 'scope = ["src/"]', check='file = "src/a"'))
    assert ("may not implement, yet" in project.do("check", exits=2 * (not sound)).stderr) != sound


@pytest.mark.parametrize(
    ("command", "missing"),
    [
        ("no-such-tool", True),
        ("sh -c true | no-such-tool", True),
        ("./tools/lost.sh", True),
        ("./notes/to-be-written.sh", False),
        ("./tools/here.sh", False),
        ("cd tools && ./here.sh", False),
        ("no-such-tool || true", False),
        ("PATH=tools here.sh", False),
        ("echo 'a && no-such-tool'", False),
        ("if true; then true; fi", False),
    ],
)
def test_a_command_is_missing_only_if_it_surely_cannot_be_found(project, command, missing):
    project.put("tools/here.sh", "")
    project.plan(research("survey", check=f'run = "{command}"'))
    assert ("was not found" in project.do("check", exits=2 * missing).stderr) == missing


@pytest.mark.parametrize(
    ("check", "hopeless"),
    [
        ('file = "docs/lost.md"', True),
        ('file = "src/of-a-later-stage"', True),
        ('file = "docs/lost.md"\nabsent = true', False),
        ('file = "./docs/here.md"', False),
        ('file = "notes/own"', False),
        ('file = "spike/of-an-earlier-stage"', False),
        ('file = "docs/build/ignored"', False),
    ],
)
def test_a_required_file_that_no_stage_so_far_may_write_is_a_fault(project, check, hopeless):
    project.put("docs/here.md", "")
    project.put("docs/.gitignore", "build/")
    project.plan(
        research("first", 'scope = ["spike/"]', check='run = "true"'),
        research("survey", check=check),
        stage("port"),
    )
    said = project.do("check", exits=2 * hopeless).stderr
    assert ("is missing, and no stage up to this one may write it" in said) == hopeless


def test_a_plan_saved_on_windows_is_the_same_plan_and_no_edit(project):
    project.plan(stage("größe", 'question = """Wie\ngroß?"""')).recorded("failed")
    saved = "# a comment\n" + project.read("plan.toml")
    (project.folder / "plan.toml").write_text(saved, "utf-8-sig", newline="\r\n")
    assert parsed(project) == project.state.plan
    assert project.json("status")["ready_to_hand_over"]


def test_no_link_is_followed_and_no_pipe_is_waited_on(project, host):
    outside = host.root / "outside"
    outside.mkdir()
    (outside / "plan.toml").write_text(TWO_STAGES)
    (outside / "schema.json").write_text("{}")
    project.plan(stage("a", check='answer = "schema.json"'))
    (project.folder / "schema.json").symlink_to(outside / "schema.json")
    assert "a link leads outside the workspace" in faults(project)[0]

    plan = project.folder / "plan.toml"
    for make in (lambda: plan.symlink_to(outside / "plan.toml"), lambda: os.mkfifo(plan)):
        plan.unlink()
        make()
        assert faults(project) == ["it must be a readable file, and no link"]


@pytest.mark.parametrize("name", ["../up", "a/b", ".", "a b", "x" * 65])
def test_an_id_cannot_name_another_path(project, name):
    project.name = name
    assert "is no id" in project.do("propose", exits=2).stderr
    assert list(project.root.iterdir()) == []


def test_a_plan_is_refused_where_nothing_would_enforce_it(project, host):
    assert "gungnir plan propose move" in project.do("run", exits=2).stderr
    project.plan(stage("a"))
    assert "has not been run here yet" in project.do("verify", exits=2).stderr
    host.env["DSH_HOME"] = str(project.root / "home")
    assert "is inside the workspace" in project.do("run", exits=2).stderr
    host.env["GUNGNIR_DISABLE"] = "prove"
    assert "Prove layer" in project.do("run", exits=2).stderr
