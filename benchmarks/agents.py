"""Cancel to idle, and the sidecar's memory with a crowd of agents in mid-turn."""

import json
import statistics
import subprocess
import threading
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure, ms, sidecar_megabytes
from gungnir_loop.testing import RealHost, Reply, Request, ScriptedModel, call
from gungnir_loop.testing.real_host import DriverName

CANCELS = 41
CROWD = 32
STEPS_EACH = 10


def measure(scratch: Path) -> Iterator[Figure]:
    stock, _ = _run(scratch / "a", "stock", crowd=0)
    ours, _ = _run(scratch / "b", "gungnir", crowd=0)
    yield Figure(
        "Cancel to idle", ms(ours), f"stock {ms(stock)}", (ours - stock) * 1000, 20, "ms more"
    )
    _, megabytes = _run(scratch / "c", "gungnir", CROWD)
    name = f"Sidecar memory with {CROWD} agents under contracts"
    yield Figure(name, f"{megabytes:.1f} MB", "", megabytes, 60, "MB")


def _run(root: Path, driver: DriverName, crowd: int) -> tuple[float, float]:
    gathered = threading.Barrier(crowd + 1, timeout=120)
    steps: Counter[str | None] = Counter()

    def answer(request: Request) -> Reply:
        if "gather" in request.text:
            steps[request.session] += 1
            if steps[request.session] <= STEPS_EACH:
                return call("read", file_path=f"missing-{steps[request.session]}")
            gathered.wait()
        return Reply(text="Hm", fault="hang")

    with ScriptedModel(keep_requests=False) as model:
        model.otherwise = answer
        host = RealHost(root, model)
        if crowd:
            (root / "contract.toml").write_text('[[check]]\nrun = "true"')
            host.env["GUNGNIR_CONTRACT"] = str(root / "contract.toml")
        plugin = str(Path(__file__).with_suffix(".mjs").resolve())
        host.patch(
            *({"id": row, "disabled": True} for row in ("headless-runner", "headless-startup")),
            {
                "insert": [
                    {"id": "bench", "name": plugin, "config": {"cancels": CANCELS, "crowd": crowd}}
                ]
            },
        )
        with subprocess.Popen(
            host.command(driver=driver), cwd=host.workspace, env=host.env, stdout=subprocess.PIPE
        ) as process:
            try:
                assert process.stdout is not None
                cancel = statistics.median(json.loads(process.stdout.readline()))
                gathered.wait()
                return cancel, sidecar_megabytes(process.pid) if crowd else 0
            finally:
                process.kill()
