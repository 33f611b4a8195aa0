"""What goes into a view: which files are copied, which folders are mounted, and with what times.

Build tools go by time. So a file that is as in the user's folder has the time that it has there,
and their build output stays good for it. Any other file is newer than all that was ever built.
"""

import contextlib
import os
import re
import stat
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Literal

from gungnir_loop.checks import NoSnapshot
from gungnir_loop.files import read_text_or_empty
from gungnir_loop.home import caches_of
from gungnir_loop.workspace.generated import BUILD_OUTPUT, BYTECODE, COVERAGE_REPORTS
from gungnir_loop.workspace.git.command import GitError
from gungnir_loop.workspace.git.repository import (
    Repository,
    git_folders_outside,
    join_nul,
    split_nul,
)
from gungnir_loop.workspace.ignore import FolderRules, IgnoreRules, escape_pattern
from gungnir_loop.workspace.scanner import signature
from gungnir_loop.workspace.store import Objects
from gungnir_loop.workspace.tree import Entry, id_of, same_entry, split, with_parent_folders
from gungnir_loop.workspace.views.interface import Mount, Scene
from gungnir_loop.workspace.views.mirror import (
    COPY,
    EMPTY,
    NOW,
    Listing,
    Mirror,
    Placed,
    Wanted,
    listing_of,
)
from gungnir_loop.workspace.views.relocation import Relocation
from gungnir_loop.workspace.views.ways import Way

# A mounted folder cannot be removed or renamed, so a small one is copied.
_SMALL = (400, 32 << 20)
_SMALL_FOR_WORK = (5000, 128 << 20)
_COPIED_WITHOUT_OVERLAYS = (400_000, 4 << 30)
_LARGE_FILE_BYTES = 256 << 20
_MOST_COPIED_FILE_BYTES = 2 << 30
_MOST_MOUNTS = 2000
# Builds begin by removing their output, and not every tool says why it could not.
_COPIED_OUTPUT = (20_000, 512 << 20)
_LEFT_OUT = {BYTECODE, ".pytest_cache"}
_WITH_COPIES_OF_SOURCE = BUILD_OUTPUT | COVERAGE_REPORTS | {"coverage", ".mypy_cache"}
_CARGO_OUTPUT, _CARGO_PROFILES = "target", {"debug", "release"}
_GIT_STATE = {"refs", "reftable", "modules", "worktrees"}
_BORROWED = "borrowed"
_FILE, _LINK = stat.S_IFREG | 0o644, stat.S_IFLNK | 0o777
_NO_FILES = id_of(b"")
_NOTHING = Listing({}, set())
_FILE_CLOCK_LAG_NS = 20_000_000


