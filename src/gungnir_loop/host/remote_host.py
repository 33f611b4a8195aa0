"""The `Host` protocol for one turn, over the channel."""

from collections.abc import Awaitable, Callable
from typing import Any

from gungnir_loop.driver.facts import CommandAnswer, Json, Opening, PendingCall, ShellFacts
from gungnir_loop.driver.host import Do, Ending, If, Question, T
from gungnir_loop.host.channel import Channel, from_wire, to_wire


class RemoteHost:
    def __init__(
        self, channel: Channel, key: str, opening: Opening, emit: Callable[[str, Json], None]
    ) -> None:
        self.opening = opening
        self.screen: Callable[[PendingCall], Awaitable[str | None]] | None = None
        self.answer: Callable[[PendingCall], Awaitable[CommandAnswer | None]] | None = None
        self.on_close: Callable[[Json], None] | None = None
        self._channel = channel
        self._key = key
        self._emit = emit
        self._queue: list[dict[str, Any]] = []

    def do(self, op: Do, *when: If, repeat: bool = False, **arguments: Any) -> None:
        self._queue.append({"op": op, "when": when, "repeat": repeat, **to_wire(arguments)})

    async def ask(self, question: Question[T], **arguments: Any) -> T:
        return _build(question, await self._run(question, arguments))

    async def ask_unless_halted(self, question: Question[T]) -> T | None:
        value = await self._run(question, {})
        return None if value is None else _build(question, value)

    def announce(self, name: str, payload: Json) -> None:
        payload = {"agentId": self.opening.session.id, **payload}
        self._emit(name, payload)
        self._channel.tell("announce", {"key": self._key, "name": name, "payload": payload})

    def interrupt(self, ending: Ending) -> None:
        self._channel.tell("interrupt", {"key": self._key, **to_wire(ending._asdict())})

    def fail(self, message: str) -> None:
        self._channel.tell("fail", {"key": self._key, "message": message})

    async def silence(self) -> float:
        return float(await self._channel.ask("silence", {"key": self._key})) / 1000

    async def shell(self) -> ShellFacts:
        return ShellFacts(**await self._channel.ask("shell", {"key": self._key}))

    async def _run(self, question: Question[T], arguments: Json) -> Any:
        operations, self._queue = [*self._queue, {"op": question.op, **to_wire(arguments)}], []
        return await self._channel.ask("run", {"key": self._key, "operations": operations})


def _build(question: Question[T], value: Any) -> T:
    return question.build(**from_wire(value)) if isinstance(value, dict) else question.build(value)
