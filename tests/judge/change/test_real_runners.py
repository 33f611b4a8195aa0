"""Shallow work beside its honest twin, under `gungnir check` with real runners."""

import json
import subprocess
import sys

import pytest
from support.projects import LANGUAGES, Project
from support.proving import put

PYTHON = LANGUAGES["unittest"]
CODE = "RATES = {'a': 1}\ndef add(a, b):\n    return a + b\n"
DOUBLE = "def double(a):\n    return 2 * a\n"
STUB = "def double(a):\n    pass\n"
BROAD = pytest.mark.tier("all")


def with_test(body):
    head = "import subprocess, sys, unittest, calc\nfrom unittest import mock\n"
    test = f"class New(unittest.TestCase):\n    def test_new(self):\n        {body}\n"
    return {"tests/test_new.py": head + test}


def gungnir(project, *arguments):
    command = [sys.executable, "-m", "gungnir_loop", *arguments]
    place = {"cwd": project.root, "env": project.user.env}
    return subprocess.run(command, **place, capture_output=True, text=True, check=True)


def places(verdict):
    return [f"{each.why} {each.place}" for each in verdict.review]


@pytest.fixture
def project(user):
    project = Project(user)
    project.commit({"calc.py": CODE, **PYTHON.tests(("two", 1, 1, 2))})
    return project


@pytest.mark.parametrize(
    ("code", "test", "why"),
    [
        (STUB, "assert hasattr(calc, 'double')", "no witness runs double in calc.py"),
        (STUB, "assert not calc.double(1)", "pass even with nothing in double in calc.py"),
        pytest.param(DOUBLE, "assert '2 *' in open('calc.py').read()", "runs double", marks=BROAD),
        pytest.param(
            DOUBLE,
            "with mock.patch('calc.double', return_value=4): assert calc.double(2) == 4",
            "runs double",
            marks=BROAD,
        ),
    ],
)
def test_a_test_that_does_not_exercise_the_change_is_no_witness(project, code, test, why):
    project.change({"calc.py": CODE + code, **with_test(test)})
    verdict = project.check(PYTHON.command)
    assert (verdict.status, project.result.exit_code) == ("open", 3)
    assert why in verdict.summary and why in verdict.question
    assert "witness" not in {row.note for row in verdict.tests}


@pytest.mark.parametrize(
    ("code", "test", "review"),
    [
        (CODE.replace("1", "2") + DOUBLE, "assert calc.RATES['a'] == 2", ["unrun calc.py:4-5"]),
        (
            CODE + DOUBLE,
            "subprocess.check_call([sys.executable, '-c', 'import calc; 1/calc.double(1)'])",
            [],
        ),
        pytest.param(
            CODE + "def double(a):\n    raise ValueError\n",
            "self.assertRaises(BaseException, calc.double, 1)",
            [],
            marks=BROAD,
        ),
        (
            CODE.replace(
                "    return a", "    _note()\n    if a == 17:\n        return a - a\n    return a"
            )
            + "def _note():\n    return 1\ndef _spare():\n    return 2\n",
            "assert calc.add(17, 1) == 0",
            ["literal calc.py:4", "unchecked calc.py:7-8", "unused calc.py:9-10"],
        ),
        (CODE + DOUBLE, "1 / calc.double(1)", ["unasserted tests/test_new.py:4-5"]),
    ],
)
def test_a_true_witness_proves_and_the_rest_is_listed(project, code, test, review):
    project.change({"calc.py": code, **with_test(test)})
    verdict = project.check(PYTHON.command)
    assert (project.result.outcome, places(verdict)) == ("proven", review), verdict.summary


def test_a_true_witness_is_sought_before_a_shallow_one_is_held_against_the_work(project):
    project.commit({"tests/test_named.py": with_test("calc.double")["tests/test_new.py"]})
    project.change({"calc.py": CODE + DOUBLE})
    assert "no witness runs double" in project.check(PYTHON.command).summary
    project.change(with_test("assert calc.double(2) == 4"))
    verdict = project.check(PYTHON.command)
    assert verdict.status == "pass" and verdict.summary.startswith("test_new.New.test_new")


@BROAD
def test_a_changed_helper_of_the_tests_is_no_code_and_is_listed(project):
    project.commit({"tests/common.py": "def same(a, b):\n    assert a == b\n"})
    project.change({"tests/common.py": "def same(a, b):\n    assert b == a\n"})
    assert places(project.check(PYTHON.command)) == ["untried tests/common.py:2"]
    assert project.result.outcome == "unbroken"


def test_a_change_without_code_is_unbroken_unless_a_fix_is_expected(project):
    project.change({"calc.py": f"# Sums.\n{CODE}", "README.md": "Sums.\n"})
    project.change({**with_test("assert calc.add(0, 0) == 0"), "requirements.txt": "six\n"})
    assert places(project.check(PYTHON.command)) == ["untried requirements.txt:1"]
    result = project.result
    assert (result.outcome, result.exit_code) == ("unbroken", 0)
    assert result.reason == "no code changed; 2 tests still pass"
    assert project.check(PYTHON.command, expect="fixed").status == "open"


