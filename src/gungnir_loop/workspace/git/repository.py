"""Finding a git repository, and asking git for its settings, references and tracked files."""

import bisect
import contextlib
import functools
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Self

from gungnir_loop.errors import UsageError
from gungnir_loop.files import read_bytes_or_empty, read_text_or_empty
from gungnir_loop.workspace.git.command import GitError, run_git
from gungnir_loop.workspace.ignore import NameFolding

SYMBOLIC = "ref: "
"""What the value of a reference begins with, if it names another."""

SUBMODULE_MODE = 0o160000

# These run no filter and no hook, so the settings need not be read first.
_ONLY_READING = {"config", "rev-parse", "for-each-ref", "ls-files", "ls-tree", "merge-base"}


class Repository:
    """A work tree with its git folder. Its settings and tracked files are read once, on first use.

    Finding one starts no process, so a workspace that is in no repository needs no git.
    """

    def __init__(self, top: Path, own: Path, workspace: Path | None = None) -> None:
        self.top = top
        self.own = own
        """Its `.git`, or the folder that a linked worktree or a submodule has instead."""
        self.common = own / read_text_or_empty(own / "commondir").rstrip("\r\n")
        """The git folder that all its worktrees share."""
        self.workspace = workspace or top
        """The folder that a model may write, whose programs are never run."""

    @classmethod
    def at(cls, top: Path, workspace: Path | None = None) -> Self | None:
        """Return the repository whose work tree is exactly this folder."""
        own = top / ".git"
        if (pointer := read_text_or_empty(own)).startswith("gitdir: "):
            own = top / pointer.removeprefix("gitdir: ").rstrip("\r\n")
        return cls(top, own, workspace) if read_bytes_or_empty(own / "HEAD") else None

    @classmethod
    def around(cls, workspace: Path) -> Self | None:
        """Return the innermost repository that holds this folder."""
        found = (cls.at(folder, workspace) for folder in (workspace, *workspace.parents))
        return next(filter(None, found), None)

    def run(
        self, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None
    ) -> bytes:
        """Run a git command at the top of the work tree, and return its output or raise."""
        for name in ("commondir", "config", "index", "packed-refs"):
            if (self.own / name).is_fifo():  # Git would wait for ever.
                raise GitError(f"{self.own / name} is no regular file")
        names = () if arguments[0] in _ONLY_READING else self._settings
        variables = {"GIT_DIR": str(self.own), "GIT_WORK_TREE": str(self.top), **(env or {})}
        return run_git(arguments, self.workspace, variables, names, stdin)

    def ask(self, *arguments: str) -> str | None:
        """Return the text that a git command prints, or None if it fails."""
        try:
            return os.fsdecode(self.run(*arguments)).strip()
        except GitError:
            return None

    @contextlib.contextmanager
    def scratch_checkout(self) -> Iterator[tuple[Path, dict[str, str]]]:
        """Yield an empty work tree, and the variables that make git use it with an empty index."""
        with tempfile.TemporaryDirectory(prefix="gungnir-") as scratch:
            (tree := Path(scratch, "tree")).mkdir()
            yield tree, {"GIT_WORK_TREE": str(tree), "GIT_INDEX_FILE": f"{scratch}/index"}

    def worktrees(self) -> list[Path]:
        """Return the top folder of each worktree that exists, the main one first."""
        common = self.common.resolve()
        pointers = sorted(common.glob("worktrees/*/gitdir"))
        linked = (each.parent / read_text_or_empty(each).rstrip("\r\n") for each in pointers)
        found = (each for each in (common, *linked) if each.name == ".git" and each.exists())
        return [each.parent.resolve() for each in found]

    def prefix_of(self, folder: Path) -> str:
        """Return a folder's path within the work tree, as in "src/app/"."""
        return "".join(f"{part}/" for part in folder.relative_to(self.top).parts)

    def commit_id(self, revision: str) -> str | None:
        """Return the id of the commit that a branch, a tag or any other revision names."""
        if revision.startswith("-"):
            return None
        peeled = revision if revision.startswith(":/") else f"{revision}^{{commit}}"
        found = self.ask("rev-parse", "--verify", "--quiet", peeled)
        return found if found and found.isalnum() else None  # `^main` gives `^ID`.

    def head(self) -> str | None:
        """Return the commit that is checked out, or None if there is none or git cannot tell."""
        with contextlib.suppress(UsageError):
            return self.commit_id("HEAD")
        return None

    def branch(self) -> str:
        """Name the branch that is checked out, in words for the user."""
        target = self.ask("symbolic-ref", "--quiet", "HEAD")
        return target.removeprefix("refs/heads/") if target else "a detached HEAD"

    def refs(self) -> dict[str, str]:
        """Return `HEAD` and all below `refs/`, each with an id or with `SYMBOLIC` and a name."""
        refs = {}
        listed = self.ask("for-each-ref", "--format=%(symref) %(refname) %(objectname)") or ""
        for line in filter(None, listed.split("\n")):
            *target, name, value = line.strip(" ").split(" ")
            refs[name] = SYMBOLIC + target[0] if target else value
        branch = self.ask("symbolic-ref", "--quiet", "HEAD")
        head = SYMBOLIC + branch if branch else self.ask("rev-parse", "--verify", "--quiet", "HEAD")
        return refs | {"HEAD": head or ""}

    def setting(self, name: str) -> str | None:
        """Return a setting's last value. Give its section and key in lower case."""
        with contextlib.suppress(GitError):  # Malformed settings stop no snapshot.
            return self._settings.get(name)
        return None

    def is_enabled(self, name: str, default: bool = False) -> bool:
        value = self.setting(name)
        return default if value is None else value.lower() in ("true", "yes", "on", "1")

    def filters_of(
        self, paths: Iterable[str], env: Mapping[str, str] | None = None
    ) -> dict[str, str]:
        """Return the name of the filter that the attributes give each path, if they give one."""
        fields = split_nul(
            self.run("check-attr", "-z", "--stdin", "filter", stdin=join_nul(paths), env=env)
        )
        named = zip(fields[::3], fields[2::3], strict=True)
        return {path: name for path, name in named if name not in ("unspecified", "unset", "set")}

    def submodule_paths(self, env: Mapping[str, str] | None = None) -> list[str]:
        staged = split_nul(self.run("ls-files", "-z", "--stage", env=env))
        return [e.partition("\t")[2] for e in staged if e.startswith(f"{SUBMODULE_MODE:o} ")]

    def has_filter(self, name: str) -> bool:
        """Tell whether a filter is set up. Git passes over one that is not."""
        return any(self.setting(f"filter.{name}.{key}") for key in ("clean", "smudge", "process"))

    @functools.cached_property
    def folding(self) -> NameFolding:
        """The spellings that git takes for one name here."""
        return NameFolding(*map(self.is_enabled, ("core.ignorecase", "core.precomposeunicode")))

    def exclude_rules(self) -> str:
        """Return the user's own ignore rules, followed by the repository's `info/exclude`."""
        config_home = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        users = config_home / "git/ignore"
        if (named := self.setting("core.excludesfile")) is not None:
            users = self.top / os.path.expanduser(named)  # noqa: PTH111
        texts = map(read_text_or_empty, (users, self.common / "info/exclude"))
        return "\n".join(filter(None, texts))

    def tracks(self, path: str) -> bool:
        """Tell whether the index has this file, or anything in this folder."""
        path = self.folding.fold(path)
        after = bisect.bisect_left(self._sorted_tracked, f"{path}/")
        is_folder = any(p.startswith(f"{path}/") for p in self._sorted_tracked[after : after + 1])
        return is_folder or path in self._tracked

    def tracked_spelling(self, path: str) -> str | None:
        """Return a tracked file's path as the index spells it, which the disk may not."""
        spellings = self._tracked.get(self.folding.fold(path), ())
        return path if path in spellings else next(iter(spellings), None)

    @functools.cached_property
    def _tracked(self) -> dict[str, tuple[str, ...]]:
        """The paths in the index, by their folded form."""
        tracked: dict[str, tuple[str, ...]] = {}
        with contextlib.suppress(GitError):  # A damaged index stops no snapshot.
            for path in split_nul(self.run("ls-files", "-z")):
                folded = self.folding.fold(path)
                tracked[folded] = (*tracked.get(folded, ()), path)
        return tracked

    @functools.cached_property
    def _sorted_tracked(self) -> list[str]:
        return sorted(self._tracked)

    @functools.cached_property
    def _settings(self) -> dict[str, str]:
        entries = (each.partition("\n") for each in split_nul(self.run("config", "-z", "--list")))
        return {name: value if has_value else "true" for name, has_value, value in entries}


