"""A scripted reply as server-sent events, in the formats of the main providers."""

import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from gungnir_loop.testing.script import Call, Reply

_OPENAI_STOPS = {"end_turn": "stop", "tool_use": "tool_calls", "max_tokens": "length"}
_OVERLOADED = {"type": "overloaded_error", "message": "Overloaded"}


class ServerEvents(NamedTuple):
    content: bytes
    ending: bytes
    error: bytes = b""
    more: bytes = b""
    """Continues the content of an endless reply."""


def encoder_for(path: str) -> Callable[[Reply, Sequence[str]], ServerEvents]:
    """Return the function that answers a request to this path in its format."""
    by_ending = {
        "/chat/completions": openai,
        "/responses": openai_responses,
        ":streamGenerateContent": gemini,
    }
    path = path.partition("?")[0]
    return next((each for ending, each in by_ending.items() if path.endswith(ending)), anthropic)


def anthropic(reply: Reply, call_ids: Sequence[str]) -> ServerEvents:
    """Encode the reply as Anthropic's Messages API does."""
    blocks: list[tuple[dict[str, Any], dict[str, Any]]] = []
    if reply.reasoning is not None:
        thinking = {"type": "thinking_delta", "thinking": reply.reasoning}
        blocks.append(({"type": "thinking", "thinking": ""}, thinking))
    if reply.text is not None:
        blocks.append(({"type": "text", "text": ""}, {"type": "text_delta", "text": reply.text}))
    for call_id, call in zip(call_ids, reply.calls, strict=True):
        arguments = {"type": "input_json_delta", "partial_json": _written(call)}
        use = {"type": "tool_use", **_id(call, call_id), "name": call.name, "input": {}}
        blocks.append((use, arguments))

    usage = {"input_tokens": reply.input_tokens - reply.cached_tokens, "output_tokens": 0}
    if reply.cached_tokens:
        usage["cache_read_input_tokens"] = reply.cached_tokens
    content = _event("message_start", message={"role": "assistant", "usage": usage})
    more = b""
    for index, (block, delta) in enumerate(blocks):
        content += _event("content_block_start", index=index, content_block=block)
        content += (more := _event("content_block_delta", index=index, delta=delta))
        if block["type"] == "thinking" and reply.signature:
            signature = {"type": "signature_delta", "signature": reply.signature}
            content += _event("content_block_delta", index=index, delta=signature)
        if reply.fault != "endless" or index < len(blocks) - 1:
            content += _event("content_block_stop", index=index)
    stop = _event(
        "message_delta",
        delta={"stop_reason": _stop_reason(reply)},
        usage={"output_tokens": reply.output_tokens},
    )
    return ServerEvents(
        content, stop + _event("message_stop"), _event("error", error=_OVERLOADED), more
    )


def openai(reply: Reply, call_ids: Sequence[str]) -> ServerEvents:
    """Encode the reply as OpenAI's chat completions do."""

    def chunk(delta: dict[str, Any], finish: str | None = None, **fields: Any) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        envelope = {"id": "scripted", "object": "chat.completion.chunk", "choices": [choice]}
        return _data(envelope | fields)

    content = more = chunk({"role": "assistant"})
    if reply.reasoning is not None:
        content += (more := chunk({"reasoning_content": reply.reasoning}))
    if reply.text is not None:
        content += (more := chunk({"content": reply.text}))
    for index, (call_id, call) in enumerate(zip(call_ids, reply.calls, strict=True)):
        function = {"name": call.name, "arguments": _written(call)}
        use = {"index": index, **_id(call, call_id), "type": "function", "function": function}
        content += chunk({"tool_calls": [use]})
    stop = _stop_reason(reply)
    usage: dict[str, Any]
    usage = {"prompt_tokens": reply.input_tokens, "completion_tokens": reply.output_tokens}
    if reply.cached_tokens:
        usage["prompt_tokens_details"] = {"cached_tokens": reply.cached_tokens}
    ending = chunk({}, _OPENAI_STOPS.get(stop, stop), usage=usage if any(usage.values()) else None)
    return ServerEvents(content, ending + b"data: [DONE]\n\n", _data({"error": _OVERLOADED}), more)


def openai_responses(reply: Reply, call_ids: Sequence[str]) -> ServerEvents:
    """Encode the reply as OpenAI's Responses API does, with each item whole."""
    items: list[dict[str, Any]] = []
    if reply.reasoning is not None:
        summary = [{"type": "summary_text", "text": reply.reasoning}]
        thought = {"summary": summary, "encrypted_content": reply.signature}
        items.append({"type": "reasoning", "id": f"rs_{reply.signature}", **thought})
    if reply.text is not None:
        text = [{"type": "output_text", "text": reply.text}]
        items.append({"type": "message", "id": "msg_1", "role": "assistant", "content": text})
    for call_id, call in zip(call_ids, reply.calls, strict=True):
        use = {"call_id": call_id, "name": call.name, "arguments": _written(call)}
        items.append({"type": "function_call", "id": f"fc_{call_id}", **use})
    content = _event("response.created", response={"id": "scripted"})
    for index, item in enumerate(items):
        for phase in ("added", "done"):
            content += _event(f"response.output_item.{phase}", output_index=index, item=item)
    usage = {
        "input_tokens": reply.input_tokens,
        "input_tokens_details": {"cached_tokens": reply.cached_tokens},
        "output_tokens": reply.output_tokens,
        "total_tokens": reply.input_tokens + reply.output_tokens,
    }
    response = {"id": "scripted", "status": "completed", "output": items, "usage": usage}
    if reply.stop == "max_tokens":
        response |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    ending = _event(f"response.{response['status']}", response=response)
    return ServerEvents(content, ending, _event("error", code="server_error", message="Overloaded"))


def gemini(reply: Reply, _call_ids: Sequence[str]) -> ServerEvents:
    """Encode the reply as Gemini's API does, which signs the first call of a reply."""

    def chunk(parts: list[dict[str, Any]], **fields: Any) -> dict[str, Any]:
        return {"candidates": [{"content": {"role": "model", "parts": parts}, **fields}]}

    parts: list[dict[str, Any]] = []
    if reply.reasoning is not None:
        parts.append({"text": reply.reasoning, "thought": True})
    if reply.text is not None:
        parts.append({"text": reply.text})
    for index, call in enumerate(reply.calls):
        signed = {"thoughtSignature": reply.signature} if reply.signature and index == 0 else {}
        parts.append({"functionCall": {"name": call.name, "args": call.arguments}, **signed})
    usage = {
        "promptTokenCount": reply.input_tokens,
        "cachedContentTokenCount": reply.cached_tokens,
        "candidatesTokenCount": reply.output_tokens,
    }
    last = chunk([], finishReason="MAX_TOKENS" if reply.stop == "max_tokens" else "STOP")
    error = {"code": 503, "status": "UNAVAILABLE", "message": "Overloaded"}
    return ServerEvents(
        _data(chunk(parts)), _data(last | {"usageMetadata": usage}), _data({"error": error})
    )


def _event(kind: str, **fields: Any) -> bytes:
    return f"event: {kind}\n".encode() + _data({"type": kind, **fields})


def _written(call: Call) -> str:
    return json.dumps(call.arguments) if call.written is None else call.written


def _id(call: Call, call_id: str) -> dict[str, str]:
    return {"id": call_id} if call.has_id else {}


def _stop_reason(reply: Reply) -> str:
    return reply.stop or ("tool_use" if reply.calls else "end_turn")


def _data(payload: dict[str, Any]) -> bytes:
    return f"data: {json.dumps(payload)}\n\n".encode()
