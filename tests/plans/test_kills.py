import json
import os
import random
import re
import signal
import sys
from pathlib import Path

import pytest
from support.plans import stage
from support.processes import is_gone, sidecars, started, wait_until

from gungnir_loop.judge.lock import Lock
from gungnir_loop.ledger import events
from gungnir_loop.ledger.run_fold import run_stream
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.ledger.stream import name_of
from gungnir_loop.plans import mutex
from gungnir_loop.plans.model.folder import Folder
from gungnir_loop.plans.state.events import TryBegun
from gungnir_loop.plans.state.plan_state import StageLock
from gungnir_loop.results import Verdict
from gungnir_loop.sandbox.keeper import descendants
from gungnir_loop.testing import Reply, bash, say

KILLED = Path(__file__).parents[1] / "support" / "killed_plan.py"
HANG = Reply(text="Thinking", fault="hang")
STAGES = ["one", "two", "three"]
AFTER_A_PASS = [("heard", "ended"), ("stored", "try-settled")]
LAST_LINES = {
    "checkpoint-": "## Evidence",
    "session-state": "## Final gate",
    "next-actions": "## Stages to finish",
    "risk-ledger": "## Deviations",
    "resume-prompt": "## Next action",
}


def seeded_points(seed):
    """Twenty. The last two fall after the last stage: in the final gate, and in its files."""
    chance = random.Random(seed)
    points = [("open", str(n)) for n in chance.sample(range(1, 50), 6)]
    points += [("os.rename", str(chance.randint(1, 4))) for _ in range(4)]
    points += [("stored", "try-begun"), ("stored", "try-session"), *AFTER_A_PASS]
    points += [("heard", what) for what in ("boot", "session", "tool_call", "tool_result")]
    chance.shuffle(points)
    return [*points, ("stored", "plan-verified"), ("os.rename", "1")]


def passed_sessions(host):
    """By stage, whether each of its sessions got through its gate, as their own streams say."""
    found = {name: [] for name in STAGES}
    with Ledger(host.home) as ledger:
        for session in reversed(ledger.streams(name_of(events.Locked))):
            run = run_stream(ledger, session).state
            if named := re.search(r"stage (\w+), try", run.task):
                found[named[1]].append((session, run.claim.is_judged))
    return found


@pytest.mark.timeout(480)
@pytest.mark.tier("all")
def test_a_plan_killed_at_twenty_points_goes_on_and_redoes_no_finished_stage(project, host, model):
    project.plan(*(stage(name, f'scope = ["notes/{name}"]') for name in STAGES))
    host.env["TMPDIR"] = str(host.root)  # a killed run cannot remove its scratch folders
    drafts_seen = 0
    for number, point in enumerate(seeded_points(6), 1):

        def work(request, may_finish=point in AFTER_A_PASS or number > 18):
            name = re.search(r"Do stage (\w+)", request.text)[1]
            if not any(message["role"] == "assistant" for message in request.messages):
                return bash(f"mkdir -p notes && touch notes/{name}")
            return say("Done.") if may_finish else HANG

        model.otherwise = work
        ran = host.run([sys.executable, "-P", str(KILLED), *point, "plan", "run", project.name])
        assert ran.returncode == -signal.SIGKILL, (point, ran.stderr)
        with mutex.lock_plan(host.home, Folder(project.root, project.name)):
            pass  # the old host has left, and cannot hear the next point's script
        for name in project.files():
            drafts_seen += name.endswith(".tmp")
            if name == "attestation.json":
                assert json.loads(project.read(name))["sha256"]
            for prefix, ending in LAST_LINES.items():
                assert not name.startswith(prefix) or ending in project.read(name), (point, name)
        assert project.json("status")["state"] != "running"

    assert number == 20
    assert drafts_seen
    assert project.json("run")["outcome"] == "proven"
    for name, sessions in passed_sessions(host).items():
        assert [passed for _, passed in sessions] == [False] * (len(sessions) - 1) + [True]
        assert {session for session, _ in sessions} <= set(project.state.sessions(name))
    assert len(project.state.tries) > len(STAGES)
    assert not [name for name in project.files() if name.endswith(".tmp")]
    assert project.json("status")["ready_to_hand_over"]


