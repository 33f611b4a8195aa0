"""The same rules in the real host, with the scripted model, and under another agent's hooks."""

import shlex
import sys

from commands.hook.test_agent_run import Agent
from support.proving import put

from gungnir_loop.testing import bash, say

COMMAND = f"{shlex.quote(sys.executable)} -B -m unittest"
TESTS = "import unittest, app\nclass T(unittest.TestCase):\n    def test_old(self): assert app\n"


def test_a_stub_is_questioned_once_and_then_open(host, model):
    put(host.workspace, {"app.py": "", "test_app.py": TESTS})
    stub = "echo 'def half(n): pass' > app.py"
    test = "echo '    def test_half(self): assert app.half{}' >> test_app.py"
    model.script(bash(f"{stub}; {test.format('')}"), say("Done."), say("It is done."))
    ran = host.gungnir("run", "Add half", "--tests", COMMAND)
    assert ran.returncode == 3
    assert "no witness runs half in app.py" in model.requests[2].news
    assert "app.py:1  no test runs this" in ran.stderr and "gungnir accept" in ran.stderr
    assert len(model.requests) == 3


def test_a_hook_lets_a_turn_without_code_end_unbroken(host):
    contract = f"[[check]]\ntests = '''{COMMAND} '''\n"
    put(host.workspace, {"app.py": "", "test_app.py": TESTS, "gungnir.toml": contract})
    agent = Agent(host)
    agent.prompt()
    said = agent.stop({"README.md": "It halves.\n"})
    assert said == {"systemMessage": "[Gungnir] unbroken: no code changed; 1 test still passes"}
    agent.prompt()
    assert agent.stop({"app.py": "print(1)\n"})["decision"] == "block"
