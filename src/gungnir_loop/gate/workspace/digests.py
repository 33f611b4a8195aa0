"""Looking at the workspace from outside the sandbox: no program is run, no link is followed out."""

import hashlib
import os
import stat
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple, TypeAlias

from gungnir_loop.errors import UsageError
from gungnir_loop.gate.workspace.ignore import IgnoreFile

LINK = "link:"
MAX_FILES = 250_000
MAX_HASHED_BYTES = 4 << 30
MAX_READ_BYTES = 64 << 20
_LARGE_BYTES = 8 << 20
# A file this young can change again without a new timestamp, so its digest is not remembered.
_UNSETTLED_NS = 2_000_000_000
_CAREFULLY = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_TOOL_CACHES = frozenset(
    """.git .hg .svn __pycache__ .pytest_cache .mypy_cache .ruff_cache .hypothesis .tox .nox .venv
    node_modules .coverage .eslintcache .DS_Store""".split()  # noqa: SIM905
)

Digests: TypeAlias = Mapping[str, str]
"""A digest for each file that counts, by its path in the workspace."""
_Rules: TypeAlias = tuple[tuple[str, IgnoreFile], ...]


class _Folder(NamedTuple):
    prefix: str
    rules: _Rules
    names: list[str]


class WorkspaceTooLarge(UsageError):
    pass


