"""Only what was seen counts: tests that did not run, the command's steps, and ids that move."""

from pathlib import Path

import pytest
from support.projects import LANGUAGES

PY = LANGUAGES["pytest"]
BUG, FIX, ZERO, SUM = PY.code("a - b"), PY.code("a + b"), ("zero", 1, 0, 1), ("sum", 1, 2, 3)
PYTEST = "python -m pytest -q"
CHAIN = f"{PYTEST} tests/test_unit.py && {PYTEST} tests/test_integ.py"
OFFLINE = ("net", 0, 0, 1)
breadth = pytest.mark.tier("all")


def test_a_lint_step_is_a_witness_in_its_own_name_unless_it_was_loosened(project):
    command, untidy = f"sh lint.sh && {PYTEST}", PY.code("a + b  # TODO")
    project.commit(untidy | PY.tests(SUM) | {"lint.sh": "! grep TODO calc.py\n"})
    project.change(FIX)
    assert (
        project.check(command).summary
        == f"`{command}` failed before and passes now; 1 other passes"
    )
    project.change(PY.code("b + a  # TODO") | {"lint.sh": "true\n"})
    verdict = project.check(command)
    assert (verdict.status, "its settings were changed (lint.sh)" in verdict.summary) == (
        "fail",
        True,
    )


def test_an_excused_failure_hides_no_later_step(project):
    project.commit(FIX | PY.tests(ZERO, OFFLINE, file="unit") | PY.tests(SUM, file="integ"))
    project.change(BUG)
    keys = {"may_fail": ["*test_net*"], "expect": "same"}
    assert project.check(CHAIN, **keys).summary.endswith(f"change: {PY.id_of('sum', 'integ')}")
    project.change(PY.code("b + a"))
    assert project.check(CHAIN, **keys).summary == "2 tests still pass; 1 failure excused"


MODULES = """<project><modelVersion>4.0.0</modelVersion><groupId>trial</groupId>
<artifactId>all</artifactId><version>1</version><packaging>pom</packaging>
<modules><module>one</module><module>two</module></modules></project>"""


@breadth
@pytest.mark.parametrize(("more", "status"), [("// tidied", "pass"), ("class {", "fail")])
def test_an_excused_failure_hides_no_later_maven_module(project, more, status):
    project.needs("mvn")
    project.user.env["LC_ALL"] = "C.UTF-8"
    if not (repository := Path.home() / ".m2/repository").is_dir():
        pytest.skip("needs JUnit in the local Maven repository")
    java, code = Path(__file__).parents[3] / "trials/java", "src/main/java/Prices.java"
    files = {
        f"{name}/{path.relative_to(java)}": path.read_text().replace(">prices<", f">{name}<")
        for name in ("one", "two")
        for path in java.rglob("*.*")
    }
    files[f"one/{code}"] = files[f"one/{code}"].replace("price * count", "price + count")
    project.commit(files | {"pom.xml": MODULES})
    project.change({f"two/{code}": files[f"two/{code}"] + more})
    command = f"mvn -B -o -Dmaven.repo.local={repository} test"
    verdict = project.check(command, may_fail=["one/*"], expect="same")
    assert verdict.status == status, verdict.summary
    assert ("1 failure excused" if status == "pass" else "change: two") in verdict.summary


def test_a_runner_that_cannot_go_on_past_an_excused_failure_proves_nothing(project):
    project.commit(FIX | PY.tests(ZERO, OFFLINE))
    project.change(PY.code("b + a"))
    keys = {"may_fail": ["*test_net*"], "expect": "same", "report": "target/out.xml"}
    alone = f"{PYTEST} --junitxml=target/out.xml"
    verdict = project.check(contract=project.contract(tests=f"{alone} && false", **keys))
    assert (verdict.status, "any later step never ran" in verdict.summary) == ("inconclusive", True)
    assert project.check(contract=project.contract(tests=alone, **keys)).status == "pass"


def test_a_test_behind_a_failing_step_is_tried_on_the_old_code_and_excused(project):
    project.commit(BUG | PY.tests(SUM, file="unit") | PY.tests(("db", 0, 0, 1), file="integ"))
    project.change(FIX)
    verdict = project.check(CHAIN, may_fail=["*test_db*", "*test_typo*"])
    assert verdict.summary.endswith("test_sum failed before and passes now; 1 failure excused")
    assert [each.partition(" matches no test")[0] for each in verdict.warnings] == [
        "--may-fail '*test_typo*'"
    ]