class Layout:
    """One pass that brings a view's folder up to date. It only reads the workspace."""

    def __init__(
        self,
        way: Way,
        rules: IgnoreRules,
        scene: Scene,
        objects: Objects,
        placed: Mapping[str, Placed],
        *,
        placed_in_source: Mapping[str, Placed],
        overlays: bool,
        copied: Collection[str],
        is_for_work: bool,
    ) -> None:
        self.mounts: list[Mount] = []
        self.kept_layers: set[Path] = set()
        """Those that hold build output, which the next run may use."""
        self.shown: list[str] = []
        """The prefixes of the folders that hold the snapshot's files."""
        self.copied = set(copied)
        """The view's ignored folders that are copied whatever their size."""
        self._way, self._top = way, way.tree
        self._relocation = None
        if way.is_copy:
            cache = caches_of(way.workspace, way.folder.parents[2]) / "cache"
            self._relocation = Relocation(way.workspace, way.source, self._top, cache)
        self.mirror = Mirror(placed, self._pieces, self._relocation)
        # Under mounts the model builds at the workspace's own path, as on any ignored folder.
        self._carries_builds = way.is_copy or not is_for_work
        # A crate may be built from any file of the workspace.
        self.mirror.keeps_builds = self._carries_builds and any(
            "Cargo.toml" in placed[each.removesuffix(f"{_CARGO_OUTPUT}/")].files
            for each in placed
            if each.endswith(f"/{_CARGO_OUTPUT}/")
        )
        # A model's copy has moved since, and the workspace's own crates hold their old path.
        self._renews_all = is_for_work and self.mirror.keeps_builds
        self._root, self._rules, self._scene = way.source, rules, scene
        self._objects, self._overlays = objects, overlays and not way.is_copy
        self._placed_in_source, self._contents = placed_in_source, dict(scene.contents)
        self._tree = objects.tree(scene.snapshot)
        self._is_for_work, self._small = is_for_work, _SMALL_FOR_WORK if is_for_work else _SMALL
        self._left_out = _LEFT_OUT if scene.with_output else _LEFT_OUT | _WITH_COPIES_OF_SOURCE
        self._copied_bytes = 0
        self._replaced: dict[str, dict[str, Wanted]] = defaultdict(dict)
        self._mount_points = _mount_points_below(way.source)
        # A runner would collect the tests of another session's worktree, so checks see none.
        self._worktrees = set() if is_for_work else _worktrees_below(way.workspace, way.source)
        self._instead: dict[str, dict[str, Entry | None]] = defaultdict(dict)
        self._renewed: dict[str, set[str]] = defaultdict(set)
        for path, entry in scene.instead.items():
            prefix, name = split(path)
            self._instead[prefix][name] = entry
        for prefix, name in map(split, scene.renewed):
            self._renewed[prefix].add(name)
        had = {prefix for prefix, each in self._tree.folders.items() if each.content != _NO_FILES}
        has = {p for p in {*had, *self._instead} if p not in self._instead or self._files_in(p)}
        self._had_files, self._has_files = self._tree.folders_with_files(), with_parent_folders(has)
        self._subfolders: dict[str, set[str]] = defaultdict(set)
        for prefix, name in map(split, filter(None, {*self._tree.folders, *self._has_files})):
            self._subfolders[prefix].add(name)

    def fill(self) -> None:
        """Bring the view's files and git folders up to date, and list the mounts that it needs.

        Raises `NoSnapshot` if it would need too many mounts.
        """
        way = self._way
        self.mounts.append(Mount("bind", self._top, way.path))
        keeps_builds, self.mirror.keeps_builds = self.mirror.keeps_builds, False
        outer_gits = git_folders_outside(self._root)
        copies = {outer: way.folder / f"git-{n}" for n, outer in enumerate(outer_gits)}
        redirected = self._redirect_git(copies) if way.is_copy and copies else None
        if way.is_copy:
            self._link_neighbours(redirected)
        for outer, copy in copies.items():
            self.mounts.append(Mount("bind", copy, copy if way.is_copy else outer))
            self._copy(f"{outer}/", f"{copy}/", in_git=True)
        if redirected and redirected.top != self._top:
            _skip_all_but(self._top, redirected)
        self.mirror.keeps_builds = keeps_builds
        self._show("", FolderRules(), is_live=True)
        if len(self.mounts) > _MOST_MOUNTS:
            raise NoSnapshot(
                f"a view of {self._root} would need {len(self.mounts):,} mounts for its ignored "
                "files; ignore their folder as a whole, or use --in-place"
            )

    def _redirect_git(self, copies: Mapping[Path, Path]) -> Repository:
        """Plan the files that join a copy to its git folders, and return that repository."""
        users = Repository.around(self._root)
        assert users is not None

        def copy_of(path: Path) -> Path:
            path = path.resolve()
            outer = next(filter(path.is_relative_to, copies), None)
            return copies[outer] / path.relative_to(outer) if outer else path

        top = (self._top, *self._top.parents)[len(self._root.relative_to(users.top).parts)]
        copy = Repository(top, copy_of(users.own), self._way.workspace)
        copy.common = copy_of(users.common)
        self._replace(top / ".git", f"gitdir: {copy.own}\n")
        # A submodule's settings name its folder, by a path that does not lead to the copy.
        settings = _own_text(users.common / "config")
        self._replace(copy.common / "config", re.sub(r"(?m)^\s*worktree\s*=.*\n", "", settings))
        return copy

    def _link_neighbours(self, repository: Repository | None) -> None:
        """Make the folders above a copy, with links to all else that the real ones hold."""
        above, excluded = self._way.folder / "at", []
        self.mounts.append(Mount("read-only", above, above))
        names = self._top.relative_to(above).parts
        for name, real in zip(names, self._way.workspace.parents[: len(names)][::-1], strict=True):
            links = self._links_to_all_in(f"{real}/") | self._replaced[f"{above}/"]
            links.pop(name, None)
            self.mirror.arrange(f"{above}/", "", None, links.copy, {name})
            if repository and above.is_relative_to(repository.top):
                excluded += [
                    f"/{escape_pattern(repository.prefix_of(above) + each)}" for each in links
                ]
            above /= name
        if repository and excluded and (users := Repository.around(self._root)):
            lines = [_own_text(users.common / "info/exclude"), *excluded, ""]
            self._replace(repository.common / "info/exclude", "\n".join(lines))

    def _replace(self, path: Path, text: str) -> None:
        self._replaced[f"{path.parent}/"][path.name] = self._made_up(text, _FILE, NOW)

    def _show(self, prefix: str, outer: FolderRules, is_live: bool) -> None:
        """Fill a folder of the snapshot, with the ignored files that the user has in it."""
        source, folder = f"{self._root}/{prefix}", f"{self._top}/{prefix}"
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
            if rules.ignores(name, is_folder=True) and f"{source}{name}/" not in self._worktrees
        }
        has_builds = "Cargo.toml" in live.files and self._carries_builds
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
                if link := self._relocated_link(entry):
                    wanted[name] = link
                elif entry.has_content:
                    users = saved.get(name)
                    is_users = (entry is users or same_entry(entry, users)) and not self._renews_all
                    if is_users and info and info.st_ctime_ns < settled and name not in renewed:
                        wanted[name] = Wanted(entry.content, entry.mode, info.st_mtime_ns, info)
                    else:
                        wanted[name] = Wanted(entry.content, entry.mode, NOW)
                elif info and self._is_for_work:  # a copy would count as changed
                    wanted[name] = self._share_file(source + name, "read-only")
                elif info:
                    wanted[name] = self._users(source, name, info)
            for name in live.files.keys() - saved.keys() - wanted.keys() - inner:
                if rules.ignores(name, is_folder=False) or _is_special(live.files[name]):
                    wanted[name] = self._users(source, name, live.files[name])
            return wanted | self._replaced.get(folder, {})

        basis = None
        if prefix not in self._instead and not self._renewed[prefix] and not self._renews_all:
            basis = self._tree.folders.get(prefix, Entry(0)).content.encode() + live.stamp
        self.shown.append(prefix)
        kept = () if self._is_for_work else (BYTECODE,)  # it may be of a file that is now hidden
        self.mirror.arrange(folder, source, basis, choose, {*inner, *ignored, *builds, *kept})
        for name in sorted(inner - hollow):
            self._show(f"{prefix}{name}/", rules, name in live.folders)
        for name in sorted((ignored | hollow) - builds):
            if name == ".git":
                self._copy(f"{source}{name}/", f"{folder}{name}/", in_git=True)
            elif name in BUILD_OUTPUT and _is_within(f"{source}{name}/", _COPIED_OUTPUT):
                self._copy(f"{source}{name}/", f"{folder}{name}/", in_git=False, whole=True)
            else:
                self._carry(f"{source}{name}/", f"{folder}{name}/")
        for name in builds:
            self._carry_cargo_output(f"{source}{name}/", f"{folder}{name}/", name in live.folders)

    def _carry(self, source: str, folder: str, in_git: bool = False) -> None:
        """Copy an ignored folder, or mount it if it is large."""
        if folder in self.copied:
            self._copy(source, folder, in_git, whole=True)
        elif (
            any(point.startswith(source) for point in self._mount_points)  # an overlay hides it
            or any(worktree.startswith(source) for worktree in self._worktrees)
            or _is_within(source, self._small)
        ):
            self._copy(source, folder, in_git)
        elif self._can_overlay(source):
            self._mount(
                source, folder, Mount("overlay", Path(source), Path(source), self._layer(source))
            )
        elif _is_within(source, _COPIED_WITHOUT_OVERLAYS):
            self.copied.add(folder)  # or the next fill would remove the copy, to try an overlay
            self._copy(source, folder, in_git, whole=True)
        else:
            self._mount(source, folder, Mount("read-only", Path(source), Path(source)))

    def _copy(self, source: str, folder: str, in_git: bool, whole: bool = False) -> None:
        """Copy the files of an ignored folder. Unless `whole`, large subfolders may be mounted."""
        live, origin = listing_of(source), self._placed_in_source.get(source, Placed())

        def choose() -> dict[str, Wanted]:
            wanted = {
                name: self._users(source, name, info, counts=not whole)
                for name, info in live.files.items()
                if not (in_git and name.endswith(".lock"))  # git is at work in the user's folder
            }
            # What is untouched in the model's copy is still the user's file, which we may have.
            for name, (content, _, signed) in origin.files.items():
                is_untouched = name in wanted and wanted[name].content == f"{COPY}{signed}"
                if is_untouched and content.startswith(COPY):
                    wanted[name] = wanted[name]._replace(content=content)
            return wanted | self._replaced.get(folder, {})

        stamp = live.stamp
        basis = origin.basis if origin.stamp == stamp else stamp
        kept, self.mirror.keeps_builds = self.mirror.keeps_builds, False
        folders = {name for name in live.folders if f"{source}{name}/" not in self._worktrees}
        self.mirror.arrange(folder, source, basis, choose, folders)
        for name in sorted(folders):
            inner = f"{source}{name}/", f"{folder}{name}/"
            if in_git and name == "objects" and "HEAD" in live.files:
                self._borrow_objects(*inner)
            elif whole or (in_git and name in _GIT_STATE):
                self._copy(*inner, in_git, whole=True)
            else:
                self._carry(*inner, in_git or name == ".git")
        self.mirror.keeps_builds = kept

    def _borrow_objects(self, source: str, folder: str) -> None:
        """Let git read the user's objects as alternates, and write new ones in the view."""
        self.mirror.arrange(folder, source, b"", dict, {"info", "pack"})
        self.mirror.arrange(f"{folder}pack/", source, b"", dict, ())
        if self._way.is_copy:
            link = {_BORROWED: self._share_file(source[:-1], "read-only")}
            self.mirror.arrange(f"{folder}info/", source, None, link.copy, ())
        else:
            self.mirror.arrange(f"{folder}info/", source, None, dict, {_BORROWED})
            mount = Mount("read-only", Path(source), Path(source, "info", _BORROWED))
            self._mount(source, f"{folder}info/{_BORROWED}/", mount)
        Path(folder, "info/alternates").write_text(f"info/{_BORROWED}\n")

    def _carry_cargo_output(self, source: str, folder: str, is_live: bool) -> None:
        """Keep the compiled crates from run to run, but not what tests write beside them."""
        self.mirror.arrange(folder, source, b"", dict, _CARGO_PROFILES)
        if any(f"{folder}{name}/" in self.copied for name in _CARGO_PROFILES):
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
        """Make the folder that a mount will cover. In a copy it holds links instead."""
        if self._way.is_copy:
            self.mirror.arrange(folder, source, None, self._links_to_all_in(source).copy, ())
        else:
            self.mirror.arrange(folder, source, b"", dict, ())
        self.mounts.append(mount)

    def _share_file(self, path: str, kind: Literal["bind", "read-only"]) -> Wanted:
        """Show the user's own file: under a mount, or in a copy through a link."""
        self.mounts.append(Mount(kind, Path(path), Path(path)))
        return self._link_to(path, NOW) if self._way.is_copy else Wanted(EMPTY, _FILE, NOW)

    def _links_to_all_in(self, folder: str) -> dict[str, Wanted]:
        try:
            names = os.listdir(folder)
        except OSError:
            return {}
        return {name: self._link_to(folder + name) for name in names}

    def _link_to(self, path: str, mtime_ns: int = 0) -> Wanted:
        """Spell the target so that a copy of this copy does not rewrite it."""
        return self._made_up(f"/.{path}", _LINK, mtime_ns)

    def _relocated_link(self, entry: Entry) -> Wanted | None:
        """Redirect a snapshot's link into the user's folder. In a model's view that is a change."""
        if not (self._way.is_copy and stat.S_ISLNK(entry.mode)) or self._is_for_work:
            return None
        target = Path(os.fsdecode(b"".join(self._pieces(entry.content))))
        if not target.is_relative_to(self._way.workspace):
            return None
        return self._made_up(str(self._top / target.relative_to(self._way.workspace)), _LINK, NOW)

    def _made_up(self, text: str, mode: int, mtime_ns: int) -> Wanted:
        content = os.fsencode(text)
        self._contents[key := id_of(content)] = content
        return Wanted(key, mode, mtime_ns)

    def _users(self, source: str, name: str, info: os.stat_result, counts: bool = True) -> Wanted:
        """Copy a file that no snapshot has, or share it if it is too large."""
        total = self._copied_bytes + (info.st_size if counts else 0)
        is_over_budget = counts and total > _MOST_COPIED_FILE_BYTES and _is_file(info)
        if _is_special(info):
            return self._share_file(source + name, "bind")
        if is_over_budget or info.st_size > _LARGE_FILE_BYTES:
            return self._share_file(source + name, "read-only")
        self._copied_bytes = total
        return Wanted(f"{COPY}{signature(info)}", info.st_mode, info.st_mtime_ns)

    def _can_overlay(self, source: str) -> bool:
        """Check the owner: without privileges, an overlay cannot write another's files."""
        try:
            info = os.lstat(source)
        except OSError:
            return False
        is_ours = os.geteuid() == 0 or (info.st_uid, info.st_gid) == (os.geteuid(), os.getegid())
        return self._overlays and is_ours

    def _layer(self, key: str) -> Path:
        return self._way.folder / "layers" / id_of(os.fsencode(key))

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
        given = self._contents.get(key)
        return self._objects.pieces(key) if given is None else [given]


