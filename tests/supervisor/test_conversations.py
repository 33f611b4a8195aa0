"""Several turns in the real host, with real pytest: `gungnir run`, ACP and the SDK."""

import json
import os
import shlex
import signal
import sys

import acp
import pytest
from deepseek_harness import DeepSeekHarness
from support.acp_client import acp_client
from support.conversations import Conversation, Project, files_in
from support.processes import sidecars
from support.proving import GUNGNIR, put, recorded, run_json
from support.sessions import whole_logs
from support.tiers import sampled

import gungnir_loop
from gungnir_loop.checks import ReviewItem
from gungnir_loop.commands.run.attempts import CURED_BY_A_FRESH_START
from gungnir_loop.contract.model import Check, Contract
from gungnir_loop.judge.lock import Lock
from gungnir_loop.ledger import events
from gungnir_loop.ledger.run_state import Counters, RunState, WorkHistory
from gungnir_loop.results import Verdict
from gungnir_loop.supervisor.claims import decide
from gungnir_loop.testing import Reply, bash, say

PYTEST = f"{shlex.quote(sys.executable)} -B -m pytest -q -p no:cacheprovider"
DONE = say("Done.")


def fix(number):
    test = f"import features\ndef test_f{number}(): assert features.f{number}"
    switch = f"sed -i 's/^f{number} = False/f{number} = True/' features.py"
    return bash(f"{switch}; echo {shlex.quote(test)} > tests/test_f{number}.py")


@pytest.fixture
def contract(host):
    host.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    put(host.workspace, Project().files)
    put(host.root, {"my contract.toml": f"[[check]]\ntests = {json.dumps(PYTEST)}"})
    return str(host.root / "my contract.toml")


def test_each_turn_of_a_run_needs_its_own_witness_and_undo_spares_the_user(host, model, contract):
    model.script(fix(1), DONE)
    first = run_json(host, "fix 1", "--contract", contract)
    run = first["session"]
    assert first["outcome"] == "proven"
    put(host.workspace, {"mine.txt": "mine"})

    model.script(say("Which caveat?"), say("Which caveat do you mean?"))
    asked = host.gungnir("run", "--resume", run, "that caveat is a bug too")
    assert (asked.returncode, asked.stdout) == (3, "Which caveat do you mean?\n")
    assert "changed no file, and only answered" in asked.stderr
    assert asked.stderr.splitlines()[-1] == f'To reply: gungnir run --resume {run} "…"'
    assert "Which caveat do you mean?" in host.gungnir("status", run).stdout
    assert host.gungnir("run", "--resume", run, "x", "--check", "true").returncode == 2

    model.script(fix(2), bash("rm tests/test_f1.py; sed -i '/^f1 /d' features.py"), DONE, DONE)
    assert run_json(host, "--resume", run, "fix 2")["outcome"] == "unproven"
    accepted = host.gungnir("check", run, "--may-change", "*test_f1*")
    assert accepted.returncode == 0, accepted.stderr
    assert host.gungnir("status", run).stdout.startswith("accepted: ")

    model.script(bash("echo more > README"), DONE)
    last = run_json(host, "--resume", run, "document it", "--check", "test -f README")
    assert (last["outcome"], [each["kind"] for each in last["checks"]]) == ("proven", ["run"])
    assert host.gungnir("changes", "--turn", "4", "--stat").stdout.count("\n") == 2
    assert host.gungnir("undo").returncode == 0
    assert files_in(host.workspace) == Project().files | {"mine.txt": "mine"}


def test_work_with_no_witness_is_accepted_by_expecting_the_same(host, model, contract):
    model.script(bash("echo '# more' >> features.py"), DONE, DONE)
    run = run_json(host, "document it", "--contract", contract)["session"]
    assert host.gungnir("check", run).returncode == 3
    assert json.loads(host.gungnir("status", run, "--json").stdout)["standing"] == "unproven"
    assert host.gungnir("check", run, "--expect", "same").returncode == 0
    assert "gungnir check --expect same: unbroken" in host.gungnir("status", run).stdout
    assert recorded(host.home, run)[0].is_settled


@pytest.mark.parametrize(
    ("kind", "reason", "tries_again"),
    [("untested", "", True), ("untested", "it is a rename", False), ("changed", "", False)],
)
def test_only_an_unexplained_lack_of_a_witness_leads_to_a_further_attempt(
    kind, reason, tries_again
):
    item = ReviewItem(kind, "", "", question="?", reason=reason)
    state = RunState(
        contract=Contract(checks=(Check(kind="tests", name="t", description="", settings={}),)),
        lock=Lock({}, {}, "old"),
        work=WorkHistory(snapshot="new"),
        verdicts=(Verdict(name="t", kind="tests", status="open", items=(item,)),),
        counters=Counters(questioned=frozenset([item.key])),
    )
    assert decide(state).needs_review
    assert (decide(state).cause in CURED_BY_A_FRESH_START) is tries_again


