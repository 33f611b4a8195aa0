"""Adds our hooks to an agent's settings and takes them out, with all else left as it is."""

import contextlib
import copy
import json
import re
import shlex
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from gungnir_loop.commands.hook.dialects import Dialect
from gungnir_loop.commands.hook.protocol import HookOptions
from gungnir_loop.errors import UsageError
from gungnir_loop.files import write_atomically

_OUR_COMMAND = re.compile(
    r"\bgungnir(?:_loop)?'? hook judge \w+"
    r"(?: --user)?(?: --no-sandbox)?(?: --contract .*)? \|\| exit 1$"
)


class SettingsFile(NamedTuple):
    path: Path
    shown: str
    """How messages name it."""
    project: Path | None
    """The folder that no link may lead out of. None for the user's own settings."""


def settings_file(dialect: Dialect, for_user: bool, env: Mapping[str, str]) -> SettingsFile:
    """Return the agent's settings file for the user, or for the project in the current folder."""
    if for_user:
        path = dialect.user_settings(env)
        return SettingsFile(path, str(path), None)
    project = Path.cwd().resolve()
    return SettingsFile(project / dialect.settings, dialect.settings, project)


def install_hooks(
    dialect: Dialect, file: SettingsFile, options: HookOptions, env: Mapping[str, str]
) -> None:
    """Put our hooks into the settings, in place of any that an earlier install left."""
    words = [*_program(env), "hook", "judge", dialect.name]
    if options.for_user:
        words.append("--user")
    if options.no_sandbox:
        words.append("--no-sandbox")
    if options.contract:
        words += ["--contract", options.contract]
    command = f"{shlex.join(words)} || exit 1"  # An agent takes exit 2 for a refusal.
    ours = {event: [dialect.entry(event, command)] for event in dialect.events}
    text, before = _read(file, dialect, f"add this to it by hand: {json.dumps({'hooks': ours})}")
    settings = {**dialect.required_settings, **_without_ours(before)}
    hooks = settings.setdefault("hooks", {})
    for event, entries in ours.items():
        hooks[event] = hooks.get(event, []) + entries
    if settings != before:
        _write(file.path, settings, like=text)


def uninstall_hooks(dialect: Dialect, file: SettingsFile) -> bool:
    """Take our hooks out of the settings, and return whether there were any."""
    text, before = _read(file, dialect, "take out the entries with `hook judge` by hand")
    path, settings = file.path, _without_ours(before)
    if settings == before:
        return False
    if settings == dialect.required_settings and not path.is_symlink():
        path.unlink()
        with contextlib.suppress(OSError):  # It may hold other files.
            path.parent.rmdir()
    else:
        _write(path, settings, like=text)
    return True


def project_has_hook(dialect: Dialect, folder: Path, event: str) -> bool:
    """Tell whether a folder's settings run our project hook, and name this event.

    Their text is searched, since an agent may allow comments that JSON does not.
    """
    path = folder / dialect.settings
    try:
        text = _read_text(path)
    except (OSError, ValueError):
        return False
    return f'"{event}"' in text and bool(re.search(rf"hook judge {dialect.name} (?!--user)", text))


def _program(env: Mapping[str, str]) -> list[str]:
    """Return the command for Gungnir: its plain name, fit to commit, if that works anywhere."""
    found = shutil.which("gungnir", path=env.get("PATH"))
    if found and Path(found).is_symlink() and Path(found).resolve().is_relative_to(sys.prefix):
        return ["gungnir"]
    return [sys.executable, "-P", "-m", "gungnir_loop"]


def _read_text(path: Path) -> str:
    if not path.exists():
        return ""
    if not path.is_file():
        raise ValueError("it is no regular file")
    from gungnir_loop.contract.tables import read_small_text  # Most folders have no settings.

    return read_small_text(path)


def _read(file: SettingsFile, dialect: Dialect, cure: str) -> tuple[str, dict[str, Any]]:
    """Return the settings as text and as data, or raise if they could not be written back whole."""
    try:
        if file.project and not file.path.resolve().is_relative_to(file.project):
            raise ValueError("it leads out of the project")
        text = _read_text(file.path)
        settings = json.loads(text.strip() or "{}", object_pairs_hook=_without_repeats)
        hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
        events = dialect.events
        if not isinstance(hooks, dict) or any(type(hooks.get(e, [])) is not list for e in events):
            raise ValueError('it must be an object, whose "hooks" has a list for each event')
    except (ValueError, RuntimeError) as error:
        is_syntax = isinstance(error, json.JSONDecodeError)
        cause = f"it is not plain JSON, with no comments: {error}" if is_syntax else error
        raise UsageError(
            f"{file.shown} is left as it is, since {cause}. Mend it, or {cure}"
        ) from error
    return text, settings


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    seen: dict[str, Any] = {}
    for key, value in pairs:
        if key in seen:
            raise ValueError(f"it has the key {key!r} twice")
        seen[key] = value
    return seen


def _without_ours(settings: dict[str, Any]) -> dict[str, Any]:
    """Copy the settings without our hooks, and without what is empty only for lack of them."""
    settings = copy.deepcopy(settings)
    hooks = settings.get("hooks", {})
    for event, entries in list(hooks.items()):
        if _remove_ours(entries):
            del hooks[event]
            if not hooks:
                del settings["hooks"]
    return settings


def _remove_ours(entries: Any) -> bool:
    """Take our hooks out of a list and its groups, and return whether that emptied it."""
    if not isinstance(entries, list) or not entries:
        return False
    entries[:] = [
        each
        for each in entries
        if not isinstance(each, dict)
        or not (_OUR_COMMAND.search(str(each.get("command"))) or _remove_ours(each.get("hooks")))
    ]
    return not entries


def _write(path: Path, settings: dict[str, Any], like: str) -> None:
    """Save the settings with the indentation and line ends of the text `like`."""
    indent = re.search(r"^[ \t]+(?=\S)", like, re.MULTILINE)
    text = json.dumps(settings, indent=indent[0] if indent else 2, ensure_ascii=False) + "\n"
    text = text.replace("\n", "\r\n") if "\r\n" in like else text
    path = path.resolve()
    mode = path.stat().st_mode if path.exists() else None
    write_atomically(path, text.encode(errors="backslashreplace"))
    if mode is not None:
        path.chmod(mode)
