"""A git commit as a snapshot: its files as a checkout here would have them.

dulwich only reads objects for us. No filter, hook or other command of the repository is run.
"""

import contextlib
import functools
import hashlib
import os
import re
import stat
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

from dulwich import errors, objects
from dulwich.objectspec import parse_commit, parse_object
from dulwich.repo import Repo

from gungnir_loop.errors import UsageError
from gungnir_loop.gate.workspace.git.repository import Indexed, Repository, bytes_of, text_of
from gungnir_loop.gate.workspace.ignore import NEVER_COUNTED, IgnoreFile, lines_of
from gungnir_loop.gate.workspace.store import Objects
from gungnir_loop.gate.workspace.tree import Entry, Tree, folders_above, id_of, split, to_listing

_Object = TypeVar("_Object", bound=objects.ShaFile)
_SUBMODULE = 0o160000
_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\n(?:.*\n)*?oid sha256:([0-9a-f]{64})\n")
_UNREADABLE = (OSError, ValueError, AssertionError, struct.error, zlib.error)
_DAMAGED = (*_UNREADABLE, errors.FileFormatException, errors.ChecksumMismatch)


class _Blob(NamedTuple):
    checkout: "_Checkout"
    path: str
    """In its own repository."""
    mode: int
    id: bytes


class Commit:
    """What cannot be read rightly is refused by name, with `UsageError`."""

    def __init__(self, ref: str, root: Path) -> None:
        self._ref = ref
        self._root = root
        self._cleanup = contextlib.ExitStack()
        self._blobs: dict[str, _Blob] = {}
        self._folders = {""}

    def __enter__(self) -> Self:
        repository = Repository.around(self._root)
        if repository is None:
            raise UsageError(
                f"{self._root} is in no git repository, so there is no old state to compare with; "
                "commit the old state first, or name a run: gungnir check ID"
            )
        with self._explained(), contextlib.ExitStack() as opened:
            checkout = _Checkout(repository, opened)
            self._list(checkout, checkout.tree_of(self._ref), "", opened)
            self._cleanup = opened.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def has(self, path: str) -> bool:
        return path in self._blobs or f"{path}/" in self._folders

    def save_into(self, store: Objects, now: Tree) -> Tree:
        """A file that git would call unchanged is taken as it is `now`."""
        present = now.entries(self._blobs)
        by_folder: dict[str, list[tuple[str, Entry]]] = {prefix: [] for prefix in self._folders}
        with self._explained():
            for path, blob in self._blobs.items():
                if entry := blob.checkout.entry_for(blob, present[path], store):
                    prefix, name = split(path)
                    by_folder[prefix].append((name, entry))
        folders = {}
        for prefix, entries in by_folder.items():
            store.put_listing(listing := to_listing(entries))
            mode = now.folders[prefix].mode if prefix in now.folders else stat.S_IFDIR | 0o755
            folders[prefix] = Entry(mode, id_of(listing))
        return Tree(folders, store.listing)

    def _list(
        self, checkout: "_Checkout", tree: bytes, prefix: str, opened: contextlib.ExitStack
    ) -> None:
        """`prefix` is within that checkout."""
        folder, root = f"{checkout.top}/{prefix}".replace("//", "/"), f"{self._root}/"
        if not (folder.startswith(root) or root.startswith(folder)):
            return
        if inside := folder.startswith(root):
            self._folders.add(folder.removeprefix(root))
        for raw_name, mode, key in checkout.read(tree, objects.Tree).iteritems():
            name = os.fsdecode(raw_name)
            if name in ("", ".", "..") or "/" in name:
                raise UsageError(f"{self._ref} has a file named {name!r}, which git would refuse")
            if name in NEVER_COUNTED or name.lower() == ".git":
                continue
            if stat.S_ISDIR(mode):
                self._list(checkout, key, f"{prefix}{name}/", opened)
            elif inside and mode != _SUBMODULE:
                self._blobs[folder.removeprefix(root) + name] = _Blob(
                    checkout, prefix + name, mode, key
                )
            elif inside and (inner := _submodule_at(Path(folder, name))):
                submodule = _Checkout(inner, opened)
                self._list(submodule, submodule.tree_of(key.decode()), "", opened)

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGED as error:
            raise UsageError(
                f"the git repository of {self._root} cannot be read: {error}"
            ) from error