class Workspace:
    """With no `ignore_rules`, the first look adopts those that it finds, for good."""

    def __init__(
        self,
        root: Path,
        ignore_rules: Mapping[str, str] | None = None,
        needs_content: Callable[[str], bool] = lambda _: False,
        hidden: Path | None = None,
    ) -> None:
        self.root = root.resolve()
        self.ignore_rules = dict(ignore_rules or {})
        self._adopting = ignore_rules is None
        self._needs_content = needs_content
        self._hidden = str(hidden.resolve()) if hidden else None
        self._parsed: dict[str, IgnoreFile] = {}
        # By path: None if ignored, else the hash of its stat fields and its digest.
        self._seen: dict[str, tuple[int, str] | None] = {}

    def look(self, only: Callable[[str], bool] | None = None) -> Digests:
        """Blocks. A second look reads only the files whose stat fields have changed."""
        snapshot: dict[str, str] = {}
        stale: list[tuple[str, os.stat_result]] = []
        seen, base = self._seen, f"{self.root}/"
        for prefix, rules, names in self.survey():
            for name in names:
                path = prefix + name
                if only is not None and not only(path):
                    continue
                if path not in seen:
                    seen[path] = None if _is_ignored(path, rules) else (0, "")
                if (known := seen[path]) is None:
                    continue
                try:
                    info = os.lstat(base + path)
                except OSError:
                    continue
                if _signature(info) == known[0]:
                    snapshot[path] = known[1]
                else:
                    stale.append((path, info))

        if sum(info.st_size for path, info in stale if self._hashes(path, info)) > MAX_HASHED_BYTES:
            raise self._too_large(f"{MAX_HASHED_BYTES >> 30} GiB to compare")
        settled_before = time.time_ns() - _UNSETTLED_NS
        for path, info in stale:
            snapshot[path] = digest = self._digest(path, info)
            if info.st_ctime_ns < settled_before and stat.S_ISREG(info.st_mode):
                seen[path] = (_signature(info), digest)
        return snapshot

    def survey(self) -> list[_Folder]:
        """List the folders that count. It reads no content, so a huge tree is refused quickly."""
        folders: list[_Folder] = []
        pending: list[tuple[str, _Rules]] = [("", ())]
        entries = 0
        while pending:
            prefix, rules = pending.pop()
            try:
                with os.scandir(f"{self.root}/{prefix}") as listing:
                    found = [entry for entry in listing if entry.name not in _TOOL_CACHES]
            except OSError:
                continue
            entries += len(found)
            if entries > MAX_FILES:
                raise self._too_large(f"{MAX_FILES:,} files")
            rules = self._rules_within(prefix, rules)
            folders.append(_Folder(prefix, rules, names := []))
            for entry in found:
                if not entry.is_dir(follow_symlinks=False):
                    names.append(entry.name)
                    continue
                inner = prefix + entry.name
                if entry.path != self._hidden and not _is_ignored(inner, rules, is_folder=True):
                    pending.append((f"{inner}/", rules))
        self._adopting = False
        return folders

    def read(self, path: str) -> bytes:
        """Raise `OSError` unless this is a regular file within the workspace and the size limit."""
        resolved = Path(os.path.realpath(self.root / path))
        if not resolved.is_relative_to(self.root):
            raise OSError("a link leads outside the workspace")
        # Part by part, so that a link swapped in since the line above is not followed either.
        descriptor = os.open(self.root, os.O_RDONLY)
        try:
            for part in resolved.relative_to(self.root).parts:
                parent, descriptor = descriptor, os.open(part, _CAREFULLY, dir_fd=descriptor)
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
        target = self.root / path
        try:
            inside = Path(os.path.realpath(target.parent)).is_relative_to(self.root)
            return _signature(target.lstat()) if inside else 0
        except OSError:
            return None

    def _rules_within(self, prefix: str, outer: _Rules) -> _Rules:
        if self._adopting:
            sources = [f"{prefix}.gitignore"] if prefix else [".git/info/exclude", ".gitignore"]
            if text := "\n".join(filter(None, map(self._text_or_nothing, sources))):
                self.ignore_rules[prefix] = text
        if prefix not in self.ignore_rules:
            return outer
        if prefix not in self._parsed:
            self._parsed[prefix] = IgnoreFile(self.ignore_rules[prefix])
        return ((prefix, self._parsed[prefix]), *outer)

    def _text_or_nothing(self, path: str) -> str:
        if not os.path.lexists(f"{self.root}/{path}"):
            return ""
        try:
            return self.read(path).decode("utf-8-sig", "surrogateescape")
        except OSError:
            return ""

    def _hashes(self, path: str, info: os.stat_result) -> bool:
        return info.st_size <= _LARGE_BYTES or self._needs_content(path)

    def _digest(self, path: str, info: os.stat_result) -> str:
        try:
            if stat.S_ISLNK(info.st_mode):
                content = self._text_or_nothing(path) if self._needs_content(path) else ""
                return LINK + digest_of(f"{(self.root / path).readlink()}\0{content}")
            if not stat.S_ISREG(info.st_mode):
                return "special"
            if not self._hashes(path, info):
                return f"large:{_signature(info)}"
            digest = hashlib.sha256()
            with os.fdopen(os.open(f"{self.root}/{path}", _CAREFULLY), "rb", 0) as stream:
                while piece := stream.read(min(info.st_size + 1, 1 << 20)):
                    digest.update(piece)
            return digest.hexdigest()[:32]
        except OSError:
            return "unreadable"

    def _too_large(self, what: str) -> WorkspaceTooLarge:
        cure = "list data and build folders in .gitignore, or work in a smaller folder"
        return WorkspaceTooLarge(f"the workspace {self.root} is over the limit of {what}; {cure}")


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:32]


def state_of(snapshot: Digests) -> str:
    return digest_of("\0".join([f"{path}\0{snapshot[path]}" for path in sorted(snapshot)]))


def differences(before: Digests, after: Digests) -> dict[str, str]:
    """`changed`, `removed` or `added`, by path."""
    return {
        path: "added" if path not in before else "removed" if path not in after else "changed"
        for path in sorted({path for path, _ in before.items() ^ after.items()})
    }


def _signature(info: os.stat_result) -> int:
    # No program can set ctime back, so restoring a file's mtime hides nothing.
    return hash((info.st_ctime_ns, info.st_mtime_ns, info.st_size, info.st_ino))


def _is_ignored(path: str, rules: _Rules, is_folder: bool = False) -> bool:
    for prefix, file in rules:
        if (verdict := file.ignores(path[len(prefix) :], is_folder)) is not None:
            return verdict
    return False
