"""Each tool's private cache: the variables that name it, and what it borrows from the user's."""

import base64
import contextlib
import hashlib
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import attrs

from gungnir_loop.workspace.views.relocation import PNPM_STORE

_MAVEN_LINK = Path("/tmp/maven-repository")


class CacheSeed(NamedTuple):
    """A folder of the user's that `seed_script.py` mirrors in a private one, mostly as links."""

    source: Path
    target: Path
    depth: int = 1
    """Folders this deep are linked whole."""
    skipped: tuple[str, ...] = ()
    copied: tuple[str, ...] = ()
    """Patterns for the names of what the tool rewrites in place."""
    only: tuple[str, ...] = ("*",)

    @property
    def is_empty(self) -> bool:
        with contextlib.suppress(OSError):
            return not any(path for pattern in self.only for path in self.source.glob(pattern))
        return True


class Cover(NamedTuple):
    """A private folder mounted over one of the user's, which is then read through `view`."""

    users: Path
    private: Path
    view: Path


class ToolCache(NamedTuple):
    users: Path
    """Where the tool would keep it otherwise."""
    variables: Mapping[str, str | Path]
    seeds: tuple[CacheSeed, ...] = ()
    covers: tuple[Cover, ...] = ()
    alias: tuple[Path, Path] | None = None
    """A link to make in the sandbox's own `/tmp`, and its target."""
    locks: Path | None = None
    """A folder of lock files that the tool must write, and that no setting moves."""


@attrs.frozen
class CacheSite:
    root: Path
    private: Path
    """Commands can write it, but not the folder that holds it."""
    env: Mapping[str, str] = attrs.field(repr=False)
    can_mount: bool
    """A `Cover` can be used: the sandbox has mounts, and commands work at the workspace's path."""
    workspace: Path
    """The user's folder, of which `root` may be a copy."""

    @property
    def user_home(self) -> Path:
        return Path(self.env.get("HOME") or Path.home())

    @property
    def user_caches(self) -> Path:
        return self.chosen("XDG_CACHE_HOME", self.user_home / ".cache")

    def workspace_has(self, manifest: str) -> bool:
        """Look for a manifest nearby. A large seed takes time, so only its users get it."""
        nearby = ("", "*/", "*/*/", "../", "../../")
        return any(path for each in nearby for path in self.root.glob(each + manifest))

    def chosen(self, variable: str, default: Path) -> Path:
        return Path(self.env.get(variable) or default)


def tool_caches(site: CacheSite) -> Iterator[ToolCache]:
    """List each tool's cache. `XDG_CACHE_HOME` stays, since browsers and models are read there."""
    for variable, name in _PLAIN_CACHES.items():
        users = site.chosen(variable, site.user_caches / name)
        yield ToolCache(users, {variable: site.private / name})
    for tool in _TOOLS:
        yield tool(site)


_PLAIN_CACHES = {
    "PIP_CACHE_DIR": "pip",
    "PIPENV_CACHE_DIR": "pipenv",
    "PDM_CACHE_DIR": "pdm",
    "VIRTUALENV_OVERRIDE_APP_DATA": "virtualenv",
    "GOCACHE": "go-build",
    "GOLANGCI_LINT_CACHE": "golangci-lint",
    "STATICCHECK_CACHE": "staticcheck",
    "CCACHE_DIR": "ccache",
}


def _uv_cache(site: CacheSite) -> ToolCache:
    return ToolCache(
        site.chosen("UV_CACHE_DIR", site.user_caches / "uv"),
        # No hard link can cross from one mount to another, and uv warns each time that it tries.
        {"UV_CACHE_DIR": site.private / "uv", "UV_LINK_MODE": "copy"},
    )


def _uv_pythons(site: CacheSite) -> ToolCache:
    """Describe a private folder for uv's Pythons, seeded from the user's.

    If the user has such a folder and the workspace has no `pyproject.toml`, uv is left to use
    it.
    """
    data = site.chosen("XDG_DATA_HOME", site.user_home / ".local" / "share")
    users = site.chosen("UV_PYTHON_INSTALL_DIR", data / "uv" / "python")
    private = site.private / "uv-python"
    # uv passes over an installation that is a link, and makes its own links for minor versions.
    seed = CacheSeed(users, private, 2, skipped=(".*", "*-?.?-*", "*-?.??-*"))
    if not users.is_dir() or site.workspace_has("pyproject.toml"):
        return ToolCache(users, {"UV_PYTHON_INSTALL_DIR": private}, (seed,))
    return ToolCache(users, {})


def _poetry_cache(site: CacheSite) -> ToolCache:
    """Describe a private cache for Poetry, seeded with the user's virtual environments."""
    users = site.chosen("POETRY_CACHE_DIR", site.user_caches / "pypoetry")
    private = site.private / "pypoetry"
    environments = CacheSeed(users / "virtualenvs", private / "virtualenvs", copied=("envs.toml",))
    seeds = [environments]
    # Poetry names an environment after its project's path, so a copy needs a second name for it.
    old, new = _poetry_hash(site.workspace), _poetry_hash(site.root)
    for each in environments.source.glob(f"*-{old}-py*") if old != new else ():
        seeds.append(CacheSeed(each, environments.target / each.name.replace(old, new)))
    return ToolCache(users, {"POETRY_CACHE_DIR": private}, tuple(seeds))


