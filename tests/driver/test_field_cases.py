"""Failures that users of agent loops have reported. Two more are in `test_storm.py`."""

import json

from support.acp_client import acp_client
from support.probe_tool import add_probes, marks, parallel_probe, probe
from support.processes import PATIENCE, started, wait_until
from support.sessions import endings, pairs_every_call, results, whole_logs

from gungnir_loop.host import profiles
from gungnir_loop.testing import Reply, bash, say

NEVER_STARTED = "ABORTED_BEFORE_DISPATCH"


def test_a_cancel_with_none_some_or_all_calls_ended_leaves_each_a_result(host, model):
    add_probes(host, marking=["tool/result"])
    stuck = {"mark": "stuck", "hang": True}
    batches = [
        (parallel_probe(**stuck) + parallel_probe(**stuck) + probe(), 2, 0),
        (parallel_probe() + parallel_probe(**stuck) + probe(), 1, 1),
        (parallel_probe() + parallel_probe() + probe(), 0, 3),
    ]
    sessions = []
    model.otherwise = lambda request: (
        say("Back again") if "Again" in request.text else Reply(fault="hang")
    )
    with acp_client(host) as client:
        for batch, running, ended in batches:
            (host.workspace / "marks.txt").write_text("")
            due = ["stuck"] * running + ["tool/result"] * ended
            model.script(batch)
            sessions.append(session := client.new_session())
            prompt = client.start(session, "Go")
            wait_until(lambda due=due: sorted(marks(host)) == due)
            client.cancel(session)
            assert prompt.result() == "cancelled"
            assert client.prompt(session, "Again") == "end_turn"
    logs = whole_logs(host)
    assert [results(logs[session]) for session in sessions] == [
        ["ABORTED", "ABORTED", NEVER_STARTED],
        ["ok", "ABORTED", NEVER_STARTED],
        ["ok", "ok", "ok"],
    ]
    assert all(map(pairs_every_call, model.requests))


def test_a_second_process_is_refused_a_session_whose_tool_still_runs(host, model):
    add_probes(host)
    model.script(probe(mark="slow", meet=2), say("Done"), when="Be slow")
    model.script(probe(meet=2), say("Released"), when="Release")
    with acp_client(host) as client:
        session = client.new_session()
        prompt = client.start(session, "Be slow")
        wait_until(lambda: marks(host))
        second = host.headless("--session-id", session, "Barge in")
        assert (second.returncode, len(model.requests)) == (1, 1)
        assert "already owned" in second.stderr
        client.prompt(client.new_session(), "Release")
        assert prompt.result() == "end_turn"
    log = whole_logs(host)[session]
    assert (endings(log), results(log)) == (["completed"], ["ok"])


def test_a_batch_of_writes_that_a_crash_interrupts_runs_nothing_twice_on_resume(host, model):
    add_probes(host)
    model.script(probe(mark="one") + probe(mark="two", hang=True) + probe(mark="three"), say("Ok"))
    with started(host, [*host.command(), "Go"]) as process:
        wait_until(lambda: "two" in marks(host))
        process.kill()
        process.wait(PATIENCE)
    [session] = [log.header["id"] for log in host.logs()]

    assert host.headless("--session-id", session, "Carry on").stdout == "Ok\n"
    assert marks(host) == ["one", "two"]
    assert results(whole_logs(host)[session]) == ["ok", "TOOL_OUTCOME_UNKNOWN", "TOOL_NOT_STARTED"]
    assert pairs_every_call(model.requests[-1])


def test_after_an_uninstall_the_stock_driver_opens_the_session(host, model):
    model.script(bash("echo from before"), say("First"), say("Second"))
    host.headless("Go")
    [session] = whole_logs(host)
    assert profiles.uninstall(host.home, host.profile())

    run = host.headless("--session-id", session, "Carry on", driver="stock")
    assert (run.returncode, run.stdout, run.stderr) == (0, "Second\n", "")
    assert "from before" in model.requests[-1].text
    assert endings(whole_logs(host)[session]) == ["completed", "completed"]


def test_a_host_past_the_supported_range_stops_at_start_with_one_clear_message(host, model):
    folder = profiles.profile_folder(host.home, host.profile())
    manifest = folder / "node_modules" / "dsh-gungnir-loop" / "package.json"
    older = {"engines": {"dsh": "<0.2.0"}}
    manifest.write_text(json.dumps(json.loads(manifest.read_bytes()) | older))

    run = host.headless("Go")
    assert (run.returncode, run.stdout, model.requests) == (1, "", [])
    [message] = [line for line in run.stderr.splitlines() if line.startswith("gungnir: ")]
    assert "this host version is not supported" in message
    assert f"gungnir install --profile {host.profile()}" in message
