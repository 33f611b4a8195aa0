"""One state of the workspace, as a listing for each folder.

A path is relative to the workspace. A folder's path, its prefix, ends in "/", and the root's is "".
A listing has the mode, content id and name of each file, and is itself stored under a content id.
"""

import hashlib
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, Self, TypeAlias

ID_PREFIX = "snap-"
LARGE, UNREADABLE, SPECIAL, LINK = "large:", "unreadable", "special", "link:"


class Entry(NamedTuple):
    """A file, a link or a folder in a tree."""

    mode: int
    content: str = ""
    """The id of its bytes or of a link's target, or a marker such as `LARGE` if it was not read."""

    @property
    def git_mode(self) -> int:
        """The part of its mode that counts as a change: its type, and a file's executable bit."""
        if not stat.S_ISREG(self.mode):
            return stat.S_IFMT(self.mode)
        return 0o100755 if self.mode & stat.S_IXUSR else 0o100644

    @property
    def digest(self) -> str:
        return f"{self.content} {self.git_mode:o}"

    @property
    def has_content(self) -> bool:
        return not self.content.startswith((LARGE, UNREADABLE, SPECIAL, LINK))


Pair: TypeAlias = tuple[Entry | None, Entry | None]
"""The entries of one path before and after a change."""


def same_entry(one: Entry | None, other: Entry | None) -> bool:
    """Tell whether two entries have the same content and git mode, or are both absent."""
    return (one and one.digest) == (other and other.digest)


def how_changed(before: object, after: object) -> str:
    return "added" if before is None else "removed" if after is None else "changed"


def id_of(content: bytes) -> str:
    """Return the id under which this content is stored."""
    return hashlib.sha256(content).hexdigest()[:32]


def split(path: str) -> tuple[str, str]:
    """Split the path of a file or a folder into its parent's prefix and its name."""
    prefix, slash, name = path.removesuffix("/").rpartition("/")
    return prefix + slash, name


def parent_folders(path: str) -> Iterator[str]:
    """Yield the prefix of each folder that holds this path, innermost first, without the root."""
    while path := split(path)[0]:
        yield path


def with_parent_folders(prefixes: Iterable[str]) -> set[str]:
    """Return these folders with all their parents, and the root."""
    found = {""}
    for prefix in prefixes:
        while prefix not in found:
            found.add(prefix)
            prefix = split(prefix)[0]
    return found


def to_listing(entries: Iterable[tuple[str, Entry]]) -> bytes:
    lines = [f"{mode:o} {content} {name}\0" for name, (mode, content) in sorted(entries)]
    return os.fsencode("".join(lines))


def from_listing(listing: bytes) -> dict[str, Entry]:
    lines = (line.split(" ", 2) for line in os.fsdecode(listing).split("\0")[:-1])
    return {name: Entry(int(mode, 8), content) for mode, content, name in lines}


class Tree(NamedTuple):
    """The files of one state. Comparing two trees reads only the listings that differ."""

    folders: Mapping[str, Entry]
    """Each folder's mode and the id of its listing, by prefix."""
    listing: Callable[[str], bytes]
    """Reads a listing by its id."""

    @classmethod
    def from_manifest(cls, manifest: bytes, listing: Callable[[str], bytes]) -> Self:
        return cls(from_listing(manifest), listing)

    @property
    def manifest(self) -> bytes:
        return to_listing(self.folders.items())

    @property
    def digest(self) -> str:
        """A digest of its files, to which an empty folder makes no difference."""
        folders = ((prefix, Entry(0, each.content)) for prefix, each in self.folders.items())
        return id_of(to_listing(each for each in folders if each[1].content != id_of(b"")))

    def digest_with(self, instead: Mapping[str, Entry | None]) -> str:
        """Return a digest of the files and empty folders that it has with these replacements."""
        changed = {prefix: self.files_in(prefix) for prefix, _ in map(split, instead)}
        for path, entry in instead.items():
            prefix, name = split(path)
            changed[prefix].pop(name, None)
            if entry:
                changed[prefix][name] = entry
        listings = {prefix: folder.content for prefix, folder in self.folders.items()}
        listings |= {prefix: id_of(to_listing(each.items())) for prefix, each in changed.items()}
        had_files, empty = self.folders_with_files(), id_of(b"")
        kept = {p: Entry(0, c) for p, c in listings.items() if c != empty or p not in had_files}
        for prefix in with_parent_folders(kept):
            kept.setdefault(prefix, Entry(0, empty))
        return id_of(to_listing(kept.items()))

    def files_in(self, prefix: str) -> dict[str, Entry]:
        folder = self.folders.get(prefix)
        return from_listing(self.listing(folder.content)) if folder else {}

    def files(self) -> Iterator[tuple[str, Entry]]:
        for prefix in self.folders:
            for name, entry in self.files_in(prefix).items():
                yield prefix + name, entry

    def without_content(self) -> Iterator[str]:
        """Yield the paths of the files that were too large or could not be read."""
        for prefix, folder in self.folders.items():
            if re.search(f" (?:{LARGE}|{UNREADABLE})".encode(), self.listing(folder.content)):
                files = self.files_in(prefix)
                yield from (prefix + name for name in files if not files[name].has_content)

    def entries(self, paths: Iterable[str]) -> dict[str, Entry | None]:
        """Look up these files, reading each folder's listing once."""
        by_folder: dict[str, list[str]] = {}
        for prefix, name in map(split, paths):
            by_folder.setdefault(prefix, []).append(name)
        found: dict[str, Entry | None] = {}
        for prefix, names in by_folder.items():
            files = self.files_in(prefix)
            found |= {prefix + name: files.get(name) for name in names}
        return found

    def compared_with(self, later: "Tree", exactly: bool = False) -> dict[str, Pair]:
        """Return the files that differ, sorted by path. With `exactly`, all permissions count."""
        pairs: dict[str, Pair] = {}
        for prefix in {prefix for prefix, _ in self.folders.items() ^ later.folders.items()}:
            old, new = self.files_in(prefix), later.files_in(prefix)
            for name in {name for name, _ in old.items() ^ new.items()}:
                if exactly or not same_entry(old.get(name), new.get(name)):
                    pairs[prefix + name] = (old.get(name), new.get(name))
        return dict(sorted(pairs.items()))

    def folders_with_files(self) -> set[str]:
        """Return the root, and the folders that hold a file at any depth."""
        empty = id_of(b"")
        return with_parent_folders(
            p for p, folder in self.folders.items() if folder.content != empty
        )

    def differences(self, later: "Tree") -> dict[str, str]:
        """Return `changed`, `removed` or `added` for each file that differs."""
        return {path: how_changed(*pair) for path, pair in self.compared_with(later).items()}
