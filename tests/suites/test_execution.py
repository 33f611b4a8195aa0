"""What one run of a command shows, with each real runner: selection, going on, and counts."""

import pytest
from support.projects import LANGUAGES, TABLE_RUNNERS
from support.tiers import sampled

ZERO, SUM, TWO = ("zero", 1, 0, 1), ("sum", 1, 2, 3), ("two", 2, 0, 2)
RUNNERS = [name for name in LANGUAGES if name != "junit"]
pytestmark = pytest.mark.tier("default")


def calculator(folder, runner):
    it = LANGUAGES[runner]
    folder.needs(*it.programs)
    folder.put(it.manifest | it.code("a - b") | it.tests(ZERO, SUM) | it.tests(TWO, file="more"))
    return it, getattr(it, "script", it.command)


@pytest.mark.parametrize("runner", sampled(RUNNERS, "pytest", "unittest", "node", "mocha"))
def test_a_run_can_be_narrowed_and_made_to_go_on(folder, runner):
    it, command = calculator(folder, runner)
    failing, other = it.id_of("sum"), it.id_of("two", "more")

    whole = folder.run(f"{command} && exit 7")
    [start] = whole.starts
    assert (start.runner, len(start.tests), start.finished) == (runner, 3, True)
    assert start.total == (None if runner == "go" else 3)
    assert whole.exit_code not in (0, 7)
    assert not (whole.is_selected or whole.unreliable or whole.not_run)

    narrowed = folder.run(command, only=[other])
    assert narrowed.outcomes == {other: "pass", "": "pass"}
    assert (narrowed.is_selected, narrowed.unreliable) == (True, "")
    if runner not in TABLE_RUNNERS:  # Some of those run all unless each wanted file is there.
        nothing = folder.run(command, only=["elsewhere/test_x.py::test_y"])
        assert (nothing.outcomes, nothing.unreliable) == ({"": "pass"}, "")

    forgiven = folder.run(f"{command} && exit 7", forgive=[failing])
    assert (forgiven.failing, forgiven.exit_code) == ([failing, ""], 7)
    unforgiven = folder.run(command, forgive=[other])
    assert (unforgiven.failing, unforgiven.exit_code) == ([failing], 1)


@pytest.mark.parametrize("runner", ["pytest", "unittest"])
def test_python_loads_no_other_file_and_names_its_modules_and_what_it_never_ran(folder, runner):
    it, command = calculator(folder, runner)
    loaded = folder.run(command, only=[it.id_of("zero")]).loaded
    assert loaded["calc"] == str(folder.root / "calc.py")
    assert "test_calc" in loaded
    assert not {"test_more", "json"} & loaded.keys()

    folder.put(it.code("__import__('os')._exit(0)"))
    run = folder.run(command)
    assert (len(run.failing), len(run.not_run), run.starts[0].finished) == (1, 2, False)


def test_a_coverage_floor_fails_a_forgiving_run_and_no_narrowed_one(folder):
    pytest.importorskip("pytest_cov")
    it, command = calculator(folder, "pytest")
    folder.put({"unused.py": "x = 1\n"})
    command += " -p pytest_cov --cov=. --cov-fail-under=100"
    assert folder.run(command, forgive=[it.id_of("sum")]).exit_code == 1
    command += " && coverage report --fail-under=100"
    assert folder.run(command, only=[it.id_of("zero")]).exit_code == 0


def outcomes(run):
    assert run.unreliable == ""
    return {
        test.rpartition(" > ")[2].rpartition("::")[2]: how for test, how in run.outcomes.items()
    }


@pytest.mark.parametrize("runner", sampled(RUNNERS, "pytest", "node"))
def test_no_tests_yet_and_a_file_that_does_not_load_are_ordinary(folder, runner):
    it = LANGUAGES[runner]
    folder.needs(*it.programs)
    command = getattr(it, "script", it.command) + "; true"
    folder.put(it.manifest | it.code("a + b") | {"tests/README": ""})
    assert outcomes(folder.run(command)) == {"": "pass"}
    folder.put({name: f"{text})(" for name, text in it.tests(ZERO).items()})
    assert "pass" not in outcomes(folder.run(command).without({""})).values()


def test_a_runner_that_we_misread_is_unreliable(folder):
    folder.needs("cargo")
    _, command = calculator(folder, "cargo")
    assert "cargo counted 3 tests, but Gungnir read 0" in (
        folder.run(f"{command} -- --format=terse").unreliable
    )
    assert not folder.run(f"{command} -- --list").unreliable
    talks = '#[test]\nfn talks() { println!("hello"); }\n'
    folder.put({"tests/a.rs": talks})
    assert not folder.run(f"{command} -- --show-output").unreliable


def test_a_runner_that_passes_our_hook_by_is_unreliable(folder):
    calculator(folder, "unittest")
    own = "class Own:\n    def run(self, suite):\n        return suite.run(unittest.TestResult())\n"
    folder.put({"run.py": f"import unittest\n{own}unittest.main(None, testRunner=Own)\n"})
    run = folder.run("python run.py discover -s tests -p test_more.py")
    assert run.unreliable.startswith("unittest started, but Gungnir read no test from it")
    assert not folder.run("pytest --version && pytest --collect-only && pytest --help").unreliable


