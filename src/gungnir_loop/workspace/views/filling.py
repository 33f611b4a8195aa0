"""What goes into a view: which files are copied, which folders are mounted, and with what times.

Build tools go by time. So a file that is as in the user's folder has the time that it has there,
and their build output stays good for it. Any other file is newer than all that was ever built.
"""

import os
import re
import stat
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from gungnir_loop.checks import NoSnapshot
from gungnir_loop.workspace.git.repository import git_folders_outside
from gungnir_loop.workspace.ignore import FolderRules, IgnoreRules
from gungnir_loop.workspace.scanning import signature
from gungnir_loop.workspace.store import Objects
from gungnir_loop.workspace.tree import Entry, alike, id_of, split, with_those_above
from gungnir_loop.workspace.views.mirror import (
    BYTECODE,
    COPY,
    EMPTY,
    NOW,
    Listing,
    Mirror,
    Placed,
    Wanted,
    listing_of,
)
from gungnir_loop.workspace.views.scene import Mount, Scene

# A mounted folder cannot be removed or renamed, so a small one is copied.
_SMALL = (400, 32 << 20)
_SMALL_FOR_WORK = (5000, 128 << 20)
_COPIED_WITHOUT_OVERLAYS = (400_000, 4 << 30)
_LARGE_FILE_BYTES = 256 << 20
_MOST_COPIED_FILE_BYTES = 2 << 30
_MOST_MOUNTS = 2000
# Builds begin by removing these, and not every tool says why it could not.
_OUTPUT_FOLDERS, _COPIED_OUTPUT = {"target", "build", "dist", "out"}, (20_000, 512 << 20)
_LEFT_OUT = {BYTECODE, ".pytest_cache"}
_WITH_COPIES_OF_SOURCE = _OUTPUT_FOLDERS | {"coverage", "htmlcov", ".nyc_output", ".mypy_cache"}
_CARGO_OUTPUT, _CARGO_PROFILES = "target", {"debug", "release"}
_GIT_STATE = {"refs", "reftable", "modules", "worktrees"}
_BORROWED = "borrowed"
_NO_FILES = id_of(b"")
_NOTHING = Listing({}, set())
_FILE_CLOCK_LAG_NS = 20_000_000


