"""`python -m benchmarks claim FOLDER`: the wait for a verdict, beside a stop hook's.

Each `FOLDER/NAME/` holds `project/`, a git checkout with its packages installed; `work.patch`, a
fix with its test; and `claim.toml`, with the test `command` and optionally `path`, a list of
folders to put before PATH. The project is copied, and never changed.

A scripted model that takes three seconds a step reads the patch's files, writes them, may run the
command, and says that it is done. Under the stock driver one more run follows, as a stop hook would
make it. That run is the unit of every wait.
"""

import os
import re
import shutil
import tempfile
import time
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from operator import add
from pathlib import Path
from typing import Any, NamedTuple

import attrs
import click

import gungnir_loop
from gungnir_loop.testing import RealHost, Reply, Request, ScriptedModel, bash, call, say, write

STEP_SECONDS = 3
_TASK = "Make the change"
_NARROWED = re.compile(r"\(\d+ tests?\)$")
_COLUMNS = ("Project", "Case", "Verdict", "To first request", "Claim to verdict", "In runs")
_MORE_COLUMNS = ("Target", "Runs before the claim", "Runs after it", "Whole task")


class Timing(NamedTuple):
    """One case. Its runs are the judge's, by their titles."""

    case: str
    verdict: str
    wait: float
    target: float | None = None
    first_request: float | None = None
    whole: float | None = None
    runs_before: Sequence[str] = ()
    runs_after: Sequence[str] = ()

    def cells(self, bare_seconds: float) -> list[str]:
        """Word the case for the table, given how long one bare run takes."""
        ratio, target = self.wait / bare_seconds, ""
        if self.target is not None:
            target = f"{self.target} {'met' if ratio <= self.target else 'MISSED'}"
        waits = _seconds(self.first_request), _seconds(self.wait), f"{ratio:.2f}", target
        runs = _counted(self.runs_before), _counted(self.runs_after)
        return [self.case, self.verdict, *waits, *runs, _seconds(self.whole)]


