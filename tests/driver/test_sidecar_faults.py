"""The Python process is killed, stops answering, or loses its host."""

import os
import signal
import threading

import pytest
from acp import RequestError
from support.acp_client import acp_client
from support.probe_tool import add_probes, marks, probe
from support.processes import PATIENCE, is_gone, is_stopped, sidecars, started, wait_until
from support.python_plugin import install_plugins
from support.sessions import endings, pairs_every_call, results, whole_logs

from gungnir_loop.testing import Reply, bash, say

TIMEOUT_MS = 3000
BLOWS = {signal.SIGKILL: "ended with SIGKILL", signal.SIGSTOP: f"answer for {TIMEOUT_MS} ms"}
SEQUELS = ["same host", "gungnir", "stock"]
LINGERING_THREAD = "import threading; threading.Thread(target=threading.Event().wait).start()"


def pause(sidecar):
    os.kill(sidecar, signal.SIGSTOP)
    wait_until(lambda: is_stopped(sidecar))


def lose_sidecar(host, model, client, blow, cause):
    """Strike in mid-stream and in mid-tool. Returns a pair of such sessions for each sequel."""
    pairs = {sequel: (client.new_session(), client.new_session()) for sequel in SEQUELS}
    requests, begun = len(model.requests), len(marks(host))
    prompts = []
    for streaming, in_tool in pairs.values():
        model.script(Reply(text="Half", fault="hang"), when=streaming)
        model.script(probe(mark="begun", hang=True) + probe(), when=in_tool)
        prompts += [client.start(session, session) for session in (streaming, in_tool)]
    model.wait_for_requests(requests + len(prompts))
    wait_until(lambda: len(marks(host)) == begun + len(pairs))
    [sidecar] = sidecars(client.pid)
    os.kill(sidecar, blow)
    for prompt in prompts:
        with pytest.raises(RequestError, match=cause):
            prompt.result()
    wait_until(lambda: is_gone(sidecar))
    return pairs


def test_a_killed_or_silent_sidecar_fails_open_turns_cleanly_and_every_session_goes_on(host, model):
    add_probes(host)
    row = host.patch({"id": "gungnir-loop", "config": {"sidecarTimeoutMs": TIMEOUT_MS}})
    model.otherwise = say("Back again")
    struck = []
    with acp_client(host) as client:
        for blow, cause in BLOWS.items():
            struck.append(lose_sidecar(host, model, client, blow, cause))
            for session in struck[-1]["same host"]:
                assert client.prompt(session, "Again") == "end_turn"
            assert len(sidecars(client.pid)) == 1

    host.patches.remove(row)
    for driver in ("gungnir", "stock"):
        with acp_client(host, driver) as client:
            for session in [session for pairs in struck for session in pairs[driver]]:
                client.resume(session)
                assert client.prompt(session, "Again") == "end_turn"

    logs = whole_logs(host)
    for streaming, in_tool in [pair for pairs in struck for pair in pairs.values()]:
        assert results(logs[in_tool]) == ["ABORTED", "ABORTED_BEFORE_DISPATCH"]
        for log in (logs[streaming], logs[in_tool]):
            assert endings(log) == ["error", "completed"]
            assert log.data("turn/end")[0]["reason"]["error"]["code"] == "GUNGNIR_DRIVER"
    assert all(map(pairs_every_call, model.requests))


def test_a_tool_that_outlasts_the_timeout_is_not_taken_for_a_silent_sidecar(host, model):
    host.patch({"id": "gungnir-loop", "config": {"sidecarTimeoutMs": TIMEOUT_MS}})
    model.script(bash(f"sleep {1.5 * TIMEOUT_MS / 1000}"), say("Done"))
    run = host.headless("Go")
    assert (run.returncode, run.stdout) == (0, "Done\n")


def test_no_turn_advances_while_the_sidecar_is_paused_yet_a_cancel_works(host, model):
    add_probes(host, marking=["turn/start"])
    paused = threading.Event()
    model.script(lambda _: paused.wait(PATIENCE) and probe(mark="ran"), say("Done"))
    with acp_client(host) as client:
        working, bystander = client.new_session(), client.new_session()
        prompt = client.start(working, "Go")
        model.wait_for_requests(1)
        [sidecar] = sidecars(client.pid)
        pause(sidecar)
        paused.set()
        wait_until(lambda: "ran" in marks(host))  # Python had ordered this much already

        # The host itself is awake: it opens another turn and cancels it.
        unserved = client.start(bystander, "Go")
        wait_until(lambda: marks(host).count("turn/start") == 2)
        client.cancel(bystander)
        assert unserved.result() == "cancelled"
        assert (prompt.done(), len(model.requests)) == (False, 1)

        os.kill(sidecar, signal.SIGCONT)
        assert prompt.result() == "end_turn"
        assert sidecars(client.pid) == [sidecar]
    logs = whole_logs(host)
    assert (endings(logs[bystander]), logs[bystander].data("step/start")) == (["aborted"], [])
    assert len(model.requests) == 2


@pytest.mark.parametrize("paused", [False, True], ids=["running", "paused"])
def test_the_sidecar_does_not_outlive_a_killed_host(host, model, paused):
    install_plugins(host, lingering=LINGERING_THREAD)
    model.script(Reply(fault="hang"))
    with started(host, [*host.command(), "Go"]) as process:
        model.wait_for_requests(1)
        [sidecar] = sidecars(process.pid)
        if paused:
            pause(sidecar)
        process.kill()
        process.wait(PATIENCE)
        assert wait_until(lambda: is_gone(sidecar))
