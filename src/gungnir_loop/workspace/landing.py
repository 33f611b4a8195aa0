"""Working out what landing a change does to the user's folder. Nothing here writes that folder.

| The model | Then |
|---|---|
| edited files that count | They are merged with the user's edits |
| added or changed an ignored file | It lands, unless the user has changed it too |
| removed one | That lands only in a folder of dependencies or of build output |
| wrote a cache, or in git's folder | That stays behind; `git/commits.py` lands commits |
"""

import contextlib
import os
import re
import stat
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from gungnir_loop.text import listed
from gungnir_loop.workspace.ignore import NEVER_COUNTED, IgnoreRules, is_ignored
from gungnir_loop.workspace.merging import save_overlaid
from gungnir_loop.workspace.snapshots import Snapshots, is_saved
from gungnir_loop.workspace.store import Objects
from gungnir_loop.workspace.three_way import merge
from gungnir_loop.workspace.tree import Entry, Pair, Tree, alike, folders_above, id_of
from gungnir_loop.workspace.views.leavings import Leavings
from gungnir_loop.workspace.writing import entry_at, obstructed

_REBUILT = re.compile(
    r"""(?x) (?:\A|/) (?: node_modules | \.?venv | (?:site|dist)-packages | vendor | \.yarn
    | target | build | dist | \.next | \.nuxt | \.gradle | [^/]*\.egg-info ) /"""
)
_CACHES = NEVER_COUNTED - {".git"}
_CARGO_CACHE = re.compile(r"(?:\A|/)target/(?:debug|release)/(?:deps|incremental|build|\.f\w+)/")
_IN_GIT = re.compile(r"(?s)((?:.*?/)??\.git)(?:/(.*))?")
_GIT_HISTORY = re.compile(r"(?s)HEAD|index|packed-refs|(?:refs|logs|objects(?!/info))/.*|")
_GIT_SETTINGS = re.compile(r"(?s)(?:.*/)?(?:config(?:\.worktree)?|(?:hooks|info)/.*[^/])")
_NO_FILES = id_of(b"")


class Change(NamedTuple):
    """Two snapshots."""

    before: str
    after: str


class Merge(NamedTuple):
    snapshot: str
    conflicts: list[str]


def merged(objects: Objects, change: Change, onto: str, rules: IgnoreRules) -> Merge:
    """`onto` with the change, less its files that are ignored or too large for a snapshot."""
    old, new, target = map(objects.tree, (*change, onto))
    all_edits = old.compared_with(new, exactly=True)
    edits = {
        p: pair for p, pair in all_edits.items() if is_saved(pair) and not is_ignored(rules, p)
    }
    if onto == change.before and edits == all_edits:
        return Merge(change.after, [])
    files, conflicts = merge(objects, old.compared_with(target, exactly=True), edits)
    objects.put_listing(b"")
    made = {
        p: Entry(each.mode, _NO_FILES) for p, each in new.folders.items() if p not in old.folders
    }
    target = target._replace(folders={**made, **target.folders})
    tree = objects.tree(save_overlaid(objects, target, files, new))
    filled = tree.folders_with_files()
    is_file = tree.entries(p[:-1] for p in tree.folders.keys() - filled)
    gone = old.folders.keys() - new.folders.keys()
    folders = {
        prefix: each
        for prefix, each in tree.folders.items()
        if prefix in filled
        or not any(p in gone or is_file.get(p[:-1]) for p in (prefix, *folders_above(prefix)))
    }
    return Merge(objects.add_snapshot(tree._replace(folders=folders)), conflicts)


class Ignored(NamedTuple):
    change: Change | None = None
    """Its snapshots hold only the ignored files that land, and what those replace."""
    warnings: tuple[str, ...] = ()


