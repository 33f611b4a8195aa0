"""Ignore rules, read as git reads them: one entry at a time, during a walk.

pathspec judges a path together with its parents, which hides a file that `!` brings back.
Patterns match bytes, as git's do, so `?` is no whole "é".
"""

import functools
import os
import re
import string
import unicodedata
from collections.abc import Iterator, Mapping
from typing import NamedTuple, Self, TypeAlias

from gungnir_loop.workspace.generated import NEVER_COUNTED, PACKAGE_FOLDERS

IgnoreRules: TypeAlias = Mapping[str, str]
"""Text in the form of a `.gitignore`, by folder: "" for the root, else as in "src/app/"."""

_TOKEN = re.compile(
    r"(?P<stars>\*+)|(?P<one>\?)"
    r"|\[(?P<negated>[!^]?+)(?P<set>\]?+(?:\[:[^\]]*:\]|\\.|[^\]\\])*+)\]"
    r"|(?P<malformed>\[|\\\Z)|\\?(?P<literal>.)",
    re.DOTALL,
)
_MEMBER = re.compile(r"\[:(?P<class>[^\]]*):\]|\\?(?P<low>.)(?:-\\?(?P<high>.))?", re.DOTALL)
_CLASSES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "blank": r" \t",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r" \t\n\r",
    "upper": "A-Z",
    "xdigit": "0-9A-Fa-f",
}
_PLAIN = re.compile(r"(?:[^*?\[\\]|\\.)+", re.DOTALL)
_LOWER_CASE = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)  # Git folds only ASCII.
_FOLDING_COMMENT = "# Names are matched with:"


class NameFolding(NamedTuple):
    """The spellings that git takes for one name, by two settings that it turns on for macOS.

    Ignore rules are stored as text, so they carry these settings in a comment on their first line.
    """

    ignorecase: bool = False
    precomposeunicode: bool = False

    @classmethod
    def from_rules(cls, text: str) -> Self:
        words = text.partition("\n")[0].split() if text.startswith(_FOLDING_COMMENT) else []
        return cls(*(name in words for name in cls._fields))

    def added_to_rules(self, text: str) -> str:
        names = [name for name, is_on in self._asdict().items() if is_on]
        return f"{_FOLDING_COMMENT} {' '.join(names)}\n{text}" if names and text else text

    def compose(self, name: str) -> str:
        """Return a name as git would record it."""
        return unicodedata.normalize("NFC", name) if self.precomposeunicode else name

    def fold(self, name: str) -> str:
        """Return the form that all spellings of a name share."""
        name = self.compose(name)
        return name.translate(_LOWER_CASE) if self.ignorecase else name


class _Rule(NamedTuple):
    line: int
    glob: str
    anchored: bool
    ignores: bool
    folders_only: bool


class IgnoreFile:
    """The parsed text of one `.gitignore`."""

    def __init__(self, text: str) -> None:
        self._plain: dict[str, list[_Rule]] = {}
        self._wild: list[tuple[_Rule, str]] = []
        self._fold = NameFolding.from_rules(text).fold
        for rule in _rules_of(_as_bytes(self._fold(text))):
            if _PLAIN.fullmatch(rule.glob):
                name = re.sub(r"(?s)\\(.)", r"\1", rule.glob)
                self._plain.setdefault(f"/{name}" if rule.anchored else name, []).append(rule)
            elif (pattern := _translate(rule.glob)) is not None:
                self._wild.insert(0, (rule, pattern))
        # Nearly every entry matches no line, which one search for each kind shows.
        self._any_name, self._any_path = (
            re.compile("|".join(p for r, p in self._wild if r.anchored is kind) or "(?!)").fullmatch
            for kind in (False, True)
        )

    def ignores(self, path: str, is_folder: bool) -> bool | None:
        """Tell whether the last line that matches ignores this path. Return None if none does."""
        path = _as_bytes(self._fold(path))
        name = path.rpartition("/")[2]
        found = [*self._plain.get(name, ()), *self._plain.get(f"/{path}", ())]
        if self._any_name(name) or self._any_path(path):
            found += [r for r, p in self._wild if re.fullmatch(p, path if r.anchored else name)]
        if not found:
            return None
        fitting = [rule for rule in found if is_folder or not rule.folders_only]
        return max(fitting).ignores if fitting else None

    def brings_back(self, name: str) -> bool:
        """Tell whether it has the line `!/name`."""
        return any(not rule.ignores for rule in self._plain.get(f"/{name}", ()))


_parsed = functools.lru_cache(maxsize=64)(IgnoreFile)


class FolderRules(NamedTuple):
    """All the rules that hold in one folder."""

    prefix: str = ""
    files: tuple[tuple[str, IgnoreFile], ...] = ()
    """Each ignore file with its folder's prefix, the innermost first."""

    def within(self, prefix: str, text: str) -> "FolderRules":
        """Return the rules of a subfolder whose own `.gitignore` has this text."""
        return FolderRules(prefix, ((prefix, _parsed(text)), *self.files) if text else self.files)

    def ignores(self, name: str, is_folder: bool) -> bool:
        """Tell whether an entry of this folder is ignored, by our own rules or else by git's."""
        if name in NEVER_COUNTED:
            return True
        if name in PACKAGE_FOLDERS and not any(
            prefix == self.prefix and file.brings_back(name) for prefix, file in self.files
        ):
            return True
        for prefix, file in self.files:
            if (verdict := file.ignores(self.prefix[len(prefix) :] + name, is_folder)) is not None:
                return verdict
        return False


