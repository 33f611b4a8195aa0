"""Reading the TOML that users write, and collecting every fault with its key and cure."""

import difflib
import re
import tomllib
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar, get_origin

from gungnir_loop.errors import UsageError
from gungnir_loop.text import one_line

T = TypeVar("T")
MAX_FILE_BYTES = 256 * 1024
_TYPE_NAMES = {
    str: 'text in quotes, like "this"',
    int: "a whole number, without quotes",
    float: "a number with a decimal point",
    bool: "true or false, without quotes",
    list: 'a list, like ["one", "two"]',
    dict: "a table",
}


def read_small_text(path: Path) -> str:
    """Read a UTF-8 file within the size limit, or raise `ValueError` with the cause."""
    try:
        with path.open("rb") as stream:
            return decode_small_text(stream.read(MAX_FILE_BYTES + 1))
    except OSError as error:
        raise ValueError(error.strerror) from error


def decode_small_text(raw: bytes) -> str:
    """Decode UTF-8 within the size limit, or raise `ValueError` with the cause."""
    if len(raw) > MAX_FILE_BYTES:
        raise ValueError(f"over the size limit of {MAX_FILE_BYTES // 1024} KiB")
    try:
        return raw.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"not UTF-8 (byte {error.start}); save it as UTF-8") from error


def read_toml(path: Path) -> dict[str, Any]:
    """Read a TOML file, or raise `UsageError` with the cause."""
    try:
        text = read_small_text(path)
    except ValueError as error:
        raise UsageError(f"{path}: {error}") from error
    return parse_toml(text, path)


def parse_toml(text: str, source: object) -> dict[str, Any]:
    """Parse TOML, or raise `UsageError` with the faulty line."""
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f"{source}: not valid TOML: {error}{_quote_faulty_line(text, error)}"
        ) from error


def _quote_faulty_line(text: str, error: Exception) -> str:
    """Quote the faulty line, and name a character that only looks right, such as a curly quote."""
    if not (place := re.search(r"at line (\d+), column (\d+)", str(error))):
        return ""
    line = text.split("\n")[int(place[1]) - 1]
    character = line[int(place[2]) - 1 :][:1]
    shown = f": {line.rstrip()[:80]!a}"
    if character.isascii():
        return shown
    name = unicodedata.name(character, "character").lower()
    return f"{shown}; remove the {name} (U+{ord(character):04X}), or type a plain one in its place"


def parse_setting(key: str, parser: Callable[[Any], T], value: Any) -> T:
    """Parse one setting of a check, and put its key in front of any `ValueError`."""
    try:
        return parser(value)
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from error


class Table:
    """A TOML table that collects its faults.

    A getter returns None for a key that is missing or faulty, and notes the fault.
    """

    def __init__(self, data: Mapping[str, Any], where: str = "", faults: list[str] | None = None):
        self.data = data
        self.where = where
        self.faults = [] if faults is None else faults
        self._known: list[str] = []

    def fault(self, key: str, problem: str) -> None:
        """Note a problem with this key."""
        self.faults.append(f"{self.where}{key}".rstrip(". ") + f": {problem}")

    def get(self, key: str, expected: type[T]) -> T | None:
        """Return this key's value, which must have the expected type."""

        def typed(value: Any) -> Any:
            plain = get_origin(expected) or expected  # `list`, for a plugin's `list[str]`
            if type(value) is not plain:
                wanted = _TYPE_NAMES.get(plain, plain.__name__)
                raise ValueError(f"must be {wanted}, not {one_line(repr(value), 40)}")
            if isinstance(value, str) and not value.strip():
                raise ValueError("is empty; fill it in or remove it")
            return value

        return self.parse(key, typed)

    def parse(self, key: str, parser: Callable[[Any], T]) -> T | None:
        """Return this key's value as the parser reads it."""
        self._known.append(key)
        try:
            return parser(self.data[key]) if key in self.data else None
        except ValueError as error:
            self.fault(key, str(error))
            return None

    def count(self, key: str, least: int) -> int | None:
        """Return this key's whole number, which must be at least `least`."""
        number = self.get(key, int)
        if number is not None and number < least:
            self.fault(key, f"must be at least {least}, not {number}")
            return None
        return number

    def texts(self, key: str, parser: Callable[[str], str] = str) -> tuple[str, ...] | None:
        """Return this key's list of strings, each as the parser reads it."""

        def each(value: Any) -> tuple[str, ...]:
            if not isinstance(value, list) or not all(
                isinstance(item, str) and item.strip() for item in value
            ):
                raise ValueError(f"must be {_TYPE_NAMES[list]}, not {one_line(repr(value), 40)}")
            return tuple(map(parser, value))

        return self.parse(key, each)

    def table(self, key: str) -> "Table":
        """Return the table under this key, which shares this one's faults."""
        return Table(self.get(key, dict) or {}, f"{self.where}{key}.", self.faults)

    def tables(self, key: str) -> Iterator["Table"]:
        """Yield each table of the array under this key."""
        items = self.parse(key, lambda value: value) or []
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
            self.fault(key, f"must be tables; begin each with [[{key}]], in double brackets")
            return
        for number, item in enumerate(items, 1):
            yield Table(item, f"{self.where}{key}[{number}].", self.faults)

    def refuse_unknown_keys(self, *also_known: str) -> None:
        """Note a fault for each key that no getter has asked for."""
        known = list(dict.fromkeys([*self._known, *also_known]))
        for key in self.data:
            if key not in known:
                close = difflib.get_close_matches(key.lower(), known, n=1)
                cure = f"did you mean {close[0]!r}?" if close else f"use {', '.join(known)}"
                self.fault(key, f"unknown key; {cure}")

    def raise_faults(self, source: object) -> None:
        """Raise `UsageError` with all faults, if there are any."""
        if self.faults:
            raise UsageError("\n".join(f"{source}: {fault}" for fault in self.faults))
