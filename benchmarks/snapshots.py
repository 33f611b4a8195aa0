"""Snapshots of a large workspace beside git, and what one adds to the start of a run."""

import shutil
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure, ms
from gungnir_loop.contract.model import Contract
from gungnir_loop.judge.lock import take_lock
from gungnir_loop.testing import RealHost, Reply, Request, ScriptedModel, call, say
from gungnir_loop.workspace.snapshots import Snapshots
from gungnir_loop.workspace.store import stores_folder

FOLDERS, FILES_EACH = 1000, 100
LATER_PAIRS, START_ROUNDS = 9, 11
_SETTLE_SECONDS = 2.5  # both tools reread files that are younger than this
_CONTRACT = 'protect = ["package0/"]\n[[check]]\nrun = "true"\n'


def measure(scratch: Path) -> Iterator[Figure]:
    with ScriptedModel() as model:
        host = RealHost(scratch, model)
        fill(host.workspace, FOLDERS)
        yield from _beside_git(host.workspace, scratch / "other home")
        yield _sidecar_memory(host)


def measure_start(scratch: Path) -> Iterator[Figure]:
    arrivals: list[float] = []

    def answer(_: Request) -> Reply:
        arrivals.append(time.perf_counter())
        return say("Done.")

    def start(command: list[str]) -> float:
        shutil.rmtree(stores_folder(host.home), ignore_errors=True)  # so each is a first snapshot
        began = time.perf_counter()
        host.run([*command, "Say done"]).check_returncode()
        return arrivals.pop() - began

    with ScriptedModel() as model:
        model.otherwise = answer
        host = RealHost(scratch, model)
        fill(host.workspace, 1000 // FILES_EACH)
        (contract := scratch / "contract.toml").write_text(_CONTRACT)
        commands = {
            "`gungnir run`": [
                sys.executable,
                "-m",
                "gungnir_loop",
                "run",
                f"--contract={contract}",
            ],
            "`dsh`": ["env", f"GUNGNIR_CONTRACT={contract}", *host.command()],
            "stock": host.command(driver="stock"),
        }
        order, rounds = list(commands), []
        for _ in range(1 + START_ROUNDS):
            order.append(order.pop(0))
            rounds.append({name: start(commands[name]) for name in order})
    del rounds[0]  # it fills the caches
    for name, target in zip(commands, (1.15, 1.10), strict=False):
        ours, stock = (statistics.median(each[key] for each in rounds) for key in (name, "stock"))
        ratio = statistics.median(each[name] / each["stock"] for each in rounds)
        title = f"Start of {name} to first request, with a snapshot of 1,000 files"
        yield Figure(title, ms(ours), f"stock {ms(stock)}", ratio, target, "x")


def fill(root: Path, folders: int) -> None:
    """Files of about 1 kB, no two alike."""
    (root / ".gitignore").write_text("".join(f"*.ext{n}\nbuild{n}/\n" for n in range(20)))
    for number in range(folders):
        folder = root / f"package{number // 40}" / f"module{number}"
        folder.mkdir(parents=True)
        for file in range(FILES_EACH):
            lines = (f"value_{line} = {number * file * line} + {number}\n" for line in range(40))
            (folder / f"file{file}.py").write_text(f"# {file}\n{''.join(lines)}")
    time.sleep(_SETTLE_SECONDS)


def _beside_git(root: Path, home: Path) -> Iterator[Figure]:
    def git(*arguments: str) -> float:
        settings = ["user.name=bench", "user.email=bench@example.invalid", "gc.auto=0"]
        command = ["git", *(word for each in settings for word in ("-c", each)), *arguments]
        began = time.perf_counter()
        subprocess.run(command, cwd=root, check=True, capture_output=True)
        return time.perf_counter() - began

    git("init")
    began = time.perf_counter()
    lock = take_lock(Contract(), root, home)
    ours, theirs = time.perf_counter() - began, git("add", "-A")
    assert lock.snapshot, lock.no_snapshot
    files = f"{FOLDERS * FILES_EACH:,} files"
    other = f"`git add -A` {ms(theirs)}"
    yield Figure(f"First snapshot of {files}", ms(ours), other, ours / theirs, 2, "x")

    git("commit", "--no-gpg-sign", "-qm", "Files")
    git("status")
    pairs = []
    for number in range(LATER_PAIRS):
        for folder in range(0, FOLDERS, FOLDERS // 10):
            (root / f"package{folder // 40}/module{folder}/file0.py").write_text(
                f"{folder} {number}"
            )
        ours = timeit.timeit(lambda: Snapshots(root, home).take(lock.ignore_rules), number=1)
        pairs.append((ours, git("status")))
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    ratio = statistics.median(a / b for a, b in pairs)
    title = "A later one, with ten of them changed"
    yield Figure(title, ms(ours), f"`git status` {ms(theirs)}", ratio, 1.5, "x")


def _sidecar_memory(host: RealHost) -> Figure:
    """Under plain `dsh`, where the sidecar takes the first snapshot itself."""
    peaks: list[float] = []

    def note_peak(_: Request) -> Reply:
        listed = ["ps", "-ww", "-o", "pid=,args=", "--ppid", str(running.pid)]
        children = subprocess.run(listed, capture_output=True, text=True, check=True).stdout
        (pid,) = (line.split()[0] for line in children.splitlines() if "dsh.sidecar" in line)
        status = Path(f"/proc/{pid}/status").read_text()
        peaks.append(int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6)
        return say("Done.")

    def shell(command: str) -> Reply:
        return call("bash", command=command, description="Work")

    (contract := host.root / "contract.toml").write_text(_CONTRACT.replace("true", "test -f b"))
    host.model.script(shell("touch a"), say("Done."), shell("touch a2"), say("Done."))
    host.model.script(shell("touch b"), note_peak)
    env = host.env | {"GUNGNIR_CONTRACT": str(contract)}
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        [*host.command(), "Work"], cwd=host.workspace, env=env, stdin=quiet, stdout=quiet
    ) as running:
        assert running.wait() == 0
    title = "Peak sidecar memory there, after the lock and two claims"
    return Figure(title, f"{peaks[0]:.1f} MB", "", peaks[0], 100, "MB")
