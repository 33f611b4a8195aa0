"""The ignored files that a model has changed in its view. They never land unasked."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from gungnir_loop.workspace import packages
from gungnir_loop.workspace.ignore import NEVER_COUNTED, IgnoreRules, is_ignored
from gungnir_loop.workspace.paths import is_same, stat_at
from gungnir_loop.workspace.snapshots import is_saved
from gungnir_loop.workspace.tree import Tree, folders_above
from gungnir_loop.workspace.views.view_changes import ViewChanges
from gungnir_loop.workspace.views.work import WorkView

_CACHE_FOLDERS = NEVER_COUNTED | {".cache", ".vite", ".vite-temp", ".turbo", ".gradle"}
_CARGO_CACHE = re.compile(r"(?:\A|/)target/(?:debug|release)/(?:deps|incremental|build|\.f\w+)/")
_INHERITED_MANIFESTS = "manifests.json"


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

    @property
    def packages(self) -> list[str]:
        """The paths that the install command will bring about in the user's folder."""
        return packages.installed_from(self.manifests, self.paths)

    @property
    def undeclared(self) -> list[str]:
        """The other paths."""
        return sorted(set(self.paths).difference(self.packages))


def find_ignored_changes(
    view: WorkView,
    changes: ViewChanges,
    *,
    seen: Path,
    users: Path,
    rules: IgnoreRules,
    old: Tree,
    new: Tree,
) -> IgnoredChanges:
    """Compare the view, which is found at `seen`, with the user's folder, found at `users`.

    `old` and `new` hold the files that count, before and after the work.
    """
    paths = [
        path
        for path in sorted(changes.written | changes.removed)
        if path and not _is_cache(path) and is_ignored(rules, path)
        if not is_same(seen, users, path)
    ]
    edits = old.compared_with(new)
    manifests = {*packages.manifests_among(edits), *_inherited_manifests(view)}
    # The user's folder may lack a package that was declared before the work began.
    had = packages.package_names(path for path in paths if stat_at(users, path))
    if added := packages.package_names(paths) - had:
        candidates = packages.manifests_among(path for path, _ in new.files())
        manifests.update(each for each in candidates if packages.declares_any(seen / each, added))
    oversized = [path for path, pair in edits.items() if not is_saved(pair)]
    return IgnoredChanges(seen, paths, sorted(manifests), view.start.time_ns, oversized)


def inherit_manifests(view: WorkView, manifests: Sequence[str]) -> None:
    """Record that the view was given the packages which earlier work installed from these."""
    (view.folder / _INHERITED_MANIFESTS).write_text(json.dumps(manifests))


def outermost_ignored(paths: Iterable[str], rules: IgnoreRules) -> list[str]:
    """Shorten a list of paths for a message: an ignored folder stands for all the files in it."""
    names: dict[str, None] = {}
    for path in paths:
        folders = [*folders_above(path)][::-1]
        if not path.endswith("/") and names.keys().isdisjoint(folders):
            names[next((each for each in folders if is_ignored(rules, each)), path)] = None
    return list(names)


def group_by_mount(view: WorkView, seen: Path, paths: Sequence[str]) -> dict[Path, list[str]]:
    """Group paths by the folder to reach them through, since no hard link can cross a mount."""
    targets = (mount.target for mount in view.mounts[1:] if mount.target.is_relative_to(view.root))
    mounted = tuple(f"{target.relative_to(view.root)}/" for target in targets)
    groups: dict[Path, list[str]] = {}
    for path in paths:
        groups.setdefault(seen if path.startswith(mounted) else view.tree, []).append(path)
    return groups


def _inherited_manifests(view: WorkView) -> list[str]:
    file = view.folder / _INHERITED_MANIFESTS
    return json.loads(file.read_bytes()) if file.exists() else []


def _is_cache(path: str) -> bool:
    return not _CACHE_FOLDERS.isdisjoint(path.split("/")) or bool(_CARGO_CACHE.search(path))
