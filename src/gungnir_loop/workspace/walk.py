"""Listing the files that count, folder by folder. No link is followed."""

import contextlib
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, Self

from gungnir_loop.files import read_text_or_empty
from gungnir_loop.workspace.generated import NEVER_COUNTED
from gungnir_loop.workspace.git.repository import Repository, is_linked_worktree
from gungnir_loop.workspace.ignore import (
    FolderRules,
    escape_pattern,
    is_ignored,
    rules_for_subfolder,
)
from gungnir_loop.workspace.tree import split

_OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_MOST_HELD = 32
"""A process may have few descriptors, and a tree any depth."""


@contextlib.contextmanager
def opened_folder(root: Path, prefix: str) -> Iterator[int]:
    """Open a folder one part at a time, so that no link is followed, not even a new one."""
    descriptor = os.open(root, _OPEN_FOLDER)
    try:
        for part in prefix.split("/")[:-1]:
            parent, descriptor = descriptor, os.open(part, _OPEN_FOLDER, dir_fd=descriptor)
            os.close(parent)
        yield descriptor
    finally:
        os.close(descriptor)


class FolderOpener:
    """Opens folder after folder with no link followed, and keeps the last one's parents open."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._held: list[tuple[str, int]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._held:
            os.close(self._held.pop()[1])

    def open(self, prefix: str) -> int:
        """Return a folder's descriptor, which holds until the next call. Raises `OSError`."""
        held = self._held
        while held and not prefix.startswith(held[-1][0]):
            os.close(held.pop()[1])
        if not held:
            held.append(("", os.open(self._root, _OPEN_FOLDER)))
        reached, descriptor = held[-1]
        for part in prefix[len(reached) :].split("/")[:-1]:
            reached, descriptor = (
                f"{reached}{part}/",
                os.open(part, _OPEN_FOLDER, dir_fd=descriptor),
            )
            if len(held) >= _MOST_HELD:
                os.close(held.pop()[1])
            held.append((reached, descriptor))
        return descriptor


class Filtered(NamedTuple):
    """The ignored files of a folder, cached under a key made of its names and rules."""

    key: bytes = b""
    ignored: frozenset[str] = frozenset()


class WalkedFolder(NamedTuple):
    prefix: str
    descriptor: int
    """It stays open until the walk goes on."""
    names: list[str]
    """The files and links that count."""
    filtered: Filtered
    entries: int
    """The number of all its entries, with folders and ignored files."""


class _Context(NamedTuple):
    """What a folder inherits from those above it."""

    rules: FolderRules = FolderRules()
    rules_key: bytes = b""
    repository: Repository | None = None
    only_tracked: bool = False
    """The folder is ignored, and is entered for what git tracks in it."""


