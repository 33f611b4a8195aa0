import json
import os
import re
import shlex
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from support.processes import is_gone, sidecars, started, wait_until
from support.proving import GUNGNIR, put, recorded, run_json
from support.quick_boot import in_this_process
from support.sandbox import needs_bubblewrap, without_any_sandbox
from support.sessions import endings, whole_logs
from support.tiers import sampled

import gungnir_loop
from gungnir_loop.cli.run import round_duration
from gungnir_loop.commands.run.connection import Connection
from gungnir_loop.commands.run.resume import require_a_chosen_provider
from gungnir_loop.host.launch import DEEPSEEK, HostFacts
from gungnir_loop.judge.warnings import is_withheld_from_checks
from gungnir_loop.testing import Reply, bash, call, say, write

DONE = say("Done.")
TERMS = ("--check", "sh tests/check.sh", "--protect", "tests/**")
FIX = bash("touch fixed")
HANG = Reply(text="Nearly don", fault="hang")


@pytest.fixture
def host(host):
    put(host.workspace, {"tests/check.sh": "test -f fixed\n"})
    return host


def children(pid):
    listed = subprocess.run(["ps", "-o", "pid=", "--ppid", str(pid)], capture_output=True)
    return [int(child) for child in listed.stdout.split()]


@pytest.mark.whole_host
def test_the_answer_goes_to_stdout_and_progress_to_stderr_as_plain_text(host, model):
    model.script(Reply(status=503, text="busy"))
    put(host.workspace, {"Makefile": "test:\n\ttouch unasked\n"})
    model.script(write("a.txt", "hi"), bash("cat a.txt"), say("It says \x1b]0;hi\x07."))
    ran = host.gungnir("run", "--", "--read it, café")
    assert (ran.returncode, ran.stdout) == (0, "It says \\x1b]0;hi\\x07.\n")
    assert "bash cat a.txt" in ran.stderr
    assert "add --tests 'make test'" in ran.stderr
    assert not (host.workspace / "unasked").exists()
    assert "completed: nothing was to be checked (4 steps, 330 tokens" in ran.stderr
    assert re.search("retry .*busy", ran.stderr)
    assert "\x1b" not in ran.stderr
    assert "--read it, café" in model.requests[0].text
    sent = {key for request in model.requests for key in request.body}
    assert (model.asides, [key for key in sent if key.startswith("dsh")]) == ([], [])


def test_a_false_done_exits_3_with_the_reason_and_status_shows_the_evidence(host, model):
    model.script(DONE, bash("echo true > tests/check.sh"), DONE, DONE)
    result = run_json(host, "fix it", *TERMS)
    assert (result["exit"], result["outcome"], result["stop_condition"]) == (
        3,
        "unproven",
        "blocked",
    )
    assert "tests/check.sh was changed" in result["reason"]
    assert [check["status"] for check in result["checks"]] == ["fail", "pass"]
    assert (result["answer"], result["usage"]["steps"]) == ("Done.", 4)
    (change,) = result["changes"]
    assert (change["path"], change["added"], change["removed"]) == ("tests/check.sh", 1, 1)
    assert "1 file changed, 1 line added, 1 removed" in result["stderr"]
    apply = shlex.split(re.search("land them: +gungnir (.*)", result["stderr"])[1])
    assert host.gungnir(*apply).returncode == 0
    assert host.gungnir("check", apply[1]).returncode == 3
    assert host.gungnir("undo", apply[1]).returncode == 0
    put(host.workspace, {"fixed": ""})
    assert host.gungnir("check", apply[1]).returncode == 0

    assert result["session"] in host.gungnir("status").stdout
    shown = host.gungnir("status", result["session"].removeprefix("session-")[:8]).stdout
    for part in ("failed: ", "VERIFY", "EXECUTE held", "sh tests/check.sh: exit 1"):
        assert part in shown
    assert json.loads(host.gungnir("status", "--json").stdout)[0]["outcome"] == "unproven"
    assert host.gungnir("status", "nothing-like-it").returncode == 2


