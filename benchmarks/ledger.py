"""Opening one session in a crowded ledger, beside the same session in an otherwise empty one."""

import statistics
import timeit
import uuid
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure, ms
from gungnir_loop.contract.model import Contract
from gungnir_loop.ledger import events
from gungnir_loop.ledger.run_fold import run_stream
from gungnir_loop.ledger.store import Ledger

SESSIONS, EVENTS_EACH = 10_000, 100


def measure(scratch: Path) -> Iterator[Figure]:
    sessions = [f"session-{uuid.uuid4()}" for _ in range(SESSIONS)]
    _fill(scratch / "crowded", sessions)
    _fill(scratch / "empty", sessions[:1])

    def opening(home: str) -> float:
        def once() -> None:
            with Ledger(scratch / home) as ledger:
                assert run_stream(ledger, sessions[0]).length == EVENTS_EACH

        return timeit.timeit(once, number=1)

    pairs = [(opening("crowded"), opening("empty")) for _ in range(51)]
    crowded, empty = map(statistics.median, zip(*pairs, strict=True))
    name = f"Opening a session among {SESSIONS * EVENTS_EACH:,} events"
    ratio = statistics.median(a / b for a, b in pairs)
    yield Figure(name, ms(crowded), f"alone {ms(empty)}", ratio, 2, "x")


def _fill(home: Path, sessions: list[str]) -> None:
    """Round by round, so that each session's events are spread over the whole file."""
    with Ledger(home) as ledger:
        streams = [run_stream(ledger, session) for session in sessions]
        for stream in streams:
            stream.append(events.Locked(Contract(), workspace=""))
        for _ in range(EVENTS_EACH - 1):
            for stream in streams:
                stream.append(events.Requested(agent=stream.name, is_subagent=False))
