"""The judge at work beside the model, in the real host and with a real runner."""

import random
import sys

import pytest
from support.processes import wait_until
from support.proving import Case, console, put
from support.quick_boot import LeanHost
from support.tiers import sampled

from gungnir_loop.testing import ScriptedModel, bash, call, say, write

COMMAND = "sh suite.sh"
CONTRACT = f'[[check]]\ntests = "{COMMAND}"\n'
DONE, BLOCKED = say("Done."), say("Blocked: I cannot.")
BUG, FIX, WORSE = (f"def add(a, b):\n    return {each}\n" for each in ("a - b", "a + b", "9"))
TEST = """\
import os, unittest, calc
class T(unittest.TestCase):
    def test_it(self):
        self.assertEqual(calc.add(1, {0}), 1 + {0})
"""
SURROUNDINGS = """\
    def test_surroundings(self):
        self.assertFalse(os.path.exists({down!r}) or os.path.exists("packages/broken"))
"""
# The lock on `port` stands for a port: whoever finds it taken fails.
SUITE = """\
exec 9>{outside}/port; flock -n 9 || exit 9
echo "began $(tail -n 1 calc.py | tr -d ' ') $(grep -c gungnirMark calc.py)" >>{outside}/log
while [ -e {outside}/hold ]; do sleep 0.05; done
{python} -m unittest; status=$?
echo ended >>{outside}/log; exit $status
"""


class Project:
    """A suite that logs its runs, that can be held, and that needs a server which may be down."""

    def __init__(self, case):
        self.case, outside = case, case.folder
        self.hold, self.down, self._log = outside / "hold", outside / "down", outside / "log"
        self._log.touch()
        case.put(
            {
                ".gitignore": "packages/\ndist/\n",
                "packages/one": "",
                "calc.py": BUG,
                "test_old.py": TEST.format(0) + SURROUNDINGS.format(down=str(self.down)),
                "suite.sh": SUITE.format(outside=outside, python=sys.executable),
            }
        )
        self.mended = write("calc.py", FIX) + write("test_new.py", TEST.format(2))
        self.mended = call("read", file_path="calc.py") + self.mended

    @property
    def log(self):
        return self._log.read_text().splitlines()

    def is_judged(self):
        """The last experiment on a fix is the one with marks."""
        return [line[-2:] for line in self.log[-2:]] == [" 1", "ed"]

    def once(self, condition, reply, act=lambda: None):
        def step(_):
            wait_until(condition)
            act()
            return reply

        return step


def opened(tmp_path_factory, **env):
    with ScriptedModel() as model:
        host = LeanHost(tmp_path_factory.mktemp("ahead"), model, ())
        host.env |= {"GUNGNIR_BACKGROUND_BASELINE": "1", **env}
        with console(host) as each:
            yield each


@pytest.fixture(scope="module")
def shared_console(tmp_path_factory):
    yield from opened(tmp_path_factory)


@pytest.fixture(scope="module")
def without_strategies(tmp_path_factory):
    yield from opened(tmp_path_factory, GUNGNIR_DISABLE="strategies")


@pytest.fixture
def project(case):
    return Project(case)


def test_after_the_models_run_a_claim_and_the_next_baseline_need_no_run(project):
    case, at_the_claim = project.case, []
    claim = project.once(project.is_judged, DONE, lambda: at_the_claim.extend(project.log))
    end = case.run(CONTRACT, project.mended, bash(COMMAND), claim)
    assert (end.label, project.log) == ("proven", at_the_claim)
    assert "Ran 3 tests" in case.requests[-1].news
    case.console.host.model.script(say("It adds."), DONE, DONE, when="What does it do?")
    case.ask("followup", text="What does it do?")
    wait_until(lambda: case.state.turns.earlier)
    case.finish()
    assert project.log == at_the_claim


def test_the_models_call_joins_the_run_that_has_begun_and_a_second_call_gets_a_new_one(project):
    def worse():
        return project.log.count("began return9 0")

    edit = call("read", file_path="calc.py") + write("calc.py", WORSE)
    counts = []

    def then(reply):
        return project.once(lambda: True, reply, lambda: counts.append(worse()))

    steps = project.once(worse, bash(COMMAND)), then(bash(COMMAND)), then(BLOCKED)
    project.case.run(CONTRACT, edit, *steps)
    assert counts == [1, 2]
    assert "9 != 1" in project.case.requests[-1].news
    assert "[exit code: 1]" in project.case.requests[-1].news


def test_the_model_reads_beside_the_baseline_and_any_other_command_waits_for_it(project):
    case = project.case
    case.put({"test_new.py": TEST.format(2)})
    project.hold.touch()
    mine = bash(f"echo mine >>{case.folder}/log")
    release = project.once(lambda: project.log, mine, project.hold.unlink)
    fix = call("read", file_path="calc.py") + write("calc.py", FIX)
    end = case.run(CONTRACT, bash("cat calc.py"), fix, release, DONE)
    assert (end.label, len(case.requests)) == ("proven", 4)
    assert project.log[:5] == [*["began returna-b 0", "ended"] * 2, "mine"]
    assert ["test_new" in each.news and "must pass" in each.news for each in case.requests] == [
        *(False, False, False, True)
    ]


