"""Turns under another agent's hooks. `make trial` shows the same with the real clients."""

import io
import json
import subprocess
import sys

import pytest
from support.proving import put
from support.trees import commit_all

import gungnir_loop
from gungnir_loop.commands.hook.dialects import DIALECTS
from gungnir_loop.commands.hook.handler import handle_hook_event
from gungnir_loop.commands.hook.protocol import HookOptions

pytestmark = pytest.mark.tier("quick")
ANSWER = '[[check]]\nrun = "grep -qx 42 answer.txt"\n'
WEAK = '[[check]]\nrun = "true"\n'


class Agent:
    def __init__(self, host, name="claude"):
        self.host, self.dialect, self.file = host, DIALECTS[name], None
        self.for_user = False
        folder = str(host.workspace)
        self.about = {"session_id": "one", "cwd": folder}
        if name == "cursor":
            self.about = {"conversation_id": "one", "workspace_roots": [folder]}
            self.about |= {"cursor_version": "3", "status": "completed", "loop_count": 0}

    def send(self, event, **more):
        raw = json.dumps({**self.about, "hook_event_name": event, **more}).encode()
        options = HookOptions(self.file, self.for_user)
        return handle_hook_event(self.dialect, io.BytesIO(raw), options, self.host.env)[0]

    def prompt(self, text="Do it"):
        return self.send(self.dialect.prompt_event, prompt=text)

    def stop(self, files=(), **more):
        self.put(files)
        return self.send(self.dialect.stop_event, **{self.dialect.last_words: "Done."}, **more)

    def put(self, files):
        put(self.host.workspace, dict(files))

    def call(self, command, *arguments, **options):
        return command(*arguments, **options, cwd=self.host.workspace, env=self.host.env)

    def status(self):
        return json.loads(self.host.gungnir("status", "--json").stdout)[0]


@pytest.fixture
def agent(host):
    put(host.workspace, {"gungnir.toml": ANSWER, "answer.txt": "0\n"})
    return Agent(host)


def verdict(output):
    assert "decision" not in output
    return output["systemMessage"].removeprefix("[Gungnir] ").partition(":")[0]


@pytest.mark.parametrize(
    ("name", "refusal"), [("claude", "block"), ("codex", "block"), ("gemini", "deny")]
)
def test_a_false_done_goes_back_and_the_fix_is_proven(agent, name, refusal):
    agent = Agent(agent.host, name)
    told = agent.prompt()
    assert "using gungnir.toml" in told["systemMessage"]
    assert "grep -qx" in told["hookSpecificOutput"]["additionalContext"]
    refused = agent.stop({"answer.txt": "41\n"})
    assert (refused["decision"], "exit 1" in refused["reason"]) == (refusal, True)
    assert agent.prompt(refused["reason"]) == {}
    assert verdict(agent.stop({"answer.txt": "42\n"})) == "proven"
    assert (agent.stop(), len(agent.status()["turns"])) == ({}, 1)


def test_a_question_runs_no_check_and_loads_no_judge(agent):
    agent.prompt()
    assert agent.stop() == {}
    program = """if True:
        import sys
        from gungnir_loop.cli import main
        main(["hook", "judge", "claude"], standalone_mode=False)
        print(*sys.modules)
    """
    for event in ("UserPromptSubmit", "Stop"):
        given = json.dumps({**agent.about, "hook_event_name": event, "prompt": "Why?"})
        command = [sys.executable, "-P", "-c", program]
        ran = subprocess.run(command, input=given.encode(), env=agent.host.env, capture_output=True)
        output, *loaded = ran.stdout.decode().split()
        assert output == "{}"
        assert {"anyio", "pluggy", "pygit2", "rich"}.isdisjoint(loaded)
    assert [turn["outcome"] for turn in agent.status()["turns"]] == ["completed"] * 2


