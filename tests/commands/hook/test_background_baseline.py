"""The baseline that a prompt's hook takes in the background, in the real sandbox."""

import io
import json
import socket
import sys

import pytest
from support.processes import PATIENCE
from support.proving import put

from gungnir_loop.commands.hook.background_baseline import await_baselines
from gungnir_loop.commands.hook.dialects import DIALECTS
from gungnir_loop.commands.hook.handler import handle_hook_event
from gungnir_loop.commands.hook.protocol import HookOptions
from gungnir_loop.judge.proof.experiment import Laboratory
from gungnir_loop.place import Place
from gungnir_loop.sandbox.executor import Executor

# The hook leaves its process running, as it is meant to.
pytestmark = pytest.mark.filterwarnings("ignore:subprocess .* is still running:ResourceWarning")
TEST = """\
import os, socket, unittest, calc
class T(unittest.TestCase):
    def test_it(self):
        {}
"""
FIX = {
    "calc.py": "def add(a, b):\n    return a + b\n",
    "test_new.py": TEST.format("self.assertEqual(calc.add(1, 2), 3)"),
}


class Session:
    def __init__(self, user, monkeypatch):
        self.user, self.runs = user, []
        self.place = Place(user.workspace, user.gungnir_home, user.env)
        if Executor.local(self.place).offline() is None:
            pytest.skip("only bubblewrap can take the network away")
        real = Laboratory._run

        def counted(laboratory, experiment):
            self.runs.append(experiment.title)
            return real(laboratory, experiment)

        monkeypatch.setattr(Laboratory, "_run", counted)

    def prompt(self, old_test):
        contract = f'[[check]]\ntests = "{sys.executable} -m unittest"\n'
        files = {"calc.py": "def add(a, b):\n    return a - b\n", "gungnir.toml": contract}
        put(self.user.workspace, files | {"test_old.py": TEST.format(old_test)})
        self._send("UserPromptSubmit", prompt="Mend it")
        await_baselines(self.place, PATIENCE)

    def stop(self, files):
        put(self.user.workspace, files)
        return self._send("Stop", last_assistant_message="Done.")

    def _send(self, event, **more):
        about = {"session_id": "one", "cwd": str(self.user.workspace), "hook_event_name": event}
        raw = io.BytesIO(json.dumps(about | more).encode())
        return handle_hook_event(DIALECTS["claude"], raw, HookOptions(), self.user.env)[1]


@pytest.fixture
def session(user, monkeypatch):
    return Session(user, monkeypatch)


def test_the_stop_finds_the_baseline_taken(session):
    session.prompt("self.assertEqual(calc.add(1, 0), 1)")
    assert "] proven" in session.stop(FIX)
    assert session.runs[0] == "after the work"


def test_a_changed_variable_has_the_baseline_taken_again(session):
    session.prompt("self.assertEqual(calc.add(1, 0), 1)")
    session.user.env["MODE"] = "another"
    assert "] proven" in session.stop(FIX)
    assert session.runs[0] == "before the work"


def test_it_reaches_no_server_and_a_test_that_was_skipped_for_that_still_counts(session):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        reaches = f"socket.socket().connect_ex({server.getsockname()}) == 0"
        session.prompt(f"{reaches} and not hasattr(calc, 'OFF') or self.skipTest('no server')")
        with pytest.raises(BlockingIOError):
            server.accept()
        told = session.stop(FIX | {"calc.py": FIX["calc.py"] + "OFF = 1\n"})
    assert "proven" not in told.replace("unproven", "")
    assert session.runs[:2] == ["what was skipped before the work (1 test)", "before the work"]
