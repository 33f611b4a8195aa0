"""What a plan's stages changed, and taking it back."""

import json

import pytest
from support.plans import ONE_CLAIM, research, stage
from support.trees import commit_all, picture

from gungnir_loop.ledger.store import Ledger


def work_in(project):
    return {
        path: each for path, each in picture(project.root).items() if not path.startswith("docs")
    }


@pytest.fixture
def built(project, tries):
    project.put("app", "one\n")
    project.put("gone/old", "old\n")
    project.plan(ONE_CLAIM, stage("a"), stage("b"))
    project.start = work_in(project)
    tries.work = [
        "mkdir notes; echo a > notes/a; echo two >> app",
        "mkdir -p deep/er; touch notes/b deep/er/file; echo three >> app; rm -r gone",
    ]
    project.ending = project.do("run").stdout
    return project


def test_an_ending_says_what_changed_and_how_to_see_and_undo_it(built):
    assert (
        "5 files changed, 3 lines added, 1 removed\n"
        "  see them:       gungnir plan changes move\n"
        "  take them back: gungnir plan undo move\n"
    ) in built.ending
    listed = {each["path"]: each["how"] for each in built.json("run")["changes"]}
    assert listed == {
        **dict.fromkeys(["deep/er/file", "notes/a", "notes/b"], "added"),
        "app": "changed",
        "gone/old": "removed",
    }
    assert " one\n+two\n+three\n" in built.do("changes").stdout
    assert " two\n+three\n" in built.do("changes", "--stage", "b").stdout
    assert "notes/a" not in built.do("changes", "--stage", "b", "--stat").stdout
    assert "gungnir plan undo move --stage b" in built.read("checkpoint-b-1.md")


def test_undo_goes_back_to_a_stages_start_and_redo_returns_to_the_proven_plan(built):
    end = work_in(built)
    assert "gungnir plan undo move --redo" in built.do("undo", "--stage", "b").stdout
    assert built.statuses() == {"a": "done", "b": "pending"}
    assert (built.root / "app").read_text() == "one\ntwo\n"
    assert "Status: undone" in built.read("checkpoint-b-1.md")
    assert "has done no work" in built.do("undo", "--stage", "b", exits=2).stderr
    built.do("undo")
    assert (work_in(built), built.statuses()["a"]) == (built.start, "pending")

    built.do("undo", "--redo")
    built.do("undo", "--redo")

    assert (work_in(built), built.json("status")["state"]) == (end, "proven")
    assert "no undo" in built.do("undo", "--redo", exits=2).stderr


def test_an_undone_stage_begins_afresh_and_is_not_told_of_the_work_that_is_gone(project, tries):
    project.plan(ONE_CLAIM, stage("a", 'scope = ["notes/"]'))
    tries.work = ["touch stray", "mkdir notes; touch notes/a"]
    assert project.json("run", exits=3)["state"] == "replan"
    project.do("undo", "--stage", "a")
    assert [each["path"] for each in project.json("run")["changes"]] == ["notes/a"]
    assert "stray" not in tries.tasks[1]


def test_what_the_user_did_between_two_stages_is_not_the_plans_and_is_never_lost(project, tries):
    project.put(".gitignore", ".env\n")
    project.put(".env", "secret")
    project.plan(research("a", 'scope = ["notes/", ".gitignore"]'), stage("b"))
    tries.work = [
        "mkdir notes; echo a > notes/a; : > .gitignore",
        "touch notes/b; echo b >> notes/a",
    ]
    project.do("run", exits=3)
    project.put("mine", "by the user")
    project.put("notes/a", "corrected by the user\n")
    project.review("a", "pass")
    paths = [each["path"] for each in project.json("run")["changes"]]
    assert paths == [".gitignore", "notes/a", "notes/b"]

    assert "count as yours: notes/a" in project.do("undo").stderr

    assert sorted(work_in(project)) == [".env", ".gitignore", "mine", "notes", "notes/a"]
    assert (project.root / "notes/a").read_text() == "corrected by the user\n"


def test_a_file_that_was_edited_since_stops_an_undo_and_an_agent_cannot_ask_for_one(built, host):
    built.put("app", "mine")
    assert "edited since: app" in built.do("undo", exits=3).stderr
    assert built.json("status")["state"] == "proven"
    assert "there is no stage c" in built.do("undo", "--stage", "c", exits=2).stderr
    host.env["DSH_SHELL"] = "1"
    assert "agent's shell" in built.do("undo", "--force", exits=2).stderr


def test_a_plan_that_was_given_up_can_be_undone(built):
    built.do("archive")
    built.do("undo")
    assert work_in(built) == built.start


def test_a_file_written_after_a_kill_is_not_undone_unasked(project, tries):
    project.plan(stage("a"))
    tries.work = ["touch half; kill -9 $$"]
    with pytest.raises(Exception, match="SIGKILL"):
        project.do("run")
    project.put("mine", "by the user")
    assert "mine" in project.do("undo", exits=3).stderr
    assert (project.root / "mine").exists()


def test_the_ledger_holds_snapshots_and_no_digest_of_an_untouched_file(project, tries, host):
    for number in range(20):
        project.put(f"src/file{number}", "text")
    project.plan('protect = ["src/**"]', "retries = 1", research("a"))
    tries.work = ["echo lax > src/file7"]
    project.do("run", exits=3)
    with Ledger(host.home) as ledger:
        streams = ledger.streams("gungnir/plan-locked") + ledger.streams("gungnir/locked")
        stored = json.dumps([event.data for name in streams for event in ledger.read(name)])
    assert "src/file3" not in stored
    assert list(project.state.locks["a"].files) == ["src/file7"]


def test_pages_that_git_tracks_are_no_stages_work(project, tries):
    project.plan(ONE_CLAIM, research("a"), research("b")).recorded("passed").review("a", "pass")
    commit_all(project.root)
    tries.work = ["mkdir notes; touch notes/b"]
    stopped = project.json("run", exits=3)
    assert [each["path"] for each in stopped["changes"]] == ["notes/b"]
    assert stopped["state"] == "awaiting-review"
    assert "undo move --stage b" in project.do("run", exits=3).stdout


def test_prune_keeps_the_snapshots_of_an_open_plan(built, host):
    assert host.gungnir("prune", "--older-than", "1ms").returncode == 0
    built.do("undo")
    assert work_in(built) == built.start
