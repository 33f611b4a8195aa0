"""The scripted model for other agents' clients, which also send requests of their own."""

import json
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from gungnir_loop.testing import wire
from gungnir_loop.testing.script import Reply, say

_ENDPOINTS = ("/messages", "/responses", ":streamGenerateContent")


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
        if not self.path.partition("?")[0].endswith(_ENDPOINTS):
            self.send_error(404)
            return
        reply = say("A title")
        if json.loads(raw).get("tools"):
            model.requests.append(raw.decode())
            reply = model.replies.popleft() if model.replies else say("The script has run out.")
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        call_ids = [f"call_{len(model.requests)}_{n}" for n in range(len(reply.calls))]
        events = wire.encoder_for(self.path)(reply, call_ids)
        self.wfile.write(events.content + events.ending)

    def log_message(self, format: str, *args: Any) -> None:
        pass
