"""Diffs, tests, attempts and warnings in the page, and pages from a ledger in a bad way."""

import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
from report.reading import HOSTILE, overflows, story, texts
from report.recording import Recorder
from support.plans import Project, stage
from support.sandbox import needs_bubblewrap
from support.trees import write

from gungnir_loop.contract.model import Contract
from gungnir_loop.judge.lock import take_lock
from gungnir_loop.ledger import events
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.report import diffs
from gungnir_loop.results import End, Outcome, StopCondition
from gungnir_loop.testing import bash, say
from gungnir_loop.workspace.snapshots import Snapshots

SUITE = """import unittest, app
class T(unittest.TestCase):
    def test_a_old(self): pass
    def test_n(self): self.assertEqual(app.n, 2)
"""


def recorded(ledger, host, change):
    """A run that ends with the workspace as `change` leaves it."""
    lock = take_lock(Contract(), host.workspace, host.home)
    run = Recorder(ledger, "run", root=host.workspace, lock=lock)
    run.step()
    change()
    run.add(End(Outcome.COMPLETED, StopCondition.PASS, "done"))
    run.add(events.SnapshotSaved(snapshot=Snapshots(host.workspace, host.home).take()))
    return run


def damage(home, stream, seq, data):
    with closing(sqlite3.connect(Ledger(home).path, isolation_level=None)) as connection:
        connection.execute("DROP TRIGGER IF EXISTS no_update")
        query = "UPDATE events SET data = ? WHERE stream LIKE ? AND seq = ?"
        assert connection.execute(query, (data, stream, seq)).rowcount == 1


def test_the_page_opens_with_the_last_words_and_the_notes(host, ledger, open_report):
    lines = [f"line {number}\n" for number in range(1, 200)]
    write(host.workspace, {"é b.py": "".join([*lines[:99], "old\n", *lines[102:]])})
    lock = take_lock(Contract(), host.workspace, host.home)
    run = Recorder(ledger, "run", root=host.workspace, lock=lock)
    run.step(answer=f"Done. {HOSTILE}")
    write(host.workspace, {"é b.py": "".join(lines), "long.txt": "".join(lines)})
    review = [
        {"path": "é b.py", "start": 101, "end": 102, "why": "unrun"},
        {"path": HOSTILE, "start": 1, "end": 1, "why": "untried"},
    ]
    run.judge(Snapshots(host.workspace, host.home).take(), status="pass", review=review)

    page = open_report()

    assert texts(page, ".heading")[:3] == ["The model's last words", "Notes", "Changes"]
    assert texts(page, "blockquote") == [f"Done. {HOSTILE}"]
    assert texts(page, ".notes a") == ["é b.py:101-102"]
    assert texts(page, ".untried") == [f"Not known to be covered by a test: {HOSTILE}"]
    assert texts(page, ".to-review") == ["+line 101", "+line 102"]
    page.locator(".notes a").click()
    assert page.locator("mark:target").inner_text().strip() == "No test runs this"
    assert not overflows(page, 320)


def test_a_run_shows_its_attempts_its_tests_its_diff_and_what_followed_a_refusal(
    host, model, gungnir, open_report
):
    write(host.workspace, {"app.py": "n = 1\n", "test_app.py": SUITE})
    model.script(bash("touch mess"), say("Done."), say("I cannot."))
    model.script(bash("echo 'n = 3' > app.py"), say("Done."))
    model.script(bash("echo 'n = 2' > app.py"), say("Fixed."))
    models = ("--model", "deepseek-cheap", "--then", "deepseek-strong")
    ran = gungnir("run", "Fix n", "--tests", f"{sys.executable} -B -m unittest", *models)
    assert ran.exit_code == 0, ran.output

    page = open_report()

    assert texts(page, ".attempts :is(.badge, .verdict code, .tokens, .said, .file)") == [
        *(
            "✗ failed",
            "deepseek-cheap",
            "3 steps, 330 tokens, cost unknown",
            "I cannot.",
            "addedmess",
        ),
        *("✓ proven", "deepseek-strong", "4 steps, 440 tokens, cost unknown", "Fixed."),
    ]
    assert "Failed, Attempt 2 starts afresh, Step 4" in ", ".join(story(page))
    assert texts(page, ".meter")[3] == "Attempts 2 of 2"
    assert texts(page, ".tests td") == [
        *("✗ fail", "✓ pass", "test_app.T.test_n shows the change: it fails without it"),
        *("✓ pass", "✓ pass", "test_app.T.test_a_old"),
    ]
    assert not page.get_by_text("test_a_old").is_visible()
    assert texts(page, ".changes .patch :is(del, ins)") == ["-n = 1", "+n = 2"]
    gave_up, mended = page.locator(".pair").all()
    assert "no file changed" in gave_up.inner_text()
    assert "3 != 2" in mended.locator(".told").inner_text()
    assert texts(mended, ".patch :is(del, ins)") == ["-n = 3", "+n = 2"]
    told, next_ = (mended.locator(part).bounding_box() for part in (".told", ".files"))
    assert told["x"] + told["width"] < next_["x"]
    assert texts(page, ".warnings li")[-1].startswith("At the start: test_app.T.test_n fails")
    assert not overflows(page, 320)


