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


def is_outage(reply: ReplyFacts) -> bool:
    if reply.failure is None or reply.flaw or reply.unreached:
        return False
    if reply.code == "CONTEXT_WINDOW_EXCEEDED" or (reply.code == "QUOTA" and not reply.retry_after):
        return False
    if reply.status is not None and reply.status >= 400:  # truer than a code read from the message
        return reply.status in _PASSING_STATUSES
    if reply.code == _UNPLACED:  # an error in mid-stream
        return reply.status == 200 and not reply.failure.startswith(_ODD_STOP)
    return reply.code in _PASSING_CODES


def is_hopeless(reply: ReplyFacts) -> bool:
    """Not even the host's own retries are worth their time."""
    is_refused = any(code in (reply.unreached or "") for code in ("ECONNREFUSED", "ENOTFOUND"))
    return is_refused or reply.status in (401, 402, 403, 404)


def asked_pause(reply: ReplyFacts, now: float) -> float | None:
    """The seconds that `Retry-After` asks for, at the Unix time `now`."""
    header = (reply.retry_after or "").strip()
    if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", header):
        return float(header) or None
    date = parsedate_tz(header)
    if date is None or not 1970 <= date[0] <= 9999:
        return None
    return max(mktime_tz(date) - now, 0) or None


def back_off(failures: int) -> float:
    return min(_FIRST_PAUSE * 2.0 ** min(failures - 1, 16), _LONGEST_PAUSE)
