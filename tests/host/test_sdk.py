import os

import pytest
from deepseek_harness import DeepSeekHarness
from support.processes import PATIENCE
from support.sessions import endings, whole_logs

from gungnir_loop.testing import Reply, bash, say


# The SDK leaves its pipes to the garbage collector.
@pytest.mark.filterwarnings("ignore:unclosed file:ResourceWarning")
@pytest.mark.whole_host
def test_the_official_sdk_runs_turns_and_resumes_their_session(host, model, monkeypatch):
    for name in os.environ.keys() - host.env.keys():
        monkeypatch.delenv(name)  # the SDK adds to this environment and cannot take from it
    settings = {
        "profile": host.profile("sdk"),
        "patches": tuple(map(str, host.patches)),
        "dsh_home": str(host.home),
        "cwd": str(host.workspace),
        "env": host.env,
        "initialize_timeout_seconds": PATIENCE,
        "shutdown_timeout_seconds": PATIENCE,
    }
    model.script(bash("echo hi"), say("It said hi"), Reply(status=400), say("I remember"))
    with DeepSeekHarness(**settings) as harness:
        first = harness.run("Go")
        refused = harness.run("Go on", session_id=first.session_id)
    with DeepSeekHarness(**settings) as harness:
        resumed = harness.resume_session(first.session_id).run("Remember?")

    assert (first.final_response, first.finish_reason) == ("It said hi", "completed")
    assert refused.finish_reason == "error"
    assert resumed.final_response == "I remember"
    assert "It said hi" in model.requests[-1].text
    log = whole_logs(host)[first.session_id]
    assert endings(log) == ["completed", "error", "completed"]
    assert first.events == log.events[first.events[0]["seq"] : first.events[-1]["seq"] + 1]