def test_a_class_that_skips_itself_has_skipped_tests(folder):
    it = LANGUAGES["unittest"]
    skips = "    @classmethod\n    def setUpClass(cls):\n        raise unittest.SkipTest\n"
    folder.put(it.code("a + b") | {name: text + skips for name, text in it.tests(SUM).items()})
    assert outcomes(folder.run(it.command)) == {it.id_of("sum"): "skip", "": "pass"}


RERUN = """
tries = []
def test_settles(subtests):
    tries.append(1)
    with subtests.test():
        assert len(tries) > 1
def test_never(subtests):
    with subtests.test():
        assert False
"""


@pytest.mark.parametrize("more", sampled(["", "-p xdist.plugin -n 1"], ""))
def test_a_subtest_that_passes_on_its_rerun_passes(folder, more):
    pytest.importorskip("pytest_rerunfailures")
    folder.put({"test_it.py": RERUN})
    run = folder.run(f"pytest -p pytest_rerunfailures --reruns 2 {more}")
    assert outcomes(run) == {"test_settles": "pass", "test_never": "fail"}


NODE_SHAPES = """
const { test, describe, it, before } = require('node:test')
const fail = () => { throw new Error('no') }
test('outer', async (t) => { await t.test('inner', () => {}) })
test('to do', { todo: true }, fail)
test('expected', { expectFailure: true }, fail)
describe('group', () => { it('plain', () => {}) })
describe('hooked', () => { before(fail); it('cancelled', () => {}) })
"""


def test_node_counts_as_we_do_and_an_expected_failure_is_skipped(folder):
    folder.needs("node")
    folder.put({"a.test.js": NODE_SHAPES, "script.test.js": "", "broken.test.js": ")("})
    run = folder.run("node --test")
    knows_it = "expectFailure" in folder.shell("node -p \"require('node:test')\"").output
    assert outcomes(run) == {
        **dict.fromkeys(["outer", "inner", "plain", "script.test.js"], "pass"),
        **dict.fromkeys(["hooked", "cancelled", "broken.test.js"], "fail"),
        "to do": "skip",
        "expected": "skip" if knows_it else "fail",
    }
    assert run.starts[0].total == 8


MOCHA_SHAPES = """
suite('hooked', () => { suiteSetup(() => { throw new Error('no') }); test('never', () => {}) })
suite('group', () => { test('plain', () => {}); test('later') })
"""


@pytest.mark.parametrize("more", sampled(["", "--parallel --jobs 2", "--no-warnings"], ""))
def test_mocha_is_read_test_by_test(folder, more):
    folder.needs("mocha")
    folder.put({"test/a.js": MOCHA_SHAPES, "test/b.js": "test('other', () => {})"})
    run = folder.run(f"mocha -u tdd {more}")
    assert outcomes(run) == {"hooked": "fail", "plain": "pass", "later": "skip", "other": "pass"}
    assert run.fails("test/a.js > hooked > never")


def test_mocha_skips_what_only_leaves_out_and_goes_on_past_a_broken_file(folder):
    folder.needs("mocha")
    folder.put({"test/a.js": "describe('open', () => missing)"})
    folder.put({"test/b.js": "it.only('one', () => {}); it('two', () => {})"})
    run = folder.run("mocha test/a.js test/b.js --no-forbid-only")
    assert run.passing == ["test/b.js > one"]
    assert outcomes(run) == {"test/a.js": "fail", "one": "pass", "two": "skip"}
    assert run.exit_code == 1


@pytest.mark.tier("all")
@pytest.mark.parametrize("command", ["go test -C svc", "go test -C=svc", "go -C svc test"])
def test_go_takes_a_folder_and_benchmarks(folder, command):
    folder.needs("go")
    it = LANGUAGES["go"]
    benchmarks = "func BenchmarkGood(b *testing.B) { b.Run(`x`, func(*testing.B) {}) }\n"
    benchmarks += "func BenchmarkBad(b *testing.B) { b.Fatal(`no`) }\n"
    files = it.manifest | it.code("a + b") | it.tests(SUM) | {"b_test.go": it.head + benchmarks}
    folder.put({f"svc/{name}": text for name, text in files.items()})
    if folder.shell("go version -C svc").exit_code:  # before Go 1.20
        command = "cd svc && go test"
    run = folder.run(f"{command} -bench=. -benchtime=1x ./...")
    assert run.failing == ["example.org/calc.BenchmarkBad"]
    assert {it.id_of("sum"), "example.org/calc.BenchmarkGood"} <= set(run.passing)
    tagged = "//go:build slow\n\n" + it.head + "func TestSlow(*testing.T) {}\n"
    folder.put({"svc/slow/a_test.go": tagged})
    wanted = "example.org/calc/slow.TestSlow"
    assert folder.run(f"{command} -tags slow ./...", only=[wanted]).passing == [wanted, ""]


