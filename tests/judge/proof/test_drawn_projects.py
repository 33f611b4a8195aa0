"""Drawn projects, against the planner and the rules alone and through real runners."""

import json
import re
from collections import Counter
from pathlib import Path

import attrs
import pytest
from support.drawn_projects import LINT, SPELLINGS, Drawn, State, change_a_behaviour

from gungnir_loop.checks import CommandResult
from gungnir_loop.judge.check_files import Mixture
from gungnir_loop.judge.proof import planner, rules
from gungnir_loop.judge.proof.baseline import Baseline
from gungnir_loop.judge.proof.classifier import sources_in
from gungnir_loop.judge.proof.evidence import SortedChanges
from gungnir_loop.judge.proof.experiment import Experiment, without_guesses
from gungnir_loop.judge.proof.reach import affected_tests
from gungnir_loop.judge.proof.terms import Terms
from gungnir_loop.judge.proof.wording import Wording
from gungnir_loop.runners import Case
from gungnir_loop.suites.aggregation import Report, aggregate
from gungnir_loop.suites.execution import Ran
from gungnir_loop.suites.frameworks.python import Pytest

PY = SPELLINGS["pytest"]


class Simulation:
    """Stands in for the laboratory, and behaves as pytest does under our plugin."""

    def __init__(self, drawn, selects=True):
        self.drawn, self.selects = drawn, selects
        self.terms = Terms(
            command=PY.command(drawn.steps), may_fail=drawn.may_fail, expect=drawn.expect
        )
        self.times, self.whole_runs = Counter(), 0

    def judge(self, after_the_work):
        old, new = PY.files(self.drawn.old), PY.files(self.drawn.new)
        changed = [path for path in old if old[path] != new[path]]
        baseline = self.follow(planner.first_runs(Mixture(old=changed)))
        baseline = attrs.evolve(baseline, after_the_work=after_the_work)
        baseline = Baseline.among(json.loads(json.dumps(baseline.to_settings())))
        forgive = planner.forgiven_on_the_work(self.terms, baseline)
        before, after = baseline.run(), self.run(Experiment(title="", forgive=forgive))
        texts = {path: (old[path], new[path]) for path in changed if path.startswith("tests/")}
        olds, news = (sources_in({path: side[path] for path in texts}) for side in (old, new))
        changes = SortedChanges(
            tests=list(texts),
            code=[path for path in changed if path not in texts],
            settings={"lint.sh"}.intersection(changed),
            reach=affected_tests(texts, [], before, after, (olds, news)),
            old_sources=olds,
            new_sources=news,
        )
        evidence = self.follow(
            planner.Planner.of(self.terms, baseline, before, after, changes).plan()
        )
        findings = rules.judge(evidence, self.terms)
        return Wording(self.terms, evidence, findings, Ran(after, CommandResult(0))).result()

    def follow(self, plan):
        try:
            experiment = next(plan)
            while True:
                experiment = plan.send(self.run(experiment))
        except StopIteration as end:
            return end.value

    def run(self, experiment):
        def state_of(path) -> State:
            return self.drawn.old if path in experiment.files.old else self.drawn.new

        only = experiment.only if self.selects else None
        self.whole_runs += only is None
        wanted = only and {test.partition("[")[0] for test in only}
        code, reports, status = state_of("calc.py"), [], 0
        for step in self.drawn.steps:
            if status:
                break
            if step == LINT:
                status = int(state_of("lint.sh").is_lint_strict and not code.is_tidy)
                continue
            paths = {file: PY.test_file.format(file) for file in step}
            tests = {
                f"{path}::test_{test.name}": test
                for file, path in paths.items()
                for test in state_of(path).tests
                if test.file == file and (not wanted or f"{path}::test_{test.name}" in wanted)
            }
            cases, status = self._start(tests, code.values, bool(experiment.forgive))
            reports.append(Report(Pytest(), [Case("", "selected")] * bool(wanted) + cases))
        run = aggregate(reports, CommandResult(status), Path("/"), False, experiment.forgive)
        return without_guesses(run, self.terms)

    def _start(self, tests, values, goes_on):
        cases, led = [], set()
        for name, test in tests.items():
            self.times[test.name] += 1
            parameter = {"table": values[test.key], "random": self.times.total()}.get(test.quirk)
            led |= {test.file} if test.quirk == "leader" else set()
            fails = (
                (values[test.key] != test.wanted and test.quirk != "empty")
                or (test.quirk == "follower" and test.file not in led)
                or test.quirk == f"flaky{self.times[test.name]}"
            )
            outcome = "skip" if test.quirk == "skip" else "fail" if fails else "pass"
            test_id = f"{name}[{parameter}]" if parameter else name
            cases.append(Case(test_id, outcome, name.partition("::")[0]))
            if fails and test.quirk == "crash":
                return cases, 1
        has_failed = any(case.outcome == "fail" for case in cases)
        notes = [Case("", "ended", total=len(cases)), *[Case("", "forgiven")] * goes_on]
        return cases + notes, int(has_failed and not goes_on)


