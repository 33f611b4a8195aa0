"""A test that passes by chance is seldom a witness. One that cannot be repeated still may be."""

import attrs
import pytest
from support.projects import LANGUAGES
from support.tiers import sampled

from gungnir_loop.judge.check_files import Mixture
from gungnir_loop.judge.proof import planner
from gungnir_loop.judge.proof.baseline import Baseline
from gungnir_loop.judge.proof.evidence import SortedChanges
from gungnir_loop.judge.proof.terms import Terms
from gungnir_loop.runners import REPEATS
from gungnir_loop.suites.suite_run import SuiteRun


class OutOfTosses(Exception):
    """Its argument is the chance that the next run passes."""


def is_confirmed(tosses, is_old, selects, repeats):
    """Judge a change beside one test, whose results are these in turn."""
    left = list(tosses)

    def run(only=None, repeated=()):
        times = REPEATS if repeats and repeated else 1
        if not left:
            raise OutOfTosses(0.5**times)
        passes = left.pop(0)
        outcomes = {"kept": "pass", "t": "pass" if passes else "fail", "": "pass"}
        return SuiteRun(outcomes, is_selected=selects and bool(only), is_repeated=times > 1)

    def follow(plan):
        try:
            experiment = next(plan)
            while True:
                experiment = plan.send(run(experiment.only, experiment.repeated))
        except StopIteration as end:
            return end.value

    baseline = Baseline.of(SuiteRun({"kept": "pass", "": "pass"}))
    if is_old:
        baseline = attrs.evolve(follow(planner.first_runs(Mixture())), after_the_work=True)
    changes = SortedChanges(code=["a.py"], tests=[] if is_old else ["t.py"])
    judging = planner.Planner.of(Terms(command="t"), baseline, baseline.run(), run(), changes)
    return bool(follow(judging.plan()).confirmed)


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize(("selects", "repeats"), [(False, False), (True, False), (True, True)])
def test_one_that_fails_half_the_time_is_a_witness_at_most_once_in_100(is_old, selects, repeats):
    def chance(tosses):
        try:
            return float(is_confirmed(tosses, is_old, selects, repeats))
        except OutOfTosses as next_run:
            (passing,) = next_run.args
        return passing * chance([*tosses, True]) + (1 - passing) * chance([*tosses, False])

    assert 0 < chance([]) <= 0.01


ZERO, SUM = ("zero", 1, 0, 1), ("sum", 1, 2, 3)
COUNTING = {
    "python": "n = []\ndef add(a, b):\n    n.append(a)\n    return a + b * (len(n) < 4)\n",
    "vitest": "let n = 0\nexports.add = (a, b) => a + b * (++n < 4)\n",
    "go": "package calc\nvar n int\nfunc Add(a, b int) int { n++; return a + b - b*(n/4) }\n",
}


@pytest.mark.parametrize(
    "runner", sampled(["pytest", "unittest", "go", "vitest"], "unittest", "vitest")
)
@pytest.mark.parametrize("leaves_state", sampled([False, True], False))
def test_a_witness_is_repeated_in_one_process_if_it_can_be(project, runner, leaves_state):
    language, events = LANGUAGES[runner], []
    project.needs(*language.programs)
    project.commit(language.manifest | language.code("a - b") | language.tests(ZERO, SUM))
    counting = {language.code_file: COUNTING.get(runner, COUNTING["python"])}
    project.change(counting if leaves_state else language.code("a + b"))
    verdict = project.check(language.command, on_event=events.append)
    again = [each for each in events if "again on the new" in each.get("experiment", "")]
    assert (verdict.status, len(again)) == ("pass", 9 if leaves_state else 1), verdict.summary
    assert leaves_state or not any("witnesses run" in each.get("experiment", "") for each in events)


@pytest.mark.parametrize(
    ("first_step", "assertion", "runs"),
    [
        pytest.param("! grep -q gungnirMark calc.py", "True", 2, id="a linter"),
        pytest.param("true", "len(open('calc.py').read()) < 50", 9, id="the witness"),
    ],
)
def test_work_is_proven_if_the_marks_are_rejected_by(project, first_step, assertion, runs):
    language, events = LANGUAGES["unittest"], []
    ((path, text),) = language.tests(ZERO, SUM).items()
    project.commit(language.code("a - b") | {path: f"{text}        assert {assertion}\n"})
    project.change(language.code("a + b"))
    verdict = project.check(f"{first_step} && {language.command}", on_event=events.append)
    again = [each for each in events if "again on the new" in each.get("experiment", "")]
    assert (verdict.status, len(again)) == ("pass", runs), verdict.summary
