"""What a command may read and write, as arguments for bubblewrap or its stand-in.

To the host's own arguments we add caches, a scratch folder and what a contract opens. Stores of
credentials are closed, and so is the user's folder to a command that works in a copy of it.
"""

import contextlib
import functools
import json
import os
import shlex
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import attrs

from gungnir_loop.contract.model import Grants
from gungnir_loop.errors import UsageError
from gungnir_loop.files import find_program, read_text_or_empty
from gungnir_loop.home import caches_folder, caches_of
from gungnir_loop.place import Place
from gungnir_loop.sandbox import backends, credentials
from gungnir_loop.sandbox.caches import CacheSeed, CacheSite, ToolCache, tool_caches
from gungnir_loop.sandbox.environment import git_setting_names, variables_for_checks
from gungnir_loop.sandbox.writable import vetted_writable
from gungnir_loop.workspace.git.repository import Repository, git_folders_outside
from gungnir_loop.workspace.views.interface import Mount
from gungnir_loop.workspace.views.location import find_copy, work_views_folder
from gungnir_loop.workspace.views.mount_script import GIT_LOOKS_HIGHER

_SEEDING_SECONDS = 60
_SOCKET_TABLE = Path("/proc/net/unix")
# It adds our arguments after the host's. If those leave the workspace read-only, ours open nothing.
_WRAPPER = """\
for ((gungnir_end = 1; gungnir_end <= $#; gungnir_end++)); do
  [[ ${{!gungnir_end}} == -- ]] && break
done
[[ " ${{*:1:gungnir_end}} " == *" --bind "* ]] ||
  exec {backend} "${{@:1:gungnir_end-1}}" {closing} "${{@:gungnir_end}}"
exec {backend} "${{@:1:gungnir_end-1}}" {arguments} "${{@:gungnir_end}}"
"""


