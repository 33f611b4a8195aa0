"""Worktrees, background tasks, compaction and forks. `make trial` shows them with Claude Code."""

import sys
import time

import pytest
from commands.hook.test_agent_run import ANSWER, WEAK, Agent, verdict
from support.processes import wait_until
from support.proving import put
from support.trees import commit_all, git

import gungnir_loop

pytestmark = pytest.mark.tier("quick")
NOTIFICATION = "<task-notification>\n<status>completed</status>\n</task-notification>"
PROTECT = 'protect = ["kept.txt"]\n'


@pytest.fixture
def agent(host):
    put(host.workspace, {"gungnir.toml": PROTECT + ANSWER, "answer.txt": "42\n", "kept.txt": "1"})
    commit_all(host.workspace)
    return Agent(host)


def add_worktree(agent, name="side"):
    folder = agent.host.workspace / ".claude" / "worktrees" / name
    git(agent.host.workspace, "worktree", "add", "-q", str(folder))
    return folder


def let_the_clock_tick(agent):
    """Wait until what is written from now on is clearly newer than what was written so far."""
    probe, now = agent.host.root / "probe", time.time()
    wait_until(lambda: probe.touch() or probe.stat().st_ctime > now + 0.02)


def move(agent, folder, event=None, **more):
    agent.about["cwd"] = str(folder)
    return event and agent.send(event, **more)


def undo_in(agent, folder):
    return sorted(gungnir_loop.undo(cwd=folder, env=agent.host.env).files)


def test_a_background_task_that_ends_begins_no_turn(agent):
    agent.prompt()
    assert verdict(agent.stop({"first.txt": ""})) == "proven"
    assert (agent.prompt(NOTIFICATION), agent.stop()) == ({}, {})
    agent.put({"meanwhile.txt": "by the task, or by the user"})
    agent.prompt(NOTIFICATION)
    assert agent.stop({"answer.txt": "1\n"})["decision"] == "block"
    assert verdict(agent.stop({"answer.txt": "42\n", "second.txt": ""})) == "proven"
    assert len(agent.status()["turns"]) == 1
    assert undo_in(agent, agent.host.workspace) == ["first.txt", "second.txt"]
    agent.prompt(f"What is a {NOTIFICATION}?")
    assert len(agent.status()["turns"]) == 2


@pytest.mark.parametrize("is_committed", [False, True])
def test_work_in_a_worktree_made_in_mid_turn_is_judged_there(agent, is_committed):
    agent.prompt()
    side = add_worktree(agent)
    put(side, {"answer.txt": "1\n", "kept.txt": "2"})
    if is_committed:
        commit_all(side)
    move(agent, side)
    reason = agent.stop()["reason"]
    assert ("kept.txt was changed" in reason, str(side) in reason) == (True, True)
    put(side, {"answer.txt": "42\n", "kept.txt": "1", "new.txt": ""})
    assert verdict(agent.stop()) == "proven"
    agent.prompt("Why?")
    agent.put({"answer.txt": "the user's own work, in the main checkout"})
    assert agent.stop() == {}


@pytest.mark.parametrize(
    ("event", "more"), [("PostToolUse", {"tool_name": "EnterWorktree"}), ("CwdChanged", {})]
)
def test_a_worktree_that_the_agent_has_left_again_is_judged_too(agent, event, more):
    agent.prompt()
    side = add_worktree(agent)
    assert move(agent, side, event, **more) == {}
    put(side, {"answer.txt": "1\n"})
    move(agent, agent.host.workspace, "CwdChanged")
    stopped = agent.stop({"notes.txt": ""})
    assert str(side) in stopped["reason"]
    assert "[Gungnir] proven" in stopped["systemMessage"]
    assert undo_in(agent, agent.host.workspace) == ["notes.txt"]


def test_in_an_older_worktree_only_this_turns_edits_are_work_and_undo_loses_nothing(agent):
    side = add_worktree(agent)
    put(side, {"kept.txt": "the user's", "draft.txt": "the user's"})
    let_the_clock_tick(agent)
    agent.prompt()
    put(side, {"draft.txt": "the user's, and the agent's"})
    move(agent, side)
    assert verdict(agent.stop()) == "proven"
    assert [f.path for f in gungnir_loop.changes(cwd=side, env=agent.host.env).files] == [
        "draft.txt"
    ]
    assert undo_in(agent, side) == []


def test_coming_back_to_a_folder_launders_nothing_and_blames_nobody(agent):
    side, main = add_worktree(agent), agent.host.workspace
    agent.prompt(), agent.stop()
    for edit, wanted in (({}, {}), ({"answer.txt": "1\n"}, "block")):
        agent.put({"kept.txt": f"the user's, before {wanted}"})
        let_the_clock_tick(agent)
        move(agent, side)
        agent.prompt()
        move(agent, main)
        assert agent.stop(edit).get("decision", {}) == wanted


