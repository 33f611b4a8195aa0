"""Replies that are neither work nor an answer, and what the model is told of them. Pure."""

import re

from gungnir_loop.driver.facts import ReplyFacts
from gungnir_loop.judge.feedback import SENDER

FURTHER_TRIES = 2
# Characters of exact repetition at which a stream is cut. A table or a code block is no prose.
REPETITION = {"longestUnit": 2000, "ofProse": 16_000, "ofAnything": 128_000}

CUT = (
    f"{SENDER} Your reply was cut off at the output limit, and no call in it was run. Go on in "
    "smaller pieces: think less at a time, and write a long file in several calls. If it was your "
    "final answer, give the whole answer again, shorter."
)
MARKUP = (
    f"{SENDER} Your reply held a tool call written out as text, so nothing was run. Make the call "
    "through the tool interface, or give your final answer."
)
BROKEN_CALL = (
    f"{SENDER} Your last reply was dropped, since a tool call in it was malformed. Nothing was "
    "run. Make the call again, with its arguments as one valid JSON object."
)
REPEATED = (
    f"{SENDER} Your last reply was dropped, since it repeated the same words without end. Take "
    "the next concrete step, or give your final answer."
)
_BY_FLAW = {"broken-call": BROKEN_CALL, "repetition": REPEATED}

_QUOTED = re.compile(
    r"^ *(?P<fence>`{3,}|~{3,}).*?(?:^ *(?P=fence)|\Z)|^(?: {4}|\t|>)[^\n]*|`+[^`\n]+`+",
    re.MULTILINE | re.DOTALL,
)
# Each needs the start of a call after its tag, so that a sentence may name the tag.
_MARKUP = re.compile(
    r"""<[\uff5c|]{1,2}\ ?DSML\ ?[\uff5c|]{1,2}\ ?(?:\w*calls>\s*<|invoke\ name=)  # DeepSeek
    | <\uff5ctool\u2581call\u2581begin\uff5c>\w                  # DeepSeek V3 and R1
    | <(?:\w+:)?tool_call>\s*(?:\{|<\w|[\w.-]+\s*<arg_key>)     # Qwen, Hermes, GLM, MiniMax
    | <function=[\w.-]+>\s*[{<]                                # Qwen Coder, Llama
    | <invoke\ name="[\w.-]+">\s*<
    | \[TOOL_CALLS\]\s*(?:\[\s*\{|[\w.-]+(?:\[ARGS\])?\{)       # Mistral
    | <\|python_tag\|>\s*\{                                    # Llama
    | <\|tool_call_begin\|>\s*functions\.                      # Kimi
    | <\|channel\|>\w+\ to=functions\.                         # gpt-oss
    """,
    re.VERBOSE,
)


def is_malformed(reply: ReplyFacts) -> bool:
    """Tell whether the request failed for what the reply held, so a retry needs no wait."""
    return reply.flaw is not None or reply.code == "MALFORMED_RESPONSE"


def is_raw_markup(text: str) -> bool:
    return _MARKUP.search(text) is not None and _MARKUP.search(_QUOTED.sub("", text)) is not None


def notice_for(reply: ReplyFacts) -> str | None:
    """Return what the model is told of a bad reply, or None if there is nothing to tell."""
    if reply.failure is not None:
        return _BY_FLAW.get(reply.flaw or "")
    if reply.cut_off:
        return CUT
    return MARKUP if is_raw_markup(reply.text) else None
