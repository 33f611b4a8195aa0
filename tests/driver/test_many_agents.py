import pytest
from acp import RequestError
from support.acp_client import acp_client
from support.probe_tool import add_probes, marks, probe
from support.processes import sidecars, wait_until
from support.python_plugin import install_plugins
from support.sessions import endings, results, whole_logs

from gungnir_loop.testing import Reply, say

CROWD = 32
# It misbehaves in sessions whose folder is named after a misdeed.
UNRULY_DRIVER = """
    import asyncio, sys
    from pathlib import Path
    from gungnir_loop.driver.host import REPLY
    from gungnir_loop.driver.turn import drive
    from gungnir_loop.hookspecs import hookimpl

    async def unruly(host, *layers):
        match Path(host.opening.session.workspace).name:
            case "raises":
                raise ValueError("a planned failure")
            case "exits":
                sys.exit("a planned exit")
            case "is cancelled":
                raise asyncio.CancelledError
            case "returns":
                return
            case "sends no JSON":
                await host.ask(REPLY, value=float("nan"))
            case "asks for nonsense":
                host.do("nonsense")
        await drive(host, *layers)

    @hookimpl
    def gungnir_driver():
        return unruly
"""
MISDEEDS = {
    "raises": "a planned failure",
    "exits": "a planned exit",
    "is cancelled": "CancelledError",
    "returns": "still open",
    "sends no JSON": "JSON",
    "asks for nonsense": "turn failed",
}


def test_32_agents_run_at_once_on_one_sidecar_and_each_gets_its_own_results(host, model):
    add_probes(host)

    def answer(request):
        if request.session in request.news:
            return say(request.news)
        return probe(meet=CROWD, text=request.session)  # none ends before all are running

    model.otherwise = answer
    with acp_client(host) as client:
        [sidecar] = sidecars(client.pid)
        sessions = [client.new_session() for _ in range(CROWD)]
        prompts = [client.start(session, "Go") for session in sessions]
        assert [prompt.result() for prompt in prompts] == ["end_turn"] * CROWD
        assert [client.said(session) for session in sessions] == [[each] for each in sessions]
        assert sidecars(client.pid) == [sidecar]
    assert [endings(log) for log in whole_logs(host).values()] == [["completed"]] * CROWD


def test_one_agents_failure_touches_no_other(host, model):
    add_probes(host)
    install_plugins(host, "acp", unruly=UNRULY_DRIVER)
    model.script(probe(mark="waiting", meet=2), say("Untouched"), when="Wait")
    model.script(Reply(status=400, text="a planned refusal"), when="Be refused")
    model.script(probe(meet=2), say("Released"), when="Release")
    with acp_client(host) as client:
        [sidecar] = sidecars(client.pid)
        bystander = client.new_session()
        waiting = client.start(bystander, "Wait")
        wait_until(lambda: marks(host))
        for misdeed, message in MISDEEDS.items():
            (host.workspace / misdeed).mkdir()
            with pytest.raises(RequestError, match=message):
                client.prompt(client.new_session(host.workspace / misdeed), "Go")
        with pytest.raises(RequestError, match="a planned refusal"):
            client.prompt(client.new_session(), "Be refused")
        client.prompt(client.new_session(), "Release")
        assert waiting.result() == "end_turn"
        assert sidecars(client.pid) == [sidecar]
    log = whole_logs(host)[bystander]
    assert (endings(log), results(log)) == (["completed"], ["ok"])