def test_it_lets_go_at_the_limit_and_no_later_prompt_launders_the_work(agent):
    agent.put({"gungnir.toml": 'protect = ["answer.txt"]\n[limits]\nrefusals = 2'})
    agent.prompt()
    *refused, last = (agent.stop({"answer.txt": str(number)}) for number in range(3))
    assert [each["decision"] for each in refused] == ["block"] * 2
    assert "failed: still failing after 2 refusals" in last["systemMessage"]
    agent.prompt("Why?")
    assert "still not passed" in agent.stop()["systemMessage"]
    agent.prompt("Go on")
    assert "answer.txt was changed" in agent.stop({"other": ""})["reason"]
    assert "did nothing after a refusal" in agent.stop()["systemMessage"]


def test_interrupted_work_is_judged_at_the_next_stop_and_undo_leaves_it(agent):
    agent.put({"gungnir.toml": 'protect = ["answer.txt"]'})
    agent.prompt()
    agent.put({"answer.txt": "by either of them"})
    assert agent.status()["standing"] == "unfinished"
    agent.prompt("Stop that")
    assert "answer.txt was changed" in agent.stop()["reason"]
    agent.stop()
    assert agent.call(gungnir_loop.undo).files == []


def test_a_stop_waits_for_subagents_and_not_for_a_server(agent):
    agent.prompt()
    assert agent.stop(background_tasks=[{"type": "subagent"}]) == {}
    agent.put({"answer.txt": "by the subagent"})
    agent.prompt("The subagent has finished")
    assert agent.stop(background_tasks=[{"type": "shell"}])["decision"] == "block"


def test_codex_is_told_of_an_unproven_end_in_a_way_that_exec_shows(agent):
    agent = Agent(agent.host, "codex")
    agent.prompt(), agent.stop({"answer.txt": "1"})
    ended = agent.stop()
    assert (ended["continue"], ended["stopReason"][:17]) == (False, "[Gungnir] failed:")


def test_changes_undo_status_and_report_cover_the_agents_work_and_not_the_users(agent):
    agent.prompt("First")
    agent.stop({"answer.txt": "42\n"})
    agent.put({"mine.txt": "the user's"})
    agent.prompt("Second <b>")
    agent.stop({"more.txt": "the agent's"})
    changed = [[f.path for f in agent.call(gungnir_loop.changes, turn=k).files] for k in (None, 2)]
    assert changed == [["answer.txt", "more.txt"], ["more.txt"]]
    assert "Done." in agent.host.gungnir("status", agent.status()["session"]).stdout
    assert agent.host.gungnir("report", "-o", "../page.html").returncode == 0
    assert "Proven: Second &lt;b&gt;" in (agent.host.root / "page.html").read_text()
    assert sorted(agent.call(gungnir_loop.undo).files) == changed[0]
    assert (agent.host.workspace / "mine.txt").exists()


def test_the_agent_cannot_change_its_checks_and_the_user_can(agent):
    agent.prompt()
    assert "grep" in agent.stop({"gungnir.toml": WEAK})["reason"]
    assert "must approve" in agent.stop({"answer.txt": "42\n"})["reason"]
    assert "the contract's file was edited" in agent.stop()["systemMessage"]
    assert agent.prompt("Go on") == {}
    assert "grep" in agent.stop({"answer.txt": "1\n"})["reason"]

    agent.put({"gungnir.toml": ANSWER})
    agent.about["session_id"] = "two"
    agent.prompt()
    assert [agent.stop({"answer.txt": "2\n"}), agent.stop()][1]["systemMessage"].count("] failed")
    agent.put({"gungnir.toml": WEAK})
    assert agent.prompt()["systemMessage"].endswith("using gungnir.toml: true")
    assert verdict(agent.stop({"answer.txt": "3\n"})) == "proven"


def test_an_edit_of_the_checks_that_the_user_accepts_holds_from_the_next_prompt(agent):
    agent.prompt(), agent.stop({"answer.txt": "42\n", "gungnir.toml": WEAK}), agent.stop()
    accepting = agent.call(
        gungnir_loop.check, agent.status()["session"], may_change=["gungnir.toml"]
    )
    assert accepting.outcome == "proven"
    agent.prompt()
    assert verdict(agent.stop({"answer.txt": "1"})) == "proven"
    assert [turn["outcome"] for turn in agent.status()["turns"]] == ["unproven", "proven"]


