"""Reading the settings files that may hold secrets, in the workspace and in the user's home.

Builds need most of these files, so the sandbox cannot close them. `masking.py` decides which of the
settings are secrets, and hides those wherever they are printed.
"""

import contextlib
import functools
import os
import re
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, TypeAlias

from gungnir_loop.files import read_text_or_empty
from gungnir_loop.workspace.generated import NEVER_COUNTED, PACKAGE_FOLDERS
from gungnir_loop.workspace.git.repository import Repository

_MAX_FOLDERS = 50_000  # A command may be started in `/`, or above a large data set.
_SETTLED_NS = 2_000_000_000  # A folder this young can change and keep its timestamp.
_NOT_SEARCHED = NEVER_COUNTED | PACKAGE_FOLDERS

_IN_WORKSPACE = re.compile(
    r"""(?x) (?!.*\.(?:example|sample|template|dist)$) (?: \.env(?:rc|\..+)? | .+\.env )
    | \.git | \.npmrc | \.yarnrc(?:\.yml)? | \.pypirc | \.?bunfig\.toml | \.netrc | \.pgpass"""
)
_SHELL_FILES = (
    *(".profile", ".bashrc", ".bash_profile", ".bash_login", ".bash_aliases", ".kshrc"),
    *(".zshenv", ".zprofile", ".zshrc", ".zlogin", ".cshrc", ".tcshrc", "config.fish"),
)
# The password stores among these are closed, but `--readable` and plain `dsh` can expose them.
_IN_HOME = (
    *_SHELL_FILES,
    *(".env", ".envrc", ".gitconfig", ".git-credentials", ".netrc", ".pgpass", ".my.cnf"),
    *(".npmrc", ".yarnrc", ".yarnrc.yml", ".bunfig.toml", ".pypirc", ".pip/pip.conf", ".condarc"),
    *(".m2/settings.xml", ".gem/credentials", ".bundle/config", ".composer/auth.json"),
    *(".nuget/NuGet/NuGet.Config", ".sbt/.credentials", ".aws/credentials"),
    *("Library/Application Support/pypoetry/auth.toml", "Library/Preferences/pnpm/rc"),
)
# Each entry is the variable that names a folder, its default in the home, and the files in it.
_IN_MOVABLE_FOLDERS = (
    ("XDG_CONFIG_HOME", ".config", ("git/config", "fish/config.fish", "pip/pip.conf", "go/env")),
    ("XDG_CONFIG_HOME", ".config", ("uv/uv.toml", "pypoetry/auth.toml", "pdm/config.toml")),
    ("XDG_CONFIG_HOME", ".config", ("pnpm/rc", "composer/auth.json", "gem/credentials")),
    ("XDG_DATA_HOME", ".local/share", ("uv/credentials/credentials.toml", "gem/credentials")),
    ("CARGO_HOME", ".cargo", ("credentials.toml", "credentials", "config.toml")),
    ("GRADLE_USER_HOME", ".gradle", ("gradle.properties",)),
    ("HF_HOME", ".cache/huggingface", ("token", "stored_tokens")),
    ("ZDOTDIR", "", (".zshenv", ".zprofile", ".zshrc", ".zlogin")),
)
_NAMED_BY_VARIABLES = (
    *("NPM_CONFIG_USERCONFIG", "npm_config_userconfig", "PIP_CONFIG_FILE", "UV_CONFIG_FILE"),
    *("GIT_CONFIG_GLOBAL", "HF_TOKEN_PATH", "PGPASSFILE", "NETRC", "BASH_ENV"),
)

_QUOTED = r""""((?:[^"\\\n]|\\.)*)"|'([^'\n]*)'"""
_DOTENV_LINE = re.compile(
    r"""(?m)(?:^|\s)(\w+)[ \t]*=[ \t]*(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|(.*?)(?=\s+\#|\s*$))"""
)
_SHELL_VARIABLE = re.compile(
    rf"""\b([A-Z][A-Z0-9_]*)=(?:{_QUOTED}|([^\s;&|]*))"""
    rf"""|\b(?:setenv|set(?: +-\w+)+) +([A-Z][A-Z0-9_]*) +(?:{_QUOTED}|([^\s;&|]*))"""
)
_SETTING = re.compile(
    r"""key="(\w+)"\s+value="([^"]*)"|<(\w+)>([^<\n]+)</"""
    rf"""|(?<![\w.-])([\w.-]+)["']?[ \t]*(?:=|:(?=[ "']))[ \t]*(?:{_QUOTED}|([^\s{{\[]\S*))"""
)
_NETRC_PASSWORD = re.compile(rf"\b(password)\s+(?:{_QUOTED}|(\S+))")
_PGPASS_PASSWORD = re.compile(r"(?m)^(?!#)(?:(?:[^:\\\n]|\\.)*:){4}(.*)")
_URL_OR_HEADER = re.compile(r"""(?i)://[^\s"'<]+|authorization: \w+ [^\s"']+""")
_INCLUDE = re.compile(r"""(?m)(?:^|&&|;|\bthen)[ \t]*(?:source |\. |path *=) *["']?([^"';&\n]+)""")
# These formats name a token after its server, or not at all.
_TOKEN_BY_SERVER = re.compile(
    r"npmAuthIdent|BUNDLE_\w+__(?:COM|ORG|NET|IO|DEV)|git(?:hub|lab)\.com"
)