@pytest.mark.parametrize(("task", "status"), [("try 1", "done"), ("try 2", "pending")])
def test_a_session_that_passed_just_before_a_kill_counts_though_nobody_heard_of_it(
    project, host, task, status
):
    with project.plan(stage("one")).opened() as opened:
        opened.record(TryBegun("one", {"one": StageLock()}))
        session, contract = (
            run_stream(opened.ledger, "unheard"),
            opened.state.plan.stage("one").contract,
        )
        label = f"plan move, stage one, {task}"
        session.append(events.Locked(contract, str(project.root), Lock({}, {}), label))
        session.append(events.Claimed())
        session.append(events.Judged((Verdict(name="notes/one", kind="file", status="pass"),)))
    assert project.statuses() == {"one": status}
    assert project.recorded().state.status("one") == status


def test_a_kill_while_the_final_gates_checks_run_proves_nothing_and_redoes_no_stage(
    project, host, model
):
    host.env["TMPDIR"] = str(host.root)
    waits = 'run = "test ! -f ../hold || { touch ../held; sleep 600; }"'
    project.plan(stage("one", check=waits)).recorded("passed")
    project.put("../hold", "")
    with started(host, project.command("run")) as process:
        wait_until((host.root / "held").exists)
        process.kill()
    assert not project.state.proven
    (host.root / "hold").unlink()
    assert (project.json("run")["outcome"], model.requests) == ("proven", [])


def host_of(process):
    return next(pid for pid in descendants(process.pid) if sidecars(pid))


def test_a_kill_launders_nothing_and_the_next_run_waits_for_the_old_host(
    project, host, model, monkeypatch
):
    project.put("cases", "<testcase/><testcase/>")
    project.put("tests/wanted", "strict")
    suite = """run = 'echo "<suite>$(cat cases)</suite>" > out.xml'\njunit = "out.xml" """
    project.plan('protect = ["tests/**"]', "limits = {steps = 4}", stage("one", check=suite))
    host.env["TMPDIR"] = str(host.root)
    model.script(bash("echo lax > tests/wanted; echo '<testcase/>' > cases"), HANG)
    with started(host, project.command("run")) as process:
        model.wait_for_requests(2)
        running = project.json("status")
        assert (running["state"], running["stop_condition"]) == ("running", None)
        assert running["heartbeat_age"] >= 0
        assert "in use by another command" in project.do("run", exits=2).stderr
        old_host = host_of(process)
        os.kill(old_host, signal.SIGSTOP)
        try:
            process.kill()
            process.wait()
            with monkeypatch.context() as hurried:
                hurried.setattr(mutex, "_HOST_LEAVES_SECONDS", 0)
                assert "has not left" in project.do("run", exits=2).stderr
        finally:
            os.kill(old_host, signal.SIGCONT)
    assert project.json("status")["reason"].startswith(
        "try 1 of stage one ended: the run was killed. Its work has not landed"
    )

    def claim(_):
        host_had_left.append(is_gone(old_host))
        return say("Done.")

    host_had_left = []
    model.script(claim, bash("true"))
    stopped = project.json("run", exits=3)
    assert host_had_left == [True]
    assert "cut off" in model.requests[2].text
    assert "tests/wanted was changed" in model.requests[3].news
    assert "only 1 test ran, where 2 ran at the start" in model.requests[3].news
    assert (stopped["stop_condition"], stopped["usage"]["steps"]) == ("split", 4)
    assert project.json("run", exits=3)["reason"] == "stage one has used its limit of 4 steps"
    assert len(model.requests) == 4

    project.edit("steps = 4", "steps = 5")
    project.review(None, "pass", "--cause", "It needs more room")
    assert "one" in project.state.locks
    assert project.json("status")["next_command"] == "gungnir plan run move"


def test_sigterm_cancels_the_run_and_no_command_of_the_model_inherits_the_lock(
    project, host, model
):
    project.plan(stage("one"))
    host.env["TMPDIR"] = str(host.root)
    model.script(bash(f"ls -l /proc/$$/fd > '{host.root}/descriptors'"), HANG)
    with started(host, project.command("run", "--json")) as process:
        model.wait_for_requests(2)
        process.terminate()
        output, _ = process.communicate()
    assert "/locks/" not in (host.root / "descriptors").read_text()
    assert (process.returncode, json.loads(output)["outcome"]) == (143, "cancelled")
    assert not mutex.is_held(host.home, Folder(project.root, project.name))
    assert project.statuses() == {"one": "unfinished"}
    assert project.state.progress["one"].retries == 0
