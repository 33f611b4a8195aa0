"""Finding recorded runs."""

from gungnir_loop.errors import UsageError
from gungnir_loop.prove.ledger import Ledger
from gungnir_loop.prove.state import On


def find_run(ledger: Ledger, wanted: str | None) -> str:
    """The session that `wanted` names or begins, with or without `session-`; else the newest."""
    sessions = ledger.streams(On.LOCKED)
    if wanted is None:
        matching = sessions[:1]
    elif wanted in sessions:
        matching = [wanted]
    else:
        matching = [name for name in sessions if name.startswith((wanted, f"session-{wanted}"))]
    if len(matching) > 1:
        raise UsageError(f"{wanted!r} begins {len(matching)} runs; give more of the id")
    if not matching:
        which = "" if wanted is None else f" {wanted!r}"
        raise UsageError(f"{ledger.path} has no run{which}; gungnir status lists the runs")
    return matching[0]
