"""The pure rules for what is logged before a request. Scenarios hold them to the oracle."""

import pytest

from gungnir_loop.driver.facts import ConfigBasis, RequestFacts
from gungnir_loop.driver.host import Do
from gungnir_loop.driver.prompt import first_config, next_config, plan_log_entries

IN_HISTORY = {"systemPromptUpdate": "in-history"}
MODEL = {"provider": "p", "model": "m"}
LOGGED = {
    "config": MODEL | {"reasoningEffort": "high", "maxTokens": 9},
    "adapterDefaults": {"maxTokens": True},
}
# A system message is its seq, whether it is blank, and whether it is the current prompt.
CURRENT, OUTDATED = (1, False, True), (1, False, False)
APPEND = (Do.LOG_PROMPT, {})
CONTEXT = (Do.LOG_CONTEXT, {})
NOTHING_NEW = RequestFacts(
    input_is_context=[],
    context_is_new=False,
    series_asked=False,
    history_rewritten=False,
    prompt_is_empty=False,
    prompts=[CURRENT],
    anchored=True,
    has_header=True,
    same_config=True,
    tool_change=None,
    updates_tools=False,
    envelope=LOGGED,
    route=IN_HISTORY,
    logged_route=IN_HISTORY,
)


def plan(first_try=True, notices=(), **changes):
    return list(plan_log_entries(NOTHING_NEW._replace(**changes), first_try, notices))


def header(reason, starts_series=False):
    return Do.LOG_HEADER, {"reason": reason, "starts_series": starts_series}


def replace(seq, **more):
    return Do.LOG_PROMPT, {"replacing": seq, **more}


def log_input(index):
    return Do.LOG_INPUT, {"index": index}


def test_a_step_with_nothing_new_logs_nothing():
    assert plan() == []


def test_a_first_request_logs_prompt_input_notices_header_and_route_in_that_order():
    new = {"prompts": [], "anchored": False, "has_header": False, "logged_route": None}
    assert plan(notices=["a\nb"], input_is_context=[False], tool_change=([], ["bash"]), **new) == [
        APPEND,
        log_input(0),
        (Do.LOG_NOTICE, {"text": "a\nb", "summary": "a b"}),
        header("initial"),
        (Do.LOG_ROUTE, {"route": IN_HISTORY}),
    ]


@pytest.mark.parametrize(
    ("prompts", "expected"),
    [
        ([OUTDATED], [APPEND]),
        ([CURRENT, (5, False, False)], [APPEND]),
        ([OUTDATED, (5, False, True)], []),
        ([CURRENT, (5, True, False)], []),
        ([(1, True, False)], [APPEND]),
    ],
)
def test_a_prompt_is_appended_unless_the_last_one_with_text_is_current(prompts, expected):
    assert plan(prompts=prompts) == expected


@pytest.mark.parametrize(
    "cause",
    [
        {"route": {}, "logged_route": {}},
        {"prompt_is_empty": True},
        {"history_rewritten": True},
        {"series_asked": True},
    ],
)
def test_where_appending_saves_no_cache_the_first_prompt_is_replaced_and_the_rest_blanked(cause):
    prompts = [OUTDATED, (5, True, False), (8, False, True)]
    assert plan(prompts=prompts, **cause) == [replace(8, blank=True), replace(1), header("series")]


def test_a_current_first_prompt_is_not_replaced():
    prompts = [CURRENT, (5, False, False)]
    assert plan(prompts=prompts, series_asked=True) == [replace(5, blank=True), header("series")]


@pytest.mark.parametrize(
    ("updates_tools", "edit", "starts_series"), [(True, APPEND, False), (False, replace(1), True)]
)
def test_new_tools_cost_the_cache_unless_updated(updates_tools, edit, starts_series):
    change = (["a", "b"], ["b", "c"])
    assert plan(prompts=[OUTDATED], tool_change=change, updates_tools=updates_tools) == [
        edit,
        header("change", starts_series),
        (Do.LOG_TOOL_CHANGE, {"added": ["c"], "removed": ["a"]}),
    ]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"anchored": False}, header("resume")),
        ({"anchored": False, "history_rewritten": True}, header("resume", True)),
        ({"same_config": False}, header("change")),
        ({"same_config": False, "series_asked": True}, header("change", True)),
        ({"tool_change": (["a"], ["a"])}, header("change")),
    ],
)
def test_a_header_gives_its_reason(changes, expected):
    assert plan(**changes) == [expected]


@pytest.mark.parametrize(
    ("is_context", "is_new", "expected"),
    [
        ([False, True, False], True, [log_input(0), CONTEXT, log_input(2)]),
        ([False, True], False, [log_input(0)]),
        ([False], True, [log_input(0), CONTEXT]),
        ([True, True], True, [CONTEXT]),
    ],
)
def test_a_new_context_is_logged_once_in_place_of_the_offered_one(is_context, is_new, expected):
    assert plan(input_is_context=is_context, context_is_new=is_new) == expected


def test_a_retry_repeats_neither_input_nor_series_but_follows_a_compaction():
    assert plan(first_try=False, input_is_context=[False], series_asked=True) == []
    compacted = plan(first_try=False, history_rewritten=True, context_is_new=True)
    assert compacted == [CONTEXT, header("series")]


def test_the_next_config_drops_only_what_the_adapter_filled_in():
    assert next_config(LOGGED) == MODEL | {"reasoningEffort": "high"}
    assert next_config({"config": LOGGED["config"]}) == LOGGED["config"]


@pytest.mark.parametrize(
    ("options", "envelope", "anchored", "expected"),
    [
        ({}, None, False, {"provider": "", "model": ""}),
        (MODEL, LOGGED, False, MODEL | {"reasoningEffort": "high"}),
        (MODEL | {"reasoningEffort": "low"}, LOGGED, False, MODEL | {"reasoningEffort": "low"}),
        (MODEL | {"model": "other"}, LOGGED, False, MODEL | {"model": "other"}),
        (MODEL | {"model": "other"}, LOGGED, True, MODEL | {"reasoningEffort": "high"}),
    ],
)
def test_options_count_until_the_agent_has_logged_a_header(options, envelope, anchored, expected):
    assert first_config(ConfigBasis(options, envelope, anchored)) == expected
