"""A recorded run without its secrets, for showing it.

The ledger gives back the task, the commands and the ids of tests whole, since a resume needs them.
"""

import functools
import itertools
import os
from pathlib import Path

from gungnir_loop.ledger.history import RecordedRun, missing_rows, read_run
from gungnir_loop.ledger.run_fold import fold
from gungnir_loop.ledger.run_state import RunState
from gungnir_loop.ledger.side_sessions import attempt_stream
from gungnir_loop.ledger.store import Event, Ledger
from gungnir_loop.masking import Secrets, variables_in_prose

_TYPED = ("task", "message", "command")
_WORDED = (
    *_TYPED,
    "sessions",
    "kept",
    "contract",
    "baseline",
    "verdicts",
    "pending",
    "text",
    "answer",
    "labels",
    "reason",
)


def read_to_show(ledger: Ledger, session: str) -> RecordedRun:
    """Read a run with its secrets masked."""
    run = read_run(ledger, session)
    if not run.rows:
        return run
    typed = [str(event.data.get(key, "")) for event in run.rows for key in _TYPED]
    contracts = (event.data["contract"] for event in run.rows if "contract" in event.data)
    checks = (check for contract in contracts for check in contract["checks"])
    typed += [str(check["settings"].get(check["kind"], "")) for check in checks]
    secrets = Secrets.known(
        Path(run.state.workspace), os.environ, variables_in_prose(typed), ledger.secrets()
    )
    events = []
    owed = [] if run.damage else missing_rows(ledger, session, run.state, run.rows)
    for event in (*run.rows, *owed):
        worded = {key: event.data[key] for key in _WORDED if key in event.data}
        events.append(event._replace(data={**event.data, **secrets.masked_data(worded)}))
    if events == [*run.rows, *owed]:
        return run
    state = functools.reduce(fold, events, RunState(session=session))
    return run._replace(state=state, rows=events[: len(run.rows)])


def story_of(ledger: Ledger, run: RecordedRun) -> list[Event]:
    """Return a run's events, after those of the kept attempt if that had its own stream."""
    own = attempt_stream(run.id, run.state.attempts.current)
    later = [*itertools.dropwhile(lambda event: "kept" not in event.data, run.rows)]
    if own not in run.state.attempts.beside or not later:
        return run.rows
    return [*read_to_show(ledger, own).rows, *later]