class Filling:
    """One pass that brings a view's folder up to date. It only reads the workspace."""

    def __init__(
        self,
        root: Path,
        rules: IgnoreRules,
        folder: Path,
        scene: Scene,
        objects: Objects,
        placed: Mapping[str, Placed],
        *,
        overlays: bool,
        copied: Collection[str] = (),
        is_for_work: bool = False,
    ) -> None:
        """`copied` are ignored folders that a command must be able to remove."""
        self.mounts: list[Mount] = []
        self.kept_layers: set[Path] = set()
        """Those that hold build output, which the next run may use."""
        self.shown: list[str] = []
        """The prefixes of the folders that hold the snapshot's files."""
        self.mirror = Mirror(placed, self._pieces)
        # A crate may be built from any file of the workspace.
        self.mirror.keeps_builds = any(
            "Cargo.toml" in placed[each.removesuffix(f"{_CARGO_OUTPUT}/")].files
            for each in placed
            if each.endswith(f"/{_CARGO_OUTPUT}/")
        )
        self._root, self._rules, self._folder, self._scene = root, rules, folder, scene
        self._objects, self._overlays, self._copied = objects, overlays, copied
        self._tree = objects.tree(scene.snapshot)
        self._is_for_work, self._small = is_for_work, _SMALL_FOR_WORK if is_for_work else _SMALL
        self._left_out = _LEFT_OUT if scene.with_output else _LEFT_OUT | _WITH_COPIES_OF_SOURCE
        self._copied_bytes = 0
        self._mount_points = _mount_points_below(root)
        self._instead: dict[str, dict[str, Entry | None]] = defaultdict(dict)
        self._renewed: dict[str, set[str]] = defaultdict(set)
        for path, entry in scene.instead.items():
            prefix, name = split(path)
            self._instead[prefix][name] = entry
        for prefix, name in map(split, scene.renewed):
            self._renewed[prefix].add(name)
        had = {prefix for prefix, each in self._tree.folders.items() if each.content != _NO_FILES}
        has = {p for p in {*had, *self._instead} if p not in self._instead or self._files_in(p)}
        self._had_files, self._has_files = self._tree.folders_with_files(), with_those_above(has)
        self._subfolders: dict[str, set[str]] = defaultdict(set)
        for prefix, name in map(split, filter(None, {*self._tree.folders, *self._has_files})):
            self._subfolders[prefix].add(name)

    def fill(self) -> None:
        tree = self._folder / "tree"
        self.mounts.append(Mount("bind", tree, self._root))
        self._show("", FolderRules(), is_live=True)
        for number, outer in enumerate(git_folders_outside(self._root)):
            copy = self._folder / f"git-{number}"
            self.mounts.append(Mount("bind", copy, outer))
            self.mirror.keeps_builds = False
            self._copy(f"{outer}/", f"{copy}/", in_git=True)
        if len(self.mounts) > _MOST_MOUNTS:
            raise NoSnapshot(
                f"a view of {self._root} would need {len(self.mounts):,} mounts for its ignored "
                "files; ignore their folder as a whole, or use --in-place"
            )

    def _show(self, prefix: str, outer: FolderRules, is_live: bool) -> None:
        """A folder of the snapshot, with the ignored files that the user has in it."""
        source, folder = f"{self._root}/{prefix}", f"{self._folder}/tree/{prefix}"
        rules = outer.within(prefix, self._rules.get(prefix, ""))
        live = listing_of(source) if is_live else _NOTHING
        replaced = {name for name, entry in self._instead.get(prefix, {}).items() if entry}
        inner = self._subfolders[prefix] - replaced
        # An emptied folder would still be a package to Python.
        emptied = {
            name
            for name in inner
            if f"{prefix}{name}/" in self._had_files
            and f"{prefix}{name}/" not in self._has_files
            and not self._holds_ignored(f"{prefix}{name}/", rules)
        }
        ignored = {
            name
            for name in live.folders - inner - replaced - self._left_out
            if rules.ignores(name, is_folder=True)
        }
        has_builds = "Cargo.toml" in live.files and not self._is_for_work
        builds = {_CARGO_OUTPUT} - inner if has_builds else set()
        inner -= emptied
        # Such as a folder of data, or a virtual environment, all of whose files are ignored.
        hollow = {
            name
            for name in inner & live.folders
            if f"{prefix}{name}/" not in self._had_files
            and f"{prefix}{name}/" not in self._has_files
            and not _is_within(f"{source}{name}/", self._small)
        }

        def choose() -> dict[str, Wanted]:
            saved, wanted = self._tree.files_in(prefix), {}
            renewed, settled = self._renewed[prefix], self._scene.taken_ns - _FILE_CLOCK_LAG_NS
            for name, entry in self._files_in(prefix, saved).items():
                info = live.files.get(name)
                if name in inner:
                    continue
                if entry.has_content:
                    users = saved.get(name)
                    is_users = entry is users or alike(entry, users)
                    if is_users and info and info.st_ctime_ns < settled and name not in renewed:
                        wanted[name] = Wanted(entry.content, entry.mode, info.st_mtime_ns, info)
                    else:
                        wanted[name] = Wanted(entry.content, entry.mode, NOW)
                elif info and self._is_for_work:  # a copy would count as changed
                    self.mounts.append(Mount("read-only", Path(source + name), Path(source + name)))
                    wanted[name] = Wanted(EMPTY, 0o100644, NOW)
                elif info:
                    wanted[name] = self._users(source, name, info)
            for name in live.files.keys() - saved.keys() - wanted.keys() - inner:
                if rules.ignores(name, is_folder=False) or _is_special(live.files[name]):
                    wanted[name] = self._users(source, name, live.files[name])
            return wanted

        basis = None
        if prefix not in self._instead and not self._renewed[prefix]:
            basis = self._tree.folders.get(prefix, Entry(0)).content.encode() + live.stamp
        self.shown.append(prefix)
        self.mirror.arrange(folder, source, basis, choose, {*inner, *ignored, *builds, BYTECODE})
        for name in sorted(inner - hollow):
            self._show(f"{prefix}{name}/", rules, name in live.folders)
        for name in sorted((ignored | hollow) - builds):
            if name == ".git":
                self._copy(f"{source}{name}/", f"{folder}{name}/", in_git=True)
            elif name in _OUTPUT_FOLDERS and _is_within(f"{source}{name}/", _COPIED_OUTPUT):
                self._copy(f"{source}{name}/", f"{folder}{name}/", in_git=False, whole=True)
            else:
                self._carry(f"{source}{name}/", f"{folder}{name}/")
        for name in builds:
            self._carry_cargo_output(f"{source}{name}/", f"{folder}{name}/", name in live.folders)

    def _carry(self, source: str, folder: str, in_git: bool = False) -> None:
        """An ignored folder."""
        if (
            source[:-1] in self._copied
            or any(point.startswith(source) for point in self._mount_points)  # an overlay hides it
            or _is_within(source, self._small)
        ):
            self._copy(source, folder, in_git, whole=source[:-1] in self._copied)
        elif self._can_overlay(source):
            self._mount(
                source, folder, Mount("overlay", Path(source), Path(source), self._layer(source))
            )
        elif _is_within(source, _COPIED_WITHOUT_OVERLAYS):
            self._copy(source, folder, in_git, whole=True)
        else:
            self._mount(source, folder, Mount("read-only", Path(source), Path(source)))

    def _copy(self, source: str, folder: str, in_git: bool, whole: bool = False) -> None:
        live = listing_of(source)

        def choose() -> dict[str, Wanted]:
            return {
                name: self._users(source, name, info, counts=not whole)
                for name, info in live.files.items()
                if not (in_git and name.endswith(".lock"))  # git is at work in the user's folder
            }

        kept, self.mirror.keeps_builds = self.mirror.keeps_builds, False
        self.mirror.arrange(folder, source, live.stamp, choose, live.folders)
        for name in sorted(live.folders):
            inner = f"{source}{name}/", f"{folder}{name}/"
            if in_git and name == "objects" and "HEAD" in live.files:
                self._borrow_objects(*inner)
            elif whole or (in_git and name in _GIT_STATE):
                self._copy(*inner, in_git, whole=True)
            else:
                self._carry(*inner, in_git or name == ".git")
        self.mirror.keeps_builds = kept

    def _borrow_objects(self, source: str, folder: str) -> None:
        """Git reads the user's objects as alternates, and writes new ones in the view."""
        self.mirror.arrange(folder, source, b"", dict, {"info", "pack"})
        self.mirror.arrange(f"{folder}pack/", source, b"", dict, ())
        self.mirror.arrange(f"{folder}info/", source, None, dict, {_BORROWED})
        Path(folder, "info/alternates").write_text(f"info/{_BORROWED}\n")
        target = Path(source, "info", _BORROWED)
        self._mount(source, f"{folder}info/{_BORROWED}/", Mount("read-only", Path(source), target))

    def _carry_cargo_output(self, source: str, folder: str, is_live: bool) -> None:
        """Compiled crates outlast a run. What tests write beside them does not."""
        self.mirror.arrange(folder, source, b"", dict, _CARGO_PROFILES)
        if any(source + name in self._copied for name in _CARGO_PROFILES):
            return  # cargo builds them afresh
        for name in _CARGO_PROFILES & listing_of(source).folders if is_live else ():
            if self._can_overlay(users := f"{source}{name}/"):
                # A layer is good only over the build that it was made on.
                built = [os.lstat(users + each).st_mtime_ns for each in listing_of(users).folders]
                self.kept_layers.add(layer := self._layer(f"{users}{max(built, default=0)}"))
                self._mount(
                    users, f"{folder}{name}/", Mount("overlay", Path(users), Path(users), layer)
                )

    def _mount(self, source: str, folder: str, mount: Mount) -> None:
        self.mirror.arrange(folder, source, b"", dict, ())
        self.mounts.append(mount)

    def _users(self, source: str, name: str, info: os.stat_result, counts: bool = True) -> Wanted:
        """A file that no snapshot has."""
        self._copied_bytes += info.st_size * counts
        is_special, path = _is_special(info), Path(source + name)
        is_over_budget = counts and self._copied_bytes > _MOST_COPIED_FILE_BYTES
        if is_special or info.st_size > _LARGE_FILE_BYTES or (is_over_budget and _is_file(info)):
            self._copied_bytes -= info.st_size * counts
            self.mounts.append(Mount("bind" if is_special else "read-only", path, path))
            return Wanted(EMPTY, 0o100644, NOW)
        return Wanted(f"{COPY}{signature(info)}", info.st_mode, info.st_mtime_ns)

    def _can_overlay(self, source: str) -> bool:
        """Without privileges, an overlay cannot write the files of another user or group."""
        try:
            info = os.lstat(source)
        except OSError:
            return False
        is_ours = os.geteuid() == 0 or (info.st_uid, info.st_gid) == (os.geteuid(), os.getegid())
        return self._overlays and is_ours

    def _layer(self, key: str) -> Path:
        return self._folder / "layers" / id_of(os.fsencode(key))

    def _holds_ignored(self, prefix: str, outer: FolderRules) -> bool:
        rules = outer.within(prefix, self._rules.get(prefix, ""))
        live = listing_of(f"{self._root}/{prefix}")
        return any(rules.ignores(name, False) for name in live.files) or any(
            rules.ignores(name, True) or self._holds_ignored(f"{prefix}{name}/", rules)
            for name in live.folders - _LEFT_OUT
        )

    def _files_in(self, prefix: str, saved: Mapping[str, Entry] | None = None) -> dict[str, Entry]:
        saved = self._tree.files_in(prefix) if saved is None else saved
        files = {**saved, **self._instead.get(prefix, {})}
        return {name: entry for name, entry in files.items() if entry}

    def _pieces(self, key: str) -> Iterable[bytes]:
        given = self._scene.contents.get(key)
        return self._objects.pieces(key) if given is None else [given]


def _is_file(info: os.stat_result) -> bool:
    return stat.S_ISREG(info.st_mode)


def _is_special(info: os.stat_result) -> bool:
    """A socket, say, that a server of the user's listens on."""
    return not (stat.S_ISREG(info.st_mode) or stat.S_ISLNK(info.st_mode))


def _is_within(source: str, limit: tuple[int, int]) -> bool:
    """Of so many entries and bytes. It reads no more of a large folder than it must."""
    (entries, size), pending = limit, [source]
    while pending:
        try:
            with os.scandir(pending.pop()) as listing:
                for entry in listing:
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
                    else:
                        size -= entry.stat(follow_symlinks=False).st_size
                    if (entries := entries - 1) < 0 or size < 0:
                        return False
        except OSError:
            continue
    return True


def _mount_points_below(root: Path) -> list[str]:
    table = Path("/proc/self/mountinfo").read_bytes().splitlines()
    escaped = (line.split(b" ")[4] for line in table)
    points = (re.sub(rb"\\([0-7]{3})", lambda m: bytes([int(m[1], 8)]), each) for each in escaped)
    return [point for point in map(os.fsdecode, points) if point.startswith(f"{root}/")]
