import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.noisy_suites import NOISE, SUITES
from support.proving import put

from gungnir_loop.checks import ComparedTest
from gungnir_loop.judge.feedback import MAX_CHARS, refusal
from gungnir_loop.results import Verdict
from gungnir_loop.suites.output.excerpts import KEPT_CHARS, condensed, failures_of, telling_part

LOUD = f"{NOISE}\n" * 500


def told_of(output, **fields):
    verdict = Verdict(name="it", kind="run", status="fail", output=condensed(output), **fields)
    return refusal([verdict], [])


@pytest.mark.parametrize(
    "kind", ["run", "tests"] if os.environ.get("GUNGNIR_TEST_ALL") else ["run"]
)
@pytest.mark.parametrize("runner", SUITES)
def test_a_refusal_names_the_failures_of_a_real_runner_in_the_sandbox(runner, kind, user):
    suite = SUITES[runner]
    if suite.missing_program:
        pytest.skip(f"needs {suite.missing_program}")
    put(user.workspace, suite.files)
    user.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"

    (verdict,) = user.check(f"[[check]]\n{kind} = {json.dumps(suite.command)}")

    notice = refusal([verdict], [])
    assert (verdict.status, verdict.failures >= 2) == ("fail", True), notice
    assert [part for part in suite.told if part not in notice] == [], notice
    assert [part for part in ("\x1b", "\\x1b", "retry", "with exception") if part in notice] == []


@pytest.mark.parametrize(
    "error",
    [
        "error[E0425]: cannot find value `totl` in this scope\n --> src/lib.rs:4:5",
        "./prices.go:7:2: undefined: totl",
        "SyntaxError: Unexpected token ')'",
        "[ERROR] Prices.java:[4,9] cannot find symbol",
        "the totals are not what was expected",
    ],
)
def test_an_error_that_is_no_test_is_found_among_noise(error):
    passing = "".join(f"test_error_{number} ... ok\n" for number in range(200))
    assert error in told_of(f"{LOUD}{passing}{error}\n{passing}{LOUD}")


def test_many_failures_are_named_as_far_as_they_fit():
    output = "".join(f"--- FAIL: Test{n} (0.0s)\n    a_test.go:1: got {n}\n" for n in range(900))
    notice = told_of(output)
    assert "FAILED Test0\n    a_test.go:1: got 0\n" in notice
    assert "Also failing: Test" in notice
    assert len(notice) <= MAX_CHARS


def test_failures_that_a_check_reports_itself_are_told_but_not_those_that_it_excuses():
    tests = (
        ComparedTest("a.Total", "pass", "fail", "broken", "\x1b[31m41 != 42\n" * 99),
        ComparedTest("a.Network", "fail", "fail", "excused", "no route"),
    )
    notice = told_of("--- FAIL: Network (0.0s)\n    a_test.go:1: no route", tests=tests)
    assert "FAILED a.Total\n    41 != 42\n\n" in notice
    assert "Network" not in notice


@pytest.mark.parametrize(
    "output",
    [
        "not ok 1 - later # TODO\n  ---\n  error: 'not yet'\n  ...\n",
        "PASS a.test.js\n  ● Console\n\n    console.error\n",
        "===== PASSES =====\n_____ test_a _____\n--- Captured stdout call ---\nE  x\n",
        "successes:\n\n---- total stdout ----\nthread 'total' panicked at a.rs:1:1:\nmeant\n",
    ],
)
def test_what_only_looks_like_a_failure_is_none(output):
    assert failures_of(output) == []


PIECES = st.sampled_from(
    [
        *("= FAILURES =", "_ a _", "E   x", "= short test summary info =", "FAILED a.py::b[ - c"),
        *(
            "=" * 70,
            "FAIL: a",
            '  File "a", line 1',
            "FAIL a",
            "  ● b",
            "not ok 1 - a",
            "error: |-",
        ),
        *("--- FAIL: T (0s)", "failures:", "---- a stdout ----", "thread 'a' panicked at b"),
        *("✖ a (1ms)", "  1 failing", "  1) a", "\x1b[", "\r", "", "x" * 9000),
    ]
)


@settings(max_examples=50)
@given(st.lists(PIECES | st.text(max_size=9), max_size=40).map("\n".join), st.integers(60, 1900))
def test_any_output_is_cut_to_size_and_holds_no_escape(output, room):
    stored = condensed(output)
    part = telling_part(stored, room)
    assert len(stored) <= KEPT_CHARS
    assert len(part) <= room
    assert "\x1b" not in part
