import subprocess
from subprocess import PIPE

import pytest
from support.acp_client import acp_client
from support.sessions import endings, whole_logs

from gungnir_loop.host.overlays import write_patch
from gungnir_loop.testing import Reply, bash, call, say


@pytest.mark.whole_host
def test_a_cancel_ends_a_hung_stream_and_the_next_prompt_reports_thought_call_and_answer(
    host, model
):
    model.script(Reply(fault="hang"), Reply(reasoning="Let me look") + bash("echo hi"), say("Hi"))
    with acp_client(host) as client:
        session = client.new_session()
        prompt = client.start(session, "Go")
        model.wait_for_requests(1)
        client.cancel(session)
        assert prompt.result() == "cancelled"

        assert client.prompt(session, "Again") == "end_turn"
        [thought] = client.updates(session, "agent_thought_chunk")
        [result] = client.updates(session, "tool_call_update")
        assert thought.content.text == "Let me look"
        assert (result.status, result.content[0].content.text) == ("completed", "hi\n")
        assert client.said(session) == ["Hi"]
    assert client.stderr == ""
    assert [end["reason"] for end in whole_logs(host)[session].data("turn/end")] == [
        {"kind": "aborted", "reason": {"kind": "user"}},
        {"kind": "completed"},
    ]


def test_a_call_that_needs_permission_runs_only_if_the_editor_allows_it(host, model):
    host.env["DSH_PERMISSION_MODE"] = "read-only"
    wider = {"sandbox_permissions": "workspace-write", "justification": "To save the note"}
    with acp_client(host) as client:
        session = client.new_session()
        for allows in (False, True):
            client.editor.allows = allows
            model.script(call("write", file_path="note.txt", content="hi", **wider), say("Done"))
            assert client.prompt(session, "Save a note") == "end_turn"
            assert (host.workspace / "note.txt").exists() is allows
        assert client.editor.asked == ["call_1", "call_2"]
        updates = client.updates(session, "tool_call_update")
        assert [update.status for update in updates] == ["failed", "completed"]


def test_a_session_resumes_in_the_same_host_and_in_a_new_one(host, model):
    model.script(say("One"), say("Two"), say("Three"))
    with acp_client(host) as client:
        session = client.new_session()
        client.prompt(session, "First")
        client.close(session)
        client.resume(session)
        client.prompt(session, "Second")
    with acp_client(host) as client:
        client.resume(session)
        client.prompt(session, "Third")
    script = ["First", "One", "Second", "Two", "Third"]
    assert [line for line in model.requests[-1].text.splitlines() if line in script] == script
    assert endings(whole_logs(host)[session]) == ["completed"] * 3


def test_a_bad_setting_of_the_row_stops_the_boot_as_it_does_under_the_stock_driver(host):
    for driver, row in ("stock", "agent-loop"), ("gungnir", "gungnir-loop"):
        entry = {"id": row, "config": {"agents": [], "maxParallelToolCalls": 0}}
        patch = write_patch(host.root / f"{driver}.yml", [entry])
        command = [*host.command("acp", driver), "--patch", str(patch)]
        # With its input held open, a host that boots on would never exit.
        with subprocess.Popen(
            command, env=host.env, cwd=host.workspace, stdin=PIPE, stderr=PIPE, text=True
        ) as process:
            assert process.wait() == 1
            assert "maxParallelToolCalls" in process.stderr.read()
