"""What a tool call may change, as far as its arguments tell. An unknown one may change all."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from gungnir_loop.driver.facts import PendingCall
from gungnir_loop.judge.lock import Lock
from gungnir_loop.workspace.ignore import is_ignored

EDITOR = "str_replace_editor"
FILE_TOOLS = {"write": "file_path", "edit": "file_path", EDITOR: "path"}
"""The tools that write one file, each with the argument that names it."""
_PASSIVE_TOOLS = (
    *("read", "read_image", "grep", "glob", "skill", "web_search", "todo_write"),
    *("get_goal", "create_goal", "update_goal", "job_list", "job_output", "ask_user_question"),
)
"""They change nothing that a test could notice."""

_LONGEST_COMMAND = 2000  # The host abridges a longer one.
_DISCARDED_ERRORS = re.compile(r"(?<=\s)2>(?:&1|/dev/null)(?=[\s;|&]|$)")
_SHELL_SYNTAX = re.compile(r"[$`<>\n#]|(?<!&)&(?!&)")
_SEPARATORS = ("&&", "||", "|", ";")
_READERS = {"cat", "cd", "echo", "find", "grep", "head", "ls", "nl", "pwd", "rg", "tail", "wc"}
_GIT_READERS = {"blame", "diff", "log", "ls-files", "show", "status"}
_WRITES_OR_STARTS = re.compile(r"-(exec|ok|delete|fprint|fls)|--(pre|hostname-bin|ou|ext|textconv)")
_PRINTS_LINES = re.compile(r"\d+(,\d+)?p")
_LAST_LINES = re.compile(r" 2>&1 ?\| ?tail (?:-n ?|-)([1-9]\d*)")


class SuiteCall(NamedTuple):
    """A call that does nothing but run a contract's test command."""

    last_lines: int | None = None
    """How many lines of the output it keeps, if it pipes that to `tail`."""


def only_reads(call: PendingCall) -> bool:
    """Tell whether a call plainly writes no file, and starts no program of the project's."""
    if call.name == "bash":
        return _command_only_reads(call.arguments.get("command", ""))
    if call.name == EDITOR:
        return call.arguments.get("command") == "view"
    return call.name in _PASSIVE_TOOLS


def edits_a_saved_file(call: PendingCall, root: Path, lock: Lock) -> bool:
    """Tell whether all that a call changes is one file that snapshots hold."""
    target = call.arguments.get(FILE_TOOLS.get(call.name, ""))
    if target is None:
        return False
    path = Path(os.path.realpath(Path(call.cwd, target.replace("\0", ""))))
    if not path.is_relative_to(root):
        return False
    within = path.relative_to(root).as_posix()
    return within not in lock.unsaved and not is_ignored(lock.ignore_rules, within)


def as_suite_call(call: PendingCall, command: str, root: Path) -> SuiteCall | None:
    """Recognize a call that runs exactly this command, in the workspace and in the foreground."""
    if call.name != "bash" or not _has_default_options(call.arguments):
        return None
    folder = Path(call.cwd, call.arguments.get("workdir", "").replace("\0", ""))
    typed = call.arguments.get("command", "").strip()
    typed = typed.removeprefix(f"cd {shlex.quote(str(root))} && ")
    if Path(os.path.realpath(folder)) != root or not typed.startswith(command):
        return None
    rest = typed.removeprefix(command)
    if rest in ("", " 2>&1"):
        return SuiteCall()
    # After a list of commands, a pipe would take only the last one's output.
    tail = None if re.search(r"[&|;\n#]", command) else _LAST_LINES.fullmatch(rest)
    return SuiteCall(int(tail[1])) if tail else None


def _has_default_options(arguments: Mapping[str, str]) -> bool:
    others = arguments.keys() - {"command", "description", "timeoutMs", "workdir"}
    return all(arguments[name] == "false" for name in others)


def _command_only_reads(command: str) -> bool:
    """Tell whether every step of a shell command is known to change nothing."""
    command = _DISCARDED_ERRORS.sub("", command)
    if len(command) > _LONGEST_COMMAND or _SHELL_SYNTAX.search(command):
        return False
    words = shlex.shlex(command, posix=True, punctuation_chars=True)
    words.whitespace_split = True
    steps: list[list[str]] = [[]]
    try:
        for word in words:
            if word in _SEPARATORS:
                steps.append([])
            elif word and not word.strip("();|&"):
                return False
            else:
                steps[-1].append(word)
    except ValueError:  # A quote is left open.
        return False
    return all(map(_step_only_reads, steps))


def _step_only_reads(words: Sequence[str]) -> bool:
    """Tell whether one simple command is a known reader, with no option to write or run."""
    if any(map(_WRITES_OR_STARTS.match, words)):
        return False
    match words:
        case ["git", verb, *_]:
            return verb in _GIT_READERS
        case ["sed", "-n", script, *files]:
            return bool(_PRINTS_LINES.fullmatch(script)) and all(f[:1] != "-" for f in files)
    return bool(words) and words[0] in _READERS
