"""What a git repository says about its files, read with no `git` program and never written."""

import bisect
import contextlib
import functools
import io
import os
import re
import stat
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from gungnir_loop.workspace.git.reftable import refs_in, varint

if TYPE_CHECKING:
    from dulwich.config import StackedConfig

_MAX_BYTES = 256 << 20
_STAT_FIELDS_BYTES = 40
_EXTENDED = _SKIP_WORKTREE = 0x40  # in the first byte of the flags, and of the extended flags


class Indexed(NamedTuple):
    id: bytes
    stamp: tuple[int, ...]
    """The seconds and nanoseconds of ctime and of mtime, and the size."""
    is_skipped: bool
    """It is outside a sparse checkout."""


def bytes_of(path: Path) -> bytes:
    """Empty unless it is a regular file: a clone can hold pipes and links to devices."""
    with contextlib.suppress(OSError, ValueError):
        info = path.stat()
        if stat.S_ISREG(info.st_mode) and info.st_size <= _MAX_BYTES:
            return path.read_bytes()
    return b""


def text_of(path: Path) -> str:
    return bytes_of(path).decode("utf-8-sig", "surrogateescape")


class Repository:
    def __init__(self, top: Path, own: Path) -> None:
        self.top = top
        self.own = own
        """Its `.git`, or the folder that a linked worktree or a submodule has instead."""
        self.common = own / text_of(own / "commondir").rstrip("\r\n")

    @classmethod
    def at(cls, top: Path) -> Self | None:
        own = top / ".git"
        if (pointer := text_of(own)).startswith("gitdir: "):
            own = top / pointer.removeprefix("gitdir: ").rstrip("\r\n")
        return cls(top, own) if bytes_of(own / "HEAD") else None

    @classmethod
    def around(cls, folder: Path) -> Self | None:
        return next(filter(None, map(cls.at, (folder, *folder.parents))), None)

    def prefix_of(self, folder: Path) -> str:
        return "".join(f"{part}/" for part in folder.relative_to(self.top).parts)

    def head(self) -> str | None:
        """The commit that is checked out. Asking dulwich would add its import to every start."""
        head = text_of(self.own / "HEAD").strip()
        if self.has_reftables:
            with contextlib.suppress(ValueError, LookupError):  # damaged, or no commit yet
                refs = self.reftable_refs()
                head = os.fsdecode(refs.get(refs[b"HEAD"].removeprefix(b"ref: "), refs[b"HEAD"]))
        elif head.startswith("ref: "):
            ref = head.removeprefix("ref: ")
            packed = re.search(
                rf"(?m)^(\w+) {re.escape(ref)}$", text_of(self.common / "packed-refs")
            )
            head = text_of(self.common / ref).strip() or (packed[1] if packed else "")
        return head if re.fullmatch("[0-9a-f]{40,64}", head) else None

    def branch(self) -> str:
        """The one that is checked out, in words for the user."""
        head = self.refs().get("HEAD", "") if self.has_reftables else text_of(self.own / "HEAD")
        is_named = head.startswith("ref: ")
        return head.strip().removeprefix("ref: refs/heads/") if is_named else "a detached HEAD"

    def refs(self) -> dict[str, str]:
        """`HEAD` and all below `refs/`, each with what its loose file would hold."""
        if self.has_reftables:
            with contextlib.suppress(ValueError, LookupError):  # damaged
                return {os.fsdecode(n): os.fsdecode(v) for n, v in self.reftable_refs().items()}
        packed = re.findall(r"(?m)^(\w+) (refs/.*)$", text_of(self.common / "packed-refs"))
        refs = {name: value for value, name in packed}
        for folder, _, names in os.walk(self.common / "refs"):
            for path in (Path(folder, name) for name in names if not name.endswith(".lock")):
                refs[str(path.relative_to(self.common))] = text_of(path).strip()
        return refs | {"HEAD": text_of(self.own / "HEAD").strip()}

    @property
    def has_reftables(self) -> bool:
        return (self.common / "reftable" / "tables.list").is_file()

    def reftable_refs(self) -> dict[bytes, bytes]:
        """Later tables overrule earlier ones, and a linked worktree's the shared ones."""
        refs: dict[bytes, bytes | None] = {}
        for folder in dict.fromkeys([self.common / "reftable", self.own / "reftable"]):
            for table in text_of(folder / "tables.list").split():
                refs.update(refs_in(bytes_of(folder / table)))
        return {name: value for name, value in refs.items() if value is not None}

    def setting(self, section: str, name: str) -> str | None:
        try:
            return os.fsdecode(self._config.get((section.encode(),), name.encode()))
        except KeyError:
            return None

    def has_filter(self, name: str) -> bool:
        section = (b"filter", os.fsencode(name))
        return any(each.has_section(section) for each in self._config.backends)

    def is_set(self, name: str, default: bool) -> bool:
        value = self.setting("core", name)
        return default if value is None else value.lower() in ("true", "yes", "on", "1")

    def standing_rules(self) -> str:
        """The user's own list, then the repository's `info/exclude`."""
        return "\n".join(filter(None, [self.users("excludesFile", "ignore"), self.info("exclude")]))

    def users(self, setting: str, usual_name: str) -> str:
        named = self.setting("core", setting)
        usual = _config_home() / usual_name
        return text_of(usual if named is None else self.top / os.path.expanduser(named))  # noqa: PTH111

    def info(self, name: str) -> str:
        return text_of(self.common / "info" / name)

    def tracks(self, path: str) -> bool:
        """That file, or something in that folder."""
        for wanted in (path, f"{path}/"):
            index = bisect.bisect_left(self._tracked, wanted)
            found = self._tracked[index] if index < len(self._tracked) else ""
            if found == path or found.startswith(f"{path}/"):
                return True
        return False

    def index(self) -> dict[str, Indexed]:
        """A sparse index lists a folder, with its "/", in place of its files."""
        return {os.fsdecode(path): _indexed(fields) for path, fields in self._index_entries()}

    @functools.cached_property
    def _tracked(self) -> list[str]:
        return sorted(os.fsdecode(path) for path, _ in self._index_entries())

    def _index_entries(self) -> Iterator[tuple[bytes, tuple[bytes, bytes]]]:
        id_bytes = 32 if self.setting("extensions", "objectFormat") == "sha256" else 20
        index = bytes_of(self.own / "index")
        shared = [
            bytes_of(path)
            for path in self.own.glob("sharedindex.*")
            if path.suffix[1:].encode() in _hex_after(b"link", index)
        ]
        for each in (*shared, index):
            with contextlib.suppress(ValueError, IndexError, struct.error):  # damaged
                yield from _entries_of(each, id_bytes)

    @functools.cached_property
    def _config(self) -> "StackedConfig":
        from dulwich.config import ConfigFile, StackedConfig  # slow to import

        env = os.environ
        users = [Path.home() / ".gitconfig", _config_home() / "config"]
        if "GIT_CONFIG_GLOBAL" in env:
            users = [Path(env["GIT_CONFIG_GLOBAL"])]
        system = [Path(env.get("GIT_CONFIG_SYSTEM", "/etc/gitconfig"))]
        paths = [self.own / "config.worktree", self.common / "config", *users]
        files = [ConfigFile()]
        with contextlib.suppress(ValueError, KeyError):  # unset, or malformed
            for number in range(int(env["GIT_CONFIG_COUNT"])):
                section, _, name = os.fsencode(env[f"GIT_CONFIG_KEY_{number}"]).rpartition(b".")
                value = os.fsencode(env[f"GIT_CONFIG_VALUE_{number}"])
                files[0].set(tuple(section.split(b".", 1)), name, value)
        for path in paths + system * ("GIT_CONFIG_NOSYSTEM" not in env):
            with contextlib.suppress(ValueError):  # malformed
                files.append(
                    ConfigFile.from_path(
                        path, file_opener=lambda name: io.BytesIO(bytes_of(Path(name)))
                    )
                )
        return StackedConfig(files)


