"""Three-way merges of snapshots. libgit2 merges the contents, so no `git` program is needed.

Landing uses `merge_edits`, which follows renames and marks conflicts as git does. The bookkeeping
of whose edit is whose uses `carry_edits`, which goes path by path and lets one side win.
"""

import os
import stat
import tempfile
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import quote, unquote

from gungnir_loop.workspace.snapshots import is_saved
from gungnir_loop.workspace.store import Objects
from gungnir_loop.workspace.tree import Entry, Pair, Tree, id_of, parent_folders, same_entry

if TYPE_CHECKING:
    import pygit2


class MergedFiles(NamedTuple):
    files: dict[str, Entry | None]
    """What replaces the user's files. A conflict in a text has markers; others are left out."""
    conflicts: list[str]


class Carried(NamedTuple):
    snapshot: str
    paths: list[str]
    """The files whose edits the snapshot has taken."""
    conflicts: list[str]
    """The files whose edits overlap with how `onto` differs from `before`."""


def merge_edits(
    objects: Objects, users: Mapping[str, Pair], change: Mapping[str, Pair]
) -> MergedFiles:
    """Merge a change with the user's edits of the same state. Both are given by path."""
    change = {
        path: pair
        for path, pair in change.items()
        if path not in users or not same_entry(users[path][1], pair[1]) or pair[1] is None
    }
    if not (overlaps := _overlapping(users, change) | _overlapping(change, users)):
        return MergedFiles({path: after for path, (_, after) in change.items()}, [])
    # A file can have been renamed only if it was removed, and only to one that was added.
    ours, theirs = (
        {p: pair for p, pair in side.items() if is_saved(pair) and (p in overlaps or None in pair)}
        for side in (users, change)
    )
    merged = _merge_trees(objects, ours, theirs, theirs_win=False)
    unsaved = {path for path in overlaps & users.keys() if path not in ours}
    conflicts = {*merged.conflicts, *unsaved}
    files = {path: after for path, (_, after) in change.items() if path not in theirs}
    files |= {path: entry for path, entry in merged.files.items() if path not in unsaved}
    for path in users.keys() & change.keys():
        # libgit2 would follow a rename with a file that has become a link, and git does not.
        before, sides = change[path][0], (users[path][1], change[path][1])
        kinds = {stat.S_IFMT(each.mode) for each in (before, *sides) if each}
        if before and None in sides and len(kinds) > 1:
            conflicts.add(path)
            files.pop(path, None)
    # No file can stand where a folder does.
    results = {path: after for path, (_, after) in users.items()} | files
    present = {path for path, entry in results.items() if entry}
    folders = {folder[:-1] for path in present for folder in parent_folders(path)}
    for path in folders & present:
        conflicts.add(path)
        files = {p: e for p, e in files.items() if p != path and not p.startswith(f"{path}/")}
    return MergedFiles(files, sorted(conflicts))


def carry_edits(
    objects: Objects,
    before: str,
    after: str,
    onto: str,
    wanted: Callable[[str, bool], bool] = lambda path, conflicts: True,
) -> Carried:
    """Apply what changed from `before` to `after` to the snapshot `onto`, winning each conflict.

    `wanted` chooses the files to take, by their path and by whether they conflict.
    """
    old, new, target = map(objects.tree, (before, after, onto))
    edits = old.compared_with(new, exactly=True)
    overlaps = {
        path: (edits[path][0], found)
        for path, found in target.entries(edits).items()
        if not any(same_entry(found, side) for side in edits[path])
    }
    texts = {p: pair for p, pair in overlaps.items() if all(map(_is_file, (*pair, edits[p][1])))}
    results = {path: entry for path, (_, entry) in edits.items()}
    conflicts = overlaps.keys() - texts.keys()
    if texts:
        merged = _merge_trees(objects, texts, {p: edits[p] for p in texts}, theirs_win=True)
        results |= {path: found for path, (_, found) in texts.items()} | merged.files
        conflicts.update(merged.conflicts)
    files = {path: entry for path, entry in results.items() if wanted(path, path in conflicts)}
    if onto == before and len(files) == len(edits):
        return Carried(after, sorted(files), [])
    # Folders come and go with the edits, empty ones too.
    made = {prefix: each for prefix, each in new.folders.items() if prefix not in old.folders}
    objects.put_listing(b"")
    empty = {prefix: Entry(each.mode, id_of(b"")) for prefix, each in made.items()}
    target = target._replace(folders={**empty, **target.folders})
    return Carried(save_overlaid(objects, target, files, new), sorted(files), sorted(conflicts))


