"""One repository's objects, and the files that git would make of them here."""

import contextlib
import functools
import hashlib
import os
import re
import stat
from typing import NamedTuple, TypeVar

from dulwich import objects
from dulwich.objectspec import parse_commit, parse_object
from dulwich.refs import DictRefsContainer, Ref
from dulwich.repo import Repo

from gungnir_loop.errors import UsageError
from gungnir_loop.text import in_line
from gungnir_loop.workspace.git.attributes import Attributes
from gungnir_loop.workspace.git.repository import Indexed, Repository, bytes_of
from gungnir_loop.workspace.store import Objects
from gungnir_loop.workspace.tree import Entry, folders_above, id_of

_Object = TypeVar("_Object", bound=objects.ShaFile)
_PEELING = re.compile(r"\^\{(?:commit)?\}")
_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\n(?:.*\n)*?oid sha256:([0-9a-f]{64})\n")


class Blob(NamedTuple):
    checkout: "Checkout"
    path: str
    """In its own repository."""
    mode: int
    id: bytes


def open_objects(repository: Repository) -> Repo:
    """dulwich's reader of its objects and references. The caller closes it."""
    try:
        tabled = repository.reftable_refs() if repository.has_reftables else None
        repo = Repo(str(repository.top))
    except Exception as error:  # dulwich has no one class for the formats that it lacks
        raise UsageError(
            f"the git repository {repository.top} cannot be read: {error!r}"
        ) from error
    if tabled is not None:
        repo.refs = DictRefsContainer({Ref(name): value for name, value in tabled.items()})
    return repo


