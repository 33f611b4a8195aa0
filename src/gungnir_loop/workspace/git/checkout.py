"""The files that a checkout of one repository's blobs would have, as entries of a snapshot.

Most files are unchanged, and their content hashes to their blob's id. Git is asked only about the
rest: first whether it would call them unchanged, and then to check out those that have changed.
"""

import functools
import hashlib
import os
import re
import stat
from collections.abc import Mapping
from typing import NamedTuple

from gungnir_loop.errors import UsageError
from gungnir_loop.files import read_bytes_or_empty
from gungnir_loop.text import in_line
from gungnir_loop.workspace.git import lfs
from gungnir_loop.workspace.git.repository import Repository, join_nul, quoted_path, split_nul
from gungnir_loop.workspace.store import Objects
from gungnir_loop.workspace.tree import Entry

# One entry of `git ls-files -z -t --stage --debug`.
_INDEX_ENTRY = re.compile(
    r"(\S) \d+ (\w+) \d\t([^\0]*)\0\s*ctime: (\d+):(\d+)\s*mtime: (\d+):(\d+)[^\0]*?size: (\d+).*\n"
)


class Blob(NamedTuple):
    mode: int
    id: str


class _IndexEntry(NamedTuple):
    id: str
    is_skipped: bool
    """Whether it is outside a sparse checkout."""
    stamp: tuple[int, ...]
    """The seconds and nanoseconds of ctime and of mtime, and the size."""


