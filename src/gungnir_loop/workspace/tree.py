"""One state of the workspace: a listing for each folder, named by its content."""

import hashlib
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, Self, TypeAlias

ID_PREFIX = "snap-"
LARGE, UNREADABLE, SPECIAL, LINK = "large:", "unreadable", "special", "link:"


class Entry(NamedTuple):
    mode: int
    content: str = ""
    """The id of its bytes, or of a link's target; else one of the words above."""

    @property
    def git_mode(self) -> int:
        """What counts as a change: its type, and a file's executable bit."""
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
"""A path before and after."""


def alike(one: Entry | None, other: Entry | None) -> bool:
    return (one and one.digest) == (other and other.digest)


def how_changed(before: object, after: object) -> str:
    return "added" if before is None else "removed" if after is None else "changed"


def id_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def split(path: str) -> tuple[str, str]:
    """The prefix and the name, also of a folder's path, which ends in "/"."""
    prefix, slash, name = path.removesuffix("/").rpartition("/")
    return prefix + slash, name


def folders_above(path: str) -> Iterator[str]:
    """The innermost first, without the root."""
    while path := split(path)[0]:
        yield path


def with_those_above(prefixes: Iterable[str]) -> set[str]:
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
    """Two trees are compared by folder, so only the listings that differ are ever read."""

    folders: Mapping[str, Entry]
    """By prefix, with the id of each one's listing."""
    listing: Callable[[str], bytes]

    @classmethod
    def from_manifest(cls, manifest: bytes, listing: Callable[[str], bytes]) -> Self:
        return cls(from_listing(manifest), listing)

    @property
    def manifest(self) -> bytes:
        return to_listing(self.folders.items())

    @property
    def digest(self) -> str:
        """Of its files: an empty folder makes no difference."""
        folders = ((prefix, Entry(0, each.content)) for prefix, each in self.folders.items())
        return id_of(to_listing(each for each in folders if each[1].content != id_of(b"")))

    def files_in(self, prefix: str) -> dict[str, Entry]:
        folder = self.folders.get(prefix)
        return from_listing(self.listing(folder.content)) if folder else {}

    def files(self) -> Iterator[tuple[str, Entry]]:
        for prefix in self.folders:
            for name, entry in self.files_in(prefix).items():
                yield prefix + name, entry

    def without_content(self) -> Iterator[str]:
        for prefix, folder in self.folders.items():
            if re.search(f" (?:{LARGE}|{UNREADABLE})".encode(), self.listing(folder.content)):
                files = self.files_in(prefix)
                yield from (prefix + name for name in files if not files[name].has_content)

    def entries(self, paths: Iterable[str]) -> dict[str, Entry | None]:
        by_folder: dict[str, list[str]] = {}
        for prefix, name in map(split, paths):
            by_folder.setdefault(prefix, []).append(name)
        found: dict[str, Entry | None] = {}
        for prefix, names in by_folder.items():
            files = self.files_in(prefix)
            found |= {prefix + name: files.get(name) for name in names}
        return found

    def compared_with(self, later: "Tree", exactly: bool = False) -> dict[str, Pair]:
        """The files that differ, in the order of their paths. `exactly` counts all permissions."""
        pairs: dict[str, Pair] = {}
        for prefix in {prefix for prefix, _ in self.folders.items() ^ later.folders.items()}:
            old, new = self.files_in(prefix), later.files_in(prefix)
            for name in {name for name, _ in old.items() ^ new.items()}:
                if exactly or not alike(old.get(name), new.get(name)):
                    pairs[prefix + name] = (old.get(name), new.get(name))
        return dict(sorted(pairs.items()))

    def folders_with_files(self) -> set[str]:
        """At any depth. The root is always among them."""
        empty = id_of(b"")
        return with_those_above(p for p, folder in self.folders.items() if folder.content != empty)

    def differences(self, later: "Tree") -> dict[str, str]:
        """`changed`, `removed` or `added`, by path."""
        return {path: how_changed(*pair) for path, pair in self.compared_with(later).items()}
