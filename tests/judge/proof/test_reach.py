"""Which old tests are run again as they were written, when a test file changes."""

import pytest
from support.projects import LANGUAGES
from support.tiers import sampled

from gungnir_loop.judge.proof.classifier import sources_in
from gungnir_loop.judge.proof.reach import affected_tests
from gungnir_loop.suites.suite_run import Start, SuiteRun

ZERO, SUM = ("zero", 1, 0, 1), ("sum", 1, 2, 3)
PYTHON = "import calc\nSEEN = []\n\n{}\ndef test_old():\n    assert calc.add(1, 0) == 1\n"
SCRIPT = "let mode\n{}\ntest('old', () => {{\n  expect(add(1, 0)).toBe(1)\n}})\n"
GO = "package calc\n{}\nfunc Test_old(t *testing.T) {{\n\tassert(t, Add(1, 0) == 1)\n}}\n"
FILES = {
    "python": ("test_a.py", PYTHON, "def test_new():\n    {}\n", "test_a.py::test_{}"),
    "script": ("a.test.js", SCRIPT, "test('new', () => {{\n  {}\n}})", "a.test.js > {}"),
    "go": ("a_test.go", GO, "func Test_new(t *testing.T) {{\n\t{}\n}}", "calc.Test_{}"),
}


def reach_of(language, added, old_outcome="pass"):
    """Return the short names of the tests that this text, put above the old test, can affect."""
    path, file, _, test_id = FILES[language]
    old, new = file.format(""), file.format(added)
    names = {test_id.format(name): name for name in ("old", "new")}

    def run(outcomes):
        files = {} if language == "go" else dict.fromkeys(outcomes, path)
        return SuiteRun(outcomes, files=files, starts=[Start("go")])

    before, after = run({test_id.format("old"): old_outcome}), run(dict.fromkeys(names, "pass"))
    sources = sources_in({path: old}), sources_in({path: new})
    return {names[each] for each in affected_tests({path: (old, new)}, [], before, after, sources)}


@pytest.mark.parametrize(
    ("language", "line", "is_self_contained"),
    [
        ("python", "assert calc.add(1, 2) == 3", True),
        ("python", "found = []; found.append(calc.add(1, 2))", True),
        ("python", "SEEN.append(1)", False),
        ("python", "calc.STRICT = False", False),
        ("python", "if True: calc.reset()", False),
        ("python", "global SEEN", False),
        ("script", "const sum = add(1, 2); expect(sum).toBe(3)", True),
        ("script", "mode = 'lenient'", False),
        ("script", "vi.mock('./calc.js')", False),
        ("go", "got := Add(1, 2); got = got + 1; assert(t, got == 4)", True),
        ("go", "Strict = false", False),
        ("go", "if true { Register(add) }", False),
    ],
)
def test_a_new_test_that_keeps_to_itself_affects_no_other(language, line, is_self_contained):
    reach = reach_of(language, FILES[language][2].format(line))
    assert reach == ({"new"} if is_self_contained else {"new", "old"})


@pytest.mark.parametrize("more", ["import patch\n", "@pytest.mark.skip\n", "LIMIT = 2\n"])
def test_any_other_line_affects_the_whole_file(more):
    assert reach_of("python", f"def test_new():\n    assert calc.add\n{more}") == {"new", "old"}


def test_an_old_test_whose_result_changed_is_run_as_it_was_written():
    assert reach_of("python", "def test_new():\n    assert calc.add\n", "fail") == {"new", "old"}


@pytest.mark.parametrize("runner", sampled(["pytest", "unittest", "go", "vitest"], "go"))
def test_a_fix_that_only_adds_a_test_needs_no_replay(project, runner):
    language, events = LANGUAGES[runner], []
    project.needs(*language.programs)
    project.commit(language.manifest | language.code("a - b") | language.tests(ZERO))
    project.change(language.code("a + b") | language.tests(SUM, ZERO))
    assert project.check(language.command, on_event=events.append).status == "pass"
    assert not [each for each in events if "the old tests on" in each.get("experiment", "")]


def test_a_new_test_cannot_prepare_the_state_that_an_old_one_needs(project):
    go = LANGUAGES["go"]
    project.needs(*go.programs)
    project.commit(go.manifest | go.code("a - b") | go.tests(ZERO))
    ((path, text),) = go.tests(("sum", 1, 2, 7), ZERO).items()
    mends = "\nAdd = func(a, b int) int { return a + b }\n}"
    project.change(go.code("7") | {path: text.replace(") } }", ") }" + mends, 1)})
    verdict = project.check(go.command)
    assert verdict.status == "open" and go.id_of("zero") in verdict.summary


def test_a_new_namesake_of_an_old_test_does_not_outdate_the_stored_baseline(project):
    python, events = LANGUAGES["unittest"], []
    project.commit(python.code("a - b") | python.tests(ZERO))
    ((path, old),) = python.tests(ZERO).items()
    more = python.tests(("zero", 1, 2, 3))[path].replace("Calc", "More")
    project.change(python.code("a + b") | {path: old + more})
    assert project.check(python.command).status == "pass"
    assert project.check(python.command, on_event=events.append).status == "pass"
    assert "before the work" not in [each.get("experiment") for each in events]
