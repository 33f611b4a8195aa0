"""Writing a view's files, folder by folder, with as few writes as will do.

Commands have written in the view, so no link in it is followed and no permission is relied on.
"""

import contextlib
import ctypes
import fcntl
import marshal
import operator
import os
import shutil
import stat
import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import compress
from pathlib import Path
from typing import NamedTuple

from gungnir_loop.workspace.generated import BYTECODE
from gungnir_loop.workspace.scanner import signature, stat_each
from gungnir_loop.workspace.stat_script import SIGNATURE_FIELDS
from gungnir_loop.workspace.views.relocation import Relocation

NOW = -1
"""As a file's time: later than all that was ever built."""
COPY, EMPTY = "copy:", "empty"
_REWRITTEN = "rewritten"
"""As a file's content: it holds the view's path, which may change, so each fill writes it again."""
_FICLONE, _AT_FDCWD_ON_MACOS = 0x40049409, -2
_MODE = operator.attrgetter("st_mode")
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL


class Wanted(NamedTuple):
    """A file that a folder is to hold."""

    content: str
    """Its id; `COPY` and the signature of the user's file; or `EMPTY`, to mount something on."""
    mode: int
    mtime_ns: int
    users: os.stat_result | None = None
    """The user's file, if it has this content. Copying it is quicker than reading the store."""


class Listing(NamedTuple):
    files: dict[str, os.stat_result]
    folders: set[str]

    @property
    def stamp(self) -> bytes:
        """A value that changes whenever a file does. A rename changes a file's ctime too."""
        return b"%d" % sum(map(hash, map(SIGNATURE_FIELDS, self.files.values())))


class Placed(NamedTuple):
    """A folder as it was left."""

    basis: bytes | None = None
    """All that its files were chosen by. None if they must be chosen again."""
    stamp: bytes = b""
    packed: bytes = marshal.dumps({})
    folders_seen: set[str] | None = None
    """Set if its files were found untouched after the last run, which spares the next look."""

    @property
    def files(self) -> dict[str, tuple[str, int, int]]:
        """The content, mode and signature of each."""
        files: dict[str, tuple[str, int, int]] = marshal.loads(self.packed)
        return files


def listing_of(folder: str) -> Listing:
    """List a folder's files and subfolders, leaving out what goes while it is read."""
    found = Listing({}, set())
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except OSError:
        return found
    try:
        names, infos = stat_each(os.listdir(descriptor), descriptor)
        found.files.update(zip(names, infos, strict=True))
        for name in compress(names, map(stat.S_ISDIR, map(_MODE, infos))):
            found.folders.add(name)
            del found.files[name]
    finally:
        os.close(descriptor)
    return found


def walk(top: Path) -> Iterator[tuple[str, Listing]]:
    """Yield each folder's prefix with its listing, parents first, following no link."""
    pending = [""]
    while pending:
        listing = listing_of(f"{top}/{(prefix := pending.pop())}"[:-1])
        yield prefix, listing
        pending += (f"{prefix}{name}/" for name in listing.folders)


def remove(path: str | os.PathLike[str]) -> None:
    """Remove whatever is there, also a folder that a command has made unreadable."""
    with contextlib.suppress(FileNotFoundError):
        if not stat.S_ISDIR(os.lstat(path).st_mode):
            os.unlink(path)
            return
        os.chmod(path, 0o700)
        for name in os.listdir(path):
            remove(os.path.join(path, name))
        os.rmdir(path)


