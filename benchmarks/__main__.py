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
    side_by_side,
    snapshots,
    soak,
    startup,
    steps,
    suite,
    views,
    workspace,
)
from benchmarks.arms.command import arms
from benchmarks.claim import claim
from benchmarks.history.command import history
from benchmarks.history.signs import signs
from benchmarks.patches.command import patches

BENCHMARKS = {
    "steps": steps.measure,
    "startup": startup.measure,
    "check": check.measure,
    "agents": agents.measure,
    "deadline": deadline.measure,
    "workspace": workspace.measure,
    "snapshots": snapshots.measure,
    "snapshot-start": snapshots.measure_start,
    "views": views.measure,
    "ledger": ledger.measure,
    "suite": suite.measure,
    "side-by-side": side_by_side.measure,
    "soak": soak.measure,
}
COMMANDS = {"history": history, "signs": signs, "arms": arms, "patches": patches, "claim": claim}
"""These take a repository or a folder, so they run only when named."""


def main(names: list[str]) -> None:
    if names and names[0] in COMMANDS:
        COMMANDS[names[0]](names[1:], prog_name=f"python -m benchmarks {names[0]}")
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
