"""Carrying the edits between two snapshots over to a third."""

import stat
import tempfile
from collections.abc import Callable, Mapping
from typing import NamedTuple

from gungnir_loop.workspace.store import Objects
from gungnir_loop.workspace.tree import Entry, Tree, alike, folders_above, id_of


class Carried(NamedTuple):
    snapshot: str
    paths: list[str]
    """Those whose edits it holds."""
    conflicts: list[str]
    """Those whose edits overlap with how `onto` differs from `before`."""


def carry(
    objects: Objects,
    before: str,
    after: str,
    onto: str,
    wanted: Callable[[str, bool], bool] = lambda path, conflicts: True,
) -> Carried:
    """`onto`, with what changed from `before` to `after`. Where they conflict, that change wins."""
    old, new, target = map(objects.tree, (before, after, onto))
    edits = old.compared_with(new, exactly=True)
    files: dict[str, Entry | None] = {}
    conflicts = []
    for path, found in target.entries(edits).items():
        merged, is_clean = _merged(objects, *edits[path], found)
        conflicts += [] if is_clean else [path]
        if wanted(path, not is_clean):
            files[path] = merged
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
    """A snapshot of `base` with these files instead, less the emptied folders that `like` lacks."""
    tree = objects.overlaid(base, files)
    folders = dict(tree.folders)
    objects.put_listing(b"")
    for prefix in {prefix for path in files if files[path] for prefix in folders_above(path)}:
        folders.setdefault(prefix, Entry(folders[""].mode, id_of(b"")))
    emptied = {prefix for path in files if not files[path] for prefix in folders_above(path)}
    for prefix in sorted(emptied & (folders.keys() - like.folders.keys()), reverse=True):
        has_folders = any(other != prefix and other.startswith(prefix) for other in folders)
        if folders[prefix].content == id_of(b"") and not has_folders:
            del folders[prefix]
    return objects.add_snapshot(tree._replace(folders=folders))


def _merged(
    objects: Objects, before: Entry | None, after: Entry | None, found: Entry | None
) -> tuple[Entry | None, bool]:
    """The file, and whether it came about with no conflict."""
    if alike(found, before) or alike(found, after):
        return after, True
    if not (before and after and found):
        return after, False
    if not all(stat.S_ISREG(each.mode) and each.has_content for each in (before, after, found)):
        return after, False
    text, is_clean = _merged_text(*(objects.get(each.content) for each in (before, after, found)))
    mode = found.mode if after.mode == before.mode else after.mode
    return Entry(mode, objects.put(text)), is_clean


def _merged_text(before: bytes, after: bytes, found: bytes) -> tuple[bytes, bool]:
    import pygit2  # slow to import, and seldom needed
    from pygit2.enums import FileMode, MergeFavor

    with tempfile.TemporaryDirectory(prefix="gungnir-") as folder:
        repository = pygit2.init_repository(folder, bare=True)
        trees = []
        for text in (before, found, after):
            builder = repository.TreeBuilder()
            builder.insert("file", repository.create_blob(text), FileMode.BLOB)
            trees.append(builder.write())
        ancestor, ours, theirs = trees
        is_clean = repository.merge_trees(ancestor, ours, theirs).conflicts is None
        merged = repository.merge_trees(ancestor, ours, theirs, favor=MergeFavor.THEIRS)
        if merged.conflicts is not None:
            return after, False
        return repository[merged["file"].id].read_raw(), is_clean
