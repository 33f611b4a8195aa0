"""The workspace as it was before the work, which later states are held against."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gungnir_loop.checks import NoSnapshot
from gungnir_loop.contract.model import Contract
from gungnir_loop.contract.patterns import Bounds
from gungnir_loop.errors import UsageError
from gungnir_loop.home import require_writable
from gungnir_loop.stored import stored
from gungnir_loop.text import listed
from gungnir_loop.workspace.digests import differences
from gungnir_loop.workspace.git.commit import Commit
from gungnir_loop.workspace.git.repository import Repository
from gungnir_loop.workspace.ignore import IgnoreRules
from gungnir_loop.workspace.journal import locked_folder
from gungnir_loop.workspace.own_output import own_output
from gungnir_loop.workspace.scanner import Workspace, WorkspaceTooLarge
from gungnir_loop.workspace.snapshots import UNSAVED, Snapshots
from gungnir_loop.workspace.tree import Tree

ABSENT = ""
_NAMED_UNSAVED = 100


@stored("ignore_rules files", later="snapshot no_snapshot unsaved head")
class Lock(NamedTuple):
    """The workspace as it was at the lock."""

    ignore_rules: Mapping[str, str]
    files: Mapping[str, str]
    """The digests of the files that may not change, as far as the snapshot does not give them.

    They overrule it, and `ABSENT` says that no file was there.
    """
    snapshot: str | None = None
    no_snapshot: str | None = None
    """Why none could be taken."""
    unsaved: Sequence[str] = ()
    """Files that the snapshot lists without their content."""
    head: str | None = None
    """The git commit that was checked out."""


def take_lock(
    contract: Contract,
    root: Path,
    home: Path,
    *,
    snapshot: bool = True,
    ignore_rules: IgnoreRules | None = None,
) -> Lock:
    """Record the workspace as it is now, as the old state.

    This blocks. A workspace that cannot be judged is refused, unless nothing is to be judged.
    """
    try:
        _require_home_outside(root, home)
        workspace = Workspace(root, ignore_rules, Bounds(contract).forbids, home)
        _leave_out_own_output(workspace, Bounds(contract).is_protected)
        with locked_folder(workspace.root, workspace.store, exclusive=False):
            return _lock(contract, workspace, snapshot)
    except UsageError as error:
        if contract.verdict_names:
            raise
        return Lock({}, {}, no_snapshot=str(error))


def lock_at(ref: str, contract: Contract, root: Path, home: Path) -> Lock:
    """Return the lock that a checkout of this git commit would have had. This blocks."""
    _require_home_outside(root, home)
    forbids = Bounds(contract).forbids
    commit = Commit(ref, root.resolve())
    workspace = Workspace(root, None, forbids, home, also_tracked=commit.has)
    _leave_out_own_output(workspace, commit.has)
    with locked_folder(workspace.root, workspace.store, exclusive=False):
        with workspace.store.writing() as objects:
            now = workspace.save_into(objects)
            then = commit.save_into(objects, now)
            snapshot, changed = objects.add_snapshot(then), then.differences(now)
        files = _digests_outside_snapshot(now, contract, workspace)
    # A protected link stands for its file too, so it has changed if that has.
    targets = {workspace.root / path for path in changed}
    kept = {
        path: digest
        for path, digest in files.items()
        if path not in changed and Path(os.path.realpath(workspace.root / path)) not in targets
    }
    return Lock(workspace.ignore_rules, kept, snapshot)


def without_own_output(lock: Lock, root: Path, home: Path) -> Lock:
    """Return an earlier lock that also ignores this command's output files. This blocks."""
    workspace = Workspace(root, lock.ignore_rules)
    if paths := own_output(root):
        with suppress(NoSnapshot):  # A check that needs it will say so.
            locked = locked_digests(lock, root, home, paths.__contains__)
            workspace.ignore(sorted(paths - locked.keys()))
    return lock._replace(ignore_rules=workspace.ignore_rules)


def require_usable_workspace(root: Path, home: Path) -> None:
    """Raise `UsageError` if no work could be judged here."""
    _require_home_outside(root, home)
    Workspace(root, hidden=home).refuse_if_too_large()


