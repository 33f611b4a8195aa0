"""The Python process that the bundle starts: one for all the agents of a host process."""

import ctypes
import gc
import importlib
import os
import signal
import sys

import anyio

from gungnir_loop.host.dispatcher import Dispatcher
from gungnir_loop.host.locations import GIVEN_CONTRACT_VARIABLE

_CHANNEL_DESCRIPTOR = 3
_PR_SET_PDEATHSIG = 1


async def serve() -> None:
    """Answer the host over the channel until that closes, and then exit the process."""
    async with anyio.create_task_group() as tasks:
        channel = Dispatcher(tasks).channel
        await channel.open(_CHANNEL_DESCRIPTOR)
        await channel.closed.wait()
        sys.stdout.flush()
        os._exit(0)  # at once: a plugin's thread must not keep us alive after the host


def _load_the_prove_layer() -> None:
    """Import what a contract needs while the host boots, so that it does not wait for it later."""
    gc.disable()  # An import leaves nothing to collect.
    importlib.import_module("gungnir_loop.supervisor.service")
    gc.freeze()
    gc.enable()


if __name__ == "__main__":
    sys.stdout = sys.stderr  # the same file, but prompt, and able to print a lone surrogate
    if sys.platform == "linux":  # also ends a sidecar too stuck to see the channel close
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.environ.get("GUNGNIR_CONTRACT") or os.environ.get(GIVEN_CONTRACT_VARIABLE):
        _load_the_prove_layer()
    anyio.run(serve)
