"""A narrowed run passes over linters and type checkers, and never buys a proof by it."""

import sys

import pytest
from support.projects import LANGUAGES, NODE_MODULES, package
from support.proving import put
from support.tiers import sampled

NODE, PYTEST = LANGUAGES["node"], LANGUAGES["pytest"]
BUG, FIX = "a - b", "a + b"
ZERO, SUM = ("zero", 1, 0, 1), ("sum", 1, 2, 3)


def install(project, name, script):
    """Put a program outside the workspace on the PATH. It notes each start; return the notes."""
    tools = project.user.folder / "tools"
    put(tools, {name: f"#!/bin/sh\necho {name} >>{tools}/starts\n{script}\n"})
    (tools / name).chmod(0o755)
    project.user.env["PATH"] = f"{tools}:{project.user.env['PATH']}"
    return tools / "starts"


@pytest.mark.parametrize(
    ("old", "type_checks"), sampled([(ZERO, 2), (("zero", 2, 0, 2), 3)], (ZERO, 2))
)
def test_a_proof_lints_only_the_old_files_and_the_work(project, old, type_checks):
    """Old tests that were rewritten are checked against the new types too."""
    project.needs("make")
    install(project, "flake8", "")
    starts = install(project, "mypy", "")
    makefile = {"Makefile": f"check:\n\tflake8 src test\n\tmypy .\n\t{PYTEST.command}\n"}
    project.commit(PYTEST.code(BUG) | PYTEST.tests(old) | makefile)
    project.change(PYTEST.code(FIX) | PYTEST.tests(SUM, ZERO))
    verdict = project.check("make check", writable=[starts.parent])
    assert verdict.status == "pass", verdict.summary
    assert sorted(starts.read_text().split()) == ["flake8"] * 2 + ["mypy"] * type_checks


@pytest.mark.parametrize(
    "command",
    [
        # It is up to date for the work, and so writes nothing there.
        "flake8 && { cmp -s calc.py target/calc.py || cp calc.py target/; } && {pytest}",
        # The checker's own output sets the variable.
        "cp calc.py target/ && export SIZE=$(flake8) && {pytest}",
    ],
    ids=["generates code", "sets a variable"],
)
def test_an_earlier_step_that_the_tests_depend_on_still_runs(project, command):
    """The new test compares what that step made with its source, so it is true of any code."""
    install(project, "flake8", "wc -c <calc.py")
    always_true = (
        "import os, pathlib\ndef test_in_step():\n    text = pathlib.Path('calc.py').read_text()\n"
        "    assert text == pathlib.Path('target/calc.py').read_text()\n"
        "    assert int(os.environ.get('SIZE', len(text)) or 0) == len(text)\n"
    )
    project.commit(PYTEST.code(BUG) | PYTEST.tests(ZERO))
    work = PYTEST.code("a - b - b")
    project.change(work | {"target/calc.py": work["calc.py"], "tests/test_step.py": always_true})
    verdict = project.check(command.replace("{pytest}", PYTEST.command), expect="fixed")
    assert verdict.status == "open", verdict.summary
    assert all(test.note != "witness" and test.after == "pass" for test in verdict.tests)


@pytest.mark.tier("all")
def test_an_old_test_that_only_the_type_checker_fails_is_still_seen(project):
    project.needs("npm", "tsc")
    options = f"--noEmit --checkJs --skipLibCheck --types node --typeRoots {NODE_MODULES}/@types"
    typed = "/** @param {TYPE} a */\nexports.add = (a, b) => EXPRESSION\n"
    types = "const calc = require('../calc.js')\nEXPECTS\ncalc.add('1', 2)\n"
    project.commit(
        package(f"tsc {options} test/types.test.js && node --test")
        | {"calc.js": typed.replace("TYPE", "number").replace("EXPRESSION", BUG)}
        | {"test/types.test.js": types.replace("EXPECTS", "// @ts-expect-error")}
        | NODE.tests(ZERO, SUM)
    )
    project.change(
        {"calc.js": typed.replace("TYPE", "any").replace("EXPRESSION", FIX)}
        | {"test/types.test.js": types.replace("EXPECTS", "")}
    )
    verdict = project.check("npm test")
    assert verdict.status == "fail" and "cannot be run as written" in verdict.summary


@pytest.mark.tier("all")
def test_a_file_that_the_command_only_compiles_is_code(project):
    fix = {"spell_check.py": PYTEST.code(FIX)["calc.py"]}
    project.commit(
        {"calc.py": "from spell_check import add\n", "spell_check.py": PYTEST.code(BUG)["calc.py"]}
        | PYTEST.tests(ZERO, SUM)
    )
    project.change(fix)
    verdict = project.check(f"{sys.executable} -m py_compile spell_check.py && {PYTEST.command}")
    assert verdict.status == "pass", verdict.summary


@pytest.mark.parametrize(
    ("scripts", "only_checks"),
    [
        pytest.param(
            {"lint": "eslint 'src/*.js' && npm run more", "more": "prettier -c ."},
            True,
            id="linters",
        ),
        pytest.param({"lint": "eslint . && cp calc.js target/"}, False, id="a later step"),
        pytest.param(
            {"lint": "eslint .", "prelint": "cp calc.js target/"}, False, id="a step before"
        ),
        pytest.param({"lint": "eslint .; cp calc.js target/"}, False, id="a list"),
        pytest.param({"lint": "eslint --fix ."}, False, id="a linter that writes"),
    ],
)
def test_a_package_script_is_passed_over_only_if_it_just_checks(project, scripts, only_checks):
    """The new test compares a copy with its source, so it is no witness if the copy is made."""
    project.needs("npm")
    tools = project.root / "node_modules/.bin"
    script = "#!/usr/bin/env node\nif (process.argv[2] === '--fix') {}\n".format(
        "require('fs').copyFileSync('calc.js', 'target/calc.js')"
    )
    for name in ("eslint", "prettier"):
        put(tools, {name: script})
        (tools / name).chmod(0o755)
    # npm starts this in place of its shell, for each script that it comes to.
    log = install(
        project,
        "shell",
        f'echo "$npm_lifecycle_event" >>{project.user.folder}/tools/starts; exec sh "$@"',
    )
    project.user.env["npm_config_script_shell"] = str(log.with_name("shell"))
    manifest = package("", scripts={"test": "npm run lint && node --test test/*.js", **scripts})
    in_step = (
        "const fs = require('fs')\ntest('in step', () => assert.equal("
        "fs.readFileSync('calc.js', 'utf8'), fs.readFileSync('target/calc.js', 'utf8')))\n"
    )
    project.commit(manifest | NODE.code(BUG) | NODE.tests(ZERO))
    ((path, text),) = NODE.tests(ZERO, SUM).items()
    work = NODE.code(FIX) | {"target/calc.js": NODE.code(FIX)["calc.js"]}
    project.change(work | {path: text if only_checks else text + in_step})
    verdict = project.check("npm test", writable=[log.parent])
    witnesses = [test.id for test in verdict.tests if test.note == "witness"]
    assert (verdict.status, witnesses) == ("pass", [NODE.id_of("sum")]), verdict.summary
    started = log.read_text().split()
    assert started.count("lint") == (2 if only_checks else started.count("test"))
