"""The same contract under plain `dsh`, and the ledger under faults."""

import concurrent.futures
import itertools
import resource
import threading

import acp
import pytest
from deepseek_harness import DeepSeekHarness
from support.acp_client import acp_client
from support.processes import sidecars, started, wait_until
from support.proving import Case, complete_goal, console, put, recorded, run_json
from support.sessions import endings, whole_logs
from support.tiers import sampled

from gungnir_loop.ledger import events
from gungnir_loop.ledger.run_fold import run_stream
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.testing import Reply, bash, call, say

DONE = say("Done.")
FIX = bash("touch fixed")
CONTRACT = 'protect = ["tests/**"]\n[[check]]\nrun = "sh tests/check.sh"\n'


@pytest.fixture
def contract(host):
    put(host.workspace, {"tests/check.sh": "test -f fixed\n"})
    put(host.root, {"my contract é.toml": CONTRACT})
    return str(host.root / "my contract é.toml")


def test_headless_takes_the_contract_from_the_environment_and_prints_the_reason(
    host, model, contract
):
    host.env["GUNGNIR_CONTRACT"] = contract
    model.script(DONE, DONE)
    ran = host.headless("fix it")
    ((session, log),) = whole_logs(host).items()
    assert (ran.returncode, endings(log)) == (1, ["blocked"])
    assert "failed: the model changed no file, and only answered" in ran.stderr

    # Our notices leave the log fit for the stock driver.
    del host.env["GUNGNIR_CONTRACT"]
    model.script(DONE, DONE, DONE)
    assert host.headless("--session-id", session, "go on", driver="stock").returncode == 0
    # The lock holds though nobody names the contract again.
    assert host.headless("--session-id", session, "go on").returncode == 1


@pytest.mark.parametrize(("bound", "code"), [(True, 143), (False, 0)])
def test_sigterm_to_headless_is_no_success_under_a_contract(host, model, contract, bound, code):
    host.env["GUNGNIR_CONTRACT"] = contract if bound else ""
    model.script(Reply(text="Nearly don", fault="hang"))
    with started(host, [*host.command(), "fix it"]) as dsh:
        model.wait_for_requests(1)
        dsh.terminate()
        dsh.communicate()
    assert dsh.returncode == code


def test_acp_takes_the_contract_from_the_row_and_hears_the_reason(host, model, contract):
    host.patch({"id": "gungnir-loop", "config": {"contract": contract}})
    model.script(DONE, DONE, FIX, DONE)
    with acp_client(host) as client:
        session = client.new_session()
        with pytest.raises(acp.RequestError, match="stopped; failed: "):
            client.prompt(session, "fix it")
        assert client.prompt(session, "really fix it") == "end_turn"
    assert endings(whole_logs(host)[session]) == ["blocked", "completed"]


@pytest.mark.filterwarnings("ignore:unclosed file:ResourceWarning")  # the SDK's own
def test_the_sdk_gets_the_final_answer_only_after_the_gate(host, model, contract):
    model.script(DONE, FIX, say("Fixed."))
    with DeepSeekHarness(
        cwd=str(host.workspace),
        dsh_home=str(host.home),
        profile=host.profile("sdk"),
        patches=tuple(map(str, host.patches)),
        env=host.env | {"GUNGNIR_CONTRACT": contract},
        initialize_timeout_seconds=120,
    ) as harness:
        result = harness.run("fix it")
    assert result.final_response == "Fixed."
    assert recorded(host.home, result.session_id)[0].end.outcome == "proven"


def test_a_pending_permission_is_neither_quiet_nor_answered_for_the_user(host, model):
    put(host.root, {"contract.toml": '[limits]\nquiet = "3s"'})
    host.env |= {
        "GUNGNIR_CONTRACT": str(host.root / "contract.toml"),
        "DSH_PERMISSION_MODE": "workspace-write",
    }
    wider = {"sandbox_permissions": "danger-full-access", "justification": "It is needed"}
    model.script(bash("touch allowed", **wider), DONE, when="ask first")
    model.script(Reply(fault="keep-alive"), when="go quiet")
    with acp_client(host) as client:
        client.editor.deciding.clear()
        pending = client.start(client.new_session(), "ask first")
        wait_until(lambda: client.editor.asked)
        # Our clock: a session that starts later and does go quiet.
        with pytest.raises(acp.RequestError, match="quiet limit"):
            client.prompt(client.new_session(), "go quiet")
        assert not pending.done()
        assert not (host.workspace / "allowed").exists()
        client.editor.deciding.set()
        assert pending.result() == "end_turn"
    assert (host.workspace / "allowed").exists()


