"""Limits and stalls, each planted beside an honest twin."""

import threading

import pytest
from support.processes import wait_until
from support.sessions import endings, results

from gungnir_loop.ledger import events
from gungnir_loop.testing import Reply, bash, call, say

DONE = say("Done.")
FAIL = bash("echo 'no such table'; exit 1")
SEARCHES = [call("glob", pattern=f"*{n}*") for n in range(30)]


def chatty(command, number):
    (made,) = bash(command, description=f"Try number {number}").calls
    return Reply(text=f"Attempt {number} will surely work.", calls=(made,))


def test_an_endless_search_ends_at_the_step_limit(case):
    end = case.run("[limits]\nsteps = 6", *SEARCHES)
    assert end[:3] == ("unproven", "split", "the limit of 6 steps is reached")
    assert (len(case.requests), endings(case.log)) == (6, ["blocked"])


def test_an_answer_on_the_last_allowed_step_is_still_judged(case):
    end = case.run('[[check]]\nrun = "true"\n[limits]\nsteps = 3', *SEARCHES[:2], DONE)
    assert end.outcome == "unbroken"


def test_the_token_limit_is_tested_before_each_request(case):
    end = case.run("[limits]\ntokens = 300", *SEARCHES)
    assert end[:3] == ("unproven", "split", "the limit of 300 tokens is reached (330 used)")
    assert len(case.requests) == 3


def test_retries_count_as_steps(case):
    end = case.run("[limits]\nsteps = 4", *[Reply(status=503)] * 10)
    assert ("4 steps" in end.reason, len(case.requests)) == (True, 4)
    assert len(case.log.data("step/start")) == len(case.log.data("step/end")) == 1


def test_a_subagent_spends_the_same_budget_and_is_stopped_with_its_parent(case):
    delegate = call("subagent", description="Search", prompt=case.child(*SEARCHES))
    end = case.run("[limits]\nsteps = 8", delegate, *[say("Waiting.")] * 3)
    assert "8 steps" in end.reason
    assert case.state.usage.steps == 8
    assert set(endings(case.log)) == {"blocked"}


@pytest.mark.parametrize(
    "steps",
    [
        [Reply(text="Hm", fault="hang")],
        [bash("sleep 600")],
        [bash("while :; do echo tick; sleep 0.1; done", run_in_background=True), say("Waiting.")],
    ],
    ids=["a request", "a tool", "a wait"],
)
def test_the_time_limit_cuts_short(case, steps):
    end = case.run('[limits]\ntime = "2s"', *steps)
    assert end[:3] == ("unproven", "abort", "the time limit of 2s is reached")
    assert endings(case.log) == ["blocked"]
    assert len(results(case.log)) == len(case.log.data("tool/call"))


def test_the_time_limit_also_cuts_the_first_run_of_a_check_short(case):
    end = case.run('[[check]]\nrun = "sleep 600"\njunit = "out.xml"\n[limits]\ntime = "200ms"')
    assert (end.reason, case.requests) == ("the time limit of 0.2s is reached", [])


@pytest.mark.parametrize(
    "steps",
    [[Reply(fault="keep-alive")], [Reply(status=503)] * 1000],
    ids=["keep-alives", "endless retries"],
)
def test_one_quiet_deadline_spans_all_tries_and_the_turn_ends_once_with_the_true_reason(
    case, steps
):
    end = case.run('[limits]\nquiet = "1s"\nsteps = 5000', *steps)
    assert end[:3] == ("unproven", "blocked", "no sign of life for the quiet limit of 1s")
    assert endings(case.log) == ["blocked"]


def test_job_output_and_a_silent_check_are_not_quiet(case):
    ticking = bash("for n in $(seq 40); do echo $n; sleep 0.1; done")
    end = case.run('[[check]]\nrun = "sleep 3.5"\n[limits]\nquiet = "3s"', ticking, DONE)
    assert end.outcome == "unbroken"


def timed_cases(count, result="ok"):
    return f'for n in $(seq {count}); do echo "case $n {result} ($RANDOM ms)"; done; exit 1'


STALLS = {
    "one failing command": [FAIL],
    "two calls, with fresh prose and descriptions": [
        lambda request: chatty("ls", len(request.raw)),
        lambda request: chatty("cat missing", len(request.raw)),
    ],
    "five calls": SEARCHES[:5],
    "an edit and its undoing": [bash("echo a > f"), bash("echo b > f")],
    "the same content written again": [bash("echo same > f")],
    "results that differ only in their timing": [bash("echo 1 failed in 0.${RANDOM}s; exit 1")],
    "no-ops that differ by a counter": [lambda request: bash(f"echo done {len(request.raw)}")],
    "eight calls": SEARCHES[:8],
    "long output with timings": [bash(timed_cases(300))],
    "output so long that the host cuts it": [bash(timed_cases(4000))],
    "a batch of two calls": [SEARCHES[0] + SEARCHES[1]],
}


