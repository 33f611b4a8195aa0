"""Resuming a run that a kill or a lost file has left without its task or its contract."""

import shutil
import signal

import pytest
from support.processes import is_gone, started, wait_until
from support.proving import GUNGNIR, put, run_json
from support.tiers import sampled

from gungnir_loop.ledger import events
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.ledger.stream import name_of
from gungnir_loop.testing import bash, say

DONE = say("Done.")
# Its baseline holds the run up between the lock and the first request.
HELD_UP = """
[[check]]
run = "(cd '{}'; echo $$ > p; mv p pid; until test -f go; do sleep 0.02; done); sh report.sh"
junit = "out.xml"
"""


@pytest.mark.parametrize("loses_log", sampled([False, True], True))
def test_a_run_killed_before_its_first_request_is_given_its_task(host, model, loses_log):
    put(host.root, {"contract.toml": HELD_UP.format(host.root)})
    put(host.workspace, {"report.sh": "echo '<testsuite><testcase/></testsuite>' > out.xml"})
    command = [*GUNGNIR, "run", "mend the importer", "--contract", host.root / "contract.toml"]
    with started(host, command) as run:
        wait_until((host.root / "pid").exists)
        run.send_signal(signal.SIGTERM)
        run.communicate()
    assert wait_until(lambda: is_gone(int((host.root / "pid").read_text())))
    if loses_log:
        shutil.rmtree(host.home / "sessions")
    put(host.root, {"go": ""})
    with Ledger(host.home) as ledger:
        (session,) = ledger.streams(name_of(events.Locked))

    model.script(DONE)
    result = run_json(host, "--resume", session)
    assert (result["outcome"], result["session"]) == ("proven", session)
    assert "mend the importer" in model.requests[0].text


def test_with_its_ledger_gone_a_session_resumes_only_under_a_contract_given_again(host, model):
    model.script(DONE, DONE, bash("touch fixed"), DONE)
    session = run_json(host, "fix it", "--check", "test -f fixed")["session"]
    shutil.rmtree(host.home / "gungnir")
    refused = host.gungnir("run", "--resume", session, "--max-steps", "9")
    assert (refused.returncode, len(model.requests)) == (2, 2)
    assert "nothing would be checked" in refused.stderr
    assert run_json(host, "--resume", session, "--check", "test -f fixed")["outcome"] == "proven"
    assert model.requests[2].text.count("fix it") == 1
