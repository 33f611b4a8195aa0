"""The line on a terminal that names the running check and counts its time."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress


class _Timer:
    def __init__(self) -> None:
        self._shown: Progress | None = None

    def start(self, name: str) -> None:
        """Show the check's name and a running clock on standard error, replacing the last."""
        from rich.console import Console  # This is slow to import, and only a terminal needs it.
        from rich.progress import Progress, TextColumn, TimeElapsedColumn

        self.stop()
        self._shown = Progress(
            TextColumn("  checking {task.description}", markup=False),
            TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            refresh_per_second=2,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._shown.add_task(name, total=None)
        with contextlib.suppress(OSError):  # The terminal may have closed.
            self._shown.start()

    def stop(self) -> None:
        shown, self._shown = self._shown, None
        if shown is not None:
            with contextlib.suppress(OSError):
                shown.stop()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Hide the timer within the block, to make room for a line of text."""
        shown = self._shown
        self.stop()
        yield
        if shown is not None:
            self._shown = shown
            shown.start()


timer = _Timer()