def open_workspace(contract: Contract, lock: Lock | None, root: Path, home: Path) -> Workspace:
    """Return the workspace under the ignore rules that were locked."""
    rules = lock.ignore_rules if lock else None
    return Workspace(root, rules, Bounds(contract).forbids, hidden=home)


def snapshot_warnings(lock: Lock) -> list[str]:
    if lock.no_snapshot:
        return [f"no snapshot was taken, so this run cannot be undone: {lock.no_snapshot}"]
    if lock.unsaved:
        return [f"changes to these cannot be undone, as they are {UNSAVED}: {listed(lock.unsaved)}"]
    return []


def locked_digests(
    lock: Lock, root: Path, home: Path, only: Callable[[str], bool] | None = None
) -> dict[str, str]:
    """Return the digests of the files at the lock, to compare with `Workspace.digests`.

    This blocks.
    """
    saved = Snapshots(root, home).digests(lock.snapshot, only) if lock.snapshot else {}
    return {
        path: digest
        for path, digest in {**saved, **lock.files}.items()
        if digest != ABSENT and (only is None or only(path))
    }


def forbidden_changes(
    lock: Lock, workspace: Workspace, now: Tree, forbids: Callable[[str], bool]
) -> dict[str, str]:
    """Return how the paths that may not change differ from the lock. This blocks."""
    if lock.snapshot is None:
        saved, paths = {}, {path for path, _ in now.files()}
    else:
        with workspace.store.reading() as objects:
            pairs = objects.tree(lock.snapshot).compared_with(now)
        saved, paths = {path: old.digest for path, (old, _) in pairs.items() if old}, set(pairs)
    found = now.entries(filter(forbids, paths.union(lock.files)))
    expected = {**saved, **lock.files}
    return differences(
        {path: expected[path] for path in found if expected.get(path, ABSENT) != ABSENT},
        {path: entry.digest for path, entry in found.items() if entry},
    )


def _require_home_outside(root: Path, home: Path) -> None:
    require_writable(home / "gungnir")
    if home.resolve().is_relative_to(root.resolve()):
        raise UsageError(
            f"the home {home} is inside the workspace, where the model could rewrite the ledger; "
            "set DSH_HOME to a folder outside it"
        )


def _leave_out_own_output(workspace: Workspace, must_count: Callable[[str], bool]) -> None:
    if paths := [path for path in sorted(own_output(workspace.root)) if not must_count(path)]:
        workspace.ignore(paths)


def _lock(contract: Contract, workspace: Workspace, wants_snapshot: bool) -> Lock:
    """Lock the workspace, and save a snapshot of it if one is wanted and can be taken.

    A snapshot that fails leaves its reason in `no_snapshot`. A workspace that is too large is
    refused, unless a snapshot was wanted and the contract has nothing to check.
    """
    why_none = None
    if wants_snapshot:
        try:
            with workspace.store.writing() as objects:
                tree = workspace.save_into(objects)
                snapshot = objects.add_snapshot(tree)
        except NoSnapshot as error:
            if not contract.verdict_names and isinstance(error.__cause__, WorkspaceTooLarge):
                return Lock(workspace.ignore_rules, {}, no_snapshot=str(error))
            why_none = str(error)
        else:
            repository = Repository.around(workspace.root)
            return Lock(
                workspace.ignore_rules,
                _digests_outside_snapshot(tree, contract, workspace),
                snapshot,
                unsaved=tuple(sorted(tree.without_content())[:_NAMED_UNSAVED]),
                head=repository.head() if repository else None,
            )
    workspace.refuse_if_too_large()
    files = workspace.digests(only=Bounds(contract).forbids) if contract.has_bounds else {}
    return Lock(workspace.ignore_rules, files, no_snapshot=why_none)


def _digests_outside_snapshot(
    snapshot: Tree, contract: Contract, workspace: Workspace
) -> dict[str, str]:
    """Return digests of the protected links and oversized files that a snapshot cannot hold."""
    if not contract.has_bounds:
        return {}
    forbids, pairs = Bounds(contract).forbids, snapshot.compared_with(workspace.tree())
    return {p: seen.digest if seen else ABSENT for p, (_, seen) in pairs.items() if forbids(p)}
