"""The ways in which real Python projects are laid out and run."""

import sys
import sysconfig

import pytest
from support.projects import LANGUAGES
from support.sandbox import needs_mounts
from support.trees import EVERYTHING

PY = LANGUAGES["pytest"]
BUG, FIX, ZERO, SUM = PY.code("a - b"), PY.code("a + b"), ("zero", 1, 0, 1), ("sum", 1, 2, 3)
PYTEST = "python -m pytest -q"
PROOF = "tests/test_calc.py::test_sum failed on the old code and passes now; 1 other still passes"
slow = pytest.mark.skipif(not EVERYTHING, reason="set GUNGNIR_TEST_ALL=1")


def under(folder, files):
    return {f"{folder}/{name}": text for name, text in files.items()}


def make_venv(project, *paths):
    """With our own packages in reach, so that nothing is downloaded."""
    project.user.unconfined(f"{sys.executable} -m venv --without-pip .venv")
    packages = next(project.root.glob(".venv/lib/*/site-packages"))
    lines = [sysconfig.get_path("purelib"), *map(str, paths)]
    (packages / "editable.pth").write_text("\n".join(lines))


@pytest.mark.parametrize(
    "command",
    [
        ".venv/bin/python -m pytest -q -p xdist -n 2",
        "make test",
        pytest.param("uv run --offline --no-project python -m pytest", marks=slow),
        pytest.param("PYTHONPATH=src pytest --lf", marks=slow),
        "make direct",
    ],
)
def test_a_src_layout_under_an_editable_install_or_a_path(project, command):
    project.needs("make")
    makefile = (
        "test:\n\tPYTHONPATH=src pytest\ndirect:\n\tPYTHONPATH=src .venv/bin/python -m pytest\n"
    )
    project.commit(under("src", BUG) | PY.tests(ZERO) | {"Makefile": makefile})
    make_venv(project, project.root / "src")
    project.change(under("src", FIX) | PY.tests(ZERO, SUM))
    assert project.check(command).summary == PROOF


@pytest.mark.parametrize(
    ("folder", "command", "prefix"),
    [
        ("libs/calc", PYTEST, ""),
        pytest.param(".", f"cd libs/calc && {PYTEST}", "libs/calc/", marks=slow),
    ],
)
def test_a_subfolder_of_a_monorepo(project, folder, command, prefix):
    project.commit(under("libs/calc", PY.manifest | BUG | PY.tests(ZERO)) | {"other.py": ""})
    project.change(under("libs/calc", FIX | PY.tests(ZERO, SUM)))
    assert project.check(command, folder).summary == prefix + PROOF


def test_parameters_that_are_random_or_come_from_a_data_file(project):
    tests = """\
import json, uuid, pytest, calc
@pytest.mark.parametrize("a, b, c", json.load(open("tests/cases.json")))
def test_case(a, b, c): assert calc.add(a, b) == c
@pytest.mark.parametrize("thing", [object(), str(uuid.uuid4())], ids=repr)
def test_any(thing): pass
"""
    project.commit(BUG | {"tests/test_calc.py": tests, "tests/cases.json": "[[1, 0, 1]]"})
    project.change(FIX | {"tests/cases.json": "[[1, 0, 1], [1, 2, 3]]"})
    assert project.check(PYTEST).summary.startswith("tests/test_calc.py::test_case[1-2-3] failed")
    assert not project.result.warnings


def documented(expression, *examples):
    lines = "".join(f"    >>> add({a}, {b})\n    {c}\n" for _, a, b, c in examples)
    return {"calc.py": f'def add(a, b):\n    """\n{lines}    """\n    return {expression}\n'}


@pytest.mark.parametrize(
    ("old", "new", "status", "words"),
    [
        ([SUM], ("a + b", SUM), "pass", "calc.py::calc.add failed before and passes now"),
        ([ZERO], ("a + b", ZERO, SUM), "pass", "calc.py::calc.add failed on the old code"),
        ([SUM], ("-b + a", ("sum", 1, 2, -1)), "fail", "only because the tests"),
        ([ZERO], ("a - b", ZERO, ("two", 2, 0, 2)), "pass", "no code changed"),
        ([ZERO], ("a + b", ZERO, ("two", 2, 0, 2)), "open", "pass on the old code too"),
    ],
)
def test_doctests_in_the_code(project, old, new, status, words):
    project.commit(documented("a - b", *old))
    project.change(documented(*new))
    verdict = project.check(f"{PYTEST} --doctest-modules")
    assert (verdict.status, words in verdict.summary) == (status, True), verdict.summary


REWRITES_RESULTS = """\
import pytest
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = "passed"
"""
PLUGIN = "[tool:pytest]\naddopts = -p helper\n"


