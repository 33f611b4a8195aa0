"""Making edits to the user's files, with no link followed.

Each new file is staged under another name and then renamed, so none is ever half written, and a
full disk stops the edits before they have touched anything.
"""

import contextlib
import os
import shutil
import stat
import time
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from gungnir_loop.text import in_line
from gungnir_loop.workspace.generated import BYTECODE
from gungnir_loop.workspace.kept_aside import kept_path
from gungnir_loop.workspace.scanner import content_id
from gungnir_loop.workspace.store import Objects
from gungnir_loop.workspace.tree import (
    SPECIAL,
    Entry,
    Pair,
    id_of,
    parent_folders,
    same_entry,
    split,
)
from gungnir_loop.workspace.walk import opened_folder

_NO_SUCH_FOLDER = (FileNotFoundError, NotADirectoryError)


class ConcurrentEdit(OSError):
    """A file was edited just before it was to be replaced. Nothing has been changed."""


def entry_at(root: Path, path: str, saving: Objects | None = None) -> Entry | None:
    """Return what is at a path now, and store its content in `saving`, if that is given.

    A folder is found only by a path that ends in "/".
    """
    prefix, name = split(path)
    try:
        with opened_folder(root, prefix) as folder:
            info = os.lstat(name, dir_fd=folder)
            if stat.S_ISDIR(info.st_mode) or path.endswith("/"):
                both = stat.S_ISDIR(info.st_mode) and path.endswith("/")
                return Entry(info.st_mode) if both else None
            if stat.S_ISLNK(info.st_mode):
                target = os.fsencode(os.readlink(name, dir_fd=folder))
                return Entry(info.st_mode, saving.put(target) if saving else id_of(target))
            if stat.S_ISREG(info.st_mode):
                return Entry(info.st_mode, content_id(name, folder, info.st_size, saving))
            return Entry(info.st_mode, SPECIAL)
    except _NO_SUCH_FOLDER:
        return None


def blocked_paths(root: Path, edits: Mapping[str, Pair]) -> list[str]:
    """Return the paths that cannot be made without destroying what `edits` do not name."""
    leaving = {path for path, (_, after) in edits.items() if after is None}

    def keeps_files(prefix: str) -> bool:
        with opened_folder(root, prefix) as folder, os.scandir(folder) as listing:
            inside = [(each.name, each.is_dir(follow_symlinks=False)) for each in listing]
        return any(
            name != BYTECODE and keeps_files(f"{prefix}{name}/")
            if is_folder
            else prefix + name not in leaving
            for name, is_folder in inside
        )

    wanted = [path for path, (before, after) in edits.items() if after and not before]
    needed = {folder for path in wanted for folder in parent_folders(f"{path}x")}
    taken = {each for each in needed if each[:-1] not in leaving and entry_at(root, each[:-1])}
    return [
        path
        for path in wanted
        if not taken.isdisjoint(parent_folders(f"{path}x"))
        or (not path.endswith("/") and entry_at(root, f"{path}/") and keeps_files(f"{path}/"))
    ]


