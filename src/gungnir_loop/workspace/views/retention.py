"""What stays under the home when work in a view has ended, and what later work gets of it.

Work that has landed leaves its changed ignored files, for `apply --ignored` and for later views.
Work that did not pass leaves its view. Snapshots hold the patch of each, so only the newest few of
either kind are kept.
"""

import contextlib
import json
import os
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from gungnir_loop.errors import UsageError
from gungnir_loop.files import write_atomically
from gungnir_loop.workspace.generated import is_coverage_report
from gungnir_loop.workspace.paths import changed_since, copy_paths
from gungnir_loop.workspace.tree import id_of
from gungnir_loop.workspace.views.ignored_changes import IgnoredChanges, inherit_manifests, relocate
from gungnir_loop.workspace.views.location import work_views_folder
from gungnir_loop.workspace.views.mirror import remove
from gungnir_loop.workspace.views.open_view import OpenView, open_view
from gungnir_loop.workspace.views.view import NoRoomForView
from gungnir_loop.workspace.views.work import WorkView
from gungnir_loop.workspace.writer import entry_at

KEPT_PER_WORKSPACE = 3
KEPT_DAYS = 14
_RECORD, _FILES, _EXPENDABLE = "record.json", "files", "expendable"


def saved_files_folder(home: Path) -> Path:
    return home / "gungnir" / "ignored"


class SavedFiles(NamedTuple):
    """The ignored files that some work changed, which have outlasted its view."""

    changes: IgnoredChanges
    manifests: Mapping[str, str | None]
    """The content that each manifest had when the packages were installed."""
    saved_ns: int

    @classmethod
    def load(cls, root: Path, home: Path, name: str) -> Self | None:
        """Return those of the work with this name, if they are still kept."""
        folder = _folder_of(root, home) / name
        with contextlib.suppress(OSError, ValueError, LookupError):
            record = json.loads((folder / _RECORD).read_bytes())
            paths, manifests = record["paths"], record["manifests"]
            changes = IgnoredChanges(
                folder / _FILES,
                paths,
                list(manifests),
                record["since_ns"],
                record["oversized"],
                unlisted=set(record["unlisted"]),
            )
            return cls(changes, manifests, record["saved_ns"])
        return None

    def has_packages_for(self, folder: Path) -> bool:
        """Tell whether they include packages, installed from the manifests in this folder."""
        is_current = _contents(folder, self.manifests) == self.manifests
        return is_current and bool(self.changes.packages)

    def are_packages_outdated(self, root: Path) -> bool:
        """Tell whether the user has installed since. Two installs must never be mixed."""
        return any(changed_since(root, path, self.saved_ns) for path in self.changes.packages)


def save_ignored(opened: OpenView, changes: IgnoredChanges, name: str) -> None:
    """Keep these files of the view under this name, in place of any that were kept before."""
    view = opened.view
    folder = _folder_of(view.root, view.home) / name
    _discard(folder)
    paths = [*changes.paths, *changes.oversized]
    if not paths:
        return
    saved_files_folder(view.home).mkdir(mode=0o700, exist_ok=True)
    (folder / _FILES).mkdir(parents=True)
    for source, group in opened.group_by_mount(paths).items():
        copy_paths(source, folder / _FILES, group, link=True)
    relocate(folder / _FILES, changes.paths, view.path, view.root)
    record = {
        "paths": changes.paths,
        "oversized": changes.oversized,
        "unlisted": sorted(changes.unlisted),
        "manifests": _contents(changes.source, changes.manifests),
        "since_ns": changes.since_ns,
        "saved_ns": time.time_ns(),
    }
    write_atomically(folder / _RECORD, json.dumps(record).encode())


