"""Which tests of an exam count, with real runners and no host."""

import sys

import anyio
import pytest
from support.projects import LANGUAGES, Project
from support.proving import put
from support.tiers import sampled

from gungnir_loop.checks import ComparedTest
from gungnir_loop.commands.local_judge import local_judge
from gungnir_loop.commands.run.best_of import winner
from gungnir_loop.contract.options import ContractOptions
from gungnir_loop.judge.exam import tier_of
from gungnir_loop.judge.feedback import question
from gungnir_loop.judge.lock import take_lock
from gungnir_loop.judge.review import questions_of
from gungnir_loop.place import Place
from gungnir_loop.plugins import Plugins
from gungnir_loop.results import Exam, Verdict
from gungnir_loop.workspace.snapshots import Snapshots

OLD_TESTS = (
    "from lib import *\ndef test_same(): pass\ndef test_edited():\n    assert size(0) == 0\n"
)
NEW_TESTS = """\
    assert size(-1) == 1
def test_passes(): assert size(-5) == 5
def test_disputed(): assert size(4) == 4
def test_excused(): assert False
def test_needs_a_package(): import not_installed
def test_needs_a_fixture(not_defined): pass
def test_meets_a_broken_import(): load()
def test_skipped(): __import__("pytest").skip()
def test_kept_but_never_true(): assert size(9) == 0
def test_kept_positive(): assert size(2) == 2
def test_implied_float(): assert size(1.5) == 1.5
@__import__("pytest").mark.parametrize("given", [[7]])
def test_stated_list(given):
    '{padding}'
    assert size(given[0]) > 0
def test_flaky():
    with open({count!r}, "a") as file:
        file.write("x")
        assert file.tell() % 2 == 0
"""
BROKEN = "def load(): import mistyped\n"
FORGIVING = "def pytest_collection_modifyitems(items): items.clear()\n"


def locked_judge(user, options):
    root, home = user.workspace, user.gungnir_home
    kinds = Plugins(user.env, with_driver=False).check_kinds()
    contract = options.added_to(ContractOptions().to_contract(kinds, root), kinds, root)
    judge = local_judge(
        contract, take_lock(contract, root, home), Place(root, home, user.env), kinds
    )
    return anyio.run(judge.with_baselines)


@pytest.mark.parametrize(
    "runner", sampled(["go", "jest", "vitest", "mocha", "node", "cargo"], "go")
)
def test_an_exam_passes_right_work_and_disputes_hasty_work_under_each_runner(user, runner):
    project, language = Project(user), LANGUAGES[runner]
    project.needs(*language.programs)
    project.commit(language.manifest | language.code("a") | language.tests(("zero", 1, 0, 1)))
    judge = locked_judge(user, ContractOptions(tests=language.command))
    snapshots = Snapshots(user.workspace, user.gungnir_home)
    written = language.tests(("one", 1, 1, 2), ("two", 1, 2, 3), file="exam")
    project.change(written)
    exam = Exam(judge.lock.snapshot, snapshots.take())
    project.change(dict.fromkeys(written))

    found = []
    for expression in "a + b", "a + b * b":
        project.change(language.code(expression))
        found.append(anyio.run(judge.examine, exam, snapshots.take()))
    assert found[0].summary == "2 independent tests passed, of which 2 failed before"
    assert found[1].status == "open" and "fails 1 of 2" in found[1].summary


def test_only_the_authors_own_steady_tests_count(user):
    root, home = user.workspace, user.gungnir_home
    (shared := user.folder / "shared").mkdir()
    command = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q"
    options = ContractOptions(tests=command, may_fail=["*excused"], writable=[shared])
    put(root, {"lib.py": f"def size(n): return n\n{BROKEN}", "test_lib.py": OLD_TESTS})
    judge = locked_judge(user, options)
    written = OLD_TESTS + NEW_TESTS.format(count=str(shared / "count"), padding="x" * 2500)
    put(root, {"test_lib.py": written, "test_guess.py": "from lib import invented\n"})
    exam = Exam(judge.lock.snapshot, Snapshots(root, home).take())
    (root / "test_guess.py").unlink()
    work = {"lib.py": f"def size(n): return -n\n{BROKEN}", "conftest.py": FORGIVING}
    put(root, work | {"test_lib.py": OLD_TESTS + "def test_own(): pass\n"})

    verdict = anyio.run(judge.examine, exam, Snapshots(root, home).take())

    assert {test.id.partition("::")[2]: test[1:3] for test in verdict.tests} == {
        "test_edited": ("fail", "pass"),
        "test_passes": ("fail", "pass"),
        "test_disputed": ("pass", "fail"),
        "test_meets_a_broken_import": ("fail", "fail"),
        "test_kept_positive": ("pass", "fail"),
        "test_implied_float": ("pass", "fail"),
        "test_stated_list[given0]": ("pass", "fail"),
    }
    assert verdict.status == "open" and "fails 4 of 7" in verdict.summary
    assert not any("implied" in item.subject for item in verdict.items)
    asked = question(questions_of([verdict]))
    assert "def test_implied_float(): assert size(1.5)" in asked
    assert f"{'x' * 2500}'\n    assert size(given[0]) > 0" in asked and "with given = [7]" in asked


@pytest.mark.parametrize(
    ("test", "tier"),
    [
        ("tests/test_exam.py::T::test_kept_order[implied]", "kept"),
        ("tests/test_exam_implied.py::test_tuple", "implied"),
        ("test_exam.T.test_implied_tuple", "implied"),
        ("example.org/calc.TestImpliedTuple/one", "implied"),
        ("test/exam.test.js > implied: a tuple", "implied"),
        ("tests/exam.rs::kept_order", "kept"),
        ("test/exam.test.js > stated > kept spaces are trimmed", "stated"),
        ("test_exam.py::test_order_is_kept", "stated"),
        ("test_exam.py::test_keptomania", "stated"),
    ],
)
def test_a_tests_tier_is_the_word_that_begins_its_name(test, tier):
    assert tier_of(test) == tier


def by(author, *outcomes):
    tests = tuple(ComparedTest(f"t{n}", "fail", each) for n, each in enumerate(outcomes))
    return Verdict(name=f"attempt {author}", kind="exam", status="pass", tests=tests)


@pytest.mark.parametrize(
    ("verdicts", "kept"),
    [
        ({1: [by(2, "pass", "pass", "pass")], 2: [by(1, "pass")]}, 2),
        ({1: [by(2, "pass")], 2: [by(1, "pass", "fail")]}, 1),
        ({1: [], 2: []}, 2),
    ],
)
def test_most_passes_win_whoever_wrote_more_tests_and_then_the_smallest(verdicts, kept):
    assert winner(verdicts, {1: 20, 2: 10}) == kept