def ignored_change(
    snapshots: Snapshots,
    left: Leavings,
    seen: Path,
    rules: IgnoreRules,
    work: Change,
    since_ns: int,
) -> Ignored:
    """`seen` is the view, which was filled at `since_ns`. Files too large to save count too."""
    root = snapshots.root
    edits: dict[str, Pair] = {}
    kept, users, settings = [], [], [p for p in left.in_outer_git if _is_git_setting(p)]
    with snapshots.store.writing() as objects:
        counted = objects.tree(work.before).compared_with(objects.tree(work.after))
        unsaved = {path for path, pair in counted.items() if not is_saved(pair)}
        for path in sorted(left.written | left.removed):
            if not _CACHES.isdisjoint(path.split("/")) or _CARGO_CACHE.search(path):
                continue
            if git := _IN_GIT.fullmatch(path):
                is_new = not os.path.lexists(root / git[1])
                if not (is_new and git[2] is not None and _GIT_HISTORY.fullmatch(git[2])):
                    settings += [path] * (_is_git_setting(path) and not path.endswith(".sample"))
                    continue
            if path not in unsaved and not is_ignored(rules, path):
                continue
            if path in left.removed and not _REBUILT.search(path):
                kept += [path] * bool(entry_at(root, path) and not path.endswith("/"))
                continue
            pair = entry_at(root, path, objects), entry_at(seen, path, objects)
            if alike(*pair) or not is_saved(pair):
                continue
            if not path.endswith("/") and _has_changed(root / path, since_ns):
                users.append(path)
            else:
                edits[path] = pair
        for path in obstructed(root, {**counted, **edits}):
            users += [path] * (edits.pop(path, None) is not None)
        change = None
        if edits:
            sides = ({path: pair[side] for path, pair in edits.items()} for side in (0, 1))
            change = Change(*(_snapshot_of(objects, side) for side in sides))
    texts = {
        "the model removed these ignored files, and yours stay": kept,
        "you and the model both changed these ignored files, and yours stay": users,
        "the model changed these of git's hooks and settings, which never land": sorted(settings),
    }
    return Ignored(change, tuple(f"{text}: {listed(ps)}" for text, ps in texts.items() if ps))


def with_ignored(objects: Objects, change: Change, ignored: Iterable[Change]) -> Change:
    """One change that does all of these. The ignored ones come in the order of landing."""
    before: dict[str, Entry | None] = {}
    after: dict[str, Entry | None] = {}
    for each in ignored:
        old, new = map(objects.tree, each)
        pairs = old.compared_with(new, exactly=True)
        for prefix in old.folders.keys() ^ new.folders.keys():
            pairs[prefix] = old.folders.get(prefix), new.folders.get(prefix)
        before = {path: pair[0] for path, pair in pairs.items()} | before
        after |= {path: pair[1] for path, pair in pairs.items()}
    if not after:
        return change
    return Change(
        _snapshot_of(objects, before, objects.tree(change.before)),
        _snapshot_of(objects, after, objects.tree(change.after)),
    )


def land(snapshots: Snapshots, change: Change, ignored: Change | None, since_ns: int) -> list[str]:
    """All or nothing. Raises `EditedMeanwhile` if a file has changed since, or `NoSnapshot`."""
    with snapshots.store.writing() as objects:
        whole = with_ignored(objects, change, [ignored] if ignored else [])
        built = [path for path, _ in objects.tree(ignored.after).files()] if ignored else []
    written = snapshots.restore(*whole)
    # Build tools go by time, and what the model built knows nothing of any later edit.
    for path in set(built).intersection(written):
        with contextlib.suppress(OSError):
            os.utime(snapshots.root / path, ns=(since_ns, since_ns), follow_symlinks=False)
    return written


def _snapshot_of(
    objects: Objects, entries: Mapping[str, Entry | None], base: Tree | None = None
) -> str:
    """Folders that are not among `entries` are left out, or they would come and go with them."""
    objects.put_listing(b"")
    folders = {p: Entry(e.mode, _NO_FILES) for p, e in entries.items() if e and p.endswith("/")}
    files = {path: entry for path, entry in entries.items() if not path.endswith("/")}
    lasting = {folder for path in files for folder in folders_above(path)} - entries.keys()
    known = dict.fromkeys(["", *lasting], Entry(stat.S_IFDIR | 0o755, _NO_FILES)) | folders
    tree = Tree(known | dict(base.folders if base else {}), objects.listing)
    return objects.add_snapshot(objects.overlaid(tree, files))


def _is_git_setting(path: str) -> bool:
    return "/objects/" not in path and _GIT_SETTINGS.fullmatch(path) is not None


def _has_changed(path: Path, since_ns: int) -> bool:
    try:
        return not path.is_dir() and path.lstat().st_ctime_ns >= since_ns
    except OSError:
        return False
