"""JSON lines to and from the bundle. Names are camelCase on the wire and snake_case here."""

import asyncio
import functools
import json
import re
import socket
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

Handler: TypeAlias = Callable[[int | None, str, dict[str, Any]], None]


class Channel(asyncio.Protocol):
    """Exchanges messages with the bundle, in plain asyncio since every step passes here."""

    def __init__(self, handle: Handler) -> None:
        self.closed = asyncio.Event()
        self._handle = handle
        self._received = bytearray()
        self._asked: dict[int, asyncio.Future[Any]] = {}
        self._last_ask = 0

    async def open(self, descriptor: int) -> None:
        connection = socket.socket(fileno=descriptor)
        connection.set_inheritable(False)
        await asyncio.get_running_loop().create_connection(lambda: self, sock=connection)

    def tell(self, method: str, arguments: Mapping[str, Any]) -> None:
        """Send a message that needs no answer."""
        self._send({"method": method, "args": arguments})

    def answer(self, ask: int | None, value: Any) -> None:
        """Answer the bundle's question with this id."""
        self._send({"id": ask, "value": value})

    async def ask(self, method: str, arguments: Mapping[str, Any]) -> Any:
        """Send a question and wait for its answer."""
        ask = self._last_ask = self._last_ask + 1
        answered = self._asked[ask] = asyncio.get_running_loop().create_future()
        self._send({"id": ask, "method": method, "args": arguments})
        try:
            return await answered
        finally:
            del self._asked[ask]

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self._transport = transport

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()

    def data_received(self, data: bytes) -> None:
        """Buffer these bytes, and handle each complete line as a call or as an answer."""
        self._received += data
        if b"\n" not in data:
            return
        *lines, self._received = self._received.split(b"\n")
        for message in map(json.loads, lines):
            if "method" in message:
                self._handle(message.get("id"), message["method"], from_wire(message["args"]))
            elif (answered := self._asked.get(message["id"])) and not answered.done():
                answered.set_result(message["value"])

    def _send(self, message: Mapping[str, Any]) -> None:
        # ASCII escapes carry the lone surrogates that JavaScript strings may hold.
        line = json.dumps(message, separators=(",", ":"), allow_nan=False)
        if not self._transport.is_closing():
            self._transport.write(line.encode() + b"\n")


def from_wire(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Turn the keys from camelCase into snake_case."""
    return {_snake(name): value for name, value in fields.items()}


def to_wire(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Turn the keys into camelCase, and leave out those whose value is None."""
    return {_camel(name): value for name, value in fields.items() if value is not None}


@functools.cache
def _snake(name: str) -> str:
    return re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name)


@functools.cache
def _camel(name: str) -> str:
    return re.sub("_([a-z])", lambda letter: letter[1].upper(), name)