def is_linked_worktree(folder: Path, workspace: Path) -> bool:
    """Tell whether `git worktree add` made this folder, for the repository that holds it.

    Only the ends of paths are compared, since a view is read from outside, at another path.
    """
    pointer = Path(read_text_or_empty(folder / ".git").rstrip("\r\n"))
    if pointer.parent.name != "worktrees":
        return False
    outer = next(filter(None, (Repository.at(each, workspace) for each in folder.parents)), None)
    if outer is None:
        return False
    registered = read_text_or_empty(outer.common / "worktrees" / pointer.name / "gitdir")
    if not registered.rstrip("\r\n").endswith(f"/{outer.prefix_of(folder)}.git"):
        return False
    # Around a bare repository the worktrees are all that there is.
    return outer.own != outer.common or not outer.is_enabled("core.bare")


def git_folders_outside(root: Path) -> list[Path]:
    """Return the git folders of a linked worktree, a submodule or a repository above `root`."""
    if (repository := Repository.around(root)) is None:
        return []
    folders: list[Path] = []
    for folder in (repository.common.resolve(), repository.own.resolve()):
        is_covered = any(map(folder.is_relative_to, [root, *folders]))
        # A pointer in the workspace can name any folder.
        is_git_folder = (folder / "HEAD").is_file()
        if is_git_folder and not is_covered and not root.is_relative_to(folder):
            folders.append(folder)
    return folders


def split_nul(output: bytes) -> list[str]:
    """Split the output of a command that was given `-z`."""
    return os.fsdecode(output).split("\0")[:-1]


def join_nul(records: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{each}\0" for each in records))


def quoted_path(path: str) -> str:
    """Quote a path as git does, for where a line end or a colon would cut it short."""
    escaped = (
        chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:03o}" for b in os.fsencode(path)
    )
    return f'"{"".join(escaped)}"'
