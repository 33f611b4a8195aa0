"""Runs commands with no host, confined by bubblewrap as the host confines them."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import anyio
import attrs
from anyio import to_thread
from anyio.abc import Process

from gungnir_loop.checks import CommandResult
from gungnir_loop.errors import UsageError
from gungnir_loop.sandbox import bubblewrap
from gungnir_loop.sandbox.confinement import Confinement
from gungnir_loop.sandbox.denials import with_denial
from gungnir_loop.sandbox.environment import variables_for_checks
from gungnir_loop.sandbox.executor import KEPT_BYTES
from gungnir_loop.text import one_line

_LAST_OUTPUT_SECONDS = 3


@attrs.frozen
class LocalExecutor:
    confinement: Confinement
    confined: bool = True

    @property
    def scratch(self) -> Path:
        return self.confinement.scratch

    async def run(self, command: str, timeout: float) -> CommandResult:
        sandbox = await to_thread.run_sync(self._sandbox) if self.confined else []
        # Our own pipe: with one of its own, a process is not over until its last child is.
        reader, writer = os.pipe()
        with os.fdopen(reader, "rb", 0), os.fdopen(writer, "wb", 0) as sink:
            try:
                process = await anyio.open_process(
                    [*sandbox, "bash", "-c", command],
                    stdin=subprocess.DEVNULL,
                    stdout=sink,
                    stderr=sink,
                    cwd=self.confinement.root,
                    env=variables_for_checks(self.confinement.env),
                    start_new_session=True,
                )
            except (OSError, ValueError) as error:
                return CommandResult(trouble=f"it could not be started: {error}")
            sink.close()
            output, timed_out = await _follow(process, reader, timeout)
        code = process.returncode
        if self.confined and code == 1 and _is_from_bubblewrap(output):
            return CommandResult(trouble=f"the sandbox failed: {one_line(output, 300)}")
        exit_code = None if code is None or code < 0 else code
        return with_denial(CommandResult(exit_code, output, timed_out, confined=self.confined))

    def _sandbox(self) -> list[str]:
        confinement = self.confinement
        root = str(confinement.root)
        is_read_only = confinement.env.get("DSH_PERMISSION_MODE") == "read-only"
        return [
            str(confinement.program("bwrap")),
            *bubblewrap.workspace_write(confinement.root),
            *confinement.bubblewrap_arguments(),
            *["--ro-bind", root, root] * is_read_only,
            "--",
        ]


def local_executor(
    root: Path,
    home: Path,
    env: Mapping[str, str],
    writable: Sequence[str] = (),
    no_sandbox: bool = False,
) -> LocalExecutor:
    """Confined, unless the user has lifted that. Raises `UsageError` if it cannot be."""
    confinement = Confinement.of(root, home, env, writable)
    lifted = no_sandbox or env.get("DSH_PERMISSION_MODE") == "danger-full-access"
    if not lifted and confinement.trouble:
        raise UsageError(
            f"commands cannot be confined on this machine ({one_line(confinement.trouble, 200)}). "
            f"{bubblewrap.CURE}; or, to run them unconfined, give --no-sandbox to gungnir check "
            "or set DSH_PERMISSION_MODE=danger-full-access"
        )
    if not lifted:
        confinement.make_writable_folders()  # now, or the fault would pass for a verdict
    return LocalExecutor(confinement, confined=not lifted)


async def _follow(process: Process, pipe: int, timeout: float) -> tuple[str, bool]:
    """The end of its output, and whether it ran out of time. Nothing of it is left running."""
    output = bytearray()

    async def collect() -> None:
        while True:
            await anyio.wait_readable(pipe)
            if not (chunk := os.read(pipe, 1 << 20)):
                return
            output.extend(chunk)
            del output[:-KEPT_BYTES]

    try:
        async with anyio.create_task_group() as collecting:
            collecting.start_soon(collect)
            with anyio.move_on_after(timeout) as deadline:
                await process.wait()
            collecting.cancel_scope.cancel()
    finally:
        _end_tree(process)
        # The pipe closes when the last of them is gone.
        with anyio.move_on_after(_LAST_OUTPUT_SECONDS, shield=True):
            await process.wait()
            await collect()
    return output.decode(errors="replace"), deadline.cancelled_caught


def _end_tree(process: Process) -> None:
    """With no sandbox, a child that has left the process group must be found through its parent."""
    children = list(_descendants(process.pid)) if process.returncode is None else []
    with contextlib.suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)  # first, or the shell goes on to its next command
    for child in children:
        with contextlib.suppress(OSError):
            os.kill(child, signal.SIGKILL)


def _descendants(pid: int) -> Iterator[int]:
    with contextlib.suppress(OSError):
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in map(int, listing.read_text().split()):
                yield child
                yield from _descendants(child)


def _is_from_bubblewrap(output: str) -> bool:
    return output.startswith(bubblewrap.FAILURE_SIGNATURE) and output.count("\n") == 1
