"""Runs the gate's commands through the host's shell, under the session's own sandbox policy."""

import re
from pathlib import Path

import attrs

from gungnir_loop.checks import CommandResult
from gungnir_loop.driver.host import Host
from gungnir_loop.gate.contract.model import Contract
from gungnir_loop.gate.executor import Executor

_PATH_OUTSIDE = re.compile(r"""(?:^|[\s'"])(?:\.\.)?/\S""")


@attrs.frozen
class HostExecutor:
    host: Host
    root: Path
    home: Path

    @property
    def scratch(self) -> Path:
        folder = self.home / "gungnir" / "scratch"
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    async def run(self, command: str, timeout: float) -> CommandResult:
        ran = await self.host.run_command(command, str(self.root), timeout)
        # The host looks for a denial on standard error alone, and pytest reports on the other.
        if ran.confined and ran.exit_code and any(map(_is_denial, ran.output.splitlines())):
            return ran._replace(denied=True)
        return ran


def executor_for(host: Host, contract: Contract, root: Path, home: Path) -> Executor:
    return HostExecutor(host, root, home)


def _is_denial(line: str) -> bool:
    """In bubblewrap's words. A real one names the path, as a test's mock of one seldom does."""
    return "read-only file system" in line.lower() and _PATH_OUTSIDE.search(line) is not None
