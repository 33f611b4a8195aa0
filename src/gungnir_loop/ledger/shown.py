"""A recorded run without its secrets, for showing it.

The ledger gives back the task, the commands and the ids of tests whole, since a resume needs them.
"""

import functools
import itertools
import os
from pathlib import Path

from gungnir_loop.ledger.beside import attempt_stream
from gungnir_loop.ledger.history import RecordedRun, read_run, unrecorded
from gungnir_loop.ledger.run_fold import fold
from gungnir_loop.ledger.run_state import RunState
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
    owed = [] if run.damage else unrecorded(ledger, session, run.state, run.rows)
    for event in (*run.rows, *owed):
        worded = {key: event.data[key] for key in _WORDED if key in event.data}
        events.append(event._replace(data={**event.data, **secrets.masked_data(worded)}))
    if events == [*run.rows, *owed]:
        return run
    state = functools.reduce(fold, events, RunState(session=session))
    return run._replace(state=state, rows=events[: len(run.rows)])


def story_of(ledger: Ledger, run: RecordedRun) -> list[Event]:
    """Its events, after those of the attempt that was kept, if that had a stream of its own."""
    own = attempt_stream(run.id, run.state.attempts.current)
    if own not in run.state.attempts.beside or run.state.attempts.is_racing:
        return run.rows
    later = itertools.dropwhile(lambda event: "kept" not in event.data, run.rows)
    return [*read_to_show(ledger, own).rows, *later]
