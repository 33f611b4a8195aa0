"""One workspace's snapshots: taking, comparing and restoring them."""

import contextlib
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path

from gungnir_loop.checks import NoSnapshot
from gungnir_loop.text import in_line, listed
from gungnir_loop.workspace import patch
from gungnir_loop.workspace.ignore import IgnoreRules
from gungnir_loop.workspace.journal import Journal, locked_folder
from gungnir_loop.workspace.patch import FileChange as FileChange
from gungnir_loop.workspace.scanner import MAX_SAVED_FILE_BYTES, Workspace
from gungnir_loop.workspace.store import Store
from gungnir_loop.workspace.tree import Entry, Pair, Tree, parent_folders, same_entry
from gungnir_loop.workspace.writer import blocked_paths, entry_at

UNSAVED = f"unreadable or over {MAX_SAVED_FILE_BYTES >> 20} MiB, and so in no snapshot"


class EditedMeanwhile(NoSnapshot):
    """Nothing was changed, because these files are not as they were left."""

    exit_code = 3

    def __init__(self, paths: Sequence[str], how: str = "edited since") -> None:
        super().__init__(f"{how}: {listed(paths)}")
        self.paths = paths


class Snapshots:
    """The snapshots of one workspace. Every method blocks, and may raise `NoSnapshot`."""

    def __init__(self, root: Path, home: Path) -> None:
        self.root = root.resolve()
        self.home = home.resolve()
        self.store = Store.of(self.root, self.home)

    def take(self, ignore_rules: IgnoreRules | None = None) -> str:
        """Take a snapshot and return its id. It waits while another run has files swapped."""
        with locked_folder(self.root, self.store, exclusive=False):
            return Workspace(self.root, ignore_rules, hidden=self.home).save()

    def digests(self, snapshot: str, only: Callable[[str], bool] | None = None) -> dict[str, str]:
        """Return the digest of each file in a snapshot, or of those that `only` accepts."""
        with self.store.reading() as objects:
            files = objects.tree(snapshot).files()
            return {path: entry.digest for path, entry in files if only is None or only(path)}

    def read(self, snapshot: str, path: str) -> bytes:
        """Return a file's bytes or a link's target, or raise `FileNotFoundError`."""
        with self.store.reading() as objects:
            (entry,) = objects.tree(snapshot).entries([path]).values()
            if entry is None:
                raise FileNotFoundError(f"{path} is not in the snapshot")
            if not entry.has_content:
                raise NoSnapshot(f"{in_line(path)} was {UNSAVED}")
            return objects.get(entry.content)

    def differences(self, before: str, after: str) -> dict[str, str]:
        """Return `changed`, `removed` or `added` for each file that differs."""
        with self.store.reading() as objects:
            return objects.tree(before).differences(objects.tree(after))

    def changes(self, before: str, after: str) -> list[FileChange]:
        """Return each file that differs, with its counts of lines."""
        return [change for change, _ in self._compared(before, after)]

    def patches(
        self, before: str, after: str, prefix: str = ""
    ) -> Iterator[tuple[FileChange, bytes]]:
        """Yield each file that differs, with its patch. `prefix` goes before each path."""
        return ((change, make()) for change, make in self._compared(before, after, prefix))

    def restore(
        self,
        source: str,
        target: str,
        except_paths: Collection[str] = (),
        force: bool = False,
        redo_as: str = "",
    ) -> list[str]:
        """Change the folder from snapshot `source` to `target`, and return the files changed.

        A file that matches neither raises `EditedMeanwhile`, unless `force` is given. What is
        replaced is kept for `redo` if it was edited, or if `redo_as` gives a name for it.
        """
        with locked_folder(self.root, self.store, exclusive=True):
            paths = self._restore(source, target, except_paths, force, redo_as, bool(redo_as))
        return _files_among(paths)

    def redo(self, name: str | None = None, force: bool = False) -> tuple[str, list[str]] | None:
        """Bring back what the latest restore of that name replaced. Return its name and files."""
        query = "SELECT rowid, name, placed, replaced FROM redos ORDER BY rowid DESC"
        with locked_folder(self.root, self.store, exclusive=True):
            with self.store.reading() as objects:
                rows = [row for row in objects.query(query) if name in (None, row[1])]
            for row, named, placed, replaced in rows:
                paths = self._restore(placed, replaced, (), force, named, False)
                with contextlib.suppress(NoSnapshot), self.store.writing() as objects:
                    objects.query("DELETE FROM redos WHERE rowid = ?", row)
                if paths:  # Otherwise that restore had failed, or was redone already.
                    return named, _files_among(paths)
        return None

    def _restore(
        self,
        source: str,
        target: str,
        except_paths: Collection[str],
        force: bool,
        name: str,
        always_keep: bool,
    ) -> list[str]:
        """Restore under the folder's lock. Return the paths of the files and folders changed."""
        with self.store.writing() as objects:
            expected, wanted = objects.tree(source), objects.tree(target)
            differing, excepted = expected.compared_with(wanted, exactly=True), set(except_paths)
            pairs = {path: pair for path, pair in differing.items() if path not in excepted}
            require_saved(pairs)
            try:
                now = {path: entry_at(self.root, path, objects) for path in pairs}
            except OSError as error:
                raise NoSnapshot(f"no file was changed, as one cannot be read: {error}") from error
            edited = [
                p for p, pair in pairs.items() if not any(same_entry(now[p], e) for e in pair)
            ]
            if edited and not force:
                raise EditedMeanwhile(edited)
            edits = {p: (now[p], new) for p, (_, new) in pairs.items() if now[p] != new}
            complete = self.with_folders(edits, expected, wanted, empty_ones=True)
            if complete and (always_keep or edited):
                found = {path: now.get(path, new) for path, (_, new) in differing.items()}
                replaced = objects.add_snapshot(objects.overlaid(expected, found))
                row = name, time.time(), target, replaced
                objects.query("INSERT INTO redos VALUES (?, ?, ?, ?)", *row)
        journal = Journal(self.root, self.store)
        journal.begin(complete)
        journal.keep()
        return list(complete)

    def with_folders(
        self, edits: Mapping[str, Pair], source: Tree, target: Tree, empty_ones: bool
    ) -> dict[str, Pair]:
        """Add the folders to make and remove to `edits`. Raise if other files are in the way."""
        require_saved(edits)
        prefixes = source.folders.keys() ^ target.folders.keys()
        above = {prefix for path in edits for prefix in parent_folders(path)}
        if not empty_ones:  # An empty folder must still give way to a file.
            prefixes = {
                p for p in prefixes if any(f[:-1] in edits for f in (p, *parent_folders(p)))
            }
        complete = dict(edits)
        for prefix in above | prefixes:
            now, wanted = entry_at(self.root, prefix), target.folders.get(prefix)
            if wanted and not now:
                complete[prefix] = (None, Entry(wanted.mode))
            elif now and not wanted:
                complete[prefix] = (now, None)
        blocked = blocked_paths(self.root, complete)
        if files := [path for path in blocked if not path.endswith("/")]:
            raise NoSnapshot(f"other files are in the way of {listed(files)}; move them first")
        return {path: pair for path, pair in complete.items() if path not in blocked}

    def _compared(
        self, before: str, after: str, prefix: str = ""
    ) -> Iterator[tuple[FileChange, Callable[[], bytes]]]:
        with self.store.reading() as objects:
            for path, pair in objects.tree(before).compared_with(objects.tree(after)).items():
                yield patch.compare(prefix + path, *pair, objects.get)


def _files_among(paths: Sequence[str]) -> list[str]:
    return [path for path in paths if not path.endswith("/")]


def is_saved(pair: Pair) -> bool:
    """Tell whether the store has the content of both sides of an edit."""
    return all(entry.has_content for entry in pair if entry)


def require_saved(pairs: Mapping[str, Pair]) -> None:
    if unsaved := [path for path, pair in pairs.items() if not is_saved(pair)]:
        raise NoSnapshot(f"{listed(unsaved)}: {UNSAVED}")
