"""One `.gitignore` file, asked about one entry at a time, as git asks it during a walk.

pathspec judges a path together with its parents, which hides a file that `!` brings back.
"""

import re
from typing import NamedTuple

_TOKEN = re.compile(
    r"(?P<folders>(?<![^/])\*\*/)|(?P<rest>(?<![^/])\*\*$)|(?P<star>\*+)|(?P<one>\?)"
    r"|\[(?P<negated>[!^]?)(?P<set>\]?[^\]]*)\]|\\?(?P<literal>.)"
)
_WILDCARDS = {"folders": "(?:.*/)?", "rest": ".+", "star": "[^/]*", "one": "[^/]"}


class _Rule(NamedTuple):
    pattern: re.Pattern[str]
    ignores: bool
    folders_only: bool


class IgnoreFile:
    def __init__(self, text: str) -> None:
        self._rules = [rule for line in reversed(text.splitlines()) if (rule := _parse(line))]

    def ignores(self, path: str, is_folder: bool) -> bool | None:
        """By the last line that matches; None if none does."""
        for pattern, ignores, folders_only in self._rules:
            if (is_folder or not folders_only) and pattern.fullmatch(path):
                return ignores
        return None


def _parse(line: str) -> _Rule | None:
    line = re.sub(r"(?<!\\) +$", "", line)
    glob = line.removeprefix("!").removesuffix("/")
    if not glob or line.startswith("#"):
        return None
    anywhere = "" if "/" in glob else _WILDCARDS["folders"]
    try:
        pattern = re.compile(anywhere + _TOKEN.sub(_translate, glob.removeprefix("/")), re.DOTALL)
    except re.error:
        return None  # git, too, passes over a malformed line
    return _Rule(pattern, ignores=not line.startswith("!"), folders_only=line.endswith("/"))


def _translate(token: re.Match[str]) -> str:
    if token["literal"] is not None:
        return re.escape(token["literal"])
    if token["set"] is not None:
        members = "-".join(map(re.escape, re.split("-+", token["set"])))
        return f"(?!/)[{'^' if token['negated'] else ''}{members}]"
    return _WILDCARDS[str(token.lastgroup)]
