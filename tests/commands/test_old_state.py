"""`gungnir check` against a commit or a run's lock, and what it leaves when it is stopped."""

import contextlib
import json
import os
import shlex
import signal
import subprocess

import pytest
from support.processes import wait_until
from support.proving import GUNGNIR
from support.trees import commit_all, picture, write

import gungnir_loop
from gungnir_loop.contract.model import Contract
from gungnir_loop.ledger.store import Ledger

SUITE = """cat a >> ../seen
if test -f ../hang; then echo $$ > ../hang; exec sleep 200; fi
echo '<testsuite><testcase name="t"/></testsuite>' > out.xml"""
CHECK = [*GUNGNIR, "check", "--no-sandbox", "--contract", "../contract.toml"]


@pytest.fixture
def project(folder):
    write(folder.root.parent, {"contract.toml": '[[check]]\nrun = "sh suite"\njunit = "out.xml"'})
    write(folder.root, {"suite": SUITE, "a": "old "})
    commit_all(folder.root)
    write(folder.root, {"a": "work ", "new/b": "work"})
    return folder


def test_the_baseline_is_taken_on_the_commit_and_our_own_output_stays_whole(project):
    # A copy links only to the neighbours that are there already.
    write(project.root, {"out.xml": "from an earlier run", "../seen": ""})
    command = f"{shlex.join(CHECK)} --json 2> errors.txt | tee result.json"
    subprocess.run(["bash", "-c", command], **project.here, capture_output=True, check=True)
    assert json.loads((project.root / "result.json").read_text())["outcome"] == "proven"
    assert "proven" in (project.root / "errors.txt").read_text()
    assert (project.root / "../seen").read_text().startswith("old work ")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_during_the_swap_is_put_right_at_once_or_by_the_next_command(project, number):
    work, hang = picture(project.root), project.root / "../hang"
    hang.touch()
    with subprocess.Popen(
        [*CHECK, "--in-place"], **project.here, stderr=subprocess.DEVNULL
    ) as running:
        sleeper = int(wait_until(hang.read_text))
        running.send_signal(number)
    if number == signal.SIGKILL:
        with contextlib.suppress(ProcessLookupError):
            os.kill(sleeper, signal.SIGKILL)
        assert (project.root / "a").read_text() == "old "
        assert "was changing 2 files" in project.gungnir("status").stderr
    assert picture(project.root) == work
    assert not project.gungnir("status").stderr


def test_the_old_state_is_read_only_if_it_is_needed(folder):
    options = {"no_sandbox": True, **folder.here}
    assert gungnir_loop.check(checks=["true"], **options).outcome == "proven"
    assert not folder.snapshots.store.path.exists()
    with pytest.raises(gungnir_loop.UsageError, match="no git repository"):
        gungnir_loop.check(protect=["a"], **options)


def test_protected_paths_are_held_to_the_commit_that_since_names(project):
    (project.root / "link").symlink_to("a")
    commit_all(project.root)
    options = {"no_sandbox": True, **project.here}
    assert gungnir_loop.check(protect=["a", "link"], **options).outcome == "proven"
    assert "a was changed" in gungnir_loop.check(protect=["a"], since="HEAD~", **options).reason
    write(project.root, {"a": "again"})
    assert "link was changed" in gungnir_loop.check(protect=["link"], **options).reason


def test_a_run_is_checked_against_its_own_lock_and_its_record_is_only_added_to(project):
    with project.run(contract=Contract(protect=("a",))) as session:
        write(project.root, {"a": "run"})
    with Ledger(project.home) as ledger:
        events = list(ledger.read(session))
        assert project.gungnir("check", session, "--no-sandbox").exit_code == 3
        write(project.root, {"a": "work "})
        assert project.gungnir("check", session, "--no-sandbox").exit_code == 0
        *earlier, first, second = ledger.read(session)
        assert (earlier, {first.type, second.type}) == (events, {"gungnir/rechecked"})


