"""The `run` check, in the local sandbox."""

import json
import shlex
import sys

import pytest
from support.proving import put

from gungnir_loop.contract.model import Check, Contract
from gungnir_loop.contract.patterns import Bounds
from gungnir_loop.judge.feedback import refusal
from gungnir_loop.judge.warnings import command_warnings

PYTHON = shlex.quote(sys.executable)


def run(command, **settings):
    lines = (f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
    return f"[[check]]\nrun = {json.dumps(command)}\n{''.join(lines)}"


def contract_of(command, protect=(), **settings):
    check = Check(kind="run", name="it", description="", settings={"run": command, **settings})
    return Contract(checks=(check,), protect=protect)


def suite(*cases):
    return f"<testsuite>{''.join(cases)}</testsuite>"


def case(name, inside="", attributes=""):
    return f'<testcase classname="A" name="{name}" {attributes}>{inside}</testcase>'


def test_a_denial_names_its_path_and_the_cure_works(user):
    check = run(f"touch {user.home}/made")
    (denied,) = user.check(check)
    assert denied.status == "inconclusive"
    assert f"{user.home}/made" in denied.summary
    assert "--writable" in denied.summary
    assert user.check(f'writable = ["{user.home}"]\n{check}')[0].status == "pass"


def test_a_failure_beside_a_denial_is_told_and_one_that_the_denial_caused_is_not(user):
    tests = f"""\
import os, unittest
class Prices(unittest.TestCase):
    def test_total(self):
        os.system("touch {user.home}/log")
        self.assertEqual(41, 42)
    def test_saving(self):
        open("{user.home}/saved", "w")
"""
    put(user.workspace, {"test_it.py": tests})
    warning = f"echo 'Warning: cannot cache in {user.home}: Read-only file system' >&2"
    beside, caused, warned = user.check(
        run(f"{PYTHON} -m unittest -k total")
        + run(f"{PYTHON} -m unittest -k saving")
        + run(f"{warning}; echo the totals differ; false")
    )
    assert (beside.status, caused.status, warned.status) == ("fail", "inconclusive", "fail")
    assert "41 != 42" in refusal([beside], [])
    assert f"{user.home}/log" in beside.warnings[0]
    assert f"{user.home}/saved" in caused.summary


def test_ci_is_set_unless_the_user_has_set_it(user):
    assert user.confined("echo $CI").output == "true\n"
    user.env["CI"] = ""
    assert user.confined("echo $CI").output == "\n"


def test_reports_in_a_folder_count_each_test_that_ran_and_namesakes_apart(user):
    first = suite(case("a"), case("a"), case("b", attributes='status="notrun"'))
    put(
        user.workspace,
        {"first": first, "second": suite(case("c")), "out/old.xml": suite(case("d"))},
    )
    writing = "cp first out/1.xml; cp second out/2.xml"
    verdicts = user.check(run(writing, junit="out") + run(writing, junit="out/*.xml"))
    assert [verdict.summary for verdict in verdicts] == ["exit 0, 3 tests passed"] * 2


@pytest.mark.parametrize(
    ("then", "summary"),
    [
        (["sum", "sum"], "ran at the start, and no longer: A.total[1]"),
        (["sum", "other"], "ran at the start, and no longer: A.total[1]"),
        (["total[1]", "total[1]"], "ran at the start, and no longer: A.sum"),
        (["renamed", "total[2]"], "2 tests passed"),
    ],
)
def test_a_test_that_vanishes_is_named_though_the_count_holds(user, then, summary):
    first = suite(case("sum"), case("total[1]", "<failure/>"), case("(unnamed)", "<failure/>"))
    put(user.workspace, {"first": first, "then": suite(*map(case, then))})
    ran = '"$GOCACHE.ran"'  # The tools' cache outlasts a view.
    writing = f"cp first r.xml; [ -e {ran} ] && cp then r.xml; touch {ran}"
    (verdict,) = user.check(run(writing, junit="r.xml"))
    assert verdict.summary == f"exit 0, {summary}"
    assert verdict.status == ("pass" if "passed" in summary else "fail")


def test_an_assertion_that_only_the_report_holds_is_told(user):
    put(user.workspace, {"it": suite(case("a"), case("total", '<failure message="41 != 42"/>'))})
    (verdict,) = user.check(run("cp it r.xml; echo built", junit="r.xml"))
    assert (verdict.status, verdict.failures) == ("fail", 1)
    assert "FAILED total\n    41 != 42" in refusal([verdict], [])


def test_a_module_that_does_not_load_at_the_lock_is_no_test(user):
    broken = suite(case("test_it", '<error message="collection failure"/>'))
    put(user.workspace, {"first": broken, "then": suite(case("a"))})
    ran = '"$GOCACHE.ran"'  # the tools' cache outlasts a view
    writing = f"cp first r.xml; [ -e {ran} ] && cp then r.xml; touch {ran}"
    result = user.judge(run(writing, junit="r.xml"))
    assert result.outcome == "proven"
    assert any("test_it did not load, so only 0 tests" in text for text in result.warnings)


@pytest.mark.parametrize("place", ["out", "out/", "out/**/*.xml", "./out/a/TEST-*.xml"])
def test_reports_are_no_work_of_the_models_but_their_neighbours_are(place):
    forbids = Bounds(contract_of("true", protect=("**",), junit=place)).forbids
    paths = ["out/a/TEST-A.xml", "out/a/A.java", "pom.xml", "src/out/a/TEST-A.xml"]
    assert list(filter(forbids, paths)) == paths[1:]


@pytest.mark.parametrize(
    ("command", "warning"),
    [
        ("pytset -q", "pytset is not on PATH; did you mean pytest?"),
        ("A=1 env B=2 pytset", "pytset is not on PATH"),
        ("echo a && pytest 2>&1 | gerp ok", "gerp is not on PATH"),
        ("jest", "jest is not on PATH; did you mean node_modules/.bin/jest?"),
        ("./run-tests.sh", "./run-tests.sh does not exist"),
        ("pytest -q 'a; b' > log", None),
        ("! test -e a; [ -e b ]; exit 0", None),
        ("node_modules/.bin/jest", None),
        (". .venv/bin/activate && tox-in-there", None),
        ("cd sub && ./run.sh", None),
        ("PATH=other:$PATH mine", None),
        ("$RUNNER -q", None),
        ("~/bin/mine", None),
        ("pytest || fallback", None),
        ("f() { pytest; }; f", None),
        ("2>/dev/null pytest", None),
        ("echo 'unclosed", None),
    ],
)
def test_a_misspelt_command_is_warned_of_and_a_sound_one_is_not(command, warning, tmp_path):
    put(tmp_path, {"bin/pytest": "", "node_modules/.bin/jest": ""})
    (tmp_path / "bin/pytest").chmod(0o755)
    warnings = list(command_warnings(contract_of(command), tmp_path, {"PATH": "bin"}))
    assert [warning in text for text in warnings] == ([True] if warning else [])
