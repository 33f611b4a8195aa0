"""Compares session logs."""

from collections.abc import Collection, Sequence
from pathlib import Path

import attrs

from gungnir_loop.diff.call_order import (
    HOST_PARALLEL_TOOLS,
    OrderedEvent,
    canonical_order,
    overlapping_tools,
)
from gungnir_loop.diff.divergence import Divergence, ShownEvent, first_divergence
from gungnir_loop.diff.invariants import renumbered, violations
from gungnir_loop.diff.normalization import CLOCK, Renamer, without_clocks
from gungnir_loop.errors import UsageError
from gungnir_loop.host.session_log import FORMAT_VERSION, SessionLog, find_logs, read_log


@attrs.frozen
class Side:
    path: str
    sessions: int
    events: int
    violations: list[str]


@attrs.frozen
class LogComparison:
    divergence: Divergence | None
    left: Side
    right: Side

    @property
    def outcome(self) -> str:
        """Return "different", "same", or "trouble" for equal logs that break a log's rules."""
        if self.divergence:
            return "different"
        return "trouble" if self.left.violations or self.right.violations else "same"


def compare_paths(left: Path, right: Path) -> LogComparison:
    """Compare two logs, or two folders with logs at any depth. Raises `UsageError`."""
    sides = _read(left), _read(right)
    try:
        divergence = compare_logs(*sides, _renamer(sides[0]), _renamer(sides[1]))
        return LogComparison(divergence, _side(left, sides[0]), _side(right, sides[1]))
    except RecursionError as error:
        raise UsageError(f"an event in {left} or {right} nests too deeply to compare") from error


def compare_logs(
    left: Sequence[SessionLog],
    right: Sequence[SessionLog],
    rename_left: Renamer,
    rename_right: Renamer,
    parallel: Collection[str] = (),
) -> Divergence | None:
    """Return where two sets of logs first differ. `parallel` adds tools whose calls may overlap."""
    overlapping = [
        {tool for log in side for tool in overlapping_tools(_events(log))} for side in (left, right)
    ]
    parallel = {*parallel, *HOST_PARALLEL_TOOLS, *(overlapping[0] & overlapping[1])}
    return first_divergence(
        "log", _entries(left, rename_left, parallel), _entries(right, rename_right, parallel)
    )


def _read(path: Path) -> list[SessionLog]:
    """Read one session log, or all those below a folder."""
    if not path.is_dir():
        return [read_log(path)]
    files = find_logs(path)
    # After an upgrade, a session's older formats lie beside the current one.
    current = [file for file in files if file.name.startswith(f"session.v{FORMAT_VERSION}.")]
    upgraded = {file.parent for file in current}
    files = [file for file in files if file in current or file.parent not in upgraded]
    if not files:
        raise UsageError(f"{path} holds no session log (session*.jsonl, session*.jsonl.zstd)")
    return [read_log(file) for file in files]


def _side(path: Path, logs: list[SessionLog]) -> Side:
    """Count the sessions and events of one side, and list the rules that its logs break."""
    found = [
        f"{log.header['id']}: {violation}" if len(logs) > 1 else violation
        for log in logs
        for violation in violations(log)
    ]
    return Side(str(path), len(logs), sum(len(log.events) for log in logs), found)


def _renamer(logs: list[SessionLog]) -> Renamer:
    """Return a `Renamer` that gives the workspaces and the home of these logs fixed names."""
    folders: dict[str, str] = {}
    for log in sorted(logs, key=_age):
        if isinstance(cwd := log.header.get("cwd"), str):
            folders.setdefault(cwd, f"<workspace {len(folders) + 1}>")
    for log in logs:
        parents = log.path.resolve().parents
        if len(parents) > 3 and parents[2].name == "sessions":
            folders.setdefault(str(parents[3]), "<home>")
    return Renamer(folders)


def _age(log: SessionLog) -> tuple[int, str]:
    """Return the key that sorts logs from the oldest to the newest."""
    created = log.header.get("createdAt")
    return created if isinstance(created, int) else 0, log.header["id"]


def _events(log: SessionLog) -> list[OrderedEvent]:
    return [OrderedEvent(e["type"], without_clocks(e["type"], e["data"])) for e in log.events]


def _entries(
    logs: Sequence[SessionLog], rename: Renamer, parallel: Collection[str]
) -> list[ShownEvent]:
    """Put all sessions in a row: the oldest first, but subagents as their parent mentions them."""
    entries: list[ShownEvent] = []
    waiting = sorted(logs, key=_age)
    while waiting:
        log = min(waiting, key=lambda log: rename.rank(log.header["id"]))
        waiting = [other for other in waiting if other is not log]
        prefix = f"{log.header['id']} " if len(logs) > 1 else ""
        rename.name_session(log.header["id"])
        header = {"type": "session"} | log.header | {"createdAt": CLOCK}
        entries.append(ShownEvent(f"{prefix}header", rename(header)))
        entries += _log_entries(log, prefix, rename, parallel)
    return entries


def _log_entries(
    log: SessionLog, prefix: str, rename: Renamer, parallel: Collection[str]
) -> list[ShownEvent]:
    """Return a log's events as they are compared: reordered, renamed and without times."""
    events = _events(log)
    order = canonical_order(events, parallel)
    # An event that moves takes the seq of its new place, so a gap in the numbering still shows.
    seqs = {log.events[old]["seq"]: log.events[new]["seq"] for new, old in enumerate(order)}
    entries = []
    for index in order:
        event, view = log.events[index], events[index]
        content = renumbered(event | {"data": view.data}, lambda seq: seqs.get(seq, seq))
        content |= {"seq": seqs[event["seq"]]} | ({"time": CLOCK} if "time" in event else {})
        label = f"{prefix}seq {event['seq']} {view.type} {view.call or ''}".rstrip()
        entries.append(ShownEvent(label, rename(content)))
    return entries