def git_folders_outside(root: Path) -> list[Path]:
    """Of a linked worktree, a submodule, or a repository that the workspace is a part of."""
    if (repository := Repository.around(root)) is None:
        return []
    folders: list[Path] = []
    for folder in (repository.common.resolve(), repository.own.resolve()):
        is_covered = any(map(folder.is_relative_to, [root, *folders]))
        # A pointer in the workspace can name any folder.
        is_git_s = (folder / "HEAD").is_file()
        if is_git_s and not is_covered and not root.is_relative_to(folder):
            folders.append(folder)
    return folders


def _config_home() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "git"


def _hex_after(extension: bytes, index: bytes) -> bytes:
    """Where a split index names its other half."""
    return index.rpartition(extension)[2][4:36].hex().encode()


def _indexed(fields: tuple[bytes, bytes]) -> Indexed:
    stat_and_id, flags = fields
    stamp = struct.unpack_from(">4I20xI", stat_and_id)
    is_skipped = len(flags) > 2 and bool(flags[2] & _SKIP_WORKTREE)
    return Indexed(stat_and_id[_STAT_FIELDS_BYTES:].hex().encode(), stamp, is_skipped)


def _entries_of(index: bytes, id_bytes: int) -> Iterator[tuple[bytes, tuple[bytes, bytes]]]:
    """Each path, with its fields unparsed. dulwich takes eight times as long, at every lock."""
    _, version, count = struct.unpack_from(">4sII", index)
    start, path = 12, b""
    for _ in range(count):
        flags = start + _STAT_FIELDS_BYTES + id_bytes
        at = flags + (4 if index[flags] & _EXTENDED else 2)
        fields, kept = (index[start:flags], index[flags:at]), b""
        if version == 4:  # a path begins with the one before, less so many bytes
            dropped, at = varint(index, at)
            kept = path[: len(path) - dropped]
        end = index.index(0, at)
        yield (path := kept + index[at:end]), fields
        start = end + 1 if version == 4 else start + (end - start + 8) // 8 * 8