@attrs.frozen
class Confinement:
    workspace: Path
    """The user's folder."""
    home: Path
    env: Mapping[str, str] = attrs.field(repr=False)
    writable: Sequence[Path]
    readable: Sequence[Path] = ()
    passed: Sequence[str] = ()
    """The variables that checks get, though they are named like secrets."""
    copy: Sequence[Mount] = ()
    """The mounts of the copy that commands work in, if they do."""
    is_offline: bool = False
    """Commands reach no network and no local server, and have ports of their own."""

    @classmethod
    def of(cls, place: Place, grants: Grants) -> "Confinement":
        """Confine commands to a place. Raise `UsageError` if a path must not be writable."""
        copy, home = find_copy(place.root, place.home), place.home
        root = Path(copy.workspace) if copy else place.root
        if caches_folder(home).is_relative_to(root) and root.is_relative_to(home):
            raise UsageError(
                f"the workspace {root} holds Gungnir's records; work in another folder"
            )
        writable = vetted_writable(grants.writable, root, home)
        readable, mounts = [*map(Path, grants.readable)], copy.mounts if copy else ()
        return cls(root, home, place.env, writable, readable, grants.env, mounts)

    @property
    def root(self) -> Path:
        """Where commands start."""
        return self.copy[0].target if self.copy else self.workspace

    @property
    def variables(self) -> dict[str, str]:
        """The variables that a check gets."""
        return variables_for_checks(self.env, self.passed)

    @property
    def withheld(self) -> list[str]:
        return sorted(self.env.keys() - self.variables.keys())

    def closed_stores(self) -> list[Path]:
        """List what commands cannot read."""
        stores = credentials.closed_stores(self.workspace, self.home, self.env, self.readable)
        if self.is_offline:
            stores += _server_sockets(outside=[self.root, *stores])
        if not self.copy:
            return stores
        return [*stores, self.workspace, *git_folders_outside(self.workspace)]

    def hides(self, path: Path, searched: bool = False) -> bool:
        """Return whether a path is closed; or holds a closed one, if it is to be `searched`."""
        opened = [*self._open_in_stores, *(mount.source for mount in self.copy)]
        opened = [each for each in opened if path.is_relative_to(each)]
        return any(
            (path.is_relative_to(store) and not any(o.is_relative_to(store) for o in opened))
            or (searched and store.is_relative_to(path))
            for store in self.closed_stores()
        )

    @property
    def _open_in_stores(self) -> list[Path]:
        return [*credentials.open_within(self.home, self.readable), *self.writable, self.cache]

    @property
    def untrusted(self) -> list[Path]:
        """The folders whose programs must not run outside the sandbox."""
        return [self.workspace, work_views_folder(self.home), self.root, *self.writable]

    @property
    def backend(self) -> backends.Backend | None:
        return backends.find_backend(self.env, self.untrusted)

    @property
    def folder(self) -> Path:
        """Commands cannot write it, so they cannot swap the folders in it for links."""
        return caches_of(self.workspace, self.home)

    @property
    def cache(self) -> Path:
        return self.folder / "cache"

    @property
    def scratch(self) -> Path:
        return _made(self.folder / "scratch")

    def make_writable_folders(self) -> list[Path]:
        """Make the writable paths that are missing, or raise `UsageError`."""
        return list(map(_made, self.writable))

    def wrapper_command(self, git_copies: Sequence[Path] = ()) -> list[str] | None:
        """Build the program that the host starts in place of `bwrap`, for the model's commands.

        `git_copies` are a mounted view's own, outside the workspace. The program runs unconfined,
        so all of it is in its arguments and it reads no file. With `-p`, bash takes no start-up
        file, option or function from the environment.
        """
        bash = find_program("bash", self.env, self.untrusted)
        if bash is None or (backend := self.backend) is None:
            return None
        read_only = [mount._replace(kind="read-only") for mount in self.copy]
        closing, sealing = attrs.evolve(self, writable=(), copy=read_only)._closing()
        script = _WRAPPER.format(
            backend=shlex.join(backend.command),
            closing=shlex.join(closing + sealing),
            arguments=shlex.join([*self.arguments(for_model=True), *_mounts("--bind", git_copies)]),
        )
        return [bash, "--norc", "-p", "-c", script, "bwrap"]

    def arguments(self, for_model: bool = False) -> list[str]:
        """Build the arguments that follow the host's own. Make the caches, and seed them."""
        root, backend = self.workspace, self.backend
        arguments = self._for_a_repository_above()
        arguments += _mounts("--bind", self.make_writable_folders())
        for outer in filter(root.is_relative_to, self.writable):
            arguments += _mounts("--bind", [*_between(outer, root), root])
        if root in self.home.parents:
            arguments += _mounts("--bind", _between(root, self.home))
            arguments += _mounts("--ro-bind", [self.home])
        closing, sealing = self._closing()
        arguments += closing
        tools = self._tools(can_mount=backend is not None and backend.has_mounts and not self.copy)
        caches = _mounts("--bind", [_made(self.cache)])
        self.cache.touch()  # for `prune`, which goes by the last use
        for cover in (cover for tool in tools for cover in tool.covers):
            with contextlib.suppress(UsageError):  # the user's home may be read-only
                users, private, view = (str(_made(path).resolve()) for path in cover)
                caches += ["--ro-bind", users, view, "--bind", private, users]
                caches += ["--bind", private, private]
        for locks in filter(None, (tool.locks for tool in tools)):
            with contextlib.suppress(UsageError):
                caches += [] if locks.is_symlink() else _mounts("--bind", [_made(locks)])
        seeds = [seed for tool in tools for seed in tool.seeds if tool.covers or not seed.is_empty]
        _seed_caches(backend, tuple(caches), tuple(seeds))
        # Reports pass through the scratch folder, so the model's commands do not get it.
        arguments += [*caches, *_mounts("--bind", [] if for_model else [self.scratch])]
        for link, target in (tool.alias for tool in tools if tool.alias):
            arguments += ["--symlink", str(target), str(link)]
        for name, value in (git_setting_names(self.env) | self._variables(tools)).items():
            arguments += ["--setenv", name, value]
        return arguments + sealing

    def _for_a_repository_above(self) -> list[str]:
        """Show it whole: git looks no higher than a mount, and takes hidden files for removed."""
        repository = Repository.around(self.workspace)
        if repository is None or repository.top == self.workspace:
            return []
        shown = [*_mounts("--ro-bind", [repository.top]), *_mounts("--bind", [self.workspace])]
        is_hidden = Path("/tmp").resolve() in repository.top.parents
        return [*(shown if is_hidden else ()), "--setenv", GIT_LOOKS_HIGHER, "1"]

    def _closing(self) -> tuple[list[str], list[str]]:
        """Build the arguments that cover the stores, and those that then seal the covers."""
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
        if agent.is_socket() and any(map(agent.is_relative_to, self.readable)):
            closing += _mounts("--ro-bind-try", [agent])  # the private /tmp may hide it
        elif agent.is_socket() and self.backend and not self.backend.has_mounts:
            closing += ["--setenv", credentials.AGENT, ""]  # an older Landlock cannot close it
        outer_first = sorted(self.copy, key=lambda mount: mount.target)
        return closing + as_arguments(m for m in outer_first if m.source.exists()), sealing

    def _is_writable(self, path: Path) -> bool:
        path = (self.root / path).resolve()
        return any(path.is_relative_to(folder) for folder in (self.root, *self.writable))

    def _tools(self, can_mount: bool) -> list[ToolCache]:
        """List the private caches. One that the user has made writable is used where it is."""
        site = CacheSite(self.root, self.cache, self.env, can_mount, self.workspace)
        return [each for each in tool_caches(site) if not self._is_writable(each.users)]

    def _variables(self, tools: Sequence[ToolCache]) -> dict[str, str]:
        variables = {name: str(value) for tool in tools for name, value in tool.variables.items()}
        if not self._is_writable(Path(self.env.get("TMPDIR") or ".")):
            variables["TMPDIR"] = "/tmp"
        return variables