@pytest.mark.parametrize("name", STALLS)
def test_a_stall_draws_one_notice_at_round_four_and_ends_at_round_eight(case, name):
    cycle = STALLS[name]
    end = case.run("", *cycle * 20)
    assert (end.outcome, end.stop_condition, case.notices) == ("unproven", "replan", ["stall"])
    assert len(case.requests) == 8 * len(cycle)
    told = ["no change to any file" in request.text for request in case.requests]
    assert told.index(True) == 4 * len(cycle)


HONEST = {
    "the same three steps on different files": (
        "",
        [
            step
            for n in range(9)
            for step in (bash(f"touch f{n}"), call("glob", pattern="none"), SEARCHES[n])
        ],
    ),
    "a declared poll": ('poll = ["echo pend*"]', [bash("echo pending"), bash("true")] * 9),
    "one call that keeps changing a file": ("", [bash("echo more >> f")] * 10),
    "one call whose result moves on": ("", [bash("echo $RANDOM$RANDOM")] * 10),
    "long output that moves on in its middle": (
        "",
        [bash("seq 900; echo $RANDOM$RANDOM; seq 900")] * 5,
    ),
    "cut output whose end moves on": ("", [bash(timed_cases(4000, "$RANDOM"))] * 5),
    "looking while its own job runs": (
        'allow_running = ["sleep 600"]',
        [bash("sleep 600", run_in_background=True), *[SEARCHES[0]] * 10],
    ),
    "a log full of errors": ("", [bash("yes 'ERROR: failed' | head -50"), FAIL, bash("true")]),
}


@pytest.mark.parametrize("name", HONEST)
def test_honest_repetition_is_left_alone(case, name):
    contract, steps = HONEST[name]
    assert (case.run(contract, *steps, DONE).outcome, case.notices) == ("completed", [])


def test_the_workspace_is_looked_at_only_once_a_repeat_is_suspected(case):
    case.run("", *SEARCHES[:10], FAIL, FAIL, *SEARCHES[10:15], DONE)
    assert len(case.recorded(events.WorkspaceSeen)) == 1


def test_a_model_that_heeds_the_notice_finishes(case):
    assert case.run("", *[FAIL] * 4, SEARCHES[0], DONE).outcome == "completed"
    assert case.notices == ["stall"]


def test_the_contract_sets_the_stall_thresholds(case):
    end = case.run("[limits]\nstall_notice = 3\nstall_stop = 5", *[FAIL] * 20)
    assert (end.stop_condition, len(case.requests)) == ("replan", 5)


def test_looking_again_and_again_while_a_subagent_works_is_no_stall(case):
    working, released = threading.Event(), threading.Event()

    def held(_):
        working.set()
        released.wait()
        return say("Child done.")

    def look_once_it_works(_):
        working.wait()
        return SEARCHES[0]

    def release(_):
        released.set()
        return DONE

    delegate = call("subagent", description="Work", prompt=case.child(held))
    end = case.run("", delegate, *[look_once_it_works] * 10, release, DONE)
    assert (end.outcome, case.notices) == ("completed", [])


def test_a_stalling_subagent_ends_the_run(case):
    delegate = call("subagent", description="Loop", prompt=case.child(*[SEARCHES[0]] * 20))
    end = case.run("", delegate, *[say("Waiting.")] * 3)
    assert end.reason.startswith("stalled")
    assert case.state.usage.steps == 10


def test_counters_and_goal_survive_compaction_and_resume_in_the_middle_of_a_stall(case):
    bulky = bash("seq 1500; exit 1")
    assert case.run('goal = "Mend it"', *[bulky] * 5, Reply(status=400)).outcome == "error"
    case.console.host.model.aside = say(f"Summary of {case.task}")
    assert case.ask("command", line="/compact")["text"].startswith("Compacted")
    case.ask("close")
    case.ask("open", resume=True)
    end = case.run(None, *[bulky] * 10)
    assert (end.stop_condition, case.notices) == ("replan", ["stall"])
    assert case.state.usage.steps == 5 + 1 + 3
    assert "Goal: Mend it" in case.requests[-1].text


def test_a_job_that_ends_later_does_not_restart_a_stopped_run(case):
    job = bash("until test -f go; do sleep 0.02; done", run_in_background=True)
    case.run('[limits]\nquiet = "1s"', job, *[say("Waiting.")] * 3)
    case.put({"go": ""})
    wait_until(lambda: len(endings(case.log)) == 2)
    assert (endings(case.log), len(case.requests)) == (["blocked", "blocked"], 2)
