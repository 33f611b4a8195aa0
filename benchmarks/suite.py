"""What the `tests` check adds to a suite of 10,000 tests."""

import os
import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import anyio
import attrs

from benchmarks.figures import Figure, ms
from gungnir_loop.checks import CommandResult, Status
from gungnir_loop.commands.local_judge import local_judge
from gungnir_loop.contract.options import ContractOptions
from gungnir_loop.judge.kinds.tests import Tests
from gungnir_loop.judge.lock import take_lock
from gungnir_loop.place import Place
from gungnir_loop.sandbox.executor import Executor
from gungnir_loop.workspace.views.interface import Mount

FILES, TESTS_EACH = 100, 100
_COMMAND = f"{shlex.quote(sys.executable)} -m pytest -q"
_ENV = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}


@attrs.frozen
class _Timed(Executor):
    seconds: list[float] = attrs.field(factory=list)

    async def run(
        self, command: str, timeout: float, mounts: Sequence[Mount] = ()
    ) -> CommandResult:
        began = time.perf_counter()
        ran = await super().run(command, timeout, mounts)
        self.seconds.append(time.perf_counter() - began)
        return ran


def measure(scratch: Path) -> Iterator[Figure]:
    root, home, kinds = scratch / "workspace", scratch / "home", [Tests()]
    _write_project(root)
    _plain_run(root)  # as on a developer's machine, the tests are compiled already
    contract = ContractOptions(tests=_COMMAND).to_contract(kinds, root)
    judge = local_judge(contract, take_lock(contract, root, home), Place(root, home, _ENV), kinds)
    timed = _Timed(judge.executor.confinement)
    judge = anyio.run(attrs.evolve(judge, executor=timed).with_baselines)
    pairs = [(timed.seconds[0], _plain_run(root))]

    (root / "calc.py").write_text("def double(number):\n    return abs(number) * 2\n")
    new_test = "import calc\n\ndef test_sign():\n    assert calc.double(-1) == 2\n"
    (root / "test_sign.py").write_text(new_test)
    timed.seconds.clear()
    began = time.perf_counter()
    [verdict] = anyio.run(judge.judge).verdicts
    around = time.perf_counter() - began - sum(timed.seconds)
    assert verdict.status is Status.PASS, verdict.summary
    pairs.append((timed.seconds[0], _plain_run(root)))  # The later runs are narrowed.

    watched, plain = map(statistics.median, zip(*pairs, strict=True))
    ours = around + max(watched - plain, 0)
    name = f"Own time in a claim on {FILES * TESTS_EACH:,} empty pytest tests"
    parts = f"{ms(ours)}, of which {ms(around)} outside the runner"
    yield Figure(name, parts, f"one bare run {ms(plain)}", 100 * ours / plain, 10, "%")


def _write_project(root: Path) -> None:
    root.mkdir()
    (root / ".gitignore").write_text("__pycache__\n.pytest_cache\n")
    (root / "calc.py").write_text("def double(number):\n    return number * 2\n")
    tests = (
        f"def test_{n}():\n    assert calc.double({n}) == {n * 2}\n" for n in range(TESTS_EACH)
    )
    text = "\n".join(["import calc\n", *tests])
    for number in range(FILES):
        (root / f"test_part{number}.py").write_text(text)


def _plain_run(root: Path) -> float:
    began = time.perf_counter()
    subprocess.run(_COMMAND, shell=True, cwd=root, env=_ENV, check=True, capture_output=True)
    return time.perf_counter() - began
