"""Merging a change with what the user did meanwhile, as git would. libgit2 does the merging."""

import os
import stat
import tempfile
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import quote, unquote

from gungnir_loop.workspace.store import Objects
from gungnir_loop.workspace.tree import Entry, Pair, alike, folders_above


class Merged(NamedTuple):
    files: dict[str, Entry | None]
    """To put in the place of the user's. A conflict in a text has markers; others are left out."""
    conflicts: list[str]


def merge(objects: Objects, users: Mapping[str, Pair], change: Mapping[str, Pair]) -> Merged:
    """Both are edits of one state, by path."""
    change = {
        path: pair
        for path, pair in change.items()
        if path not in users or not alike(users[path][1], pair[1]) or pair[1] is None
    }
    if not (met := _meeting(users, change) | _meeting(change, users)):
        return Merged({path: after for path, (_, after) in change.items()}, [])
    # A file can have been renamed only if it was removed, and only to one that was added.
    ours, theirs = (
        {p: pair for p, pair in side.items() if _is_saved(pair) and (p in met or None in pair)}
        for side in (users, change)
    )
    merged = _by_libgit2(objects, ours, theirs)
    unsaved = {path for path in met & users.keys() if path not in ours}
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
    present = {path: after for path, (_, after) in users.items()} | files
    standing = {path for path, entry in present.items() if entry}
    folders = {folder[:-1] for path in standing for folder in folders_above(path)}
    for path in folders & standing:
        conflicts.add(path)
        files = {p: e for p, e in files.items() if p != path and not p.startswith(f"{path}/")}
    return Merged(files, sorted(conflicts))


def _is_saved(pair: Pair) -> bool:
    return all(entry.has_content for entry in pair if entry)


def _meeting(one: Mapping[str, Pair], other: Mapping[str, Pair]) -> set[str]:
    """The paths of `one` that `other` edits too, or edits a file in the place of a folder of."""
    return {
        path
        for path in one
        if path in other or any(folder[:-1] in other for folder in folders_above(path))
    }


def _by_libgit2(objects: Objects, ours: Mapping[str, Pair], theirs: Mapping[str, Pair]) -> Merged:
    import pygit2  # slow to import, and seldom needed
    from pygit2.enums import FileMode

    base = {path: before for path, (before, _) in {**ours, **theirs}.items()}
    mine, other = (base | {p: after for p, (_, after) in side.items()} for side in (ours, theirs))
    with tempfile.TemporaryDirectory(prefix="gungnir-") as folder:
        repository = pygit2.init_repository(folder, bare=True)

        def tree_of(files: Mapping[str, Entry | None]) -> pygit2.Oid:
            index = pygit2.Index()
            for path, entry in files.items():
                if entry:
                    blob = repository.create_blob(objects.get(entry.content))
                    index.add(pygit2.IndexEntry(_plain(path), blob, FileMode(entry.git_mode)))
            return index.write_tree(repository)

        index = repository.merge_trees(tree_of(base), tree_of(mine), tree_of(other))
        files: dict[str, Entry | None] = {}
        conflicts: set[str] = set()
        for sides in index.conflicts or ():
            paths = {_real(each.path) for each in sides if each}
            conflicts |= paths
            if len(paths) == 1 and all(each and stat.S_ISREG(each.mode) for each in sides[1:]):
                path = paths.pop()
                texts = [repository[each.id].read_raw() if each else b"" for each in sides]
                if (users := mine[path]) and not any(b"\0" in text for text in texts):
                    files[path] = Entry(users.mode, objects.put(_with_markers(folder, texts)))
        results = {_real(each.path): each for each in index}
        for path in {*base, *results} - conflicts:
            entry = None
            if found := results.get(path):
                content = objects.put(repository[found.id].read_raw())
                entry = Entry(
                    _permissions(found.mode, base[path], mine[path], other[path]), content
                )
            if entry != mine[path]:
                files[path] = entry
    return Merged(files, sorted(conflicts))


def _with_markers(folder: str, texts: list[bytes]) -> bytes:
    """As Latin-1, since pygit2 gives the result as text."""
    import pygit2
    from pygit2.enums import FileMode

    repository = pygit2.Repository(folder)
    sides = (
        pygit2.IndexEntry(
            name, repository.create_blob(text.decode("latin-1").encode()), FileMode.BLOB
        )
        for name, text in zip(("before", "yours", "the run's"), texts, strict=True)
    )
    merged = repository.merge_file_from_index(*sides, use_deprecated=False)  # type: ignore
    return str(merged.contents).encode("latin-1")


def _permissions(git_mode: int, base: Entry | None, *sides: Entry | None) -> int:
    """Git knows only the executable bit. The rest comes from the side that changed it."""
    fitting = [each.mode for each in sides if each and each.git_mode == git_mode]
    fitting.sort(key=lambda mode: base is not None and mode == base.mode)
    return fitting[0] if fitting else int(git_mode) | 0o777 * stat.S_ISLNK(git_mode)


def _plain(path: str) -> str:
    """A name that libgit2 neither refuses nor reads as a setting."""
    return quote(os.fsencode(path)).replace(".", "%2E").replace("~", "%7E")


def _real(path: object) -> str:
    return unquote(str(path), errors="surrogateescape")
