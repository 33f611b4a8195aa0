"""From starting the host to its first request, in pairs of alternating order."""

import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure, ms
from gungnir_loop.testing import RealHost, Reply, Request, ScriptedModel, say
from gungnir_loop.testing.real_host import DriverName

PAIRS = 21


def measure(scratch: Path) -> Iterator[Figure]:
    arrivals: list[float] = []

    def answer(_: Request) -> Reply:
        arrivals.append(time.perf_counter())
        return say("Done.")

    def start(driver: DriverName) -> float:
        command = [*host.command(driver=driver), "Say done"]
        began = time.perf_counter()
        host.run(command).check_returncode()
        return arrivals.pop() - began

    with ScriptedModel() as model:
        model.otherwise = answer
        host = RealHost(scratch, model)
        drivers: list[DriverName] = ["gungnir", "stock"]
        pairs = []
        for _ in range(1 + PAIRS):
            drivers.reverse()
            pairs.append({driver: start(driver) for driver in drivers})
    del pairs[0]  # it fills the caches
    ours, stock = (statistics.median(pair[key] for pair in pairs) for key in ("gungnir", "stock"))
    ratio = statistics.median(pair["gungnir"] / pair["stock"] for pair in pairs)
    yield Figure("Start to first request", ms(ours), f"stock {ms(stock)}", ratio, 1.10, "x")