def is_ignored(rules: IgnoreRules, path: str) -> bool:
    """Tell whether a path, or a folder above it, is ignored. A folder's path ends in "/"."""
    prefix, here = "", FolderRules()
    for name in path.removesuffix("/").split("/"):
        here = here.within(prefix, rules.get(prefix, ""))
        if here.ignores(name, is_folder=prefix + name != path):
            return True
        prefix += f"{name}/"
    return False


def escape_pattern(name: str) -> str:
    """Escape a name or a path as a pattern. A character class stands in for a line end."""
    return re.sub("[\r\n]", "[[:cntrl:]]", re.sub(r"[\\\[\]*? !#]", r"\\\g<0>", name))


def lines_of(text: str) -> list[str]:
    return [line.removesuffix("\r") for line in text.split("\n")]


def rules_for_subfolder(subfolder: str, text: str) -> str:
    """Rewrite a folder's rules so that they mean the same in a `subfolder` such as "a/b/"."""
    lines = []
    for rule in _rules_of(text):
        rests = {_segments_of(rule.glob)}
        for name in subfolder.split("/")[:-1] if rule.anchored else ():
            rests = {rest for parts in rests for rest in _remainders(name, parts) if rest}
        start = ("" if rule.ignores else "!") + ("/" if rule.anchored else "")
        end = "/" if rule.folders_only else ""
        lines += [start + "/".join(rest) + end for rest in sorted(rests)]
    return "\n".join(lines)


def _segments_of(glob: str) -> tuple[str, ...]:
    """Split a pattern at each "/" that is not in brackets."""
    segments = [""]
    for token in _TOKEN.finditer(glob):
        if token["literal"] == "/":
            segments.append("")
        else:
            segments[-1] += token[0]
    return tuple(segments)


def _remainders(name: str, parts: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """Yield what can remain of a pattern once it has matched one folder."""
    if re.fullmatch(r"\*\*+", parts[0]):
        yield parts
        if parts[1:]:
            yield from _remainders(name, parts[1:])
    elif re.fullmatch(_translate(_as_bytes(parts[0])) or "(?!)", _as_bytes(name)):
        yield parts[1:]


def _as_bytes(text: str) -> str:
    """Return a string with one character for each byte of `text`."""
    return text if text.isascii() else os.fsencode(text).decode("latin-1")


def _rules_of(text: str) -> Iterator[_Rule]:
    for number, line in enumerate(lines_of(text)):
        if line.endswith(" "):
            line = re.sub(r"(?s)(\\.)| +\Z", lambda found: found[1] or "", line)
        glob = line.removeprefix("!").removesuffix("/")
        if glob.removeprefix("/") and not line.startswith("#"):
            ignores, folders_only = not line.startswith("!"), line.endswith("/")
            yield _Rule(number, glob.removeprefix("/"), "/" in glob, ignores, folders_only)


def _translate(glob: str) -> str | None:
    """Turn a pattern into a regular expression. Return None if git would skip it as malformed."""
    pattern, pieces = "", [""]  # The pieces are what lies between the stars of one segment.
    any_depth = False
    for token in _TOKEN.finditer(glob):
        if token["literal"] == "/":
            pattern += "(?:[^/]+/)*" if any_depth else f"{_segment(pieces)}/"
            pieces, any_depth = [""], False
        elif token["stars"]:
            any_depth = pieces == [""] and token["stars"] != "*"
            pieces.append("")
        elif (one := _one_character(token)) is None:
            return None
        else:
            pieces[-1] += one
            any_depth = False
    return f"(?s:{pattern}{'.+' if any_depth else _segment(pieces)})"


def _segment(pieces: list[str]) -> str:
    """Join the pieces of one segment. Atomic groups keep `*a*a*a*a*b` from taking for ever."""
    middle = "".join(f"(?>[^/]*?{piece})" for piece in pieces[1:-1])
    return pieces[0] + (f"{middle}[^/]*{pieces[-1]}" if pieces[1:] else "")


def _one_character(token: re.Match[str]) -> str | None:
    """Translate a literal, a `?` or a bracketed set into a regex for one character.

    It returns None if the token is malformed.
    """
    if token["set"] is None:
        return "[^/]" if token["one"] else token["literal"] and re.escape(token["literal"])
    members = ""
    for member in _MEMBER.finditer(token["set"]):
        if member["class"] is None:
            low, high = member["low"], max(member["low"], member["high"] or "")
            members += f"\\x{ord(low):02x}-\\x{ord(high):02x}"
        elif member["class"] in _CLASSES:
            members += _CLASSES[member["class"]]
        else:
            return None
    return f"(?!/)[{'^' if token['negated'] else ''}{members}]" if members else None
