"""Whether a run is at work in a folder."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from gungnir_loop.ledger.liveness import holding_marker, is_held
from gungnir_loop.workspace.store import Store

_MARKER = "at-work"


@contextlib.contextmanager
def working_in(root: Path, home: Path) -> Iterator[None]:
    store = Store.of(root.resolve(), home.resolve())
    with contextlib.suppress(OSError):  # the ledger will say what is wrong with this home
        store.make_folder()
    with holding_marker(store.folder / _MARKER):
        yield


def is_worked_in(root: Path, home: Path) -> bool:
    return is_held(Store.of(root.resolve(), home.resolve()).folder / _MARKER)
