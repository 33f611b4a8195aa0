import contextlib
import os
import time

from support.processes import wait_until
from support.trees import picture, write

import gungnir_loop
from gungnir_loop.home import caches_folder
from gungnir_loop.ledger.store import Event, Ledger
from gungnir_loop.workspace.journal import FolderLock
from gungnir_loop.workspace.scanner import SCAN_LIMITS


def test_old_snapshots_are_freed_and_their_runs_stay_listed(folder):
    write(folder.root, {"data": os.urandom(5_000_000)})
    # Once it has settled its digest is remembered, and yet it must be stored again.
    settled = (folder.root / "data").stat().st_ctime_ns + SCAN_LIMITS.unsettled_ns
    wait_until(lambda: time.time_ns() > settled)
    first = picture(folder.root)
    with folder.run() as session:
        write(folder.root, {"a": "run"})
    gungnir_loop.undo(**folder.here)
    assert folder.gungnir("prune").stdout == "freed 0 snapshots and 0.0 MB\n"
    assert folder.gungnir("prune", "--older-than", "0s").stdout.endswith(" and 5.0 MB\n")
    assert session in folder.gungnir("status").stdout
    assert "pruned" in folder.gungnir("changes").stderr
    with folder.run():
        write(folder.root, {"data": "spoilt"})
    gungnir_loop.undo(**folder.here)
    assert picture(folder.root) == first
    assert folder.gungnir("prune", "--older-than", "30").exit_code == 2


def test_unfinished_runs_open_plans_and_a_lock_not_yet_recorded_keep_theirs(folder):
    def work(text, **options):
        write(folder.root, {"a": f"before {text}"})
        with folder.run(**options) as session:
            write(folder.root, {"a": text})
        return session, folder.lock.snapshot

    (_, unfinished), (a_try, tried), (_, staged) = work("1", ends=False), work("2"), work("3")
    (_, taken_again), (_, ended) = work("4"), work("5")
    write(folder.root, {"a": "before 4"})
    assert folder.snapshots.take() == taken_again
    events = {
        "gungnir/plan-locked": {"x": [staged]},
        "gungnir/plan-try-session": {"session": a_try},
    }
    with Ledger(folder.home) as ledger:
        for number, event in enumerate(events.items()):
            ledger.append("plan", number, Event(*event, time.time()))

    def kept():
        folder.gungnir("prune", "--older-than", "0s")
        found = []
        for snapshot in (unfinished, tried, staged, taken_again, ended):
            with contextlib.suppress(gungnir_loop.GungnirError):
                found.append(folder.snapshots.read(snapshot, "a")[-1:].decode())
        return found

    assert kept() == ["1", "2", "3", "4"]
    with Ledger(folder.home) as ledger:
        ledger.append("plan", 2, Event("gungnir/plan-archived", {}, time.time()))
    assert kept() == ["1", "4"]


def test_a_folder_whose_checks_are_running_is_left_alone(folder):
    with folder.run():
        write(folder.root, {"a": "run"})
    with contextlib.closing(FolderLock(folder.root, folder.snapshots.store)) as lock:
        lock.acquire(exclusive=False)
        assert "is in use" in folder.gungnir("prune", "--older-than", "0s").stderr
    assert len(gungnir_loop.changes(**folder.here).files) == 1


def test_old_tool_caches_go_but_not_what_their_links_lead_to(folder):
    caches = caches_folder(folder.home)
    write(caches, {"old/cache/go/mod": "x", "new/cache/a": "x"})
    write(folder.root, {"theirs/a": "x"})
    (caches / "old/cache/link").symlink_to(folder.root / "theirs")
    (caches / "old/cache/go").chmod(0o555)
    os.utime(caches / "old/cache", (0, 0))
    theirs = picture(folder.root)
    folder.gungnir("prune")
    assert [each.name for each in caches.iterdir()] == ["new"]
    assert picture(folder.root) == theirs
