"""How long a view takes to be ready, in a large project with its dependencies installed."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import anyio

from benchmarks.figures import Figure, ms
from gungnir_loop.judge.check_files import Work
from gungnir_loop.place import Place
from gungnir_loop.sandbox.executor import Executor
from gungnir_loop.workspace.scanner import Workspace
from gungnir_loop.workspace.views.interface import Scene
from gungnir_loop.workspace.views.work import WorkView

FILES, FILES_IN_A_FOLDER, INSTALLED_FILES, INSTALLED_BYTES = 30_000, 20, 20_000, 500_000_000
_ROUNDS = 5
_COMMIT = "git init -q && git add -A && git -c user.name=a -c user.email=a -c gc.auto=0 commit -qma"


def measure(scratch: Path) -> Iterator[Figure]:
    root, home = scratch / "workspace", scratch / "home"
    _write(root / "src", FILES, 2000)
    _write(root / "node_modules", INSTALLED_FILES, INSTALLED_BYTES // INSTALLED_FILES)
    (root / ".gitignore").write_text("node_modules\n")
    subprocess.run(_COMMIT, shell=True, cwd=root, check=True)
    os.sync()
    workspace = Workspace(root, hidden=home)

    executor = Executor.local(Place(root, home, os.environ), no_sandbox=True)

    def next_scene() -> Scene:
        """Change one file, as between two claims."""
        (root / "src/0/0.js").write_text(str(time.time_ns()))
        return Scene(*Work.save(workspace))

    async def open_for_a_check(as_copy: bool) -> float:
        scene, view = next_scene(), executor.view_of(workspace, as_copy)
        began = time.perf_counter()
        async with view.open(scene):  # trying the mounts is a part of it
            seconds = time.perf_counter() - began
            view.written()  # as after each run
        has_overlays = any(mount.kind == "overlay" for mount in view.mounts)
        assert as_copy or has_overlays, "this machine has no overlays"
        return seconds

    def copy_for_a_model() -> float:
        scene, began = next_scene(), time.perf_counter()
        view = WorkView.new(root, home, as_copy=True)
        view.fill(scene, workspace.ignore_rules)
        seconds = time.perf_counter() - began
        view.discard()
        return seconds

    def first_and_later(fill: Callable[[], float]) -> tuple[float, float]:
        return fill(), statistics.median(fill() for _ in range(_ROUNDS))

    name = f"A view of {FILES:,} files and a {INSTALLED_BYTES // 10**6} MB node_modules"
    first, later = first_and_later(lambda: anyio.run(open_for_a_check, False))
    yield Figure(f"{name}, the first time", ms(first), "", first, 2, "s")
    yield Figure("The same, later", ms(later), "", later * 1000, 300, "ms")
    copies = {"a check": lambda: anyio.run(open_for_a_check, True), "a model": copy_for_a_model}
    for user, fill in copies.items():
        first, later = first_and_later(fill)
        text = f"{ms(later)}; {ms(first)} the first time"
        yield Figure(f"The same as a copy, for {user}", text, "", later * 1000, 500, "ms")


def _write(top: Path, files: int, size: int) -> None:
    for number in range(files):
        folder = top / str(number // FILES_IN_A_FOLDER)
        folder.mkdir(parents=True, exist_ok=True)
        line = f"export const value{number} = {number}\n"
        (folder / f"{number % FILES_IN_A_FOLDER}.js").write_text(line * (size // len(line)))
