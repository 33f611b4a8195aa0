"""Comparing and copying single paths between folders that commands may have filled with links.

No link is followed. A folder's path ends in "/".
"""

import contextlib
import filecmp
import os
import shutil
import stat
from collections.abc import Collection
from pathlib import Path

from gungnir_loop.workspace.generated import BYTECODE
from gungnir_loop.workspace.tree import split
from gungnir_loop.workspace.walk import opened_folder

_READING = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_CREATING = os.O_WRONLY | os.O_CREAT | os.O_EXCL


def is_same(one: Path, other: Path, path: str) -> bool:
    """Tell whether two folders have the same at `path`, or both have nothing."""
    first, second = stat_at(one, path), stat_at(other, path)
    if first is None or second is None:
        return first is second
    if stat.S_ISLNK(first.st_mode) and stat.S_ISLNK(second.st_mode):
        return (one / path).readlink() == (other / path).readlink()
    if stat.S_ISREG(first.st_mode) and first.st_mode == second.st_mode:
        with contextlib.suppress(OSError):
            return filecmp.cmp(one / path, other / path, shallow=False)
    return path.endswith("/")


def changed_since(root: Path, path: str, time_ns: int) -> bool:
    """Tell whether the file at `path` was written at that time or later."""
    info = None if path.endswith("/") else stat_at(root, path)
    return info is not None and info.st_ctime_ns >= time_ns


def copy_paths(
    source: Path,
    target: Path,
    paths: Collection[str],
    link: bool = False,
    latest_ns: int | None = None,
) -> None:
    """Make `target` as `source` is at these paths, following no link in either.

    With `link`, a file becomes a hard link where it can, so a program that has it open keeps it.
    A copy keeps its time, unless that is after `latest_ns`.
    """
    present = {path: info for path in paths if (info := stat_at(source, path))}
    for path in sorted(paths, reverse=True):
        if not (path.endswith("/") and path in present):
            _remove(target, path)
    for path, info in sorted(present.items()):
        if _make_folders(target, path) and not path.endswith("/"):
            time_ns = min(info.st_mtime_ns, latest_ns or info.st_mtime_ns)
            _copy_file(source, target, path, info.st_mode, time_ns, link)


def stat_at(root: Path, path: str) -> os.stat_result | None:
    """Return what is there. A folder answers only to a path that ends in "/"."""
    prefix, name = split(path)
    with contextlib.suppress(OSError), opened_folder(root, prefix) as folder:
        info = os.lstat(name, dir_fd=folder)
        return info if stat.S_ISDIR(info.st_mode) == path.endswith("/") else None
    return None


def _remove(root: Path, path: str) -> None:
    """Remove a file, or a folder that holds no more than bytecode."""
    prefix, name = split(path)
    with contextlib.suppress(OSError), opened_folder(root, prefix) as folder:
        if path.endswith("/"):
            with opened_folder(root, path) as inner:
                shutil.rmtree(BYTECODE, ignore_errors=True, dir_fd=inner)
            os.rmdir(name, dir_fd=folder)
        else:
            os.unlink(name, dir_fd=folder)


def _make_folders(root: Path, path: str) -> bool:
    """Make the folders on the way to `path`. Return False if something else is in the way."""
    prefix = path if path.endswith("/") else split(path)[0]
    if not prefix or stat_at(root, prefix):
        return True
    parent, name = split(prefix)
    with contextlib.suppress(FileExistsError):
        if _make_folders(root, parent):
            with opened_folder(root, parent) as folder:
                os.mkdir(name, dir_fd=folder)
            return True
    return False


def _copy_file(source: Path, target: Path, path: str, mode: int, time_ns: int, link: bool) -> None:
    """Copy a file or a symbolic link to the same path in `target`, with the given time.

    With `link`, it first tries a hard link, which keeps the source's time. A file that is
    missing, forbidden or already there is passed over.
    """
    prefix, name = split(path)
    with (
        contextlib.suppress(FileExistsError, FileNotFoundError, PermissionError),
        opened_folder(source, prefix) as old,
        opened_folder(target, prefix) as new,
    ):
        if link:
            with contextlib.suppress(OSError):
                os.link(name, name, src_dir_fd=old, dst_dir_fd=new, follow_symlinks=False)
                return
        if stat.S_ISLNK(mode):
            os.symlink(os.readlink(name, dir_fd=old), name, dir_fd=new)
        elif stat.S_ISREG(mode):
            with (
                os.fdopen(os.open(name, _READING, dir_fd=old), "rb") as original,
                os.fdopen(os.open(name, _CREATING, 0o600, dir_fd=new), "wb") as copy,
            ):
                shutil.copyfileobj(original, copy)
                os.fchmod(copy.fileno(), mode & 0o777)
        os.utime(name, ns=(time_ns, time_ns), dir_fd=new, follow_symlinks=False)