def test_a_contract_that_the_work_weakens_in_a_worktree_sets_no_rules(agent):
    agent.prompt()
    side = add_worktree(agent)
    put(side, {"gungnir.toml": WEAK, "answer.txt": "1\n"})
    move(agent, side)
    assert "grep" in agent.stop()["reason"]


def test_a_worktree_takes_the_uncommitted_contract_of_its_main_checkout(agent):
    git(agent.host.workspace, "rm", "-q", "--cached", "gungnir.toml")
    git(agent.host.workspace, "commit", "-qm", "Keep the contract out")
    side = add_worktree(agent)
    move(agent, side)
    agent.prompt()
    put(side, {"answer.txt": "1\n"})
    assert "grep" in agent.stop()["reason"]
    put(side, {"answer.txt": "42\n", "new.txt": ""})
    assert verdict(agent.stop()) == "proven"


def test_another_sessions_worktree_below_the_folder_is_not_this_turns_work(agent):
    theirs = add_worktree(agent)
    let_the_clock_tick(agent)
    agent.prompt()
    move(agent, theirs, "CwdChanged"), move(agent, agent.host.workspace, "CwdChanged")
    put(theirs, {"answer.txt": "another session's"})
    assert verdict(agent.stop({"mine.txt": ""})) == "proven"
    assert undo_in(agent, agent.host.workspace) == ["mine.txt"]
    assert (theirs / "answer.txt").read_text() == "another session's"


def test_the_brief_comes_again_after_a_compaction_and_not_otherwise(agent):
    assert agent.send("SessionStart", source="compact") == {}
    brief = agent.prompt()["hookSpecificOutput"]["additionalContext"]
    again = agent.send("SessionStart", source="compact")["hookSpecificOutput"]
    assert again == {"hookEventName": "SessionStart", "additionalContext": brief}
    assert (agent.send("SessionStart", source="resume"), agent.stop(), agent.prompt()) == ({},) * 3


def test_gemini_which_reports_no_compaction_gets_the_brief_with_each_prompt(agent):
    agent = Agent(agent.host, "gemini")
    first, _, second = agent.prompt(), agent.stop(), agent.prompt()
    assert second == {"hookSpecificOutput": first["hookSpecificOutput"]}


@pytest.mark.parametrize(
    ("source", "files", "is_held"),
    [
        ("fork", {"kept.txt": "2"}, True),
        ("fork", {"a": ""}, False),
        ("clear", {"kept.txt": "2"}, False),
    ],
)
def test_a_fork_goes_on_with_unproven_work(agent, source, files, is_held):
    agent.prompt(), agent.stop(files), agent.stop()
    agent.about["session_id"] = "one that only asks"
    agent.prompt(), agent.stop()
    agent.about["session_id"] = "the fork"
    agent.send("SessionStart", source=source)
    agent.prompt("Go on")
    assert ("kept.txt was changed" in agent.stop({"other": ""}).get("reason", "")) == is_held


def test_a_fork_can_accept_what_its_parent_left_for_review(agent):
    agent.put({"gungnir.toml": '[[check]]\nhuman = "it looks right"'})
    agent.prompt(), agent.stop({"logo": ""})
    agent.about["session_id"] = "the fork"
    agent.send("SessionStart", source="fork")
    assert "accepted: 1 item" in agent.prompt("gungnir accept")["reason"]


def test_the_users_hook_covers_subfolders_and_is_silent_elsewhere(agent):
    agent.for_user = True
    put(agent.host.root, {"elsewhere/.git/HEAD": "", "workspace/deep/file": ""})
    move(agent, agent.host.root / "elsewhere")
    assert (agent.prompt(), agent.stop(), [*agent.host.home.glob("gungnir/*")]) == ({}, {}, [])
    assert agent.host.gungnir("hook", "install", "claude").returncode == 0
    move(agent, agent.host.workspace / "deep")
    agent.prompt()
    assert agent.stop({"answer.txt": "1\n"})["decision"] == "block"


def test_the_users_hook_leaves_to_the_projects_what_that_gets_too(agent):
    agent.for_user = True
    assert agent.host.gungnir("hook", "install", "claude").returncode == 0
    assert (agent.prompt(), agent.stop({"answer.txt": "1\n"})) == ({}, {})


@pytest.mark.tier("default")
@pytest.mark.parametrize("ignored", ["", ".claude/"])
def test_tests_in_another_worktree_are_not_collected_and_other_ignored_files_stay(agent, ignored):
    test = "import app\n\ndef test_it():\n    assert app.X == 1 and open('.claude/data').read()\n"
    pytest_run = f"{sys.executable} -m pytest -q -o norecursedirs=.git"
    agent.host.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    agent.put({"gungnir.toml": f'[[check]]\ntests = "{pytest_run}"', ".gitignore": ignored})
    agent.put({"app.py": "X = 0\n", "test_app.py": test, ".claude/data": "1"})
    commit_all(agent.host.workspace)
    put(add_worktree(agent), {"test_theirs.py": "def test_half_done():\n    assert False\n"})
    agent.prompt()
    assert verdict(agent.stop({"app.py": "X = 1\n"})) == "proven"
