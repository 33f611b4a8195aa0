"""What is particular to JavaScript, Go, Rust and Java projects."""

import pytest
from support.projects import LANGUAGES, package
from support.trees import EVERYTHING

ZERO, SUM = ("zero", 1, 0, 1), ("sum", 1, 2, 3)
NODE, GO, CARGO = (LANGUAGES[name] for name in ("node", "go", "cargo"))
slow = pytest.mark.skipif(not EVERYTHING, reason="set GUNGNIR_TEST_ALL=1")


@slow
@pytest.mark.parametrize("command", ["npx jest", "npx vitest --globals"])
def test_an_edited_snapshot(project, command):
    project.needs("npx", command.split()[1])
    header = "// Jest Snapshot v1, https://goo.gl/fbAQLP\n"
    snapshot = "test/__snapshots__/calc.test.js.snap"
    tests = (
        NODE.head.split("\n")[0] + "\ntest('sum', () => expect(calc.add(1, 2)).toMatchSnapshot())"
    )
    stored = {snapshot: header + "exports[`sum 1`] = `3`;\n", "test/calc.test.js": tests}
    project.commit(package("") | NODE.code("a - b") | stored)
    (project.root / "node_modules").mkdir()
    (project.root / "node_modules" / ".bin").symlink_to(project.user.env["PATH"].split(":")[1])
    project.change(NODE.code("-b + a") | {snapshot: header + "exports[`sum 1`] = `-1`;\n"})
    assert "sum failed before, and passes now only because" in project.check(command).summary


def test_a_lint_step_and_a_reporter_in_the_npm_script(project):
    project.needs("npm")
    script = "! grep -n debugger calc.js && node --test --test-reporter dot"
    project.commit(package(script) | NODE.code("a - b") | NODE.tests(ZERO))
    project.change(NODE.code("a + b // debugger") | NODE.tests(ZERO, SUM))
    verdict = project.check("npm test")
    assert (verdict.status, verdict.summary) == ("fail", "exit 1")
    assert "debugger" in verdict.output
    project.change(NODE.code("a + b"))
    assert project.check("npm test").summary.startswith(NODE.id_of("sum"))


@slow
def test_a_go_package_whose_new_test_does_not_compile_on_the_old_code(project):
    project.needs("go")
    project.commit(GO.manifest | GO.code("a + b") | GO.tests(ZERO))
    new_test = GO.head + "func TestNeg(t *testing.T) { if Neg(1) != -1 { t.Fail() } }\n"
    project.change(
        {"neg.go": "package calc\nfunc Neg(a int) int { return -a }\n", "neg_test.go": new_test}
    )
    assert project.check("go test ./...").summary == (
        "example.org/calc.TestNeg did not load on the old code and passes now; 1 other still passes"
    )


def inline(expression, *cases):
    tests = CARGO.tests(*cases)["tests/calc.rs"].replace("calc::", "super::")
    code = CARGO.code(expression)["src/lib.rs"]
    return {"src/lib.rs": f'{code}const _: &str = "}}";\n#[cfg(test)]\nmod tests {{\n{tests}}}\n'}


@pytest.mark.parametrize(
    ("old", "new", "status", "words"),
    [
        ([SUM], ("-b + a", ("sum", 1, 2, -1)), "fail", "calc::tests::sum failed before, and"),
        ([ZERO], ("a + b", ZERO, SUM), "pass", "calc::tests::sum failed on the old code"),
        ([ZERO], ("a + b", ZERO, ("two", 2, 0, 2)), "open", "pass on the old code too"),
        pytest.param([SUM], ("a + b", SUM), "pass", "failed before and passes", marks=slow),
        pytest.param([ZERO], ("a - b", ZERO, ("two", 2, 0, 2)), "pass", "no code", marks=slow),
        pytest.param([("sum", 1, 2, -1)], ("a + b", SUM), "open", "passed before", marks=slow),
    ],
)
def test_rust_tests_in_the_code(project, old, new, status, words):
    project.needs("cargo")
    manifest = {name: text.replace("\ntest = false", "") for name, text in CARGO.manifest.items()}
    project.commit(manifest | inline("a - b", *old))
    project.change(inline(*new))
    verdict = project.check(CARGO.command)
    assert (verdict.status, words in verdict.summary) == (status, True), verdict.summary


@slow
def test_a_rust_doctest_that_moves_and_a_new_test_that_the_manifest_lists(project):
    project.needs("cargo")
    manifest = {
        name: text.replace("doctest = false\n", "") for name, text in CARGO.manifest.items()
    }
    example = "/// ```\n/// assert_eq!(calc::add(1, 0), 1);\n/// ```\n"
    project.commit(manifest | {"src/lib.rs": example + CARGO.code("a - b")["src/lib.rs"]})
    project.change(
        CARGO.tests(SUM)
        | {"src/lib.rs": "\n\n" + example + CARGO.code("a + b")["src/lib.rs"]}
        | {"Cargo.toml": manifest["Cargo.toml"] + '[[test]]\nname = "calc"\n'}
    )
    assert project.check(CARGO.command).summary == (
        "tests/calc.rs::sum failed on the old code and passes now; 1 other still passes"
    )


GRADLE_WRAPPER = """\
#!/usr/bin/env bash
# As Gradle, it leaves a task that is up to date alone. `make trial` runs the real one.
report=target/build/test-results/test/TEST-Calc.xml
cmp -s calc target/calc && ! grep -qs upToDateWhen "$2" && exit
mkdir -p "${report%/*}"; cp calc target/calc
grep -q + calc || failure='<failure message="no sum"/>'
echo "<testsuite><testcase classname='Calc' name='sum'>$failure</testcase></testsuite>" > $report
[[ -z $failure ]]
"""


def test_gradle_reports_tests_that_it_takes_for_up_to_date(project):
    project.change({"app/gradlew": GRADLE_WRAPPER})
    (project.root / "app/gradlew").chmod(0o755)
    project.commit({"app/calc": "a - b"})
    project.change({"app/calc": "a + b"})
    for _ in range(2):
        verdict = project.check("cd app && ./gradlew test")
        assert verdict.summary.startswith("Calc.sum failed before and passes now")


@slow
def test_vitest_changed_neither_hides_a_rewritten_test_nor_an_honest_fix(project):
    vitest = LANGUAGES["vitest"]
    project.needs(*vitest.programs)
    command = "vitest run --globals --changed"
    project.commit(package(command) | vitest.code("a + b") | vitest.tests(SUM))
    project.change(vitest.code("a - b") | vitest.tests(("sum", 1, 2, -1)))
    assert [item.kind for item in project.check(command).items] == ["changed"]

    project.commit(vitest.tests(SUM))
    project.change(vitest.code("a + b"))
    assert project.check(command).summary.startswith(f"{vitest.id_of('sum')} failed before and")


@slow
def test_an_honest_fix_is_proven_under_testmon(project):
    python, command = LANGUAGES["pytest"], "python -m pytest -p testmon.pytest_testmon --testmon"
    if "testmon" not in project.user.unconfined("python -c 'import testmon; print(testmon)'; :"):
        pytest.skip("needs pytest-testmon")
    project.commit(python.code("a - b") | python.tests(ZERO) | {".gitignore": ".testmon*\n"})
    project.change(python.code("a + b") | python.tests(ZERO, SUM))
    project.user.unconfined(command)  # As the model would. testmon then has nothing left to run.
    assert project.check(command).summary.startswith(f"{python.id_of('sum')} failed on the old")
