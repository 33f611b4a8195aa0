"""A stage's limits hold over all its tries."""

import pytest
from support.plans import settlement, stage

from gungnir_loop.plans.state import events
from gungnir_loop.plans.state.plan_state import StageLock
from gungnir_loop.results import Usage
from gungnir_loop.testing import Reply, bash


def cut_off_after(project, usage):
    with project.opened() as opened:
        opened.record(events.TryBegun(stage="a", locks={"a": StageLock()}, options=[]))
        opened.record(events.TrySession(session="earlier"))
        settled = settlement(opened.state.plan.stage("a"), "interrupted", "fail")
        opened.record(settled._replace(usage=usage))


@pytest.mark.parametrize(
    ("limit", "used", "reply", "named"),
    [
        ("tokens = 9000", Usage(input_tokens=8999), bash("true"), "9,000 tokens"),
        ('time = "1h"', Usage(seconds=3599), Reply(text="Thinking", fault="hang"), "1h"),
    ],
    ids=["tokens", "time"],
)
def test_a_try_has_only_what_earlier_tries_left_of_a_limit(
    project, model, limit, used, reply, named
):
    cut_off_after(project.plan(f"limits = {{{limit}}}", stage("a")), used)
    assert project.json("status")["state"] == "interrupted"
    model.otherwise = reply
    stopped = project.json("run", exits=3)
    assert stopped["stop_condition"] == "split"
    assert stopped["reason"] == f"stage a has used its limit of {named}"
    assert len(model.requests) <= 1
    assert project.json("run", exits=3)["usage"] == stopped["usage"]
    assert len(project.state.tries) == 2
