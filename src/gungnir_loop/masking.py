"""Finding the user's secrets, and replacing them in text with masks such as `[secret:DB_PASS]`.

A secret is the value of a variable or setting that is named like one, or the credential in a URL.
They come from the environment, and from the files that `workspace/secret_files.py` reads.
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

from gungnir_loop.workspace.secret_files import read_settings

_SECRET_NAME = re.compile(
    r"(?:PASSWORD|PASSWD|PASSPHRASE|SECRET|TOKEN|APIKEY|CREDENTIAL|(?:^|_)(?:KEY|PASS|PAT|AUTH)|_PWD)"
    r"S?(?:$|_)",
    re.IGNORECASE,
)
_DESCRIBES_A_SECRET = re.compile(
    r"^GIT_CONFIG_KEY_|(?:^|_)(?:PUBLIC_|MAX_(?:\w+_)?TOKENS$)|_(?:PATH|FILE|DIR|SOCK|URL|URI|HOST"
    r"|NAME|USER|BACKEND|DOMAIN|ENDPOINT|ISSUER|AUDIENCE|PROVIDERS?|MODEL|TYPE|MODE|METHOD|ALGORITHM"
    r"|PREFIX|TTL|TIMEOUT|LIFETIME|EXPIRY|EXPIRES_IN|SECONDS|MINUTES|LENGTH|LIMIT)$",
    re.IGNORECASE,
)
_ASSIGNMENT = re.compile(
    r"""\b(\w+)=(?="([^"\n]{1,4096})"|'([^'\n]{1,4096})'|["']?([^\s"';&|)]{1,4096}))"""
)
_BEFORE_URL_PASSWORD = r"://[^\s:/@]{0,200}:"
_URL_PASSWORD = re.compile(rf"({_BEFORE_URL_PASSWORD})(?!\[secret)([^\s/'\"]{{1,500}})(?=@)")
_CREDENTIALS_IN_VALUE = re.compile(
    r"(?i)(?:\b(?:password|pwd)=|authorization: \w+ )([^\s;&]+)"
    r"|://(?=[\w.-]*\d)([\w.-]{20,})(?::|:x-oauth-basic)?@"  # A token can stand as the user's name.
)
_ORDINARY_WORD = re.compile(r".{0,7}|[a-z_. -]{0,15}|[A-Z][a-z]{0,14}")
_NOT_A_SECRET = re.compile(
    r"(?i)\W*|true|false|yes|no|on|off|none|null|\d{1,5}"
    r"|\$\w+|\$\{[^}]*\}|\$\(.*\)"  # The real value is somewhere else.
    r"|test(?:ing)?|dev|dummy|fake|example|change-?me|secret|password|token|key|x+"  # Placeholders.
    r"|x-oauth-basic"  # GitHub's placeholder, beside a token.
)
_ELLIPSIS = re.compile(r"(\.\.\.|…)")
_MIN_FRAGMENT_LENGTH = 6


Variables: TypeAlias = Iterable[tuple[str, str]]


class Mask(NamedTuple):
    """A rule that replaces `value` with `shown` wherever it follows the pattern `before`."""

    before: str
    """A pattern that Python and JavaScript read alike."""
    value: str
    name: str
    """The name of the variable or setting."""
    shown: str

    @property
    def pattern(self) -> str:
        end_of_word = r"(?!\w)" if self.before else ""
        return f"({self.before}){re.escape(self.value)}{end_of_word}"


class Secrets:
    """The masks for a set of variables, with the longest value first."""

    def __init__(self, variables: Variables, certain: Variables = ()) -> None:
        """Pick out the secrets in `variables`. All of `certain` are secrets, by any name."""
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
        """Collect the secrets of the environment, the workspace and the user's home.

        It reads files, so it blocks. `typed` are the variables that the user wrote in a command.
        """
        return cls([*env.items(), *read_settings(Path(root), env), *typed], certain)

    @classmethod
    def here(cls) -> Self:
        """Collect the secrets of this process: its folder, its environment and its arguments."""
        return cls.known(Path.cwd(), os.environ, assigned_in("\n".join(sys.argv[1:])))

    def within(self, text: str, shown: Callable[[str, str], str]) -> Self:
        """Return the secrets that occur in `text`, each masked as `shown(name, value)`."""
        found = type(self)(())
        found.masks = [
            mask._replace(shown=shown(mask.name, mask.value))
            for mask in self.masks
            if mask.value in text and re.search(mask.pattern, text)
        ]
        return found

    def masked(self, text: str) -> str:
        """Replace each known secret in `text` with its mask."""
        for mask in self.masks:
            if mask.value in text:
                text = re.sub(mask.pattern, functools.partial(_replacement, mask), text)
        return text

    def masked_data(self, data: Any) -> Any:
        """Mask each string in JSON data as output. An answer keeps its example URLs."""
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
        """Mask known secrets, also where they are cut short, and the password of any URL."""
        pieces = _ELLIPSIS.split(self.masked(text))
        for mask in self.masks if len(pieces) > 1 else ():
            pieces = [_mask_fragments(piece, mask) for piece in pieces]
        return with_url_passwords("".join(pieces), lambda _: "[secret]")


def with_url_passwords(text: str, shown: Callable[[str], str]) -> str:
    """Replace the password of each URL in `text` with `shown(password)`."""
    return _URL_PASSWORD.sub(lambda found: found[1] + shown(found[2]), text)


def assigned_in(command: str) -> list[tuple[str, str]]:
    """Return the variables that a command sets, as in `DB_PASS=… pytest` or `--env=DB_PASS=…`."""
    return [(name, "".join(values)) for name, *values in _ASSIGNMENT.findall(command)]


def variables_in_prose(texts: Iterable[str]) -> list[tuple[str, str]]:
    """Return the upper-case assignments in these texts, which leaves out `key=lambda`."""
    found = (each for text in texts for each in assigned_in(text))
    return [(name, value) for name, value in found if name.isupper() and "[secret" not in value]


def _replacement(mask: Mask, found: re.Match[str]) -> str:
    return found[1] + mask.shown


def _mask_fragments(piece: str, mask: Mask) -> str:
    """Mask the start or the end of a secret that an ellipsis has cut off from the rest."""
    value = mask.value
    if mask.before:
        return piece
    at = piece.rfind(value[:_MIN_FRAGMENT_LENGTH], -len(value))
    if at >= 0 and value.startswith(piece[at:]):
        piece = piece[:at] + mask.shown
    at = piece.find(value[-_MIN_FRAGMENT_LENGTH:], 0, len(value))
    if at >= 0 and value.endswith(piece[: at + _MIN_FRAGMENT_LENGTH]):
        piece = mask.shown + piece[at + _MIN_FRAGMENT_LENGTH :]
    return piece


def _masks_for(name: str, value: str, is_secret: bool = False) -> Iterator[Mask]:
    """Yield a mask for each spelling of each secret in one variable.

    An ordinary word such as "postgres" is masked only after its name or in a URL, since code may
    hold it too.
    """
    found = [(each[2], _BEFORE_URL_PASSWORD) for each in _URL_PASSWORD.finditer(value)]
    for each in _CREDENTIALS_IN_VALUE.finditer(value):
        secret = each[1] or each[2]
        found.append((secret, re.escape(value[each.start() : each.start(each.lastindex or 0)])))
    is_secret = is_secret or name.startswith("GUNGNIR_API_KEY")  # The rest names a server.
    words = name.replace("-", "_").replace(".", "_")
    if is_secret or (_SECRET_NAME.search(words) and not _DESCRIBES_A_SECRET.search(words)):
        found.append((value.strip(), _pattern_before_value(name)))
    for secret, before in found:
        if _NOT_A_SECRET.fullmatch(secret):
            continue
        lines = (line for line in secret.splitlines() if len(line) > 20 and "-----" not in line)
        for spelling in {secret, unquote(secret), json.dumps(secret)[1:-1], *lines}:
            whole = r"\b" if spelling.isdigit() else ""  # A longer number is another number.
            context = before if _ORDINARY_WORD.fullmatch(spelling) else whole
            yield Mask(context, spelling, name, f"[secret:{name}]")


def _pattern_before_value(name: str) -> str:
    """Return the pattern for `NAME=`, `"NAME": "` or `<NAME>`."""
    return rf"""\b{re.escape(name)}["']? *[=:>] *["']?"""
