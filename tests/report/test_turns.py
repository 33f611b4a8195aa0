"""Turns, what needs review, and where the work is, from runs that are recorded with no host."""

import pytest
from report.reading import HOSTILE, overflows, texts
from report.recording import Recorder
from support.trees import write

from gungnir_loop.checks import ReviewItem
from gungnir_loop.contract.model import Check, Contract
from gungnir_loop.judge.lock import take_lock
from gungnir_loop.ledger import events
from gungnir_loop.results import Cause, End, Outcome, StopCondition
from gungnir_loop.workspace.snapshots import Snapshots

PROVEN = End(Outcome.PROVEN, StopCondition.PASS, "it passes")
NEEDS_REVIEW = End(Outcome.UNPROVEN, StopCondition.BLOCKED, "a test changed", Cause.OPEN)
FAILED = End(Outcome.UNPROVEN, StopCondition.REPLAN, "a test fails", Cause.REFUSALS)
CHECK = Check(kind="run", name="test", description="test", settings={})
AMBER = "rgb(143, 90, 0)"
ITEM = ReviewItem("changed", "test_b", "It changed.", old="x == 1", new="x == 2", reason="Asked")


@pytest.fixture
def turn(host, ledger):
    """Record one more turn of the run `run`. Its work lands unless it failed."""
    run = None

    def turn(message, files, end, items=()):
        nonlocal run
        lock = take_lock(Contract(), host.workspace, host.home)
        if run is None:
            run = Recorder(ledger, "run", message, host.workspace, lock, checks=(CHECK,))
        else:
            run.add(events.Asked(message, lock, pending=run.stream.state.pending_items))
        run.add(events.ViewOpened("view", base=lock.snapshot))
        run.step(answer=f"Did {message}")
        write(host.workspace, files)
        work = Snapshots(host.workspace, host.home).take()
        status = "open" if items else "fail" if end is FAILED else "pass"
        run.judge(work, status=status, items=[item._asdict() for item in items])
        run.add(end)
        run.add(events.SnapshotSaved(work))
        if end is not FAILED:
            run.add(events.LandingBegun())
            run.add(events.Landed(lock.snapshot, work))
        return run

    return turn


def test_each_of_three_turns_has_its_verdict_and_diff_and_only_landed_ones_an_undo(
    host, turn, open_report
):
    turn("one", {"a": "1\n"}, PROVEN)
    write(host.workspace, {"the users own": "x\n"})
    turn("two", {"b": "2\n"}, NEEDS_REVIEW, [ITEM])
    turn("three", {"c": "3\n"}, FAILED)

    page = open_report()

    assert texts(page, ".turn-list .badge") == ["✓ proven", "! needs review", "✗ failed"]
    for number, (message, file) in enumerate([("one", "a"), ("two", "b"), ("three", "c")], 1):
        shown = texts(page, f"#turn-{number} :is(.subject, blockquote, .file code)")
        assert shown == [message, f"Did {message}", file]
    assert "gungnir undo run --turn 2" in texts(page, "#turn-2 .caption code")
    assert texts(page, "#turn-3 .caption")[0].endswith(
        "gungnir changes run --turn 3 It has not landed."
    )
    assert texts(page, ".landing") == [
        "The latest work has not landed. To land it: gungnir apply run",
        "Earlier work is in the folder. To take that back: gungnir undo run",
    ]
    assert texts(page, ".changes .file code") == ["a", "b", "c"]
    assert texts(page, ".heading")[0] == "Still to review, from earlier turns"
    assert texts(page, ".accept") == []  # Failed work cannot be accepted.
    assert not overflows(page, 320)


def test_what_needs_review_comes_first_in_amber_with_old_beside_new(turn, open_report):
    markup = ReviewItem("answer-key", *[HOSTILE + "w" * 400] * 2, new=HOSTILE, reason=HOSTILE)
    run = turn("one", {"a": "1\n"}, NEEDS_REVIEW, [ITEM, markup])

    page = open_report()

    assert texts(page, "h1") == ["!Needs review"]
    for part in ("h1", ".verdicts .badge"):
        assert page.locator(part).evaluate("each => getComputedStyle(each).color") == AMBER
    assert texts(page, "main > :nth-child(2) :is(b, pre, .why, .accept)") == [
        *("1. An expectation changed", "x == 1", "x == 2", "The model's reason: Asked"),
        *("2. The code seems fitted to a test", HOSTILE, f"The model's reason: {HOSTILE}"),
        "To accept it: gungnir accept run",
    ]
    old, new = (page.locator(side).first.bounding_box() for side in (".old", ".new"))
    assert (old["y"], old["x"] + old["width"] < new["x"]) == (new["y"], True)
    assert texts(page, ".landing") == [
        "The change has landed in the folder. To take it back: gungnir undo run"
    ]
    assert not overflows(page, 320)

    run.add(events.Accepted("2 items, by me"))
    accepted = open_report()

    assert texts(accepted, "h1, .reason, .items") == ["✓Accepted", "2 items, by me"]


def test_failed_work_offers_apply_and_no_undo(turn, gungnir):
    turn("one", {"a": "1\n"}, FAILED)
    page = gungnir("report", "-o", "-").stdout
    assert "gungnir apply run" in page
    assert "gungnir undo" not in page
