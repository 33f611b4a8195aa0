"""On a terminal, a live line for each of the sessions that work side by side."""

import contextlib
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.live import Live
    from rich.text import Text


class _SessionLines:
    def __init__(self) -> None:
        self._live: Live | None = None
        self._lines: dict[str, tuple[str, float]] = {}
        """What each is doing, and when it began its work."""

    def show(self, who: str, doing: str) -> None:
        """Show what a session is doing on its line, and start the live display if needed."""
        from rich.console import Console  # This is slow to import, and only a terminal needs it.
        from rich.live import Live

        self._lines[who] = doing, self._lines.get(who, ("", time.monotonic()))[1]
        if self._live is None:
            self._live = Live(
                console=Console(stderr=True),
                get_renderable=self._text,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            with contextlib.suppress(OSError):  # The terminal may have closed.
                self._live.start(refresh=True)

    def remove(self, who: str) -> None:
        self._lines.pop(who, None)
        if not self._lines:
            self._stop()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Hide the live lines within the block, to make room for a line of text."""
        self._stop()
        yield
        for who, (doing, _) in [*self._lines.items()]:
            self.show(who, doing)

    def _stop(self) -> None:
        live, self._live = self._live, None
        if live is not None:
            with contextlib.suppress(OSError):
                live.stop()

    def _text(self) -> "Text":
        """Render one line for each session, with its name, elapsed time and activity."""
        from rich.text import Text

        now = time.monotonic()
        lines = (
            f"  {who:<10} {now - began:4.0f}s  {doing}"
            for who, (doing, began) in sorted(self._lines.copy().items())
        )
        return Text("\n".join(lines), no_wrap=True, overflow="ellipsis")


session_lines = _SessionLines()
