"""Scanning the workspace from outside the sandbox, with no link followed out of it.

A scan walks the folders that count and compares each file's stat fields with a cache, as git does
with its index. Only the folders in which something differs are read again.
"""

import contextlib
import hashlib
import marshal
import os
import stat
import time
from array import array
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from gungnir_loop.checks import NoSnapshot
from gungnir_loop.errors import UsageError
from gungnir_loop.workspace.digests import Digests, digest_of
from gungnir_loop.workspace.ignore import IgnoreRules, escape_pattern, is_ignored
from gungnir_loop.workspace.stat_script import SIGNATURE_FIELDS
from gungnir_loop.workspace.store import PIECE_BYTES, Objects, Store
from gungnir_loop.workspace.tree import (
    LARGE,
    LINK,
    SPECIAL,
    UNREADABLE,
    Entry,
    Tree,
    from_listing,
    id_of,
    split,
    to_listing,
)
from gungnir_loop.workspace.views.location import find_enclosing_view, hidden_in
from gungnir_loop.workspace.walk import Filtered, FolderOpener, Walk, WalkedFolder, opened_folder

MAX_READ_BYTES = 64 << 20
MAX_SAVED_FILE_BYTES = 128 << 20
MAX_SAVED_BYTES = 2 << 30
_LARGE_BYTES = 8 << 20
_OPEN_NO_FOLLOW = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_CURE = "list data and build folders in .gitignore, or work in a smaller folder"
_CURE_ONCE_LOCKED = "move data and build folders out of it, since the ignore rules are locked"
_HELPERS_SHARE = 0.6
"""Of the cached folders. The scan itself lists every folder too."""


class ScanLimits(NamedTuple):
    files: int = 250_000
    hashed_bytes: int = 4 << 30
    unsettled_ns: int = 2_000_000_000
    """A file this young can change with no new timestamp, so its digest is not cached."""
    files_for_a_helper: int = 20_000
    """With so many cached files, a second process is worth its start."""


SCAN_LIMITS = ScanLimits()


class WorkspaceTooLarge(UsageError):
    pass


class _CachedFolder(NamedTuple):
    """A folder as it was last read. Its listing is valid while its files' signatures match."""

    key: bytes = b""
    ignored: frozenset[str] = frozenset()
    names: str = ""
    signatures: bytes = b""
    """One signature for each name. It is 0 for a file that must be read again."""
    listing: bytes = b""
    listing_id: str = ""
    size: int = 0
    plain: bool = False
    """Whether it has only small regular files, which every kind of scan lists alike."""

    def lists(self, filtered: Filtered, names: str, objects: Objects | None) -> bool:
        """Tell whether its listing holds for these names, provided that no file has changed."""
        is_same = self.plain and (self.key, self.names) == (filtered.key, names)
        return is_same and (objects is None or objects.has_listing(self.listing_id))


class _StaleFolder(NamedTuple):
    """A folder that must be read. It uses arrays, since a large workspace can have very many."""

    prefix: str
    mode: int
    filtered: Filtered
    names: str
    signatures: "array[int]"
    modes: "array[int]"
    sizes: "array[int]"
    settled: bytes


