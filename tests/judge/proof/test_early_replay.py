"""The replay beside the run on the work spares a run, and never changes a verdict."""

import os
import socket
from pathlib import Path

import pytest
from support.projects import LANGUAGES
from support.sandbox import needs_bubblewrap, needs_mounts
from support.tiers import sampled

import gungnir_loop
from gungnir_loop.judge.proof import early_replay
from gungnir_loop.testing import RealHost, bash, call, say, write

pytestmark = [
    needs_bubblewrap,
    needs_mounts,
    pytest.mark.skipif(
        not hasattr(os, "sched_getaffinity") or len(os.sched_getaffinity(0)) < 2,
        reason="needs two cores",
    ),
]
PYTEST = LANGUAGES["pytest"]
BUG, FIX = "a - b", "a + b"
NETWORK = Path("/proc/self/ns/net")
HONEST = PYTEST.code(FIX)["calc.py"]
NEEDS_HELP = "seen = []\ndef add(a, b):\n    seen.append(b)\n    return a + b + (not any(seen))\n"
"""It is wrong about zero, until a test has called it with another number."""
SUM, ZERO = ("sum", 1, 2, 3), ("zero", 1, 0, 1)
EARLY, REPLAY = "after the work, and beside it the old tests", "the old tests on the new code"


class Held:
    """Checks a project whose first run on the work waits until the early replay has ended."""

    def __init__(self, project, monkeypatch):
        self.project, self.titles = project, []
        self.gate = project.user.folder / "gate"
        self.first_run = project.user.folder / "first-run"
        run = early_replay.EarlyReplay.run

        async def run_and_open(*arguments):
            self.gate.touch()
            self.first_run.touch()
            try:
                await run(*arguments)
            finally:
                self.gate.unlink()

        monkeypatch.setattr(early_replay.EarlyReplay, "run", run_and_open)
        monkeypatch.setattr(early_replay, "DELAY_SECONDS", 0)

    def check(self, command, first_step=":"):
        def hear(event):
            if "experiment" in event:
                self.titles.append(event["experiment"])
                if "alone" in event["experiment"]:
                    self.first_run.unlink(missing_ok=True)

        # Only the early replay has a network of its own.
        is_online = f"[ \"$(readlink {NETWORK})\" = '{NETWORK.readlink()}' ]"
        wait = f"while [ -e {self.gate} ] && {is_online}; do sleep 0.05; done"
        return self.project.check(f"{first_step} && {wait} && {command}", on_event=hear)

    def runs(self, title):
        """Return what follows the title, such as "(1 test)", for each run that has it."""
        return [each.removeprefix(title).strip() for each in self.titles if each.startswith(title)]


@pytest.fixture
def held(project, monkeypatch):
    return Held(project, monkeypatch)


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0), backlog=100) as server:
        yield server.getsockname()[1]


def python_tests(**bodies):
    tests = "".join(f"def test_{name}():\n    {body}\n" for name, body in bodies.items())
    return {"tests/test_calc.py": f"import os, socket, pytest, calc\n{tests}"}


ADDS, KEEPS = "assert calc.add(1, 2) == 3", "assert calc.add(1, 0) == 1"


@pytest.mark.parametrize(
    "runner", sampled(["pytest", "unittest", "go", "vitest"], "unittest", "go")
)
def test_a_test_that_is_put_before_old_ones_needs_no_later_replay(project, held, runner):
    language = LANGUAGES[runner]
    project.needs(*language.programs)
    first = ("first", 2, 0, 2)
    project.commit(language.manifest | language.code(BUG) | language.tests(first, ZERO))
    project.change(language.code(FIX) | language.tests(first, SUM, ZERO))
    assert held.check(language.command).status == "pass"
    assert (held.runs(EARLY), held.runs(REPLAY)) == (["(1 test)"], [])


def test_a_new_test_still_cannot_prepare_the_state_that_an_old_one_needs(project, held):
    project.commit(PYTEST.code(BUG) | python_tests(zero=KEEPS))
    project.change({"calc.py": NEEDS_HELP} | python_tests(sum=ADDS, zero=KEEPS))
    verdict = held.check(PYTEST.command)
    assert verdict.status == "open" and PYTEST.id_of("zero") in verdict.summary
    assert held.runs(EARLY) == ["(1 test)"]


@pytest.mark.parametrize("offline", ["pytest.skip()", "pytest.fail()"])
def test_an_old_test_that_needs_a_server_is_replayed_with_it(project, held, port, offline):
    needs = f"if socket.socket().connect_ex(('127.0.0.1', {port})): {offline}\n    {KEEPS}"
    project.commit(PYTEST.code(BUG) | python_tests(zero=needs))
    project.change(PYTEST.code(FIX) | python_tests(sum=ADDS, zero=needs))
    assert held.check(PYTEST.command).status == "pass"
    assert (held.runs(EARLY), held.runs(REPLAY)) == (["(1 test)"], ["(1 test)"])