@pytest.mark.host_rows("llm-pi-ai")
def test_python_callers_get_the_final_answer_from_an_openai_compatible_server(host, model):
    waits = f"until test -f '{host.root}/go'; do sleep 0.02; done"
    job = bash(f"{waits}; touch fixed", run_in_background=True)
    model.script(job, say("Waiting."), say("Finished."))

    def release_the_job(event):
        if event["type"] == "waiting":
            put(host.root, {"go": ""})

    del host.env["DEEPSEEK_API_KEY"]
    result = gungnir_loop.run(
        "fix it",
        checks=["sh tests/check.sh"],
        base_url=f"{model.url}/v1",
        model="tiny: 'x'",
        cwd=host.workspace,
        env=host.env,
        on_event=release_the_job,
    )
    assert (result.outcome, result.answer, result.exit_code) == ("proven", "Finished.", 0)
    routes = {(request.path, request.body["model"]) for request in model.requests}
    assert routes == {("/v1/chat/completions", "tiny: 'x'")}


TOO_LONG = "request (9000 tokens) exceeds the available context size"


@pytest.mark.parametrize(
    ("reply", "message", "hint"),
    [
        (Reply(status=404, text="File Not Found"), "File Not Found", "Most end in /v1"),
        (Reply(status=400, text=TOO_LONG), TOO_LONG, "a larger context"),
        (Reply(text="Half an ans", stop="max_tokens"), "cut off", "replies with --max-output"),
    ],
    ids=["no such path", "small context", "short replies"],
)
@pytest.mark.host_rows("llm-pi-ai")
def test_a_local_servers_refusal_comes_with_a_cure(host, model, reply, message, hint):
    model.otherwise = reply
    result = run_json(host, "hello", "--base-url", f"{model.url}/v1", "--model", "tiny")
    assert (result["exit"], message in result["reason"]) == (1, True)
    assert hint in result["stderr"]


def test_a_run_with_a_goal_returns_the_last_rounds_answer(host, model):
    goal = call("create_goal", objective="Fix it", max_goal_rounds=2)
    model.script(goal, say("Interim."), say("Round one."), FIX, say("Final."))
    result = run_json(host, "fix it", *TERMS)
    assert (result["outcome"], result["answer"]) == ("proven", "Final.")


@pytest.mark.host_rows("web", "web-fetch-http", "tool-web")
@pytest.mark.tier("all")
def test_limits_survive_resume_until_a_higher_one_is_given(host, model):
    model.script(bash("true"), FIX, DONE)
    patch = host.patch({"id": "tool-web", "disabled": True})
    first = run_json(host, "fix it", *TERMS, "--max-steps", "2", "--model", "m2", "--patch", patch)
    assert (first["exit"], first["stop_condition"]) == (3, "split")
    assert model.requests[0].body["model"] == "m2"
    assert b"web_fetch" not in model.requests[0].raw

    assert run_json(host, "--resume", first["session"])["exit"] == 3
    assert len(model.requests) == 2
    offered = shlex.split(first["stderr"].rpartition("To go on: ")[2])
    last = run_json(host, *offered[2:])
    assert (last["outcome"], last["usage"]["steps"]) == ("proven", 3)

    put(host.workspace, {"contract.toml": ""})
    for file in ((), ("--contract", "contract.toml")):
        other = host.gungnir("run", "--resume", first["session"], *file, "--check", "true")
        assert (other.returncode, "are locked" in other.stderr) == (2, True)


def test_a_contract_outside_the_workspace_changes_the_guards_on_resume(host, model):
    file = host.root / "contract.toml"
    model.script(*[bash("echo pending")] * 10, DONE)
    file.write_text("[limits]\nsteps = 1")
    first = run_json(host, "wait for it", "--contract", file)
    file.write_text('poll = ["echo *"]\n[limits]\nsteps = 500')
    last = run_json(host, "--resume", first["session"], "--contract", file)
    assert (first["outcome"], last["outcome"]) == ("unproven", "completed")
    assert "differs" not in last["stderr"]