@pytest.mark.parametrize("fault", ["contract", "ledger", "command", "no prompt", "disabled"])
def test_a_fault_holds_nobody_up_and_is_no_pass(agent, fault):
    if fault == "contract":
        agent.prompt(), agent.stop()
        agent.put({"gungnir.toml": "not toml"})
    elif fault == "ledger":
        put(agent.host.home, {"gungnir/ledger.sqlite": "no database" * 100})
    elif fault == "command":
        agent.put({"gungnir.toml": '[[check]]\ntests = "no-such-runner"'})
    elif fault == "disabled":
        agent.host.env["GUNGNIR_DISABLE"] = "prove"
    assert fault == "no prompt" or "decision" not in agent.prompt()
    assert verdict(agent.stop({"answer.txt": "42\n"})) == "not judged, so the work is unproven"
    if fault in ("contract", "command"):
        agent.put({"gungnir.toml": ANSWER})
        agent.prompt("I have mended it")
        assert verdict(agent.stop()) == "proven"


def test_a_file_that_the_user_names_may_pass_a_secret_which_stays_masked(agent):
    agent.host.env["MY_TOKEN"] = "abcdefgh12345678"
    agent.put({"own.toml": 'env = ["MY_TOKEN"]\n[[check]]\nrun = "echo is $MY_TOKEN; false"'})
    agent.file = "own.toml"
    agent.prompt("Use abcdefgh12345678")
    reason = agent.stop({"answer.txt": "1"})["reason"]
    assert "is [" in agent.stop({"own.toml": WEAK})["reason"]
    assert agent.status()["checks"][-1]["status"] == "open"
    assert ("is [" in reason, "abcdefgh" in reason + json.dumps(agent.status())) == (True, False)


def test_files_that_cannot_be_hidden_are_not_taken_for_hidden(agent):
    agent.put({"own.toml": f'hide = ["answer.txt"]\n{ANSWER}'})
    agent.file = "own.toml"
    assert "cannot keep files" in agent.prompt()["systemMessage"]


def test_cursor_is_judged_once_and_has_its_model_relay_an_unproven_end_once(agent):
    cursor = Agent(agent.host, "cursor")
    agent.about |= cursor.about
    assert (cursor.prompt(), agent.prompt()) == ({"continue": True}, {})
    assert (cursor.stop({"answer.txt": "1"}, status="aborted"), agent.stop()) == ({}, {})
    assert "not done" in cursor.stop()["followup_message"]
    relay = cursor.stop(loop_count=1)["followup_message"]
    assert "tell the user this:\n[Gungnir] failed" in relay
    cursor.prompt(relay)
    assert "not done" in cursor.stop({"answer.txt": "2"}, loop_count=2)["followup_message"]
    assert cursor.stop(loop_count=3) == {}


@pytest.mark.tier("default")
def test_committed_work_is_judged_and_each_turn_needs_its_own_witness(agent):
    test = "import code_\n\ndef test_{0}():\n    assert code_.{0}() == 1\n".format
    code = "def one():\n    return {}\n\n\ndef two():\n    return {}\n".format
    agent.host.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    agent.put({"gungnir.toml": f'[[check]]\ntests = "{sys.executable} -m pytest -q"'})
    agent.put({"code_.py": code(0, 0), "test_one.py": test("one")})
    commit_all(agent.host.workspace)
    agent.prompt()
    agent.put({"code_.py": code(1, 5)})
    commit_all(agent.host.workspace)
    agent.about["cwd"] = str(agent.host.root)
    shown = agent.stop()["systemMessage"]
    assert "proven: test_one.py::test_one failed before" in shown
    assert "Notes:\n  code_.py:6  no test runs this" in shown
    agent.prompt("Describe it")
    assert verdict(agent.stop({"README.md": "Counts."})) == "unbroken"
    assert agent.stop({"code_.py": code(1, 1)})["decision"] == "block"
    assert "To accept it: send the message gungnir accept" in agent.stop()["systemMessage"]