def _skip_all_but(folder: Path, repository: Repository) -> None:
    """Keep git from taking the linked neighbours of a copied subfolder for changes."""
    prefix = repository.prefix_of(folder)
    with contextlib.suppress(GitError):  # as in the middle of a merge
        tracked = split_nul(repository.run("ls-files", "-z"))
        others = join_nul(path for path in tracked if not path.startswith(prefix))
        repository.run("update-index", "--skip-worktree", "-z", "--stdin", stdin=others)


def _own_text(path: Path) -> str:
    """Read a file that a command may have swapped for a link to one that it cannot read."""
    return read_text_or_empty(path) if path.parent.resolve() / path.name == path.resolve() else ""


def _is_file(info: os.stat_result) -> bool:
    return stat.S_ISREG(info.st_mode)


def _is_special(info: os.stat_result) -> bool:
    """Return whether it is a socket, say, that a server of the user's listens on."""
    return not (stat.S_ISREG(info.st_mode) or stat.S_ISLNK(info.st_mode))


def _is_within(source: str, limit: tuple[int, int]) -> bool:
    """Return whether a folder has at most so many entries and bytes, reading no more of it."""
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


def _worktrees_below(workspace: Path, source: Path) -> set[str]:
    """Return the worktrees below the workspace, as folders of `source`, which stands for it."""
    repository = Repository.around(workspace)
    tops = repository.worktrees() if repository else []
    return {f"{source}/{top.relative_to(workspace)}/" for top in tops if workspace in top.parents}


def _mount_points_below(root: Path) -> list[str]:
    if sys.platform != "linux":
        return []
    table = Path("/proc/self/mountinfo").read_bytes().splitlines()
    escaped = (line.split(b" ")[4] for line in table)
    points = (re.sub(rb"\\([0-7]{3})", lambda m: bytes([int(m[1], 8)]), each) for each in escaped)
    return [point for point in map(os.fsdecode, points) if point.startswith(f"{root}/")]
