"""What a plugin needs to add a kind of check to contracts."""

from collections.abc import Awaitable, Callable, Mapping
from enum import StrEnum
from pathlib import Path
from typing import Any, ClassVar, TypeAlias

import attrs

from gungnir_loop.driver.facts import CommandResult

__all__ = ["CheckContext", "CheckKind", "CommandResult", "Result", "Settings", "Status"]

Settings: TypeAlias = Mapping[str, Any]


class Status(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    INCONCLUSIVE = "inconclusive"
    """The check could not run. Reported to the user, and not blamed on the model."""
    OPEN = "open"
    """Only a person can judge it."""


@attrs.frozen
class Result:
    status: Status
    summary: str = ""
    output: str = ""


@attrs.frozen(kw_only=True)
class CheckContext:
    """A check's view of the work. Its code runs outside the sandbox, so it uses only these."""

    answer: str
    """The model's final answer."""
    read: Callable[[str], Awaitable[bytes]]
    """A workspace file. `OSError` if it is missing, too large, or a link leads outside."""
    stamp: Callable[[str], object]
    """A value that changes whenever that path is written; None if nothing is there."""
    shell: Callable[[str, float], Awaitable[CommandResult]]
    """Run a command in the workspace and the host's sandbox, with a timeout in seconds."""


class CheckKind:
    """Subclass it, set `key` and write `run`. A check table that has `key` is of this kind."""

    key: ClassVar[str]
    options: ClassVar[Mapping[str, type]] = {}
    """The table's other keys, with their types. `key` itself holds a string."""

    def prepare(self, settings: Settings, folder: Path) -> Settings:
        """Vet a table as its contract is read from `folder`; return what to lock, fit for JSON.

        Raise `ValueError` with the key and the cure to refuse it.
        """
        return settings

    def describe(self, settings: Settings) -> str:
        """The check as the model is told of it."""
        return f"{self.key}: {settings[self.key]}"

    async def baseline(self, settings: Settings, context: CheckContext) -> Settings:
        """Measure something before the model starts. It is locked into `settings`."""
        return {}

    async def run(self, settings: Settings, context: CheckContext) -> Result:
        raise NotImplementedError
