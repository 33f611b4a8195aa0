"""What we add to the host's sandbox for one workspace: caches, a scratch folder, and what a
contract opens. Stores of credentials are closed."""

import contextlib
import functools
import hashlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import attrs

from gungnir_loop.contract.model import Grants
from gungnir_loop.errors import UsageError
from gungnir_loop.place import Place
from gungnir_loop.sandbox import bubblewrap, credentials
from gungnir_loop.sandbox.caches import CacheSite, Loan, ToolCache, tool_caches
from gungnir_loop.sandbox.entering import GIT_LOOKS_HIGHER
from gungnir_loop.sandbox.environment import git_setting_names, variables_for_checks
from gungnir_loop.sandbox.writable import vetted_writable
from gungnir_loop.workspace.git.repository import Repository

_LENDING_SECONDS = 60


@attrs.frozen
class Confinement:
    root: Path
    home: Path
    env: Mapping[str, str] = attrs.field(repr=False)
    writable: Sequence[Path]
    readable: Sequence[Path] = ()
    passed: Sequence[str] = ()
    """The variables that checks get, though they are named like secrets."""

    @classmethod
    def of(cls, place: Place, grants: Grants) -> "Confinement":
        """Raises `UsageError` if a path must not be writable."""
        root, home = place.root, place.home
        if caches_folder(home).is_relative_to(root) and root.is_relative_to(home):
            raise UsageError(
                f"the workspace {root} holds Gungnir's records; work in another folder"
            )
        writable = vetted_writable(grants.writable, root, home)
        return cls(root, home, place.env, writable, [*map(Path, grants.readable)], grants.env)

    @property
    def variables(self) -> dict[str, str]:
        """Those that a check gets."""
        return variables_for_checks(self.env, self.passed)

    @property
    def withheld(self) -> list[str]:
        return sorted(self.env.keys() - self.variables.keys())

    def closed_stores(self) -> list[Path]:
        return credentials.closed_stores(self.root, self.home, self.env, self.readable)

    def hides(self, path: Path, searched: bool = False) -> bool:
        """It is in a closed store; or it holds one, and is to be `searched` throughout."""
        opened = [each for each in self._open_in_stores if path.is_relative_to(each)]
        return any(
            (path.is_relative_to(store) and not any(o.is_relative_to(store) for o in opened))
            or (searched and store.is_relative_to(path))
            for store in self.closed_stores()
        )

    @property
    def _open_in_stores(self) -> list[Path]:
        return [*credentials.open_within(self.home, self.readable), *self.writable, self.cache]

    def program(self, name: str) -> str | None:
        return bubblewrap.find_program(name, self.env, (self.root, *self.writable))

    @functools.cached_property
    def trouble(self) -> str | None:
        """Why bubblewrap cannot be used."""
        return bubblewrap.trouble_with(self.program("bwrap"))

    @property
    def folder(self) -> Path:
        """Commands cannot write it, so they cannot swap the folders in it for links."""
        name = hashlib.sha256(os.fsencode(self.root)).hexdigest()[:16]
        return caches_folder(self.home) / name

    @property
    def cache(self) -> Path:
        return self.folder / "cache"

    @property
    def scratch(self) -> Path:
        return _made(self.folder / "scratch")

    def make_writable_folders(self) -> list[Path]:
        """Raises `UsageError` if one is missing and cannot be made."""
        return list(map(_made, self.writable))

    def bubblewrap_arguments(self) -> list[str]:
        """To follow the host's own. Makes the folders, and lends them the user's downloads."""
        arguments = self._for_a_repository_above()
        arguments += _mounts("--bind", self.make_writable_folders())
        for outer in filter(self.root.is_relative_to, self.writable):
            arguments += _mounts("--bind", [*_between(outer, self.root), self.root])
        if self.root in self.home.parents:
            arguments += _mounts("--bind", _between(self.root, self.home))
            arguments += _mounts("--ro-bind", [self.home])
        closing, sealing = self._closing()
        arguments += closing
        tools = self._tools(self.cache)
        caches = _mounts("--bind", [_made(self.cache)])
        self.cache.touch()  # for `prune`, which goes by the last use
        for cover in (cover for tool in tools for cover in tool.covers):
            with contextlib.suppress(UsageError):  # the user's home may be read-only
                users, private, view = (str(_made(path).resolve()) for path in cover)
                caches += ["--ro-bind", users, view, "--bind", private, users]
                caches += ["--bind", private, private]
        loans = [loan for tool in tools for loan in tool.loans if tool.covers or not loan.is_empty]
        _lend(self.program("bwrap"), tuple(caches), tuple(loans))
        arguments += [*caches, *_mounts("--bind", [self.scratch])]
        for link, target in (tool.alias for tool in tools if tool.alias):
            arguments += ["--symlink", str(target), str(link)]
        for name, value in (git_setting_names(self.env) | self._variables(tools)).items():
            arguments += ["--setenv", name, value]
        return arguments + sealing

    def _for_a_repository_above(self) -> list[str]:
        """Git looks no higher than a file system's edge, and takes hidden files for removed."""
        repository = Repository.around(self.root)
        if repository is None or repository.top == self.root:
            return []
        shown = [*_mounts("--ro-bind", [repository.top]), *_mounts("--bind", [self.root])]
        is_hidden = Path("/tmp") in repository.top.parents
        return [*shown * is_hidden, "--setenv", GIT_LOOKS_HIGHER, "1"]

    def closing_arguments(self) -> list[str]:
        """Only those that close the stores of credentials."""
        closing, sealing = attrs.evolve(self, writable=())._closing()
        return closing + sealing

    def _closing(self) -> tuple[list[str], list[str]]:
        """What covers the stores, and what makes the covers read-only once all else is mounted."""
        closing: list[str] = []
        sealing: list[str] = []
        for store in self.closed_stores():
            if not store.is_dir():
                closing += ["--dev-bind", os.devnull, str(store)]
                continue
            closing += ["--tmpfs", str(store)]
            sealing += ["--remount-ro", str(store)]
            for path in (each for each in self._open_in_stores if each.is_relative_to(store)):
                closing += _mounts("--bind" if path in self.writable else "--ro-bind-try", [path])
        agent = Path(os.path.realpath(self.env.get(credentials.AGENT) or os.devnull))
        if any(map(agent.is_relative_to, self.readable)):  # the private /tmp may hide it
            closing += _mounts("--ro-bind-try", [agent] * agent.is_socket())
        return closing, sealing

    def variables_without_mounts(self) -> dict[str, str]:
        """For Landlock and Seatbelt, which can be given no path but allow the temporary folder."""
        tools = self._tools(temporary_folder() / self.folder.name)
        return self._variables([each for each in tools if not each.loans])

    def _is_writable(self, path: Path) -> bool:
        path = (self.root / path).resolve()
        return any(path.is_relative_to(folder) for folder in (self.root, *self.writable))

    def _tools(self, private: Path) -> list[ToolCache]:
        """A cache that the user has made writable is used where it is."""
        return [
            each
            for each in tool_caches(CacheSite(self.root, private, self.env))
            if not self._is_writable(each.users)
        ]

    def _variables(self, tools: Sequence[ToolCache]) -> dict[str, str]:
        variables = {name: str(value) for tool in tools for name, value in tool.variables.items()}
        if self.trouble is None and not self._is_writable(Path(self.env.get("TMPDIR") or ".")):
            variables["TMPDIR"] = "/tmp"
        return variables


