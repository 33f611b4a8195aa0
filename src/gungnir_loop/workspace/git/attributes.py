"""The attributes that `.gitattributes` and its like give a file."""

import functools
import re

from gungnir_loop.workspace.git.repository import Repository, text_of
from gungnir_loop.workspace.ignore import IgnoreFile, lines_of
from gungnir_loop.workspace.tree import folders_above

_MACRO = "[attr]"


class Attributes:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._users = _lines_in(repository.users("attributesFile", "attributes"))
        self._info = _lines_in(repository.info("attributes"))
        self._in_folder = functools.cache(self._read_folder)
        self._macros = {"binary": ["-text"]} | {
            pattern.removeprefix(_MACRO): words
            for pattern, words in (*self._users, *self._in_folder(""), *self._info)
            if pattern.startswith(_MACRO)
        }
        self._parsed = functools.cache(IgnoreFile)

    def of(self, path: str) -> dict[str, str]:
        """A value, `set`, or for `text` and `crlf` also `unset`."""
        folders = [(each, self._in_folder(each)) for each in (*folders_above(path), "")]
        decided: dict[str, str] = {}
        for prefix, lines in (("", self._info), *folders, ("", self._users)):
            within = path.removeprefix(prefix)
            for pattern, words in reversed(lines):
                if not pattern.startswith(_MACRO) and self._parsed(pattern).covers(within):
                    self._decide(words, decided)
        return {
            name: "unset" if word[0] == "-" else word.partition("=")[2] or "set"
            for name, word in decided.items()
            if word[0] not in "-!" or word in ("-text", "-crlf")
        }

    def _decide(self, words: list[str], decided: dict[str, str]) -> None:
        """The last word on each attribute holds, so they are read backwards."""
        for word in reversed(words):
            if (name := word.lstrip("-!").partition("=")[0]) not in decided:
                decided[name] = word
                self._decide(self._macros.get(word, []), decided)

    def _read_folder(self, prefix: str) -> list[tuple[str, list[str]]]:
        return _lines_in(text_of(self._repository.top / prefix / ".gitattributes"))


def _lines_in(text: str) -> list[tuple[str, list[str]]]:
    lines = (re.findall(r'"[^"]*"|\S+', line) for line in lines_of(text))
    return [(words[0].strip('"'), words[1:]) for words in lines if words]
