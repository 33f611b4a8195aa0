"""A git commit as a snapshot: its files as a checkout here would have them.

dulwich only reads objects for us. No filter, hook or other command of the repository is run.
"""

import contextlib
import os
import stat
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from dulwich import errors, objects

from gungnir_loop.errors import UsageError
from gungnir_loop.workspace.git.checkout import Blob, Checkout
from gungnir_loop.workspace.git.repository import Repository
from gungnir_loop.workspace.ignore import NEVER_COUNTED
from gungnir_loop.workspace.store import Objects
from gungnir_loop.workspace.tree import Entry, Tree, id_of, split, to_listing

_SUBMODULE = 0o160000
_UNREADABLE = (OSError, ValueError, AssertionError, struct.error, zlib.error)
_DAMAGED = (*_UNREADABLE, errors.FileFormatException, errors.ChecksumMismatch)


class Commit:
    """What cannot be read rightly is refused by name, with `UsageError`."""

    def __init__(self, ref: str, root: Path) -> None:
        self._ref = ref
        self._root = root
        self._cleanup = contextlib.ExitStack()
        self._blobs: dict[str, Blob] = {}
        self._folders = {""}
        self._ignore_files: dict[Path, Blob] = {}

    def __enter__(self) -> Self:
        repository = Repository.around(self._root)
        if repository is None:
            raise UsageError(
                f"{self._root} is in no git repository, so there is no old state to compare with; "
                "commit the old state first, or name a run: gungnir check ID"
            )
        with explaining_damage(self._root), contextlib.ExitStack() as opened:
            checkout = Checkout(repository, opened)
            self._list(checkout, checkout.tree_of(self._ref), "", opened)
            self._cleanup = opened.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def has(self, path: str) -> bool:
        return path in self._blobs or f"{path}/" in self._folders

    def ignore_file_in(self, folder: Path) -> str:
        """The text of its `.gitignore`. The folder may lie above the workspace."""
        if (blob := self._ignore_files.get(folder)) is None:
            return ""
        with explaining_damage(self._root):
            content = blob.checkout.read(blob.id, objects.Blob).data
        return content.decode("utf-8-sig", "surrogateescape")

    def save_into(self, store: Objects, now: Tree) -> Tree:
        """A file that git would call unchanged is taken as it is `now`."""
        present = now.entries(self._blobs)
        by_folder: dict[str, list[tuple[str, Entry]]] = {prefix: [] for prefix in self._folders}
        with explaining_damage(self._root):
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
        self, checkout: Checkout, tree: bytes, prefix: str, opened: contextlib.ExitStack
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
            if name == ".gitignore" and stat.S_ISREG(mode):
                self._ignore_files[Path(folder)] = Blob(checkout, prefix + name, mode, key)
            if stat.S_ISDIR(mode):
                self._list(checkout, key, f"{prefix}{name}/", opened)
            elif inside and mode != _SUBMODULE:
                self._blobs[folder.removeprefix(root) + name] = Blob(
                    checkout, prefix + name, mode, key
                )
            elif inside and (inner := _submodule(checkout, prefix + name)):
                submodule = Checkout(inner, opened)
                self._list(submodule, submodule.tree_of(key.decode()), "", opened)


@contextlib.contextmanager
def explaining_damage(root: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGED as error:
        raise UsageError(f"the git repository of {root} cannot be read: {error}") from error


def _submodule(checkout: Checkout, path: str) -> Repository | None:
    """None if it is not checked out, which git shows by an empty folder."""
    folder = checkout.top / path
    if folder.resolve() == folder and folder.is_dir():
        if (repository := Repository.at(folder)) or not any(folder.iterdir()):
            return repository
    elif checkout.skips(path):
        return None
    raise UsageError(
        f"the submodule {folder} was removed or is no repository, so its old files are not known; "
        "bring it back with git submodule update --init, or name a commit without it"
    )