class Workspace:
    """The files that count in one folder. Every method blocks.

    If no `ignore_rules` are given, the first scan adopts git's present ones, and they then stay.
    """

    def __init__(
        self,
        root: Path,
        ignore_rules: IgnoreRules | None = None,
        needs_content: Callable[[str], bool] = lambda _: False,
        hidden: Path | None = None,
        *,
        also_tracked: Callable[[str], bool] = lambda _: False,
        limits: ScanLimits = SCAN_LIMITS,
    ) -> None:
        """Make a scanner, which reads nothing yet.

        `needs_content` picks the large files and the links whose content must be compared. `hidden`
        is the home, where snapshots are kept. `also_tracked` picks ignored files that still count.
        """
        self.root = root.resolve()
        self.ignore_rules = dict(ignore_rules or {})
        self._adopting = ignore_rules is None
        self._cure = _CURE if self._adopting else _CURE_ONCE_LOCKED
        self._needs_content = needs_content
        self._also_tracked = also_tracked
        self._limits = limits
        self._home = hidden.resolve() if hidden else None
        self._cached_folders: dict[str, _CachedFolder] | None = None

    @property
    def store(self) -> Store:
        if self._home is None:
            raise NoSnapshot("there is no home to keep snapshots in")
        return Store.of(self.root, self._home)

    def digests(self, only: Callable[[str], bool] | None = None) -> Digests:
        """Scan, and return the digest of each file, or of those that `only` accepts."""
        return {path: entry.digest for path, entry in self.tree(only).files()}

    def tree(self, only: Callable[[str], bool] | None = None) -> Tree:
        """Scan without storing content. A large file is known by its stat fields alone."""
        return self._scan(only, None)

    def save(self) -> str:
        """Take a snapshot, or raise `NoSnapshot`."""
        with self.store.writing() as objects:
            return objects.add_snapshot(self.save_into(objects))

    def save_into(self, objects: Objects) -> Tree:
        """Scan, and store the content of each file in an open store."""
        self._cache(objects)
        try:
            return self._scan(None, objects)
        except WorkspaceTooLarge as error:
            raise NoSnapshot(str(error)) from error

    def list_folders(self) -> list[WalkedFolder]:
        """List the folders that count. It reads no content, so a huge tree is refused quickly."""
        return list(self._walk())

    def ignore(self, paths: Iterable[str]) -> None:
        """Add a rule that ignores each of these files."""
        if self._adopting:
            self.list_folders()
        rules = self.ignore_rules
        for prefix, name in (split(path) for path in paths if not is_ignored(rules, path)):
            rules[prefix] = f"{rules.get(prefix, '')}\n/{escape_pattern(name)}"

    def refuse_if_too_large(self) -> None:
        """Raise `WorkspaceTooLarge` if a scan would, without reading any content."""
        self._compare(None, None)

    def read(self, path: str) -> bytes:
        """Read a regular file within the workspace and the size limit, or raise `OSError`."""
        resolved = Path(os.path.realpath(self.root / path))
        if not resolved.is_relative_to(self.root):
            raise OSError("a link leads outside the workspace")
        # Each part is opened by itself, so that a link which has just appeared is not followed.
        descriptor = os.open(self.root, os.O_RDONLY)
        try:
            for part in resolved.relative_to(self.root).parts:
                parent, descriptor = descriptor, os.open(part, _OPEN_NO_FOLLOW, dir_fd=descriptor)
                os.close(parent)
            info = os.fstat(descriptor)
            if not stat.S_ISREG(info.st_mode):
                raise OSError("not a regular file")
            if info.st_size > MAX_READ_BYTES:
                raise OSError(f"over the size limit of {MAX_READ_BYTES >> 20} MiB")
            with os.fdopen(descriptor, "rb", closefd=False) as stream:
                return stream.read(info.st_size)
        finally:
            os.close(descriptor)

    def stamp(self, path: str) -> int | None:
        """Return a number that changes whenever the file does, or None if it is absent."""
        target = self.root / path
        try:
            inside = Path(os.path.realpath(target.parent)).is_relative_to(self.root)
            return signature(target.lstat()) if inside else 0
        except OSError:
            return None

    def _cache(self, objects: Objects | None = None) -> dict[str, _CachedFolder]:
        """Return the cached folders, which are loaded from the store if it can be read."""
        if self._cached_folders is None:
            seen = {}
            with contextlib.suppress(NoSnapshot, ValueError, TypeError, EOFError):
                opened = contextlib.nullcontext(objects) if objects else self.store.reading()
                with opened as source:
                    for prefix, record in source.query("SELECT prefix, record FROM seen"):
                        seen[os.fsdecode(prefix)] = _CachedFolder(*marshal.loads(record))
            self._cached_folders = seen
        return self._cached_folders

    def _walk(self) -> Iterator[WalkedFolder]:
        """Yield each folder that counts, and fix the ignore rules once a walk is complete.

        Raises `WorkspaceTooLarge` if there are too many files.
        """
        seen, entries = self._cache(), 0

        def filtered(prefix: str) -> Filtered:
            return Filtered(*seen.get(prefix, _CachedFolder())[:2])

        for folder in Walk(
            self.root, self.ignore_rules, self._adopting, self._home, filtered, self._also_tracked
        ):
            if (entries := entries + folder.entries) > self._limits.files:
                raise self._too_large(f"{self._limits.files:,} files")
            yield folder
        self._adopting = False

    def _scan(self, only: Callable[[str], bool] | None, objects: Objects | None) -> Tree:
        """Build the tree of the present files, reading only folders that differ from the cache.

        `only` picks the paths to include. With `objects`, what is read is also saved in the
        store.
        """
        unchanged, unread = self._compare(only, objects)
        folders = {prefix: Entry(mode, seen.listing_id) for prefix, mode, seen in unchanged}
        listings = {seen.listing_id: seen.listing for _, _, seen in unchanged}
        with FolderOpener(self.root) as opener:
            while unread:
                folder = unread.pop()
                try:
                    seen = self._read_folder(folder, opener.open(folder.prefix), objects)
                except OSError:
                    continue
                folders[folder.prefix] = Entry(folder.mode, seen.listing_id)
                listings[seen.listing_id] = seen.listing
                # A scan that skips large files must not forget what a snapshot read of them.
                forgets = LARGE.encode() in seen.listing and folder.prefix in self._cache()
                if only is None and (objects or not forgets):
                    self._cache()[folder.prefix] = seen
                if objects:
                    objects.put_listing(seen.listing)
                    row = os.fsencode(folder.prefix), marshal.dumps(tuple(seen))
                    objects.query("REPLACE INTO seen VALUES (?, ?)", *row)
        tree = Tree(folders, listings.__getitem__)
        hidden = hidden_in(find_enclosing_view(self.root, self._home)) if self._home else None
        for prefix, each in hidden.folders.items() if hidden else ():
            assert hidden is not None
            files = (tree.files_in(prefix) | hidden.files_in(prefix)).items()
            listing = to_listing(one for one in files if only is None or only(prefix + one[0]))
            folders[prefix] = Entry(folders.get(prefix, each).mode, id_of(listing))
            listings[id_of(listing)] = listing
            if objects:
                objects.put_listing(listing)
        return tree

    def _compare(
        self, only: Callable[[str], bool] | None, objects: Objects | None
    ) -> tuple[list[tuple[str, int, _CachedFolder]], list[_StaleFolder]]:
        """Sort the folders into those that match the cache and those that must be read."""
        unchanged: list[tuple[str, int, _CachedFolder]] = []
        unread, size = [], 0
        settled_before = time.time_ns() - self._limits.unsettled_ns
        for prefix, descriptor, names, filtered, _ in self._walk_past_unchanged(
            only, objects, unchanged
        ):
            if only is not None:
                names = [name for name in names if only(prefix + name)]
            names, infos = stat_each(names, descriptor)
            signatures = array("q", map(hash, map(SIGNATURE_FIELDS, infos)))
            joined, mode = "\0".join(names), os.fstat(descriptor).st_mode
            seen = self._cache().get(prefix, _CachedFolder())
            if seen.signatures == signatures.tobytes() and seen.lists(filtered, joined, objects):
                unchanged.append((prefix, mode, seen))
                continue
            sizes = array("q", [info.st_size for info in infos])
            modes = array("l", [info.st_mode for info in infos])
            settled = bytes([info.st_ctime_ns < settled_before for info in infos])
            unread.append(
                _StaleFolder(prefix, mode, filtered, joined, signatures, modes, sizes, settled)
            )
            size += sum(
                each
                for name, each in zip(names, sizes, strict=True)
                if each <= _LARGE_BYTES or self._reads_large(prefix + name, each, objects)
            )
        size += sum(seen.size for _, _, seen in unchanged)
        if objects and size > MAX_SAVED_BYTES:
            raise self._too_large(f"{MAX_SAVED_BYTES >> 30} GiB for a snapshot")
        if size > self._limits.hashed_bytes:
            raise self._too_large(f"{self._limits.hashed_bytes >> 30} GiB to compare")
        return unchanged, unread

    def _walk_past_unchanged(
        self,
        only: Callable[[str], bool] | None,
        objects: Objects | None,
        unchanged: list[tuple[str, int, _CachedFolder]],
    ) -> Iterator[WalkedFolder]:
        """Walk, but add to `unchanged` the folders that a helper finds so, and yield the rest."""
        cached = {p: seen for p, seen in self._cache().items() if seen.plain and seen.names}
        files = sum(len(seen.signatures) for seen in cached.values()) // array("q").itemsize
        if only is not None or files < self._limits.files_for_a_helper or os.cpu_count() == 1:
            yield from self._walk()
            return
        from gungnir_loop.workspace.stat_helper import comparing  # Most workspaces are small.

        shared = dict(islice(cached.items(), int(len(cached) * _HELPERS_SHARE)))
        request = [(prefix, seen.names, seen.signatures) for prefix, seen in shared.items()]
        waiting = []
        with comparing(self.root, request) as wait_for_helper:
            for folder in self._walk():
                seen = shared.get(folder.prefix)
                if seen and seen.lists(folder.filtered, "\0".join(folder.names), objects):
                    waiting.append((folder.prefix, os.fstat(folder.descriptor).st_mode, seen))
                else:
                    yield folder
            are_unchanged = wait_for_helper()
        for prefix, mode, seen in waiting:
            if prefix in are_unchanged:
                unchanged.append((prefix, mode, seen))
                continue
            with contextlib.suppress(OSError), opened_folder(self.root, prefix) as descriptor:
                names, filtered = seen.names.split("\0"), Filtered(seen.key, seen.ignored)
                yield WalkedFolder(prefix, descriptor, names, filtered, len(names))

    def _reads_large(self, path: str, size: int, objects: Objects | None) -> bool:
        return size <= MAX_SAVED_FILE_BYTES if objects else self._needs_content(path)

    def _read_folder(
        self, folder: _StaleFolder, descriptor: int, objects: Objects | None
    ) -> _CachedFolder:
        """List a folder anew, reading only the files whose signature has changed."""
        earlier = self._cache().get(folder.prefix, _CachedFolder())
        known = from_listing(earlier.listing)
        signed = dict(zip(earlier.names.split("\0"), array("q", earlier.signatures), strict=False))
        entries, signatures, plain = [], folder.signatures, True
        for index, name in enumerate(folder.names.split("\0") if folder.names else ()):
            mode, size, path = folder.modes[index], folder.sizes[index], folder.prefix + name
            lasting = False
            try:
                if stat.S_ISLNK(mode):
                    content = self._link_content_id(
                        path, os.readlink(name, dir_fd=descriptor), objects
                    )
                elif not stat.S_ISREG(mode):
                    content = "" if objects else SPECIAL
                elif size > _LARGE_BYTES and not self._reads_large(path, size, objects):
                    content = f"{LARGE}{signatures[index]}"
                else:
                    lasting = True
                    content = known[name].content if signed.get(name) == signatures[index] else ""
                    if not content or (objects and not objects.has(content)):
                        content = content_id(name, descriptor, size, objects)
            except FileNotFoundError:
                content, lasting = "", False
            except OSError:
                content, lasting = UNREADABLE, False
            if content:
                entries.append((name, Entry(mode, content)))
            if not (lasting and folder.settled[index]):
                signatures[index] = 0
            plain = plain and lasting and size <= _LARGE_BYTES
        listing = to_listing(entries)
        read = folder.names, signatures.tobytes(), listing, id_of(listing), sum(folder.sizes)
        return _CachedFolder(folder.filtered.key, folder.filtered.ignored, *read, plain)

    def _link_content_id(self, path: str, target: str, objects: Objects | None) -> str:
        """Return the id of a symbolic link's target, and save the target if `objects` is given.

        Without `objects`, the id of a protected link covers the content of its file too.
        """
        if objects:
            return objects.put(os.fsencode(target))
        if not self._needs_content(path):
            return id_of(os.fsencode(target))
        try:  # A protected link stands for its file too.
            content = self.read(path).decode("utf-8-sig", "surrogateescape")
        except OSError:
            content = ""
        return LINK + digest_of(f"{Path(target)}\0{content}")

    def _too_large(self, what: str) -> WorkspaceTooLarge:
        return WorkspaceTooLarge(
            f"the workspace {self.root} is over the limit of {what}; {self._cure}"
        )


