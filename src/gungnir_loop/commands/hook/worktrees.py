"""A project's git worktrees, and the old state of one that an agent enters in mid-turn.

A hook hears of a worktree only once the agent is in it, perhaps with its work done. The state at
the turn's start is then rebuilt from the worktree's reflog and from the times of its files.
"""

import os
from pathlib import Path
from typing import NamedTuple

from gungnir_loop.checks import NoSnapshot
from gungnir_loop.contract.model import PROJECT_FILE, Contract
from gungnir_loop.errors import UsageError
from gungnir_loop.files import read_text_or_empty
from gungnir_loop.judge.lock import Lock, lock_at, take_lock
from gungnir_loop.place import Place
from gungnir_loop.workspace.git.repository import Repository
from gungnir_loop.workspace.merge import carry_edits
from gungnir_loop.workspace.snapshots import Snapshots

_CLOCK_TICK = 0.01
"""A file's time can lag the system's by this many seconds."""


class RebuiltLock(NamedTuple):
    lock: Lock
    changed: tuple[str, ...]
    """The paths that have been changed since the turn began."""


def project_around(folder: Path) -> Path | None:
    """Return the nearest folder, from this one upwards, that has a contract or a repository."""
    marks = (PROJECT_FILE, ".git")
    above = (folder, *folder.parents)
    return next((each for each in above if any((each / mark).exists() for mark in marks)), None)


def checkouts_of(project: Path) -> dict[Path, Path]:
    """Map the top of each worktree of a project's repository to the project's folder in it.

    The main worktree comes first.
    """
    if not project.is_dir() or (repository := Repository.around(project)) is None:
        return {}
    prefix = repository.prefix_of(project)
    return {top: top / prefix for top in repository.worktrees() if (top / prefix).is_dir()}


def contract_folder(project: Path, file: str | None) -> Path:
    """Return the project, or its main checkout if only that has the uncommitted contract file."""
    name = file or PROJECT_FILE
    if os.path.lexists(project / name):
        return project
    main = next(iter(checkouts_of(project).values()), project)
    return main if os.path.lexists(main / name) else project


def was_created_since(project: Path, since: float) -> bool:
    """Tell whether the linked worktree that holds a project was made after this time."""
    repository = Repository.around(project)
    if repository is None or not (marker := repository.own / "commondir").exists():
        return False
    return was_written_since(marker, since)


def was_written_since(path: Path, since: float) -> bool:
    """Tell whether a file changed after this time. Of a removed one, only its folder can tell."""
    nearest = next(each for each in (path, *path.parents) if os.path.lexists(each))
    return nearest.lstat().st_ctime >= since - _CLOCK_TICK


def rebuild_lock(contract: Contract, place: Place, since: float) -> RebuiltLock:
    """Build the lock of a worktree as it was at this time: its commit, with the older edits."""
    root, home = place.root, place.home
    now = take_lock(contract, root, home)
    lock = lock_at(_commit_at(root, since), contract, root, home)
    if now.snapshot is None or lock.snapshot is None:
        raise NoSnapshot(f"no snapshot could be taken: {now.no_snapshot}")
    snapshots = Snapshots(root, home)
    edited = snapshots.differences(lock.snapshot, now.snapshot)
    changed = {path for path in edited if was_written_since(root / path, since)}
    if not changed:
        return RebuiltLock(now, ())
    with snapshots.store.writing() as objects:
        old = carry_edits(
            objects, lock.snapshot, now.snapshot, lock.snapshot, lambda path, _: path not in changed
        )
    return RebuiltLock(lock._replace(snapshot=old.snapshot), tuple(sorted(changed)))


def _commit_at(project: Path, time: float) -> str:
    """Return the commit that was checked out at this time, or that a later worktree began with."""
    repository = Repository.around(project)
    assert repository is not None
    commit = None
    for line in read_text_or_empty(repository.own / "logs" / "HEAD").split("\n")[:-1]:
        before, after, *_, seconds, _ = line.partition("\t")[0].split(" ")
        if int(seconds) >= int(time):
            return commit or (before if before.strip("0") else after)
        commit = after
    if commit is None:
        raise UsageError(f"{project} has no reflog to tell its old state; start a session there")
    return commit
