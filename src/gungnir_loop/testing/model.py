"""A model server on loopback that answers from a script."""

import contextlib
import json
import select
import threading
from collections import Counter, deque
from collections.abc import Callable, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from gungnir_loop.testing import wire
from gungnir_loop.testing.script import Reply, Request, Step

_PING_SECONDS = 0.05
_COMPACTING = b"acting as a compaction engine"
_EXHAUSTED = Reply(status=400, text="the scripted model has no reply left")


class ScriptedModel:
    """A model server with Anthropic's and Gemini's APIs at `url`, and OpenAI's at `url + "/v1"`.

    Requests with no tools (titles, compaction) get `aside` and use up no step. When the steps
    run out `otherwise` answers, by default with an error that the host does not retry.
    `pages` holds the JSON that a GET of each path returns.
    """

    def __init__(self, *steps: Step, keep_requests: bool = True) -> None:
        self.requests: list[Request] = []
        self.asides: list[Request] = []
        self.aside: Step = Reply(text="A scripted summary")
        self.otherwise: Step = _EXHAUSTED
        self._keep_requests = keep_requests
        self._steps = deque(steps)
        self._branches: dict[str, deque[Step]] = {}
        self._calls_made: Counter[str | None] = Counter()
        self._arrival = threading.Condition()
        self.pages: dict[str, Any] = {}
        self._server = _Server(self._answer, self.pages)
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.02,))
        self._thread.daemon = True

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self._server.server_port}"

    def script(self, *steps: Step, when: str | None = None) -> None:
        """Add steps. With `when`, they serve only conversations whose user messages hold that text.

        That tells a subagent from its parent. Of several that match, the last one added serves.
        """
        with self._arrival:
            queue = self._steps if when is None else self._branches.setdefault(when, deque())
            queue.extend(steps)

    def wait_for_requests(self, count: int, timeout: float = 60) -> None:
        with self._arrival:
            if not self._arrival.wait_for(lambda: len(self.requests) >= count, timeout):
                raise TimeoutError(f"{len(self.requests)} of {count} requests came")

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.closing.set()
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, request: Request) -> tuple[Reply, list[str]]:
        """Choose the scripted reply to a request, and return it with ids for its tool calls.

        The request is recorded if requests are kept. One that offers no tools or asks for a
        summary gets `aside` and uses up no step.
        """
        with self._arrival:
            is_aside = b'"tools":[{' not in request.raw or self._is_compaction(request)
            step = self.aside if is_aside else self._next_step(request)
            if self._keep_requests:
                (self.asides if is_aside else self.requests).append(request)
            self._arrival.notify_all()
        reply = step if isinstance(step, Reply) else step(request)
        with self._arrival:
            # Numbered by session, so that ids do not depend on how agents interleave.
            first = self._calls_made[request.session] + 1
            self._calls_made[request.session] += len(reply.calls)
        return reply, [f"call_{first + n}" for n in range(len(reply.calls))]

    @staticmethod
    def _is_compaction(request: Request) -> bool:
        """Tell whether a request asks for a summary of the history.

        The OpenAI-compatible adapter marks it with no header.
        """
        return "x-deepseek-harness-compact" in request.headers or _COMPACTING in request.raw

    def _next_step(self, request: Request) -> Step:
        """Take the next step from the script that fits this request, or return `otherwise`."""
        queue = self._steps
        if self._branches:
            said = "\n".join(_said_by_user(message) for message in request.messages)
            matching = [steps for when, steps in self._branches.items() if when in said]
            queue = matching[-1] if matching else queue
        return queue.popleft() if queue else self.otherwise


def _said_by_user(message: dict[str, Any]) -> str:
    content = message["content"] if message["role"] == "user" else ""
    return content if isinstance(content, str) else "\n".join(b.get("text", "") for b in content)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(
        self, answer: Callable[[Request], tuple[Reply, list[str]]], pages: Mapping[str, Any]
    ) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer
        self.pages = pages
        self.closing = threading.Event()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # A cancelled or killed host just leaves.
            super().handle()

    def do_GET(self) -> None:
        """Answer with the JSON that `pages` holds for this path, or with 404."""
        page = self.server.pages.get(self.path)
        self._begin(404 if page is None else 200, {"content-type": "application/json"})
        self._finish(json.dumps(page).encode())

    def do_POST(self) -> None:
        """Answer a request with the script's next reply, acting out its error or fault."""
        size = int(self.headers["content-length"])
        raw = self.rfile.read(size)
        if len(raw) < size:
            raise ConnectionAbortedError
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply, call_ids = self.server.answer(Request(self.path, headers, raw))
        if reply.status != 200:
            error = {"type": "api_error", "message": reply.text or "a scripted failure"}
            self._begin(reply.status, {"content-type": "application/json", **reply.headers})
            self._finish(json.dumps({"type": "error", "error": error}).encode())
            return
        stream = wire.encoder_for(self.path)(reply, call_ids)
        self._begin(200, {"content-type": "text/event-stream", **reply.headers})
        endings = {None: stream.ending, "no-stop": b"", "error": stream.error}
        if reply.fault in endings:
            self._finish(stream.content + endings[reply.fault])
            return
        self.wfile.write(_chunk(stream.content))
        self.close_connection = True
        while reply.fault != "cut" and not self.server.closing.is_set():
            if select.select([self.connection], [], [], _PING_SECONDS)[0]:
                return
            if reply.fault == "keep-alive":
                self.wfile.write(_chunk(b": keep-alive\n\n"))
            elif reply.fault == "endless":
                self.wfile.write(_chunk(stream.more * 100))

    def _begin(self, status: int, headers: Mapping[str, str]) -> None:
        """Send the status and the headers of a chunked response."""
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()

    def _finish(self, content: bytes) -> None:
        self.wfile.write(_chunk(content) + _chunk(b""))

    def log_message(self, format: str, *args: Any) -> None:
        pass


def _chunk(content: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(content), content)