def test_a_declared_change_costs_no_request_and_the_model_hears_that_it_was_accepted(
    host, model, contract
):
    off = "sed -i 's/^f0 = True/f0 = False/' features.py; sed -i 's/assert /&not /' tests/*.py"
    model.script(bash(f"{off}; {shlex.join(GUNGNIR)} accept"), say("Changed tests: f0 is off now."))
    first = run_json(host, "turn f0 off", "--contract", contract)
    assert (first["exit"], first["cause"], first["landed"]) == (3, "needs-review", True)
    assert [(each["new"], each["reason"]) for each in first["items"]] == [
        ("assert not features.f0", "f0 is off now.")
    ]
    assert "`Changed tests: <why>`" in model.requests[0].text
    assert "a person's decision" in model.requests[1].news
    assert host.gungnir("accept").stdout.startswith("accepted: 1 item")

    model.script(bash("echo '# more' >> features.py"), DONE)
    last = run_json(host, "--resume", first["session"], "comment on it", "--expect", "same")
    assert (last["exit"], last["outcome"], last["earlier_items"]) == (0, "unbroken", [])
    assert "has accepted it" in model.requests[2].news
    assert "was stopped" not in model.requests[2].text
    assert len(model.requests) == 4


@pytest.mark.parametrize(
    ("answer", "label", "judged"),
    [("I could not.\n\nBlocked: no key", "blocked", 0), ("I could not.", "unbroken", 1)],
)
def test_a_model_that_changes_nothing_is_never_proven(case, answer, label, judged):
    case.put({"a.py": "n = 1\n"})
    end = case.run(f'[[check]]\nrun = "{sys.executable} -m ruff check"', say(answer))
    assert (end.label, case.notices, len(case.recorded(events.Judged))) == (label, [], judged)


def test_acp_shows_what_needs_review_as_no_error_and_accepts_it_at_no_request(host, model):
    put(host.root, {"contract.toml": '[[check]]\nhuman = "it looks right"'})
    with acp_client(host) as client:
        session = client.new_session()
        client.prompt(session, f"/prove {host.root}/contract.toml")
        model.script(bash("touch logo"), DONE, say("It is new."))
        assert client.prompt(session, "Draw it") == "end_turn"
        shown = client.said(session)[-1]
        assert "[Gungnir] needs review: " in shown and shown.endswith("send /prove accept")
        client.prompt(session, "/prove accept")
        assert ("accepted: 1 item" in client.said(session)[-1], len(model.requests)) == (True, 2)
        client.prompt(session, "Is it new?")
    assert ("has accepted it" in model.requests[2].news, len(model.requests)) == (True, 3)


def test_acp_locks_by_prove_answers_a_question_once_and_shows_each_verdict(host, model, contract):
    with acp_client(host) as client:
        session = client.new_session()
        assert client.prompt(session, "/prove nowhere.toml") == "end_turn"
        assert client.prompt(session, f"/prove {contract}") == "end_turn"
        refused, locked = client.said(session)
        assert "nowhere.toml" in refused and "Locked" in locked and not model.requests

        model.script(say("It is a flag."))
        assert client.prompt(session, "What is f1?") == "end_turn"
        assert (client.said(session)[2:], len(model.requests)) == (["It is a flag."], 1)

        model.script(fix(1), DONE)
        assert client.prompt(session, "fix 1") == "end_turn"
        assert client.said(session)[-1].startswith("\n\n[Gungnir] proven: ")

        model.script(bash("sed -i '/^f1 /d' features.py"), DONE, DONE)
        with pytest.raises(acp.RequestError, match="stopped; failed: ") as failure:
            client.prompt(session, "tidy up")
        assert client.said(session)[-1].startswith("\n\n[Gungnir] failed: ")
        assert client.said(session)[-1].partition("[Gungnir] ")[2] in str(failure.value)
    assert len(model.requests) == 6
    assert model.requests[0].body["system"]
    assert model.requests[-1].body["system"] == model.requests[0].body["system"]
    assert (
        model.requests[3].messages[: len(model.requests[2].messages)] == model.requests[2].messages
    )
    whole_logs(host)

    model.script(say("Still here."))
    with acp_client(host, "stock") as client:
        client.resume(session)
        assert client.prompt(session, "Hello?") == "end_turn"
    assert "fix 1" in model.requests[-1].text
    assert not any("[Gungnir]" in request.text for request in model.requests)


