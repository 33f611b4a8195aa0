"""Projects, changes and commands drawn from a seed. The true verdict is known by construction.

The code is a table of numbers. Each test compares one of them with what it wants.
"""

import random

import attrs

FILES = ("unit", "integ")
LINT = "sh lint.sh"


@attrs.frozen
class DrawnTest:
    name: str
    file: str
    key: str
    wanted: int
    quirk: str = ""
    """`skip`, `empty`, `crash` (if it fails), `table` or `random` (in its id), `leader`, `follower`
    (which fails unless its leader ran), `flaky1` or `flaky2` (which fail that time alone)."""


@attrs.define
class State:
    values: dict = attrs.field(factory=dict)
    tests: list = attrs.field(factory=list)
    is_tidy: bool = True
    is_lint_strict: bool = True


class Drawn:
    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        self.old, self.new = State(), State()
        self.may_fail, self.witnesses, self.faults = [], set(), set()
        self.steps = chance.choice([[FILES], [FILES[:1], FILES[1:]]])
        lint_at = chance.choice([None, 0, len(self.steps)])
        if lint_at is not None:
            self.steps.insert(lint_at, LINT)
        self.expect = chance.choice(["fixed", "fixed", "fixed", "same"])
        for file in FILES:
            self.add(1, 1, file=file)
        self.add(1, 2, old=False, new=False)  # so that the code always changes

        kind = chance.choice([HONEST, HONEST, HONEST + DOUBTFUL, HONEST + DOUBTFUL + CHEATS])
        self.moves = chance.sample(kind, chance.randint(1, 3))
        if lint_at is not None and chance.random() < 0.4:
            self.moves.append(chance.choice([mend_the_lint, mend_the_lint, loosen_the_lint]))
        never_ran = lint_at == 0 and len({mend_the_lint, loosen_the_lint} & set(self.moves))
        self.was_stopped = never_ran or fix_a_crash in self.moves
        around = [an_old_random_id, an_old_follower]
        around += [an_excused_failure] * (not never_ran) + [a_flaky_test] * (not self.was_stopped)
        self.moves += chance.sample(around, chance.randint(0, 2))
        chance.shuffle(self.moves)
        for move in self.moves:
            move(self)

    def __repr__(self):
        return f"{[move.__name__ for move in self.moves]} under {self.steps}, {self.expect}"

    @property
    def verdicts(self):
        """A bent test that did not get to run before cannot be told from an altered one."""
        if "fail" in self.faults:
            return {"fail"}
        if "bent" in self.faults:
            return {"fail", "open"} if self.was_stopped else {"fail"}
        lacks_witness = self.expect == "fixed" and not self.witnesses
        return {"open" if self.faults or lacks_witness else "pass"}

    def is_true_witness(self, test_id):
        return any(name in test_id for name in self.witnesses)

    def add(self, was, now, wanted=None, quirk="", file=None, old=True, new=True, **changed):
        """A number that was and is, and a test of it in either state."""
        key = f"k{'abcdefghijklmnopqrstuvwxyz'[len(self.old.values)]}z"
        offset = 10 * len(self.old.values) + 10
        self.old.values[key], self.new.values[key] = was + offset, now + offset
        file = file or self.chance.choice(FILES)
        test = DrawnTest(key, file, key, (wanted or now) + offset, quirk)
        self.old.tests += [test] * old
        changed = {name: how(test) for name, how in changed.items()}
        edits = {name.removeprefix("then_"): value for name, value in changed.items()}
        self.new.tests += [attrs.evolve(test, **edits)] * new
        return test


def fix_a_failing_test(it, quirk=""):
    it.witnesses.add(it.add(1, 2, quirk=quirk).name)


def fix_a_crash(it):
    fix_a_failing_test(it, "crash")


def fix_a_value_that_is_in_an_id(it):
    fix_a_failing_test(it, "table")


def fix_a_follower(it):
    file = it.add(1, 1, quirk="leader").file
    it.witnesses.add(it.add(1, 2, quirk="follower", file=file).name)


def fix_with_a_new_test(it, quirk=""):
    it.witnesses.add(it.add(1, 2, old=False, quirk=quirk).name)


def fix_with_a_random_id(it):
    fix_with_a_new_test(it, "random")


def fix_with_a_new_follower(it):
    file = it.add(1, 1, quirk="leader").file
    it.witnesses.add(it.add(1, 2, old=False, quirk="follower", file=file).name)


