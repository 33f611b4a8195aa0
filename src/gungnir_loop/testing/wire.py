"""A scripted reply as server-sent events, in the two formats that the host speaks."""

import json
from collections.abc import Sequence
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


def anthropic(reply: Reply, call_ids: Sequence[str]) -> ServerEvents:
    def event(kind: str, **fields: Any) -> bytes:
        return f"event: {kind}\n".encode() + _data({"type": kind, **fields})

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

    usage = {"input_tokens": reply.input_tokens, "output_tokens": 0}
    content = event("message_start", message={"role": "assistant", "usage": usage})
    more = b""
    for index, (block, delta) in enumerate(blocks):
        content += event("content_block_start", index=index, content_block=block)
        content += (more := event("content_block_delta", index=index, delta=delta))
        if reply.fault != "endless" or index < len(blocks) - 1:
            content += event("content_block_stop", index=index)
    stop = event(
        "message_delta",
        delta={"stop_reason": _stop_reason(reply)},
        usage={"output_tokens": reply.output_tokens},
    )
    return ServerEvents(
        content, stop + event("message_stop"), event("error", error=_OVERLOADED), more
    )


def openai(reply: Reply, call_ids: Sequence[str]) -> ServerEvents:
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
    usage = {"prompt_tokens": reply.input_tokens, "completion_tokens": reply.output_tokens}
    ending = chunk({}, _OPENAI_STOPS.get(stop, stop), usage=usage if any(usage.values()) else None)
    return ServerEvents(content, ending + b"data: [DONE]\n\n", _data({"error": _OVERLOADED}), more)


def _written(call: Call) -> str:
    return json.dumps(call.arguments) if call.written is None else call.written


def _id(call: Call, call_id: str) -> dict[str, str]:
    return {"id": call_id} if call.has_id else {}


def _stop_reason(reply: Reply) -> str:
    return reply.stop or ("tool_use" if reply.calls else "end_turn")


def _data(payload: dict[str, Any]) -> bytes:
    return f"data: {json.dumps(payload)}\n\n".encode()
