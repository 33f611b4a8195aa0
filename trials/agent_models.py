"""The scripted model in the two wire formats that only other agents' clients speak."""

import json
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from gungnir_loop.testing import wire
from gungnir_loop.testing.script import Reply, say


class AgentModel(ThreadingHTTPServer):
    """A request that offers no tools, as for a title, uses up no reply."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies: deque[Reply] = deque()
        self.requests: list[str] = []

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: AgentModel

    def do_POST(self) -> None:
        model, raw = self.server, self.rfile.read(int(self.headers["content-length"]))
        path = self.path.partition("?")[0]
        encode = next((each for end, each in _FORMATS.items() if path.endswith(end)), None)
        if encode is None:
            self.send_error(404)
            return
        reply = say("A title")
        if json.loads(raw).get("tools"):
            model.requests.append(raw.decode())
            reply = model.replies.popleft() if model.replies else say("The script has run out.")
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write(encode(reply, f"call_{id(reply)}_{len(model.requests)}"))

    def log_message(self, format: str, *args: Any) -> None:
        pass


def _messages(reply: Reply, call_id: str) -> bytes:
    events = wire.anthropic(reply, [call_id] * len(reply.calls))
    return events.content + events.ending


def _responses(reply: Reply, call_id: str) -> bytes:
    text = [{"type": "output_text", "text": reply.text}]
    item: dict[str, Any] = {"type": "message", "role": "assistant", "content": text}
    for call in reply.calls:
        item = {"type": "function_call", "call_id": call_id, "name": call.name}
        item["arguments"] = json.dumps(call.arguments)
    return _events(
        {"type": "response.created", "response": {"id": call_id}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": call_id}},
    )


def _generated_content(reply: Reply, _call_id: str) -> bytes:
    calls: list[Any] = [
        {"functionCall": {"name": c.name, "args": c.arguments}} for c in reply.calls
    ]
    content = {"role": "model", "parts": calls or [{"text": reply.text}]}
    return _events({"candidates": [{"content": content, "finishReason": "STOP"}]})


def _events(*events: dict[str, Any]) -> bytes:
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()


_FORMATS = {
    "/messages": _messages,
    "/responses": _responses,
    ":streamGenerateContent": _generated_content,
}
