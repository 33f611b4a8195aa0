"""Making text from models, tools and users safe and short enough to show."""

import re
from collections.abc import Sequence

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out what a terminal would obey or UTF-8 cannot hold. Newlines and tabs stay."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def in_line(name: str) -> str:
    """Escape the line breaks in a name, for use in a sentence.

    A newline in it would begin a line that passes for ours.
    """
    return name.replace("\r", "\\r").replace("\n", "\\n")


def one_line(text: str, width: int = 100) -> str:
    """Return the text as one printable line of at most `width` characters."""
    line = printable(" ".join(text.split()))
    return line if len(line) <= width else line[: width - 1] + "…"


def counted(number: int, noun: str) -> str:
    """Write a number with its noun, as in `3 tests`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Sequence[str], most: int = 12) -> str:
    """Join names with commas, and count those beyond `most`."""
    more = len(names) - most
    return in_line(", ".join(names[:most])) + (f" and {more} more" if more > 0 else "")
