"""Which failures are waited out, without the host and then in it, on both wires."""

import email.utils

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.proving import put
from support.sessions import endings

from gungnir_loop.driver import facts
from gungnir_loop.ledger import events
from gungnir_loop.supervisor.providers.outages import (
    back_off,
    is_outage,
    is_permanent,
    retry_after_seconds,
)
from gungnir_loop.testing import Reply, bash, call, say

DONE = say("Done.")
QUOTA = "You exceeded your current quota, please check your plan. Please retry in 0.21s."
FULL = "Context size has been exceeded."
FIXED = '[[check]]\nfile = "fixed"\n'


def failed(code, status=None, message="failed", **fields):
    return facts.ReplyFacts(message, False, False, "", 0, 0, {}, code=code, status=status, **fields)


def too_many(retry_after):
    return Reply(status=429, text="slow down", headers={"Retry-After": retry_after})


PASSING = {
    "a rate limit": failed("RATE_LIMIT", 429),
    "a quota by the minute": failed("QUOTA", 429, retry_after="20"),
    "a quota whose message names the wait": failed("QUOTA", 429, QUOTA),
    "an overloaded server": failed("SERVER", 529),
    "a gateway that quotes a 401": failed("AUTH", 502),
    "a request timeout": failed("HTTP_408", 408),
    "a dropped connection": failed("TRANSPORT", 200),
    "a server that has gone away": failed("TRANSPORT"),
    "a stream that just ends": failed("STREAM_CLOSED", 200),
    "an error in mid-stream": failed("PI_AI_ERROR", 200, "Overloaded"),
}
LASTING = {
    "a bad key": failed("AUTH", 401),
    "no credit": failed("QUOTA", 402),
    "no credit, as OpenAI says it": failed("QUOTA", 429),
    "an unknown model with 500 in its name": failed("SERVER", 404),
    "a bad request": failed("INVALID_REQUEST", 400),
    "a bad request, told in mid-stream": failed("INVALID_REQUEST", 200),
    "a prompt that is too long": failed("CONTEXT_WINDOW_EXCEEDED", 500),
    "the same, as llama.cpp says it": failed("SERVER", 500, FULL),
    "no such feature": failed("SERVER", 501),
    "a content filter": failed("PI_AI_ERROR", 200, "Provider finish_reason: content_filter"),
    "the first connection": failed("TRANSPORT", unreached="connect ECONNREFUSED"),
    "no adapter": failed("NO_ADAPTER"),
    "no details": failed(None),
}


@pytest.mark.parametrize("name", PASSING | LASTING)
def test_only_what_waiting_can_cure_is_an_outage(name):
    assert is_outage((PASSING | LASTING)[name]) == (name in PASSING)


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("20", 20),
        (" 1.5", 1.5),
        (email.utils.formatdate(1_000_020, usegmt=True), 20),
        (email.utils.formatdate(5, usegmt=True), None),
        *((odd, None) for odd in ("0", "-3", "soon", "nan", "1e9", "1 Jan 99999 00:00:00", None)),
    ],
)
def test_retry_after_is_seconds_or_a_date(header, seconds):
    assert retry_after_seconds(failed("RATE_LIMIT", retry_after=header), now=1_000_000) == seconds


@pytest.mark.parametrize(
    ("message", "seconds"),
    [
        (QUOTA, 0.21),
        ("Please try again in 250ms. Visit", 0.25),
        ("Please try again in 1m30.5s.", 90.5),
        ("Please retry after 6 seconds.", 6),
        ("Try again in 2 months", None),
        ("Try again later; the limit is 5 s", None),
    ],
)
def test_with_no_header_the_message_may_name_the_wait(message, seconds):
    assert retry_after_seconds(failed("QUOTA", 429, message), now=0) == seconds


def test_a_quota_that_names_its_wait_is_waited_out(wired):
    assert wired.run("", Reply(status=429, text=QUOTA), DONE).outcome == "completed"
    assert wired.recorded(events.Waited)[-1]["subject"] == "the provider, for 0.21s"


