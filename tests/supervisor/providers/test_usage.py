"""Token limits on the wire, usage that is missing, and prompts that a server cuts."""

import attrs
import pytest

from gungnir_loop.driver import facts
from gungnir_loop.supervisor.providers.usage import prompt_seems_cut, token_count_of
from gungnir_loop.testing import Reply, bash, say


def counted(read, sent, provider="local"):
    usage = {"inputTokens": read // 2, "cacheReadTokens": read - read // 2, "outputTokens": 5}
    return facts.ReplyFacts(None, False, False, "", 0, 0, usage, provider, prompt_chars=4 * sent)


@pytest.mark.parametrize(
    ("reply", "before", "is_cut"),
    [
        (counted(4096, 5900), None, True),
        (counted(2050, 5900), None, True),  # Ollama frees half of the context
        (counted(9000, 30_000), None, True),
        (counted(31_000, 40_000), counted(31_900, 36_000), True),  # old messages are dropped
        (counted(4700, 5900), None, False),  # a thrifty tokenizer
        (counted(8192, 8300), None, False),  # round by chance
        (counted(31_000, 40_000), counted(28_000, 36_000), False),
        (counted(9000, 12_000), counted(28_000, 36_000), False),  # after compaction
        (counted(0, 5900), None, False),
        (counted(4096, 5900, "deepseek-official"), None, False),
    ],
)
def test_a_cut_prompt_is_told_from_the_reported_usage(reply, before, is_cut):
    assert prompt_seems_cut(reply, before) == is_cut


def test_only_what_the_server_left_out_is_estimated():
    silent = counted(0, 6000)._replace(usage={}, reply_chars=40)
    assert token_count_of(silent) == (6000, 10, True)
    assert token_count_of(counted(100, 6000)) == (100, 5, False)
    assert token_count_of(silent._replace(failure="busy", reply_chars=0)) == (0, 0, False)


def test_a_request_asks_for_no_more_than_is_left_and_a_new_limit_lifts_that(wired):
    asked = []

    def noting(reply):
        def step(request):
            asked.append(request.body.get("max_tokens") or request.body["max_completion_tokens"])
            return reply

        return step

    wired.run("[limits]\ntokens = 2000", noting(bash("true")), noting(say("Done.")))
    assert not wired.state.usage.estimated
    wired.run("[limits]\ntokens = 9_000_000", noting(say("Done.")))
    assert asked[:2] == [2000, 1890]
    assert 8192 <= asked[2] < 1_000_000


def test_with_no_usage_the_token_limit_still_holds(wired):
    steps = [attrs.evolve(bash(f"seq {n}"), input_tokens=0, output_tokens=0) for n in range(9)]
    end = wired.run("[limits]\ntokens = 7_000", *steps, Reply(status=400))
    assert "limit of 7,000 tokens" in end.reason
    assert (wired.state.usage.steps, wired.state.usage.estimated) == (2, True)
