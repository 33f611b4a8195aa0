"""Estimating tokens that a server does not report, and detecting a truncated prompt."""

from typing import NamedTuple

from gungnir_loop.driver.facts import ReplyFacts, tokens_of

_CHARS_PER_TOKEN = 4
_SMALLEST_CONTEXT = 2048
_DEEPSEEK = "deepseek-official"  # It refuses a prompt that is too long.

CUT_PROMPT = (
    "the server counts far fewer tokens than it was sent, so it seems to cut the prompt short. "
    "Give it a larger context (for Ollama, start it with OLLAMA_CONTEXT_LENGTH=32768), and state "
    "that size with --context. Or the model's chat template leaves the tools out"
)


class TokenCount(NamedTuple):
    input_tokens: int
    output_tokens: int
    estimated: bool


def token_count_of(reply: ReplyFacts) -> TokenCount:
    """Return a reply's token counts, estimated where they are missing.

    The adapters give 0 for a count that the server left out.
    """
    reported = tokens_of(reply.usage)
    if reply.failure is not None and not reply.reply_chars:
        return TokenCount(*reported, estimated=False)
    input_tokens = reported[0] or _tokens_in(reply.prompt_chars)
    output_tokens = reported[1] or _tokens_in(reply.reply_chars)
    return TokenCount(input_tokens, output_tokens, (input_tokens, output_tokens) != reported)


def prompt_seems_cut(reply: ReplyFacts, before: ReplyFacts | None) -> bool:
    """Tell whether the server seems to have truncated the prompt.

    `before` is the same agent's last whole reply.
    """
    read, sent = tokens_of(reply.usage)[0], _tokens_in(reply.prompt_chars)
    if reply.provider == _DEEPSEEK or read < _SMALLEST_CONTEXT / 2 or read > 0.9 * sent:
        return False
    # Tokenizers differ, so a shortfall alone must be gross. A server cuts to a round size.
    is_round = any(abs(read - (1024 << power)) <= 8 for power in range(9))
    stands_still = (
        before is not None
        and sent > _tokens_in(before.prompt_chars) + 1000
        and read <= tokens_of(before.usage)[0]
    )
    return is_round or stands_still or read < 0.4 * sent


def _tokens_in(chars: int) -> int:
    return -(-chars // _CHARS_PER_TOKEN)
