"""`gungnir check` in its sandbox, beside a stock headless run of one request."""

import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure, ms
from gungnir_loop.testing import RealHost, ScriptedModel, say

PAIRS = 15


def measure(scratch: Path) -> Iterator[Figure]:
    with ScriptedModel() as model:
        model.otherwise = say("Done.")
        host = RealHost(scratch, model)
        del host.env["DSH_PERMISSION_MODE"]

        def pair() -> tuple[float, float]:
            began = time.perf_counter()
            host.gungnir("check", "--check", "true").check_returncode()
            checked = time.perf_counter()
            host.headless("Say done", driver="stock").check_returncode()
            return checked - began, time.perf_counter() - checked

        pairs = [pair() for _ in range(1 + PAIRS)][1:]  # the first fills the caches
    ours, stock = map(statistics.median, zip(*pairs, strict=True))
    ratio = statistics.median(a / b for a, b in pairs)
    name = "`gungnir check --check true`"
    yield Figure(name, ms(ours), f"a stock run {ms(stock)}", ratio, 0.35, "x")