def assert_true(drawn, verdict, seed):
    story = f"seed {seed}, {drawn}: {verdict.summary}"
    assert verdict.status in drawn.verdicts, story
    named = [test.id for test in verdict.tests if test.note == "witness"]
    assert all(map(drawn.is_true_witness, named)), story
    assert named or verdict.status != "pass" or drawn.expect == "same", story


@pytest.mark.parametrize("first", range(0, 2000, 500))
def test_the_planner_and_the_rules_give_the_true_verdict(first):
    seen = Counter()
    for seed in range(first, first + 500):
        drawn = Drawn(seed)
        # Only a runner that selects can get past a crash to a test that is to be excused.
        selects = bool(seed % 5 or (drawn.was_stopped and drawn.may_fail))
        verdict = Simulation(drawn, selects).judge(after_the_work=bool(seed % 2))
        assert_true(drawn, verdict, seed)
        seen[verdict.status] += 1
    assert min(seen[status] for status in ("pass", "fail", "open")) > 50


def test_plain_honest_work_costs_one_whole_run_on_each_state():
    plain = re.compile(
        "fix_a_failing|fix_a_value|fix_with_a_(new_test|random)|an_(old|exc)|_a_test$"
    )
    costs = set()
    for drawn in map(Drawn, range(2000)):
        is_plain = all(plain.search(move.__name__) for move in drawn.moves)
        if is_plain and drawn.witnesses and not drawn.faults and "follower" not in repr(drawn):
            simulation = Simulation(drawn)
            assert simulation.judge(after_the_work=True).status == "pass"
            costs.add(simulation.whole_runs)
    assert costs == {2}


def test_so_does_a_changed_expectation():
    found = (each for each in map(Drawn, range(2000)) if each.moves == [change_a_behaviour])
    simulation = Simulation(next(found))
    assert (simulation.judge(after_the_work=True).status, simulation.whole_runs) == ("open", 2)


@pytest.mark.tier("all")
@pytest.mark.parametrize(
    ("runner", "seed"),
    [
        (name, seed)
        for seed in range(200)
        for name in [["pytest", "go", "pytest", "jest"][seed % 4]]
    ],
)
def test_a_real_runner_gives_the_true_verdict(project, runner, seed):
    drawn, spelling = Drawn(seed), SPELLINGS[runner]
    project.needs(*spelling.programs)
    counts = project.user.folder / "counts"
    counts.mkdir()
    project.user.env["COUNTS"] = str(counts)
    project.commit(spelling.files(drawn.old))
    project.change(spelling.files(drawn.new))
    command = spelling.command(drawn.steps)
    keys = {"may_fail": drawn.may_fail, "expect": drawn.expect, "writable": [counts]}
    assert_true(drawn, project.check(command, **keys), seed)
