"""The ignored files that a model has changed in its view. They never land unasked."""

import json
import os
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from gungnir_loop.files import write_atomically
from gungnir_loop.workspace import packages
from gungnir_loop.workspace.generated import PACKAGE_FOLDERS, is_cache, is_remade_on_demand
from gungnir_loop.workspace.ignore import IgnoreRules, is_ignored
from gungnir_loop.workspace.paths import copy_paths, is_same, stat_at
from gungnir_loop.workspace.snapshots import is_saved
from gungnir_loop.workspace.tree import Tree, parent_folders
from gungnir_loop.workspace.unlisted_packages import unlisted_files
from gungnir_loop.workspace.views.mirror import remove
from gungnir_loop.workspace.views.open_view import OpenView
from gungnir_loop.workspace.views.relocation import Relocation
from gungnir_loop.workspace.views.view_changes import find_changes
from gungnir_loop.workspace.views.work import WorkView

_INHERITED_MANIFESTS, _SET_ASIDE, _SET_ASIDE_RECORD = "manifests.json", "aside", "aside.json"


class IgnoredChanges(NamedTuple):
    """How the ignored files of a view differ from the user's, apart from caches."""

    source: Path
    """The folder that has the view's version of each. A path that it lacks was removed."""
    paths: Sequence[str] = ()
    """A folder's ends in "/"."""
    manifests: Sequence[str] = ()
    """The manifests and lock files that the user has yet to install from."""
    since_ns: int = 0
    """When the view was filled. The model has not seen what the user wrote after that."""
    oversized: Sequence[str] = ()
    """Changed files that are not ignored, but are too large for a snapshot."""
    git_settings: Sequence[str] = ()
    """The changed hooks and settings of git's, which never land."""
    unlisted: Collection[str] = ()
    """The paths of added packages that nothing declares or needs."""

    @property
    def packages(self) -> list[str]:
        """List the paths that the install command will bring about in the user's folder."""
        return packages.installed_from(
            self.manifests, (path for path in self.paths if path not in self.unlisted)
        )

    @property
    def undeclared(self) -> list[str]:
        """List the changed ignored paths that no install command will bring about."""
        return sorted(set(self.paths).difference(self.packages))


def find_ignored_changes(
    opened: OpenView, rules: IgnoreRules, work: tuple[Tree, Tree], named: Collection[str] = ()
) -> IgnoredChanges:
    """Compare the view's ignored files with the user's.

    `work` has the files that count, before and after. `named` paths are never taken for caches.
    """
    put_back(opened)  # in case a judge was killed
    view, seen, users = opened.view, opened.path, opened.users
    (old, new), changes = work, find_changes(view, users)
    paths = [
        path
        for path in sorted(changes.written | changes.removed)
        if path in named or (path and not is_remade_on_demand(path))
        if is_ignored(rules, path) and not is_same(seen, users, path)
    ]
    edits = old.compared_with(new)
    manifests = {*packages.manifests_among(edits), *_inherited_manifests(view)}
    # The user's folder may lack a package that was declared before the work began.
    new_paths = {path for path in paths if not stat_at(users, path)}
    had = packages.package_records(set(paths) - new_paths).values()
    unlisted: Collection[str] = ()
    if added := set(packages.package_records(paths).values()).difference(had):
        candidates = packages.manifests_among(path for path, _ in new.files())
        manifests.update(each for each in candidates if packages.mentioned_in(seen / each) & added)
        # A project may ignore its lock file.
        locks = [path for path in packages.manifests_among(paths) if not is_cache(path)]
        unlisted = unlisted_files(seen, new_paths, [*candidates, *locks], paths)
    oversized = [path for path, pair in edits.items() if not is_saved(pair)]
    since_ns = view.start.time_ns
    return IgnoredChanges(
        seen, paths, sorted(manifests), since_ns, oversized, changes.git_settings, unlisted
    )


def set_aside(opened: OpenView, paths: Sequence[str]) -> None:
    """Give the view the user's version of these paths, until `put_back` is called."""
    view, seen, users = opened.view, opened.path, opened.users
    aside = view.folder / _SET_ASIDE
    remove(aside)
    aside.mkdir()
    for source, group in opened.group_by_mount(paths).items():
        copy_paths(source, aside, group, link=True)
    write_atomically(view.folder / _SET_ASIDE_RECORD, json.dumps(paths).encode())
    # Build tools go by time, and what the user has built knows nothing of the model's edits.
    copy_paths(users, seen, paths, latest_ns=view.start.time_ns)
    relocate(seen, paths, view.root, view.path)


def put_back(opened: OpenView) -> None:
    """Give the view its own version of what was set aside, if anything was."""
    aside, record = opened.view.folder / _SET_ASIDE, opened.view.folder / _SET_ASIDE_RECORD
    if record.exists():
        for target, group in opened.group_by_mount(json.loads(record.read_bytes())).items():
            copy_paths(aside, target, group, link=True)
        if opened.is_whole:  # Otherwise the next opening must put them back again.
            record.unlink()
            remove(aside)


def relocate(folder: Path, paths: Iterable[str], old: Path, new: Path) -> None:
    """Rewrite the workspace's path in these files, which have moved into a copy or out of one."""
    if old == new:
        return
    relocation = Relocation(old, old, new)
    for path in paths:
        file, info = f"{folder}/{path}", stat_at(folder, path)
        if info and relocation.rewrite(file, info):
            os.utime(file, ns=(info.st_mtime_ns,) * 2, follow_symlinks=False)


def inherit_manifests(view: WorkView, manifests: Sequence[str]) -> None:
    """Record that the view was given the packages which earlier work installed from these."""
    (view.folder / _INHERITED_MANIFESTS).write_text(json.dumps(manifests))


def outermost_ignored(paths: Iterable[str], rules: IgnoreRules) -> list[str]:
    """Shorten a list of paths for a message: an ignored folder stands for all the files in it."""
    names: dict[str, None] = {}
    for path in paths:
        folders = [*parent_folders(path)][::-1]
        is_build_cache = is_cache(path) and PACKAGE_FOLDERS.isdisjoint(path.split("/"))
        if not (path.endswith("/") or is_build_cache) and names.keys().isdisjoint(folders):
            names[next((each for each in folders if is_ignored(rules, each)), path)] = None
    return list(names)


def _inherited_manifests(view: WorkView) -> list[str]:
    file = view.folder / _INHERITED_MANIFESTS
    return json.loads(file.read_bytes()) if file.exists() else []