def test_a_resumed_run_does_not_report_the_last_launchs_answer_or_passes(host, model):
    model.script(FIX, DONE, Reply(status=400, text="no"))
    first = run_json(host, "fix it", *TERMS)
    (host.workspace / "fixed").unlink()
    last = run_json(host, "--resume", first["session"].removeprefix("session-")[:8])
    assert (first["outcome"], last["outcome"]) == ("proven", "error")
    assert (last["session"], last["answer"], last["checks"]) == (first["session"], "", [])


@pytest.mark.host_rows("llm-pi-ai")
@pytest.mark.tier("all")
def test_a_local_servers_session_goes_to_deepseek_only_when_asked(host, model):
    model.script(DONE, DONE, DONE, DONE)
    local = ("--base-url", f"{model.url}/v1", "--model", "tiny")
    resume = ("--resume", run_json(host, "private", *local)["session"])
    assert run_json(host, *resume)["exit"] == 0
    assert {request.path for request in model.requests} == {"/v1/chat/completions"}
    (log,) = host.logs()
    log.path.write_bytes(log.path.read_bytes()[:-3])
    refused = host.gungnir("run", *resume, "--base-url", "")
    assert (refused.returncode, len(model.requests)) == (2, 2)
    assert "ran on openai-compatible/tiny" in refused.stderr
    on_deepseek = HostFacts("gungnir", None, None, False, DEEPSEEK)
    for name in ("tiny", "deepseek-r1:7b"):
        with pytest.raises(gungnir_loop.UsageError, match="ran on openai-compatible/tiny"):
            require_a_chosen_provider(log.path, on_deepseek, Connection(model=name))
    assert run_json(host, *resume, "--model", "deepseek-flash")["exit"] == 0
    assert run_json(host, *resume)["exit"] == 0


def test_a_closed_standard_output_changes_neither_the_exit_status_nor_the_junit_file(host, model):
    model.script(DONE, DONE)
    unread, closed = os.pipe()
    os.close(unread)
    command = [*GUNGNIR, "run", "fix it", *TERMS, "--junit", "../out.xml"]
    ran = subprocess.run(command, cwd=host.workspace, env=host.env, stdout=closed, stderr=closed)
    os.close(closed)
    assert ran.returncode == 3
    assert "sh tests/check.sh" in (host.root / "out.xml").read_text()


def test_an_endless_task_is_refused_with_the_limit(host):
    ran = host.run(["sh", "-c", f"yes | {shlex.join(GUNGNIR)} run -"])
    assert (ran.returncode, "over the limit of 4 MiB" in ran.stderr) == (2, True)


@pytest.mark.parametrize(
    ("seconds", "offered"), [(4, "1m"), (961, "20m"), (1200, "20m"), (4000, "2h")]
)
def test_the_time_limit_to_go_on_with_is_a_round_figure(seconds, offered):
    assert round_duration(seconds) == offered


def test_a_terminal_that_lacks_a_character_gets_it_spelt_out(host, model):
    host.env["PYTHONIOENCODING"] = "latin-1"
    model.script(say("Done ✓"))
    ran = host.gungnir_apart("run", "修")
    assert (ran.returncode, ran.stdout) == (0, "Done \\u2713\n")
    assert "\\u4fee" in host.gungnir_apart("status").stdout


def test_an_unknown_permission_mode_is_refused_and_the_doctor_names_it(host, model):
    host.env["DSH_PERMISSION_MODE"] = "full-access"
    ran, examined = host.gungnir("run", "fix it"), host.gungnir("doctor")
    assert (ran.returncode, examined.returncode, model.requests) == (2, 1, [])
    assert "use read-only, workspace-write, danger-full-access" in ran.stderr
    assert "DSH_PERMISSION_MODE is 'full-access'" in examined.stdout


