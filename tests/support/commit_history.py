"""A small repository with a history, and the benchmarks' command line to point at it."""

import subprocess
import sys
from pathlib import Path

from support.projects import LANGUAGES, Project

PYTHON = LANGUAGES["unittest"]
COMMAND = "python -m unittest discover -s tests"
ZERO, TWO = ("zero", 0, 0, 0), ("two", 1, 1, 2)


class History(Project):
    def add(self, message, files):
        self.change(files)
        git = "git -c user.name=u -c user.email=u@example.org"
        self.user.unconfined(f"git init -q && git add -A && {git} commit -qm '{message}'")

    def command(self, name, *options):
        keep = ("--keep", str(self.user.folder / "kept é"))
        return [sys.executable, "-m", "benchmarks", name, str(self.root), *keep, *options]

    def benchmark(self, name, *options):
        return subprocess.run(
            self.command(name, *options),
            cwd=Path(__file__).parents[2],
            env=self.user.env,
            capture_output=True,
            encoding="utf-8",
        )


def rows_of(output):
    """The cells of Markdown tables, by each row's first."""
    lines = [line.strip("|").split("|") for line in output.splitlines() if line.startswith("| ")]
    return {cells[0].strip(): [cell.strip() for cell in cells[1:]] for cells in lines}
