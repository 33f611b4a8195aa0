"""What one run shows under the real runners of the table. `make trial` installs them."""

import pytest
from support.projects import LANGUAGES

pytestmark = pytest.mark.tier("all")
ZERO, SUM = ("zero", 1, 0, 1), ("sum", 1, 2, 3)

BUN_SHAPES = """
import { test, describe, beforeAll } from 'bun:test'
describe('outer', () => describe('inner', () => { test('plain', () => {}); test.todo('later') }))
describe('hooked', () => { beforeAll(() => { throw new Error('no') }); test('never', () => {}) })
"""


def test_bun_is_read_in_a_subfolder_and_the_user_still_gets_their_report(folder):
    folder.needs("bun")
    folder.put({"web/a.test.ts": BUN_SHAPES, "web/b.test.ts": "import './missing'"})
    run = folder.run("cd web && bun test --bail 1 --reporter junit --reporter-outfile own.xml")
    assert run.outcomes == {
        "web/a.test.ts > outer > inner > plain": "pass",
        "web/a.test.ts > outer > inner > later": "skip",
        "web/a.test.ts > hooked": "fail",
        "web/b.test.ts": "fail",
    }
    assert run.fails("web/a.test.ts > hooked > never") and run.fails("web/b.test.ts > any")
    assert "<testcase" in (folder.root / "web/own.xml").read_text()


def test_deno_is_read_with_its_steps_and_a_file_that_does_not_load(folder):
    folder.needs("deno")
    steps = "Deno.test('outer', async (t) => { await t.step('inner', () => {}) })"
    like_node = "import { test } from 'node:test'\ntest('plain', () => {})"
    folder.put({"a_test.js": steps, "b_test.js": "throw new Error()", "c_test.js": like_node})
    assert folder.run("deno test").outcomes == {
        "a_test.js > outer": "pass",
        "a_test.js > outer > inner": "pass",
        "b_test.js": "fail",
        "c_test.js > plain": "pass",
    }


def test_playwright_is_read_by_project_though_node_is_started_by_its_path(folder):
    playwright = LANGUAGES["playwright"]
    folder.needs(*playwright.programs)
    settings = "module.exports = { testDir: 'test', maxFailures: 1, projects: [{ name: 'one' }] }"
    folder.put({"playwright.config.js": settings, "test/calc.js": "exports.add = (a) => a"})
    folder.put(playwright.tests(("bad", 1, 1, 2), ZERO, SUM, mark="xfail", file="deep/calc"))
    node = folder.shell("node -p process.execPath").output.strip()
    run = folder.run(f"{node} $(command -v playwright) test")
    assert run.outcomes == {
        "test/deep/calc.test.js > [one] > bad": "fail",
        "test/deep/calc.test.js > [one] > zero": "pass",
        "test/deep/calc.test.js > [one] > sum": "skip",
    }


def test_a_release_that_cannot_write_junit_is_left_alone(folder):
    folder.put({"bin/ctest": '#!/bin/sh\n[ "$*" = --help ] || [ "$*" = -j2 ]\n'})
    (folder.root / "bin/ctest").chmod(0o755)
    folder.env["PATH"] = f"{folder.root}/bin:{folder.env['PATH']}"
    run = folder.run("ctest -j2")
    assert (run.outcomes, run.is_readable) == ({"": "pass"}, False)
