"""Which programs a shell command starts, as far as that can be seen without running it."""

import difflib
import os
import re
import shlex
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from gungnir_loop.files import read_text_or_empty

_BUILTINS = {
    *(":", "[", "echo", "exit", "false", "kill", "printf", "pwd", "read", "set", "test", "true"),
    *("wait", "umask", "ulimit", "trap", "unset", "shopt", "command", "type"),
}
_PREFIXES = {"!", "exec", "time", "env", "nice", "nohup"}
# After one of these, the words that follow may mean anything.
_OPAQUE = {
    *(".", "source", "cd", "pushd", "export", "eval", "alias", "function", "declare", "local"),
    *("if", "for", "while", "until", "case", "select", "[[", "{"),
}
_NEW_CONTAINER = re.compile(r"(?m)^[^#\n]*\b(docker|podman|nerdctl)(-compose)? [^;&|\n]*\brun\b")


def starts_a_container(commands: Iterable[str], root: Path) -> bool:
    """Tell whether a command, or a shell script that it names, runs a new container.

    The daemon is outside every namespace of ours, so it can mount a view only if that is a copy.
    """
    texts = list(commands)
    scripts = {name for text in texts for name in re.findall(r"[\w./-]+\.(?:ba)?sh\b", text)}
    texts += [read_text_or_empty(root / name) for name in scripts]
    return any(map(_NEW_CONTAINER.search, texts))


def missing_program(command: str, root: Path, env: Mapping[str, str]) -> str | None:
    """Name the first of its programs that is missing, with a likely spelling."""
    folders = [root / folder for folder in os.get_exec_path(env)]
    path = os.pathsep.join(map(str, folders))
    for program in _programs(command):
        if "/" in program:
            if not (root / program).exists():
                return f"{program} does not exist"
        elif shutil.which(program, path=path) is None:
            return f"{program} is not on PATH{_guess(program, root, folders)}"
    return None


def _programs(command: str) -> Iterator[str]:
    """Yield the programs that the command's first line starts, leaving out shell builtins.

    It stops at the first word whose effect cannot be told without running it.
    """
    lexer = shlex.shlex(command.strip().split("\n")[0], posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    is_first = True
    try:
        words = list(lexer)
    except ValueError:
        return
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if re.search(r"[()`]", word) or word == "||" or following == "()":
            return
        if word in ("&&", ";", "|", "&"):
            is_first = True
        elif not is_first or word in _PREFIXES or re.match(r"(?!PATH=)\w+=", word):
            continue
        elif word in _OPAQUE or not re.fullmatch(r"[\w./:\[][\w./+ -]*(?<!^\d)", word):
            return
        else:
            is_first = False
            yield from {word} - _BUILTINS


def _guess(program: str, root: Path, folders: list[Path]) -> str:
    for folder in (".venv/bin", "venv/bin", "node_modules/.bin", "."):
        if (root / folder / program).is_file():
            return f"; did you mean {folder}/{program}?"
    names = {path.name for folder in folders for path in folder.glob("*")}
    return "".join(
        f"; did you mean {n}?" for n in difflib.get_close_matches(program, names, 1, 0.8)
    )
