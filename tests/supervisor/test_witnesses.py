"""What the model hears, and how the run ends, when no test shows its change."""

import pytest
from support.tiny_project import PROJECT

from gungnir_loop.results import Cause
from gungnir_loop.testing import bash, say

DONE = say("Done.")


def test_the_model_is_asked_for_a_witness_once_and_then_the_work_needs_review(case):
    case.put(PROJECT | {"answer.txt": "42\n"})
    end = case.run('[[check]]\ntests = "sh tests/check.sh"', bash("echo >NOTES"), DONE, DONE)
    assert (end.cause, case.notices) == (Cause.NO_WITNESS, ["question"])
    assert "Add a test that fails without your change" in case.told()[-2]
    assert "no test fails without the change" in case.state.verdicts[0].summary


@pytest.mark.parametrize(
    ("file", "outcome"), [("ignored.log", "unproven"), ("answer.py", "proven")]
)
def test_a_fix_in_an_ignored_file_rests_on_something_outside_the_change(case, file, outcome):
    case.put(PROJECT | {"answer.py": "41\n", "notes.py": ""})
    suite = '[[check]]\ntests = "cat *.py *.log | grep -qx 42"'
    end = case.run(suite, bash(f"echo 42 >{file}; echo 0 >notes.py"), DONE, DONE)
    summary = case.state.verdicts[0].summary
    assert (end.outcome, "outside the change" in summary) == (outcome, outcome != "proven"), end