def _poetry_hash(project: Path) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(os.fsencode(project)).digest()).decode()[:8]


def _npm_cache(site: CacheSite) -> ToolCache:
    # npm reads its variables in any case.
    given = [name for name in site.env if name.lower() == "npm_config_cache"]
    names = given or ["npm_config_cache"]
    users, private = site.chosen(names[0], site.user_home / ".npm"), site.private / "npm"
    return ToolCache(users, dict.fromkeys(names, private))


def _pnpm_cache(site: CacheSite) -> ToolCache:
    """Mount a private store at the path of the user's: pnpm refuses `node_modules` from another."""
    data = site.chosen("XDG_DATA_HOME", site.user_home / ".local" / "share")
    users = site.chosen("PNPM_HOME", data / "pnpm") / "store"
    # pnpm reads the first of these since version 11, and the second before it.
    prefixes = ("pnpm_config_", "npm_config_")
    for prefix in prefixes:
        users = site.chosen(f"{prefix}store_dir", users)
    if not site.workspace_has("pnpm-*.yaml"):
        return ToolCache(users, {"pnpm_config_store_dir": site.private / PNPM_STORE})
    if not site.can_mount:
        # A copy's `node_modules` is rewritten to name the private store. The user's own is not.
        places = {"cache_dir": site.private / "pnpm"}
        places |= {"store_dir": site.private / PNPM_STORE} if site.root != site.workspace else {}
        variables = {prefix + name: path for prefix in prefixes for name, path in places.items()}
        runtime = site.chosen("XDG_RUNTIME_DIR", Path("/tmp")).resolve()
        locks = runtime / f"pnpm-store-operation-locks-{os.getuid()}"
        return ToolCache(users, variables, locks=locks)
    folder = site.private.parent
    store = Cover(users, folder / "pnpm-store", folder / "users-pnpm-store")
    # With a global virtual store, `node_modules` links to the packages that are unpacked there.
    unpacked = [path.relative_to(users) for path in users.glob("*/links")]
    seeds = tuple(CacheSeed(store.view / each, store.private / each, 4) for each in unpacked)
    settings = {"store_dir": users, "cache_dir": site.private / "pnpm"}
    variables = {prefix + name: path for prefix in prefixes for name, path in settings.items()}
    return ToolCache(users, variables, seeds, (store,))


def _classic_yarn_cache(site: CacheSite) -> ToolCache:
    """Move Yarn 1's cache. It looks for a writable one with `access`, which Landlock lets pass."""
    users = site.chosen("YARN_CACHE_FOLDER", site.user_caches / "yarn")
    if site.workspace_has(".yarn/cache"):  # A later Yarn would take the variable for this folder.
        return ToolCache(users, {})
    return ToolCache(users, {"YARN_CACHE_FOLDER": site.private / "yarn-classic"})


def _yarn_cache(site: CacheSite) -> ToolCache:
    """Move the folder of Yarn 2 and later."""
    users = site.chosen("YARN_GLOBAL_FOLDER", site.user_home / ".yarn" / "berry")
    private = site.private / "yarn"
    archives = (
        [CacheSeed(users / "cache", private / "cache")] if site.workspace_has("yarn.lock") else []
    )
    return ToolCache(users, {"YARN_GLOBAL_FOLDER": private}, tuple(archives))


def _bun_cache(site: CacheSite) -> ToolCache:
    users = site.chosen("BUN_INSTALL_CACHE_DIR", site.user_home / ".bun" / "install" / "cache")
    return ToolCache(users, {"BUN_INSTALL_CACHE_DIR": site.private / "bun"})


def _go_modules(site: CacheSite) -> ToolCache:
    """Describe a private module cache for Go, with the user's downloads as its first proxy."""
    settings = _go_settings(site)
    path = settings.get("GOPATH") or str(site.user_home / "go")
    users = Path(settings.get("GOMODCACHE") or Path(path.split(":")[0], "pkg", "mod"))
    private = site.private / "go"
    variables = {"GOPATH": f"{private}:{path}", "GOMODCACHE": str(private / "pkg" / "mod")}
    # A module cache's downloads are laid out as a proxy is, so Go can look there first.
    if (downloads := users.absolute() / "cache" / "download").is_dir():
        proxies = settings.get("GOPROXY") or "https://proxy.golang.org,direct"
        variables["GOPROXY"] = f"{downloads.as_uri()},{proxies}"
    return ToolCache(users, variables)


def _go_settings(site: CacheSite) -> dict[str, str]:
    """Read what `go env -w` has stored, and lay the environment over it."""
    config = site.chosen("XDG_CONFIG_HOME", site.user_home / ".config")
    lines = _text_of(site.chosen("GOENV", config / "go" / "env")).splitlines()
    stored = dict(line.split("=", 1) for line in lines if "=" in line)
    return stored | {name: value for name, value in site.env.items() if value}


