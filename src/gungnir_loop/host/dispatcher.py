"""Answers the bundle, and gives each open turn a task of its own."""

import os
import shlex
import sys
import traceback
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import TaskGroup

from gungnir_loop.driver.adaptive import Setup
from gungnir_loop.driver.facts import Json, Opening, PendingCall, Session
from gungnir_loop.driver.host import TEST, Do, Ending, shown
from gungnir_loop.errors import NO_PROVE, GungnirError, UsageError
from gungnir_loop.host.channel import Channel, from_wire, to_wire
from gungnir_loop.host.locations import GIVEN_CONTRACT_VARIABLE
from gungnir_loop.host.profiles import template_of
from gungnir_loop.host.remote_host import RemoteHost
from gungnir_loop.plugins import Plugins
from gungnir_loop.text import printable

# A profile holds its own copy of the bundle, which may be older or newer than this package.
PROTOCOL = 4
_APPS_WITHOUT_COMMANDS = ("acp", "sdk")  # there `/prove` comes as a message


class Dispatcher:
    def __init__(self, tasks: TaskGroup) -> None:
        self.channel = Channel(self._handle)
        self._tasks = tasks
        self._turns: dict[str, tuple[RemoteHost, list[anyio.CancelScope]]] = {}
        self._ready = False
        # Loaded now, while the host boots. A failure waits for the host's greeting.
        self._load_error: GungnirError | None = None
        try:
            self._plugins = Plugins()
        except GungnirError as error:
            self._load_error = error

    def _handle(self, ask: int | None, method: str, arguments: dict[str, Any]) -> None:
        """Pass a message from the bundle to the method that serves it."""
        match method:
            case "ping":
                self.channel.answer(ask, None)
            case "hello":
                self.channel.answer(ask, self._hello(**arguments))
            case "configured":
                self.channel.answer(ask, _configured(**arguments))
            case "opened" if self._ready:
                self._opened(**arguments)
            case "closed" if self._ready:
                self._closed(**arguments)
            case "screen" | "answer" if arguments["key"] in self._turns:
                call = PendingCall(**from_wire(arguments["call"]))
                serve = self._screen if method == "screen" else self._answer
                self._spawn(arguments["key"], partial(serve, ask, arguments["key"], call))
            case "prove":
                self._tasks.start_soon(partial(self._prove, ask, **arguments))

    def _hello(self, protocol: int, home: str, cwd: str, contract: str | None, **_: Any) -> Json:
        """Load the plugins for this host, or return why the host must not start."""
        contract = os.environ.get("GUNGNIR_CONTRACT") or contract
        order = os.environ.get(GIVEN_CONTRACT_VARIABLE)
        try:
            if self._load_error is not None:
                raise self._load_error
            if protocol != PROTOCOL:
                install = f"gungnir install --profile {shlex.quote(Path.cwd().name)}"
                release = "an earlier" if protocol < PROTOCOL else "a later"
                raise GungnirError(f"this profile is from {release} release; run `{install}` again")
            self._driver = self._plugins.driver()
            self._strategies = self._plugins.strategies()
            setup = Setup(
                home=Path(home),
                contract_file=cwd / Path(contract).expanduser() if contract else None,
                order_file=Path(order) if order else None,
                check_kinds=self._plugins.check_kinds,
                app=template_of(Path(home), Path.cwd().name),
            )
            self._app = setup.app
            self._adaptive = self._plugins.adaptive(setup)
            if self._adaptive is None and (contract or order):
                raise UsageError(NO_PROVE)
        except GungnirError as error:
            return {"message": printable(str(error)), "exitCode": error.exit_code}
        self._ready = True
        return {"contractGiven": bool(contract or order)}

    def _opened(self, key: str, session: Json, **fields: Any) -> None:
        """Register a turn that the host has opened, and start the task that drives it."""
        opening = Opening(session=Session(**session), **fields)
        host = RemoteHost(self.channel, key, opening, self._plugins.emit)
        self._turns[key] = (host, [])
        self._spawn(key, partial(self._drive, host))

    async def _drive(self, host: RemoteHost) -> None:
        """Drive a turn, or serve it as `/prove` in an app that has no commands."""
        name, *argument = host.opening.message.split(maxsplit=1) or [""]
        if name == "/prove" and self._app in _APPS_WITHOUT_COMMANDS:
            answer = await self._serve_prove(host.opening.session, "".join(argument))
            text = shown(self._app, answer["text"], failed=answer["kind"] == "error")
            host.do(Do.CLOSE_TURN, **Ending({"kind": "completed"}, True, shown=text)._asdict())
            await host.ask(TEST, conditions=[])
        await self._driver(host, self._adaptive, self._strategies)
        host.fail("the driver returned with its turn still open")  # ignored if it is closing

    def _closed(self, key: str, reason: Json) -> None:
        """Forget a turn that the host has closed, cancel its tasks, and call its `on_close`."""
        host, scopes = self._turns.pop(key)
        for scope in scopes:
            scope.cancel()
        try:
            if host.on_close:
                host.on_close(reason)
        except Exception:
            traceback.print_exc()

    async def _screen(self, ask: int | None, key: str, call: PendingCall) -> None:
        """Answer the host with what the turn's `screen` says of a pending tool call."""
        host, _ = self._turns[key]
        self.channel.answer(ask, await host.screen(call) if host.screen else None)

    async def _answer(self, ask: int | None, key: str, call: PendingCall) -> None:
        """Send the host the turn's own result for a pending tool call, if it has one."""
        host, _ = self._turns[key]
        answer = await host.answer(call) if host.answer else None
        self.channel.answer(ask, to_wire(answer._asdict()) if answer else None)

    async def _prove(self, ask: int | None, session: Json, argument: str) -> None:
        self.channel.answer(ask, await self._serve_prove(Session(**session), argument))

    async def _serve_prove(self, session: Session, argument: str) -> Json:
        """Run the command `/prove`, and return its text or its error as the host shows it."""
        try:
            if not self._ready or self._adaptive is None:
                raise UsageError(NO_PROVE)
            kind, text = "success", await self._adaptive.command(session, argument)
        except Exception as error:
            kind, text = "error", _explain(error)
        return {"kind": kind, "text": text}

    def _spawn(self, key: str, work: Callable[[], Awaitable[None]]) -> None:
        """Run `work` until its turn closes. Its failure ends that turn and no other."""
        host, scopes = self._turns[key]
        scope = anyio.CancelScope()
        scopes.append(scope)

        async def contained() -> None:
            try:
                with scope:
                    if not scope.cancel_called:
                        await work()
            except BaseException as error:  # a plugin's `sys.exit` or stray cancel too
                host.fail(_explain(error))
            finally:
                scopes.remove(scope)

        self._tasks.start_soon(contained)


def _configured(**settings: Any) -> Json:
    """Return the plan for the host's configured agents, or a message that names the fault."""
    from gungnir_loop.driver.configured import plan_agents  # few hosts have any

    try:
        return plan_agents(**settings)
    except GungnirError as error:
        return {"message": printable(str(error))}


def _explain(error: BaseException) -> str:
    """Word an error for the user, and print the traceback of one that we did not expect."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, GungnirError):
        return printable(str(error))
    traceback.print_exception(error, file=sys.stderr)
    return printable(f"the Python driver failed: {error!r}")
