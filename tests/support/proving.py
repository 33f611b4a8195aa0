"""Many sessions in one real host, each with its own workspace, script and `/prove` contract."""

import concurrent.futures
import contextlib
import itertools
import json
import re
import subprocess
import sys
import threading
import uuid
from pathlib import Path

from support.processes import PATIENCE, wait_until
from support.sessions import text_of

from gungnir_loop.host.session_log import SessionLog
from gungnir_loop.ledger import events
from gungnir_loop.ledger.run_fold import run_stream
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.ledger.stream import name_of
from gungnir_loop.testing import call

GUNGNIR = [sys.executable, "-P", "-m", "gungnir_loop"]


def put(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content, encoding="utf-8")


def complete_goal(request):
    goal_id = re.findall(r'"id":"(goal-[^"]+)"', request.text)[-1]
    return call("update_goal", goal_id=goal_id, revision=1, action="complete")


def run_json(host, *arguments, apart=False):
    """`gungnir run --json`: its object, with `exit` and `stderr` added."""
    ran = (host.gungnir_apart if apart else host.gungnir)("run", "--json", *arguments)
    assert ran.stdout, ran.stderr
    return json.loads(ran.stdout) | {"exit": ran.returncode, "stderr": ran.stderr}


def recorded(home, session):
    with Ledger(home) as ledger:
        return run_stream(ledger, session).state, list(ledger.read(session))


@contextlib.contextmanager
def console(host):
    plugin = str(Path(__file__).with_name("console.mjs"))
    off = [{"id": row, "disabled": True} for row in ("headless-runner", "headless-startup")]
    patch = host.patch(*off, {"insert": [{"id": "console", "name": plugin}]})
    command = host.command()
    host.patches.remove(patch)
    errors = host.root / "console.stderr"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with (
        errors.open("wb") as stderr,
        subprocess.Popen(
            command, cwd=host.workspace, env=host.env, stderr=stderr, **pipes
        ) as child,
    ):
        opened = Console(host, child, errors)
        try:
            yield opened
        finally:
            child.stdin.close()
            opened.reader.join(PATIENCE)
            child.kill()


class Console:
    def __init__(self, host, child, errors):
        self.host = host
        self.errors = errors
        self.pid = child.pid
        self._child = child
        self._ids = itertools.count()
        self._answers = {}
        self.reader = threading.Thread(target=self._read, daemon=True)
        self.reader.start()

    def ask(self, op, **arguments):
        number = next(self._ids)
        answer = self._answers[number] = concurrent.futures.Future()
        print(json.dumps({"id": number, "op": op, **arguments}), file=self._child.stdin, flush=True)
        message = answer.result(PATIENCE)
        assert "error" not in message, message
        return message["value"]

    def _read(self):
        for message in map(json.loads, self._child.stdout):
            self._answers.pop(message["id"]).set_result(message)
        for answer in self._answers.values():
            answer.set_result({"error": self.errors.read_text()})


class Case:
    def __init__(self, console, folder, **options):
        self.console = console
        self.id = f"session-{uuid.uuid4()}"
        self.task = f"task {uuid.uuid4()}"
        self.folder = folder.resolve()
        self.workspace = self.folder / "my workspace é"
        self.workspace.mkdir()
        self.ask("open", cwd=str(self.workspace), **options)

    def ask(self, op, **arguments):
        return self.console.ask(op, session=self.id, **arguments)

    def put(self, files):
        put(self.workspace, files)

    def lock(self, contract):
        put(self.folder, {"contract.toml": contract})
        answer = self.ask("command", line=f"/prove {self.folder / 'contract.toml'}")
        assert answer["kind"] == "success", answer

    def start(self, contract, *steps):
        if contract is not None:
            self.lock(contract)
        self.console.host.model.script(*steps, when=self.task)
        self.ask("followup", text=self.task)

    def run(self, contract, *steps):
        self.start(contract, *steps)
        return self.finish()

    def finish(self):
        self.ask("idle")
        return wait_until(lambda: self.state.end)

    def child(self, *steps):
        """The prompt of a subagent that has this script."""
        prompt = f"child {uuid.uuid4()}"
        self.console.host.model.script(*steps, when=prompt)
        return prompt

    def wait_until_waiting(self, times=1):
        wait_until(lambda: len(self.recorded(events.Waited)) >= times)

    @property
    def state(self):
        return recorded(self.console.host.home, self.id)[0]

    def recorded(self, kind):
        _, rows = recorded(self.console.host.home, self.id)
        return [row.data for row in rows if row.type == name_of(kind)]

    @property
    def notices(self):
        return [notice["kind"] for notice in self.recorded(events.Notified)]

    @property
    def requests(self):
        return [each for each in self.console.host.model.requests if each.session == self.id]

    @property
    def log(self):
        return SessionLog(self.folder, {}, self.ask("events"))

    def told(self, source="gungnir"):
        """The texts of the logged user messages that came from this source."""
        messages = self.log.data("user/message")
        return [text_of(message) for message in messages if message["source"]["kind"] == source]