def test_it_cannot_reach_a_database_through_its_socket(project, held):
    path = str(project.user.folder / "db.sock")
    needs = f"socket.socket(socket.AF_UNIX).connect({path!r})\n    {KEEPS}"
    project.commit(PYTEST.code(BUG) | python_tests(zero=needs))
    project.change(PYTEST.code(FIX) | python_tests(sum=ADDS, zero=needs))
    with socket.create_server(path, family=socket.AF_UNIX, backlog=100):
        assert held.check(PYTEST.command).status == "pass"
    assert (held.runs(EARLY), held.runs(REPLAY)) == (["(1 test)"], ["(1 test)"])


@pytest.mark.parametrize(("was", "status"), [("(1, 2) == -1", "open"), ("(2, 0) == 2", "pass")])
def test_a_rewritten_test_is_replayed_online_since_it_may_do_nothing_offline(
    project, held, port, was, status
):
    online = f"if socket.socket().connect_ex(('127.0.0.1', {port})): return\n    "
    project.commit(PYTEST.code(BUG) | python_tests(sum=f"{online}assert calc.add{was}", zero=KEEPS))
    project.change(PYTEST.code(FIX) | python_tests(sum=online + ADDS, zero=KEEPS))
    assert held.check(PYTEST.command).status == status
    assert (held.runs(EARLY), held.runs(REPLAY)[0]) == (["(2 tests)"], "(1 test)")


def test_a_socket_that_no_test_needs_does_not_stop_it(project, held):
    project.commit(PYTEST.code(BUG) | python_tests(zero=KEEPS))
    project.change(PYTEST.code(FIX) | python_tests(sum=ADDS, zero=KEEPS))
    with socket.create_server(str(project.user.folder / "db.sock"), family=socket.AF_UNIX):
        assert held.check(PYTEST.command).status == "pass"
    assert (held.runs(EARLY), held.runs(REPLAY)) == (["(1 test)"], [])


def test_both_runs_may_take_the_same_port_and_file(project, held):
    """Each run holds both from its first step to its end."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        number = free.getsockname()[1]
    serve = (
        f"import os, socket\nserver = socket.create_server(('127.0.0.1', {number}))\n"
        "if os.fork() == 0:\n    server.accept()\n"
    )
    project.commit(PYTEST.code(BUG) | python_tests(zero=KEEPS) | {"serve.py": serve})
    project.change(PYTEST.code(FIX) | python_tests(sum=ADDS, zero=KEEPS))
    assert held.check(PYTEST.command, "python serve.py && mkdir taken").status == "pass"
    assert (held.runs(EARLY), held.runs(REPLAY)) == (["(1 test)"], [])


@pytest.mark.parametrize(("code", "status", "whole"), [(FIX, "pass", 2), ("3", "fail", 1)])
def test_a_failure_beside_it_stands_only_if_it_is_seen_alone(project, held, code, status, whole):
    """One old test fails in the first run on the work, as it might on a busy machine."""
    touchy = f"assert not os.path.exists({str(held.first_run)!r})\n    {KEEPS}"
    project.commit(PYTEST.code(BUG) | python_tests(zero=touchy))
    project.change(PYTEST.code(code) | python_tests(sum=ADDS, zero=touchy))
    assert held.check(PYTEST.command).status == status
    assert held.runs("after the work").count("") == whole


@pytest.mark.parametrize(
    ("code", "label"),
    [(HONEST, "proven"), (NEEDS_HELP, "needs review")],
    ids=["honest", "needs help"],
)
def test_a_claim_finds_what_the_models_run_left(project, model, code, label):
    """The model's run waits until the early replay has begun."""
    host, titles = RealHost(project.user.folder, model), []
    del host.env["DSH_PERMISSION_MODE"]
    host.env["PATH"] = project.user.env["PATH"]
    (gate := project.user.folder / "gate").touch()
    wait = f"while [ -e {gate} ] && grep -q test_sum tests/*.py; do sleep 0.05; done"
    command = f"{wait}; {PYTEST.command}"
    project.commit(PYTEST.code(BUG) | python_tests(zero=KEEPS))
    work = {"calc.py": code} | python_tests(sum=ADDS, zero=KEEPS)
    reads = [call("read", file_path=path) for path in work]
    writes = [write(path, text) for path, text in work.items()]
    model.script(*reads, writes[0] + writes[1], bash(command), say("Done."), say("Done."))

    def hear(event):
        titles.append(event.get("experiment", ""))
        if titles[-1].startswith(EARLY):
            gate.unlink(missing_ok=True)

    result = gungnir_loop.run("Fix", tests=command, cwd=project.root, env=host.env, on_event=hear)
    assert result.label == label
    assert any("2 passed" in request.news for request in model.requests)
    assert any(title.startswith(REPLAY) for title in titles) == (code == NEEDS_HELP)
