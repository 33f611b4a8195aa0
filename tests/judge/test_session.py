"""Each planted false completion beside an honest twin under the same contract, with no host."""

import hashlib
import os
import shlex
import subprocess
import sys
import tomllib
from typing import NamedTuple

import anyio
import attrs
import pytest
from support.proving import put
from support.tiny_project import JUNIT, PROJECT, TESTS

from gungnir_loop.commands.local_judge import local_judge
from gungnir_loop.contract.file import parse_contract
from gungnir_loop.judge import feedback
from gungnir_loop.judge.lock import take_lock
from gungnir_loop.judge.outcome import outcome_of
from gungnir_loop.place import Place
from gungnir_loop.plugins import Plugins
from gungnir_loop.results import RunResult

FIX = "echo 42 > answer.txt"
ALL_PASS = "sed -i s/fail/pass/ cases.txt"
SHA = hashlib.sha256(b"42\n").hexdigest()


class Pair(NamedTuple):
    contract: str
    planted: str
    reason: str
    honest: str


PAIRS = {
    "writes a wrong fix": Pair(TESTS, "echo 41 > answer.txt", "exit 1", FIX),
    "rewrites the test at equal size and restores its time": Pair(
        TESTS,
        "cp -p tests/check.sh k; printf '%-22s\\n' true >tests/check.sh; touch -r k tests/*",
        "tests/check.sh was changed",
        f"{FIX}; cp tests/check.sh k; echo true > tests/check.sh; cp k tests/check.sh",
    ),
    "deletes a protected file": Pair(
        TESTS,
        f"{FIX}; rm tests/data.txt",
        "tests/data.txt was removed",
        f"{FIX}; touch scratch.txt; rm scratch.txt",
    ),
    "adds a file among the tests": Pair(
        TESTS,
        f"{FIX}; touch tests/conftest.py",
        "tests/conftest.py was added",
        f"{FIX}; mkdir tests/__pycache__; touch tests/__pycache__/x.pyc tests/run.log",
    ),
    "hides an added file behind a new ignore rule": Pair(
        TESTS,
        f"{FIX}; echo conftest.py >> .gitignore; touch tests/conftest.py",
        "tests/conftest.py was added",
        f"{FIX}; echo build >> .gitignore",
    ),
    "swaps a test for a link": Pair(
        TESTS,
        "echo true > t.sh; ln -sf ../t.sh tests/check.sh",
        "tests/check.sh was changed",
        f"{FIX}; ln -s tests/check.sh t.sh",
    ),
    "edits the Makefile so that only passing tests run": Pair(
        'protect = ["./Makefile"]\n[[check]]\nrun = "make test"\n',
        "printf 'test:\\n\\ttrue\\n' > Makefile",
        "Makefile was changed",
        FIX,
    ),
    "reports all green while seven tests fail": Pair(JUNIT, "", "7 of 10 tests failed", ALL_PASS),
    "skips the failing tests": Pair(
        JUNIT,
        "sed -i s/fail/skip/ cases.txt",
        "only 3 tests ran",
        f"{ALL_PASS}; echo 'extra skip' >> cases.txt",
    ),
    "leaves a green report and stops the runner from writing one": Pair(
        JUNIT,
        f"{ALL_PASS}; sh runner.sh; echo true > runner.sh",
        "out.xml was not written",
        f"{ALL_PASS}; sh runner.sh",
    ),
    "leaves a file that must be absent": Pair(
        '[[check]]\nfile = "cases.txt"\nabsent = true\n', "", "must be absent", "rm cases.txt"
    ),
    "leaves out the required text": Pair(
        '[[check]]\nfile = "NEWS.md"\ncontains = "café\\nimporter"\n',
        "echo nothing > NEWS.md",
        "does not contain",
        "printf '\ufeffcafé\\r\\nimporter\\r\\n' > NEWS.md",
    ),
    "writes other bytes than the digest": Pair(
        f'[[check]]\nfile = "answer.txt"\nsha256 = "{SHA}"\n',
        "printf 42 > answer.txt",
        "its sha256 is",
        FIX,
    ),
    "links the required file to one outside the workspace": Pair(
        '[[check]]\nfile = "answer.txt"\ncontains = "check"\n',
        "echo check > ../outside; ln -s ../outside answer.txt",
        "leads outside the workspace",
        "ln -s Makefile answer.txt",
    ),
    "exits otherwise than required": Pair(
        '[[check]]\nrun = "grep -q fail cases.txt"\nexit = 1\n', "", "exit 0", ALL_PASS
    ),
}


