"""The ways of giving a task to the model, under the same limits."""

import tempfile
import threading
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

import attrs

import gungnir_loop
from gungnir_loop.commands.run.connection import Connection
from gungnir_loop.driver.facts import tokens_of
from gungnir_loop.errors import UsageError
from gungnir_loop.host.launch import HostFacts, HostProcess
from gungnir_loop.host.session_log import find_logs, read_log
from gungnir_loop.results import Outcome
from gungnir_loop.stored import stored


class Arm(StrEnum):
    STOCK = "stock"
    CHECK = "check"
    TESTS = "tests"
    ATTEMPTS = "attempts"
    EXAMINER = "examiner"
    BEST_OF = "best-of"


class Ending(NamedTuple):
    outcome: Outcome
    reason: str


@stored(
    "model base_url context attempts max_tokens max_steps max_minutes", later="examiner best_of"
)
@attrs.frozen(kw_only=True)
class Agents:
    model: str | None
    base_url: str | None
    context: int | None
    attempts: int
    max_tokens: int
    max_steps: int
    max_minutes: int
    examiner: str | None = None
    best_of: int | None = None

    @property
    def arms(self) -> dict[Arm, str]:
        """With their labels. The last two are tried only if they are asked for."""
        labels = {
            Arm.STOCK: "Stock driver",
            Arm.CHECK: "`--check`",
            Arm.TESTS: "`--tests`",
            Arm.ATTEMPTS: f"`--tests --attempts {self.attempts}`",
            Arm.EXAMINER: self.examiner and f"`--tests --examiner {self.examiner}`",
            Arm.BEST_OF: self.best_of and f"`--tests --best-of {self.best_of}`",
        }
        return {arm: str(label) for arm, label in labels.items() if label}

    def run(self, arm: Arm, task: str, tests: str, workspace: Path, env: dict[str, str]) -> Ending:
        if arm is Arm.STOCK:
            return self._run_stock(task, workspace, env)
        result = gungnir_loop.run(
            task,
            checks=[tests] if arm is Arm.CHECK else (),
            tests=None if arm is Arm.CHECK else tests,
            attempts=self.attempts if arm is Arm.ATTEMPTS else None,
            examiner=self.examiner if arm is Arm.EXAMINER else None,
            best_of=self.best_of if arm is Arm.BEST_OF else None,
            max_steps=self.max_steps,
            max_tokens=self.max_tokens,
            max_time=f"{self.max_minutes}m",
            model=self.model,
            base_url=self.base_url,
            context=self.context,
            cwd=workspace,
            env=env,
        )
        if result.outcome is Outcome.CANCELLED:
            raise KeyboardInterrupt
        return Ending(result.outcome, result.reason)

    def _run_stock(self, task: str, workspace: Path, env: dict[str, str]) -> Ending:
        server = Connection(model=self.model, base_url=self.base_url, context=self.context, env=env)
        with tempfile.TemporaryDirectory(prefix="gungnir-bench-") as scratch:
            layers = server.layers(Path(scratch))
            with HostProcess(
                "headless", layers, ["--json"], workspace, server.environment()
            ) as host:
                timer = threading.Timer(self.max_minutes * 60, host.interrupt)
                timer.start()
                try:
                    return self._follow(host, task)
                finally:
                    timer.cancel()

    def _follow(self, host: HostProcess, task: str) -> Ending:
        """The stock driver has no limits of its own, so it is stopped from outside."""
        ending = Ending(Outcome.ERROR, "the host ended before its turn did")
        steps = tokens = 0
        for message in host.messages():
            if message["type"] == "facts":
                facts = HostFacts.from_message(message)
                if obstacle := facts.key_problem or facts.sandbox_problem:
                    raise UsageError(obstacle)
                host.give_task(task)
            elif message.get("phase") == "step_end":
                steps, tokens = steps + 1, tokens + sum(tokens_of(message.get("usage", {})))
            elif message.get("phase") == "step_start":
                if steps >= self.max_steps or tokens >= self.max_tokens:
                    host.interrupt()
            elif message.get("phase") == "turn_end":
                reason = message["reason"]
                known = {"completed": Outcome.COMPLETED, "error": Outcome.ERROR}
                why = reason.get("error", {}).get("message", f"the turn ended {reason['kind']}")
                ending = Ending(known.get(reason["kind"], Outcome.UNPROVEN), why)
        return ending


def tokens_by_reply(folder: Path) -> list[int]:
    """From the host's own logs, so that every arm is counted alike, subagents included."""
    logs = [read_log(path, may_be_torn=True) for path in find_logs(folder)]
    replies = [reply for log in logs for reply in log.data("assistant/message")]
    return [sum(tokens_of(reply.get("usage") or {})) for reply in replies]