def test_a_run_that_had_no_check_says_how_to_judge_its_work(project):
    with project.run() as session:
        pass
    assert "leave out its id" in project.gungnir("check", session).stderr


def test_the_junit_file_is_no_work_and_no_breach_but_another_file_is(folder):
    write(folder.root, {"a": "old"})
    commit_all(folder.root)
    options = ("--no-sandbox", "--junit", "out/é.xml")
    idle = folder.gungnir("check", "--tests", "true", "--expect", "same", *options)
    assert (idle.exit_code, "no file changed" in idle.stderr) == (3, True)

    (folder.root / "out/é.xml").unlink()
    with folder.run(contract=Contract(protect=("*.xml",))) as session:
        pass
    for exit_code in (0, 3):
        for terms in (("--protect", "*.xml"), (session,)):
            assert folder.gungnir("check", *terms, *options).exit_code == exit_code
        write(folder.root, {"out/other.xml": ""})


@pytest.mark.parametrize(
    "hiding",
    [
        {".gitignore": "*.log\nconftest.py"},
        {".gitignore": "*.log\ntests/"},
        {"../.gitignore": "*.tmp\ndeep/"},
        {"tests/.gitignore": "*"},
        {"tests/deep/.gitignore": "*"},
        {"tests/pyvenv.cfg": ""},
        {"tests/deep/pyvenv.cfg": ""},
    ],
    ids=str,
)
def test_work_cannot_hide_a_protected_file_by_ignoring_it(folder, hiding):
    root = folder.root / "package"
    write(root, {".gitignore": "*.log", "../.gitignore": "*.tmp", "tests/test_a.py": ""})
    commit_all(folder.root)
    options = {**folder.here, "cwd": root, "no_sandbox": True, "protect": ["tests/**"]}
    write(root, {"tests/deep/a.log": "", "tests/a.tmp": ""})
    assert gungnir_loop.check(**options).outcome == "proven"

    write(root, {"tests/deep/conftest.py": "", **hiding})
    result = gungnir_loop.check(**options)
    assert (result.exit_code, result.checks[0].status) == (3, "open")
    assert "tests/deep/conftest.py" in result.reason and "a.log" not in result.reason


def test_what_tools_and_a_moved_rule_ignore_is_not_taken_for_hidden(folder):
    write(folder.root, {"tests/a.py": "", "tests/.gitignore": "*.db", "env/.gitkeep": ""})
    commit_all(folder.root)
    (folder.root / "tests/.gitignore").unlink()
    write(folder.root, {".gitignore": "*.db", "tests/local.db": ""})
    write(folder.root, {"build/.gitignore": "*", "build/lib/tests/a.py": ""})
    write(folder.root, {"env/pyvenv.cfg": "", "env/lib/tests/b.py": ""})
    protect = ["tests/", "!tests/.gitignore"]
    assert gungnir_loop.check(protect=protect, no_sandbox=True, **folder.here).outcome == "proven"


def test_newly_ignored_data_is_never_swapped_and_can_be_accepted(project):
    write(project.root, {".gitignore": "*.db", "local.db": "mine"})
    before = (project.root / "local.db").stat()
    options = {"contract": project.root / "../contract.toml", "no_sandbox": True, **project.here}
    assert "--protect '!PATTERN'" in gungnir_loop.check(protect=["*.db"], **options).reason
    assert gungnir_loop.check(protect=["*.db", "!local.db"], **options).outcome == "proven"
    assert (project.root / "local.db").stat().st_ctime_ns == before.st_ctime_ns


def test_a_pattern_that_protects_nothing_draws_a_warning(project):
    (project.root / "link").symlink_to("new")
    commit_all(project.root)

    def warnings(pattern):
        return " ".join(
            gungnir_loop.check(protect=[pattern], no_sandbox=True, **project.here).warnings
        )

    assert "matches no file" in warnings("nwe/**")
    assert "is a link to a folder" in warnings("link")
    assert warnings("new/**") == ""
