"""Following one process to its end: its output, its time, and all that it started."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

import anyio
from anyio.abc import Process

from gungnir_loop.checks import CommandResult
from gungnir_loop.sandbox.keeper import descendants, send

KEPT_BYTES = 16_000_000
"""Of the end of a command's output."""
_LAST_OUTPUT_SECONDS = 3


async def run_process(
    words: Sequence[str], folder: Path, env: Mapping[str, str], timeout: float
) -> CommandResult:
    """Run a process in a session of its own, and collect its output."""
    # Our own pipe: with one of its own, a process is not over until its last child is.
    reader, writer = os.pipe()
    with os.fdopen(reader, "rb", 0), os.fdopen(writer, "wb", 0) as sink:
        try:
            process = await anyio.open_process(
                words,
                stdin=subprocess.DEVNULL,
                stdout=sink,
                stderr=sink,
                cwd=folder,
                env=env,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            return CommandResult(trouble=f"it could not be started: {error}")
        sink.close()
        output, timed_out = await _follow(process, reader, timeout)
    code = process.returncode
    return CommandResult(None if code is None or code < 0 else code, output, timed_out)


async def _follow(process: Process, pipe: int, timeout: float) -> tuple[str, bool]:
    """Wait for a process and end its tree. Return its last output, and whether time ran out."""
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
    """Kill a process, its group, and the descendants that have left that group."""
    children = list(descendants(process.pid)) if process.returncode is None else []
    with contextlib.suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)  # first, or the shell goes on to its next command
    for child in children:
        send(child, signal.SIGKILL)
