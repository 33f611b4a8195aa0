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
from gungnir_loop.masking import Secrets, spelt_out_in

_TYPED = ("task", "message", "command")
_WORDED = (
    *_TYPED,
    "sessions",
    "kept",
    "contract",
    "baseline",
    "verdicts",
    "text",
    "answer",
    "labels",
    "reason",
)


def read_to_show(ledger: Ledger, session: str) -> RecordedRun:
    run = read_run(ledger, session)
    if not run.events:
        return run
    typed = [str(event.data.get(key, "")) for event in run.events for key in _TYPED]
    contracts = (event.data["contract"] for event in run.events if "contract" in event.data)
    checks = (check for contract in contracts for check in contract["checks"])
    typed += [str(check["settings"].get(check["kind"], "")) for check in checks]
    secrets = Secrets.known(
        Path(run.state.workspace), os.environ, spelt_out_in(typed), ledger.secrets()
    )
    events = []
    owed = [] if run.damage else unrecorded(ledger, session, run.state, run.events)
    for event in (*run.events, *owed):
        worded = {key: event.data[key] for key in _WORDED if key in event.data}
        events.append(event._replace(data={**event.data, **secrets.masked_data(worded)}))
    if events == [*run.events, *owed]:
        return run
    state = functools.reduce(fold, events, RunState(session=session))
    return run._replace(state=state, events=events[: len(run.events)])


def story_of(ledger: Ledger, run: RecordedRun) -> list[Event]:
    """Its events, after those of the attempt that was kept, if that had a stream of its own."""
    own = attempt_stream(run.id, run.state.attempt)
    if own not in run.state.beside or run.state.is_racing:
        return run.events
    later = itertools.dropwhile(lambda event: "kept" not in event.data, run.events)
    return [*read_to_show(ledger, own).events, *later]