def content_id(name: str, folder: int, size: int, objects: Objects | None = None) -> str:
    """Hash a regular file of about that size, and store it if `objects` are given."""
    descriptor = os.open(name, _OPEN_NO_FOLLOW, dir_fd=folder)
    try:
        if size < PIECE_BYTES and len(content := os.read(descriptor, size + 1)) == size:
            return objects.put(content) if objects else id_of(content)
        os.lseek(descriptor, 0, os.SEEK_SET)
        pieces = iter(lambda: os.read(descriptor, PIECE_BYTES), b"")
        if objects:
            return objects.put_pieces(pieces)
        whole = hashlib.sha256()
        for piece in pieces:
            whole.update(piece)
        return whole.hexdigest()[:32]
    finally:
        os.close(descriptor)


def stat_each(names: list[str], folder: int) -> tuple[list[str], list[os.stat_result]]:
    """Return the names that still exist in a folder, and the result of `lstat` for each."""
    lstat = os.lstat
    with contextlib.suppress(OSError):
        return names, [lstat(name, dir_fd=folder) for name in names]
    infos = {}
    for name in names:
        with contextlib.suppress(OSError):
            infos[name] = lstat(name, dir_fd=folder)
    return list(infos), list(infos.values())


def signature(info: os.stat_result) -> int:
    """Hash the stat fields that change whenever a file does."""
    return hash(SIGNATURE_FIELDS(info))
