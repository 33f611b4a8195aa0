"""The files that take this command's own output, as in `gungnir run … | tee log`.

They are nobody's work, and a swap or an undo would cut them off from whatever is writing them.
"""

import contextlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path


def own_output(root: Path) -> set[str]:
    """What the processes of this shell job hold open for writing. Only Linux tells."""
    found = set()
    for descriptor in _descriptors_of_the_job():
        with contextlib.suppress(OSError):
            path = descriptor.readlink()
            if (
                path.is_relative_to(root)
                and descriptor.lstat().st_mode & stat.S_IWUSR
                and path.is_file()
            ):
                found.add(str(path.relative_to(root)))
    return found


def _descriptors_of_the_job() -> Iterator[Path]:
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if os.getpgid(int(process.name)) == os.getpgrp():
                yield from (process / "fd").iterdir()