class Checkout:
    """One repository's part of a commit. Its paths are relative to that repository's top."""

    def __init__(self, repository: Repository) -> None:
        self.repository = repository
        self.blobs: dict[str, Blob] = {}
        """The files in the workspace, and git's own files in the folders above it."""

    def read(self, path: str) -> bytes:
        """Return a blob's content as it is stored."""
        return self.repository.run("cat-file", "blob", self.blobs[path].id)

    def skips(self, path: str) -> bool:
        """Tell whether a path is outside a sparse checkout."""
        return path in self._index and self._index[path].is_skipped

    def entries(self, present: Mapping[str, Entry | None], store: Objects) -> dict[str, Entry]:
        """Return the old entry of each path, given its present one, and store the old content."""
        modes = {
            path: self._mode(self.blobs[path].mode, now)
            for path, now in present.items()
            if now or not self.skips(path)
        }
        comparable = {
            path: now
            for path, now in present.items()
            if now and stat.S_IFMT(now.mode) == stat.S_IFMT(modes[path])
        }
        contents = {path: comparable[path].content for path in self._unchanged(comparable, store)}
        if changed := [path for path in modes if path not in contents]:
            contents |= self._check_out(changed, store)
        return {path: Entry(mode, contents[path]) for path, mode in modes.items()}

    def _mode(self, recorded: int, now: Entry | None) -> int:
        """Return a file's old mode. Permissions that git does not record are taken as unchanged."""
        if stat.S_ISLNK(recorded) and not self.repository.is_enabled("core.symlinks", True):
            recorded = 0o100644
        mode = Entry(recorded).git_mode
        if not now or stat.S_IFMT(now.mode) != stat.S_IFMT(mode):
            return mode
        if now.git_mode == mode or not self.repository.is_enabled("core.filemode", True):
            return now.mode
        return mode

    def _unchanged(self, present: Mapping[str, Entry], store: Objects) -> set[str]:
        """Return the present files that match their blobs, without running any filter."""
        unchanged = {
            path
            for path, now in present.items()
            if now.has_content and _hashes_to(store.get(now.content), self.blobs[path].id)
        }
        doubtful = [p for p in present if p not in unchanged and stat.S_ISREG(self.blobs[p].mode)]
        filters, to_hash = self._filters(doubtful), []
        for path in doubtful:
            now = present[path]
            if (path in filters or not now.has_content) and self._is_as_indexed(path):
                unchanged.add(path)
            elif filters.get(path) == "lfs":
                pointer = lfs.POINTER.match(self.read(path))
                # The id of a snapshot's content is the start of its SHA-256 too.
                if pointer and pointer["id"].decode().startswith(now.content):
                    unchanged.add(path)
            elif path not in filters and os.access(self.repository.top / path, os.R_OK):
                to_hash.append(path)
        if to_hash:
            lines = "".join(f"{quoted_path(path)}\n" for path in to_hash).encode()
            ids = self.repository.run("hash-object", "--stdin-paths", stdin=lines).decode().split()
            unchanged |= {p for p, new in zip(to_hash, ids, strict=True) if new == self.blobs[p].id}
        return unchanged

    def _is_as_indexed(self, path: str) -> bool:
        """Tell by its times and size alone that a file is as committed, as `git status` does."""
        indexed = self._index.get(path)
        if indexed is None or indexed.id != self.blobs[path].id:
            return False
        info = (self.repository.top / path).lstat()
        ctime, mtime = (divmod(each, 10**9) for each in (info.st_ctime_ns, info.st_mtime_ns))
        return (*ctime, *mtime, info.st_size & 0xFFFFFFFF) == indexed.stamp

    def _check_out(self, paths: list[str], store: Objects) -> dict[str, str]:
        """Have git convert these blobs by the commit's attributes. Return each one's content id."""
        attributes = [p for p in self.blobs if p.rpartition("/")[2] == ".gitattributes"]
        listing = (f"{self.blobs[p].mode:o} {self.blobs[p].id}\t{p}" for p in (*attributes, *paths))
        contents = {}
        with self.repository.scratch_checkout() as (tree, env):
            run = functools.partial(self.repository.run, env=env)
            run("update-index", "-z", "--index-info", stdin=join_nul(listing))
            filters = self._filters([p for p in paths if stat.S_ISREG(self.blobs[p].mode)], env)
            written = run("checkout-index", "--temp", "-z", "--stdin", stdin=join_nul(paths))
            for name, _, path in (record.partition("\t") for record in split_nul(written)):
                content = (tree / name).read_bytes()
                if path in filters:
                    content = self._unfiltered(path, filters[path], content)
                contents[path] = store.put(content)
        return contents

    def _filters(self, paths: list[str], env: Mapping[str, str] | None = None) -> dict[str, str]:
        named = self.repository.filters_of(paths, env) if paths else {}
        return {
            p: name
            for p, name in named.items()
            if name == "lfs" or self.repository.has_filter(name)
        }

    def _unfiltered(self, path: str, filter_name: str, stored: bytes) -> bytes:
        """Return what a filter would make of a blob, which can be known only for Git LFS."""
        if filter_name != "lfs":
            raise UsageError(
                f"{in_line(path)} has changed, or was touched since the last git status. Its old "
                f"content needs git's filter={filter_name}, which Gungnir does not run; run git "
                "status, or if it has changed, name a run instead: gungnir check ID"
            )
        if not (pointer := lfs.POINTER.match(stored)):
            return stored
        found = lfs.find_object(lfs.storage_of(self.repository), pointer["id"].decode())
        if not (content := found and read_bytes_or_empty(found)):
            raise UsageError(
                f"{in_line(path)} has changed, and Git LFS does not have its old content here; "
                "get it with git lfs fetch"
            )
        return content

    @functools.cached_property
    def _index(self) -> dict[str, _IndexEntry]:
        listed = os.fsdecode(self.repository.run("ls-files", "-z", "-t", "--stage", "--debug"))
        return {
            path: _IndexEntry(object_id, tag == "S", tuple(map(int, stamp)))
            for tag, object_id, path, *stamp in _INDEX_ENTRY.findall(listed)
        }


def blob_id(content: bytes, algorithm: str = "sha1") -> str:
    hashed = hashlib.new(algorithm, b"blob %d\0" % len(content), usedforsecurity=False)
    hashed.update(content)
    return hashed.hexdigest()


def _hashes_to(content: bytes, expected: str) -> bool:
    return blob_id(content, "sha1" if len(expected) == 40 else "sha256") == expected
