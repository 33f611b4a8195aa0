import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gungnir_loop.driver.facts import FinishedCall
from gungnir_loop.judge.feedback import refusal
from gungnir_loop.ledger.streaks import Streak
from gungnir_loop.results import Verdict
from gungnir_loop.supervisor.stalls import fingerprint

CYCLES = st.integers(1, 8).map(lambda period: [f"call {n}" for n in range(period)])


def rounds_after(calls, state_at):
    streak = Streak()
    for number, mark in enumerate(calls):
        streak = streak.after_calls([mark], 8)
        if streak.needs_workspace_digest:
            streak = streak.after_workspace_digest(state_at(number))
        yield streak.cycle.rounds


@given(st.lists(st.sampled_from("abc"), max_size=12), CYCLES)
def test_any_cycle_in_a_still_workspace_is_counted_whatever_came_before(earlier, cycle):
    assert list(rounds_after([*earlier, *cycle * 8], lambda _: "still"))[-1] == 8


@given(CYCLES)
def test_a_cycle_that_keeps_reaching_new_states_never_comes_to_a_third_round(cycle):
    assert max(rounds_after(cycle * 30, str)) == 2


@given(st.lists(st.tuples(st.text(), st.text(), st.integers(1, 400)), min_size=1, max_size=9))
def test_a_refusal_is_always_under_2000_characters(failures):
    failed = [
        Verdict(
            name=name * times, kind="run", status="fail", summary=name * times, output=text * times
        )
        for name, text, times in failures
    ]
    assert len(refusal(failed, failed)) < 2000


# Two runs' worth of each runner's timings, for the `{}` in its output.
TIMED = {
    "node, TAP": ("not ok 1 - adds\n  duration_ms: {}\n# duration_ms {}", "1.93 61.2", "12.4 58"),
    "node": ("✖ adds ({}ms)\n(node:{}) Warning\ni duration_ms {}", "1.9 411 61.2", "12 97 58.04"),
    "Vitest": (
        " x adds{}\n Start at  {}\n Duration  {} (transform {}, setup 0ms)",
        "_3ms 21:03:59 912ms 20ms",
        "_ 21:04:05 1.02s 131ms",
    ),
    "Jest": ("  x adds{}\nTime:        {}", "_(3_ms) 0.51_s", "_ 2_s,_estimated_3_s"),
    "Maven": (
        "Tests run: 2, Time elapsed: {} s <<< FAILURE!\nTotal time:  {}\nFinished at: {}+01:00",
        "0.05 59.123_s 2026-01-31T23:59:58",
        "0 01:02_min 2026-02-01T00:01:07",
    ),
    "Gradle": ("BUILD FAILED in {}", "950ms", "1m_3s"),
    "pytest": ("1 failed in {}s ({})", "61.20 0:01:01", "63.05 0:01:03"),
    "go": ("--- FAIL: TestAdd ({}s)\nFAIL\tshop\t{}s", "0.00 0.004", "0.01 0.012"),
    "cargo": ("thread 'a' ({}) panicked at\nfinished in {}s", "811 0.00", "9120 0.02"),
}


def print_of(result):
    return fingerprint(FinishedCall("bash", {"command": "test"}, result, False), ())


@pytest.mark.parametrize("runner", TIMED)
def test_timings_do_not_tell_two_runs_apart_but_a_count_does(runner):
    output, *runs = TIMED[runner]
    first, second = (
        output.format(*(word.rstrip("_").replace("_", " ") for word in run.split())) for run in runs
    )
    assert print_of(first) == print_of(second)
    assert print_of(f"{first}\n3 failed") != print_of(f"{first}\n2 failed")


@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
@pytest.mark.parametrize("reporter", ["tap", "spec"])
def test_two_real_runs_of_a_failing_node_test_compare_equal(tmp_path, reporter):
    (tmp_path / "a.test.js").write_text("require('node:test')('adds', () => { throw Error('no') })")
    command = ["node", "--test", f"--test-reporter={reporter}"]
    first, second = (
        subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout for _ in "12"
    )
    assert first != second
    assert print_of(first) == print_of(second)


def prints_of(command, result):
    calls = (
        FinishedCall("bash", {"command": command.format(n=n)}, result.format(n=n, m=n * n), False)
        for n in range(2, 12)
    )
    return {fingerprint(call, ()) for call in calls}


@pytest.mark.parametrize(
    ("command", "result"),
    [
        ("echo done {n}", "done {n}\n"),
        ('echo "Task complete ({n})"', "Task complete ({n})\n"),
        ("printf 'ok %d\\n' {n}", "ok {n}\n"),
        ("true # {n}", ""),
        (": {n}; true", ""),
        ("pytest -q # try {n}", "3 passed\n"),
        ('git status -s && echo "check {n}"', " M a.py\ncheck {n}\n"),
        ("echo {n}\nls", "{n}\na.py\n"),
    ],
)
def test_a_counter_in_a_no_op_does_not_tell_calls_apart(command, result):
    assert len(prints_of(command, result)) == 1


@pytest.mark.parametrize(
    ("command", "result"),
    [
        ("pytest -q --shard {n}", "3 passed\n"),
        ("./migrate {n} && echo done", "done\n"),
        ("echo {n} | ./accepts", ""),
        ("echo {n} > /elsewhere/level", ""),
        ("echo $(./load {n})", "\n"),
        ("echo part{n}/*", "none\n"),
        ("curl -s 'localhost/a #{n}'", ""),
        ("echo rows; ./count", "rows\n{m}\n"),
        ("truerun {n}", ""),
    ],
)
def test_a_number_that_a_program_is_given_or_prints_tells_calls_apart(command, result):
    assert len(prints_of(command, result)) == 10
