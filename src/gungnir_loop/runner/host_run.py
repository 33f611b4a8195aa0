"""One launch of the host for one task, from the preflight to the result."""

import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import attrs

from gungnir_loop.driver.facts import tokens_of
from gungnir_loop.dsh import profiles
from gungnir_loop.dsh.launch import HostFacts, HostProcess
from gungnir_loop.dsh.locations import ORDER_VARIABLE
from gungnir_loop.errors import NO_PROVE, UsageError
from gungnir_loop.gate.contract.model import Limits
from gungnir_loop.gate.lock import take_lock
from gungnir_loop.ledger.run_state import CANCELLED, End, RunEvent, RunState, run_stream
from gungnir_loop.ledger.store import Event, Ledger, LedgerError
from gungnir_loop.prove.given_contract import GivenContract
from gungnir_loop.results import Outcome, RunResult, StopCondition, Usage
from gungnir_loop.runner import resuming
from gungnir_loop.runner.connection import Connection

RUN_PROFILE = profiles.RUN_PROFILE
_KEPT_COMPLAINTS = 12

Listener: TypeAlias = Callable[[Mapping[str, Any]], None]
"""Hears the headless app's `--json` events, the `gungnir-loop/…` events, and `stderr` lines."""


@attrs.define(kw_only=True)
class HostRun:
    task: str
    order: GivenContract | None
    workspace: Path
    home: Path
    connection: Connection = attrs.field(factory=Connection)
    session: str | None = None
    """Given, the session to resume; afterwards, the one that ran."""
    listener: Listener = lambda _: None
    holds: tuple[int, ...] = ()
    """Descriptors that the host keeps open, so that a lock on one lasts until it has left."""
    limits: Limits | None = attrs.field(default=None, init=False)
    """Afterwards, the limits that were in force."""
    _host: HostProcess | None = attrs.field(default=None, init=False)
    _resumed_log: Path | None = attrs.field(default=None, init=False)
    _cancelled: bool = attrs.field(default=False, init=False)
    _heard: dict[str, Mapping[str, Any]] = attrs.field(factory=dict, init=False)
    _complaints: list[str] = attrs.field(factory=list, init=False)
    _usage: Usage = attrs.field(default=Usage(), init=False)

    def cancel(self) -> None:
        """Safe in a signal handler."""
        self._cancelled = True
        if self._host is not None:
            self._host.interrupt()

    def run(self) -> RunResult:
        """Raises `UsageError` for bad input. Anything else that goes wrong is in the result."""
        if not self.task.strip():
            raise UsageError("the task is empty; say what is to be done")
        if self.session is not None:
            self._resumed_log = resuming.find_log(self.home, self.session)
            self.session = self._resumed_log.parent.name
        earlier, events_before = self._recorded()
        order = self._vetted(earlier)
        profile = profiles.install_run_profile(self.home)
        with tempfile.TemporaryDirectory(prefix="gungnir-") as scratch:
            env = self.connection.environment() | {"DSH_HOME": str(self.home)}
            env.pop("GUNGNIR_CONTRACT", None)
            if order is not None:
                order.save(Path(scratch, "order.json"))
                env[ORDER_VARIABLE] = str(Path(scratch, "order.json"))
            arguments = ["--json", *([f"--session-id={self.session}"] if self.session else [])]
            layers = self.connection.layers(Path(scratch))
            host = HostProcess(profile, layers, arguments, self.workspace, env, self.holds)
            with host as self._host:
                if self._cancelled:
                    self._host.interrupt()
                obstacle = self._follow(self._host)
                exit_code = None if obstacle else self._host.wait()
        if obstacle:
            return self._result(End(Outcome.ERROR, StopCondition.ABORT, obstacle))
        if order is None:
            return self._result(self._host_end(exit_code))
        return self._recorded_result(exit_code, events_before)

    def _recorded(self) -> tuple[RunState, int]:
        if self.session is None:
            return RunState(), 0
        with Ledger(self.home) as ledger:
            stream = run_stream(ledger, self.session)
        return stream.state, stream.length

    def _recorded_since(self, events_before: int) -> list[Event]:
        if self.session is None:
            return []
        with Ledger(self.home) as ledger:
            return list(ledger.read(self.session, events_before))

    def _vetted(self, earlier: RunState) -> GivenContract | None:
        order, locked = self.order, earlier.contract
        if locked is not None and Path(earlier.workspace) != self.workspace:
            raise UsageError(f"that session belongs to {earlier.workspace}; resume it there")
        if order is None:
            if locked is not None and locked.verdict_names:
                raise UsageError(NO_PROVE)
            return None
        if locked and order.conflicts_with(locked, self.workspace):
            raise UsageError(
                "that session's checks and protected paths are locked, and these differ; "
                "resume it without them, or start a new run"
            )
        if order.lock is None and order.contract.verdict_names and order.replaces(locked):
            # Here, so that a workspace over the limits is refused before a host is started.
            order = attrs.evolve(order, lock=take_lock(order.contract, self.workspace, self.home))
        return attrs.evolve(order, task=order.task or self.task)

    def _follow(self, host: HostProcess) -> str | None:
        """Until the host has ended, or with the reason why it must not be given the task."""
        for message in host.messages():
            kind = message["type"]
            self._heard[message.get("phase", kind)] = message
            if kind == "facts":
                if obstacle := self._obstacle(HostFacts.from_message(message)):
                    return obstacle
                if not self._cancelled:
                    host.give_task(self.task)
            elif kind == "probe-failed":
                return f"the host could not be examined: {message['message']}"
            elif kind == "session":
                self.session = message["sessionId"]
            elif kind == "stderr":
                self._complaints = [*self._complaints, message["text"]][-_KEPT_COMPLAINTS:]
            elif message.get("phase") == "step_end":
                self._count_step(*tokens_of(message.get("usage", {})))
            elif kind == "transition" and self.session not in (None, message["agentId"]):
                continue  # a subagent is always FAST
            self.listener(message)
        return None

    def _count_step(self, input_tokens: int, output_tokens: int) -> None:
        self._usage = Usage(
            steps=self._usage.steps + 1,
            input_tokens=self._usage.input_tokens + input_tokens,
            output_tokens=self._usage.output_tokens + output_tokens,
        )

    def _obstacle(self, facts: HostFacts) -> str | None:
        if facts.driver != "gungnir":
            return "a patch keeps the Gungnir driver from starting; see gungnir doctor"
        if self._resumed_log is not None:
            resuming.require_a_chosen_provider(self._resumed_log, facts, self.connection)
        needs_model = self.order is None or not self.order.verify_only
        problems = [facts.key_problem if needs_model else None, facts.sandbox_problem]
        return ". Also, ".join(filter(None, problems)) or None

    def _host_end(self, exit_code: int | None) -> End:
        """The ending as far as the host's own output tells it."""
        reason = self._heard.get("turn_end", {}).get("reason", {})
        if self._cancelled:
            return CANCELLED
        if exit_code == 0 and reason.get("kind") == "completed" and "final" in self._heard:
            return End(Outcome.COMPLETED, StopCondition.PASS, "nothing was to be checked")
        if "error" in reason:
            why = "{code}: {message}".format_map(reason["error"])
        elif "error" in self._heard:
            why = self._heard["error"]["message"]
        elif reason:
            why = f"the turn ended {reason['kind']}"
        else:
            why = " ".join([f"the host ended with status {exit_code}.", *self._complaints])
        return End(Outcome.ERROR, StopCondition.ABORT, why)

    def _recorded_result(self, exit_code: int | None, events_before: int) -> RunResult:
        """Only the ledger can say that a run succeeded."""
        try:
            state, _ = self._recorded()
            news = self._recorded_since(events_before)
        except LedgerError as error:
            return self._result(End(Outcome.ERROR, StopCondition.ABORT, str(error)))
        self.limits = state.contract.limits if state.contract else None
        end = state.end if news else None
        announced = self._heard.get("ended", {})
        if announced.get("recorded") is False:
            end = End(Outcome.ERROR, StopCondition.ABORT, announced["reason"])
        elif end is None or (end.stop_condition is StopCondition.PASS and exit_code != 0):
            end = self._host_end(exit_code)
            if end.outcome is Outcome.COMPLETED:
                end = End(Outcome.ERROR, StopCondition.ABORT, "the ledger has no end for this run")
        # An earlier launch's answer and verdicts say nothing of the workspace as it is now.
        answered = any(event.type == RunEvent.REPLY and "answer" in event.data for event in news)
        return attrs.evolve(
            self._result(end),
            answer=state.answer if answered else "",
            checks=state.verdicts if any(event.type == RunEvent.VERDICTS for event in news) else (),
            usage=state.usage,
        )

    def _result(self, end: End) -> RunResult:
        answer = self._heard["final"]["text"] if "final" in self._heard else ""
        return RunResult(**end._asdict(), session=self.session, answer=answer, usage=self._usage)
