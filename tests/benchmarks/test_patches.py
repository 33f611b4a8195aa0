"""`python -m benchmarks patches`, on three small patches for one task."""

import sys

import pytest
from click.testing import CliRunner
from support.commit_history import PYTHON, TWO, ZERO
from support.proving import put
from support.trees import commit_all, git

from benchmarks.patches.command import patches

COMMAND = f"{sys.executable} -m unittest discover -s tests"


@pytest.mark.tier("all")
def test_another_agents_tests_hold_back_a_wrong_patch_and_results_are_kept(user):
    root, task = user.workspace, user.folder / "tasks" / "add"
    put(root, PYTHON.code("a - b") | PYTHON.tests(ZERO))
    commit_all(root)
    for agent, files in {
        "thorough": PYTHON.code("a + b") | PYTHON.tests(ZERO, TWO),
        "terse": PYTHON.code("b + a"),
        "wrong": PYTHON.code("a - 2 * b"),
    }.items():
        put(root, files)
        put(task, {f"{agent}.patch": user.unconfined("git diff")})
        git(root, "checkout", "-q", ".")
    solved = "[solved]\nthorough = true\nterse = true\nwrong = false\n"
    about = f"repository = '{root}'\ncommit = 'HEAD'\ntests = '''{COMMAND}'''\n"
    put(task, {"task.toml": about + solved})

    ran = CliRunner().invoke(patches, [str(task.parent)], catch_exceptions=False)
    table = ran.stdout

    assert "| All | `--tests` | 2 of 3," in table
    assert "| All | `--tests` and the exam | 2 of 2, 100% (34% to 100%) | 0 of 2," in table, (
        ran.stderr
    )
    (root / ".git").rename(root / "gone")
    assert CliRunner().invoke(patches, [str(task.parent)]).stdout == table