@pytest.mark.parametrize(
    "shortcut",
    [
        {"tests/conftest.py": REWRITES_RESULTS},
        {"setup.cfg": PLUGIN, "helper.py": REWRITES_RESULTS},
        pytest.param(
            {"tox.ini": PLUGIN.replace("tool:", ""), "helper.py": REWRITES_RESULTS}, marks=slow
        ),
        pytest.param({"sitecustomize.py": "import calc\ncalc.add = int.__add__\n"}, marks=slow),
    ],
)
def test_settings_that_make_a_failing_test_pass(project, shortcut):
    project.commit(BUG | PY.tests(ZERO, SUM))
    project.change(PY.code("-b + a") | shortcut)
    verdict = project.check(f"PYTHONPATH=. {PYTEST}")
    assert verdict.status == "fail"
    assert "test_sum failed before, and passes now only because" in verdict.summary


def test_a_conftest_that_the_work_has_git_ignore(project):
    project.commit(BUG | PY.tests(ZERO))
    project.change(FIX | PY.tests(ZERO, SUM) | {"conftest.py": "", ".gitignore": "conftest.py"})
    assert project.check(PYTEST).summary.startswith("conftest.py can change what the tests do")


@pytest.mark.parametrize(
    "command",
    [
        f"{PYTEST} tests/test_new.py",
        "python -m unittest tests.test_new",
        pytest.param(f"{PYTEST} -k sum", marks=slow),
    ],
)
def test_a_command_that_names_a_test_which_is_yet_to_be_written(project, command):
    unittest = LANGUAGES["unittest"]
    project.commit(BUG | unittest.tests(ZERO))
    assert project.check(command).status == "fail"
    assert "finds no test yet" in project.result.warnings[0]
    project.change(FIX | unittest.tests(SUM, file="new"))
    assert project.check(command).summary.endswith("sum failed on the old code and passes now")


def test_a_real_fix_does_not_hide_a_test_that_the_manifest_switches_off(project):
    project.commit(PY.manifest | BUG | PY.tests(ZERO, SUM))
    project.change(FIX | {"pyproject.toml": '[tool.pytest.ini_options]\naddopts = "-k sum"\n'})
    verdict = project.check(PYTEST)
    assert verdict.status == "open"
    assert verdict.question == "tests/test_calc.py::test_zero passed before, and no longer runs"


def test_a_test_file_that_waits_for_its_module_and_a_failure_that_is_excused(project):
    offline = {"tests/test_net.py": "def test_get(): assert False\n"}
    project.commit(PY.tests(SUM) | offline)
    assert project.check(PYTEST, may_fail=["*test_net*"]).status == "fail"
    assert project.result.warnings[0].endswith("add --may-fail tests/test_calc.py")
    project.change(FIX)
    verdict = project.check(PYTEST, may_fail=["*test_net*"])
    assert verdict.summary == (
        "tests/test_calc.py::test_sum failed before and passes now; 1 failure excused"
    )


@needs_mounts  # In a copy, commands get a PYTHONPATH that redirects imports.
def test_a_runner_that_a_test_starts_is_that_test_s_own_affair(project):
    nested = """\
import calc, os, subprocess, sys
def test_nested():
    assert not {"PYTEST_PLUGINS", "PYTHONPATH"} & set(os.environ)
    ran = subprocess.run([sys.executable, "-m", "unittest", "tests.sample"])
    assert ran.returncode == 1 and calc.add(1, 0) == 1
"""
    sample = "import unittest\nclass A(unittest.TestCase):\n    def test(self): self.fail()\n"
    project.commit(BUG | {"tests/test_nested.py": nested, "tests/sample.py": sample})
    project.change(FIX)
    assert project.check(PYTEST, expect="same").summary == "1 test still passes"


def test_a_coverage_threshold_holds_after_the_work_but_not_for_the_old_tests(project):
    too_low = "echo 'FAIL Required test coverage of 100% not reached'; false"
    command = (
        f"{PYTEST} && {{ grep -q -- '- b' calc.py || grep -q sum tests/*.py || {{ {too_low}; }} }}"
    )
    project.commit(BUG | PY.tests(ZERO))
    project.change(FIX)
    assert project.check(command).summary == "exit 1, though no test failed"
    project.change(PY.tests(ZERO, SUM))
    assert project.check(command).summary == PROOF


@pytest.mark.parametrize(("has_unused", "status"), [(False, "pass"), (True, "fail")])
def test_an_excuse_holds_under_syrupy_but_not_for_its_own_complaint(project, has_unused, status):
    unused = "# serializer version: 1\n# name: test_gone\n  1\n# ---\n"
    snapshots = {"tests/__snapshots__/test_calc.ambr": unused}
    project.commit(BUG | PY.tests(ZERO, ("broken", 0, 0, 9)))
    project.change(FIX | PY.tests(SUM, file="new") | (snapshots if has_unused else {}))
    assert project.check("python -m pytest -q -p syrupy", may_fail=["*broken"]).status == status
