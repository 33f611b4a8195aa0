"""How the time for experiments is spent, with a laboratory that runs nothing."""

import re
from types import SimpleNamespace

import anyio
import pytest

from gungnir_loop.checks import CommandResult
from gungnir_loop.judge.change.code_change import CodeChange
from gungnir_loop.judge.change.examination import examine
from gungnir_loop.judge.change.suite_sources import SuiteSources
from gungnir_loop.judge.observation import Observation
from gungnir_loop.suites.execution import Ran
from gungnir_loop.suites.suite_run import SuiteRun
from gungnir_loop.syntax.difference import Difference
from gungnir_loop.syntax.languages.built_in import BUILT_IN
from gungnir_loop.syntax.source import parse

OLD = "def one():\n    return 1\ndef two():\n    return 2\n"
AFTER = SuiteRun({"old": "pass", "new": "pass"})


class Laboratory:
    """The witness runs the first `by_witness` marks. The whole suite runs all, and never ends."""

    def __init__(self, scratch, by_witness, notices):
        self.marks_folder = scratch
        self.files = SimpleNamespace(view=SimpleNamespace(is_private=True))
        self.by_witness, self.notices, self.experiments = by_witness, notices, []

    async def run(self, experiment):
        self.experiments.append(experiment)
        marks = re.findall(r'FileIO\(".*?(\w+)"', experiment.files.edits["calc.py"].decode())
        if experiment.only is None:
            assert experiment.sought_marks
            return Observation(Ran(SuiteRun(), CommandResult(timed_out=True)), {}, marks=marks)
        outcome = "fail" if self.notices and not marks else "pass"
        ran = Ran(SuiteRun({"new": outcome}, is_selected=True), CommandResult(0))
        return Observation(ran, {}, seconds=1, marks=marks[: self.by_witness])


def examined(laboratory, new, seconds=600):
    sources = [Difference(*(parse("calc.py", text.encode(), BUILT_IN) for text in (OLD, new)))]
    others = {"tests": {}, "unread": {}, "of_tools": {}, "of_packages": {}}
    change = CodeChange(languages=BUILT_IN, sources=sources, **others)
    return anyio.run(examine, laboratory, change, AFTER, SuiteSources(), ["new"], seconds)


def test_a_long_suite_is_not_run_again_for_a_note(tmp_path):
    laboratory = Laboratory(tmp_path, by_witness=2, notices=True)
    found = examined(laboratory, OLD.replace("return", "return 1 +"))
    assert [(each.place, each.why) for each in found.review] == [("calc.py:4", "untried")]
    assert [each.only for each in laboratory.experiments] == [["new"]]


def test_a_short_suite_is_ended_once_it_has_run_every_changed_line(tmp_path):
    laboratory = Laboratory(tmp_path, by_witness=2, notices=True)
    assert examined(laboratory, OLD.replace("return", "return 1 +"), 5) == ([], "", False)
    assert [each.only for each in laboratory.experiments] == [["new"], None]
    assert laboratory.experiments[-1].timeout <= 20


@pytest.mark.parametrize("notices", [False, True], ids=["a stub", "its honest twin"])
def test_a_stub_is_found_though_the_suite_is_too_long_to_run_again(tmp_path, notices):
    laboratory = Laboratory(tmp_path, by_witness=None, notices=notices)
    found = examined(laboratory, f"{OLD}def three():\n    return 3\n")
    assert ("nothing in three in calc.py" in found.shallow) != notices
    assert all(each.only for each in laboratory.experiments)
