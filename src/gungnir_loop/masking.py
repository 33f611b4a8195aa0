"""The secrets that we know of, and taking them out of a text.

A secret is the value of a variable that is named like one, or the password in a variable's URL.
The variables are those of the environment and of the workspace's `.env` files.
"""

import functools
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeAlias
from urllib.parse import unquote

from gungnir_loop.workspace.git.repository import text_of

_SECRET_NAME = re.compile(
    r"(?:PASSWORD|PASSWD|PASSPHRASE|SECRET|TOKEN|APIKEY|CREDENTIAL|(?:^|_)(?:KEY|PASS|PAT|AUTH)|_PWD)"
    r"S?(?:$|_)",
    re.IGNORECASE,
)
_ABOUT_A_SECRET = re.compile(
    r"^GIT_CONFIG_KEY_|(?:^|_)(?:PUBLIC_|MAX_(?:\w+_)?TOKENS$)|_(?:PATH|FILE|DIR|SOCK|URL|URI|HOST"
    r"|NAME|USER|BACKEND|DOMAIN|ENDPOINT|ISSUER|AUDIENCE|PROVIDER|MODEL|TYPE|MODE|METHOD|ALGORITHM"
    r"|PREFIX|TTL|TIMEOUT|LIFETIME|EXPIRY|EXPIRES_IN|SECONDS|MINUTES|LENGTH|LIMIT)$",
    re.IGNORECASE,
)
_ASSIGNMENT = re.compile(
    r"""(?:^|\s)(\w+)[ \t]*=[ \t]*(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|(.*?)(?=\s+\#|\s*$))""",
    re.MULTILINE,
)
_IN_A_COMMAND = re.compile(
    r"""\b(\w+)=(?="([^"\n]{1,4096})"|'([^'\n]{1,4096})'|["']?([^\s"';&|)]{1,4096}))"""
)
_BEFORE_URL_PASSWORD = r"://[^\s:/@]{0,200}:"
_URL_PASSWORD = re.compile(rf"({_BEFORE_URL_PASSWORD})(?!\[secret)([^\s/'\"]{{1,500}})(?=@)")
_CREDENTIALS_IN_VALUE = re.compile(
    r"(?i)(?:\b(?:password|pwd)=|authorization: \w+ )([^\s;&]+)|://([\w-]{20,})@"
)
_ENV_FILE = re.compile(r"(?!.*\.(?:example|sample|template|dist)$)(?:\.env(?:rc|\..+)?|.+\.env)")
_ENV_FILE_DEPTH = 2
_ORDINARY = re.compile(r".{0,7}|[a-z_. -]{0,15}|[A-Z][a-z]{0,14}")
_NO_SECRET = re.compile(
    r"(?i)\W*|true|false|yes|no|on|off|none|null|\d{1,5}|\$\{?\w+\}?"
    r"|test(?:ing)?|dev|dummy|fake|example|change-?me|secret|password|token|key|x+"  # stand-ins
)
_CUT = re.compile(r"(\.\.\.|…)")
_SHORTEST_PIECE = 6


Variables: TypeAlias = Iterable[tuple[str, str]]


class Mask(NamedTuple):
    """Where `before` is followed by `value`, `shown` takes the value's place."""

    before: str
    """A pattern that Python and JavaScript read alike."""
    value: str
    name: str
    """Of the variable."""

    shown: str

    @property
    def pattern(self) -> str:
        return f"({self.before}){re.escape(self.value)}" + r"(?!\w)" * bool(self.before)


