"""Working out what landing a change does to the user's folder, and doing it.

Files that count are merged with the user's edits. An ignored file lands only if the user has asked
for it by name, and never over one that they have changed. `git/model_commits.py` lands commits.
"""

import contextlib
import os
import stat
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from gungnir_loop.workspace.ignore import IgnoreRules, is_ignored
from gungnir_loop.workspace.merge import merge_edits, save_overlaid
from gungnir_loop.workspace.paths import changed_since, is_same
from gungnir_loop.workspace.snapshots import Snapshots, is_saved
from gungnir_loop.workspace.store import Objects
from gungnir_loop.workspace.tree import Entry, Pair, Tree, id_of, parent_folders, same_entry
from gungnir_loop.workspace.writer import blocked_paths, entry_at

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
    files, conflicts = merge_edits(objects, old.compared_with(target, exactly=True), edits)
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
        or not any(p in gone or is_file.get(p[:-1]) for p in (prefix, *parent_folders(prefix)))
    }
    return Merge(objects.add_snapshot(tree._replace(folders=folders)), conflicts)


class IgnoredLanding(NamedTuple):
    change: Change | None = None
    """Its snapshots hold only the ignored files that land, and what those replace."""
    refused: Sequence[str] = ()
    """The files that stay as the user has them."""


def ignored_landing(
    snapshots: Snapshots, source: Path, paths: Iterable[str], since_ns: int, work: Change
) -> IgnoredLanding:
    """Plan to make these files as in `source`, but for those that the user wrote since then."""
    root = snapshots.root
    edits: dict[str, Pair] = {}
    refused = []
    with snapshots.store.writing() as objects:
        for path in paths:
            if changed_since(root, path, since_ns) and not is_same(root, source, path):
                refused.append(path)
                continue
            pair = entry_at(root, path, objects), entry_at(source, path, objects)
            if not same_entry(*pair) and is_saved(pair):
                edits[path] = pair
        if not edits:
            return IgnoredLanding(None, refused)
        counted = objects.tree(work.before).compared_with(objects.tree(work.after))
        blocked = blocked_paths(root, {**counted, **edits})
        refused += [path for path in blocked if edits.pop(path, None)]
        sides = ({path: pair[side] for path, pair in edits.items()} for side in (0, 1))
        return IgnoredLanding(Change(*(_snapshot_of(objects, side) for side in sides)), refused)


def lost_uncommitted(
    objects: Objects, change: Change, head: Tree | None, earlier: Sequence[Change]
) -> list[str]:
    """Return the files whose uncommitted content the change takes back to `head`, or removes.

    What the `earlier` changes of the same task wrote is not the user's. A file that was only
    renamed is not lost.
    """
    edits = objects.tree(change.before).compared_with(objects.tree(change.after))
    committed = head.entries(edits) if head else dict.fromkeys(edits)
    users = {path: old for path, (old, new) in edits.items() if same_entry(new, committed[path])}
    for each in reversed(earlier if users else ()):
        before, after = (objects.tree(side).entries(users) for side in each)
        users = {
            path: before[path] if same_entry(e, after[path]) else e for path, e in users.items()
        }
    written = {new.content for _, new in edits.values() if new}
    return [
        path
        for path, entry in users.items()
        if not same_entry(entry, committed[path])
        if not (entry and entry.content in written and edits[path][1] is None)
    ]


def with_ignored(objects: Objects, change: Change, ignored: Iterable[Change]) -> Change:
    """Combine `change` and the changes to ignored files into one, and store its snapshots.

    The ignored ones come in the order of landing.
    """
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
    """Write the change to the user's folder, all or nothing, and return the files changed.

    The ignored files that it writes get the time `since_ns`. Raises `EditedMeanwhile` if a file
    has changed since, or `NoSnapshot`.
    """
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
    lasting = {folder for path in files for folder in parent_folders(path)} - entries.keys()
    known = dict.fromkeys(["", *lasting], Entry(stat.S_IFDIR | 0o755, _NO_FILES)) | folders
    tree = Tree(known | dict(base.folders if base else {}), objects.listing)
    return objects.add_snapshot(objects.overlaid(tree, files))
