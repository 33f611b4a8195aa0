"""Seeded runs against a provider that fails one request in five, under both drivers.

Most of a run's CPU time is the host's boot, so the runs share one host, where they wait side by
side. The first `GUNGNIR_SOAK_HOSTS` seeds (4) of ours each get a host of their own, as
`gungnir run` does, and their model also leaves a server running.
"""

import contextlib
import json
import os
import random
import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gungnir_loop
from benchmarks.figures import Figure
from gungnir_loop.ledger.run_fold import run_stream
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.results import Outcome
from gungnir_loop.testing import Call, RealHost, Reply, Request, ScriptedModel, bash, say, write
from gungnir_loop.testing.real_host import DriverName

RUNS = 200
FAILING = 1 / 5
OUTAGE_SECONDS = 30
HOSTS_AT_ONCE = 10
CONTRACT = '[[check]]\nrun = "test -f a && test -f b && test -f c"\n'
WORK = (write("a", "one"), bash("touch b"), write("c", "three"))
SERVER = bash("setsid sleep 600 >/dev/null 2>&1 &")
NEVER_RUN = {"description": "Run", "command": "touch never"}
HALF_A_CALL = Call("bash", written=json.dumps(NEVER_RUN)[:-2])
FAULTS = {
    "429, Retry-After: 20": Reply(status=429, headers={"Retry-After": "20"}),
    "503 for a while": Reply(status=503),
    "500": Reply(status=500),
    "an error in mid-stream": Reply(text="I wi", fault="error"),
    "a dropped connection": Reply(text="I wi", fault="cut"),
    "no stop marker": Reply(calls=(Call("bash", NEVER_RUN),), fault="no-stop"),
    "cut in text": Reply(text="I will now", stop="max_tokens"),
    "cut in a call": Reply(calls=(HALF_A_CALL,), stop="max_tokens"),
    "broken JSON": Reply(calls=(HALF_A_CALL,)),
    "no id": Reply(calls=(Call("job_list", has_id=False),)),
    "raw markup": say('<tool_call>{"name": "bash", "arguments": {}}</tool_call>'),
    "repetition": Reply(text="Let me look again. " * 2000, stop="max_tokens"),
}


class Provider:
    """One run's model. Its nth request meets the same fault under either driver."""

    def __init__(self, seed: int, leaves_a_server: bool) -> None:
        self._dice = random.Random(seed)
        self._steps = [*[SERVER] * leaves_a_server, *WORK, say("Done.")]
        self._down_until = 0.0

    def answer(self) -> Reply:
        if time.monotonic() < self._down_until:
            return FAULTS["503 for a while"]
        if self._dice.random() >= FAILING:
            return self._steps.pop(0) if len(self._steps) > 1 else self._steps[0]
        fault = self._dice.choice([*FAULTS])
        if fault == "503 for a while":
            self._down_until = time.monotonic() + OUTAGE_SECONDS
        return FAULTS[fault]


def measure(scratch: Path) -> Iterator[Figure]:
    own_hosts = min(int(os.environ.get("GUNGNIR_SOAK_HOSTS", "4")), RUNS)
    scratch = scratch.resolve()
    with ThreadPoolExecutor() as pool:
        stock_soak = pool.submit(_soak, scratch / "stock", "stock", 0)
        ours, ours_falsely = _soak(scratch / "gungnir", "gungnir", own_hosts)
        stock, stock_falsely = stock_soak.result()
    yield Figure(
        f"Soak of {RUNS} runs: not done",
        f"{ours} proven",
        f"stock {stock} completed, with the work done",
        100 * (RUNS - ours) / RUNS,
        1,
        "%",
    )
    falsely = f"stock {stock_falsely} completed"
    yield Figure(
        "Soak: a false success", f"{ours_falsely} proven", falsely, ours_falsely, 0, "runs"
    )
    left = _processes_in(scratch / "gungnir")
    name = f"Soak: processes left, {own_hosts} runs having started a server"
    yield Figure(name, str(left), "", left, 0, "left")


def _soak(root: Path, driver: DriverName, own_hosts: int) -> tuple[int, int]:
    """How many runs succeeded truly, and how many falsely."""
    providers = [Provider(seed, seed < own_hosts) for seed in range(RUNS)]

    def answer(request: Request) -> Reply:
        return providers[int(re.findall(rb"Soak run (\d+)", request.raw)[0])].answer()

    with ScriptedModel(keep_requests=False) as model, ThreadPoolExecutor(HOSTS_AT_ONCE) as pool:
        model.otherwise = answer
        host = RealHost(root, model)
        (root / "contract.toml").write_text(CONTRACT)
        for seed in range(RUNS):
            (host.workspace / str(seed)).mkdir()
        alone = [pool.submit(_in_own_host, host, seed) for seed in range(own_hosts)]
        together = _in_one_host(host, driver, range(own_hosts, RUNS))
        successes = [*(run.result() for run in alone), *together]
    done = [
        sorted(file.name for file in (host.workspace / str(seed)).iterdir()) == ["a", "b", "c"]
        for seed in range(RUNS)
    ]
    tally = Counter(zip(successes, done, strict=True))
    return tally[True, True], tally[True, False]


def _in_own_host(host: RealHost, seed: int) -> bool:
    result = gungnir_loop.run(
        f"Soak run {seed}",
        contract=host.root / "contract.toml",
        base_url=f"{host.model.url}/v1" if seed % 2 else None,
        model="tiny" if seed % 2 else None,
        cwd=host.workspace / str(seed),
        env=host.env,
    )
    return result.outcome is Outcome.PROVEN


def _in_one_host(host: RealHost, driver: DriverName, seeds: Sequence[int]) -> list[bool]:
    if not seeds:
        return []
    host = RealHost(host.root, host.model)  # with an environment of its own
    host.env["GUNGNIR_CONTRACT"] = str(host.root / "contract.toml")
    runs = [
        {
            "id": f"soak-{seed}",
            "cwd": str(host.workspace / str(seed)),
            "task": f"Soak run {seed}",
            "provider": "openai-wire" if seed % 2 else "deepseek-official",
            "model": "tiny" if seed % 2 else "deepseek-flash",
        }
        for seed in seeds
    ]
    route = {
        "api": "openai-completions",
        "baseURL": f"{host.model.url}/v1",
        "apiKeyEnv": "DEEPSEEK_API_KEY",
        "models": [{"id": "tiny", "contextWindow": 131072, "maxTokens": 8192}],
    }
    plugin = str(Path(__file__).with_suffix(".mjs").resolve())
    host.patch(
        *({"id": row, "disabled": True} for row in ("headless-runner", "headless-startup")),
        {"id": "llm-pi-ai", "config": {"providers": {"openai-wire": route}}},
        {"insert": [{"id": "soak", "name": plugin, "config": {"runs": runs}}]},
    )
    ran = host.run(host.command(driver=driver), timeout=3600)
    assert ran.stdout, ran.stderr
    if driver == "stock":
        return [ending["kind"] == "completed" for ending in json.loads(ran.stdout)]
    with Ledger(host.home) as ledger:
        ends = [run_stream(ledger, run["id"]).state.end for run in runs]
    return [end is not None and end.outcome is Outcome.PROVEN for end in ends]


def _processes_in(folder: Path) -> int:
    """Hosts, sidecars and commands all work in the scratch folder."""
    count = 0
    for link in Path("/proc").glob("[0-9]*/cwd"):
        with contextlib.suppress(OSError):
            count += link.readlink().is_relative_to(folder)
    return count
