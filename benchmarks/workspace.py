"""The state of a large workspace at a second look, beside `git status`."""

import statistics
import subprocess
import time
import timeit
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure, ms
from gungnir_loop.workspace.scanner import Workspace

FOLDERS, FILES_EACH = 1000, 100
_SETTLE_SECONDS = 2.5  # both tools reread files that are younger than this


def measure(scratch: Path) -> Iterator[Figure]:
    (scratch / ".gitignore").write_text("".join(f"*.ext{n}\nbuild{n}/\n" for n in range(20)))
    for number in range(FOLDERS):
        folder = scratch / f"package{number // 40}" / f"module{number}"
        folder.mkdir(parents=True)
        for file in range(FILES_EACH):
            (folder / f"file{file}.py").write_text(f"value = {file}\n" * 20)
    time.sleep(_SETTLE_SECONDS)
    settings = [
        "-c",
        "user.name=bench",
        "-c",
        "user.email=bench@example.invalid",
        "-c",
        "gc.auto=0",
    ]

    def git(*arguments: str) -> None:
        subprocess.run(["git", *settings, *arguments], cwd=scratch, check=True, capture_output=True)

    git("init")
    git("add", ".")
    git("commit", "--no-gpg-sign", "-qm", "Files")
    git("status")
    workspace = Workspace(scratch)

    def look() -> float:
        return timeit.timeit(lambda: workspace.tree().digest, number=1)

    first = look()
    pairs = [(look(), timeit.timeit(lambda: git("status"), number=1)) for _ in range(9)]
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    name = f"Workspace of {FOLDERS * FILES_EACH:,} files, second look (the first: {first:.1f} s)"
    ratio = statistics.median(a / b for a, b in pairs)
    yield Figure(name, ms(ours), f"`git status` {ms(theirs)}", ratio, 5, "x")