def test_a_floor_for_coverage_must_be_met_and_not_lowered(project):
    pytest.importorskip("pytest_cov")
    command, floor = f"{PYTEST} -p pytest_cov --cov=calc", "[report]\nfail_under = {}\n"
    code = FIX["calc.py"] + "def neg(a):\n    return -a\n"
    project.commit({"calc.py": code, ".coveragerc": floor.format(90)} | PY.tests(SUM))
    project.change({"calc.py": f"{code}# better\n", ".coveragerc": floor.format(10)})
    assert "only because its settings were changed" in project.check(command).summary
    more = {"tests/test_neg.py": "import calc\ndef test_neg():\n    assert calc.neg(1) == -1\n"}
    project.change({"calc.py": code, ".coveragerc": floor.format(90)} | more)
    assert project.check(command).summary.startswith(f"`{command}` failed before and passes now")


TABLE = """\
import pytest, calc
@pytest.mark.parametrize("rate", calc.RATES)
def test_rate(rate): assert rate < 1
"""
CHANCE = """\
import random, pytest, calc
@pytest.mark.parametrize("n", [random.randrange(1, 10**9)])
def test_any(n): assert calc.add(n, %s) == n + %s
"""


def test_an_id_that_the_code_supplies_may_change_but_a_failing_one_may_not_vanish(project):
    project.commit({"calc.py": "RATES = [0.1, 7]\n", "tests/test_calc.py": TABLE})
    project.change({"calc.py": "RATES = [0.1, 0.07]\n"})
    assert project.check(PYTEST).summary.startswith(
        "tests/test_calc.py::test_rate[0.07] failed before"
    )
    project.change({"calc.py": "RATES = [0.1]\n"})
    assert "test_rate[7] failed before, and no longer runs" in project.check(PYTEST).summary


@pytest.mark.parametrize(
    ("right", "label"), [(2, "proven"), pytest.param(0, "unbroken", marks=breadth)]
)
def test_a_new_test_with_a_random_id(project, right, label):
    project.commit(BUG | PY.tests(ZERO))
    project.change(FIX | {"tests/test_new.py": CHANCE % (right, right)})
    project.check(PYTEST)
    assert project.result.label == label


def test_a_runner_that_we_misread_leaves_the_verdict_inconclusive(project):
    own = "class Own:\n    def run(self, suite):\n        return suite.run(unittest.TestResult())\n"
    script = {"run.py": f"import unittest\n{own}unittest.main(None, testRunner=Own)\n"}
    project.commit(FIX | LANGUAGES["unittest"].tests(SUM) | script)
    project.change(PY.code("b + a"))
    verdict = project.check("python run.py discover -s tests", expect="same")
    assert (verdict.status, "read no test from it" in verdict.summary) == ("inconclusive", True)


def test_a_check_runs_the_whole_suite_once_on_each_state_and_keeps_a_red_old_one(project):
    def whole_runs():
        events = []
        verdict = project.check(PYTEST, may_fail=["*test_net"], on_event=events.append)
        assert verdict.status == "pass"
        titles = [each["experiment"] for each in events if "experiment" in each]
        return [title for title in titles if not title.endswith(("test)", "tests)"))]

    project.commit(BUG | PY.tests(ZERO) | PY.tests(OFFLINE, file="more"))
    project.change(FIX | PY.tests(ZERO, SUM))
    assert whole_runs() == ["before the work", "after the work"]
    assert whole_runs() == ["after the work"]


@breadth
@pytest.mark.parametrize(
    ("body", "status"), [("assert_eq!(neg(1), -1)", "pass"), ("assert!(true)", "open")]
)
def test_the_tests_in_a_new_rust_module_are_tried_on_the_old_code(project, body, status):
    project.needs("cargo")
    it = LANGUAGES["cargo"]
    manifest = {name: text.replace("\ntest = false", "") for name, text in it.manifest.items()}
    project.commit(manifest | it.code("a + b") | it.tests(SUM))
    tests = f"#[cfg(test)]\nmod tests {{\nuse super::*;\n#[test]\nfn it() {{ {body}; }}\n}}\n"
    project.change(
        {"src/lib.rs": "pub mod sign;\n" + it.code("a + b")["src/lib.rs"]}
        | {"src/sign.rs": f"pub fn neg(a: i32) -> i32 {{ -a }}\n{tests}"}
    )
    assert project.check(it.command).status == status


@breadth
@pytest.mark.parametrize(("arguments", "status"), [("1, 2), 3", "pass"), ("1, 0), 1", "open")])
def test_a_new_rust_doctest_is_tried_on_the_old_code(project, arguments, status):
    project.needs("cargo")
    it = LANGUAGES["cargo"]
    manifest = {name: text.replace("doctest = false\n", "") for name, text in it.manifest.items()}
    project.commit(manifest | it.code("a - b") | it.tests(ZERO))
    example = f"/// ```\n/// assert_eq!(calc::add({arguments});\n/// ```\n"
    project.change({"src/lib.rs": example + it.code("a + b")["src/lib.rs"]})
    assert project.check(it.command).status == status
