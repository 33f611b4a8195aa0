"""A change to the user's files is written down first, so that it can always be taken back."""

import contextlib
import json
import logging
import math
import os
import shutil
import uuid
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from gungnir_loop.checks import NoSnapshot
from gungnir_loop.file_lock import FileLock
from gungnir_loop.files import write_atomically
from gungnir_loop.stored import from_stored, stored, to_stored
from gungnir_loop.text import counted, in_line, listed, printable
from gungnir_loop.workspace import kept_aside
from gungnir_loop.workspace.git.repository import Repository
from gungnir_loop.workspace.store import Objects, Store
from gungnir_loop.workspace.tree import (
    Entry,
    Pair,
    same_entry,
)
from gungnir_loop.workspace.views.location import find_enclosing_view
from gungnir_loop.workspace.writer import ConcurrentEdit, Writer, blocked_paths, entry_at

stored("mode content")(Entry)


@stored("token edits", later="for_a_while head")
class _Record(NamedTuple):
    token: str
    """What the names of its staged files contain."""
    edits: Mapping[str, Pair]
    """The edits by path. A folder's path ends in "/"."""
    for_a_while: bool = False
    """Whether the change is a temporary swap, for which the user's files are backed up."""
    head: str | None = None
    """For a temporary swap, the git commit that was checked out."""


class FolderLock:
    """The lock between all commands in one folder: shared to read it, exclusive to change files."""

    def __init__(self, root: Path, store: Store) -> None:
        self._journal = Journal(root, store)
        self._lock: FileLock | None = None
        with contextlib.suppress(OSError):  # In such a home nobody can begin a change either.
            store.make_folder()
            self._lock = FileLock(_folder_for(root, store))

    def close(self) -> None:
        if self._lock is not None:
            self._lock.close()
            self._lock = None

    def acquire(self, exclusive: bool, wait: bool = True) -> bool:
        """Take the lock, after putting right what a killed holder left half done."""
        if not self.acquire_without_recovery(exclusive, wait):
            return False
        if not self._journal.is_open():
            return True
        if not self.acquire_without_recovery(True, wait):
            return False
        for sentence in self._journal.recover():
            _warn(sentence)
        return self.acquire_without_recovery(exclusive, wait)

    def acquire_without_recovery(self, exclusive: bool, wait: bool) -> bool:
        if self._lock is None:
            return True
        return self._lock.acquire(shared=not exclusive, timeout=math.inf if wait else 0)


@contextlib.contextmanager
def locked_folder(root: Path, store: Store, exclusive: bool) -> Iterator[None]:
    """Hold the folder's lock within the block."""
    with contextlib.closing(FolderLock(root, store)) as lock:
        lock.acquire(exclusive)
        yield


def recover(root: Path, home: Path) -> list[str]:
    """Take back what a killed process left half done in this folder or above it, and say so."""
    root, said = root.resolve(), []
    for folder in (root, *root.parents):
        store = Store.of(folder, home.resolve())
        if (journal := Journal(folder, store)).is_open():
            with contextlib.closing(FolderLock(folder, store)) as lock:
                if lock.acquire_without_recovery(exclusive=True, wait=False):
                    said += journal.recover()
    return said