class Secrets:
    def __init__(self, variables: Variables, certain: Variables = ()) -> None:
        """The values in `certain` are secrets, whatever their names."""
        masks = {mask for name, value in variables for mask in _masks_for(name, value)}
        masks |= {mask for name, value in certain for mask in _masks_for(name, value, True)}
        self.masks = sorted(masks, key=lambda mask: (-len(mask.value), mask))

    @classmethod
    def known(
        cls,
        root: Path | str,
        env: Mapping[str, str],
        typed: Variables = (),
        certain: Variables = (),
    ) -> Self:
        """Blocks. `typed` are the variables that the user has spelt out."""
        return cls([*env.items(), *_in_env_files(root), *typed], certain)

    @classmethod
    def here(cls) -> Self:
        """For the command line: the workspace is the current folder, and its own words count."""
        return cls.known(Path.cwd(), os.environ, assigned_in("\n".join(sys.argv[1:])))

    def within(self, text: str, shown: Callable[[str, str], str]) -> Self:
        """Only those that it holds. `shown` is given a name and a value, and makes the mask."""
        found = type(self)(())
        found.masks = [
            mask._replace(shown=shown(mask.name, mask.value))
            for mask in self.masks
            if mask.value in text and re.search(mask.pattern, text)
        ]
        return found

    def masked(self, text: str) -> str:
        for mask in self.masks:
            if mask.value in text:
                text = re.sub(mask.pattern, functools.partial(_shown, mask), text)
        return text

    def masked_data(self, data: Any) -> Any:
        """Every text in what is fit for JSON. An answer may well hold an example of a URL."""
        if isinstance(data, Mapping):
            return {
                self.masked_data(key): self.masked(value)
                if key == "answer" and isinstance(value, str)
                else self.masked_data(value)
                for key, value in data.items()
            }
        if isinstance(data, list | tuple):
            return [*map(self.masked_data, data)]
        return self.masked_output(data) if isinstance(data, str) else data

    def masked_output(self, text: str) -> str:
        """A command's output also loses any URL's password, and secrets that are cut short."""
        pieces = _CUT.split(self.masked(text))
        for mask in self.masks if len(pieces) > 1 else ():
            pieces = [_without_stumps(piece, mask) for piece in pieces]
        return with_url_passwords("".join(pieces), lambda _: "[secret]")


def with_url_passwords(text: str, shown: Callable[[str], str]) -> str:
    return _URL_PASSWORD.sub(lambda found: found[1] + shown(found[2]), text)


def assigned_in(command: str) -> list[tuple[str, str]]:
    """The variables that a command spells out, as in `DB_PASS=… pytest` or `--env=DB_PASS=…`."""
    return [(name, "".join(values)) for name, *values in _IN_A_COMMAND.findall(command)]


def spelt_out_in(texts: Iterable[str]) -> list[tuple[str, str]]:
    """The assignments that are plainly of variables. Code and prose have `key=lambda` too."""
    found = (each for text in texts for each in assigned_in(text))
    return [(name, value) for name, value in found if name.isupper() and "[secret" not in value]


def _shown(mask: Mask, found: re.Match[str]) -> str:
    return found[1] + mask.shown


def _without_stumps(piece: str, mask: Mask) -> str:
    value = mask.value
    if mask.before:
        return piece
    at = piece.rfind(value[:_SHORTEST_PIECE], -len(value))
    if at >= 0 and value.startswith(piece[at:]):
        piece = piece[:at] + mask.shown
    at = piece.find(value[-_SHORTEST_PIECE:], 0, len(value))
    if at >= 0 and value.endswith(piece[: at + _SHORTEST_PIECE]):
        piece = mask.shown + piece[at + _SHORTEST_PIECE :]
    return piece


def _masks_for(name: str, value: str, is_secret: bool = False) -> Iterator[Mask]:
    """A value such as "postgres" is masked only where it is plainly the secret: code has it too."""
    found = [(each[2], _BEFORE_URL_PASSWORD) for each in _URL_PASSWORD.finditer(value)]
    for each in _CREDENTIALS_IN_VALUE.finditer(value):
        secret = each[1] or each[2]
        found.append((secret, re.escape(value[each.start() : each.start(each.lastindex or 0)])))
    is_secret = is_secret or name.startswith("GUNGNIR_API_KEY")  # the rest is a server's name
    if is_secret or (_SECRET_NAME.search(name) and not _ABOUT_A_SECRET.search(name)):
        found.append((value.strip(), rf"""\b{re.escape(name)}["']? ?[=:] ?["']?"""))
    for secret, before in found:
        if _NO_SECRET.fullmatch(secret):
            continue
        lines = (line for line in secret.splitlines() if len(line) > 20 and "-----" not in line)
        for spelling in {secret, unquote(secret), json.dumps(secret)[1:-1], *lines}:
            whole = r"\b" * spelling.isdigit()  # a longer number is another number
            context = before if _ORDINARY.fullmatch(spelling) else whole
            yield Mask(context, spelling, name, f"[secret:{name}]")


def _assignments(text: str) -> Iterator[tuple[str, str]]:
    return ((name, "".join(values)) for name, *values in _ASSIGNMENT.findall(text))


def _in_env_files(root: Path | str) -> Iterator[tuple[str, str]]:
    for folder, folders, names in os.walk(root):
        is_deep = len(Path(folder).relative_to(root).parts) >= _ENV_FILE_DEPTH
        folders[:] = [f for f in folders if not (is_deep or f[0] == "." or f == "node_modules")]
        for name in filter(_ENV_FILE.fullmatch, names):
            yield from _assignments(text_of(Path(folder, name)))
