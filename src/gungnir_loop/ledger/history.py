"""Finding recorded runs."""

from collections.abc import Sequence

from gungnir_loop.errors import UsageError
from gungnir_loop.ledger.run_state import RunEvent
from gungnir_loop.ledger.store import Ledger


def find_run(ledger: Ledger, wanted: str | None) -> str:
    """The session that `wanted` names, or else the newest."""
    sessions = ledger.streams(RunEvent.LOCKED)
    session = next(iter(sessions), None) if wanted is None else named_by(wanted, sessions)
    if session is None:
        which = "" if wanted is None else f" {wanted!r}"
        raise UsageError(f"{ledger.path} has no run{which}; gungnir status lists the runs")
    return session


def named_by(wanted: str, sessions: Sequence[str]) -> str | None:
    """The one whose id is or begins with `wanted`, with or without `session-`."""
    if wanted in sessions:
        return wanted
    matching = [name for name in sessions if name.startswith((wanted, f"session-{wanted}"))]
    if len(matching) > 1:
        raise UsageError(f"{wanted!r} begins {len(matching)} runs; give more of the id")
    return matching[0] if wanted and matching else None
