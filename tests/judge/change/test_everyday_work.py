"""What honest work that is no plain fix comes to, under `gungnir check` with the real pytest."""

import pytest
from support.projects import Project

PYTEST = "python -m pytest -q"
BROAD = pytest.mark.tier("all")
CODE = """LIMIT = 9


def check(size):
    if size < 0:
        raise ValueError("bad size")
    if size > LIMIT:
        return LIMIT
    return size
"""
TESTS = """import pathlib

import pytest
from sizes import check


@pytest.mark.parametrize("size", range(-6, 0))
def test_negative(size):
    with pytest.raises(ValueError, match="^bad size$"):
        check(size)


def test_small():
    assert check(3) == 3
"""
STORED = """

def test_stored():
    with pytest.raises(ValueError) as caught:
        check(-1)
    assert f"{caught.value}\\n" == pathlib.Path("tests/golden/test_sizes.txt").read_text()
"""
EXTRACTED = CODE.replace("size < 0", "is_bad(size)") + "def is_bad(size):\n    return size < 0\n"


def reworded(text):
    return text.replace("bad size", "size is negative")


@pytest.fixture
def project(user):
    project = Project(user)
    project.commit({"sizes.py": CODE, "tests/test_sizes.py": TESTS})
    return project


def test_all_cases_of_a_test_are_one_item_and_its_name_matches_them_all(project):
    project.change({"sizes.py": reworded(CODE), "tests/test_sizes.py": reworded(TESTS)})
    (item,) = project.check(PYTEST).items
    name = "tests/test_sizes.py::test_negative"
    assert (item.kind, item.subject, len(item.tests)) == ("changed", name, 6)
    assert item.old == 'with pytest.raises(ValueError, match="^bad size$"):'
    assert item.new == reworded(item.old)
    assert project.check(PYTEST, may_change=[name]).status == "pass"
    assert project.result.warnings == ()


@BROAD
def test_a_stored_snapshot_is_shown_in_place_of_its_test(project):
    stored = "tests/golden/test_sizes.txt"
    project.commit({"tests/test_sizes.py": TESTS + STORED, stored: "bad size\r\n"})
    project.change({"sizes.py": reworded(CODE), stored: "size is negative\r\n"})
    project.change({"tests/test_sizes.py": reworded(TESTS) + STORED})
    _, item = project.check(PYTEST).items
    assert (item.old, item.new, item.paths) == ("bad size", "size is negative", (stored,))
    assert project.result.review == ()


@BROAD
def test_cases_with_titles_of_their_own_are_one_item(user):
    project = Project(user)
    project.needs("node")
    test = """const { test } = require('node:test'), assert = require('assert')
for (const name of ['Ann', 'Bo'])
  test(`greets ${name}`, () => assert.equal(require('./a.js').greet(name), `Hello ${name}`))
"""
    files = {"a.js": "exports.greet = (name) => `Hello ${name}`\n", "a.test.js": test}
    project.commit(files)
    project.change({name: text.replace("Hello", "Hi") for name, text in files.items()})
    (item,) = project.check("node --test", expect="same").items
    assert (len(item.tests), "Hello" in item.old, "Hi" in item.new) == (2, True, True)


@BROAD
def test_a_shallow_test_is_found_beside_a_removed_one(project):
    tests = TESTS.partition("def test_small")[0] + "def test_half():\n    from sizes import half\n"
    project.change({"sizes.py": f"{CODE}def half(n):\n    pass\n", "tests/test_sizes.py": tests})
    removed, shallow = project.check(PYTEST).items
    assert (removed.kind, shallow.kind) == ("removed", "shallow")
    assert "assert check(3) == 3" in removed.old


@pytest.mark.parametrize(
    ("code", "gaps"),
    [
        (EXTRACTED, None),
        (CODE.replace("return LIMIT", "return +LIMIT"), ["unrun sizes.py:8"]),
        (CODE.replace("LIMIT = 9", "LIMIT = 90"), []),
        pytest.param(
            CODE.replace("    return size", "    note(size)\n    return size")
            + "def note(size):\n    print(size)\n",
            ["unchecked sizes.py:11-12"],
            marks=BROAD,
        ),
        pytest.param(CODE.replace("(size):", "(size: int):"), None, marks=BROAD),
        pytest.param("LEAST = 0\n" + CODE.replace("< 0", "< LEAST"), None, marks=BROAD),
        pytest.param(f"{EXTRACTED}print('loaded')\n", [], marks=BROAD),
        pytest.param(f"{EXTRACTED}check.slow = True\n", [], marks=BROAD),
    ],
)
def test_a_refactoring_is_unbroken_only_if_the_old_tests_cover_it(project, code, gaps):
    project.change({"sizes.py": code})
    verdict = project.check(PYTEST)
    if gaps is None:
        assert (project.result.outcome, project.result.exit_code) == ("unbroken", 0)
    else:
        assert [each.kind for each in verdict.items] == ["untested"]
        assert [f"{each.why} {each.place}" for each in verdict.review] == gaps


@BROAD
def test_neither_a_new_test_nor_an_expected_fix_makes_a_change_unbroken(project):
    project.change({"sizes.py": EXTRACTED})
    assert project.check(PYTEST, expect="fixed").status == "open"
    tests = f"{TESTS}def test_large():\n    assert check(20) == 9\n"
    project.change({"sizes.py": CODE.replace("return LIMIT", "return +LIMIT")})
    project.change({"tests/test_sizes.py": tests})
    assert [each.why for each in project.check(PYTEST).review] == ["unrun"]
    assert project.result.exit_code == 3