def _server_sockets(outside: Sequence[Path]) -> list[Path]:
    """List the sockets that servers keep in folders which an offline command can still read."""
    rows = (line.split(None, 7) for line in read_text_or_empty(_SOCKET_TABLE).splitlines())
    named = {row[-1] for row in rows if row and row[-1].startswith("/")}
    sockets = {Path(os.path.realpath(each)) for each in named if os.access(each, os.W_OK)}
    covered = (Path("/run"), Path("/tmp"), Path("/dev"), *outside)
    return sorted(each for each in sockets if not any(map(each.is_relative_to, covered)))


def is_wrapper(command: Sequence[str]) -> bool:
    return any(word.startswith(_WRAPPER.partition("\n")[0]) for word in command)


def as_arguments(mounts: Iterable[Mount]) -> list[str]:
    """Build the arguments that make these mounts, of which none is an overlay."""
    options = {"bind": "--bind", "read-only": "--ro-bind"}
    return [word for m in mounts for word in (options[m.kind], str(m.source), str(m.target))]


def _mounts(option: str, paths: Iterable[Path]) -> list[str]:
    return [word for path in map(str, paths) for word in (option, path, path)]


def _between(outer: Path, inner: Path) -> list[Path]:
    """List the folders between two. Once they are mounts, none can be swapped for a link."""
    return [folder for folder in reversed(inner.parents) if outer in folder.parents]


def _made(path: Path) -> Path:
    try:
        if not path.exists():
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot make {path} for the commands: {error.strerror}") from error
    return path


@functools.cache  # once in a process is enough
def _seed_caches(
    backend: backends.Backend | None, mounts: tuple[str, ...], seeds: tuple[CacheSeed, ...]
) -> None:
    """Run the script that seeds the private caches, in the sandbox and with a time limit.

    It does nothing without a backend, and ignores a script that fails or runs out of time.
    """
    if backend is None or not seeds:
        return
    confined = [*backend.command, *backends.READ_ONLY, *mounts, "--"]
    script = [sys.executable, "-I", "-S", str(Path(__file__).with_name("seed_script.py"))]
    with contextlib.suppress(subprocess.TimeoutExpired):  # the next run goes on from there
        subprocess.run(
            [*confined, *script, json.dumps(seeds, default=str)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            cwd="/",
            timeout=_SEEDING_SECONDS,
        )
