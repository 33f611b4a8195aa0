"""One launch of the host for one task, from the preflight to what the host says of its end."""

import contextlib
import math
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import attrs

from gungnir_loop.commands.run import quick_boot
from gungnir_loop.commands.run.connection import Connection
from gungnir_loop.commands.run.host_view import HostView
from gungnir_loop.commands.run.resume import SessionCopy
from gungnir_loop.commands.run.sandbox_layer import has_own_runner, sandbox_layers
from gungnir_loop.contract.model import Contract, Limits
from gungnir_loop.driver.facts import tokens_of
from gungnir_loop.host import profiles
from gungnir_loop.host.launch import HostFacts, HostProcess
from gungnir_loop.host.locations import GIVEN_CONTRACT_VARIABLE
from gungnir_loop.host.providers import PROVIDERS
from gungnir_loop.ledger.run_state import CANCELLED
from gungnir_loop.place import Place
from gungnir_loop.results import End, Outcome, RunResult, StopCondition, Usage
from gungnir_loop.sandbox import backends
from gungnir_loop.supervisor.given_contract import GivenContract
from gungnir_loop.workspace.views.in_place import IN_PLACE_NOTICE

_KEPT_COMPLAINTS = 12

Listener: TypeAlias = Callable[[Mapping[str, Any]], None]
"""Hears the headless app's `--json` events, the `gungnir-loop/…` events, and `stderr` lines."""


