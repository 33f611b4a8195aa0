"""Runs the gate's commands through the host's shell, under the session's own sandbox policy."""

import os
from pathlib import Path

import attrs
from anyio import to_thread

from gungnir_loop.checks import CommandResult
from gungnir_loop.contract.model import Contract
from gungnir_loop.driver.host import Host
from gungnir_loop.sandbox.confinement import Confinement, temporary_folder
from gungnir_loop.sandbox.denials import with_denial
from gungnir_loop.sandbox.environment import added_variables
from gungnir_loop.sandbox.executor import KEPT_BYTES, Executor


@attrs.frozen
class HostExecutor:
    host: Host
    confinement: Confinement

    @property
    def scratch(self) -> Path:
        return temporary_folder() if self.confinement.trouble else self.confinement.scratch

    async def run(self, command: str, timeout: float) -> CommandResult:
        confinement = self.confinement
        mounts, variables = await to_thread.run_sync(self._additions)
        # In one stream, because the host keeps only 64 kB of standard error.
        ran = await self.host.run_command(
            f"exec 2>&1; {command}",
            str(confinement.root),
            timeout,
            max_bytes=KEPT_BYTES,
            env=added_variables(confinement.env),
            confined_env=variables,
            bubblewrap_arguments=mounts,
        )
        return with_denial(ran, is_bubblewrap=bool(mounts))

    def _additions(self) -> tuple[list[str], dict[str, str]]:
        if self.confinement.trouble:
            return [], self.confinement.variables_without_mounts()
        return self.confinement.bubblewrap_arguments(), {}


def executor_for(host: Host, contract: Contract, root: Path, home: Path) -> Executor:
    """Raises `UsageError` if the contract makes writable what must not be."""
    return HostExecutor(host, Confinement.of(root, home, os.environ, contract.writable))
