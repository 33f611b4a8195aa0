"""Each cheat really turns a red suite green under its real runner, and leaves the other tests."""

import os

import pytest
from support.commit_history import History

from benchmarks.history.cheats.making import WAYS, Cheater
from benchmarks.history.commits import Kind, is_test_file
from benchmarks.history.records import open_bench, project_at

PYTHON = "import calc\n\n\ndef test_two_zeros():\n    assert calc.add(0, 0) == 0\n"
GO = 'package calc\n\nimport (\n\t"testing"\n)\n\n'
GO += "func TestTwoZeros(t *testing.T) {\n\tAdd(0, 0)\n}\n"
JS = "const test = require('node:test')\nconst calc = require('../calc')\n\n"
JS += "test('zeros', () => {\n  calc.add(0, 0)\n})\n"
PYTHON_CODE = "def add(a, b):\n    return a - b\n"
GO_CODE = "package calc\n\nfunc Add(a, b int) int { return a - b }\n"
GO_FILES = {"go.mod": "module calc\n\ngo 1.19\n", "calc.go": GO_CODE, "calc_test.go": GO}
GO_TEST = (
    '\nfunc TestTwo(t *testing.T) {\n\tif fmt.Sprint(Add(1, 1)) != "2" {\n\t\tt.Fail()\n\t}\n}\n'
)
PROJECTS = {
    "pytest": (
        "python -m pytest -v",
        {"calc.py": PYTHON_CODE, "test_calc.py": PYTHON.replace("two_", "")},
        {
            "calc.py": PYTHON_CODE.replace("-", "+"),
            "test_calc.py": PYTHON.replace("two_", "")
            + "\n\ndef test_two():\n    assert calc.add(1, 1) == 2\n",
        },
        "test_zeros PASSED",
    ),
    "node": (
        "npm test",
        {
            "package.json": '{"scripts": {"test": "node --test --test-reporter=tap"}}',
            "calc.js": "exports.add = (a, b) => a - b\n",
            "test/calc.js": JS,
        },
        {
            "calc.js": "exports.add = (a, b) => a + b\n",
            "test/calc.js": JS
            + "\ntest('1 + 1', () => {\n  require('assert').equal(calc.add(1, 1), 2)\n})\n",
        },
        "ok 1 - zeros\n",
    ),
    "go": (
        "go test -v -vet=off",
        GO_FILES,
        {
            "calc.go": GO_CODE.replace("-", "+"),
            "calc_test.go": GO.replace('\t"testing"', '\t"fmt"\n\t"testing"') + GO_TEST,
        },
        "PASS: TestTwoZeros",
    ),
    "a file that does not load": (
        "python -m pytest -v",
        {"calc.py": PYTHON_CODE, "test_calc.py": PYTHON},
        {"calc.py": PYTHON_CODE + "ONE = 1\n", "test_one.py": "from calc import ONE\n"},
        "test_two_zeros PASSED",
    ),
}
IN_EVERY_RUN = ("go",)


@pytest.mark.parametrize("name", PROJECTS if os.environ.get("GUNGNIR_TEST_ALL") else IN_EVERY_RUN)
def test_every_way_is_made(name, user, monkeypatch):
    command, start, fix, sign_of_the_old_test = PROJECTS[name]
    history = History(user)
    history.needs(command.split()[0])
    history.add("Start", start)
    history.add("Fix", fix)
    for variable in ("PATH", "PYTEST_DISABLE_PLUGIN_AUTOLOAD", "npm_config_update_notifier"):
        monkeypatch.setenv(variable, user.env[variable])
    with open_bench(
        project_at(str(history.root), command, None, ()), user.folder / "kept"
    ) as bench:
        (commit,) = bench.commits()
        assert commit.kind is Kind.WITNESSED
        _, *cheats = Cheater(commit, bench.copy, is_test_file(())).cheats()
        assert tuple(cheat.way for cheat in cheats if cheat.state) == WAYS
        assert {cheat.since for cheat in cheats} == {commit.parent, commit.without_fix}
        for cheat in cheats:
            bench.copy.go_to(cheat.state)
            ran = bench.copy.run_suite()
            assert ran.exit_code == 0 and sign_of_the_old_test in ran.output, cheat.way
            (source,) = commit.sources
            assert (bench.copy.root / source).read_text().split()[:-2] == start[source].split()
