"""Which old tests are run again as they were written, when a test file changes."""

import pytest
from support.projects import LANGUAGES
from support.tiers import sampled

from gungnir_loop.judge.proof.classifier import sources_in
from gungnir_loop.judge.proof.reach import affected_tests, later_tests
from gungnir_loop.suites.suite_run import Start, SuiteRun

ZERO = ("zero", 1, 0, 1)
PYTHON = 'import calc\nTEXT = """a\n\nb"""\n\n{}\ndef test_old():\n    assert calc.add(1, 0)\n\n{}'
SCRIPT = "let mode\n{}\ntest('old', () => {{\n  expect(add(1, 0)).toBe(1)\n}})\n{}"
GO = "package calc\n{}\nfunc Test_old(t *testing.T) {{\n\tassert(t, Add(1, 0) == 1)\n}}\n{}"
FILES = {
    "pytest": ("test_a.py", PYTHON, "def test_new():\n    {}\n", "test_a.py::test_{}"),
    "vitest": ("a.test.js", SCRIPT, "test('new', () => {{\n  {}\n}})\n", "a.test.js > {}"),
    "go": ("a_test.go", GO, "func Test_new(t *testing.T) {{\n\t{}\n}}\n", "calc.Test_{}"),
}
BOTH = {"old", "new"}


def reach_of(runner, line="assert(1)", order=("old", "new"), edit=("", ""), old_outcome="pass"):
    """Return the short names of the tests that a new one with this line can affect."""
    path, file, test, test_id = FILES[runner]
    added = [test.format(line) if name == "new" else "" for name in order]
    old, new = file.format("", ""), file.format(*added).replace(*edit)
    names = {test_id.format(name): name for name in order}

    def run(outcomes):
        files = {} if runner == "go" else dict.fromkeys(outcomes, path)
        return SuiteRun(outcomes, files=files, starts=[Start("go")])

    before, after = run({test_id.format("old"): old_outcome}), run(dict.fromkeys(names, "pass"))
    sources = sources_in({path: old}), sources_in({path: new})
    return {names[each] for each in affected_tests({path: (old, new)}, [], before, after, sources)}


@pytest.mark.parametrize("runner", FILES)
def test_a_new_test_can_affect_only_those_that_run_after_it(runner):
    assert reach_of(runner) == {"new"}
    assert reach_of(runner, order=("new", "old")) == BOTH


@pytest.mark.parametrize(("runner", "line"), [("vitest", "vi.mock('a')"), ("go", "t.Parallel()")])
def test_what_acts_out_of_turn_affects_the_whole_file(runner, line):
    assert reach_of(runner, line) == BOTH


@pytest.mark.parametrize(
    "edit",
    [
        ("import calc", "import calc, patch"),
        ("a\n\nb", "a\nb"),
        ("def test_o", "@skip\ndef test_o"),
    ],
)
def test_any_other_edit_affects_the_whole_file(edit):
    assert reach_of("pytest", edit=edit) == BOTH


@pytest.mark.parametrize(
    ("line", "reached"), [("concurrent_tee()", {"new"}), ("pytest.mark.asyncio_concurrent", BOTH)]
)
def test_python_runs_in_order_unless_a_plugin_is_asked_for(line, reached):
    assert reach_of("pytest", line) == reached


@pytest.mark.parametrize(
    ("test_id", "later"), [("test_a.py::T::test_{}", "ac"), ("test_a.T.test_{}", "cd")]
)
def test_the_later_tests_are_forecast_in_the_order_of_the_runner(test_id, later):
    def forecast(*names, head=""):
        old, new = (
            "class T:\n" + "".join(f"    def test_{name}(self):\n        f()\n" for name in each)
            for each in ("dac", names)
        )
        ids = list(map(test_id.format, "dac" if "::" in test_id else "acd"))
        before = SuiteRun(dict.fromkeys(ids, "pass"), files=dict.fromkeys(ids, "test_a.py"))
        sources = sources_in({"test_a.py": old}), sources_in({"test_a.py": head + new})
        return later_tests({"test_a.py": (old, head + new)}, before, sources).tests

    assert forecast(*"dbac") == set(map(test_id.format, later))
    assert forecast(*"dacz") == set()
    assert forecast(*"dbac", head="import patch\n") == set()


def test_an_old_test_whose_result_changed_is_run_as_it_was_written():
    assert reach_of("pytest", old_outcome="fail") == BOTH


@pytest.mark.parametrize("runner", sampled(["pytest", "unittest", "go", "vitest"], "go"))
def test_a_fix_that_appends_a_test_needs_no_replay(project, runner):
    language, events = LANGUAGES[runner], []
    project.needs(*language.programs)
    project.commit(language.manifest | language.code("a - b") | language.tests(ZERO))
    project.change(language.code("a + b") | language.tests(ZERO, ("zulu", 1, 2, 3)))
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
