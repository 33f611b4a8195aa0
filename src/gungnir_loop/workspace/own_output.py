"""The files that take this command's own output, as in `gungnir run … | tee log`.

They are nobody's work, and a swap or an undo would cut them off from whatever is writing them.
"""

import contextlib
import importlib
import os
import stat
import sys
from collections.abc import Iterator
from pathlib import Path


def own_output(root: Path) -> set[str]:
    """Return the workspace's files that the processes of this shell job hold open for writing."""
    paths = _open_for_writing() if sys.platform == "linux" else _written_by_psutil()
    return {str(p.relative_to(root)) for p in paths if p.is_relative_to(root) and p.is_file()}


def _open_for_writing() -> Iterator[Path]:
    """Yield the files that our process group has open for writing, as `/proc` lists them."""
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if os.getpgid(int(process.name)) != os.getpgrp():
                continue
            for descriptor in (process / "fd").iterdir():
                with contextlib.suppress(OSError):
                    if descriptor.lstat().st_mode & stat.S_IWUSR:
                        yield descriptor.readlink()


def _written_by_psutil() -> Iterator[Path]:
    """List the job's redirected output and tee's files. macOS does not tell how a file is open."""
    psutil = importlib.import_module("psutil")  # It is not installed on Linux.
    for process in psutil.process_iter():
        with contextlib.suppress(OSError, psutil.Error):
            if os.getpgid(process.pid) == os.getpgrp():
                for file in process.open_files():
                    if file.fd in (1, 2) or (file.fd > 2 and process.name() == "tee"):
                        yield Path(file.path)
