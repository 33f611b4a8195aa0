"""Where the gate's commands run: in the host's shell, or in a local sandbox."""

from pathlib import Path
from typing import Protocol

from gungnir_loop.checks import CommandResult

KEPT_BYTES = 16_000_000
"""Of the end of a command's output."""


class Executor(Protocol):
    @property
    def scratch(self) -> Path:
        """A folder outside the workspace that commands can write, and that we can read."""

    async def run(self, command: str, timeout: float) -> CommandResult:
        """Run it with bash in the workspace, confined. A timeout ends its whole process tree."""