def _cargo_cache(site: CacheSite) -> ToolCache:
    """Describe a private home for Cargo, seeded with the user's settings and crates.

    If the workspace needs those crates and mounts are possible, private folders are mounted over
    the user's downloads instead.
    """
    users = site.chosen("CARGO_HOME", site.user_home / ".cargo")
    has_crates = (users / "registry").is_dir() and site.workspace_has("Cargo.toml")
    if has_crates and site.can_mount:
        return _cargo_in_place(users, site.private.parent)
    private = site.private / "cargo"
    seeds = [CacheSeed(users, private, only=("config", "credentials", "*.toml"))]
    if has_crates:
        seeds += _crate_seeds(*((users / name, private / name) for name in ("registry", "git")))
    return ToolCache(users, {"CARGO_HOME": private}, tuple(seeds))


def _cargo_in_place(users: Path, folder: Path) -> ToolCache:
    """Mount over cargo's folders: given another home, it would rebuild every dependency."""
    registry, git = covers = [
        Cover(users / name, folder / f"cargo-{name}", folder / f"users-cargo-{name}")
        for name in ("registry", "git")
    ]
    seeds = _crate_seeds((registry.view, registry.private), (git.view, git.private))
    return ToolCache(users, {}, seeds, tuple(covers))


def _crate_seeds(registry: tuple[Path, Path], git: tuple[Path, Path]) -> tuple[CacheSeed, ...]:
    """List the seeds for cargo's downloads. Each pair is the user's folder and the private one."""
    return (
        CacheSeed(registry[0] / "index", registry[1] / "index", 9, copied=("config.json",)),
        CacheSeed(registry[0] / "cache", registry[1] / "cache", 2),
        CacheSeed(git[0] / "db", git[1] / "db", 9, copied=("*HEAD", "config")),
        CacheSeed(git[0] / "checkouts", git[1] / "checkouts", 2),
    )


def _maven_cache(site: CacheSite) -> ToolCache:
    """Return the settings that give Maven a private repository, seeded from the user's.

    Return no variables if the private path has spaces and cannot be mounted elsewhere.
    """
    folder = site.chosen("MAVEN_USER_HOME", site.user_home / ".m2")
    options = site.env.get("MAVEN_OPTS", "")
    settings = re.sub(r"(?s)<!--.*?-->", "", _text_of(site.user_home / ".m2" / "settings.xml"))
    named = re.findall(r"-Dmaven\.repo\.local=(\S+)", options) or re.findall(
        r"<localRepository>\s*(.+?)\s*</localRepository>", settings
    )
    users = Path(named[-1].replace("${user.home}", str(site.user_home))) if named else None
    users = users or site.user_home / ".m2" / "repository"
    private = site.private / "maven"
    repository = private / "repository"
    # The `mvn` script splits its options at spaces, whatever the quoting.
    has_spaces = re.search(r"\s", str(repository))
    if has_spaces and not site.can_mount:
        return ToolCache(users, {})
    alias = (_MAVEN_LINK, repository) if has_spaces else None
    option = f"-Dmaven.repo.local={_MAVEN_LINK if alias else repository}"
    # With no record of where an artifact came from, Maven takes it for installed and asks nobody.
    records = ("_remote.repositories", "*.lastUpdated", ".locks")
    rewritten = ("*-SNAPSHOT*", "maven-metadata*", "resolver-status.properties")
    seeds = (
        CacheSeed(users, repository, 99, records, rewritten),
        CacheSeed(folder / "wrapper/dists", private / "wrapper/dists", 3),
    )
    return ToolCache(
        users,
        {"MAVEN_OPTS": f"{options} {option}".lstrip(), "MAVEN_USER_HOME": private},
        seeds if users.is_dir() and site.workspace_has("pom.xml") else (),
        alias=alias,
    )


def _gradle_cache(site: CacheSite) -> ToolCache:
    """Describe a private home for Gradle that borrows the user's settings and downloads."""
    users = site.chosen("GRADLE_USER_HOME", site.user_home / ".gradle")
    private = site.private / "gradle"
    variables = {"GRADLE_USER_HOME": private}
    if (users / "caches" / "modules-2").is_dir():
        variables["GRADLE_RO_DEP_CACHE"] = site.chosen("GRADLE_RO_DEP_CACHE", users / "caches")
    return ToolCache(
        users,
        variables,
        (
            CacheSeed(users, private, only=("gradle.properties", "init.*")),
            CacheSeed(users / "jdks", private / "jdks", skipped=("*.lock",)),
            CacheSeed(users / "wrapper/dists", private / "wrapper/dists", 3, ("*.lck",)),
        ),
    )


def _text_of(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text("utf-8", "replace")
    return ""


_TOOLS: tuple[Callable[[CacheSite], ToolCache], ...] = (
    _uv_cache,
    _uv_pythons,
    _poetry_cache,
    _npm_cache,
    _pnpm_cache,
    _classic_yarn_cache,
    _yarn_cache,
    _bun_cache,
    _go_modules,
    _cargo_cache,
    _maven_cache,
    _gradle_cache,
)
