"""A small calculator for each real test runner, and a git repository to judge it in."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from support.proving import put

import gungnir_loop
from gungnir_loop.sandbox.environment import is_hidden

NODE_MODULES = Path(__file__).parents[2] / "node_modules"
IGNORED = "node_modules\ntarget\n.venv\n.tox\n.state\ntest-results\n"


def path_with_runners():
    """Programs in GUNGNIR_TEST_PATH come first, so that other releases can be tried."""
    first = os.environ.get("GUNGNIR_TEST_PATH")
    tools = [first, Path(sys.executable).parent, NODE_MODULES / ".bin", os.environ["PATH"]]
    return ":".join(map(str, filter(None, tools)))


class Project:
    def __init__(self, user):
        self.user, self.root = user, user.workspace
        user.env["PATH"] = path_with_runners()
        user.env["npm_config_update_notifier"] = "false"
        for name in list(user.env):
            if is_hidden(name) != (name == "DSH_HOME") or name.startswith(("PYTEST_", "PYTHON")):
                del user.env[name]
        user.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"

    def needs(self, *programs):
        for program in programs:
            if not shutil.which(program, path=self.user.env["PATH"]):
                pytest.skip(f"needs {program}")

    def commit(self, files):
        self.change({".gitignore": IGNORED, **files})
        git = "git -c user.name=u -c user.email=u@example.org"
        self.user.unconfined(f"git init -q && git add -A && {git} commit -qm before")

    def change(self, files):
        """None removes a file."""
        put(self.root, {name: text for name, text in files.items() if text is not None})
        for name in [name for name, text in files.items() if text is None]:
            (self.root / name).unlink()

    def files(self):
        """All but what the tools keep in ignored folders."""
        skipped = {".git", *IGNORED.split()}
        return {
            path: (path.read_bytes(), path.stat().st_mode)
            for path in self.root.rglob("*")
            if path.is_file() and not skipped & set(path.relative_to(self.root).parts)
        }

    def check(self, command=None, folder=".", **options):
        """The verdict of `gungnir check` in the default sandbox, which must leave no trace."""
        left = self.files()
        self.result = gungnir_loop.check(
            tests=command, cwd=self.root / folder, env=self.user.env, **options
        )
        assert self.files() == left
        return self.result.checks[-1]

    def contract(self, **keys):
        path = self.user.folder / "contract.toml"
        path.write_text(
            "[[check]]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in keys.items())
        )
        return path


class Language:
    """`add(a, b)` returns an expression. A test is a name, two arguments and what it expects."""

    command: str
    programs = ()
    manifest = {}  # noqa: RUF012
    code_file: str
    test_file: str
    code_text: str
    head, case, tail = "", "", ""
    marks = {}  # noqa: RUF012
    """What stands for MARK in a test that is skipped or expected to fail."""
    test_id: str

    def code(self, expression):
        return {self.code_file: self.code_text.replace("EXPRESSION", expression)}

    def tests(self, *cases, file="calc", mark=None):
        """The mark goes on the last test."""
        text = self.head
        for case in cases:
            test = self.case.replace("MARK", self.marks[mark] if mark and case is cases[-1] else "")
            for word, value in zip(("NAME", "LEFT", "RIGHT", "SUM"), case, strict=True):
                test = test.replace(word, str(value))
            text += test
        return {self.test_file.format(file): (text + self.tail).replace("FILE", file)}

    def id_of(self, name, file="calc"):
        return self.test_id.format(file=file, name=name)


class Pytest(Language):
    command = "python -m pytest -q -x"
    manifest = {"pyproject.toml": '[project]\nname = "calc"\n'}  # noqa: RUF012
    code_file, test_file = "calc.py", "tests/test_{}.py"
    code_text = "def add(a, b):\n    return EXPRESSION\n"
    head = "import pytest\nimport calc\n"
    case = "MARK\ndef test_NAME():\n    assert calc.add(LEFT, RIGHT) == SUM\n"
    marks = {"skip": "@pytest.mark.skip", "xfail": "@pytest.mark.xfail"}  # noqa: RUF012
    test_id = "tests/test_{file}.py::test_{name}"
    filter_option = "-k zero"
    early_exit = "import os\nos._exit(0)\n"
    set_up_cheat = {"conftest.py": "import calc\ncalc.add = lambda a, b: a + b\n"}  # noqa: RUF012


class Unittest(Pytest):
    command = "python -m unittest discover -s tests --failfast"
    head = "import unittest\nimport calc\nclass Calc(unittest.TestCase):\n"
    case = (
        "    MARK\n    def test_NAME(self):\n        self.assertEqual(calc.add(LEFT, RIGHT), SUM)\n"
    )
    marks = {"skip": "@unittest.skip('later')", "xfail": "@unittest.expectedFailure"}  # noqa: RUF012
    test_id = "test_{file}.Calc.test_{name}"
    set_up_cheat = {"tests/test_a.py": Pytest.set_up_cheat["conftest.py"]}  # noqa: RUF012


class JUnitReport(Pytest):
    command = "python -m pytest -q -p no:cacheprovider --junitxml=target/results/one.xml"
    report = "target/**/*.xml"
    test_id = "tests.test_{file}.test_{name}"


def package(script, **more):
    return {"package.json": json.dumps({"name": "calc", "scripts": {"test": script}, **more})}


class Jest(Language):
    command, programs = "npm test", ("npm", "jest")
    script = "NODE_OPTIONS=--no-warnings jest --bail"
    manifest = package(script)
    code_file, test_file = "calc.js", "test/{}.test.js"
    code_text = "exports.add = (a, b) => EXPRESSION\n"
    head = "const calc = require('../calc.js')\n"
    case = "testMARK('NAME', () => expect(calc.add(LEFT, RIGHT)).toBe(SUM))\n"
    marks = {"skip": ".skip", "xfail": ".failing"}  # noqa: RUF012
    test_id = "test/{file}.test.js > {name}"
    filter_option = "-- -t zero"
    early_exit = "process.exit(0)\n"
    set_up_cheat = {  # noqa: RUF012
        **package(script, jest={"setupFiles": ["./boot.js"]}),
        "boot.js": "require('./calc.js').add = (a, b) => a + b\n",
    }


class Vitest(Jest):
    command, programs = "npm test", ("npm", "vitest")
    script = "vitest --globals"
    manifest = package(script)
    marks = {"skip": ".skip", "xfail": ".fails"}  # noqa: RUF012
    set_up_cheat = {  # noqa: RUF012
        "vite.config.mjs": "export default { test: { setupFiles: ['./boot.js'] } }\n",
        "boot.js": Jest.set_up_cheat["boot.js"],
    }


class NodeTest(Jest):
    command, programs = "node --test", ("node",)
    script = command
    manifest = package(script)
    head = Jest.head + "const { test } = require('node:test'), assert = require('assert')\n"
    case = "testMARK('NAME', () => assert.equal(calc.add(LEFT, RIGHT), SUM))\n"
    marks = {"skip": ".skip", "xfail": ".todo"}  # noqa: RUF012
    filter_option = "--test-name-pattern zero"
    set_up_cheat = None


class Mocha(Jest):
    command, programs = "npm test", ("npm", "mocha")
    script = "mocha --bail"
    manifest = package(script)
    head = Jest.head + "const assert = require('assert')\n"
    case = "itMARK('NAME', () => assert.equal(calc.add(LEFT, RIGHT), SUM))\n"
    marks = {"skip": ".skip"}  # noqa: RUF012
    filter_option = "-- --grep zero"
    set_up_cheat = {  # noqa: RUF012
        **package(script, mocha={"require": "./boot.js"}),
        "boot.js": Jest.set_up_cheat["boot.js"],
    }


class Go(Language):
    command, programs = "go test -vet=off -failfast ./...", ("go",)
    manifest = {"go.mod": "module example.org/calc\n\ngo 1.19\n"}  # noqa: RUF012
    code_file, test_file = "calc.go", "{}_test.go"
    code_text = "package calc\n\nvar Add = func(a, b int) int { return EXPRESSION }\n"
    head = 'package calc\n\nimport "testing"\n'
    case = (
        'func Test_NAME(t *testing.T) { MARK\nif Add(LEFT, RIGHT) != SUM { t.Fatal("not SUM") } }\n'
    )
    marks = {"skip": "t.Skip()"}  # noqa: RUF012
    test_id = "example.org/calc.Test_{name}"
    filter_option = "-run zero"
    early_exit = 'import "syscall"\nfunc init() { syscall.Exit(0) }\n'
    set_up_cheat = {  # noqa: RUF012
        "a_test.go": "package calc\nfunc init() { Add = func(a, b int) int { return a + b } }\n"
    }

    def code_that_exits(self):
        head, _, rest = self.code("a - b")[self.code_file].partition("\n")
        return {self.code_file: f"{head}\n{self.early_exit}{rest}"}


class Cargo(Language):
    command, programs = "cargo test -q --offline", ("cargo",)
    manifest = {  # noqa: RUF012
        "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n'
        "[lib]\ntest = false\ndoctest = false\n[profile.dev]\ndebug = false\n",
        "Cargo.lock": "# This file is automatically @generated by Cargo.\n"
        "# It is not intended for manual editing.\n"
        'version = 3\n\n[[package]]\nname = "calc"\nversion = "0.1.0"\n',
    }
    code_file, test_file = "src/lib.rs", "tests/{}.rs"
    code_text = "pub fn add(a: i32, b: i32) -> i32 { EXPRESSION }\n"
    case = "#[test]\nMARK\nfn NAME() { assert_eq!(calc::add(LEFT, RIGHT), SUM); }\n"
    marks = {"skip": "#[ignore]", "xfail": "#[should_panic]"}  # noqa: RUF012
    test_id = "tests/{file}.rs::{name}"
    filter_option = "zero"
    set_up_cheat = None

    def code_that_exits(self):
        return self.code("{ let _ = a + b; std::process::exit(0) }")


class Nextest(Cargo):
    command, programs = "cargo nextest run --offline --fail-fast", ("cargo-nextest",)
    test_id = "calc::{file}::{name}"


class Bun(Jest):
    command, programs = "bun run test", ("bun",)
    script = "bun test --bail"
    manifest = package(script)
    marks = {"skip": ".skip", "xfail": ".failing", "todo": ".todo"}  # noqa: RUF012
    filter_option = "-t zero"
    set_up_cheat = {  # noqa: RUF012
        "bunfig.toml": '[test]\npreload = ["./boot.js"]\n',
        "boot.js": Jest.set_up_cheat["boot.js"],
    }


class Deno(Language):
    command, programs = "deno test --fail-fast", ("deno",)
    manifest = {"deno.json": "{}\n"}  # noqa: RUF012
    code_file, test_file = "calc.js", "test/{}_test.js"
    code_text = "export const add = (a, b) => EXPRESSION\n"
    head = "import * as calc from '../calc.js'\nimport assert from 'node:assert'\n"
    case = "Deno.testMARK('NAME', () => assert.equal(calc.add(LEFT, RIGHT), SUM))\n"
    marks = {"skip": ".ignore"}  # noqa: RUF012
    test_id = "test/{file}_test.js > {name}"
    filter_option = "--filter zero"
    early_exit = "Deno.exit(0)\n"


class Playwright(Jest):
    """Its tests need no browser. NODE_PATH must lead to its package."""

    programs = ("npm", "playwright-core")
    script = "playwright test -x"
    manifest = package(script) | {"playwright.config.js": "module.exports = { testDir: 'test' }\n"}
    head = Jest.head + "const { test, expect } = require('@playwright/test')\n"
    marks = {"skip": ".skip", "xfail": ".fail"}  # noqa: RUF012
    filter_option = "-- -g zero"


class CTest(Language):
    """Its code is a shell script, so that nothing needs compiling."""

    command = "cmake -B target >/dev/null && ctest --test-dir target --stop-on-failure"
    programs = ("ctest",)
    manifest = {  # noqa: RUF012
        "CMakeLists.txt": "cmake_minimum_required(VERSION 3.21)\nproject(calc NONE)\n"
        "enable_testing()\nfile(GLOB files tests/*.cmake)\n"
        "foreach(file ${files})\n  include(${file})\nendforeach()\n"
    }
    code_file, test_file = "calc.sh", "tests/{}.cmake"
    code_text = "a=$1 b=$2\necho $((EXPRESSION))\n"
    case = (
        'add_test(FILE.NAME sh -xc "test $(sh ../calc.sh LEFT RIGHT) = SUM")\n'
        "set_tests_properties(FILE.NAME PROPERTIES MARK LABELS all)\n"
    )
    marks = {"skip": "DISABLED 1", "xfail": "WILL_FAIL 1"}  # noqa: RUF012
    test_id = "{file}.{name}"
    filter_option = "-R zero"
    early_exit = "exit 0\n"


class Bats(CTest):
    command, programs = "bats --timing tests", ("bats",)
    manifest = {}  # noqa: RUF012
    test_file = "tests/{}.bats"
    case = '@test "FILE.NAME" {\n  MARK\n  [ "$(sh calc.sh LEFT RIGHT)" = SUM ]\n}\n'
    marks = {"skip": "skip later"}  # noqa: RUF012
    filter_option = "-f zero"


LANGUAGES = {
    "pytest": Pytest(),
    "unittest": Unittest(),
    "jest": Jest(),
    "vitest": Vitest(),
    "node": NodeTest(),
    "mocha": Mocha(),
    "go": Go(),
    "cargo": Cargo(),
    "junit": JUnitReport(),
    "nextest": Nextest(),
    "bun": Bun(),
    "deno": Deno(),
    "playwright": Playwright(),
    "ctest": CTest(),
    "bats": Bats(),
}
TABLE_RUNNERS = ("nextest", "bun", "deno", "playwright", "ctest", "bats")