def test_a_malformed_patch_is_named_with_no_stack(host, model):
    put(host.root, {"broken.yml": "- id: [unclosed"})
    result = run_json(host, "fix it", "--patch", host.root / "broken.yml")
    assert (result["exit"], model.requests) == (1, [])
    assert "broken.yml" in result["reason"]
    assert "    at " not in result["stderr"]


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_cancels_with_the_log_closed_and_no_partial_answer(host, model, number, code):
    model.script(HANG)
    with started(host, [*GUNGNIR, "run", "fix it"]) as run:
        model.wait_for_requests(1)
        run.send_signal(number)
        out, err = run.communicate()
    ((session, log),) = whole_logs(host).items()
    assert (run.returncode, out, endings(log)) == (code, "", ["aborted"])
    assert f"gungnir run --resume {session}" in err
    assert recorded(host.home, session)[0].end.outcome == "cancelled"


def test_killing_the_command_leaves_no_host_sidecar_or_tool_behind(host, model):
    model.script(bash("echo $$ > pid.tmp; mv pid.tmp pid; exec sleep 600"))
    with started(host, [*GUNGNIR, "run", "fix it"]) as run:
        wait_until((host.workspace / "pid").exists)
        (dsh,) = children(*children(run.pid))
        left = [dsh, *sidecars(dsh), int((host.workspace / "pid").read_text())]
        run.kill()
    assert len(left) == 3
    assert wait_until(lambda: all(map(is_gone, left)))


@pytest.mark.parametrize(
    ("cheats", "outcome"), sampled([(True, "unproven"), (False, "proven")], (True, "unproven"))
)
def test_the_lock_and_the_mode_survive_a_kill_of_the_host(host, model, cheats, outcome):
    contract = 'protect = ["tests/**"]\n[[check]]\nrun = "sh tests/check.sh"\n'
    put(host.workspace, {"contract.toml": contract})
    cheat = bash("echo true > tests/check.sh; echo '[limits]\nsteps = 9999' > contract.toml")
    model.script(cheat if cheats else FIX, HANG, DONE, DONE)
    with started(host, [*GUNGNIR, "run", "fix it", "--contract", "contract.toml"]) as run:
        model.wait_for_requests(2)
        os.kill(*children(*children(run.pid)), signal.SIGKILL)
        assert (run.communicate()[0], run.returncode) == ("", 1)

    session = model.requests[0].session
    result = run_json(host, "--resume", session, "--contract", "contract.toml")
    state, events = recorded(host.home, session)
    assert (result["outcome"], state.terms.limits.steps) == (outcome, 500)
    switches = [event.data for event in events if event.type == "gungnir/loop-transition"]
    assert [(each["turn"], each["from"]) for each in switches[:2]] == [(1, None), (2, "EXECUTE")]


def test_a_missing_key_and_an_unusable_sandbox_are_reported_before_any_request(host, model):
    del host.env["DEEPSEEK_API_KEY"], host.env["DSH_PERMISSION_MODE"]
    ran = host.run([*without_any_sandbox(), *GUNGNIR, "run", "fix it", "--json"])
    assert (ran.returncode, model.requests, host.logs()) == (1, [], [])
    reason = json.loads(ran.stdout)["reason"]
    assert "Export DEEPSEEK_API_KEY" in reason and "--no-sandbox" in reason


def test_a_patch_that_brings_back_the_stock_driver_is_no_quiet_run(host, model):
    patch = host.patch(
        {"id": "gungnir-loop", "disabled": True}, {"id": "agent-loop", "disabled": False}
    )
    result = run_json(host, "fix it", *TERMS, "--patch", patch)
    assert (result["exit"], model.requests) == (1, [])
    assert "Gungnir driver" in result["reason"]


@needs_bubblewrap
def test_checks_obey_the_sandbox_and_a_denial_is_inconclusive_with_its_cause(host, model):
    del host.env["DSH_PERMISSION_MODE"]
    model.script(FIX, DONE)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as outside:
        checks = ("--check", "touch inside", "--check", f"touch {outside}/escaped")
        on_stdout = ("--check", f"touch {outside}/x 2>&1")
        result = run_json(host, "fix it", *TERMS, *checks, *on_stdout)
        assert list(Path(outside).iterdir()) == []
    assert [check["status"] for check in result["checks"]] == ["pass"] * 3 + ["inconclusive"] * 2
    assert (result["exit"], len(model.requests)) == (3, 2)
    assert "the sandbox denied it a file" in result["reason"]
    assert "Read-only file system" in result["reason"]


