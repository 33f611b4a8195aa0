"""Making one folder of a view hold certain files, with as few writes as will do.

Commands have written in the view, so no link in it is followed and no permission is relied on.
"""

import contextlib
import marshal
import operator
import os
import shutil
import stat
import time
from array import array
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

BYTECODE = "__pycache__"
NOW = -1
"""As a file's time: later than all that was ever built."""
COPY, EMPTY = "copy:", "empty"
_TELLING_FIELDS = operator.attrgetter("st_ctime_ns", "st_mtime_ns", "st_size", "st_ino")
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL


class Wanted(NamedTuple):
    content: str
    """Its id; `COPY` and the signature of the user's file; or `EMPTY`, to mount something on."""
    mode: int
    mtime_ns: int


class Listing(NamedTuple):
    files: dict[str, os.stat_result]
    folders: set[str]

    @property
    def stamp(self) -> bytes:
        """It changes whenever one of the files does."""
        signatures = array("q", map(hash, map(_TELLING_FIELDS, self.files.values())))
        return os.fsencode("\0".join(self.files)) + signatures.tobytes()


class Placed(NamedTuple):
    """A folder as it was left."""

    basis: bytes | None = None
    """All that its files were chosen by. None if they must be chosen again."""
    stamp: bytes = b""
    packed: bytes = marshal.dumps({})

    @property
    def files(self) -> dict[str, tuple[str, int, int]]:
        """The content, mode and signature of each."""
        files: dict[str, tuple[str, int, int]] = marshal.loads(self.packed)
        return files


def signature(info: os.stat_result) -> int:
    return hash(_TELLING_FIELDS(info))


def listing_of(folder: str) -> Listing:
    """Without what goes while it is read."""
    found = Listing({}, set())
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except OSError:
        return found
    try:
        with os.scandir(descriptor) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    found.folders.add(entry.name)
                    continue
                try:  # noqa: SIM105  (`suppress` would double the time)
                    found.files[entry.name] = entry.stat(follow_symlinks=False)
                except OSError:
                    pass
    finally:
        os.close(descriptor)
    return found


def remove(path: str | os.PathLike[str]) -> None:
    """Whatever is there, also a folder that a command has made unreadable."""
    with contextlib.suppress(FileNotFoundError):
        if not stat.S_ISDIR(os.lstat(path).st_mode):
            os.unlink(path)
            return
        os.chmod(path, 0o700)
        for name in os.listdir(path):
            remove(os.path.join(path, name))
        os.rmdir(path)


class Mirror:
    def __init__(
        self, placed: Mapping[str, Placed], pieces: Callable[[str], Iterable[bytes]]
    ) -> None:
        self.placed: dict[str, Placed] = {}
        self.keeps_builds = False
        """Build output outlasts a run, so no file's time may go back."""
        self._earlier = placed
        self._pieces = pieces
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
        _make_folder(folder)
        present, earlier = listing_of(folder), self._earlier.get(folder, Placed())
        for name in present.folders.difference(folders):
            remove(folder + name)
        if BYTECODE in present.folders and BYTECODE in folders:
            _drop_bytecode(folder, lambda name: not name.endswith(".pyc"))
        if basis is not None and (basis, present.stamp) == earlier[:2]:
            self.placed[folder] = earlier
            return
        wanted, known, files = choose(), earlier.files, {}
        written = {name for name in present.files if name not in wanted}
        for name in written:
            os.unlink(folder + name)
        for name, want in wanted.items():
            path, info = folder + name, present.files.get(name)
            mtime = self._now if want.mtime_ns == NOW else want.mtime_ns
            if info is None or known.get(name) != (want.content, want.mode, signature(info)):
                if info is not None:
                    os.unlink(path)
                if not self._write(path, source + name, want):
                    basis = None
                    continue
                written.add(name)
                info, mtime = None, max(mtime, self._now) if self.keeps_builds else mtime
            elif self.keeps_builds:
                mtime = max(mtime, info.st_mtime_ns)
            if info is None or info.st_mtime_ns != mtime:
                os.utime(path, ns=(mtime, mtime), follow_symlinks=False)
                info = os.lstat(path)
            basis = None if want.mtime_ns == NOW else basis
            files[name] = (want.content, want.mode, signature(info))
        if BYTECODE in present.folders and BYTECODE in folders:
            # Python takes a file of the same size, from the same second, to be the same.
            stems = {name.partition(".")[0] for name in written}
            _drop_bytecode(folder, lambda name: name.partition(".")[0] in stems)
        stamp = b"" if basis is None else listing_of(folder).stamp
        self.placed[folder] = Placed(basis, stamp, marshal.dumps(files))

    def _write(self, path: str, source: str, want: Wanted) -> bool:
        """False if it is the user's, and has gone or cannot be read."""
        if want.content.startswith(COPY):
            return _copy(source, path, want.mode)
        if stat.S_ISLNK(want.mode):
            os.symlink(b"".join(self._pieces(want.content)), path)
            return True
        descriptor = os.open(path, _NEW_FILE, 0o600)
        try:
            for piece in () if want.content == EMPTY else self._pieces(want.content):
                while piece:
                    piece = piece[os.write(descriptor, piece) :]
            os.fchmod(descriptor, want.mode & 0o777)
        finally:
            os.close(descriptor)
        return True


def _copy(source: str, path: str, mode: int) -> bool:
    try:
        if stat.S_ISLNK(mode):
            os.symlink(os.readlink(source), path)
            return True
        descriptor = os.open(source, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return False
    with open(descriptor, "rb") as users, open(path, "xb") as copy:
        shutil.copyfileobj(users, copy, 1 << 20)
        os.fchmod(copy.fileno(), mode & 0o777)
    return True


def _make_folder(folder: str) -> None:
    """Its parent has been arranged, so no file is in the way."""
    try:
        if stat.S_IMODE(os.lstat(folder).st_mode) != 0o755:
            os.chmod(folder, 0o755)
    except FileNotFoundError:
        os.mkdir(folder)


def _drop_bytecode(folder: str, is_unwanted: Callable[[str], bool]) -> None:
    os.chmod(folder + BYTECODE, 0o755)
    for name in filter(is_unwanted, os.listdir(folder + BYTECODE)):
        remove(f"{folder}{BYTECODE}/{name}")