class Journal:
    """The record of one folder's unfinished change. Use it only under the exclusive lock."""

    def __init__(self, root: Path, store: Store) -> None:
        self._root = root
        self._store = store
        self._path = _folder_for(root, store) / "journal.json"

    def is_open(self) -> bool:
        """Tell whether a change has begun and was neither kept nor taken back."""
        return os.path.lexists(self._path)

    def begin(self, edits: Mapping[str, Pair], for_a_while: bool = False) -> None:
        """Make these edits, all or none. Both sides of each must be in the store."""
        if for_a_while and os.path.lexists(self._root / kept_aside.FOLDER):
            raise NoSnapshot(
                f"files of yours are still set aside; see {self._root / kept_aside.NOTE}"
            )
        record = _Record(uuid.uuid4().hex[:12], edits, for_a_while, self._head(for_a_while))
        try:
            write_atomically(self._path, json.dumps(to_stored(record)).encode())
            if for_a_while:
                files = (p for p, (before, _) in edits.items() if before and not p.endswith("/"))
                kept_aside.keep_aside(self._root, files)
            with self._store.reading() as objects:
                Writer(self._root, objects, record.token).apply(edits)
        except BaseException as error:
            self.take_back()
            if isinstance(error, OSError):
                raise NoSnapshot(f"no file was changed, as one could not be: {error}") from error
            raise

    def keep(self) -> None:
        """Make the change final."""
        self._path.unlink()

    def take_back(
        self, generated: Collection[str] = (), doubtful: Collection[str] = ()
    ) -> str | None:
        """Undo the open change. Return a warning if files were edited meanwhile, which stay.

        The `generated` files are put back regardless. So are the `doubtful`, once they are copied.
        """
        if not self.is_open():
            return None
        try:
            while True:
                with contextlib.suppress(ConcurrentEdit), self._store.reading() as objects:
                    return self._take_back(objects, {*generated, *doubtful}, doubtful)
        except OSError as error:
            raise NoSnapshot(
                f"the files of {self._root} could not be put back: {error}. They are safe in the "
                "store; mend that, then run any gungnir command there"
            ) from error

    def _take_back(
        self, objects: Objects, regardless: Collection[str], doubtful: Collection[str]
    ) -> str | None:
        """Put back the files of the open change, and delete its record.

        A file that was edited meanwhile stays, unless it is in `regardless`. It returns a
        warning about those that stay, or None if there are none.
        """
        token, edits, for_a_while, _ = self._record()
        writer = Writer(self._root, objects, token, durably=True)
        writer.remove_staged(edits)
        back, edited = {}, {}
        for path, (before, after) in edits.items():
            now = entry_at(self._root, path)
            if now == before or (same_entry(now, before) and now != after):
                continue
            is_edited = now is not None and not same_entry(now, after)
            if is_edited and path not in regardless:
                edited[path] = before
                continue
            if is_edited and path in doubtful:
                self._copy_aside(path, token)
            back[path] = (now, before)
        for path in blocked_paths(self._root, back):
            edited[path] = back.pop(path)[1]
        writer.apply(back, regardless, from_kept=for_a_while)
        sentence = self._set_aside(edited, objects, token) if edited else None
        if for_a_while:
            kept_aside.clear(self._root)
        self._path.unlink()
        return sentence

    def _copy_aside(self, path: str, token: str) -> None:
        """Copy a file into the store's folder before it is overwritten, and warn of it."""
        copy = self._store.folder / f"replaced-{token}" / path
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.unlink(missing_ok=True)
        shutil.copyfile(self._root / path, copy, follow_symlinks=False)
        told = f"{path} seems to be the checks' output; what was last written to it is in {copy}"
        _warn(in_line(told))

    def recover(self) -> list[str]:
        """Undo what a killed process left open, and return what to tell the user."""
        if not self.is_open():
            return []
        record = self._record()
        if (
            record.head != self._head(record.for_a_while)
            and (self._root / kept_aside.NOTE).exists()
        ):
            self._path.unlink()  # On another branch the files would be in the wrong place.
            return [f"an interrupted check had set files aside; see {self._root / kept_aside.NOTE}"]
        files = counted(sum(not path.endswith("/") for path in record.edits), "file")
        left = self.take_back()
        done = f"an interrupted command was changing {files} in {self._root}; that is taken back"
        return [done, left] if left else [done]

    def _head(self, is_needed: bool) -> str | None:
        repository = Repository.around(self._root) if is_needed else None
        return repository.head() if repository else None

    def _record(self) -> _Record:
        try:
            return from_stored(json.loads(self._path.read_bytes()), _Record)
        except (ValueError, LookupError, TypeError) as error:
            raise NoSnapshot(f"{self._path} is damaged; move it away to go on") from error

    def _set_aside(self, edited: Mapping[str, Entry | None], objects: Objects, token: str) -> str:
        """Save the earlier versions of files that stay as edited, and return the warning."""
        files = {path: entry for path, entry in edited.items() if not path.endswith("/")}
        sentence = f"edited meanwhile, and so left as found: {listed(list(files))}"
        if copies := {path: (None, entry) for path, entry in files.items() if entry}:
            folder = self._store.folder / f"set-aside-{token}"
            folder.mkdir(exist_ok=True)
            Writer(folder, objects, token, durably=True).apply(copies)
            sentence += f". What was there before is in {folder}"
        return sentence


def _folder_for(root: Path, store: Store) -> Path:
    """Return where the lock and the journal are. A model's view has its own of each."""
    return find_enclosing_view(root, store.folder.parents[2]) or store.folder


def _warn(sentence: str) -> None:
    logging.getLogger(__name__).warning("gungnir: %s", printable(sentence))
