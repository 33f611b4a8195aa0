"""Durations as users write them."""

import re

_UNITS = {"d": 86400.0, "h": 3600.0, "m": 60.0, "s": 1.0, "ms": 0.001}
_PART = r"(\d+(?:\.\d+)?)\s*(ms|d|h|m|s)\s*"
_LONGEST = 20 * _UNITS["d"]  # The host's timers overflow a little above this.


def parse_duration(text: object) -> float:
    """Return the seconds of a duration such as `1h30m`.

    A bare number is refused, since its unit would be a guess.
    """
    if isinstance(text, str) and re.fullmatch(f"(?:{_PART})+", text.strip()):
        seconds = _seconds(text)
        if 0 < seconds <= _LONGEST:
            return seconds
        raise ValueError(f"{text!r} is out of range; write a duration above zero and up to 20d")
    raise ValueError(f'{text!r} is no duration; write one like "90s", "10m" or "1h30m"')


def parse_age(text: str) -> float:
    """Return the seconds of an age such as `30d`, which may be zero and has no upper limit."""
    if not re.fullmatch(f"(?:{_PART})+", text.strip()):
        raise ValueError(f'{text!r} is no age; write one like "30d", "12h" or "0s"')
    return _seconds(text)


def _seconds(text: str) -> float:
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, text))


def format_duration(seconds: float) -> str:
    """Write seconds as users write a duration."""
    if seconds < 60:
        return f"{round(seconds, 1 if seconds >= 1 else 3):g}s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return "".join(f"{n}{unit}" for n, unit in ((hours, "h"), (minutes, "m"), (rest, "s")) if n)