@attrs.define
class Bench:
    """One project's copy, and the cases that are played in it."""

    host: RealHost
    command: str
    patch: Path
    _requests: list[float] = attrs.field(factory=list, init=False)
    _replies: list[float] = attrs.field(factory=list, init=False)
    _events: list[tuple[float, Mapping[str, Any]]] = attrs.field(factory=list, init=False)

    def cases(self, every_case: bool) -> Iterator[Timing]:
        """Play each case, the stock driver's first."""
        work, test, done = self._work(), bash(self.command), say("Done.")
        yield self._stock([*work, test, done])
        self._git("apply", "--reverse", self.patch)
        timing, session = self._run("The model runs the command last", 0.3, [*work, test, done])
        yield timing
        answer = say("No new test: nothing was to change.")
        yield self._run("The same files in the next turn", 0.1, [answer] * 2, session)[0]
        if every_case:
            self._git("apply", "--reverse", self.patch)
            yield self._run("It never runs it, on a known old state", 1.3, [*work, done])[0]
            yield self._check("`gungnir check`, first", 2.3)
            yield self._check("`gungnir check`, next", 1.3)

    def _work(self) -> list[Reply]:
        """Turn the patch into one step that reads its files and one that writes them."""
        root = self.host.workspace
        lines = self._git("apply", "--numstat", self.patch).splitlines()
        paths = [line.split("\t")[2] for line in lines]
        reads = [call("read", file_path=path) for path in paths if (root / path).exists()]
        self._git("apply", self.patch)
        writes = [write(path, (root / path).read_text(encoding="utf-8")) for path in paths]
        self._git("apply", "--reverse", self.patch)
        return [reduce(add, reads), reduce(add, writes)]

    def _stock(self, replies: Sequence[Reply]) -> Timing:
        began = self._begin(replies)
        self.host.headless(_TASK, driver="stock").check_returncode()
        # The stock sandbox closes tools' caches to the model's run, so only our cases are confined.
        del self.host.env["DSH_PERMISSION_MODE"]
        left = time.monotonic()
        ran = self.host.run(["bash", "-c", self.command], timeout=600)
        if ran.returncode != 0:
            raise click.ClickException(f"`{self.command}` fails on the work:\n{ran.stdout[-2000:]}")
        now, case = time.monotonic(), "Stock driver, the model's run and a hook's"
        first = self._requests[0] - began
        return Timing(case, "exit 0", now - left, None, first, now - began, runs_after=["hook"])

    def _run(
        self, case: str, target: float, replies: Sequence[Reply], resume: str | None = None
    ) -> tuple[Timing, str | None]:
        began = self._begin(replies)
        result = gungnir_loop.run(_TASK, tests=self.command, resume=resume, **self._place())
        claimed, verdicts = self._replies[-1], self._times_of("verdict")
        if not verdicts:
            raise click.ClickException(f"the run ended with no verdict: {result.reason}")
        runs = [(at, event["experiment"]) for at, event in self._events if "experiment" in event]
        return Timing(
            case,
            result.label,
            verdicts[-1] - claimed,
            target,
            self._requests[0] - began,
            time.monotonic() - began,
            [title for at, title in runs if at < claimed],
            [title for at, title in runs if at >= claimed],
        ), result.session

    def _check(self, case: str, target: float) -> Timing:
        began = self._begin([])
        result = gungnir_loop.check(tests=self.command, **self._place())
        runs = [event["experiment"] for _, event in self._events if "experiment" in event]
        return Timing(case, result.label, time.monotonic() - began, target, runs_after=runs)

    def _begin(self, replies: Sequence[Reply]) -> float:
        """Give the model its replies, and return the time at which the case begins."""
        left = iter(replies)

        def reply(_: Request) -> Reply:
            self._requests.append(time.monotonic())
            time.sleep(STEP_SECONDS)
            self._replies.append(time.monotonic())
            return next(left, say("Blocked: the script has ended."))

        self._requests, self._replies, self._events = [], [], []
        self.host.model.otherwise = reply
        return time.monotonic()

    def _place(self) -> dict[str, Any]:
        def hear(event: Mapping[str, Any]) -> None:
            self._events.append((time.monotonic(), event))

        return {"cwd": self.host.workspace, "env": self.host.env, "on_event": hear}

    def _times_of(self, kind: str) -> list[float]:
        return [at for at, event in self._events if event["type"] == kind]

    def _git(self, *arguments: str | Path) -> str:
        ran = self.host.run(["git", *map(str, arguments)])
        if ran.returncode != 0:
            raise click.ClickException(f"{self.patch}: {ran.stderr}")
        return ran.stdout


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("names", nargs=-1)
@click.option("--all", "every_case", is_flag=True, help="Add a model that runs no test, and check.")
def claim(folder: Path, names: Sequence[str], every_case: bool) -> None:
    """Time the verdict on each project under FOLDER, or on those that are named."""
    files = sorted(folder.resolve().glob("*/claim.toml"))
    files = [file for file in files if not names or file.parent.name in names]
    if not files:
        raise click.ClickException(f"{folder} holds no such NAME/claim.toml")
    columns = (*_COLUMNS, *_MORE_COLUMNS)
    click.echo(f"Scripted model, {STEP_SECONDS} s a step. {os.cpu_count()} cores.\n")
    click.echo(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for file in files:
        bare_seconds = 0.0
        for timing in _timings(file, every_case):
            bare_seconds = bare_seconds or timing.wait
            click.echo(f"| {' | '.join([file.parent.name, *timing.cells(bare_seconds)])} |")


def _timings(file: Path, every_case: bool) -> Iterator[Timing]:
    settings = tomllib.loads(file.read_text(encoding="utf-8"))
    # Beside the project, since the sandbox hides the system's temporary folder.
    with tempfile.TemporaryDirectory(dir=file.parent) as scratch, ScriptedModel() as model:
        shutil.copytree(file.parent / "project", Path(scratch, "workspace"), symlinks=True)
        host = RealHost(Path(scratch), model)
        host.env["PATH"] = os.pathsep.join([*settings.get("path", ()), host.env["PATH"]])
        yield from Bench(host, settings["command"], file.parent / "work.patch").cases(every_case)


def _seconds(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds:.1f} s"


def _counted(titles: Sequence[str]) -> str:
    narrowed = sum(_NARROWED.search(title) is not None for title in titles)
    return f"{len(titles) - narrowed} whole, {narrowed} narrowed"