@pytest.mark.filterwarnings("ignore:unclosed file:ResourceWarning")  # the SDK's own
def test_the_sdk_locks_by_prove_and_gets_the_answer_and_the_verdict_among_its_events(host, model):
    def verdicts(result):
        done = [event["data"] for event in result.events if event["type"] == "command/done"]
        return [(each["kind"], each["text"].partition(":")[0]) for each in done]

    put(host.root, {"contract.toml": '[[check]]\nfile = "fixed"'})
    model.script(DONE, DONE, bash("touch fixed"), say("Fixed."), say("Yes."))
    with DeepSeekHarness(
        cwd=str(host.workspace),
        dsh_home=str(host.home),
        profile=host.profile("sdk"),
        patches=tuple(map(str, host.patches)),
        env=host.env,
        initialize_timeout_seconds=120,
    ) as harness:
        refused = harness.run("/prove nowhere.toml")
        locked = harness.run(f"/prove {host.root}/contract.toml", session_id=refused.session_id)
        assert not model.requests
        first = harness.run("fix it", session_id=locked.session_id)
        second = harness.run("really", session_id=first.session_id)
        third = harness.run("is it fixed?", session_id=first.session_id)
        put(host.root, {"contract.toml": '[[check]]\nhuman = "it looks right"'})
        other = harness.run(f"/prove {host.root}/contract.toml").session_id
        model.script(bash("touch logo"), say("Drawn."))
        drawn = harness.run("Draw it", session_id=other)
        accepted = harness.run("/prove accept", session_id=other)
    assert (drawn.finish_reason, verdicts(drawn)) == ("blocked", [("success", "needs review")])
    assert (verdicts(accepted), len(model.requests)) == ([("success", "accepted")], 7)
    assert [kind for kind, _ in verdicts(refused)] == ["error"]
    assert verdicts(locked)[0][0] == "success" and verdicts(locked)[0][1].startswith("Locked")
    assert (first.finish_reason, verdicts(first)) == ("blocked", [("error", "failed")])
    assert (second.final_response, verdicts(second)) == ("Fixed.", [("success", "proven")])
    assert (third.final_response, third.finish_reason, verdicts(third)) == ("Yes.", "completed", [])


@pytest.mark.parametrize("is_mended", [False, True])
def test_the_same_contract_again_raises_a_limit_and_excuses_nothing(case, is_mended):
    contract = 'protect = ["kept"]\n[[check]]\nfile = "fixed"\n[limits]\nsteps = '
    case.put({"kept": "strict\n"})
    assert case.run(f"{contract}1", bash("echo bent > kept")).outcome == "unproven"
    mend = "echo strict > kept; " * is_mended
    end = case.run(f"{contract}9", bash(f"{mend}touch fixed"), *[DONE] * (2 - is_mended))
    assert (end.outcome == "proven", case.state.terms.limits.steps) == (is_mended, 9)


@pytest.mark.parametrize("seed", sampled(range(8), 1))
def test_a_seeded_conversation_proves_no_turn_on_anothers_work(host, model, contract, seed):
    talk = Conversation(seed, host.workspace)
    host.env["GUNGNIR_CONTRACT"] = contract

    def work(_):
        talk.write()
        return bash("true")

    session, count = None, talk.random.randint(2, 6)
    while count:
        with acp_client(host) as client:
            client.resume(session) if session else (session := client.new_session())
            while count:
                if model.requests:
                    talk.user_acts()
                talk.model_acts()
                count -= 1
                message = f"go on, {count} to come"
                if count and talk.random.random() < 0.2:
                    model.script(work, Reply(fault="hang"), when=message)
                    expected = len(model.requests) + 2
                    prompt = client.start(session, message)
                    model.wait_for_requests(expected)
                    kill_with_its_sidecar(client.pid)
                    assert prompt.exception() is not None
                    talk.note_a_kill()
                    break
                model.script(work, DONE, DONE, when=message)
                client.start(session, message).exception()
                talk.note_an_ending(recorded(host.home, session)[0])
    talk.require_only_the_users_edits(gungnir_loop.undo(cwd=host.workspace, env=host.env))


def kill_with_its_sidecar(host):
    for pid in (*sidecars(host), host):
        os.kill(pid, signal.SIGKILL)
