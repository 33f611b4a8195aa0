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
# A command that at most prints its own words: it expands nothing, and is not piped or redirected.
_NO_OP = re.compile(
    r"""(?:^|;|&&)[ \t]*(?:echo|printf|true|:)
    (?:[ \t](?:'[^']*'|"[^"$`]*"|[^'"$`;&|<>()*?\[~\n])*+)?
    (?=;|&&|$)""",
    re.MULTILINE | re.VERBOSE,
)
_COMMENT = re.compile(r"""(?:^|[ \t])#[^'"\n]*$""", re.MULTILINE)


def fingerprint(call: FinishedCall, poll: Sequence[str]) -> str | None:
    """Return a digest that repeats of a call share, or None if the call may repeat freely."""
    if call.beside_job or matches_command(call.arguments.get("command", call.name), poll):
        return None
    arguments = {key: text for key, text in call.arguments.items() if key not in _PROSE_ARGUMENTS}
    result = call.result
    if call.name == "bash" and "command" in arguments:
        arguments["command"], result = _without_no_ops(arguments["command"], result)
    return sha256(
        json.dumps([call.name, arguments, _steady_part(result)], sort_keys=True).encode()
    ).hexdigest()[:16]


def _without_no_ops(command: str, result: str) -> tuple[str, str]:
    """Drop a command's comments and no-ops, and the lines of its result that only echo them.

    A counter in those parts would otherwise make each repeat look like a new call.
    """
    command = _COMMENT.sub("", command)
    rest = _NO_OP.sub("", command).strip("; \n")
    if not rest:
        return "", ""
    echoed = {
        re.sub("['\"]", "", no_op.lstrip(";& \t").partition(" ")[2]).strip()
        for no_op in _NO_OP.findall(command)
    }
    return rest, "\n".join(line for line in result.split("\n") if line not in echoed)


def _steady_part(result: str) -> str:
    text = without_noise(result)
    cut = _CUT_BY_HOST.search(text, max(len(text) - _COMPARED_TAIL, 0))
    return text[: cut.start()][-_COMPARED_TAIL:] if cut else text


def matches_command(command: str, patterns: Sequence[str]) -> bool:
    command = command.strip()
    return any(command == pattern or fnmatchcase(command, pattern) for pattern in patterns)
