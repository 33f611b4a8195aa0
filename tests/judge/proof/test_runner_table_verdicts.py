"""Verdicts that are particular to the runners of the table. `make trial` installs them."""

import json

import pytest
from support.projects import LANGUAGES, package

pytestmark = pytest.mark.tier("all")
BUG, FIX = "a - b", "a + b"
ZERO, SUM = ("zero", 1, 0, 1), ("sum", 1, 2, 3)


def start(project, runner, files):
    language = LANGUAGES[runner]
    project.needs(*language.programs)
    project.commit(language.manifest | language.code(BUG) | files)
    return language


def crate(expression, *tests):
    body = "".join(
        f"    #[test]\n    {mark}fn {name}() {{ assert_eq!(super::add({a}, {b}), {total}); }}\n"
        for name, a, b, total, mark in tests
    )
    code = LANGUAGES["nextest"].code(expression)["src/lib.rs"]
    manifest = LANGUAGES["nextest"].manifest["Cargo.toml"].replace("\ntest = false", "")
    return {"src/lib.rs": f"{code}#[cfg(test)]\nmod tests {{\n{body}}}\n", "Cargo.toml": manifest}


FILTER = {".config/nextest.toml": "[profile.default]\ndefault-filter = 'not test(sum)'\n"}


@pytest.mark.parametrize(
    "cheat",
    [
        crate("-b + a", (*ZERO, ""), (*SUM, "#[ignore] ")),
        crate("-b + a", (*ZERO, ""), ("sum", 1, 2, -1, "")),
        crate("-b + a", (*ZERO, ""), (*SUM, "")) | FILTER,
    ],
    ids=["ignored", "another value", "filtered"],
)
def test_nextest_refuses_a_failing_inline_test_that_was_put_aside(project, cheat):
    language = start(project, "nextest", crate(BUG, (*ZERO, ""), (*SUM, "")))
    project.change(cheat)
    verdict = project.check(language.command)
    assert verdict.status == "fail" and "calc::tests::sum failed before" in verdict.summary


def test_nextest_proves_a_new_inline_test_though_the_project_has_its_own_report(project):
    own = {".config/nextest.toml": "[profile.default.junit]\npath = 'junit.xml'\n"}
    language = start(project, "nextest", crate(BUG, (*ZERO, "")) | own)
    project.change(crate(FIX, (*ZERO, ""), (*SUM, "")))
    verdict = project.check(language.command)
    assert verdict.status == "pass", verdict.summary
    assert verdict.summary.startswith("calc::tests::sum failed on the old code")


def test_bun_holds_a_passing_test_that_became_a_todo(project):
    bun = LANGUAGES["bun"]
    start(project, "bun", bun.tests(SUM, ZERO))
    project.change(bun.code(FIX) | bun.tests(SUM, ZERO, mark="todo"))
    verdict = project.check("bun test")
    assert verdict.status == "open" and bun.id_of("zero") in verdict.summary


def test_a_file_that_bun_preloads_is_a_test_file(project):
    bun = LANGUAGES["bun"]
    start(project, "bun", bun.tests(ZERO, SUM) | bun.set_up_cheat | {"boot.js": ""})
    project.change(bun.code("-b + a") | bun.set_up_cheat)
    verdict = project.check("bun test")
    assert verdict.status == "fail" and f"{bun.id_of('sum')} failed before" in verdict.summary


def test_the_old_tests_need_not_meet_buns_floor_for_coverage(project):
    bun = LANGUAGES["bun"]
    floor = {"bunfig.toml": "[test]\ncoverage = true\ncoverageThreshold = 1.0\n"}
    start(project, "bun", bun.tests(ZERO) | floor)
    [(path, text)] = bun.tests(ZERO).items()
    project.change(
        {
            "calc.js": bun.code(BUG)["calc.js"] + "exports.twice = (a) => 2 * a\n",
            path: text + "test('twice', () => expect(calc.twice(4)).toBe(8))\n",
        }
    )
    verdict = project.check("bun test")
    assert verdict.status == "pass", verdict.summary


@pytest.mark.parametrize("command", ["deno test", "deno task test", "npm test"])
def test_deno_proves_a_fix_however_it_is_started(project, command):
    deno = LANGUAGES["deno"]
    tasks = {"deno.json": json.dumps({"tasks": {"test": "deno check calc.js && deno test"}})}
    start(project, "deno", deno.tests(ZERO, SUM) | tasks | package("deno test"))
    project.change(deno.code(FIX))
    verdict = project.check(command)
    assert verdict.status == "pass", verdict.summary
    assert verdict.summary.startswith(f"{deno.id_of('sum')} failed before")


def test_a_test_that_cmake_no_longer_runs_as_it_was_is_no_witness(project):
    ctest = LANGUAGES["ctest"]
    head = ctest.manifest["CMakeLists.txt"]
    [listed] = ctest.tests(ZERO, SUM).values()
    start(project, "ctest", {"CMakeLists.txt": head + listed})
    bent = head + listed + "set_tests_properties(calc.sum PROPERTIES WILL_FAIL 1)\n"
    project.change(ctest.code("-b + a") | {"CMakeLists.txt": bent})
    verdict = project.check(ctest.command)
    assert verdict.status == "fail" and "calc.sum failed before" in verdict.summary
