"""Telling a cycle of calls that gets nowhere from work that merely looks alike. Pure."""

import json
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from hashlib import sha256

from gungnir_loop.driver.facts import FinishedCall
from gungnir_loop.suites.output.noise import without_noise

_PROSE_ARGUMENTS = ("description", "justification")
# The host cuts long output at a byte count, so where it cuts moves with every timing in it.
_CUT_BY_HOST = re.compile(r"\[output truncated; |\(Omitted \d+ bytes\. ")
_COMPARED_TAIL = 800


def fingerprint(call: FinishedCall, poll: Sequence[str]) -> str | None:
    if call.beside_job or matches_command(call.arguments.get("command", call.name), poll):
        return None
    arguments = {key: text for key, text in call.arguments.items() if key not in _PROSE_ARGUMENTS}
    return sha256(
        json.dumps([call.name, arguments, _steady_part(call.result)], sort_keys=True).encode()
    ).hexdigest()[:16]


def _steady_part(result: str) -> str:
    text = without_noise(result)
    cut = _CUT_BY_HOST.search(text, max(len(text) - _COMPARED_TAIL, 0))
    return text[: cut.start()][-_COMPARED_TAIL:] if cut else text


def matches_command(command: str, patterns: Sequence[str]) -> bool:
    command = command.strip()
    return any(command == pattern or fnmatchcase(command, pattern) for pattern in patterns)
