"""A kind of check, `ratchet`, and a strategy that moves to a stronger model."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from gungnir_loop import hookimpl
from gungnir_loop.checks import CheckContext, CheckKind, Result, Settings, Status
from gungnir_loop.routing import Boundary, Mode, Strategy

TIMEOUT_SECONDS = 60
REFUSALS_BEFORE_ESCALATING = 2


class Ratchet(CheckKind):
    """A command prints a count, which must end at least `drop` below where it began."""

    key = "ratchet"
    options: ClassVar[Mapping[str, type]] = {"drop": int}

    def prepare(self, settings: Settings, folder: Path) -> Settings:
        if settings.get("drop", 0) < 0:
            raise ValueError("drop: must be 0 or more")
        return {"drop": 0, **settings}

    def describe(self, settings: Settings) -> str:
        demand = f"falls by {settings['drop']}" if settings["drop"] else "does not rise"
        return f"the count from `{settings['ratchet']}` {demand}"

    async def baseline(self, settings: Settings, context: CheckContext) -> Settings:
        return {"start": await _count(settings["ratchet"], context)}

    async def run(self, settings: Settings, context: CheckContext) -> Result:
        start, now = settings["start"], await _count(settings["ratchet"], context)
        if start is None or now is None:
            return Result(Status.INCONCLUSIVE, "the command must print one whole number")
        most = max(start - settings["drop"], 0)
        status = Status.PASS if now <= most else Status.FAIL
        return Result(status, f"the count is {now}; it was {start} and may be {most} at most")


async def _count(command: str, context: CheckContext) -> int | None:
    ran = await context.shell(command, TIMEOUT_SECONDS)
    printed = ran.output.strip()
    return int(printed) if printed.isdecimal() and not ran.timed_out else None


class Escalate:
    # A turn that has spent its switches can be held in VERIFY while the model works.
    modes = (Mode.EXECUTE, Mode.VERIFY)

    def __init__(self, model: str) -> None:
        self._model = model

    async def act(self, boundary: Boundary) -> None:
        if boundary.refusals >= REFUSALS_BEFORE_ESCALATING:
            boundary.use_model(self._model)


@hookimpl
def gungnir_check_kinds() -> list[CheckKind]:
    return [Ratchet()]


@hookimpl
def gungnir_strategies() -> list[Strategy]:
    # The host refuses DSH_ variables from a workspace's .env file, which the model can write.
    return [Escalate(os.environ.get("DSH_STRONGER_MODEL", "deepseek-v4-pro"))]