class Inheritance(NamedTuple):
    """The saved files that a new view is given."""

    source: Path
    paths: Sequence[str]
    manifests: Sequence[str]

    def copy_into(self, view: WorkView) -> None:
        """Give the files to a view that has just been filled, or raise `NoRoomForView`."""
        with open_view(view) as opened:
            try:
                copy_paths(self.source, opened.path, self.paths)
                relocate(opened.path, self.paths, view.root, view.path)
            except OSError as error:
                raise NoRoomForView(view.folder, error) from error
        inherit_manifests(view, self.manifests)


def find_inheritance(root: Path, home: Path, name: str | None = None) -> Inheritance | None:
    """Choose what a new view of `root` gets. The user's own changes always win.

    If it goes on with the work called `name`, it gets all that work's files. Otherwise it gets the
    packages that landed work declared and that the user has not installed yet.
    """
    if name and (own := SavedFiles.load(root, home, name)):
        changes = own.changes
        paths = [
            path
            for path in changes.undeclared
            if not (is_coverage_report(path) or changed_since(root, path, changes.since_ns))
        ]
        if own.are_packages_outdated(root):
            return Inheritance(changes.source, paths, ())
        return Inheritance(changes.source, [*paths, *changes.packages], changes.manifests)
    for record in _newest_first(_folder_of(root, home).glob(f"*/{_RECORD}")):
        saved = SavedFiles.load(root, home, record.parent.name)
        if saved and saved.has_packages_for(root) and not saved.are_packages_outdated(root):
            return Inheritance(saved.changes.source, saved.changes.packages, list(saved.manifests))
    return None


def set_expendable(view: WorkView, is_expendable: bool) -> None:
    """Say whether the view may go once it is old, since a snapshot holds its work."""
    if is_expendable:
        (view.folder / _EXPENDABLE).write_bytes(os.fsencode(view.root))
    else:
        (view.folder / _EXPENDABLE).unlink(missing_ok=True)


def discard_old(home: Path) -> None:
    """Remove the saved files and the expendable views that are no longer among the newest."""
    with contextlib.suppress(OSError):  # another command may be doing the same
        folders = _newest_first(saved_files_folder(home).glob("*/*/"))
        for folder in _old_among({folder: folder.parent.name for folder in folders}):
            _discard(folder)
        marks = _newest_first(work_views_folder(home).glob(f"*/{_EXPENDABLE}"))
        workspaces = {mark: os.fsdecode(mark.read_bytes()) for mark in marks}
        for mark in _old_among(workspaces):
            view = WorkView(Path(workspaces[mark]), home, mark.parent.name)
            with contextlib.suppress(UsageError), view.held(0):
                if mark.exists():
                    view.discard()


def _old_among(workspaces: Mapping[Path, str]) -> list[Path]:
    """Select from paths that come newest first, each with its workspace."""
    counts: Counter[str] = Counter()
    cutoff, old = time.time() - KEPT_DAYS * 86400, []
    for path, workspace in workspaces.items():
        counts[workspace] += 1
        if counts[workspace] > KEPT_PER_WORKSPACE or path.stat().st_mtime < cutoff:
            old.append(path)
    return old


def _newest_first(paths: Iterable[Path]) -> list[Path]:
    times = {}
    for path in paths:
        with contextlib.suppress(OSError):
            times[path] = path.stat().st_mtime_ns
    return sorted(times, key=times.__getitem__, reverse=True)


def _folder_of(root: Path, home: Path) -> Path:
    """Return the folder that holds the saved ignored files of this workspace."""
    return saved_files_folder(home) / id_of(os.fsencode(root))


def _contents(folder: Path, paths: Iterable[str]) -> dict[str, str | None]:
    """Map each path to the id of its content, or to None if nothing is there."""
    entries = {path: entry_at(folder, path) for path in paths}
    return {path: entry.content if entry else None for path, entry in entries.items()}


def _discard(folder: Path) -> None:
    """Remove the record first, so that a kill leaves no record without its files."""
    (folder / _RECORD).unlink(missing_ok=True)
    remove(folder)