@attrs.define(kw_only=True)
class HostLaunch:
    task: str
    given: GivenContract | None
    contract: Contract | None
    """The contract in force, which on resume is the locked one."""
    needs_lock: bool
    workspace: Path
    home: Path
    connection: Connection
    session: str | None
    """Given, the session to resume; afterwards, the one that ran."""
    session_copy: SessionCopy | None
    """The copy of that session which the host is to make, and to resume in its place."""
    listener: Listener
    holds: tuple[int, ...]
    vet: Callable[[HostFacts], None]
    """May raise `UsageError` before the task is given."""
    seconds_used: float = 0
    """How much of the time limit earlier hosts have used."""
    view: HostView | None = None
    """The view to work in. If it is not filled yet, it is filled from the lock."""
    exit_code: int | None = attrs.field(default=None, init=False)
    gave_task: bool = attrs.field(default=False, init=False)
    _host: HostProcess | None = attrs.field(default=None, init=False)
    _cancel_locking: Callable[[], None] = attrs.field(default=lambda: None, init=False)
    _cancelled: bool = attrs.field(default=False, init=False)
    _heard: dict[str, Mapping[str, Any]] = attrs.field(factory=dict, init=False)
    _complaints: list[str] = attrs.field(factory=list, init=False)
    _usage: Usage = attrs.field(default=Usage(), init=False)

    @property
    def had_session(self) -> bool:
        """Whether the host got as far as being the session's one writer."""
        return "session" in self._heard

    @property
    def ledger_failure(self) -> str | None:
        announced = self._heard.get("ended", {})
        return announced["reason"] if announced.get("recorded") is False else None

    @property
    def failure(self) -> Mapping[str, Any]:
        """The `code` and `message` of the error that ended its last turn, if one did."""
        error: Mapping[str, Any] = (
            self._heard.get("turn_end", {}).get("reason", {}).get("error", {})
        )
        return error

    def cancel(self) -> None:
        """Stop the host and the locking. This is safe in a signal handler."""
        self._cancelled = True
        self._cancel_locking()
        if self._host is not None:
            self._host.interrupt()

    def run(self) -> RunResult:
        """Run the host to its end. The result ignores the ledger, so it is never a proof."""
        profile = profiles.install_run_profile(self.home)
        with contextlib.ExitStack() as cleanup:
            scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="gungnir-")))
            env = self.connection.environment() | {"DSH_HOME": str(self.home)}
            env.pop("GUNGNIR_CONTRACT", None)
            cwd = self.view.view.path if self.view else self.workspace
            env = self.view.view.variables(env) if self.view else env
            given_file = scratch / "given.json"
            if self.given is not None:
                env[GIVEN_CONTRACT_VARIABLE] = str(given_file)
            session = self.session
            if copy := self.session_copy:
                env, session = env | copy.variables, copy.id
                cleanup.callback(lambda: None if self.gave_task else copy.discard(self.home))
            arguments = ["--json", *([f"--session-id={session}"] if session else [])]
            layers = self.connection.layers(scratch)
            if (native := self.connection.native) and not native.is_listed:
                self.listener({"type": "note", "text": f"using {native.description}"})
            if self.contract is not None and self.contract.in_place:
                self.listener({"type": "note", "text": IN_PLACE_NOTICE})
            if self.contract is not None:
                place = Place(cwd, self.home, env)
                layers[:0] = sandbox_layers(self.contract, place, scratch, self.view is not None)
                layers[:0] = quick_boot.disable_unused_plugins(
                    self.connection, self.home, profile, scratch
                )
                env |= quick_boot.compile_cache_variables(env, self.home)
            spared = self.contract.allow_running if self.contract else ()
            entering, passed = self.view.entrance(cleanup) if self.view else ((), ())
            holds = [*self.holds, *passed]
            host = HostProcess(profile, layers, arguments, cwd, env, holds, spared, entering)
            self._host = cleanup.enter_context(host)
            if self.view is not None:
                self.view.entered()
            finish_locking = self._start_locking(cleanup)
            if self._cancelled:
                self.cancel()

            def give_task(facts: HostFacts) -> None:
                if (given := finish_locking()) is not None:
                    view = self.view.event if self.view else None
                    model = facts.model
                    if facts.provider in PROVIDERS:
                        model = f"{facts.provider}/{model}"
                    attrs.evolve(given, model=model, view=view).save(given_file)
                if not self._cancelled:
                    self.gave_task = True
                    host.give_task(self.task)

            obstacle = self._follow(host, give_task)
            self.exit_code = None if obstacle else host.wait()
        end = End(Outcome.ERROR, StopCondition.ABORT, obstacle) if obstacle else self._host_end()
        answer = self._heard["final"]["text"] if "final" in self._heard else ""
        return RunResult(**end.told(), session=self.session, answer=answer, usage=self._usage)

    def _start_locking(self, cleanup: contextlib.ExitStack) -> Callable[[], GivenContract | None]:
        """Start taking the lock, and return a function that waits for the locked contract."""
        if self.given is None or not self.needs_lock:
            return lambda: self.given
        # Imported while the host boots.
        from gungnir_loop.commands.local_judge import AsyncThread
        from gungnir_loop.commands.run.locker import RunLocker

        locking = RunLocker(
            self.given, self.workspace, self.home, self.connection, self.listener, self.view
        )
        background = cleanup.enter_context(AsyncThread(locking.lock))
        self._cancel_locking = background.cancel

        def finished() -> GivenContract:
            booted = time.monotonic()
            given = background.result() or locking.given
            return attrs.evolve(given, seconds=round(time.monotonic() - booted, 3))

        return finished

    def _follow(self, host: HostProcess, give_task: Callable[[HostFacts], None]) -> str | None:
        """Relay the host's messages until it ends, or return why it must not get the task."""
        for message in host.messages(self._patience):
            kind = message["type"]
            self._heard[message.get("phase", kind)] = message
            if kind == "facts":
                facts = HostFacts.from_message(message)
                if obstacle := self._obstacle(facts):
                    return obstacle
                give_task(facts)
            elif kind == "probe-failed":
                return f"the host could not be examined: {message['message']}"
            elif kind == "session":
                self.session = message["sessionId"]
            elif kind == "stderr":
                self._complaints = [*self._complaints, message["text"]][-_KEPT_COMPLAINTS:]
            elif message.get("phase") == "step_end":
                self._count_step(*tokens_of(message.get("usage", {})))
            elif kind == "transition" and self.session not in (None, message["agentId"]):
                continue  # A subagent is always FAST.
            self.listener(message)
        return None

    def _patience(self, running: float) -> float:
        """Return how long the host may stay frozen, since it then enforces no limit itself."""
        limits = self.contract.limits if self.contract else Limits()
        time_left = math.inf if limits.time is None else limits.time - self.seconds_used - running
        return min(limits.quiet, time_left)

    def _count_step(self, input_tokens: int, output_tokens: int) -> None:
        self._usage = Usage(
            steps=self._usage.steps + 1,
            input_tokens=self._usage.input_tokens + input_tokens,
            output_tokens=self._usage.output_tokens + output_tokens,
        )

    def _obstacle(self, facts: HostFacts) -> str | None:
        """Return why this host cannot do the task, if it cannot."""
        if facts.driver != "gungnir":
            return "a patch keeps the Gungnir driver from starting; see gungnir doctor"
        self.vet(facts)
        is_confined = facts.sandbox_mode == "workspace-write" and not facts.sandbox_problem
        trouble = is_confined and backends.why_no_backend(self.connection.env, [self.workspace])
        if trouble:
            text = f"Gungnir cannot close ~/.ssh and the like to commands, since {trouble}"
            if self.view and not has_own_runner(self.home):
                return text
            self.listener({"type": "warning", "text": text})
        return ". Also, ".join(filter(None, [facts.key_problem, facts.sandbox_problem])) or None

    def _host_end(self) -> End:
        """Return the ending as far as the host's own output tells it."""
        reason = self._heard.get("turn_end", {}).get("reason", {})
        if self._cancelled:
            return CANCELLED
        if self.exit_code == 0 and reason.get("kind") == "completed" and "final" in self._heard:
            return End(Outcome.COMPLETED, StopCondition.PASS, "nothing was to be checked")
        if self._host is not None and self._host.was_frozen:
            why = "the host stopped responding, and was ended"
        elif self.failure:
            why = "{code}: {message}".format_map(self.failure)
        elif "error" in self._heard:
            why = self._heard["error"]["message"]
        elif reason:
            why = f"the turn ended {reason['kind']}"
        else:
            why = " ".join([f"the host ended with status {self.exit_code}.", *self._complaints])
        return End(Outcome.ERROR, StopCondition.ABORT, why)
