"""A second process that shares the `lstat` calls of a large scan. Threads would gain nothing."""

import contextlib
import marshal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from gungnir_loop.workspace import stat_script


@contextlib.contextmanager
def comparing(
    root: Path, folders: Sequence[tuple[str, str, bytes]]
) -> Iterator[Callable[[], set[str]]]:
    """Start to compare these folders, each a prefix with its files' names and signatures.

    The function that is yielded waits, and returns the prefixes of those known to be unchanged.
    """
    with contextlib.ExitStack() as stack:
        try:
            request = stack.enter_context(tempfile.TemporaryFile())
            marshal.dump((str(root), list(folders)), request)
            request.seek(0)
            command = [sys.executable, "-I", "-S", stat_script.__file__]
            helper = subprocess.Popen(
                command, stdin=request, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, cwd="/"
            )
        except OSError:  # The scan then looks for itself.
            yield set
            return
        stack.enter_context(helper)
        stack.callback(helper.kill)

        def unchanged() -> set[str]:
            output, _ = helper.communicate()
            return marshal.loads(output) if helper.returncode == 0 else set()

        yield unchanged