@pytest.mark.parametrize("more", sampled(["", "--verbose"], ""))
def test_cargo_is_read_in_its_new_layout(folder, more):
    it, _ = calculator(folder, "cargo")
    folder.env |= {"RUSTC_BOOTSTRAP": "1", "CARGO_UNSTABLE_BUILD_DIR_NEW_LAYOUT": "true"}
    folder.put(it.tests(ZERO, SUM, mark="skip"))
    run = folder.run(f"cargo test --offline {more}")
    assert outcomes(run) == {"zero": "pass", "sum": "skip", "two": "pass", "": "pass"}
    assert ("calc::sum" if more else it.id_of("sum")) in run.outcomes


@pytest.mark.tier("all")
@pytest.mark.parametrize(
    ("runner", "command"),
    [
        ("pytest", "pytest -p xdist.plugin -n 2 -p pytest_cov --cov=. --cov-fail-under=100"),
        ("jest", """jest --coverage true --coverageThreshold '{"global":{"lines":101}}'"""),
        ("mocha", "c8 --check-coverage --lines 101 mocha && c8 check-coverage --lines 101"),
        ("mocha", "nyc --check-coverage --lines 101 mocha"),
    ],
)
def test_no_coverage_floor_stops_a_narrowed_run(folder, runner, command):
    folder.needs(command.split()[0])
    if runner == "pytest":
        pytest.importorskip("pytest_cov")
    it, _ = calculator(folder, runner)
    folder.put(it.code("a + b") | {"conftest.py": "def unused():\n    pass\n"})
    assert folder.run(command).exit_code == 1
    run = folder.run(command, only=[it.id_of("zero")])
    assert (run.exit_code, run.outcomes[it.id_of("zero")], run.unreliable) == (0, "pass", "")


COMMIT = "git init -q && git add -A && git -c user.name=u -c user.email=u@example.org commit -qm x"


@pytest.mark.parametrize(
    ("runner", "command"),
    sampled(
        [
            ("vitest", "vitest run --globals --changed"),
            ("vitest", "vitest run --globals --changed HEAD"),
            ("jest", "jest -o"),
            ("jest", "jest --changedSince HEAD"),
            ("pytest", "python -m pytest -p testmon.pytest_testmon --testmon"),
            ("bun", "bun test --changed"),
            ("deno", "deno test --changed"),
            ("playwright", "playwright test --only-changed HEAD"),
        ],
        ("vitest", "vitest run --globals --changed"),
    ),
)
def test_options_that_leave_out_unchanged_tests_are_turned_off(folder, runner, command):
    if "testmon" in command and folder.shell("python -c 'import testmon'").exit_code:
        pytest.skip("needs pytest-testmon")
    it, _ = calculator(folder, runner)
    folder.put(it.code("a + b"))
    folder.shell(COMMIT)
    if runner == "pytest":
        folder.shell(command)  # It now knows that nothing has changed.
    assert len(folder.run(command).without({""}).passing) == 3


@pytest.mark.parametrize(
    ("step", "is_skipped"),
    sampled(
        [
            ("ruff check", True),
            ("python -m mypy bad.py", True),
            ("npm run lint", True),
            ("ruff check --fix", False),
            ("ruff check >report.txt", False),
            ("python -m flake8", False),
            ("tsc -p checked.json", True),
            ("tsc -p built.json", False),
        ],
        *[("ruff check", True), ("python -m mypy bad.py", True), ("npm run lint", True)],
        *[("ruff check --fix", False), ("python -m flake8", False)],
    ),
)
def test_a_narrowed_run_skips_a_checker_that_would_write_nothing(folder, step, is_skipped):
    """Each of these steps fails if it runs."""
    folder.needs("ruff", "mypy", "npm", "eslint", "tsc")
    it, command = calculator(folder, "node")
    folder.put(
        {
            "bad.py": ")(",
            "bad.ts": ")(",
            "flake8.py": "raise SystemExit('the project has its own')",
            "package.json": '{"scripts": {"lint": "eslint bad.ts"}}',
            "checked.json": '{"compilerOptions": {"noEmit": true}}',
            "built.json": "{}",
        }
    )
    run = folder.run(f"{step} && {command}", only=[it.id_of("two", "more")], checks_types=False)
    assert (run.exit_code == 0, run.has_tests) == (is_skipped, is_skipped)


def test_a_crash_inside_our_hook_is_no_failure_of_the_work(folder):
    folder.needs("node")
    folder.put({"a.js": "", "throws.js": "throw new Error('mine')"})
    # This leaves our hook without a file that it needs.
    broken = 'rm "$GUNGNIR_TEST_REPORTS/../node/request.json"; node a.js'
    assert "Gungnir's hook report.cjs failed" in folder.run_with_output(broken).command.trouble
    assert folder.run_with_output("node throws.js").command.trouble is None