class Mirror:
    """Brings folders up to date, given the record of how the last fill left them."""

    def __init__(
        self,
        placed: Mapping[str, Placed],
        pieces: Callable[[str], Iterable[bytes]],
        relocation: Relocation | None,
    ) -> None:
        self.placed: dict[str, Placed] = {}
        self.keeps_builds = False
        """Build output outlasts a run, so no file's time may go back."""
        self._earlier = placed
        self._pieces = pieces
        self._relocation = relocation
        self._can_clone = True
        self._now = time.time_ns()

    def arrange(
        self,
        folder: str,
        source: str,
        basis: bytes | None,
        choose: Callable[[], Mapping[str, Wanted]],
        folders: Collection[str],
    ) -> None:
        """Leave the chosen files in `folder`, and no folder but these. Both paths end in "/"."""
        is_as_left = _make_folder(folder)
        earlier = self._earlier.get(folder, Placed())
        is_current = basis is not None and basis == earlier.basis
        if is_current and is_as_left and earlier.folders_seen is not None:
            present = Listing({}, earlier.folders_seen)
        else:
            present = listing_of(folder)
            is_current = is_current and present.stamp == earlier.stamp
        for name in present.folders.difference(folders):
            remove(folder + name)
        if BYTECODE in present.folders and BYTECODE in folders:
            _drop_bytecode(folder, lambda name: not name.endswith(".pyc"))
        if is_current:
            self.placed[folder] = earlier._replace(folders_seen=None)
            return
        wanted, known, files = choose(), earlier.files, {}
        written = {name for name in present.files if name not in wanted}
        for name in written:
            os.unlink(folder + name)
        for name, want in wanted.items():
            path, info, content = folder + name, present.files.get(name), want.content
            mtime = self._now if want.mtime_ns == NOW else want.mtime_ns
            if info is None or known.get(name) != (want.content, want.mode, signature(info)):
                if info is not None:
                    os.unlink(path)
                mtime = max(mtime, self._now) if self.keeps_builds else mtime
                if (info := self._write(path, source + name, want, mtime)) is None:
                    basis = None
                    continue
                relocation = self._relocation if content.startswith(COPY) else None
                if relocation and relocation.rewrite(path, info):
                    info, content, basis = _with_time(path, mtime), _REWRITTEN, None
                written.add(name)
            elif mtime > info.st_mtime_ns or (mtime < info.st_mtime_ns and not self.keeps_builds):
                info = _with_time(path, mtime)
            basis = None if want.mtime_ns == NOW else basis
            files[name] = (content, want.mode, signature(info))
        if BYTECODE in present.folders and BYTECODE in folders:
            # Python takes a file of the same size, from the same second, to be the same.
            stems = {name.partition(".")[0] for name in written}
            _drop_bytecode(folder, lambda name: name.partition(".")[0] in stems)
        stamp = b"%d" % sum(signed for _, _, signed in files.values())
        self.placed[folder] = Placed(basis, stamp, marshal.dumps(files))

    def _write(self, path: str, source: str, want: Wanted, mtime: int) -> os.stat_result | None:
        """Write one file. Return None if it is the user's, and has gone or cannot be read."""
        if want.content.startswith(COPY):
            return _with_time(path, mtime) if self._copy(source, path, want.mode) else None
        if stat.S_ISLNK(want.mode):
            os.symlink(b"".join(self._pieces(want.content)), path)
            return _with_time(path, mtime)
        descriptor = os.open(path, _NEW_FILE, want.mode & 0o777)
        try:
            is_done = want.content == EMPTY or _copy_if_unchanged(source, want.users, descriptor)
            for piece in () if is_done else self._pieces(want.content):
                while piece:
                    piece = piece[os.write(descriptor, piece) :]
            os.utime(descriptor, ns=(mtime, mtime))
            if ((info := os.fstat(descriptor)).st_mode ^ want.mode) & 0o777:  # the umask took some
                os.fchmod(descriptor, want.mode & 0o777)
                info = os.fstat(descriptor)
            return info
        finally:
            os.close(descriptor)

    def _copy(self, source: str, path: str, mode: int) -> bool:
        """Copy a file that no snapshot has. A hard link would let commands write the user's."""
        try:
            if stat.S_ISLNK(mode):
                os.symlink(os.readlink(source), path)
                return True
            descriptor = os.open(source, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return False
        with open(descriptor, "rb", 0) as users:
            self._can_clone = self._can_clone and _clone(descriptor, path)
            if not self._can_clone:
                with open(path, "wb") as copy:
                    shutil.copyfileobj(users, copy, 1 << 20)
        os.chmod(path, mode & 0o777)
        return True


def _clone(descriptor: int, path: str) -> bool:
    """Make a file that shares the open one's blocks until either is written, if the system can."""
    if sys.platform == "darwin":
        clone = ctypes.CDLL(None).fclonefileat
        return bool(clone(descriptor, _AT_FDCWD_ON_MACOS, os.fsencode(path), 0) == 0)
    with open(path, "xb", 0) as copy, contextlib.suppress(OSError):
        fcntl.ioctl(copy, _FICLONE, descriptor)
        return True
    return False


def _copy_if_unchanged(source: str, info: os.stat_result | None, descriptor: int) -> bool:
    """Copy the user's file. Return False, with nothing written, if it is not as `info` says."""
    if info is None:
        return False
    try:
        users = os.open(source, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            # Conda's Python has no `copy_file_range`.
            copied = os.sendfile(descriptor, users, 0, info.st_size)
            if copied == info.st_size and signature(os.fstat(users)) == signature(info):
                return True
        finally:
            os.close(users)
    except OSError:  # it has gone, or its file system cannot do this
        pass
    os.ftruncate(descriptor, 0)
    os.lseek(descriptor, 0, os.SEEK_SET)
    return False


def _with_time(path: str, mtime: int) -> os.stat_result:
    os.utime(path, ns=(mtime, mtime), follow_symlinks=False)
    return os.lstat(path)


def _make_folder(folder: str) -> bool:
    """Make a folder, or open it to us again. Its parent is arranged, so no file is in the way.

    Return whether it was there and readable. If not, an earlier look at that path saw nothing of
    it, or saw another folder through a link.
    """
    try:
        mode = stat.S_IMODE(os.lstat(folder).st_mode)
    except FileNotFoundError:
        os.mkdir(folder)
        return False
    if mode != 0o755:
        os.chmod(folder, 0o755)
    return mode & stat.S_IRWXU == stat.S_IRWXU


def _drop_bytecode(folder: str, is_unwanted: Callable[[str], bool]) -> None:
    os.chmod(folder + BYTECODE, 0o755)
    for name in filter(is_unwanted, os.listdir(folder + BYTECODE)):
        remove(f"{folder}{BYTECODE}/{name}")