def caches_folder(home: Path) -> Path:
    """It has a folder for each workspace."""
    return home / "gungnir" / "sandbox"


@functools.cache
def temporary_folder() -> Path:
    """One for this user, or a fresh one if somebody else has taken that name."""
    folder = Path(tempfile.gettempdir(), f"gungnir-{os.getuid()}")
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, exist_ok=True)
        if not folder.is_symlink() and folder.stat().st_uid == os.getuid():
            return folder
    return Path(tempfile.mkdtemp(prefix="gungnir-"))


def _mounts(option: str, paths: Iterable[Path]) -> list[str]:
    return [word for path in map(str, paths) for word in (option, path, path)]


def _between(outer: Path, inner: Path) -> list[Path]:
    """Once these are mounts, no command can move one aside and leave a link in its place."""
    return [folder for folder in reversed(inner.parents) if outer in folder.parents]


def _made(path: Path) -> Path:
    try:
        if not path.exists():
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot make {path} for the commands: {error.strerror}") from error
    return path


@functools.cache  # once in a process is enough
def _lend(bwrap: str | None, mounts: tuple[str, ...], loans: tuple[Loan, ...]) -> None:
    if bwrap is None or not loans:
        return
    confined = [bwrap, *bubblewrap.READ_ONLY, *mounts, "--"]
    script = [sys.executable, "-I", "-S", str(Path(__file__).with_name("lending.py"))]
    with contextlib.suppress(subprocess.TimeoutExpired):  # the next run goes on from there
        subprocess.run(
            [*confined, *script, json.dumps(loans, default=str)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            cwd="/",
            timeout=_LENDING_SECONDS,
        )
