"""`python -m benchmarks [NAME…]`: Gungnir beside the stock driver, with a scripted model."""

import os
import platform
import sys
import tempfile
from pathlib import Path

from benchmarks import (
    agents,
    check,
    deadline,
    ledger,
    snapshots,
    soak,
    startup,
    steps,
    suite,
    workspace,
)

BENCHMARKS = {
    "steps": steps.measure,
    "startup": startup.measure,
    "check": check.measure,
    "agents": agents.measure,
    "deadline": deadline.measure,
    "workspace": workspace.measure,
    "snapshots": snapshots.measure,
    "snapshot-start": snapshots.measure_start,
    "ledger": ledger.measure,
    "suite": suite.measure,
    "soak": soak.measure,
}


def main(names: list[str]) -> None:
    if unknown := set(names) - BENCHMARKS.keys():
        sys.exit(f"no benchmark {', '.join(unknown)}; there are {', '.join(BENCHMARKS)}")
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    print(f"Scripted model. {machine}, Python {platform.python_version()}.\n")
    print("| Measure | Gungnir | Compared with | Result | Target | |\n|---|---|---|---|---|---|")
    for name in names or BENCHMARKS:
        with tempfile.TemporaryDirectory(prefix="gungnir-bench-") as scratch:
            for figure in BENCHMARKS[name](Path(scratch)):
                print(figure.row(), flush=True)


main(sys.argv[1:])
