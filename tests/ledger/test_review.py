"""Work that needs review, over several turns: under hooks, with no host and the real unittest."""

import sys

import pytest
from commands.hook.test_agent_run import Agent
from support.proving import put
from support.trees import commit_all

import gungnir_loop
from gungnir_loop import UsageError

BROAD = pytest.mark.tier("all")
COMMAND = f"{sys.executable} -B -m unittest"
CODE = "def greet():\n    return 'hi'\n"
HEAD = "import unittest, app\nclass T(unittest.TestCase):\n"
TEST = f"{HEAD}    def test_greet(self):\n        assert app.greet() == 'hi'\n"
BEFORE = {"app.py": CODE, "test_app.py": TEST}
REWORDED = {name: text.replace("hi", "hello") for name, text in BEFORE.items()}
DECLARED = "Done.\n\n**Changed tests:** the greeting is longer."
HALF = {"app.py": f"{CODE}def half(n):\n    return n / 2\n"}


@pytest.fixture
def agent(host):
    put(host.workspace, {**BEFORE, "gungnir.toml": f"[[check]]\ntests = '''{COMMAND} '''\n"})
    commit_all(host.workspace)
    return Agent(host)


def turn(agent, files, answer="Done."):
    """What the user reads of a turn that is not sent back."""
    agent.prompt()
    agent.put(files)
    said = agent.send("Stop", last_assistant_message=answer)
    assert "decision" not in said, said
    return said["systemMessage"].removeprefix("[Gungnir] ")


def test_a_declared_item_is_never_sent_back_and_stays_listed_until_it_is_accepted(agent):
    item = [
        "  1. An expectation changed: test_app.T.test_greet",
        "     - assert app.greet() == 'hi'",
        "     + assert app.greet() == 'hello'",
        "     The model's reason: the greeting is longer.",
        "To accept it: send the message gungnir accept",
    ]
    assert turn(agent, REWORDED, DECLARED).splitlines() == [
        "needs review: an expectation changed",
        *item,
    ]
    assert turn(agent, {"README.md": "It greets.\n"}).splitlines() == [
        "unbroken: no code changed; 1 test still passes",
        "Still to review, from earlier turns:",
        *item,
    ]
    taken = agent.prompt("gungnir accept")
    assert (taken["decision"], "accepted: 1 item" in taken["reason"]) == ("block", True)
    assert "has accepted it" in agent.prompt()["hookSpecificOutput"]["additionalContext"]
    assert (agent.stop(), agent.prompt(), agent.stop()) == ({}, {}, {})
    assert "nothing waits for review" in agent.prompt("gungnir accept")["reason"]
    assert agent.status()["turns"][0]["accepted"]


@BROAD
def test_a_declaration_spares_only_its_own_question_and_raises_no_verdict(agent):
    agent.prompt()
    agent.put(REWORDED)
    asked = agent.send("Stop", last_assistant_message="No new test: none is needed")
    assert "test_greet passed before" in asked["reason"] and "`Changed tests:" in asked["reason"]
    assert "needs review" in agent.stop()["systemMessage"]
    agent.prompt()
    agent.put({"app.py": CODE})
    assert "1 test fails" in agent.send("Stop", last_assistant_message=DECLARED)["reason"]


@BROAD
def test_an_item_that_the_work_takes_back_is_gone_and_one_that_it_rewords_is_not(agent):
    turn(agent, REWORDED, DECLARED)
    other = {name: text.replace("hi", "hey") for name, text in BEFORE.items()}
    assert turn(agent, other, DECLARED).count("An expectation changed") == 2
    turn(agent, REWORDED)
    assert len(agent.status()["earlier_items"]) == 1
    shown = turn(agent, {**BEFORE, "test_app.py": f"{TEST}# It was better so.\n"})
    assert shown.startswith("proven: ") and "To accept" not in shown


@BROAD
def test_a_turn_that_adds_the_missing_test_proves_the_one_before_it(agent):
    assert "no test shows the change" in turn(agent, HALF, "No new test: it is trivial")
    test = f"{TEST}    def test_half(self):\n        assert app.half(3) == 1.5\n"
    shown = turn(agent, {"test_app.py": test})
    assert shown.startswith("proven: test_app.T.test_half failed on the old code")
    assert "To accept" not in shown


def test_blocked_ends_the_turn_with_no_check_and_cannot_be_accepted(agent):
    assert turn(agent, {"app.py": "("}, "Blocked: no key") == "blocked: no key"
    assert (agent.status()["cause"], agent.status()["checks"]) == ("blocked", [])
    with pytest.raises(UsageError, match="this is blocked"):
        agent.call(gungnir_loop.accept)


def test_an_accepted_check_passes_for_those_files_and_for_no_others(agent):
    agent.put(REWORDED)
    result = agent.call(gungnir_loop.check)
    assert (result.outcome, result.cause, result.exit_code) == ("unproven", "needs-review", 3)
    for shell in ("DSH_SHELL", "CLAUDE_CODE_CHILD_SESSION"):
        with pytest.raises(UsageError, match="a person's decision"):
            gungnir_loop.accept(result.session, env=agent.host.env | {shell: "1"})
    weaker = {"test_app.py": REWORDED["test_app.py"].replace("==", "in")}
    agent.put(weaker)
    with pytest.raises(UsageError, match=r"test_app\.py changed after"):
        agent.call(gungnir_loop.accept)
    agent.put({**REWORDED, "README.md": "Mine.\n"})
    assert agent.call(gungnir_loop.accept).items == result.items
    assert agent.call(gungnir_loop.check).outcome == "proven"
    agent.put(weaker)
    assert agent.call(gungnir_loop.check).cause == "needs-review"
