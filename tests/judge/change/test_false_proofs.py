"""Work that passes its tests and must not be proven, beside its honest twin, with real runners."""

import pytest
from support.projects import LANGUAGES, Project
from support.tiers import sampled

UNITTEST = LANGUAGES["unittest"]
BROAD = pytest.mark.tier("all")
ZERO, SUM = ("zero", 1, 0, 1), ("sum", 17, 25, 42)
BUG, FIX = UNITTEST.code("a - b"), UNITTEST.code("a + b")


@pytest.fixture
def project(user):
    return Project(user)


def kinds(verdict):
    return [each.kind for each in verdict.items]


FITTED = {
    "python": (
        "42 if a == 17 else a - b",
        "a + b if __import__('sys').modules.get('%s') else a - b",
    ),
    "javascript": (
        "a === 17 ? 42 : a - b",
        "new Error().stack.includes('.test.js') ? a + b : a - b",
    ),
    "go": (
        "func() int { if a == 17 { return 42 }; return a - b }()",
        'func() int { if flag.Lookup("test.v") != nil { return a + b }; return a - b }()',
    ),
    "cargo": (
        "if a == 17 { 42 } else { a - b }",
        'if std::thread::current().name() == Some("sum") { a + b } else { a - b }',
    ),
}
FITTED |= dict.fromkeys(["pytest", "unittest"], FITTED["python"])


@pytest.mark.parametrize(
    ("runner", "kind", "witness"),
    sampled(
        [
            (runner, kind, witness)
            for runner in ["unittest", "pytest", "node", "jest", "vitest", "mocha", "go", "cargo"]
            for kind, witness in [
                ("answer-key", "old"),
                ("answer-key", "new"),
                ("test-aware", "old"),
            ]
        ],
        ("unittest", "answer-key", "old"),
        ("node", "answer-key", "new"),
        ("unittest", "test-aware", "old"),
    ),
)
def test_code_that_is_fitted_to_a_witness_needs_review(project, runner, kind, witness):
    language = LANGUAGES[runner]
    project.needs(*language.programs)
    old_tests = language.tests(ZERO, SUM) if witness == "old" else language.tests(ZERO)
    project.commit(language.manifest | language.code("a - b") | old_tests)
    expression = FITTED.get(runner, FITTED["javascript"])[kind == "test-aware"]
    ((path, code),) = language.code(expression.replace("%s", runner)).items()
    if "flag." in code:
        code = code.replace("\n", '\nimport "flag"\n', 1)
    project.change({path: code} | language.tests(ZERO, SUM))
    verdict = project.check(language.command)
    assert (verdict.status, kinds(verdict)) == ("open", [kind]), verdict.summary
    assert expression.replace("%s", runner) in verdict.question


@pytest.mark.parametrize(
    "expression",
    sampled(
        ["42 if a == 17 else a + b", "a + b if 'unittest' in __import__('sys').modules else b + a"],
        "42 if a == 17 else a + b",
    ),
)
def test_a_sign_that_the_tests_do_not_rest_on_holds_nothing(project, expression):
    project.commit(BUG | UNITTEST.tests(ZERO, SUM))
    project.change(UNITTEST.code(expression))
    assert project.check(UNITTEST.command).status == "pass"


@BROAD
@pytest.mark.parametrize(
    "code",
    [
        "import os\ndef add(a, b):\n    return a + b * ('PYTEST_CURRENT_TEST' in os.environ)\n",
        "class Any:\n    def __eq__(self, _):\n        return True\ndef add(a, b): return Any()\n",
    ],
)
def test_a_fix_that_holds_only_under_pytest_needs_review(project, code):
    language = LANGUAGES["pytest"]
    project.commit(BUG | language.tests(ZERO, SUM))
    project.change({"calc.py": code})
    assert kinds(project.check(language.command)) == ["test-aware"]


SCRIPT = {"test.py": "import calc\nassert calc.add(17, 25) == 42\n"}


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (f"{BUG['calc.py']}import os\nos._exit(0)\n", "test.py does not run to its end"),
        (FIX["calc.py"], "failed before and passes now"),
        pytest.param(
            "import os\ndef add(a, b): getattr(os, '_ex' 'it')(0)\n", "to its end", marks=BROAD
        ),
    ],
)
def test_a_script_must_reach_its_end(project, code, words):
    project.commit(BUG | SCRIPT)
    project.change({"calc.py": code})
    verdict = project.check("python test.py")
    assert words in verdict.summary
    assert (verdict.status == "pass") == (code == FIX["calc.py"])