def _submodule_at(folder: Path) -> Repository | None:
    """None if it is not checked out."""
    return Repository.at(folder) if folder.resolve() == folder else None


class _Checkout:
    """One repository, and how it turns blobs into files."""

    def __init__(self, repository: Repository, opened: contextlib.ExitStack) -> None:
        self.top = repository.top
        self._repository = repository
        self._attribute_lines = functools.cache(self._read_attribute_lines)
        self._index = functools.cache(repository.index)
        self._keeps_modes = repository.is_set("fileMode", True)
        self._keeps_links = repository.is_set("symlinks", True)
        try:
            self._repo = Repo(str(repository.top))
        except Exception as error:  # dulwich has no one class for the formats that it lacks
            raise UsageError(f"the git repository {self.top} cannot be read: {error!r}") from error
        opened.callback(self._repo.close)

    def tree_of(self, ref: str) -> bytes:
        try:
            # dulwich takes short ids in one function, and steps such as ~2 in another.
            name, *steps = re.split("([~^])", ref, maxsplit=1)
            if "@{" not in name:
                name = parse_commit(self._repo, "HEAD" if name == "@" else name).id.decode()
            named = parse_object(self._repo, os.fsencode(name + "".join(steps)))
            return bytes(parse_commit(self._repo, named.id).tree)
        except Exception as error:
            cure = "check its name, or fetch it"
            if bytes_of(self._repository.common / "shallow"):
                cure = "this is a shallow clone, so fetch more of it: git fetch --unshallow"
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

    def entry_for(self, blob: _Blob, now: Entry | None, store: Objects) -> Entry | None:
        indexed = None if now else self._indexed(blob.path)
        if indexed and indexed.is_skipped:
            return None  # outside a sparse checkout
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

    def _is_clean(self, blob: _Blob, now: Entry) -> bool:
        """By the index, as `git status` goes: for a file that is filtered, or too large to read."""
        indexed = (
            self._indexed(blob.path) if self._filter_of(blob.path) or not now.has_content else None
        )
        if indexed is None or indexed.id != blob.id:
            return False
        info = (self.top / blob.path).lstat()
        ctime, mtime = (divmod(each, 10**9) for each in (info.st_ctime_ns, info.st_mtime_ns))
        return (*ctime, *mtime, info.st_size & 0xFFFFFFFF) == indexed.stamp

    def _is_checkout_of(self, blob: _Blob, now: Entry, store: Objects) -> bool:
        content = store.get(now.content) if now.has_content else bytes_of(self.top / blob.path)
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

    def _checked_out(self, blob: _Blob) -> bytes:
        content = self.read(blob.id, objects.Blob).data
        if stat.S_ISLNK(blob.mode):
            return content
        needed = self._filter_of(blob.path)
        if needed == "filter=lfs":
            return self._from_lfs(blob.path, content)
        if needed:
            raise UsageError(
                f"{blob.path} has changed, and its old content needs git's {needed}, "
                "which Gungnir does not run; name a run instead: gungnir check ID"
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
                f"{path} has changed, and Git LFS does not have its old content here; "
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

    def _attributes(self, path: str) -> dict[str, str]:
        """A value, `set`, or for `text` and `crlf` also `unset`."""
        found: dict[str, str] = {}
        for source in ("user", "", *reversed(list(folders_above(path))), "info"):
            for pattern, words in self._attribute_lines(source):
                if pattern.covers(path.removeprefix(source) if source.endswith("/") else path):
                    for word in words:
                        name, _, value = word.lstrip("-!").partition("=")
                        found.pop(name, None)
                        if word in ("-text", "-crlf", "binary"):
                            found["text"] = "unset"
                        elif word[0] not in "-!":
                            found[name] = value or "set"
        return found

    def _read_attribute_lines(self, source: str) -> list[tuple[IgnoreFile, list[str]]]:
        if source == "user":
            text = self._repository.users("attributesFile", "attributes")
        elif source == "info":
            text = self._repository.info("attributes")
        else:
            text = text_of(self.top / source / ".gitattributes")
        lines = (re.findall(r'"[^"]*"|\S+', line) for line in lines_of(text))
        return [(IgnoreFile(words[0].strip('"')), words[1:]) for words in lines if words]


def _blob_id(content: bytes, like: bytes) -> bytes:
    hashed = hashlib.new("sha1" if len(like) == 40 else "sha256", b"blob %d\0" % len(content))
    hashed.update(content)
    return hashed.hexdigest().encode()
