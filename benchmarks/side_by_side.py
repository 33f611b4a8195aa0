"""What an examiner and parallel attempts add to a run's time, and each session's memory."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gungnir_loop
from benchmarks.figures import Figure
from gungnir_loop.results import Outcome
from gungnir_loop.testing import RealHost, Reply, Request, ScriptedModel, bash, say

STEPS = 30
_TEST = "import lib, unittest\nclass T(unittest.TestCase):\n    def test(self): assert lib.N {}\n"


def measure(scratch: Path) -> Iterator[Figure]:
    alone, megabytes = _run(scratch / "alone")
    for name, target, sessions, options in (
        ("an examiner", 1.15, 2, {"examiner": "deepseek-v4-pro"}),
        ("four parallel attempts", 1.3, 4, {"attempts": 4, "parallel": True}),
    ):
        seconds, together = _run(scratch / name, **options)
        title = f"{STEPS} steps of a second with {name}, less the wait for verdicts"
        yield Figure(title, f"{seconds:.1f} s", f"{alone:.1f} s", seconds / alone, target, "x")
        each = together / sessions
        title = f"Memory of each session with {name}"
        yield Figure(title, f"{each:.0f} MB", f"{megabytes:.0f} MB", each / megabytes, 1.1, "x")


def _run(root: Path, **options: Any) -> tuple[float, float]:
    """Its seconds, and the resident memory of all its sessions' processes before they finish."""
    memory, claims, verdicts = [], [], []

    def answer(request: Request) -> Reply:
        time.sleep(1)
        step = sum(message["role"] == "assistant" for message in request.messages) + 1
        if step == STEPS:
            memory.append(_megabytes_below(os.getpid()))
            claims.append(time.monotonic())
            return say("Done.")
        if step > 1:
            return bash(f"echo $(({step}))")  # A plain echo would count as a stall.
        return bash(f"echo 'N = 2' > lib.py; echo '{_TEST.format('== 2')}' > test_new.py")

    def listen(event: Any) -> None:
        if event["type"] == "verdict":
            verdicts.append(time.monotonic())

    with ScriptedModel(keep_requests=False) as model:
        model.otherwise = answer
        host = RealHost(root, model)
        (host.workspace / "lib.py").write_text("N = 1\n")
        (host.workspace / "test_old.py").write_text(_TEST.format("> 0"))
        tests, began = f"{sys.executable} -m unittest", time.monotonic()
        result = gungnir_loop.run(
            "Raise N", tests=tests, cwd=host.workspace, env=host.env, on_event=listen, **options
        )
        seconds = time.monotonic() - began
    if result.outcome is not Outcome.PROVEN:
        raise RuntimeError(result.reason)
    return seconds - (verdicts[-1] - claims[0]), max(memory)


def _megabytes_below(pid: int) -> float:
    asked = ["ps", "-o", "pid=,rss=,comm=", "--ppid", str(pid)]
    rows = subprocess.run(asked, capture_output=True, text=True, check=False).stdout.splitlines()
    children = [words for words in map(str.split, rows) if words[2] != "ps"]
    return sum(int(rss) * 1024 / 1e6 + _megabytes_below(int(child)) for child, rss, *_ in children)
