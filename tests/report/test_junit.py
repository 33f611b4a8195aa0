"""`gungnir run --junit`, read back with a plain XML parser."""

import os
import signal
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gungnir_loop import GungnirError
from gungnir_loop.checks import ComparedTest
from gungnir_loop.report.junit import finish_junit, to_junit
from gungnir_loop.results import Outcome, RunResult, StopCondition, Verdict
from gungnir_loop.testing import Reply, say

ANY_TEXT = st.text(st.characters(exclude_categories=()), max_size=20)


def cases(content):
    """Each case's name and mark, once the totals are seen to agree with them."""
    root = ElementTree.fromstring(content)
    marks = {"failures": "failure", "errors": "error", "skipped": "skipped"}
    for level in (root, root.find("testsuite")):
        for total, tag in (marks | {"tests": "testcase"}).items():
            assert int(level.get(total)) == len(root.findall(f".//{tag}"))
    return [
        (case.get("name"), next((each.tag for each in case if each.tag in marks.values()), "ok"))
        for case in root.iter("testcase")
    ]


def result_of(outcome, text="why", checks=()):
    return RunResult(
        outcome=outcome,
        stop_condition=StopCondition.ABORT,
        reason=text,
        session=text,
        answer=text,
        checks=checks,
    )


def test_each_verdict_has_its_mark_and_binary_output_leaves_the_file_readable(host, model):
    (host.workspace / "out").write_bytes(b"\x1b[31m<red>\x1b[0m \x00 \xef\xbf\xbf ]]>")
    contract = host.root / "contract.toml"
    checks = ['run = "cat out; false"', 'run = "no-such-command"', 'human = "It reads well"']
    contract.write_text("".join(f"[[check]]\n{check}\n" for check in checks))
    model.otherwise = say("Done \ud83d")

    ran = host.gungnir("run", "Try", "--contract", str(contract), "--junit", "new one/é.xml")

    assert ran.returncode == 3, ran.stderr
    content = (host.workspace / "new one" / "é.xml").read_bytes()
    assert cases(content) == [
        ("cat out; false", "failure"),
        ("no-such-command", "error"),
        ("It reads well", "skipped"),
        ("outcome", "failure"),
    ]
    check, outcome = ElementTree.fromstring(content).iter("failure")
    assert check.text == "exit 1\n\n" + r"<red> \x00 \uffff ]]>"
    assert outcome.text.endswith(r"Done \ud83d")


def test_an_older_green_file_is_red_while_the_run_lasts_and_once_it_is_cancelled(host, model):
    path = host.root / "junit.xml"
    path.write_bytes(to_junit(result_of(Outcome.PROVEN)))
    model.script(Reply(text="Thinking", fault="hang"))
    command = [sys.executable, "-P", "-m", "gungnir_loop", "run", "Try", "--junit", path]

    with subprocess.Popen(command, cwd=host.workspace, env=host.env) as process:
        try:
            model.wait_for_requests(1)
            what_a_kill_would_leave = path.read_bytes()
        finally:
            process.terminate()

    assert cases(what_a_kill_would_leave) == [("outcome", "error")]
    assert process.returncode == 128 + signal.SIGTERM
    assert cases(path.read_bytes()) == [("outcome", "error")]
    assert ElementTree.parse(path).find(".//error").get("type") == "cancelled"


@pytest.mark.parametrize(
    "mistake", [("--max-steps", "0"), ("--chekc", "true"), ("--json=1",), ("--check", "")]
)
def test_bad_usage_leaves_no_older_green_file(host, gungnir, mistake):
    path = host.root / "junit.xml"
    path.write_bytes(to_junit(result_of(Outcome.PROVEN)))

    ran = gungnir("run", "Try", *mistake, "--junit", path)

    assert (ran.exit_code, cases(path.read_bytes())) == (2, [("outcome", "error")])


def test_a_path_that_became_unwritable_during_the_run_is_an_error_and_not_bad_usage(tmp_path):
    (tmp_path / "out").touch()

    with pytest.raises(GungnirError, match="out is no folder") as raised:
        finish_junit(tmp_path / "out" / "junit.xml", result_of(Outcome.PROVEN))

    assert raised.value.exit_code == 1


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("file/junit.xml", "file is no folder"),
        (".", "is a directory"),
        ("pipe", "no regular file"),
        ("x" * 300, "File name too long"),
    ],
    ids=["under a file", "a folder", "a pipe", "too long"],
)
@pytest.mark.whole_host
def test_a_path_that_cannot_be_written_is_refused_before_the_run(host, gungnir, path, cause):
    (host.workspace / "file").touch()
    os.mkfifo(host.workspace / "pipe")

    ran = gungnir("run", "Try", "--junit", path)

    assert ran.exit_code == 2
    assert cause in ran.stderr
    assert not host.home.exists()


@given(st.sampled_from(Outcome), ANY_TEXT)
@example(Outcome.UNPROVEN, "\x00\x0b\ud800\ufffe\uffff]]>&")
def test_whatever_its_text_a_run_whose_checks_passed_is_green_only_if_it_exits_0(outcome, text):
    passed = Verdict(name=text, kind="run", status="pass", summary=text, output=text)
    result = result_of(outcome, text, (passed,))

    check, ending = (mark for _, mark in cases(to_junit(result)))

    assert check == "ok"
    assert ending in (("ok",) if result.exit_code == 0 else ("failure", "error"))


def test_each_test_of_a_suite_is_a_case_that_fails_only_if_it_stands_in_the_way():
    rows = [
        ComparedTest("witness", "fail", "pass", "witness"),
        ComparedTest("broken\x00", "pass", "fail", "broken", "assert 1 == 2"),
        ComparedTest("bent", "fail", "pass", "bent"),
        ComparedTest("altered", "pass", "pass", "altered"),
        ComparedTest("excused", "fail", "fail", "excused"),
        ComparedTest("gone", "pass", "", "gone"),
    ]
    check = Verdict(name="pytest", kind="tests", status="fail", tests=tuple(rows))

    root = ElementTree.fromstring(to_junit(result_of(Outcome.UNPROVEN, checks=(check,))))

    suite = root.find("testsuite[@name='tests: pytest']")
    marks = [case[0].tag for case in suite]
    assert marks == ["system-out", "failure", "failure", "skipped", "skipped", "skipped"]
    assert "assert 1 == 2" in suite[1][0].text
    assert (suite.get("failures"), root.get("failures"), root.get("tests")) == ("2", "4", "8")