class Checkout:
    def __init__(self, repository: Repository, opened: contextlib.ExitStack) -> None:
        self.top = repository.top
        self._repository = repository
        self._attributes = Attributes(repository).of
        self._index = functools.cache(repository.index)
        self._keeps_modes = repository.is_set("fileMode", True)
        self._keeps_links = repository.is_set("symlinks", True)
        self._repo = opened.enter_context(open_objects(repository))

    def tree_of(self, ref: str) -> bytes:
        try:
            # dulwich takes short ids in one function, and steps such as ~2 in another.
            name, *steps = re.split("([~^])", _PEELING.sub("", ref), maxsplit=1)
            if "@{" not in name:
                name = parse_commit(self._repo, "HEAD" if name == "@" else name).id.decode()
            named = parse_object(self._repo, os.fsencode(name + "".join(steps)))
            return bytes(parse_commit(self._repo, named.id).tree)
        except Exception as error:
            cure = "check its name, or fetch it"
            if bytes_of(self._repository.common / "shallow"):
                cure = "this is a shallow clone, so fetch more of it: git fetch --unshallow"
            elif "@{" in ref and self._repository.has_reftables:
                cure = "a reftable's log is not read, so give the commit's id"
            elif ref == "HEAD":
                cure = "commit the old state first"
            raise UsageError(f"{ref!r} names no commit in {self.top}; {cure}") from error

    def read(self, key: bytes, kind: type[_Object]) -> _Object:
        try:
            found = self._repo[key]
        except KeyError as error:
            raise UsageError(
                f"{self.top} lacks the object {key.decode()}, as a partial clone does; "
                "clone it without --filter"
            ) from error
        if not isinstance(found, kind):
            raise ValueError(f"{key.decode()} is no {kind.__name__.lower()}")
        return found

    def skips(self, path: str) -> bool:
        """It is outside a sparse checkout."""
        indexed = self._indexed(path)
        return indexed is not None and indexed.is_skipped

    def entry_for(self, blob: Blob, now: Entry | None, store: Objects) -> Entry | None:
        if not now and self.skips(blob.path):
            return None
        mode = self._mode(blob.mode, now)
        if (
            now
            and stat.S_IFMT(now.mode) == stat.S_IFMT(mode)
            and (self._is_checkout_of(blob, now, store) or self._is_clean(blob, now))
        ):
            return Entry(mode, now.content)
        return Entry(mode, store.put(self._checked_out(blob)))

    def _mode(self, recorded: int, now: Entry | None) -> int:
        if stat.S_ISLNK(recorded):
            recorded = recorded if self._keeps_links else 0o100644
        mode = Entry(recorded).git_mode
        if now and stat.S_IFMT(now.mode) == stat.S_IFMT(mode):
            return now.mode if now.git_mode == mode or not self._keeps_modes else mode
        return mode

    def _indexed(self, path: str) -> Indexed | None:
        return next(filter(None, map(self._index().get, (path, *folders_above(path)))), None)

    def _is_clean(self, blob: Blob, now: Entry) -> bool:
        """By the index, as `git status` goes: for a file that is filtered, or too large to read."""
        indexed = (
            self._indexed(blob.path) if self._filter_of(blob.path) or not now.has_content else None
        )
        if indexed is None or indexed.id != blob.id:
            return False
        info = (self.top / blob.path).lstat()
        ctime, mtime = (divmod(each, 10**9) for each in (info.st_ctime_ns, info.st_mtime_ns))
        return (*ctime, *mtime, info.st_size & 0xFFFFFFFF) == indexed.stamp

    def _is_checkout_of(self, blob: Blob, now: Entry, store: Objects) -> bool:
        content = store.get(now.content) if now.has_content else bytes_of(self.top / blob.path)
        if not (content or now.has_content):
            return False  # too large to read
        if _blob_id(content, like=blob.id) == blob.id:
            return True
        if stat.S_ISLNK(blob.mode):
            return False
        if self._attributes(blob.path).get("filter") == "lfs":
            pointer = _LFS_POINTER.match(self.read(blob.id, objects.Blob).data)
            return pointer is not None and pointer[1].decode().startswith(id_of(content))
        if "ident" in self._attributes(blob.path):
            content = re.sub(rb"\$Id:[^$\n]*\$", b"$Id$", content)
        if self._line_end(blob.path, content):
            content = content.replace(b"\r\n", b"\n")
        return _blob_id(content, like=blob.id) == blob.id

    def _checked_out(self, blob: Blob) -> bytes:
        content = self.read(blob.id, objects.Blob).data
        if stat.S_ISLNK(blob.mode):
            return content
        needed = self._filter_of(blob.path)
        if needed == "filter=lfs":
            return self._from_lfs(blob.path, content)
        if needed:
            raise UsageError(
                f"{blob.path} has changed, or was touched since the last git status. Its old "
                f"content needs git's {needed}, which Gungnir does not run; run git status, "
                "or if it has changed, name a run instead: gungnir check ID"
            )
        if self._line_end(blob.path, content) == b"\r\n" and b"\r" not in content:
            return content.replace(b"\n", b"\r\n")
        return content

    def _from_lfs(self, path: str, pointer: bytes) -> bytes:
        if not (found := _LFS_POINTER.match(pointer)):
            return pointer
        key = found[1].decode()
        content = bytes_of(self._repository.common / "lfs/objects" / key[:2] / key[2:4] / key)
        if not key.startswith(id_of(content)):
            raise UsageError(
                f"{in_line(path)} has changed, and Git LFS does not have its old content here; "
                "get it with git lfs fetch"
            )
        return content

    def _filter_of(self, path: str) -> str | None:
        """What git would put the file through, beyond line ends. It skips a filter not set up."""
        attributes = self._attributes(path)
        if "working-tree-encoding" in attributes:
            return f"working-tree-encoding={attributes['working-tree-encoding']}"
        if "ident" in attributes:
            return "ident attribute"
        name = attributes.get("filter")
        if name == "lfs" or (name and self._repository.has_filter(name)):
            return f"filter={name}"
        return None

    def _line_end(self, path: str, content: bytes) -> bytes | None:
        """As checked out; None if git leaves this file's line ends alone."""
        attributes, repository = self._attributes(path), self._repository
        text = attributes.get(
            "text", attributes.get("crlf", "set" if "eol" in attributes else None)
        )
        crlf = repository.is_set("autocrlf", False)
        as_input = repository.setting("core", "autocrlf") == "input"
        if text is None and (crlf or as_input):
            text = "auto"
        if text in (None, "unset") or (text == "auto" and b"\0" in content):
            return None
        usual = "crlf" if crlf else "lf" if as_input else repository.setting("core", "eol")
        return b"\r\n" if attributes.get("eol", usual) == "crlf" else b"\n"


def _blob_id(content: bytes, like: bytes) -> bytes:
    hashed = hashlib.new("sha1" if len(like) == 40 else "sha256", b"blob %d\0" % len(content))
    hashed.update(content)
    return hashed.hexdigest().encode()
