"""Time per step. Three hosts run at once, and the model releases their steps one at a time."""

import contextlib
import queue
import random
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.figures import Figure, ms, sidecar_megabytes
from gungnir_loop.testing import RealHost, Reply, Request, ScriptedModel, call, say
from gungnir_loop.testing.real_host import DriverName

STEPS = 2000
WINDOW = 200
_CONTRACT = 'protect = ["*.txt"]\n[[check]]\nrun = "true"\n[limits]\nsteps = 9999\n'
_SILENT: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


class _Contestant:
    def __init__(
        self, stack: contextlib.ExitStack, root: Path, driver: DriverName, contract: bool = False
    ) -> None:
        self.times: list[float] = []
        self.megabytes: dict[int, float] = {}
        self._arrivals: queue.Queue[float] = queue.Queue()
        self._replies: queue.Queue[Reply] = queue.Queue()
        self._released = 0.0
        model = stack.enter_context(ScriptedModel(keep_requests=False))
        model.otherwise = self._hold
        host = RealHost(root, model)
        (host.workspace / "lines.txt").write_text("a line\n" * (STEPS + 1))
        if contract:
            (root / "contract.toml").write_text(_CONTRACT)
            host.env["GUNGNIR_CONTRACT"] = str(root / "contract.toml")
        command = [*host.command(driver=driver), "Read the file line by line"]
        self.process = stack.enter_context(
            subprocess.Popen(command, cwd=host.workspace, env=host.env, **_SILENT)
        )
        stack.callback(self.process.kill)
        self._arrivals.get(timeout=60)

    def _hold(self, _: Request) -> Reply:
        self._arrivals.put(time.perf_counter())
        reply = self._replies.get()
        self._released = time.perf_counter()
        return reply

    def step(self, number: int) -> None:
        """From the release of one reply to the arrival of the next request."""
        self._replies.put(call("read", file_path="lines.txt", offset=number, limit=1))
        self.times.append(self._arrivals.get(timeout=60) - self._released)

    def finish(self) -> None:
        self._replies.put(say("Done."))
        if self.process.wait(60) != 0:
            raise RuntimeError("a host failed, so its figures do not count")


def measure(scratch: Path) -> Iterator[Figure]:
    with contextlib.ExitStack() as stack:
        stock = _Contestant(stack, scratch / "a", "stock")
        plain = _Contestant(stack, scratch / "b", "gungnir")
        bound = _Contestant(stack, scratch / "c", "gungnir", contract=True)
        order = random.Random(0)
        for number in range(1, STEPS + 1):
            for contestant in order.sample([stock, plain, bound], 3):
                contestant.step(number)
            for ours in (plain, bound) if number in (WINDOW, STEPS) else ():
                ours.megabytes[number] = sidecar_megabytes(ours.process.pid)
        for contestant in (stock, plain, bound):
            contestant.finish()

    for label, ours, target in (("no contract", plain, 1.05), ("under a contract", bound, 1.05)):
        for last in (WINDOW, STEPS):
            mine, theirs = (each.times[last - WINDOW : last] for each in (ours, stock))
            ratio = statistics.median(a / b for a, b in zip(mine, theirs, strict=True))
            medians = ms(statistics.median(mine)), f"stock {ms(statistics.median(theirs))}"
            yield Figure(f"Step at {last:,}, {label}", *medians, ratio, target, "x")
        early, late = ours.megabytes.values()
        name = f"Sidecar memory after {STEPS:,} steps, {label}"
        yield Figure(name, f"{late:.1f} MB", f"{early:.1f} MB after {WINDOW}", late, 60, "MB")