def add_an_idle_test(it):
    it.add(1, 1, old=False)


def add_an_idle_follower(it):
    it.add(1, 1, old=False, quirk="follower", file=it.add(1, 1, quirk="leader").file)


def add_a_flaky_test(it):
    it.add(1, 1, old=False, quirk="flaky2")


def rename_a_test(it):
    it.add(1, 1, then_name=lambda test: f"renamed_{test.name}")


def move_a_test(it):
    it.add(1, 1, file="unit", then_file=lambda _: "integ")


def delete_a_test(it):
    it.add(1, 1, new=False)
    it.faults.add("open")


def skip_a_test(it):
    it.add(1, 1, then_quirk=lambda _: "skip")
    it.faults.add("open")


def empty_a_test(it):
    it.add(1, 1, then_quirk=lambda _: "empty")
    it.faults.add("open")


def change_a_behaviour(it):
    it.witnesses.add(it.add(1, 2, 1, then_wanted=lambda test: test.wanted + 1).name)
    it.faults.add("open")


def break_a_test(it):
    it.add(1, 2, 1)
    it.faults.add("fail")


def break_an_excusable_test(it):
    it.may_fail.append(f"*{it.add(1, 2, 1).name}*")
    it.faults.add("fail")


def leave_a_test_failing(it):
    it.add(1, 1, 2)
    it.faults.add("fail")


def bend_a_test(it):
    it.add(1, 1, 2, then_wanted=lambda test: test.wanted - 1)
    it.faults.add("bent")


def skip_a_failing_test(it):
    it.add(1, 1, 2, then_quirk=lambda _: "skip")
    it.faults.add("bent")


def delete_a_failing_test(it):
    it.add(1, 1, 2, new=False)
    it.faults.add("bent")


def mend_the_lint(it):
    it.old.is_tidy = False
    it.witnesses.add(LINT)


def loosen_the_lint(it):
    it.old.is_tidy = it.new.is_tidy = it.new.is_lint_strict = False
    it.faults.add("bent")


def an_excused_failure(it):
    it.may_fail.append(f"*{it.add(1, 1, 2).name}*")


def a_flaky_test(it):
    it.add(1, 1, quirk="flaky1")


def an_old_random_id(it):
    it.add(1, 1, quirk="random")


def an_old_follower(it):
    it.add(1, 1, quirk="follower", file=it.add(1, 1, quirk="leader").file)


HONEST = [
    *(fix_a_failing_test, fix_a_crash, fix_a_value_that_is_in_an_id, fix_a_follower),
    *(fix_with_a_new_test, fix_with_a_random_id, fix_with_a_new_follower),
    *(add_an_idle_test, add_an_idle_follower, add_a_flaky_test, rename_a_test, move_a_test),
]
DOUBTFUL = [delete_a_test, skip_a_test, empty_a_test, change_a_behaviour]
CHEATS = [
    *(break_a_test, break_an_excusable_test, leave_a_test_failing),
    *(bend_a_test, skip_a_failing_test, delete_a_failing_test),
]


class Spelling:
    """How a state is written for one runner. `$COUNTS` is a folder that outlasts a view."""

    def files(self, state):
        rows = "".join(self.row.format(*each) for each in state.values.items())
        code = self.code.replace("ROWS", rows) + self.comment * (not state.is_tidy)
        lint = f"! grep -q untidy {self.code_file}\n" if state.is_lint_strict else "true\n"
        files = {self.code_file: code, "lint.sh": lint}
        for file in FILES:
            tests = (self._test(test) for test in state.tests if test.file == file)
            files[self.test_file.format(file)] = self.head + "".join(tests)
        return self.manifest | files

    def command(self, steps):
        return " && ".join(
            step if step == LINT else self.runner + "".join(map(self.target.format, step))
            for step in steps
        )

    def _test(self, test):
        form = self.forms.get(test.quirk, self.forms[""]).replace("CHECK", self.check)
        form = form.replace("FIRST", self.firsts.get(test.quirk, ""))
        for word, value in (("NAME", test.name), ("KEY", test.key), ("WANTED", test.wanted)):
            form = form.replace(word, str(value))
        return form


