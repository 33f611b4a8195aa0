"""Freeing the snapshots, views and tool caches that old runs left under the home."""

import contextlib
import json
import os
import re
import shutil
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gungnir_loop.checks import NoSnapshot
from gungnir_loop.errors import UsageError
from gungnir_loop.home import caches_folder, is_full
from gungnir_loop.ledger import events
from gungnir_loop.ledger.run_fold import run_stream
from gungnir_loop.ledger.side_sessions import owner_of
from gungnir_loop.ledger.store import Ledger, Rejected
from gungnir_loop.ledger.stream import name_of
from gungnir_loop.workspace.journal import FolderLock, Journal
from gungnir_loop.workspace.store import Store, stores_folder
from gungnir_loop.workspace.tree import ID_PREFIX
from gungnir_loop.workspace.views.location import work_views_folder
from gungnir_loop.workspace.views.retention import saved_files_folder
from gungnir_loop.workspace.views.view import clear_abandoned, discard, views_folder
from gungnir_loop.workspace.views.work import WorkView

_PLAN_LOCKED, _PLAN_ARCHIVED = "gungnir/plan-locked", "gungnir/plan-archived"
_PLAN_SESSION = "gungnir/plan-try-session"
# What was used this lately may belong to a command whose record is yet to be written.
_GRACE_SECONDS = 3600


class Pruned(NamedTuple):
    snapshots: int
    freed_bytes: int
    warnings: list[str]


class _References(NamedTuple):
    """The snapshots and views that the ledger refers to."""

    kept: set[str]
    last_named: dict[str, float]
    """For the others: the last event of the newest stream that names each."""


def prune(home: Path, older_than: float) -> Pruned:
    """Free what was left by runs that ended, and plans archived, `older_than` seconds ago."""
    now = time.time()
    cutoff, settled = now - older_than, now - max(older_than, _GRACE_SECONDS)
    if home.is_dir() and is_full(home):  # The ledger needs room to be opened.
        freed = _free_caches(home, now, now - _GRACE_SECONDS)
    else:
        freed = _free_caches(home, cutoff, settled)
    references, dropped, warnings = _find_references(home, cutoff), 0, []
    for folder in sorted(stores_folder(home).glob("*/")):
        before = _size(folder)
        try:
            dropped += _prune_store(Store(folder), references, cutoff, settled)
        except NoSnapshot as error:
            warnings.append(str(error))
        freed += max(0, before - _size(folder))
    for folder in sorted(work_views_folder(home).glob("*/")):
        is_recorded = folder.name in references.last_named
        if folder.name not in references.kept and (is_recorded or folder.stat().st_mtime < settled):
            with contextlib.suppress(UsageError), WorkView(Path(), home, folder.name).held(0):
                freed += _remove(folder)
    for folder in sorted(saved_files_folder(home).glob("*/*/")):
        if folder.stat().st_mtime < cutoff:
            freed += _remove(folder)
    return Pruned(dropped, freed, warnings)


def _free_caches(home: Path, views_before: float, tools_before: float) -> int:
    """Remove the judge's idle views and the tools' caches, and return the bytes freed."""
    freed = 0
    for folder in sorted(caches_folder(home).glob("*/")):
        if _last_used(folder) < tools_before:
            freed += _remove(folder)
    clear_abandoned(home)
    for folder in sorted(views_folder(home).glob("*/")):
        if folder.stat().st_mtime < views_before:
            before = _size(folder)
            discard(folder)
            freed += before - _size(folder)
    return freed


def _find_references(home: Path, cutoff: float) -> _References:
    """Find the snapshots and views that each run and plan names, and which must be kept."""
    references, tries = _References(set(), {}), set()

    def enter(stream: str, is_over: bool) -> None:
        named, last = set(), 0.0
        for event in ledger.read(stream):
            named.update(re.findall(f"{ID_PREFIX}[0-9a-f]{{32}}", json.dumps(event.data)))
            named.update([event.data["name"]] if event.type == name_of(events.ViewOpened) else ())
            last = event.time
        if not is_over or last > cutoff:
            references.kept.update(named)
        for snapshot in named:
            references.last_named[snapshot] = max(last, references.last_named.get(snapshot, 0))

    with Ledger(home) as ledger:
        for plan in ledger.streams(_PLAN_LOCKED):
            rows = list(ledger.read(plan))
            enter(plan, is_archived := any(row.type == _PLAN_ARCHIVED for row in rows))
            if not is_archived:
                tries |= {row.data["session"] for row in rows if row.type == _PLAN_SESSION}
        for run in ledger.streams(name_of(events.Locked)):
            enter(run, owner_of(run) not in tries and _may_be_pruned(ledger, owner_of(run)))
    return references


def _may_be_pruned(ledger: Ledger, run: str) -> bool:
    """Tell whether the run is over and has no work that failed to land.

    A run whose events are rejected counts as not over, so that its files are kept.
    """
    try:
        state = run_stream(ledger, run).state
    except Rejected:
        return False
    if state.contract is None:  # It was killed after its examiner began, and before it did.
        return True
    is_held_up = state.unlanded is not None and bool(state.delivery.not_landed)
    return state.end is not None and not is_held_up


def _prune_store(store: Store, references: _References, cutoff: float, settled: float) -> int:
    """Delete a store's old redo records and unneeded snapshots, and count the snapshots.

    Raises `NoSnapshot` if the store is in use or has an interrupted change.
    """
    if not store.path.exists():
        return 0
    with contextlib.closing(FolderLock(Path(), store)) as lock:
        if not lock.acquire_without_recovery(exclusive=True, wait=False):
            raise NoSnapshot(f"{store.folder} is in use, and was left as it is")
        if Journal(Path(), store).is_open():
            raise NoSnapshot(f"{store.folder} has an interrupted change, and was left as it is")
        with store.writing() as objects:
            last_named = dict(references.last_named)
            for when, replaced in objects.query("SELECT time, replaced FROM redos"):
                last_named[replaced] = max(when, last_named.get(replaced, 0))
            objects.query("DELETE FROM redos WHERE time <= ?", cutoff)
            kept = references.kept.union(*objects.query("SELECT placed, replaced FROM redos"))

            def is_unwanted(snapshot: str, taken: float) -> bool:
                is_old = taken < settled or taken <= last_named.get(snapshot, 0)
                return is_old and snapshot not in kept

            return objects.drop_snapshots(is_unwanted)


def _last_used(folder: Path) -> float:
    return (folder / "cache" if (folder / "cache").is_dir() else folder).stat().st_mtime


def _remove(folder: Path) -> int:
    """Remove a folder, and return the bytes freed. Links are not followed."""
    size = 0
    for path, info in _walk(folder):
        if stat.S_ISDIR(info.st_mode):
            with contextlib.suppress(OSError):
                path.chmod(0o700)  # Go makes its folders read-only.
        if stat.S_ISREG(info.st_mode):
            size += info.st_size
    shutil.rmtree(folder, ignore_errors=True)
    return size - _size(folder)


def _size(folder: Path) -> int:
    return sum(info.st_size for _, info in _walk(folder) if stat.S_ISREG(info.st_mode))


def _walk(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    for parent, folders, files in os.walk(folder):
        for path in (Path(parent, name) for name in folders + files):
            with contextlib.suppress(FileNotFoundError):
                yield path, path.lstat()
