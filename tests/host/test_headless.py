import json
import signal

import pytest
from support.probe_tool import add_probes, marks, probe
from support.processes import PATIENCE, is_gone, sidecars, started, wait_until
from support.sessions import endings, results, whole_logs

from gungnir_loop.testing import Reply, bash, say, write


@pytest.mark.whole_host
def test_headless_runs_real_tools_and_prints_the_answer_alone(host, model):
    model.script(write("café.txt", "crème\n"), bash("cat café.txt"), say("It says crème."))
    run = host.headless("Write it and read it back")
    assert (run.returncode, run.stdout, run.stderr) == (0, "It says crème.\n", "")
    assert (host.workspace / "café.txt").read_text(encoding="utf-8") == "crème\n"
    assert model.requests[-1].news == "crème\n"


def test_json_streams_each_boundary_and_its_session_id_continues_the_session(host, model):
    model.script(bash("echo hi"), say("First answer"), say("Second answer"))
    run = host.headless("--json", "First task")
    lines = [json.loads(line) for line in run.stdout.splitlines()]
    assert [line.get("phase", line["type"]) for line in lines] == [
        *("session", "turn_start"),
        *("step_start", "tool_call", "tool_result", "step_end"),
        *("step_start", "text", "step_end"),
        *("turn_end", "final"),
    ]
    assert (run.returncode, lines[-1]["text"]) == (0, "First answer")

    session = lines[0]["sessionId"]
    run = host.headless("--session-id", session, "Second task")
    assert (run.returncode, run.stdout) == (0, "Second answer\n")
    assert "First answer" in model.requests[-1].text
    log = whole_logs(host)[session]
    assert [header["reason"] for header in log.data("request/header")] == ["initial", "resume"]


@pytest.mark.parametrize(
    ("reply", "ending", "printed"),
    [
        (Reply(status=400, text="no such model"), "error", "no such model"),
        (Reply(text="Half an ans", stop="max_tokens"), "max-tokens", "Half an ans"),
    ],
    ids=["refused", "cut off"],
)
def test_a_turn_that_does_not_complete_exits_1(host, model, reply, ending, printed):
    model.script(reply)
    run = host.headless("Go")
    assert run.returncode == 1
    assert printed in run.stdout + run.stderr
    assert [endings(log) for log in whole_logs(host).values()] == [[ending]]


def test_sigint_exits_130_and_leaves_no_sidecar_and_a_session_that_resumes(host, model):
    add_probes(host)
    model.script(probe(mark="running", hang=True) + probe(mark="late"), say("Back again"))
    with started(host, [*host.command(), "Go"]) as process:
        wait_until(lambda: marks(host))
        [sidecar] = sidecars(process.pid)
        process.send_signal(signal.SIGINT)
        _, stderr = process.communicate(timeout=PATIENCE)
    assert (process.returncode, stderr) == (130, "")
    wait_until(lambda: is_gone(sidecar))

    # Under either driver the host stops storing before the turn has closed, and mends it on resume.
    [session] = [log.header["id"] for log in host.logs()]
    assert host.headless("--session-id", session, "Again").stdout == "Back again\n"
    assert (len(results(whole_logs(host)[session])), marks(host)) == (2, ["running"])


@pytest.mark.whole_host
def test_the_hosts_schema_shows_the_stock_rows_settings_and_ours(host):
    schema = json.loads(host.headless("--dump-config-schema").stdout)

    def settings(row):
        [entry] = [each for each in schema["x-cordis"]["entries"] if each.get("id") == row]
        return schema["$defs"][entry["configRef"].rpartition("/")[2]]["anyOf"][0]["properties"]

    ours, stock = settings("gungnir-loop"), settings("agent-loop")
    assert ours.keys() == {*stock, "contract", "sidecarTimeoutMs"}
    assert all(setting.pop("description") for setting in ours.values())
    assert {name: ours[name] for name in stock} == stock