def save_overlaid(
    objects: Objects, base: Tree, files: Mapping[str, Entry | None], like: Tree
) -> str:
    """Save `base` with these files replaced. A folder left empty stays only if `like` has it."""
    tree = objects.overlaid(base, files)
    folders = dict(tree.folders)
    objects.put_listing(b"")
    for prefix in {prefix for path in files if files[path] for prefix in parent_folders(path)}:
        folders.setdefault(prefix, Entry(folders[""].mode, id_of(b"")))
    emptied = {prefix for path in files if not files[path] for prefix in parent_folders(path)}
    for prefix in sorted(emptied & (folders.keys() - like.folders.keys()), reverse=True):
        has_folders = any(other != prefix and other.startswith(prefix) for other in folders)
        if folders[prefix].content == id_of(b"") and not has_folders:
            del folders[prefix]
    return objects.add_snapshot(tree._replace(folders=folders))


def _is_file(entry: Entry | None) -> bool:
    return entry is not None and stat.S_ISREG(entry.mode) and entry.has_content


def _overlapping(one: Mapping[str, Pair], other: Mapping[str, Pair]) -> set[str]:
    """Return the paths of `one` that `other` edits too, or that lie below a file that it edits."""
    return {
        path
        for path in one
        if path in other or any(folder[:-1] in other for folder in parent_folders(path))
    }


def _merge_trees(
    objects: Objects, ours: Mapping[str, Pair], theirs: Mapping[str, Pair], theirs_win: bool
) -> MergedFiles:
    """Merge two sets of edits in a scratch repository, and return what differs from `ours`.

    A conflict in a text gets markers, or with `theirs_win`, their side's lines.
    """
    import pygit2  # It is slow to import, and seldom needed.
    from pygit2.enums import FileMode, MergeFavor

    base = {path: before for path, (before, _) in {**ours, **theirs}.items()}
    mine, other = (base | {p: after for p, (_, after) in side.items()} for side in (ours, theirs))
    with tempfile.TemporaryDirectory(prefix="gungnir-") as folder:
        repository = pygit2.init_repository(folder, bare=True)

        def write_tree(files: Mapping[str, Entry | None]) -> pygit2.Oid:
            index = pygit2.Index()
            for path, entry in files.items():
                if entry:
                    blob = repository.create_blob(objects.get(entry.content))
                    index.add(pygit2.IndexEntry(_escaped(path), blob, FileMode(entry.git_mode)))
            return index.write_tree(repository)

        trees = write_tree(base), write_tree(mine), write_tree(other)
        index = repository.merge_trees(*trees)
        conflicts = _conflicting_paths(index)
        if conflicts and theirs_win:
            index = repository.merge_trees(*trees, favor=MergeFavor.THEIRS)
        files: dict[str, Entry | None] = {}
        for sides in index.conflicts or ():
            paths = {_unescaped(each.path) for each in sides if each}
            if len(paths) == 1 and all(each and stat.S_ISREG(each.mode) for each in sides[1:]):
                path = paths.pop()
                texts = [repository[each.id].read_raw() if each else b"" for each in sides]
                if (users := mine[path]) and not any(b"\0" in text for text in texts):
                    files[path] = Entry(users.mode, objects.put(_with_markers(repository, texts)))
        results = {_unescaped(each.path): each for each in index}
        for path in {*base, *results} - _conflicting_paths(index):
            entry = None
            if found := results.get(path):
                mode = _permissions(found.mode, base[path], mine[path], other[path])
                entry = Entry(mode, objects.put(repository[found.id].read_raw()))
            if entry != mine[path]:
                files[path] = entry
    return MergedFiles(files, sorted(conflicts))


def _conflicting_paths(index: "pygit2.Index") -> set[str]:
    return {_unescaped(each.path) for sides in index.conflicts or () for each in sides if each}


def _with_markers(repository: "pygit2.Repository", texts: list[bytes]) -> bytes:
    """Merge three texts with conflict markers. They pass as Latin-1, since pygit2 returns text."""
    import pygit2
    from pygit2.enums import FileMode

    sides = (
        pygit2.IndexEntry(
            name, repository.create_blob(text.decode("latin-1").encode()), FileMode.BLOB
        )
        for name, text in zip(("before", "yours", "the run's"), texts, strict=True)
    )
    merged = repository.merge_file_from_index(*sides, use_deprecated=False)  # type: ignore
    return str(merged.contents).encode("latin-1")


def _permissions(git_mode: int, base: Entry | None, *sides: Entry | None) -> int:
    """Complete git's mode, which has only the executable bit, from the side that changed it."""
    fitting = [each.mode for each in sides if each and each.git_mode == git_mode]
    fitting.sort(key=lambda mode: base is not None and mode == base.mode)
    if fitting:
        return fitting[0]
    return int(git_mode) | 0o777 if stat.S_ISLNK(git_mode) else int(git_mode)


def _escaped(path: str) -> str:
    """Return a name that libgit2 neither refuses nor reads as a setting."""
    return quote(os.fsencode(path)).replace(".", "%2E").replace("~", "%7E")


def _unescaped(path: object) -> str:
    return unquote(str(path), errors="surrogateescape")