class Walk:
    """An iterator over the folders that count.

    With `adopting`, it reads the rules that git would go by, and writes them into `rules` as
    `.gitignore` lines. Without it, it goes by `rules` alone.
    """

    def __init__(
        self,
        root: Path,
        rules: dict[str, str],
        adopting: bool,
        hidden: Path | None,
        remembered: Callable[[str], Filtered],
        also_tracked: Callable[[str], bool] = lambda _: False,
    ) -> None:
        self._root = root
        self._rules = rules
        self._adopting = adopting
        self._remembered = remembered
        self._also_tracked = also_tracked
        inside = hidden is not None and hidden.is_relative_to(root)
        self._hidden = f"{hidden.relative_to(root)}/" if hidden and inside else None

    def __iter__(self) -> Iterator[WalkedFolder]:
        pending = [("", _Context())]
        with FolderOpener(self._root) as opener:
            while pending:
                prefix, outer = pending.pop()
                try:
                    descriptor = opener.open(prefix)
                    with os.scandir(descriptor) as listing:
                        entries = list(listing)
                except OSError:
                    continue
                names = [entry.name for entry in entries]
                folders = [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]
                files = _without(names, frozenset(folders))
                if prefix and ".git" in files and self._leaves_out_worktree(prefix):
                    continue
                text = self._rules.get(prefix, "")
                if self._adopting:
                    text, outer = self._adopt(prefix, names, outer)
                    if outer.repository:
                        text = outer.repository.folding.added_to_rules(text)
                context, filtered, left_out = self._filter(prefix, text, outer, files, folders)
                tracked: list[str] = []
                if self._adopting:
                    tracked = self._tracked(prefix, filtered.ignored | left_out, context)
                    if text := _joined([text, *(f"!/{escape_pattern(name)}" for name in tracked)]):
                        self._rules[prefix] = text
                if tracked:
                    context, filtered, left_out = self._filter(prefix, text, outer, files, folders)
                for name in _without(folders, left_out):
                    if (inner := f"{prefix}{name}/") != self._hidden:
                        pending.append((inner, context._replace(only_tracked=name in tracked)))
                counted = _without(files, filtered.ignored)
                yield WalkedFolder(prefix, descriptor, counted, filtered, len(entries))

    def _leaves_out_worktree(self, prefix: str) -> bool:
        """Tell whether this folder is a linked worktree, and if adopting, add a rule for it."""
        # A folder that has rules of its own counted at the lock, and so it still does.
        if prefix in self._rules or not is_linked_worktree(self._root / prefix, self._root):
            return False
        if self._adopting:
            parent, name = split(prefix)
            self._rules[parent] = _joined(
                [self._rules.get(parent, ""), f"/{escape_pattern(name)}/"]
            )
        return True

    def _filter(
        self, prefix: str, text: str, outer: _Context, files: list[str], folders: list[str]
    ) -> tuple[_Context, Filtered, frozenset[str]]:
        """Apply a folder's rules. Return its context, its ignored files and its ignored folders."""
        rules = outer.rules.within(prefix, text)
        rules_key = _key(outer.rules_key, [prefix, text]) if text else outer.rules_key
        filtered = self._remembered(prefix)
        if filtered.key != (key := _key(rules_key, files)):
            filtered = Filtered(key, frozenset(n for n in files if rules.ignores(n, False)))
        left_out = frozenset(name for name in folders if rules.ignores(name, True))
        return _Context(rules, rules_key, outer.repository, outer.only_tracked), filtered, left_out

    def _adopt(self, prefix: str, names: list[str], outer: _Context) -> tuple[str, _Context]:
        """Read the rules that git would apply in this folder."""
        above = ""
        if ".git" in names and (repository := Repository.at(self._root / prefix, self._root)):
            # No rule from outside holds in a submodule.
            above = _joined(["!*" if prefix else "", repository.exclude_rules()])
            outer = outer._replace(repository=repository, only_tracked=False)
        elif not prefix and (repository := Repository.around(self._root)):
            above, outer = _inherited_rules(repository, self._root, self._rules_above)
        if prefix and self._is_environment(prefix, names):
            outer = outer._replace(only_tracked=True)
        if outer.only_tracked:
            return "/*", outer
        return _joined([above, self._rules_in(prefix, names)]), outer

    def _is_environment(self, prefix: str, names: list[str]) -> bool:
        """Tell whether a folder is a Python virtual environment."""
        return "pyvenv.cfg" in names

    def _rules_in(self, prefix: str, names: list[str]) -> str:
        return _read_gitignore(self._root / prefix) if ".gitignore" in names else ""

    def _rules_above(self, folder: Path) -> str:
        return _read_gitignore(folder)

    def _tracked(self, prefix: str, ignored: frozenset[str], context: _Context) -> list[str]:
        """Return the ignored names that git tracks, and that therefore count."""
        repository, names = context.repository, sorted(ignored - NEVER_COUNTED)
        if repository is None or not names:
            return []
        within = repository.prefix_of(self._root / prefix)
        return [n for n in names if repository.tracks(within + n) or self._also_tracked(prefix + n)]


def _inherited_rules(
    repository: Repository, root: Path, rules_in: Callable[[Path], str]
) -> tuple[str, _Context]:
    """Rewrite a repository's rules for a workspace that is a subfolder of it."""
    within = repository.prefix_of(root)
    outer = {
        repository.prefix_of(folder): rules_in(folder)
        for folder in reversed(root.parents)
        if folder.is_relative_to(repository.top)
    }
    outer[""] = _joined([repository.exclude_rules(), outer[""]])
    folding = repository.folding
    if is_ignored({prefix: folding.added_to_rules(text) for prefix, text in outer.items()}, within):
        if repository.tracks(within[:-1]):
            return "", _Context(repository=repository, only_tracked=True)
        return "", _Context()  # It may be a project in a home that is a repository.
    lines = (
        rules_for_subfolder(folding.fold(within.removeprefix(prefix)), folding.fold(text))
        for prefix, text in outer.items()
    )
    return _joined(lines), _Context(repository=repository)


def _read_gitignore(folder: Path) -> str:
    file = folder / ".gitignore"
    return "" if file.is_symlink() else read_text_or_empty(file)


def _joined(texts: Iterable[str]) -> str:
    return "\n".join(filter(None, texts))


def _without(names: list[str], unwanted: frozenset[str]) -> list[str]:
    return [name for name in names if name not in unwanted] if unwanted else names


def _key(earlier: bytes, texts: list[str]) -> bytes:
    return hashlib.sha256(earlier + os.fsencode("\0".join(texts))).digest()[:16]