class Writer:
    """Writes stored files into a folder. `token` marks its staged files."""

    def __init__(self, root: Path, objects: Objects, token: str, durably: bool = False) -> None:
        self._root = root
        self._objects = objects
        self._staged_name = f".gungnir-{token}-"
        self._durably = durably

    def apply(
        self, edits: Mapping[str, Pair], regardless: Collection[str] = (), from_kept: bool = False
    ) -> None:
        """Make these edits, unless a file that is not in `regardless` has been edited meanwhile.

        With `from_kept`, a file that has a backup comes back itself, and not as a copy.
        """
        wanted = {path: after for path, (_, after) in sorted(edits.items()) if after}
        staged = {}
        for number, (path, entry) in enumerate(wanted.items()):
            if from_kept and self._was_kept(path):
                staged[path] = kept_path(path)
            elif not path.endswith("/"):
                try:
                    staged[path] = self._stage(path, entry, f"{self._staged_name}{number}")
                except OSError as error:  # It names the staged file, which the user never sees.
                    raise OSError(error.errno, error.strerror, path) from error
        self._wait_for_new_mtime(staged)
        for path, (before, _) in edits.items():
            is_watched = not path.endswith("/") and path not in regardless
            if is_watched and not same_entry(entry_at(self._root, path), before):
                raise ConcurrentEdit(f"{in_line(path)} was edited just now")
        for path in sorted(edits.keys() - wanted.keys(), reverse=True):
            self._remove(path)
        for path, entry in wanted.items():
            if path in staged:
                self._place(staged[path], path)
            else:
                self._make_folder(path, entry.mode)

    def remove_staged(self, paths: Iterable[str]) -> None:
        """Remove the staged files that an interrupted `apply` of these paths has left."""
        for prefix in {""}.union(*map(parent_folders, paths)):
            with contextlib.suppress(*_NO_SUCH_FOLDER), opened_folder(self._root, prefix) as folder:
                for name in os.listdir(folder):  # noqa: PTH208
                    if name.startswith(self._staged_name):
                        os.unlink(name, dir_fd=folder)

    def _was_kept(self, path: str) -> bool:
        """Tell whether a file has a backup on the same file system, which can be renamed back."""
        prefix = next((each for each in parent_folders(path) if entry_at(self._root, each)), "")
        with contextlib.suppress(OSError):
            kept, place = (self._root / kept_path(path)).lstat(), (self._root / prefix).stat()
            return kept.st_dev == place.st_dev
        return False

    def _stage(self, path: str, entry: Entry, name: str) -> str:
        """Write a file under a temporary name in the nearest existing folder. Return its path."""
        prefix = next((each for each in parent_folders(path) if entry_at(self._root, each)), "")
        with opened_folder(self._root, prefix) as folder:
            if stat.S_ISLNK(entry.mode):
                os.symlink(self._objects.get(entry.content), name, dir_fd=folder)
            else:
                flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
                with os.fdopen(os.open(name, flags, 0o600, dir_fd=folder), "wb") as stream:
                    stream.writelines(self._objects.pieces(entry.content))
                    stream.flush()
                    os.fchmod(stream.fileno(), entry.mode & 0o777)
                    if self._durably:
                        os.fsync(stream.fileno())
            _give_to_owner(name, folder)
        return prefix + name

    def _wait_for_new_mtime(self, staged: Mapping[str, str]) -> None:
        """Wait for the next second if Python's bytecode would take a new file for the old one."""
        for path, draft in staged.items():
            with contextlib.suppress(*_NO_SUCH_FOLDER):
                old, new = (self._root / path).lstat(), (self._root / draft).lstat()
                while old.st_size == new.st_size and int(old.st_mtime) == int(now := time.time()):
                    time.sleep(1 - now % 1)

    def _place(self, draft: str, path: str) -> None:
        """Rename a staged file to its path, with the present time, making its folder if needed.

        A tree of empty folders at that path is removed first.
        """
        (source, draft_name), (target, name) = split(draft), split(path)
        if source != target:
            self._make_folder(target, None)
        if entry_at(self._root, f"{path}/"):
            self._remove_empty_tree(f"{path}/")
        with opened_folder(self._root, source) as old, opened_folder(self._root, target) as new:
            now = time.time_ns()  # It must be newer than all that was built from the old file.
            os.utime(draft_name, ns=(now, now), dir_fd=old, follow_symlinks=False)
            os.rename(draft_name, name, src_dir_fd=old, dst_dir_fd=new)

    def _make_folder(self, path: str, mode: int | None) -> None:
        """Make a folder and its missing parents, unless it exists.

        If `mode` is given, the new folder gets it, and its owner always has full access.
        """
        if not path or entry_at(self._root, path):
            return
        prefix, name = split(path)
        self._make_folder(prefix, None)
        with opened_folder(self._root, prefix) as folder:
            os.mkdir(name, dir_fd=folder)
            _give_to_owner(name, folder)
        if mode is not None:
            with opened_folder(self._root, path) as made:
                os.fchmod(made, stat.S_IMODE(mode) | stat.S_IRWXU)

    def _remove(self, path: str) -> None:
        """Remove a file, or a folder that holds only bytecode, which would pass for a package."""
        prefix, name = split(path)
        with contextlib.suppress(*_NO_SUCH_FOLDER), opened_folder(self._root, prefix) as folder:
            if not path.endswith("/"):
                os.unlink(name, dir_fd=folder)
                return
            with opened_folder(self._root, path) as inner:
                inside = os.listdir(inner)  # noqa: PTH208
                if inside == [BYTECODE] and entry_at(self._root, f"{path}{BYTECODE}/"):
                    shutil.rmtree(inside.pop(), dir_fd=inner)
            if not inside:
                os.rmdir(name, dir_fd=folder)

    def _remove_empty_tree(self, path: str) -> None:
        with opened_folder(self._root, path) as folder, os.scandir(folder) as listing:
            inner = [each.name for each in listing if each.is_dir(follow_symlinks=False)]
        for name in set(inner) - {BYTECODE}:
            self._remove_empty_tree(f"{path}{name}/")
        self._remove(path)


def _give_to_owner(name: str, folder: int) -> None:
    """Give a new file to its folder's owner, since in a container we are often root."""
    if os.geteuid() == 0 and (owner := os.fstat(folder)).st_uid != 0:
        with contextlib.suppress(OSError):
            os.chown(name, owner.st_uid, owner.st_gid, dir_fd=folder, follow_symlinks=False)