def test_odd_files_and_markup_in_names_lines_tests_and_warnings_stay_text(
    host, ledger, open_report
):
    name = HOSTILE.replace("/", "") + "\n"
    write(host.workspace, {"dos": "a\r\nb\r\n", "ends": "a\r\n", "tool": "x"})

    def change():
        lines = f"{HOSTILE}\n\x1b[31m\u2028\udcff\n{'w' * 9000}\n"
        write(host.workspace, {name: lines, "blob": "\0", "dos": "a\r\nc\r\n", "ends": "a\n"})
        (host.workspace / "tool").chmod(0o755)
        (host.workspace / "link").symlink_to("/etc/passwd")

    run = recorded(ledger, host, change)
    run.add(events.Warned(text=HOSTILE))
    plain = [{"id": f"t{n}", "before": "", "after": "pass"} for n in range(40)]
    broken = {"id": HOSTILE, "before": "pass", "after": "fail", "message": HOSTILE + "w" * 400}
    run.judge(status="fail", tests=[*plain, broken], warnings=["of the check"])

    page = open_report()

    assert texts(page, ".file .about") == [
        *(f"{name[:-1]}\\n", "blob binary", "dos", "ends", "link a link", "tool its mode changed")
    ]
    assert texts(page, ".patch :is(del, ins)") == [
        *(f"+{HOSTILE}", "+\\x1b[31m \ufffd", f"+{'w' * 499}…"),
        *("-b", "+c", "-a\\r", "+a", "+/etc/passwd"),
    ]
    assert texts(page, ".warnings li") == [HOSTILE, "of the check"]
    assert texts(page, ".tests code")[1:3] == [HOSTILE, "t0"]
    assert texts(page, ".tests summary") == ["11 more changed tests"]
    assert not overflows(page, 320)


def test_2000_files_are_folded_by_folder(host, ledger, gungnir, open_report):
    files = {f"src/part{n % 20}/deep{n % 100}/file{n}": f"line {n}\n" for n in range(1999)}
    recorded(ledger, host, lambda: write(host.workspace, files | {"big": "line\n" * 100_000}))

    page = open_report()

    assert texts(page, ".changes .caption b") == [
        "2,000 files changed, 101,999 lines added, 0 removed"
    ]
    assert (page.locator(".folder").count(), page.locator(".file").count()) == (21, 2000)
    assert page.locator(".changes").bounding_box()["height"] < 800
    assert texts(page, ".file .detail") == ["99,501 lines not shown"]


def test_files_past_the_pages_room_are_counted(host, ledger, gungnir):
    files = {f"f{number}": "" for number in range(diffs.MAX_FILES + 30)}
    recorded(ledger, host, lambda: write(host.workspace, files))
    assert "And 30 more files" in gungnir("report", "-o", "-").stdout


def test_a_run_whose_snapshots_are_gone_says_so(host, ledger, gungnir):
    recorded(ledger, host, lambda: write(host.workspace, {"new": "text"}))
    shutil.rmtree(host.home / "gungnir" / "snapshots")
    assert "it may have been pruned" in gungnir("report", "-o", "-").stdout


@pytest.mark.parametrize(
    ("seq", "data", "shown"),
    [
        (0, "{", "Damaged"),
        (6, "{", "bash true"),
        (6, "[]", "bash true"),
        (5, '{"agent": "run"}', "Tidy up"),
    ],
)
def test_a_damaged_run_shows_what_can_be_read_and_is_never_called_done(
    host, ledger, gungnir, seq, data, shown
):
    recorded(ledger, host, lambda: None)
    damage(host.home, "run", seq, data)
    page = gungnir("report", "run", "-o", "-").stdout
    assert "<title>Damaged" in page
    assert shown in page


def test_a_damaged_plan_shows_what_can_be_read(host, gungnir):
    project = Project(host).plan(stage("a"), stage("b")).recorded("passed", "passed")
    damage(host.home, "plan:%", 4, "{")
    assert "<title>Damaged" in gungnir("report", "move", "-o", "-").stdout
    assert project.json("status")["state"] == "damaged"
    assert project.statuses() == {"a": "done", "b": "pending"}


@needs_bubblewrap
def test_from_a_read_only_home_the_page_goes_to_a_temporary_folder(host):
    with Ledger(host.home) as ledger:
        recorded(ledger, host, lambda: write(host.workspace, {"new": "its text"}))
    host.env["TMPDIR"] = str(host.root)
    read_only = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", host.home, host.home]

    ran = host.run([*read_only, sys.executable, "-P", "-m", "gungnir_loop", "report"])

    assert "+its text" in Path(ran.stdout.strip()).read_text("utf-8"), ran.stderr