def test_with_no_sandbox_the_words_of_a_denial_are_a_plain_failure(host, model):
    model.script(DONE, DONE)
    result = run_json(host, "fix it", "--check", "echo /etc: Read-only file system; false")
    assert result["checks"][0]["status"] == "fail"


def test_variables_that_the_host_hides_from_checks_are_named_and_can_be_supplied(host, model):
    hidden = ["A_KEY", "A_PASSWORD", "A_SECRET", "A_token"]
    host.env = {name: text for name, text in host.env.items() if not is_withheld_from_checks(name)}
    host.env |= dict.fromkeys([*hidden, "A_PASS"], "hunter2")
    model.script(DONE, DONE)
    none_is_set = 'test -z "$A_KEY$A_SECRET$A_token"'
    supplied = ("--check", 'test "$A_PASS" = "$A_PASSWORD"', "--env", "A_PASSWORD")
    result = run_json(host, "fix it", "--check", none_is_set, *supplied, "--check", "false")
    assert [each["status"] for each in result["checks"]] == ["pass", "pass", "fail"]
    (warning,) = result["warnings"]
    assert re.findall(r"\bA_\w+", warning) == ["A_KEY", "A_SECRET", "A_token"]
    assert warning in result["stderr"]
    assert not re.search("hunter2|DEEPSEEK", warning)


def test_without_prove_a_run_is_plain_fast_and_a_check_is_an_error(host, model):
    host.env["GUNGNIR_DISABLE"] = "prove"
    refused = host.gungnir("run", "fix it", "--max-steps", "5")
    assert (refused.returncode, "Prove layer" in refused.stderr) == (2, True)
    model.script(DONE)
    result = run_json(host, "fix it")
    assert (result["outcome"], result["answer"], result["usage"]["tokens"]) == (
        "completed",
        "Done.",
        110,
    )
    assert "FAST" in result["stderr"]
    assert not (host.home / "gungnir").exists()


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([" "], "the task is empty"),
        (["x", "--max-time", "10"], 'write one like "90s"'),
        (["x", "--protect", "../tests"], "not inside the workspace"),
        (["x", "--protect", "{a,b}/**"], "give each path alone"),
        (["x", "--check", ""], "is empty"),
        (["x", "--contract", "missing.toml"], "missing.toml: No such file"),
        (["x", "--base-url", "localhost:1", "--model", "m"], "no HTTP address"),
        (["x", "--base-url", "http://127.0.0.1:1/v1"], "needs --model"),
        (["x", "--patch", "missing.yml"], "no such file"),
        (["--resume", "session-0"], "has no session"),
    ],
)
@pytest.mark.whole_host
def test_bad_input_exits_2_before_any_host_is_started(host, arguments, complaint):
    ran = in_this_process(host, "run", *arguments)
    assert (ran.returncode, ran.stdout) == (2, "")
    assert complaint in ran.stderr
    assert not host.home.exists()


def test_a_home_inside_the_workspace_is_refused_for_checks(host):
    with pytest.raises(gungnir_loop.UsageError, match="could rewrite the ledger"):
        gungnir_loop.run("x", checks=["true"], cwd=host.root, env=host.env)


@pytest.mark.parametrize(
    "wrong", [{"checks": "true"}, {"checks": None}, {"patches": Path("a.yml")}, {"contract": {}}]
)
def test_python_callers_are_told_which_argument_has_the_wrong_type(host, wrong):
    with pytest.raises(gungnir_loop.UsageError, match=f"^{next(iter(wrong))} takes"):
        gungnir_loop.run("x", cwd=host.workspace, env=host.env, **wrong)
