"""How long a view takes to be ready, in a large project with its dependencies installed."""

import os
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure, ms
from gungnir_loop.judge.check_files import Work
from gungnir_loop.sandbox.mounting import can_mount
from gungnir_loop.workspace.scanning import Workspace
from gungnir_loop.workspace.views.scene import Scene
from gungnir_loop.workspace.views.view import View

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

    def fill() -> float:
        """With one file changed, as between two claims. Trying the mounts is a part of it."""
        (root / "src/0/0.js").write_text(str(time.time_ns()))
        scene, view = Scene(*Work.save(workspace)), View.of_judge(workspace, home)
        began = time.perf_counter()
        assert view.take()
        view.fill(scene, can_mount)
        seconds = time.perf_counter() - began
        view.written()  # as after each run
        view.release()
        assert any(mount.kind == "overlay" for mount in view.mounts), "this machine has no overlays"
        return seconds

    name = f"A view of {FILES:,} files and a {INSTALLED_BYTES // 10**6} MB node_modules"
    first, later = fill(), statistics.median(fill() for _ in range(_ROUNDS))
    yield Figure(f"{name}, the first time", ms(first), "", first, 2, "s")
    yield Figure("The same, later", ms(later), "", later * 1000, 300, "ms")


def _write(top: Path, files: int, size: int) -> None:
    for number in range(files):
        folder = top / str(number // FILES_IN_A_FOLDER)
        folder.mkdir(parents=True, exist_ok=True)
        line = f"export const value{number} = {number}\n"
        (folder / f"{number % FILES_IN_A_FOLDER}.js").write_text(line * (size // len(line)))
