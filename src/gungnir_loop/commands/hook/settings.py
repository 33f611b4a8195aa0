"""Adding our hooks to an agent's settings and taking them out, with all else left as it is."""

import contextlib
import copy
import json
import re
import shlex
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gungnir_loop.commands.hook.contract import hook_contract
from gungnir_loop.commands.hook.protocol import Dialect
from gungnir_loop.contract.tables import read_small_text
from gungnir_loop.errors import UsageError
from gungnir_loop.files import write_atomically

_OUR_COMMAND = re.compile(r"\bgungnir(?:_loop)?'? hook judge \w+(?: --contract .*)? \|\| exit 1$")


def install_hooks(
    dialect: Dialect, root: Path, contract: str | None, env: Mapping[str, str]
) -> None:
    hook_contract(root, contract, env)  # a fault is better met now than at every prompt
    words = [*_program(env), "hook", "judge", dialect.name]
    words += ["--contract", contract] if contract else []
    command = f"{shlex.join(words)} || exit 1"  # an agent takes exit 2 for a refusal
    events = (dialect.prompt_event, dialect.stop_event)
    ours = {event: [dialect.entry(event, command)] for event in events}
    text, before = _read(root, dialect, f"add this to it by hand: {json.dumps({'hooks': ours})}")
    settings = {**dialect.required_settings, **_without_ours(before)}
    hooks = settings.setdefault("hooks", {})
    for event, entries in ours.items():
        hooks[event] = hooks.get(event, []) + entries
    if settings != before:
        _write(root / dialect.settings, settings, like=text)


def uninstall_hooks(dialect: Dialect, root: Path) -> bool:
    """False if it had none."""
    text, before = _read(root, dialect, "take out the entries with `hook judge` by hand")
    path, settings = root / dialect.settings, _without_ours(before)
    if settings == before:
        return False
    if settings == dialect.required_settings and not path.is_symlink():
        path.unlink()
        with contextlib.suppress(OSError):  # it holds other files
            path.parent.rmdir()
    else:
        _write(path, settings, like=text)
    return True


def _program(env: Mapping[str, str]) -> list[str]:
    """The plain name, which teammates can share, if it works with no environment activated."""
    found = shutil.which("gungnir", path=env.get("PATH"))
    if found and Path(found).is_symlink() and Path(found).resolve().is_relative_to(sys.prefix):
        return ["gungnir"]
    return [sys.executable, "-P", "-m", "gungnir_loop"]


def _read(root: Path, dialect: Dialect, cure: str) -> tuple[str, dict[str, Any]]:
    path = root / dialect.settings
    try:
        if not path.resolve().is_relative_to(root):
            raise ValueError("it leads out of the project")
        if path.exists() and not path.is_file():
            raise ValueError("it is no regular file")
        text = read_small_text(path) if path.exists() else ""
        settings = json.loads(text.strip() or "{}", object_pairs_hook=_without_repeats)
        hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
        events = (dialect.prompt_event, dialect.stop_event)
        if not isinstance(hooks, dict) or any(type(hooks.get(e, [])) is not list for e in events):
            raise ValueError('it must be an object, whose "hooks" has a list for each event')
    except (ValueError, RuntimeError) as error:
        is_syntax = isinstance(error, json.JSONDecodeError)
        cause = f"it is not plain JSON, with no comments: {error}" if is_syntax else error
        raise UsageError(
            f"{dialect.settings} is left as it is, since {cause}. Mend it, or {cure}"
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
    """What is empty only for lack of our hooks goes too."""
    settings = copy.deepcopy(settings)
    hooks = settings.get("hooks", {})
    for event, entries in list(hooks.items()):
        if _emptied(entries):
            del hooks[event]
            if not hooks:
                del settings["hooks"]
    return settings


def _emptied(entries: Any) -> bool:
    """Takes our hooks out of a list, and out of the groups in it."""
    if not isinstance(entries, list) or not entries:
        return False
    entries[:] = [
        each
        for each in entries
        if not isinstance(each, dict)
        or not (_OUR_COMMAND.search(str(each.get("command"))) or _emptied(each.get("hooks")))
    ]
    return not entries


def _write(path: Path, settings: dict[str, Any], like: str) -> None:
    indent = re.search(r"^[ \t]+(?=\S)", like, re.MULTILINE)
    text = json.dumps(settings, indent=indent[0] if indent else 2, ensure_ascii=False) + "\n"
    text = text.replace("\n", "\r\n") if "\r\n" in like else text
    path = path.resolve()
    mode = path.stat().st_mode if path.exists() else None
    write_atomically(path, text.encode(errors="backslashreplace"))
    if mode is not None:
        path.chmod(mode)
