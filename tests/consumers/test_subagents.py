import pytest
from support.acp_client import acp_client
from support.processes import sidecars
from support.sessions import endings, results, whole_logs

from gungnir_loop.testing import bash, call, say


@pytest.mark.parametrize(("tool", "inherits"), [("subagent", False), ("subagent_fork", True)])
def test_a_child_works_on_the_parents_sidecar_and_reports_back(host, model, tool, inherits):
    model.script(say("Noted"), call(tool, description="Count", prompt="Count the geese"))
    model.script(bash("echo 7"), say("Seven geese"), when="Count the geese")
    model.otherwise = lambda request: say("Seven" if "Seven geese" in request.text else "Waiting")
    with acp_client(host) as client:
        parent = client.new_session()
        client.prompt(parent, "The farm is called Upland")
        assert client.prompt(parent, "Delegate") == "end_turn"
        assert client.said(parent)[-1] == "Seven"
        assert len(sidecars(client.pid)) == 1

    logs = whole_logs(host)
    [child] = logs.keys() - {parent}
    assert logs[child].header["parentSession"] == parent
    assert (endings(logs[child])[-1], results(logs[child])) == ("completed", ["7\n"])
    heard = next(request.text for request in model.requests if request.session == child)
    assert ("Upland" in heard) is inherits
