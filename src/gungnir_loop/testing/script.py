"""What a scripted model is asked and what it answers."""

import json
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Literal, TypeAlias

import attrs

Fault: TypeAlias = Literal["cut", "no-stop", "hang", "keep-alive", "error", "endless"]


@attrs.frozen
class Call:
    name: str
    arguments: Mapping[str, Any] = attrs.field(factory=dict)
    written: str | None = attrs.field(default=None, kw_only=True)
    """Sent in place of the arguments' JSON."""
    has_id: bool = attrs.field(default=True, kw_only=True)


@attrs.frozen(kw_only=True)
class Reply:
    """One response.

    `stop` overrides the stop reason, in Anthropic's words (`max_tokens`, `tool_use`). A `status`
    other than 200 sends an HTTP error with `text` as its message. A `fault` acts after the
    content: `cut` drops the connection, `no-stop` ends the stream cleanly with no stop marker,
    `hang` goes silent and `keep-alive` sends only pings, both until the client leaves.
    `error` sends an error event, and `endless` repeats the text, or else the reasoning, until the
    client leaves. With both token counts 0 no usage is sent.
    """

    text: str | None = None
    reasoning: str | None = None
    calls: tuple[Call, ...] = ()
    stop: str | None = None
    status: int = 200
    fault: Fault | None = None
    input_tokens: int = 100
    output_tokens: int = 10
    cached_tokens: int = 0
    """Those of the input tokens that were read from the provider's cache."""
    signature: str | None = None
    """The opaque form of the reasoning, which some providers want back in the next request."""
    headers: Mapping[str, str] = attrs.field(factory=dict, hash=False)

    def __add__(self, other: "Reply") -> "Reply":
        """Join two replies' calls into one batch."""
        return attrs.evolve(self, calls=self.calls + other.calls)


@attrs.frozen(slots=False)
class Request:
    """One request, parsed only when something looks inside."""

    path: str
    headers: Mapping[str, str]
    raw: bytes = attrs.field(repr=False)

    @cached_property
    def body(self) -> dict[str, Any]:
        body: dict[str, Any] = json.loads(self.raw)
        return body

    @property
    def session(self) -> str | None:
        """Only the DeepSeek adapter says which session is asking."""
        return self.headers.get("x-deepseek-harness-session-id")

    @property
    def messages(self) -> list[dict[str, Any]]:
        """The conversation, in Anthropic Messages or chat completions. For the rest see `body`."""
        return list(self.body["messages"])

    @property
    def text(self) -> str:
        """All the text of the conversation."""
        return _text_in(self.messages)

    @property
    def news(self) -> str:
        """Return the text that came after the model last spoke: input, tool results and notices."""
        messages = self.messages
        spoke = [n for n, message in enumerate(messages) if message["role"] == "assistant"]
        return _text_in(messages[spoke[-1] + 1 if spoke else 0 :])


# A callable runs on the server's thread when its request arrives, and may block to hold it.
Step: TypeAlias = Reply | Callable[[Request], Reply]


def say(text: str) -> Reply:
    """Return a reply that only says this text."""
    return Reply(text=text)


def call(name: str, /, **arguments: Any) -> Reply:
    """Return a reply that calls one tool."""
    return Reply(calls=(Call(name, arguments),))


def bash(command: str, **arguments: Any) -> Reply:
    """Return a reply that runs a command."""
    return call("bash", **{"description": "Run a command", "command": command, **arguments})


def write(path: str, content: str) -> Reply:
    """Return a reply that writes a file."""
    return call("write", file_path=path, content=content)


def _text_in(content: Any) -> str:
    """Return all the text in a message's content, with its parts joined by newlines."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(_text_in, content)))
    if isinstance(content, dict):
        return _text_in(content.get("text", content.get("content")))
    return content if isinstance(content, str) else ""