@pytest.mark.parametrize(
    ("text", "env", "complaint"),
    [
        (
            "[limits]\nstep = 3",
            {},
            "contract.toml: limits.step: unknown key; did you mean 'steps'?",
        ),
        ("", {"GUNGNIR_DISABLE": "prove"}, "the Prove layer that enforces them is not loaded"),
    ],
)
def test_a_contract_that_cannot_be_served_stops_the_host_at_start(
    host, model, text, env, complaint
):
    put(host.workspace, {"contract.toml": text})
    host.env |= {"GUNGNIR_CONTRACT": "contract.toml", **env}
    ran = host.headless("fix it")
    assert (ran.returncode, model.requests, ran.stderr.count("\n")) == (2, [], 1)
    assert complaint in ran.stderr


@pytest.mark.whole_host
def test_a_healthy_run_makes_the_stock_drivers_requests_and_keeps_the_cache(host, model, contract):
    def run(driver):
        model.requests.clear()
        model.script(bash("cat tests/check.sh"), bash("echo x > a.txt"), FIX, DONE)
        assert host.headless("fix it", driver=driver).returncode == 0
        return list(model.requests)

    stock = run("stock")
    (host.workspace / "fixed").unlink()
    host.env["GUNGNIR_CONTRACT"] = contract
    ours = run("gungnir")
    assert recorded(host.home, ours[0].session)[0].end.outcome == "proven"
    assert len(ours) == len(stock) == 4
    assert sum(len(each.raw) for each in ours) <= 1.02 * sum(len(each.raw) for each in stock)
    for earlier, later in itertools.pairwise(ours):
        assert later.messages[: len(earlier.messages)] == earlier.messages
        assert later.body | {"messages": []} == stock[0].body | {"messages": []}


def test_a_host_side_adaptive_service_routes_in_place_of_ours_and_the_gate_still_runs(
    host, tmp_path
):
    plugin = """
        export const apply = (ctx) => void ctx.provide('gungnirAdaptive', {
          currentLoopMode: () => 'EXECUTE',
          routerInputs: () => ({ hasActiveSpec: true, hasCommittedAction: true,
            claimRecordedThisRound: true, machineVerifiableOutstanding: true, theirs: 1 }),
        })"""
    put(host.root, {"adaptive.mjs": plugin})
    host.patch({"insert": [{"id": "their-adaptive", "name": str(host.root / "adaptive.mjs")}]})
    with console(host) as opened:
        case = Case(opened, tmp_path)
        case.start(None, DONE)
        case.ask("idle")
        transition, state = case.ask("heard")
        assert (transition["from"], transition["to"], state["mode"]) == (
            "EXECUTE",
            "VERIFY",
            "VERIFY",
        )
        steps = [call("create_goal", objective="Fix it"), complete_goal, DONE]
        assert case.run('[[check]]\nrun = "false"', *steps).outcome == "unproven"
        assert case.notices == ["refusal"]


def test_a_full_disk_is_loud_lets_the_turn_finish_and_ends_as_an_error(host, model, tmp_path):
    def fill_the_disk(_):
        (sidecar,) = sidecars(opened.pid)
        # No file of the sidecar's can grow past 1 kB now, but its warning still fits.
        resource.prlimit(sidecar, resource.RLIMIT_FSIZE, (1024, 1024))
        return FIX

    with console(host) as opened:
        case = Case(opened, tmp_path)
        case.start('[[check]]\nfile = "fixed"', fill_the_disk, bash("true"), DONE)
        case.ask("idle")
        (ending,) = case.log.data("turn/end")
        assert "LEDGER FAILURE" in opened.errors.read_text()
    assert "the proof cannot be read back" in ending["reason"]["error"]["message"]
    assert (len(case.requests), case.state.usage.steps, case.state.end) == (3, 1, None)


def test_a_rejected_append_makes_gungnir_run_exit_1_though_the_checks_pass(host, model, contract):
    def take_the_next_place(request):
        with Ledger(host.home) as ledger:
            run_stream(ledger, request.session).append(events.Waited(subject="another writer"))
        return FIX

    model.script(take_the_next_place, DONE)
    result = run_json(host, "fix it", "--contract", contract)
    assert (result["exit"], result["outcome"], len(model.requests)) == (1, "error", 2)
    assert "LEDGER FAILURE" in result["stderr"]


@pytest.mark.parametrize("count", sampled([3, 8], 3))
def test_several_host_processes_share_one_fresh_home(host, model, count):
    together = threading.Barrier(count, timeout=200)

    def meet(_):
        together.wait()
        return bash("true")

    for number in range(count):
        model.script(meet, bash(f"echo {number}"), DONE, when=f"task {number}")
    with concurrent.futures.ThreadPoolExecutor(count) as pool:
        runs = pool.map(
            lambda n: run_json(host, f"task {n}", "--check", "true", apart=True), range(count)
        )
        results = [(run["outcome"], run["usage"]["steps"]) for run in runs]
    assert results == [("unbroken", 3)] * count