@pytest.mark.parametrize("status", [400, 500])
def test_a_full_context_is_compacted(wired, status):
    model = wired.console.host.model
    model.aside = say(f"Summary of {wired.task}")
    end = wired.run(
        "", *[bash(f"seq {n} 1500") for n in range(3)], Reply(status=status, text=FULL), DONE
    )
    assert (end.outcome, wired.state.answer) == ("completed", "Done.")
    assert [each for each in wired.log.events if each["type"].startswith("compaction/")]


def test_a_first_connection_that_is_lost_rather_than_refused_gets_the_hosts_own_retries():
    assert is_permanent(LASTING["the first connection"])
    assert not is_permanent(failed("TRANSPORT", unreached="getaddrinfo EAI_AGAIN example.invalid"))


@given(st.integers(1, 10_000))
def test_the_back_off_grows_to_half_a_minute(failures):
    assert 0.5 <= back_off(failures) <= back_off(failures + 1) <= 30


def test_a_run_outlasts_each_kind_of_outage(wired):
    faults = [Reply(text="Hal", fault=fault) for fault in ("error", "cut", "no-stop")]
    steps = [Reply(status=503), bash("touch fixed"), *faults, too_many("0.05"), DONE]
    assert wired.run(FIXED, *steps).outcome == "proven"
    assert (wired.state.usage.steps, wired.state.answer, wired.notices) == (7, "Done.", [])
    assert wired.recorded(events.Waited)[-1]["subject"] == "the provider, for 0.05s"
    assert len(wired.log.data("assistant/message")) == 2


def test_a_long_retry_after_is_honoured_and_a_cancel_ends_the_wait(wired):
    wired.start("", too_many("200"), DONE)
    wired.wait_until_waiting()
    assert wired.recorded(events.Waited)[0]["subject"] == "the provider, for 3m20s"
    wired.ask("cancel")
    assert (wired.finish().outcome, wired.state.usage.steps) == ("cancelled", 1)


def test_a_wait_counts_toward_time_and_not_toward_quiet(case):
    end = case.run('[limits]\ntime = "3s"\nquiet = "2s"', too_many("200"))
    assert (end.reason, endings(case.log)) == ("the time limit of 3s is reached", ["blocked"])


def test_an_outage_ends_at_its_limit_with_its_cause(case):
    end = case.run('[limits]\noutage = "100ms"', *[Reply(status=503, text="busy")] * 400)
    assert end.reason == "SERVER: busy (still failing at the outage limit of 0.1s)"
    assert (end.outcome, end.cause) == ("error", "provider")


def test_each_outage_has_the_whole_limit(case):
    steps = [too_many("0.01"), bash("sleep 2.1"), too_many("0.01"), DONE]
    assert case.run('[limits]\noutage = "2s"', *steps).outcome == "completed"


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (too_many("3600"), "a wait of 1h, past the outage limit of 5m"),
        (Reply(status=401, text="Invalid key"), "Invalid key"),
        (Reply(status=402, text="Insufficient Balance"), "Insufficient Balance"),
        (Reply(status=429, text="You exceeded your current quota"), "current quota"),
        (Reply(status=404, text="no such model"), "no such model"),
    ],
)
def test_what_waiting_cannot_cure_ends_at_once(wired, reply, words):
    end = wired.run("", reply, DONE)
    assert (end.outcome, end.cause, wired.state.usage.steps) == ("error", "provider", 1)
    assert words in end.reason


def test_a_subagent_outlasts_an_outage_too(case):
    child = case.child(too_many("0.01"), bash("touch fixed"), say("Child done."))
    steps = [call("subagent", description="Fix", prompt=child), DONE, DONE]
    end = case.run(FIXED, *steps)
    assert end.outcome == "proven"


def test_a_format_review_that_was_never_answered_is_asked_for_again(case):
    put(case.folder, {"schema.json": '{"type": "number"}'})
    contract = '[[check]]\nanswer = "schema.json"'
    assert case.run(contract, say("three"), too_many("0.01"), say("3")).outcome == "proven"


def test_with_no_contract_nothing_is_waited_out(case):
    case.start(None, too_many("200"), DONE)
    case.ask("idle")
    assert endings(case.log) == ["error"]