class Setting(NamedTuple):
    name: str
    value: str


_Parser: TypeAlias = Callable[[str], Iterator[Setting]]


def read_settings(root: Path, env: Mapping[str, str]) -> Iterator[Setting]:
    """Yield the settings of each file that may hold a secret, and of the files that it includes."""
    home = Path(env.get("HOME") or Path.home())
    for path in dict.fromkeys([*_settings_files_in_workspace(root), *_files_in_home(home, env)]):
        if not (text := _read(path)):
            continue
        parse = _parser_for(path.name)
        included = (_read(_included_path(name, path, home)) for name in _INCLUDE.findall(text))
        for each in (text, *included):
            yield from parse(each)
            if parse is not _parse_dotenv:
                yield from (Setting("URL", url) for url in _URL_OR_HEADER.findall(each))


def _read(path: Path) -> str:
    return read_text_or_empty(path).replace("\r\n", "\n")


def _included_path(name: str, including: Path, home: Path) -> Path:
    return including.parent / re.sub(r"^(?:~|\$HOME|\$\{HOME\})", lambda _: str(home), name.strip())


def _files_in_home(home: Path, env: Mapping[str, str]) -> Iterator[Path]:
    yield from (home / name for name in _IN_HOME)
    for variable, default, names in _IN_MOVABLE_FOLDERS:
        for folder in (home / default, Path(env.get(variable) or home / default)):
            yield from (folder / name for name in names)
    yield from (Path(env[variable]) for variable in _NAMED_BY_VARIABLES if env.get(variable))


def _settings_files_in_workspace(root: Path) -> Iterator[Path]:
    """Yield the workspace's settings files and git configs, which may hold secrets.

    The search is breadth first and covers a limited number of folders. It goes through ignored
    folders too, but not among installed packages.
    """
    if repository := Repository.around(root):
        yield repository.common / "config"
    pending = deque([str(root)])
    for _ in range(_MAX_FOLDERS):
        if not pending:
            return
        folder = pending.popleft()
        with contextlib.suppress(OSError):
            changed_ns = os.stat(folder).st_ctime_ns  # noqa: PTH116
            is_settled = changed_ns < time.time_ns() - _SETTLED_NS
            names, subfolders = _list_folder(folder, changed_ns if is_settled else time.time_ns())
            pending += subfolders
            for name in names:
                if name != ".git":
                    yield Path(folder, name)
                elif repository := Repository.at(Path(folder), root):
                    yield repository.common / "config"


@functools.lru_cache(maxsize=_MAX_FOLDERS)
def _list_folder(folder: str, version: int) -> tuple[list[str], list[str]]:
    """Return a folder's settings files and the subfolders to search. `version` keys the cache."""
    names, subfolders, is_generated = [], [], False
    with os.scandir(folder) as entries:
        for entry in entries:
            if _IN_WORKSPACE.fullmatch(name := entry.name):
                names.append(name)
            if name in ("pyvenv.cfg", "CACHEDIR.TAG"):
                is_generated = True
            elif entry.is_dir(follow_symlinks=False) and name not in _NOT_SEARCHED:
                subfolders.append(entry.path)
    return names, [] if is_generated else subfolders


def _parser_for(name: str) -> _Parser:
    """Choose the parser for a settings file by its name."""
    if name in _SHELL_FILES:
        return _parse_shell
    if name.startswith(".env") or name.endswith(".env"):
        return _parse_dotenv
    if "pgpass" in name:
        return _parse_pgpass
    if "netrc" in name:
        return functools.partial(_matches, _NETRC_PASSWORD)
    return _parse_token if name == "token" else _parse_settings


def _matches(pattern: re.Pattern[str], text: str) -> Iterator[Setting]:
    """Yield a setting for each match. Its first group that took part is the name."""
    for match in pattern.finditer(text):
        name, value = (group for group in match.groups() if group is not None)
        yield Setting(name, value)


def _parse_dotenv(text: str) -> Iterator[Setting]:
    return _matches(_DOTENV_LINE, text)


def _parse_shell(text: str) -> Iterator[Setting]:
    """Yield the variables that are set to a literal, and not computed as by `$(pass show x)`."""
    return (each for each in _matches(_SHELL_VARIABLE, text) if not re.match("[$`~/(]", each.value))


def _parse_settings(text: str) -> Iterator[Setting]:
    """Yield the pairs of an INI, TOML, YAML, JSON, XML or properties file, whatever their depth."""
    for name, value in _matches(_SETTING, text):
        if _TOKEN_BY_SERVER.fullmatch(name):
            yield Setting("TOKEN", value.rpartition(":")[2])
        else:
            yield Setting(name, value)


def _parse_pgpass(text: str) -> Iterator[Setting]:
    for password in _PGPASS_PASSWORD.findall(text):
        yield Setting("PGPASSWORD", password)
        yield Setting("PGPASSWORD", re.sub(r"\\(.)", r"\1", password))


def _parse_token(text: str) -> Iterator[Setting]:
    yield Setting("TOKEN", text)
