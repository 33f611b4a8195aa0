"""`gungnir status`, also on a home that is not as it should be."""

import json
import sqlite3
from contextlib import closing

import pytest
from support.proving import GUNGNIR, put
from support.recorded_runs import Folder
from support.sandbox import needs_bubblewrap
from support.trees import commit_all

import gungnir_loop
from gungnir_loop.contract.model import Check, Contract
from gungnir_loop.ledger import events
from gungnir_loop.ledger.liveness import marked_active
from gungnir_loop.ledger.run_fold import run_stream
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.ledger.stream import name_of


@pytest.fixture
def ledger(host):
    with Ledger(host.home) as ledger:
        for name in ("session-first", "session-second"):
            stream = run_stream(ledger, name)
            stream.append(events.Locked(Contract(), f"/work/{name}", task=f"task of {name}"))
            stream.append(events.Requested(agent=name, is_subagent=False))
            used = {"input_tokens": 900, "output_tokens": 100, "cached_tokens": 800}
            stream.append(events.Replied(agent=name, **used))
    return ledger


def test_it_shows_each_runs_folder_and_its_cached_input(host, ledger):
    assert "/work/session-first  task of session-first" in host.gungnir("status", "--all").stdout
    assert "1,000 tokens, 800 of them cached" in host.gungnir("status", "first").stdout


@pytest.mark.parametrize("damage", ["{torn", '{"input_tokens": "many"}'])
def test_a_damaged_record_hides_neither_the_other_runs_nor_its_own_beginning(host, ledger, damage):
    with closing(sqlite3.connect(ledger.path)) as connection, connection:
        row = ("session-first", 3, 0, name_of(events.Replied), damage)
        connection.execute("INSERT INTO events VALUES (?, ?, ?, ?, ?)", row)
    runs = json.loads(host.gungnir("status", "--all", "--json").stdout)
    assert [run["outcome"] for run in runs] == ["unfinished", "damaged"]
    shown = host.gungnir("status", "first")
    assert (shown.returncode, shown.stdout[:8]) == (0, "damaged:")
    assert "task of session-first" in shown.stdout


@pytest.mark.usefixtures("visible_path")
@needs_bubblewrap
def test_a_read_only_home_can_be_read(host, ledger):
    ran = host.run(["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", *GUNGNIR, "status", "--all"])
    assert (ran.returncode, ran.stdout.count("killed")) == (0, 2), ran.stderr


def test_it_tells_a_live_run_from_a_killed_one(tmp_path):
    folder = Folder(tmp_path)
    with folder.run(ends=False) as run, marked_active(folder.home, run):
        assert folder.gungnir("status", run).stdout.startswith("running")
        assert "is at work" in folder.gungnir("run", "--resume", run).stderr
    assert folder.gungnir("status", run).stdout.startswith("killed")


def test_a_check_is_listed_and_reported_in_its_own_folder_but_never_undone(tmp_path):
    folder, other = Folder(tmp_path), Folder(tmp_path / "other")
    put(folder.root, {"kept": "", "mine": "old"})
    commit_all(folder.root)
    put(folder.root, {"mine": "new"})
    check = gungnir_loop.check(protect=["kept"], no_sandbox=True, **folder.here).session
    other.home = folder.home
    with other.run():
        pass

    assert folder.gungnir("status", check).stdout.startswith("proven")
    assert check in folder.gungnir("report").stdout
    assert "is a check" in folder.gungnir("undo", check).stderr
    assert "no run has worked" in folder.gungnir("undo").stderr
    assert (folder.root / "mine").read_text() == "new"


def test_with_no_id_it_is_about_this_folder_and_its_newest_run(tmp_path):
    folder, other = Folder(tmp_path), Folder(tmp_path / "other")
    other.home = folder.home
    with other.run() as elsewhere:
        assert folder.gungnir("status").stdout.startswith("No runs in this folder")
    with folder.run() as earlier:
        pass
    with folder.run(ends=False) as newest, marked_active(folder.home, newest):
        folder.record(
            newest, events.Replied("root", input_tokens=1, output_tokens=1, answer="Which?")
        )
        assert folder.gungnir("status").stdout.startswith("running")

    shown = folder.gungnir("status").stdout
    assert shown.startswith("killed") and "Which?" in shown and elsewhere not in shown
    assert shown.splitlines()[-1].startswith(earlier)
    for options, runs in ((), [newest, earlier]), (["--all"], [newest, earlier, elsewhere]):
        listed = json.loads(folder.gungnir("status", "--json", *options).stdout)
        assert [each["session"] for each in listed] == runs


def test_it_shows_no_secret_of_a_task_a_command_or_a_tests_id(tmp_path):
    folder = Folder(tmp_path)
    put(folder.root, {".env": "API_KEY=zq81-Made-Up-77"})
    command = "DB_PASS=Typed-Out-55 DATABASE_URL=postgres://u:pw4@localhost/db pytest"
    suite = Check(kind="tests", name="suite", description=command, settings={"tests": command})
    with folder.run(contract=Contract(checks=(suite,))) as run:
        folder.record(run, events.Measured(check=0, baseline={"test_a[Typed-Out-55]": "pass"}))
        message = "Use zq81-Made-Up-77 or GH_PAT=Pasted-In-33 to sort by key=itemgetter"
        folder.record(run, events.Asked(message=message))
    (folder.root / ".env").unlink()  # what was a secret stays one

    for command in "status --json", f"status {run}", f"status {run} --json", "report -o -":
        shown = folder.gungnir(*command.split()).stdout
        assert "Use [secret:API_KEY] or GH_PAT=[secret:GH_PAT] to sort by key=itemgetter" in shown
        assert not any(each in shown for each in ("Made-Up", "Typed-Out", "pw4", "Pasted-In"))
    stored = b"".join(file.read_bytes() for file in (folder.home / "gungnir").glob("ledger*"))
    assert b"itemgetter" in stored
    assert not any(each in stored for each in (b"Made-Up", b"Typed-Out", b"pw4", b"Pasted-In"))
