"""Telling the user's edits from the model's, so that going back to the lock spares them.

The model writes only while one of its tools runs, and the ledger says when that was.
"""

import contextlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from gungnir_loop.ledger.run_state import RunEvent, RunState
from gungnir_loop.ledger.store import Event
from gungnir_loop.workspace.snapshots import Snapshots

Span: TypeAlias = tuple[float, float]

_FILE_CLOCK_LAG = 0.02  # the kernel stamps files from a clock that moves in ticks
_TOOL_SECONDS_BEFORE_A_KILL = 10


def tool_times(events: Iterable[Event]) -> list[Span]:
    """From each reply until its calls are done, or until the jobs that it waited for are."""
    spans: list[Span] = []
    replied: dict[str, float] = {}
    root, latest = "", 0.0

    def close(agent: str, time: float) -> None:
        if agent in replied:
            spans.append((replied.pop(agent) - _FILE_CLOCK_LAG, time))

    def close_after_a_kill() -> None:
        close(root, max(latest, replied.get(root, 0) + _TOOL_SECONDS_BEFORE_A_KILL))

    for kind, data, time in events:
        if kind == RunEvent.REPLY:
            replied[data["agent"]] = time
        elif kind == RunEvent.CALLS:
            close(data["agent"], time)
        elif kind == RunEvent.REQUEST and not data["subagent"]:
            close(root := data["agent"], time)
        elif kind == RunEvent.ENDED or (kind == RunEvent.CLAIM and data["kind"] == "answer"):
            close(root, time)
        elif kind == RunEvent.TURN:
            close_after_a_kill()
        latest = time
    close_after_a_kill()
    return spans


def sort_edits(state: RunState, tools_ran: Sequence[Span], home: Path) -> dict[str, Any]:
    """The fields of a `USER_EDITS` event. It blocks, and may raise `NoSnapshot`."""
    assert state.lock is not None and state.lock.snapshot is not None
    root = Path(state.workspace)
    snapshots = Snapshots(root, home)
    now = snapshots.take(state.lock.ignore_rules)
    paths = []
    for path in snapshots.differences(state.edits_sorted_at or state.lock.snapshot, now):
        with contextlib.suppress(OSError):  # to bring back a removed file loses nothing
            written = (root / path).lstat().st_ctime
            if not any(start <= written <= end for start, end in tools_ran):
                paths.append(path)
    return {"paths": paths, "snapshot": now}
