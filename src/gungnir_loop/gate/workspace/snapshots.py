"""One workspace's snapshots: taking, comparing and restoring them."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path

from gungnir_loop.checks import NoSnapshot
from gungnir_loop.gate.workspace import patch
from gungnir_loop.gate.workspace.digests import MAX_SAVED_FILE_BYTES, Workspace
from gungnir_loop.gate.workspace.ignore import IgnoreRules
from gungnir_loop.gate.workspace.journal import Journal, entry_at, holding, obstructed
from gungnir_loop.gate.workspace.patch import FileChange as FileChange
from gungnir_loop.gate.workspace.store import Store
from gungnir_loop.gate.workspace.tree import Entry, Pair, Tree, alike, folders_above
from gungnir_loop.text import listed

UNSAVED = f"unreadable or over {MAX_SAVED_FILE_BYTES >> 20} MiB, and so in no snapshot"


class EditedMeanwhile(NoSnapshot):
    """Nothing was changed, because these files are not as they were left."""

    exit_code = 3

    def __init__(self, paths: Sequence[str]) -> None:
        super().__init__(f"edited since: {listed(paths)}")
        self.paths = paths


class Snapshots:
    """Its methods block, and may raise `NoSnapshot`."""

    def __init__(self, root: Path, home: Path) -> None:
        self.root = root.resolve()
        self.home = home.resolve()
        self.store = Store.of(self.root, self.home)

    def take(self, ignore_rules: IgnoreRules | None = None) -> str:
        """It waits while another run has files swapped."""
        with holding(self.root, self.store, exclusive=False):
            return Workspace(self.root, ignore_rules, hidden=self.home).save()

    def digests(self, snapshot: str, only: Callable[[str], bool] | None = None) -> dict[str, str]:
        with self.store.reading() as objects:
            files = objects.tree(snapshot).files()
            return {path: entry.digest for path, entry in files if only is None or only(path)}

    def read(self, snapshot: str, path: str) -> bytes:
        """A file's bytes, or a link's target. `FileNotFoundError` if it was not there."""
        with self.store.reading() as objects:
            (entry,) = objects.tree(snapshot).entries([path]).values()
            if entry is None:
                raise FileNotFoundError(f"{path} is not in the snapshot")
            if not entry.has_content:
                raise NoSnapshot(f"{path} was {UNSAVED}")
            return objects.get(entry.content)

    def differences(self, before: str, after: str) -> dict[str, str]:
        """`changed`, `removed` or `added`, by path."""
        with self.store.reading() as objects:
            return objects.tree(before).differences(objects.tree(after))

    def changes(self, before: str, after: str) -> list[FileChange]:
        return [change for change, _ in self._compared(before, after)]

    def patches(self, before: str, after: str) -> Iterator[tuple[FileChange, bytes]]:
        return ((change, make()) for change, make in self._compared(before, after))

    def patch(self, before: str, after: str) -> bytes:
        return b"".join(text for _, text in self.patches(before, after))

    def restore(
        self, source: str, target: str, except_paths: Collection[str] = (), force: bool = False
    ) -> list[str]:
        """Make the files that differ between the two as in `target`; give those that it changed.

        If one is as in neither, raise `EditedMeanwhile`. With `force` it is lost instead.
        """
        with holding(self.root, self.store, exclusive=True):
            with self.store.reading() as objects:
                expected, wanted = objects.tree(source), objects.tree(target)
                pairs = expected.compared_with(wanted)
            pairs = {path: pair for path, pair in pairs.items() if path not in except_paths}
            require_saved(pairs)
            now = {path: entry_at(self.root, path) for path in pairs}
            if edited := edited_meanwhile(pairs, now):
                if not force:
                    raise EditedMeanwhile(edited)
                Workspace(self.root, hidden=self.home).save()  # for a way back, should it fail
            edits = {p: (now[p], new) for p, (_, new) in pairs.items() if not alike(now[p], new)}
            journal = Journal(self.root, self.store)
            journal.begin(self.with_folders(edits, expected, wanted, empty_ones=True))
            journal.keep()
            return list(edits)

    def with_folders(
        self, edits: Mapping[str, Pair], source: Tree, target: Tree, empty_ones: bool
    ) -> dict[str, Pair]:
        """`edits` with the folders that come and go. Raises if they cannot all be made."""
        require_saved(edits)
        prefixes = source.folders.keys() ^ target.folders.keys()
        above = {prefix for path in edits for prefix in folders_above(path)}
        complete = dict(edits)
        for prefix in above | prefixes if empty_ones else above:
            now, wanted = entry_at(self.root, prefix), target.folders.get(prefix)
            if wanted and not now:
                complete[prefix] = (None, Entry(wanted.mode))
            elif now and not wanted:
                complete[prefix] = (now, None)
        blocked = obstructed(self.root, complete)
        if files := [path for path in blocked if not path.endswith("/")]:
            raise NoSnapshot(f"other files are in the way of {listed(files)}; move them first")
        return {path: pair for path, pair in complete.items() if path not in blocked}

    def _compared(
        self, before: str, after: str
    ) -> Iterator[tuple[FileChange, Callable[[], bytes]]]:
        with self.store.reading() as objects:
            for path, pair in objects.tree(before).compared_with(objects.tree(after)).items():
                yield patch.compare(path, *pair, objects.get)


def edited_meanwhile(pairs: Mapping[str, Pair], now: Mapping[str, Entry | None]) -> list[str]:
    return [path for path, pair in pairs.items() if not any(alike(now[path], e) for e in pair)]


def is_saved(pair: Pair) -> bool:
    return all(entry.has_content for entry in pair if entry)


def require_saved(pairs: Mapping[str, Pair]) -> None:
    if unsaved := [path for path, pair in pairs.items() if not is_saved(pair)]:
        raise NoSnapshot(f"{listed(unsaved)}: {UNSAVED}")
