"""Pure rules for what is logged before a request is sent: prompt, input, header and route."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from gungnir_loop.driver.facts import ConfigBasis, Json, Opening, RequestFacts
from gungnir_loop.driver.host import Do
from gungnir_loop.text import one_line

LogEntry: TypeAlias = tuple[Do, dict[str, Any]]


def first_config(opening: Opening | ConfigBasis) -> Json:
    """Return the config that a turn's first request proposes.

    Until an agent has logged a header of its own, that is its options, with the reasoning effort of
    a resumed log if the model is still the same.
    """
    if opening.anchored and opening.envelope is not None:
        return next_config(opening.envelope)
    config = {"provider": "", "model": ""} | dict(opening.options)
    earlier = next_config(opening.envelope) if opening.envelope else {}
    same_route = all(earlier.get(key) == config[key] for key in ("provider", "model"))
    if same_route and "reasoningEffort" in earlier:
        config.setdefault("reasoningEffort", earlier["reasoningEffort"])
    return config


def next_config(envelope: Json) -> Json:
    """Return the last config without its adapter's defaults, which no other model inherits."""
    defaults = envelope.get("adapterDefaults", {})
    return {key: value for key, value in envelope["config"].items() if not defaults.get(key)}


def plan_log_entries(
    facts: RequestFacts, first_try: bool, notices: Sequence[str]
) -> Iterator[LogEntry]:
    """Yield, in order, the operations that bring the log up to date for this try."""
    new_series = facts.history_rewritten or (first_try and facts.series_asked)
    tools_changed = facts.has_header and facts.tool_change is not None
    cache_is_lost = new_series or (tools_changed and not facts.updates_tools)
    edits = _prompt_edits(facts, cache_is_lost)
    yield from ((Do.LOG_PROMPT, edit) for edit in edits)
    yield from _input_entries(facts.input_is_context if first_try else (), facts.context_is_new)
    yield from ((Do.LOG_NOTICE, notice(text)) for text in notices)
    yield from _header_entries(facts, new_series or any("replacing" in edit for edit in edits))
    if facts.route != facts.logged_route:
        yield Do.LOG_ROUTE, {"route": facts.route}


def notice(text: str) -> dict[str, Any]:
    """Build the arguments of an operation that logs a message of ours."""
    return {"text": text, "summary": one_line(text)}


def _prompt_edits(facts: RequestFacts, cache_is_lost: bool) -> list[dict[str, Any]]:
    """Plan how the system prompt is made current: by appending it, or by replacing the first."""
    if not facts.prompts:
        return [{}]
    (head, _, head_is_current), *later = facts.prompts
    in_history = facts.route.get("systemPromptUpdate") == "in-history"
    if in_history and not cache_is_lost and not facts.prompt_is_empty:
        # Appending keeps the provider's cache of all that came before.
        spoken = [is_current for _, is_blank, is_current in facts.prompts if not is_blank]
        return [] if spoken and spoken[-1] else [{}]
    blanked = [{"replacing": seq, "blank": True} for seq, is_blank, _ in later if not is_blank]
    return blanked if head_is_current else [*blanked, {"replacing": head}]


def _input_entries(is_context: Sequence[bool], context_is_new: bool) -> Iterator[LogEntry]:
    """Log the input, with a fresh context snapshot in place of the one offered at pre-step."""
    for index, offered in enumerate(is_context):
        if not offered:
            yield Do.LOG_INPUT, {"index": index}
        elif context_is_new:
            context_is_new = False
            yield Do.LOG_CONTEXT, {}
    if context_is_new:
        yield Do.LOG_CONTEXT, {}


def _header_entries(facts: RequestFacts, new_series: bool) -> Iterator[LogEntry]:
    """Log a request header if anything in it is new, and then the tools that came or went."""
    if not facts.anchored:
        reason = "resume" if facts.has_header else "initial"
    elif not facts.same_config or facts.tool_change is not None:
        reason = "change"
    elif new_series:
        reason, new_series = "series", False  # this reason says it already
    else:
        return
    yield Do.LOG_HEADER, {"reason": reason, "starts_series": new_series}
    if facts.has_header and facts.tool_change is not None:
        before, now = facts.tool_change
        added = [name for name in now if name not in before]
        removed = [name for name in before if name not in now]
        if added or removed:
            yield Do.LOG_TOOL_CHANGE, {"added": added, "removed": removed}
