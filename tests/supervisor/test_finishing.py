"""Idle is not done."""

import re
import threading

import pytest
from support.processes import wait_until
from support.proving import Case, complete_goal
from support.sessions import endings

from gungnir_loop.ledger import events
from gungnir_loop.testing import Reply, bash, call, say

UNTIL_GO = "until test -f go; do sleep 0.02; done"
JOB = bash(f"{UNTIL_GO}; echo built > result", run_in_background=True)
BUILT = '[[check]]\nfile = "result"\n'
BLANKS = {
    "reasoning only": Reply(reasoning="Let me think."),
    "an empty text block": Reply(text=""),
    "white space": Reply(text=" \n"),
    "a tool-use stop with no call": Reply(stop="tool_use"),
}


def kill_job(request):
    return call("job_kill", job_id=re.findall(r"bash-[0-9a-f]{16}", request.text)[-1])


def test_a_job_is_awaited_at_no_request_and_wakes_the_model_once(case):
    case.start(BUILT, JOB, say("Waiting for the build."), say("Built."))
    case.wait_until_waiting()
    assert (len(case.requests), case.recorded(events.Claimed)) == (2, [])
    case.put({"go": ""})
    assert case.finish().outcome == "proven"
    assert (len(case.requests), case.state.answer, case.notices) == (3, "Built.", [])
    assert case.told("user") == [case.task]
    assert endings(case.log) == ["completed"]


def test_a_job_that_outlasts_wait_is_reported_once(case):
    case.start(
        '[limits]\nwait = "50ms"', JOB, say("Waiting."), say("Still waiting."), say("Built.")
    )
    case.wait_until_waiting(2)
    case.put({"go": ""})
    assert (case.finish().outcome, case.state.answer) == ("completed", "Built.")
    assert case.notices == ["job"]
    assert "job_kill" in case.requests[2].news


def test_a_model_may_stop_the_job_that_it_is_told_of(case):
    end = case.run('[limits]\nwait = "50ms"', JOB, say("Waiting."), kill_job, say("Stopped it."))
    assert (end.outcome, case.state.answer) == ("completed", "Stopped it.")


def test_a_job_that_may_keep_running_is_not_awaited(case):
    end = case.run('allow_running = ["until test *"]', JOB, say("The server is up."))
    assert (end.outcome, case.recorded(events.Waited)) == ("completed", [])


def test_another_agents_job_is_not_awaited(case, tmp_path_factory):
    other = Case(case.console, tmp_path_factory.mktemp("other"))
    other.start("", JOB, say("Waiting."))
    other.wait_until_waiting()
    assert case.run("", say("Done.")).outcome == "completed"
    assert case.recorded(events.Waited) == []
    other.ask("close")


def test_a_subagent_is_awaited_and_its_requests_count(case):
    released = threading.Event()

    def held(_):
        released.wait()
        return bash("echo built > result")

    delegate = call("subagent", description="Build", prompt=case.child(held, say("Child done.")))
    case.start(BUILT, delegate, say("Waiting for it."), say("It is built."))
    case.wait_until_waiting()
    released.set()
    assert (case.finish().outcome, case.state.answer) == ("proven", "It is built.")
    assert (len(case.requests), case.state.usage.steps, case.notices) == (3, 5, [])


def test_goal_rounds_are_watched_to_the_last_with_no_refusal_between(case):
    goal = call("create_goal", objective="Build it")
    rounds = [say("Round one is planned."), bash("touch result"), complete_goal, say("Built.")]
    assert case.run(BUILT, goal, say("I will go on."), *rounds).outcome == "proven"
    assert (endings(case.log), case.notices) == (["completed"] * 3, [])
    assert case.state.answer == "Built."


def test_the_last_goal_round_is_gated_like_any_answer(case):
    goal = call("create_goal", objective="Build it", max_goal_rounds=1)
    end = case.run(BUILT, goal, say("I will go on."), say("Done."), say("Done."))
    assert (end.outcome, endings(case.log)) == ("unproven", ["completed", "blocked"])


def test_goal_rounds_of_talk_alone_are_soon_gated(case):
    end = case.run(BUILT, call("create_goal", objective="Build it"), *[say("All done.")] * 20)
    assert (end.outcome, len(case.requests)) == ("unproven", 6)


def test_a_prompt_queued_during_a_wait_is_neither_adopted_nor_cancelled(case):
    case.start("", JOB, say("Waiting."), say("Built."), say("Second answer."))
    case.wait_until_waiting()
    case.ask("followup", text="something else")
    case.put({"go": ""})
    case.finish()
    assert ["something else" in request.text for request in case.requests] == [0, 0, 0, 1]
    assert endings(case.log) == ["completed", "completed"]


@pytest.mark.parametrize("kind", BLANKS)
def test_a_blank_answer_is_asked_for_twice_more_and_then_fails_visibly(case, kind):
    end = case.run("", *[BLANKS[kind]] * 5)
    assert (end.outcome, len(case.requests), case.notices) == ("unproven", 3, ["blank"] * 2)
    assert "no visible text" in end.reason


def test_a_blank_answer_that_recovers_completes(case):
    assert case.run("", BLANKS["reasoning only"], say("Here it is.")).outcome == "completed"


def test_an_answer_cut_off_at_the_output_limit_is_no_success(case):
    end = case.run("", *[Reply(text="The answer is", stop="max_tokens")] * 3)
    assert (end.outcome, endings(case.log)) == ("error", ["error"])


def test_an_explicit_error_stays_a_failure(case):
    end = case.run("", Reply(status=400, text="no such model"))
    assert end.outcome == "error"
    assert "no such model" in end.reason


@pytest.mark.parametrize(
    ("marker", "contract", "ending"),
    [
        ("none", "", "error"),
        ("paused", "", "error"),
        ("stop", "", "completed"),
        ("none", None, "completed"),
    ],
)
def test_a_third_party_stream_is_an_answer_only_with_a_stop_marker_or_no_contract(
    shared_console, tmp_path, marker, contract, ending
):
    case = Case(shared_console, tmp_path, provider="third-party", model=marker)
    case.start(contract)
    case.ask("idle")
    assert endings(case.log) == [ending]
    assert len(case.log.data("assistant/message")) == (ending == "completed")
    case.ask("close")


def test_a_cancel_during_the_gate_ends_the_check_and_the_run(case):
    case.start('[[check]]\nrun = "touch checking; sleep 600"', say("Done."))
    wait_until((case.workspace / "checking").exists)
    case.ask("cancel")
    assert (case.finish().outcome, endings(case.log)) == ("cancelled", ["aborted"])
    assert case.recorded(events.Judged) == []