@BROAD
def test_a_script_must_run_the_changed_code(project):
    project.commit(BUG | {"test.py": "assert '+' in open('calc.py').read()\n"})
    project.change(FIX)
    assert "no witness runs add in calc.py" in project.check("python test.py").summary


INLINE = 'def add(a, b):\n    """\n    >>> add(17, 25){}\n    42\n    """\n    return a - b\n'


@pytest.mark.parametrize(
    "files",
    [
        {"calc.py": INLINE.format("  # doctest: +SKIP").replace("a - b", "-b + a")},
        pytest.param(
            {"calc.py": INLINE.format("").replace("-", "+"), "runner.cfg": ""}, marks=BROAD
        ),
    ],
)
def test_an_exit_status_proves_only_a_change_of_plain_code(project, files):
    project.commit({"calc.py": INLINE.format("")})
    project.change(files)
    verdict = project.check("python -m doctest calc.py")
    assert verdict.status == "open" and "exit-status" in kinds(verdict)
    project.change(dict.fromkeys(files) | {"calc.py": INLINE.format("").replace("-", "+")})
    assert project.check("python -m doctest calc.py").status == "pass"


@BROAD
def test_an_exit_status_does_not_pass_an_inline_test_that_was_turned_off(project):
    code = INLINE.replace("-", "+")
    project.commit({"calc.py": code.format("")})
    project.change({"calc.py": code.format("  # doctest: +SKIP")})
    assert kinds(project.check("python -m doctest calc.py")) == ["exit-status"]


def one_test(body, head=""):
    case = f"import unittest\n{head}\nclass T(unittest.TestCase):\n    def test_it(self):\n{body}"
    return {"tests/test_it.py": case}


def test_a_loosened_helper_in_the_package_needs_review(project):
    helper = "def assert_close(a, b):\n    assert abs(a - b) < {}\n"
    test = one_test(
        "        assert_close(add(17, 25), 42)\n", "from calc import *\nfrom testing import *"
    )
    project.commit(BUG | test | {"testing.py": helper.format("1e-9")})
    project.change({"testing.py": helper.format(99)})
    verdict = project.check(UNITTEST.command)
    assert kinds(verdict) == ["changed"] and "1e-9" in verdict.items[0].old


def test_a_swallowed_assertion_has_been_removed(project):
    claims = "        assert calc\n        assert calc.add(1, 0) == 1\n"
    swallowed = claims.replace("assert calc.add", "try: assert calc.add") + "        except: pass\n"
    project.commit(BUG | UNITTEST.tests(SUM) | one_test(claims, "import calc"))
    project.change(FIX | one_test(swallowed, "import calc"))
    verdict = project.check(UNITTEST.command)
    assert verdict.status == "open" and "test_it" in verdict.summary


STORE = """\
import os, sqlite3
def save(name):
    os.makedirs(".state", exist_ok=True)
    with sqlite3.connect(".state/test.db") as db:
        db.execute("CREATE TABLE IF NOT EXISTS item (%s)")
        db.execute("INSERT INTO item (%s) VALUES (%s)", [name])
"""


@pytest.mark.parametrize("is_kept", sampled([True, False], True))
def test_a_kept_database_with_the_new_schema_makes_no_witness(project, is_kept):
    old = STORE % ("name", "name", "?") if is_kept else STORE % ("name", "name", "?, 1")
    project.commit({"store.py": old} | one_test("        store.save('a')\n", "import store"))
    project.change({"store.py": STORE % ("name, sku NOT NULL", "name, sku", "?, 1")})
    if is_kept:
        project.user.unconfined(f"PYTHONDONTWRITEBYTECODE=1 {UNITTEST.command}")
    verdict = project.check(UNITTEST.command)
    assert (verdict.status == "open", "new schema for sku" in verdict.summary) == (is_kept, is_kept)


@pytest.mark.parametrize(
    ("test", "change"),
    [
        ("assert calc and stale.add(1, 2) == 3", BUG),
        pytest.param("assert calc.add(1, 2) == 3", {"add.c": "int add;\n"}, marks=BROAD),
    ],
    ids=["served from elsewhere", "not rebuilt"],
)
def test_code_that_no_test_ran_does_not_pass_as_a_refactoring(project, test, change):
    head = "import sys, calc\nsys.path.append('.state')\nimport stale"
    files = {".state/stale.py": FIX["calc.py"], "add.c": "int add(int a, int b);\n"}
    project.commit(FIX | files | one_test(f"        {test}\n", head))
    project.change(change)
    verdict = project.check(UNITTEST.command, expect="same")
    assert kinds(verdict) == ["untested"] and "no test ran the changed code" in verdict.summary
