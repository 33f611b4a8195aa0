"""How long after its time limit a run's turn is closed."""

from collections.abc import Iterator
from pathlib import Path

import gungnir_loop
from benchmarks.figures import Figure, ms
from gungnir_loop.testing import RealHost, Reply, ScriptedModel, bash

LIMIT_SECONDS = 3
HANGS = {"a request": Reply(fault="keep-alive"), "a command": bash("sleep 600")}


def measure(scratch: Path) -> Iterator[Figure]:
    for name, hang in HANGS.items():
        with ScriptedModel(hang) as model:
            host = RealHost(scratch / name, model)
            gungnir_loop.run("Wait", max_time=f"{LIMIT_SECONDS}s", cwd=host.workspace, env=host.env)
        (log,) = host.logs()
        times = {event["type"]: event["time"] / 1000 for event in log.events}
        late = times["turn/end"] - times["turn/start"] - LIMIT_SECONDS
        yield Figure(f"Time limit to turn end, in {name}", ms(late), "", late * 1000, 1000, "ms")
