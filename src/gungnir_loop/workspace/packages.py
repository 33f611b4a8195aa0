"""Manifests, the folders that packages are installed in, and the commands that install them."""

import contextlib
import re
import shlex
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from gungnir_loop.workspace.tree import parent_folders, split


class _Ecosystem(NamedTuple):
    manifest: re.Pattern[str]
    """Finds the paths of the files that declare packages, lock files included."""
    commands: dict[str, str]
    """The install command, by the name of the lock file that selects it. The first is the usual."""
    installed: re.Pattern[str]
    """Finds the ignored paths that an install writes."""


def _ecosystem(manifests: str, commands: dict[str, str], installed: str = "(?!)") -> _Ecosystem:
    names = "|".join([manifests, *map(re.escape, commands)])
    return _Ecosystem(
        re.compile(rf"(?:\A|/)(?:{names})\Z"), commands, re.compile(rf"(?:\A|/)(?:{installed})")
    )


_PYTHON = _ecosystem(
    r"pyproject\.toml|setup\.(?:py|cfg)|Pipfile|[^/]*requirements[^/]*(?:/[^/]+)?\.txt",
    {
        "uv.lock": "uv sync",
        "poetry.lock": "poetry install",
        "pdm.lock": "pdm install",
        "Pipfile.lock": "pipenv sync --dev",
    },
    r"(?:[^/]*venv[^/]*|\.?env|__pypackages__|[^/]*\.egg-info)/",
)
_ECOSYSTEMS = (
    _PYTHON,
    _ecosystem(
        r"package\.json|pnpm-workspace\.yaml",
        {
            "package-lock.json": "npm install",
            "npm-shrinkwrap.json": "npm install",
            "pnpm-lock.yaml": "pnpm install",
            "yarn.lock": "yarn install",
            "bun.lock": "bun install",
            "bun.lockb": "bun install",
        },
        r"node_modules/|\.yarn/|\.pnp\.[^/]+\Z",
    ),
    _ecosystem(r"go\.mod", {"go.sum": "go mod download"}),
    _ecosystem(r"Cargo\.toml", {"Cargo.lock": "cargo fetch"}),
    _ecosystem("Gemfile", {"Gemfile.lock": "bundle install"}, "vendor/bundle/"),
    _ecosystem(r"composer\.json", {"composer.lock": "composer install"}, "vendor/"),
)
_PACKAGE_RECORD = re.compile(
    r"(?:\A|/)(?:node_modules/((?:@[^/]+/)?[^/.@][^/]*)(?:/package\.json)?"
    r"|site-packages/([^/-]+)-[^/]+\.dist-info/METADATA)\Z"
)


def manifests_among(paths: Iterable[str]) -> list[str]:
    """Return the paths that are manifests or lock files."""
    return [path for path in paths if any(each.manifest.search(path) for each in _ECOSYSTEMS)]


def installed_from(manifests: Collection[str], paths: Iterable[str]) -> list[str]:
    """Return the ignored paths that an install from these manifests may write."""
    used = [each for each in _ECOSYSTEMS if any(map(each.manifest.search, manifests))]
    return [
        path
        for path in paths
        # A project may ignore its lock file.
        if any(each.installed.search(path) or split(path)[1] in each.commands for each in used)
    ]


def package_records(paths: Iterable[str]) -> dict[str, str]:
    """Return the paths that stand for an installed package, each with that package's name."""
    records = filter(None, map(_PACKAGE_RECORD.search, paths))
    return {record.string: normalized_name(record[1] or record[2]) for record in records}


def mentioned_in(manifest: Path) -> set[str]:
    """Return the words of a manifest that could be the name of a package."""
    with contextlib.suppress(OSError):
        text = normalized_name(manifest.read_text("utf-8-sig", "replace"))
        return set(re.findall(r"@[\w-]+/[\w-]+|[\w-]+", text))
    return set()


def install_command(root: Path, manifests: Iterable[str]) -> str | None:
    """Return one shell command, to be given in `root`, that installs from these manifests."""
    commands = dict.fromkeys(
        _command_for(ecosystem, root, path)
        for path in manifests
        for ecosystem in _ECOSYSTEMS
        if ecosystem.manifest.search(path) and (root / path).is_file()
    )
    return " && ".join(commands) or None


def _command_for(ecosystem: _Ecosystem, root: Path, manifest: str) -> str:
    """Choose the tool by the nearest lock file, since one serves all the packages below it."""
    if manifest.endswith(".txt"):
        return f"{_pip_in(root)} install -r {shlex.quote(manifest)}"
    for folder in (*parent_folders(manifest), ""):
        for lock_file, command in ecosystem.commands.items():
            if (root / folder / lock_file).is_file():
                return _in_folder(folder, command)
    folder = split(manifest)[0]
    if ecosystem is _PYTHON:
        return f"{_pip_in(root)} install -e {_quoted(folder)}"
    return _in_folder(folder, next(iter(ecosystem.commands.values())))


def _quoted(folder: str) -> str:
    return shlex.quote(f"./{folder}".removesuffix("/"))


def _in_folder(folder: str, command: str) -> str:
    return f"(cd {_quoted(folder)} && {command})" if folder else command


def _pip_in(root: Path) -> str:
    """Name the project's own environment, which may not be active. Those of uv have no pip."""
    for name in (".venv", "venv", "env"):
        if (root / name / "bin" / "pip").exists():
            return f"{name}/bin/pip"
        if (root / name / "pyvenv.cfg").exists():
            return f"VIRTUAL_ENV={name} uv pip"
    return "pip"


def normalized_name(text: str) -> str:
    """Return the spelling that all spellings of a package's name share."""
    return re.sub(r"[_.]", "-", text.lower())
