"""Runs commands with no host, confined by bubblewrap as the host confines them."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

import anyio
import attrs

from gungnir_loop.checks import CommandResult

_KEPT_BYTES = 64_000


@attrs.frozen
class LocalExecutor:
    root: Path
    home: Path
    env: Mapping[str, str] = attrs.field(repr=False)
    writable: Sequence[str] = ()
    confined: bool = True

    @property
    def scratch(self) -> Path:
        folder = self.home / "gungnir" / "scratch"
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    async def run(self, command: str, timeout: float) -> CommandResult:
        output = b""
        process = await anyio.open_process(
            [*self._sandbox(), "bash", "-c", command],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.STDOUT,
            cwd=self.root,
            env={"CI": "true", **self.env, "NO_COLOR": "1", "TERM": "dumb"},
            start_new_session=True,
        )
        async with process:
            assert process.stdout is not None
            try:
                with anyio.move_on_after(timeout) as deadline:
                    async for chunk in process.stdout:
                        output = (output + chunk)[-_KEPT_BYTES:]
                    await process.wait()
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        text = output.decode(errors="replace")
        return CommandResult(
            process.returncode, text, deadline.cancelled_caught, confined=self.confined
        )

    def _sandbox(self) -> list[str]:
        if not self.confined:
            return []
        words = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--unshare-pid"]
        words += ["--proc", "/proc", "--die-with-parent", "--tmpfs", "/tmp"]
        for path in map(str, (self.root, self.scratch, *self.writable)):
            words += ["--bind", path, path]
        return [*words, "--"]


def local_executor(
    root: Path,
    home: Path,
    env: Mapping[str, str],
    writable: Sequence[str] = (),
    no_sandbox: bool = False,
) -> LocalExecutor:
    """Confined, unless the user has lifted that."""
    lifted = no_sandbox or env.get("DSH_PERMISSION_MODE") == "danger-full-access"
    return LocalExecutor(root, home, env, writable, confined=not lifted)
