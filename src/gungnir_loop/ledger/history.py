"""Finding recorded runs."""

import functools
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from gungnir_loop.errors import UsageError
from gungnir_loop.ledger import events, side_sessions
from gungnir_loop.ledger.costs import outstanding_charge
from gungnir_loop.ledger.liveness import is_active
from gungnir_loop.ledger.run_fold import fold
from gungnir_loop.ledger.run_state import RunState
from gungnir_loop.ledger.store import Event, Ledger, LedgerError
from gungnir_loop.ledger.stream import decode, encode, name_of

CHECK_PREFIX = "check-"
AGENT_PREFIX = "agent-"
"""Of another agent's session, which its hooks record."""
_LISTS_ALL = "gungnir status --all lists the runs"


class RecordedRun(NamedTuple):
    id: str
    state: RunState
    rows: list[Event]
    damage: str | None
    """Why the events after these cannot be read."""


def run_status(run: str, state: RunState, home: Path) -> str:
    """Return a word for the status of the run's latest turn, such as `running` or `killed`."""
    if is_active(home, run) and state.end is None:
        return "running"
    if state.delivery.not_landed and state.end is not None:
        return "not landed"
    if state.turns.accepted is not None:
        return "accepted"
    if state.end is None and run.startswith(AGENT_PREFIX):
        return "unfinished"  # Nothing tells us whether that agent is still at work.
    return state.end.outcome if state.end else "waiting" if state.turns.awaits_message else "killed"


def read_run(ledger: Ledger, run: str) -> RecordedRun:
    """Read as much of a run as can be read."""
    state, rows = RunState(session=run), []
    try:
        for row in ledger.read(run):
            state = fold(state, row)
            rows.append(row)
    except LedgerError as error:
        return RecordedRun(run, state, rows, str(error))
    state = functools.reduce(fold, missing_rows(ledger, run, state, rows), state)
    return RecordedRun(run, state, rows, None)


def missing_rows(ledger: Ledger, run: str, state: RunState, rows: Sequence[Event]) -> list[Event]:
    """Return the rows that are still owed under plain `dsh`, in mid-run or after a kill."""
    owed = [encode(charge)] if (charge := outstanding_charge(rows)) else []
    is_unfinished = state.contract is not None and state.end is None
    others = side_sessions.side_streams(ledger, run, state) if is_unfinished else []
    if states := {name: read_run(ledger, name).state for name in others}:
        owed.append(encode(side_sessions.gathered(states, {})))
    return owed


def first_lock(ledger: Ledger, run: str) -> tuple[events.Locked, float]:
    """Return the event that began a run, and its time."""
    row = next(ledger.read(run))
    return decode(row), row.time


def all_runs(ledger: Ledger) -> list[str]:
    """Return the ids of all runs, newest first."""
    return [
        name
        for name in ledger.streams(name_of(events.Locked))
        if not side_sessions.is_side_stream(name)
    ]


def short_id(run: str) -> str:
    """Shorten a run's id to a prefix that any command takes."""
    return run.removeprefix("session-")[: 14 if run.startswith((CHECK_PREFIX, AGENT_PREFIX)) else 8]


def run_of(ledger: Ledger, session: str) -> str:
    """Return the id of the run that this session belongs to: that of its first session."""
    first = next(ledger.read(session), None)
    if first is None or first.type != name_of(events.PartOfRun):
        return session
    return side_sessions.owner_of(decode(first).run)


def join_run(ledger: Ledger, session: str, run: str) -> None:
    """Record that a later session belongs to this run, unless it has a stream already."""
    if not ledger.has(session):
        ledger.append(session, 0, encode(events.PartOfRun(run), at=time.time()))


def find_run(ledger: Ledger, wanted: str) -> str:
    """Return the run that an id or its prefix names. Raise `UsageError` if there is none."""
    session = match_id(wanted, all_runs(ledger))
    if session is None and (later := match_id(wanted, ledger.streams(name_of(events.PartOfRun)))):
        session = run_of(ledger, later)
    if session is None:
        raise UsageError(f"{ledger.path} has no run {wanted!r}; {_LISTS_ALL}")
    return session


def runs_in(ledger: Ledger, folder: Path, checks_too: bool = False) -> Iterator[str]:
    """Yield the runs whose workspace is this folder or holds it, newest first."""
    folder = folder.resolve()
    for session in all_runs(ledger):
        locked = next(ledger.read(session)).data
        is_wanted = checks_too or not locked.get("is_check")
        if is_wanted and folder.is_relative_to(locked["workspace"]):
            yield session


def newest_in(ledger: Ledger, folder: Path, checks_too: bool = False) -> str:
    """Return the folder's newest run. Raise `UsageError` if it has none."""
    if session := next(runs_in(ledger, folder, checks_too), None):
        return session
    raise UsageError(f"no run has worked in {folder.resolve()}; {_LISTS_ALL}")


def match_id(wanted: str, sessions: Sequence[str]) -> str | None:
    """Return the id that is or begins with `wanted`, with or without `session-`."""
    if wanted in sessions:
        return wanted
    matching = [name for name in sessions if name.startswith((wanted, f"session-{wanted}"))]
    if len(matching) > 1:
        raise UsageError(f"{wanted!r} begins {len(matching)} runs; give more of the id")
    return matching[0] if wanted and matching else None
