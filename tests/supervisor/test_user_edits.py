from gungnir_loop.ledger.run_state import RunEvent
from gungnir_loop.ledger.store import Event
from gungnir_loop.supervisor.user_edits import tool_times


def moments_of_tools(*events):
    """Each event comes 100 seconds after the last. Gives the gaps in which a tool may write."""
    stream = [
        Event(kind, {"agent": agent, "subagent": agent != "root", "kind": "answer"}, 100 * number)
        for number, (kind, agent) in enumerate(events)
    ]
    spans = tool_times(stream)
    return [n for n in range(len(events)) if any(a <= 100 * n + 50 <= b for a, b in spans)]


ASK, REPLY, CALLS, WAIT, CLAIM, JUDGED, TURN = (
    (RunEvent[name], "root")
    for name in ("REQUEST", "REPLY", "CALLS", "WAITING", "CLAIM", "VERDICTS", "TURN")
)
CHILD_ASKS, CHILD_REPLIES, CHILD_CALLS = ((kind, "child") for kind, _ in (ASK, REPLY, CALLS))


def test_requests_and_checks_are_no_time_of_the_models_tools():
    assert moments_of_tools(ASK, REPLY, CALLS, ASK, REPLY, CLAIM, JUDGED, ASK) == [1, 4]


def test_a_job_that_holds_up_the_answer_is():
    assert moments_of_tools(ASK, REPLY, WAIT, ASK, REPLY, CLAIM) == [1, 2, 4]


def test_a_subagents_calls_are_but_not_what_follows_its_answer():
    events = (ASK, CHILD_ASKS, CHILD_REPLIES, CHILD_CALLS, CHILD_ASKS, CHILD_REPLIES, REPLY, CLAIM)
    assert moments_of_tools(*events) == [2, 6]


def test_the_time_between_a_kill_and_the_resume_is_the_users():
    assert moments_of_tools(ASK, REPLY, TURN, ASK, REPLY) == []
