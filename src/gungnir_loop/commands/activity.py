"""Whether a run is at work in a folder. The ledger cannot tell that from a run that was killed."""

import contextlib
import fcntl
from collections.abc import Iterator
from pathlib import Path

from gungnir_loop.workspace.store import Store

_MARKER = "at-work"


@contextlib.contextmanager
def working_in(root: Path, home: Path) -> Iterator[None]:
    store = Store.of(root.resolve(), home.resolve())
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError):  # the ledger will say what is wrong with this home
            store.make_folder()
            fcntl.flock(held.enter_context((store.folder / _MARKER).open("a")), fcntl.LOCK_SH)
        yield


def is_worked_in(root: Path, home: Path) -> bool:
    try:
        with (Store.of(root.resolve(), home.resolve()).folder / _MARKER).open() as marker:
            fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
