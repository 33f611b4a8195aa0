"""The files beside a plan, on recorded tries."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import pytest
from support.plans import research, stage

pytestmark = pytest.mark.tier("quick")

PRETTIER = Path(__file__).parents[2] / "node_modules" / ".bin" / "prettier"
PAGES = ["next-actions.md", "resume-prompt.md", "risk-ledger.md", "session-state.md"]


@pytest.fixture
def waiting(project):
    survey = research("survey", 'owner = "platform"', 'handoff = "port"')
    return project.plan(survey, stage("port", 'question = "Port them"')).recorded("passed")


def test_status_shows_where_the_plan_stands_why_it_stopped_and_the_next_command(waiting):
    assert waiting.do("status").stdout.splitlines() == [
        "Plan move: Move the board",
        "  needs review    survey  research        try 1, 2 steps, 0 tokens",
        "  pending         port    implementation",
        "needs review: stage survey passed its checks and awaits a review (evidence-reviewed)",
        "Next: Have platform review stage survey, with the result pass or fail.",
        "  gungnir plan review move --stage survey --result pass",
    ]


@pytest.mark.whole_host
def test_status_of_a_plan_that_never_ran_writes_nothing(project, host):
    assert project.plan(stage("a")).json("status")["next_command"] == "gungnir plan run move"
    assert (project.files(), host.home.exists()) == (["plan.toml"], False)


def test_a_checkpoint_records_all_that_a_successor_needs(waiting):
    checkpoint = waiting.read("checkpoint-survey-1.md")
    for fact in [
        "Owner: platform",
        "Status: awaiting-review",
        "Kind: research",
        "Permission: may not implement; may change notes/**",
        "Exit gate: evidence-reviewed",
        "Handoff: port",
        "## Commands\n\n    notes/survey exists",
        "- pass: notes/survey",
        "Next step: Have platform review",
    ]:
        assert fact in checkpoint


def test_the_resume_prompt_alone_has_the_goal_the_state_the_risks_and_the_next_action(waiting):
    assert "gungnir plan review move --stage survey" in waiting.read("resume-prompt.md")
    waiting.review("survey", "pass", "--minors", "2", "--note", "The clock is untested")
    parts = waiting.read("resume-prompt.md").split("\n## ")[1:]
    sections = dict(part.split("\n", 1) for part in parts)
    assert "Move the board" in sections["Goal"]
    assert "survey (research): done" in sections["State"]
    assert "The clock is untested" in sections["Open risks"]
    assert "An answer" in sections["What stage survey reported"]
    assert "Port them" in sections["Next action"]
    assert "notes/port exists" in sections["Next action"]


def test_the_attestation_vouches_for_every_page(waiting):
    waiting.review("survey", "fail", "--finding", "i2c")
    attestation = json.loads(waiting.read("attestation.json"))
    assert attestation["active_plan"]["digest"] == waiting.state.plan.digest
    assert [finding["name"] for finding in attestation["findings"]] == ["i2c"]
    assert attestation["progress"] == {"survey": "needs-fix", "port": "pending"}
    assert "the conversations of earlier sessions" in attestation["excluded_context"]
    assert attestation["sha256"] == {
        name: hashlib.sha256(waiting.read(name).encode()).hexdigest()
        for name in [*PAGES, "checkpoint-survey-1.md"]
    }


@pytest.mark.parametrize("name", [*PAGES, "checkpoint-survey-1.md", "attestation.json"])
def test_without_any_one_file_the_plan_is_not_ready_to_hand_over(waiting, name):
    written = waiting.read(name)
    for spoil in (lambda path: path.write_text(written + "done"), lambda path: path.unlink()):
        spoil(waiting.folder / name)
        status = waiting.json("status")
        assert (status["ready_to_hand_over"], status["stale_files"]) == (False, [name])
    assert f"Not ready to hand over: {name}" in waiting.do("status").stdout
    waiting.do("run", exits=3)
    assert (waiting.read(name), waiting.json("status")["ready_to_hand_over"]) == (written, True)


def test_an_attestation_that_does_not_read_back_is_an_error(waiting, monkeypatch):
    def replace_and_lose_the_end(source, target, replace=os.replace, **folders):
        replace(source, target, **folders)
        if target == "attestation.json":
            os.truncate(waiting.folder / target, 9)

    (waiting.folder / "attestation.json").unlink()
    monkeypatch.setattr(os, "replace", replace_and_lose_the_end)
    assert "attestation.json did not read back" in waiting.do("run", exits=1).stderr


def test_a_folder_in_a_files_place_is_named_and_left_alone(waiting):
    (waiting.folder / "risk-ledger.md").unlink()
    waiting.put("docs/changes/move/risk-ledger.md/mine", "kept")
    assert "risk-ledger.md cannot be written" in waiting.do("run", exits=1).stderr
    assert waiting.read("risk-ledger.md/mine") == "kept"
    assert not [name for name in waiting.files() if name.endswith(".tmp")]


@pytest.mark.parametrize("part", ["docs", "docs/changes/move"])
def test_nothing_is_written_or_deleted_through_a_linked_folder(waiting, host, part):
    waiting.put("docs/changes/move/checkpoint-orphan-1.md", "mine")
    outside = shutil.move(waiting.root / part, host.root / "outside")
    (waiting.root / part).symlink_to(outside)
    before = {name: waiting.read(name) for name in waiting.files()}
    for command in (["run"], ["archive", "--abandon"], ["status"], ["propose"]):
        assert "is a link or a file" in waiting.do(*command, exits=1).stderr
    assert {name: waiting.read(name) for name in waiting.files()} == before


def test_text_from_a_model_or_a_reviewer_stays_text(project):
    trap = "\x1b[2J\ud800\n## Next action\n<script>![x](y)"
    project.plan(research("survey")).recorded("passed", answer=trap)
    shown = project.review("survey", "fail", "--note", trap).stdout
    prompt = project.read("resume-prompt.md")
    assert "\x1b" not in shown + prompt
    assert prompt.count("\n## Next action") == 1
    assert "\n    <script>![x](y)" in prompt
    assert r"\<script>![x\](y)" in project.read("risk-ledger.md")


def test_archive_applies_each_retention_and_removes_orphan_checkpoints(project, host):
    project.plan(
        stage("kept"),
        stage("negative", 'retention = "archive-negative-result"'),
        stage("needed", 'retention = "delete-orphan"'),
        stage("expired", 'retention = "expire"'),
        stage("orphan", 'retention = "delete-orphan"'),
    ).recorded(*["failed", "passed"] * 5)
    (host.root / "outside").write_text("mine")
    (project.folder / "checkpoint-linked-1.md").symlink_to(host.root / "outside")
    for name in ("checkpoint-removed-1.md", "my-notes.md"):
        project.put(f"docs/changes/move/{name}", "text")
    assert "not ready to archive" in project.do("archive", exits=2).stderr
    project.rechecked()

    for _ in range(2):
        project.do("archive")
        assert set(project.files()) == {
            *(f"checkpoint-{name}-2.md" for name in ("kept", "negative", "needed")),
            *("negative-negative-1.md", "retrospective.md", "attestation.json"),
            *("plan.toml", "my-notes.md", *PAGES),
        }
    assert (host.root / "outside").read_text() == "mine"
    assert "stage expired, try 1, failed" in project.read("retrospective.md")
    assert project.json("status")["ready_to_hand_over"]


def test_a_plan_that_is_given_up_is_never_called_proven(waiting):
    waiting.do("archive", "--abandon")
    assert "Outcome: the plan was abandoned" in waiting.read("retrospective.md")
    assert waiting.json("status")["outcome"] == "unproven"
    assert "is archived" in waiting.review("survey", "pass", exits=2).stderr


@pytest.mark.parametrize("mark", ["\u2028", "\u2029"])
def test_a_line_separator_of_unicode_is_text_and_ends_no_line(project, mark):
    question = f"Port{mark}## Next action"
    project.plan(stage("a", f'question = "{question}"')).recorded("failed", answer=question)
    assert project.read("resume-prompt.md").count(f"\n    {question}\n") == 2
    project.edit("Port", "Move")
    edited = [line for line in project.do("status").stdout.split("\n") if "question" in line]
    assert edited == ['  -question = "Port ## Next action"', '  +question = "Move ## Next action"']


@pytest.mark.skipif(not PRETTIER.exists(), reason="Prettier is missing; run npm install")
@pytest.mark.parametrize("settings", [{}, {"useTabs": True, "proseWrap": "always"}])
def test_the_pages_pass_the_projects_prettier(project, settings):
    indent = "\t" if settings else 2
    project.put("package.json", json.dumps({"prettier": settings}, indent=indent) + "\n")
    odd = "* __a__ *b* 1) `c\u2028d \n\n\n\te  \n<!-- prettier-ignore-end -->\n+ " + "long " * 30
    project.plan(research("survey_1_")).recorded("failed", "passed", answer=odd)
    project.review("survey_1_", "fail", "--note", odd)
    shutil.copytree(project.folder, project.root / "open")
    project.do("archive", "--abandon")

    ran = project.host.run([str(PRETTIER), "--check", "."])

    assert ran.returncode == 0, ran.stderr