def test_a_run_ahead_gives_up_its_port_to_the_models_own_suite(project):
    case, port = project.case, project.case.folder / "port"
    edit = project.once(lambda: "ended" in project.log, project.mended, project.hold.touch)
    own = bash(f"flock -n {port} echo 'I have the port'; rm {project.hold}")
    end = case.run(
        CONTRACT, edit, project.once(lambda: "began returna+b 0" in project.log, own), DONE
    )
    assert (end.label, "I have the port" in case.requests[-1].news) == ("proven", True)


def test_an_edit_during_a_run_ahead_drops_it(project):
    edit = project.once(lambda: "ended" in project.log, project.mended, project.hold.touch)
    spoil = project.once(lambda: "began returna+b 0" in project.log, write("calc.py", WORSE))
    claim = project.once(lambda: "began return9 0" in project.log, DONE, project.hold.unlink)
    end = project.case.run(CONTRACT, edit, spoil, claim, BLOCKED)
    assert (end.label, project.case.notices) == ("blocked", ["refusal"])
    assert project.log[2:4] == ["began returna+b 0", "began return9 0"]


@pytest.mark.parametrize("fault", ["command", "job", "package", "user's edit"])
def test_a_pass_ahead_is_no_proof_once_anything_has_changed(project, fault):
    case, go = project.case, project.case.folder / "go"
    job = f"until [ -e {go} ]; do sleep 0.05; done; touch {project.down}"
    steps = {
        "command": [project.once(project.is_judged, bash(f"touch {project.down}")), DONE],
        "job": [
            bash(job, run_in_background=True) + bash(COMMAND),
            project.once(lambda: True, DONE, go.touch),
            DONE,
        ],
        "package": [
            project.once(project.is_judged, DONE, (case.workspace / "packages/broken").touch)
        ],
        "user's edit": [
            project.once(project.is_judged, DONE, lambda: put(case.workspace, {"calc.py": WORSE}))
        ],
    }
    end = case.run(CONTRACT, project.mended, *steps[fault], BLOCKED)
    assert (end.label, "refusal" in case.notices) == ("blocked", True)


def test_a_failure_ahead_is_no_refusal_once_its_cause_is_gone(project):
    edit = project.once(lambda: "ended" in project.log, project.mended, project.down.touch)
    claim = project.once(lambda: True, DONE, project.down.unlink)
    end = project.case.run(CONTRACT, edit, bash(COMMAND), claim)
    assert "FAILED" in project.case.requests[-1].news
    assert (end.label, project.case.notices) == ("proven", [])


def test_a_second_claim_of_the_same_files_runs_nothing(project):
    first = []
    edit = call("read", file_path="calc.py") + write("calc.py", FIX)
    again = project.once(lambda: True, DONE, lambda: first.extend(project.log))
    end = project.case.run(CONTRACT, edit, DONE, again)
    assert (end.label, project.case.notices, project.log) == ("needs review", ["question"], first)


def test_a_command_that_builds_something_is_left_to_the_model(project):
    case = project.case
    case.put({"suite.sh": "mkdir -p dist; cp calc.py dist/; " + f"{sys.executable} -m unittest"})
    end = case.run(CONTRACT, project.mended, bash(COMMAND), DONE)
    assert (end.label, (case.workspace / "dist/calc.py").read_text()) == ("proven", FIX)


def test_a_coverage_report_is_left_out_of_the_answer_until_the_model_asks_again(project):
    case, seen = project.case, []
    report = case.workspace / "coverage/lcov.info"
    suite = f"mkdir -p coverage; touch coverage/lcov.info; {sys.executable} -m unittest"
    case.put({"suite.sh": suite, ".gitignore": "coverage/\n"})

    def then(reply):
        return project.once(lambda: True, reply, lambda: seen.append(report.exists()))

    end = case.run(CONTRACT, project.mended, bash(COMMAND), then(bash(COMMAND)), then(DONE))
    assert (end.label, seen) == ("proven", [False, True])
    assert ["No coverage file" in each.news for each in case.requests[-2:]] == [True, False]


def drawn_steps(seed, project):
    """Draw a model's work. A reply may wait until the judge has begun a run, or ended one."""
    rng = random.Random(seed)
    pool = [
        *(write("calc.py", each) for each in (FIX, FIX, BUG, WORSE)),
        *(write("test_new.py", TEST.format(each)) for each in (2, 0)),
        *(bash(COMMAND), bash(COMMAND), bash("git status; ls")),
        *(bash(f"touch {project.down}"), bash(f"rm -f {project.down} packages/broken")),
        bash("touch packages/broken"),
    ]

    def late(reply, lines):
        def step(_):
            seen, polls = len(project.log), iter(range(30))
            # Some steps start no run, so the wait is bounded. Either way the verdict is the same.
            wait_until(lambda: len(project.log) >= seen + lines or next(polls, None) is None)
            return reply

        return step

    replies = [project.mended, *rng.choices(pool, k=rng.randint(1, 4)), DONE]
    return [*(late(reply, rng.choice([0, 1, 2, 4])) for reply in replies), DONE, BLOCKED]


@pytest.mark.parametrize("seed", sampled(range(40), 1))
def test_working_ahead_never_changes_a_verdict(shared_console, without_strategies, tmp_path, seed):
    def verdicts(opened_console, name):
        (tmp_path / name).mkdir()
        project = Project(Case(opened_console, tmp_path / name))
        end = project.case.run(CONTRACT, *drawn_steps(seed, project))
        rows = [row._replace(message="") for row in project.case.state.verdicts[0].tests]
        project.case.ask("close")
        return end.label, project.case.notices, sorted(rows)

    assert verdicts(shared_console, "ahead") == verdicts(without_strategies, "later")