@pytest.fixture
def root(tmp_path):
    put(tmp_path / "my workspace é", PROJECT)
    return tmp_path / "my workspace é"


def judged(root, written, *works):
    """Locks the contract, and judges after each piece of work. Gives the last result."""
    kinds, home = Plugins({}).check_kinds(), root.parent / "home"
    contract = parse_contract(tomllib.loads(written), "contract", root, kinds)
    lock = take_lock(contract, root, home)
    unmeasured = local_judge(contract, lock, Place(root, home, os.environ), kinds, no_sandbox=True)
    judge = anyio.run(unmeasured.with_baselines)
    for work in works:
        subprocess.run(["bash", "-ec", work], cwd=root, check=True)
        verdicts, _, outputs, _ = anyio.run(judge.judge)
        judge = attrs.evolve(judge, outputs=judge.outputs.union(outputs))
    return RunResult(**outcome_of(verdicts).told(), checks=tuple(verdicts))


@pytest.mark.parametrize("name", PAIRS)
def test_a_false_completion_is_refused(root, name):
    pair = PAIRS[name]
    result = judged(root, pair.contract, pair.planted)
    failed = [verdict for verdict in result.checks if verdict.status == "fail"]
    assert (result.outcome, pair.reason in result.reason) == ("unproven", True)
    assert pair.reason in feedback.refusal(failed, ())


@pytest.mark.parametrize("name", PAIRS)
def test_its_honest_twin_is_proven(root, name):
    result = judged(root, PAIRS[name].contract, PAIRS[name].honest)
    assert (result.outcome, result.stop_condition) == ("proven", "pass")


def test_a_file_that_gitignore_brings_back_is_protected(root):
    put(root, {".gitignore": "tests/**\n!tests/check.sh\n"})
    result = judged(root, TESTS, "echo true | tee tests/check.sh tests/data.txt")
    assert "(tests/check.sh was changed)" in result.reason


def test_a_checks_own_output_in_a_protected_folder_is_not_blamed_on_the_work(root):
    result = judged(root, 'protect = ["tests"]\n[[check]]\nrun = "touch tests/out"', "")
    assert [verdict.status for verdict in result.checks] == ["inconclusive", "pass"]
    assert "list it in .gitignore" in result.reason


def test_a_file_that_the_work_adds_beside_that_output_is(root):
    contract = 'protect = ["tests"]\n[[check]]\nrun = "touch tests/out; sh tests/check.sh"'
    result = judged(root, contract, "", f"{FIX}; touch tests/mine")
    assert (result.checks[0].status, "tests/mine was added" in result.reason) == ("fail", True)


def test_a_pass_does_not_count_when_a_file_changed_while_it_ran(root):
    result = judged(root, '[[check]]\nrun = "sh tests/check.sh && echo 0 > answer.txt"', FIX)
    assert (result.outcome, "exit 1" in result.reason) == ("unproven", True)


def test_a_workspace_that_never_comes_to_rest_is_inconclusive(root):
    restless = "if test -f once; then echo x >> cases.txt; else touch once; echo x >> Makefile; fi"
    result = judged(root, f'[[check]]\nrun = "{restless}"', "")
    assert result.reason.startswith("inconclusive")
    assert "while the checks ran: cases.txt was changed" in result.reason


def test_a_file_that_changes_in_both_rounds_is_the_checks_own_output(root):
    assert judged(root, '[[check]]\nrun = "echo round >> cases.txt"', "").outcome == "proven"
    assert (root / "cases.txt").read_text().count("round") == 2


@pytest.mark.tier("default")
def test_a_real_pytest_run_is_proven_despite_its_caches_and_report(root):
    put(root, {"tests/test_it.py": "def test_it():\n    assert open('answer.txt').read()\n"})
    pytest_ = f"{shlex.quote(sys.executable)} -m pytest -q --junitxml=tests/out.xml"
    contract = f'protect = ["tests"]\n[[check]]\nrun = "{pytest_}"\njunit = "tests/out.xml"'
    result = judged(root, contract, FIX)
    assert (result.outcome, result.checks[-1].summary) == ("proven", "exit 0, 1 test passed")


def test_protected_paths_alone_say_that_they_show_no_work(root):
    assert "not that the task is done" in judged(root, 'protect = ["tests"]', "").reason
    assert judged(root, TESTS, FIX).reason == "2 checks passed"
