import pytest
from support.acp_client import acp_client
from support.processes import sidecars
from support.sessions import endings, results, whole_logs

from gungnir_loop.testing import bash, call, say


@pytest.mark.whole_host
def test_children_work_on_the_parents_sidecar_and_report_back_and_only_a_fork_inherits(host, model):
    model.otherwise = lambda request: say("Seven" if "Seven geese" in request.text else "Waiting")
    inherits = {}
    with acp_client(host) as client:
        for tool in ("subagent", "subagent_fork"):
            model.script(say("Noted"), call(tool, description="Count", prompt="Count the geese"))
            model.script(bash("echo 7"), say("Seven geese"), when="Count the geese")
            parent = client.new_session()
            inherits[parent] = tool == "subagent_fork"
            client.prompt(parent, "The farm is called Upland")
            assert client.prompt(parent, "Delegate") == "end_turn"
            assert client.said(parent)[-1] == "Seven"
        assert len(sidecars(client.pid)) == 1

    children = {name: log for name, log in whole_logs(host).items() if name not in inherits}
    assert [log.header["parentSession"] for log in children.values()] == list(inherits)
    for child, log in children.items():
        assert (endings(log)[-1], results(log)) == ("completed", ["7\n"])
        heard = next(request.text for request in model.requests if request.session == child)
        assert ("Upland" in heard) is inherits[log.header["parentSession"]]