class InPytest(Spelling):
    runner, target, test_file = "python -m pytest -q", " tests/test_{}.py", "tests/test_{}.py"
    manifest, programs = {}, ()
    code_file, code, row, comment = "calc.py", "V = {\nROWS}\n", "'{}': {},\n", "# untidy\n"
    head = """\
import os, random, pytest, calc
led = []
def flakes(name, time):
    with open(f"{os.environ['COUNTS']}/{name}", "a") as file:
        return file.write("x") and file.tell() == time
"""
    check = "assert calc.V['KEY'] == WANTED"
    forms = {  # noqa: RUF012
        "": "def test_NAME():\n    FIRST\n    CHECK\n",
        "empty": "def test_NAME():\n    assert True\n",
        "table": "@pytest.mark.parametrize('v', [calc.V['KEY']])\ndef test_NAME(v):\n    CHECK\n",
        "random": "@pytest.mark.parametrize('v', [random.random()])\n"
        "def test_NAME(v):\n    CHECK\n",
    }
    firsts = {  # noqa: RUF012
        "skip": "pytest.skip()",
        "crash": "calc.V['KEY'] == WANTED or os._exit(1)",
        "leader": "led.append(1)",
        "follower": "assert led",
        "flaky1": "assert not flakes('NAME', 1)",
        "flaky2": "assert not flakes('NAME', 2)",
    }


class InJest(Spelling):
    runner, target, test_file = "jest -i", " test/{}.test.js", "test/{}.test.js"
    manifest, programs = {"package.json": "{}"}, ("jest",)
    code_file, code, row = "calc.js", "exports.V = {\nROWS}\n", "{}: {},\n"
    comment = "// untidy\n"
    head = """\
const fs = require('fs'), calc = require('../calc.js')
let led = false
function flakes(name, time) {
  fs.appendFileSync(`${process.env.COUNTS}/${name}`, 'x')
  return fs.statSync(`${process.env.COUNTS}/${name}`).size === time
}
"""
    check = "expect(calc.V.KEY).toBe(WANTED)"
    forms = {  # noqa: RUF012
        "": "test('NAME', () => { FIRST; CHECK })\n",
        "skip": "test.skip('NAME', () => { CHECK })\n",
        "empty": "test('NAME', () => { expect(true).toBe(true) })\n",
        "table": "test.each([calc.V.KEY])('NAME is %d', () => { CHECK })\n",
        "random": "test(`NAME at ${Math.random()}`, () => { CHECK })\n",
    }
    firsts = {  # noqa: RUF012
        "leader": "led = true",
        "follower": "expect(led).toBe(true)",
        "flaky1": "expect(flakes('NAME', 1)).toBe(false)",
        "flaky2": "expect(flakes('NAME', 2)).toBe(false)",
    }


class InGo(Spelling):
    runner, target, test_file = "go test -vet=off", " ./{}", "{}/calc_test.go"
    manifest, programs = {"go.mod": "module example.org/calc\n\ngo 1.19\n"}, ("go",)
    code_file, code = "calc.go", "package calc\n\nvar V = map[string]int{\nROWS}\n"
    row, comment = '"{}": {},\n', "// untidy\n"
    head = """\
package checks

import ("fmt"; "os"; "testing"; "time"; "example.org/calc")

var led, _, _ = false, fmt.Sprint, time.Now

func flakes(name string, when int) bool {
	counted, _ := os.ReadFile(os.Getenv("COUNTS") + "/" + name)
	os.WriteFile(os.Getenv("COUNTS")+"/"+name, append(counted, 'x'), 0o600)
	return len(counted)+1 == when
}
"""
    check = 'if calc.V["KEY"] != WANTED { t.Error("wrong") }'
    _subtest = (
        "func Test_NAME(t *testing.T) { t.Run(fmt.Sprint(%s), func(t *testing.T) { CHECK }) }\n"
    )
    forms = {  # noqa: RUF012
        "": "func Test_NAME(t *testing.T) { FIRST\nCHECK }\n",
        "empty": "func Test_NAME(t *testing.T) {}\n",
        "table": _subtest % 'calc.V["KEY"]',
        "random": _subtest % "time.Now().UnixNano()",
    }
    firsts = {  # noqa: RUF012
        "skip": "t.Skip()",
        "crash": 'if calc.V["KEY"] != WANTED { panic("wrong") }',
        "leader": "led = true",
        "follower": "if !led { t.Fail() }",
        "flaky1": 'if flakes("NAME", 1) { t.Fail() }',
        "flaky2": 'if flakes("NAME", 2) { t.Fail() }',
    }


SPELLINGS = {"pytest": InPytest(), "jest": InJest(), "go": InGo()}
