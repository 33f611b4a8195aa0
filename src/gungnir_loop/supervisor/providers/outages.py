"""Which failures waiting can cure, and how long to wait. Pure."""

import re
from email.utils import mktime_tz, parsedate_tz

from gungnir_loop.driver.facts import ReplyFacts

_FIRST_PAUSE = 0.5
_LONGEST_PAUSE = 30.0
_PASSING_STATUSES = {408, 409, 425, 429, *range(500, 600)} - {501, 505}
_PASSING_CODES = {"RATE_LIMIT", "SERVER", "TIMEOUT", "TRANSPORT", "STREAM_CLOSED"}
# The OpenAI-compatible adapter's code for all that it cannot place, and its words for a stop
# reason such as `content_filter`.
_UNPLACED, _ODD_STOP = "PI_AI_ERROR", "Provider finish_reason:"
OVERFLOW = "CONTEXT_WINDOW_EXCEEDED"
# What llama.cpp, LM Studio and Anthropic say of a long prompt, and the host does not know.
_OVERFLOW_WORDS = re.compile(
    r"context size (has been |was |is )?exceeded|exceeds? the available context size"
    r"|greater than the context length|tokens when context (the )?overflows|prompt is too long",
    re.IGNORECASE,
)
# Gemini, OpenAI, Azure and Groq may name the wait in the message alone.
_UNIT_SECONDS = {"ms": 0.001, "millisecond": 0.001, "s": 1, "second": 1}
_UNIT_SECONDS |= {"m": 60, "minute": 60, "h": 3600, "hour": 3600}
_AMOUNT = rf"([0-9]{{1,9}}(?:\.[0-9]+)?) ?({'|'.join(_UNIT_SECONDS)})s?(?![a-z])"
_ASKED_IN_WORDS = re.compile(rf"(?:retry|try again) (?:in|after) ((?:{_AMOUNT} ?)+)")


def is_context_overflow(reply: ReplyFacts) -> bool:
    """Tell whether the prompt is too long for the model."""
    return reply.code == OVERFLOW or _OVERFLOW_WORDS.search(reply.failure or "") is not None


def is_outage(reply: ReplyFacts) -> bool:
    """Tell whether the provider failed in a way that waiting may cure."""
    if reply.failure is None or reply.flaw or reply.unreached:
        return False
    is_spent = reply.code == "QUOTA" and not reply.retry_after and not _pause_in_words(reply)
    if is_spent or is_context_overflow(reply):
        return False
    # The status is truer than a code that was read from the message.
    if reply.status is not None and reply.status >= 400:
        return reply.status in _PASSING_STATUSES
    if reply.code == _UNPLACED:  # This is an error in mid-stream.
        return reply.status == 200 and not reply.failure.startswith(_ODD_STOP)
    return reply.code in _PASSING_CODES


def is_permanent(reply: ReplyFacts) -> bool:
    """Tell whether a failure is permanent, so that even the host's own retries are skipped."""
    is_refused = any(code in (reply.unreached or "") for code in ("ECONNREFUSED", "ENOTFOUND"))
    return is_refused or reply.status in (401, 402, 403, 404)


def retry_after_seconds(reply: ReplyFacts, now: float) -> float | None:
    """Return the wait that `Retry-After`, or else the message, asks for. `now` is Unix time."""
    if not (header := (reply.retry_after or "").strip()):
        return _pause_in_words(reply)
    if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", header):
        return float(header) or None
    date = parsedate_tz(header)
    if date is None or not 1970 <= date[0] <= 9999:
        return None
    return max(mktime_tz(date) - now, 0) or None


def _pause_in_words(reply: ReplyFacts) -> float | None:
    asked = _ASKED_IN_WORDS.search((reply.failure or "").lower())
    amounts = re.findall(_AMOUNT, asked[1] if asked else "")
    return sum(float(number) * _UNIT_SECONDS[unit] for number, unit in amounts) or None


def back_off(failures: int) -> float:
    return min(_FIRST_PAUSE * 2.0 ** min(failures - 1, 16), _LONGEST_PAUSE)