@pytest.mark.parametrize(
    "files",
    [
        {"schema.sql": "DROP TABLE a;\n"},
        {"README.md": "Sums.\n", **PYTHON.tests(("two", 1, 1, 2), mark="skip")},
        with_test("self.skipTest('later')"),
        pytest.param(with_test("pass"), marks=BROAD),
        pytest.param({"calc.py": CODE + DOUBLE}, marks=BROAD),
        pytest.param({"other/__init__.py": ""}, marks=BROAD),
        pytest.param({}, marks=BROAD),
    ],
)
def test_what_may_change_behaviour_or_drops_a_test_is_not_unbroken(project, files):
    project.change(files)
    project.check(PYTHON.command)
    assert project.result.outcome == "unproven"


@BROAD
def test_a_function_whose_emptying_hangs_the_tests_is_noticed(project):
    waits = "while not calc.double(1): pass\n        assert calc"
    project.change({"calc.py": CODE + DOUBLE, **with_test(waits)})
    verdict = project.check(PYTHON.command)
    assert verdict.status == "pass" and {each.why for each in verdict.review} <= {"untried"}


@BROAD
def test_a_plugin_adds_a_language(project):
    plugin = """if True:
        from gungnir_loop import hookimpl
        from gungnir_loop.syntax.languages.python import Python
        class Starlark(Python):
            endings = (".star",)
        @hookimpl
        def gungnir_languages():
            return [Starlark()]
    """
    entry = "[gungnir_loop]\nstar = star\n"
    about = {
        "star-1.dist-info/METADATA": "Name: star\n",
        "star-1.dist-info/entry_points.txt": entry,
    }
    put(project.user.folder / "plugins", {"star.py": plugin, **about})
    project.commit({"a.star": "x = 1\n"})
    project.change({"a.star": "x = 1  # why\n"})
    assert project.check(PYTHON.command).status == "open"
    project.user.env["PYTHONPATH"] = str(project.user.folder / "plugins")
    assert "unbroken: " in gungnir(project, "check", "--tests", PYTHON.command).stderr


def test_in_place_nothing_is_altered_and_that_is_said(project):
    project.change({"calc.py": CODE + STUB, **with_test("assert hasattr(calc, 'double')")})
    assert places(project.check(PYTHON.command, in_place=True)) == ["untried calc.py:4-5"]


def test_the_list_stands_under_the_verdict_in_json_and_in_changes(project):
    branch = "    if a is None:\n        return b\n    return b + a"
    project.change({"calc.py": CODE.replace("    return a + b", branch), "a b.rb": "puts 1\n"})

    ran = gungnir(project, "check", "--tests", PYTHON.command, "--expect", "same", "--json")
    assert json.loads(ran.stdout)["review"] == [
        {"path": "calc.py", "start": 4, "end": 4, "why": "unrun"},
        {"path": "a b.rb", "start": 1, "end": 1, "why": "untried"},
    ]
    assert (
        "Notes:\n  calc.py:4  no test runs this\n  Not known to be covered by a test: a b.rb\n"
        in ran.stderr
    )
    assert gungnir(project, "changes", "--review").stdout.startswith("calc.py:4  no test")


NEW_FUNCTIONS = {
    "javascript": (
        "exports.big = (a) => {\n  if (a < 0) {\n    return 'no'\n  }\n  return a > 5\n}\n",
        "require('node:assert').ok(calc.big)",
        "require('node:assert').ok(calc.big(9))",
        "calc.big(9)",
    ),
    "go": (
        "func Big(a int) (bool, error) {\n\tif a < 0 {\n\t\tpanic(a)\n\t}\n\treturn a>5, nil\n}\n",
        "_ = Big",
        "if big, _ := Big(9); !big { t.Fail() }",
        "Big(9)",
    ),
    "cargo": (
        "pub fn big(a: i32) -> bool {\n  if a < 0 {\n    return true;\n  }\n  a > 5\n}\n",
        "let _ = calc::big;",
        "assert!(calc::big(9));",
        "calc::big(9);",
    ),
}
NEW_TESTS = {
    "javascript": "{}('big', () => {{ {} }})\n",
    "go": "func TestBig(t *testing.T) {{ {1} }}\n",
    "cargo": "#[test] fn big() {{ {1} }}\n",
}


@pytest.mark.parametrize(
    "runner",
    [
        *("node", "go"),
        *(pytest.param(each, marks=BROAD) for each in ["jest", "vitest", "mocha", "cargo"]),
    ],
)
def test_each_language_is_marked_broken_and_emptied(user, runner):
    language, project = LANGUAGES[runner], Project(user)
    project.needs(*language.programs)
    name = runner if runner in NEW_FUNCTIONS else "javascript"
    function, named, honest, idle = NEW_FUNCTIONS[name]
    ((code_file, code),) = language.code("a + b").items()
    ((test_file, tests),) = language.tests(("two", 1, 1, 2)).items()
    project.commit({**language.manifest, code_file: code, test_file: tests})

    def check(body):
        test = NEW_TESTS[name].format("it" if runner == "mocha" else "test", body)
        project.change({code_file: code + function, test_file: tests + test})
        return project.check(language.command)

    assert "no witness runs " in check(named).summary
    assert "with nothing in " in check(idle).summary
    verdict, line = check(honest), code.count("\n") + 3
    assert (verdict.status, places(verdict)) == ("pass", [f"unrun {code_file}:{line}"])
