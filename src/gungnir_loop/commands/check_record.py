"""Keeping what `gungnir check` found, so that `status` and `report` show it."""

import shlex
import uuid
from collections.abc import Sequence

from gungnir_loop.contract.options import ContractOptions
from gungnir_loop.errors import UsageError
from gungnir_loop.judge.judging import Judgement
from gungnir_loop.judge.session import JudgeSession
from gungnir_loop.ledger.history import CHECK_PREFIX
from gungnir_loop.ledger.liveness import is_active
from gungnir_loop.ledger.run_fold import run_stream
from gungnir_loop.ledger.run_state import RunEvent
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.results import End
from gungnir_loop.stored import to_stored


def command_of(options: ContractOptions, since: str | None) -> str:
    """The check as it was asked for, less what the recorded contract shows."""
    flags = [("--since", since), ("--expect", options.expect)]
    flags += [("--may-change", each) for each in options.may_change]
    flags += [("--may-fail", each) for each in options.may_fail]
    words = (word for flag, value in flags if value for word in (flag, value))
    return shlex.join(["gungnir", "check", *words])


def record_check(
    session: JudgeSession,
    judgement: Judgement,
    end: End,
    command: str,
    warnings: Sequence[str],
    seconds: float,
) -> str:
    """As a run of no steps. Gives its id, and may raise `LedgerError`."""
    with Ledger(session.home, session.executor.confinement.env) as ledger:
        stream = run_stream(ledger, f"{CHECK_PREFIX}{uuid.uuid4()}")
        locked = {"contract": session.contract.to_json(), "seal": to_stored(session.lock)}
        about = {"workspace": str(session.workspace.root), "task": command, "is_check": True}
        stream.append(RunEvent.LOCKED, locked | about)
        for text in warnings:
            stream.append(RunEvent.WARNING, {"text": text})
        stream.append(RunEvent.CLAIM, {"kind": "answer"})
        seen = {"state": judgement.state, "snapshot": judgement.snapshot, "elapsed": seconds}
        stream.append(RunEvent.VERDICTS, {"verdicts": to_stored(judgement.verdicts), **seen})
        stream.append(RunEvent.ENDED, end._asdict() | {"elapsed": seconds})
        if judgement.snapshot is not None:
            stream.append(RunEvent.SNAPSHOT, {"snapshot": judgement.snapshot})
    return stream.name


def record_recheck(
    run: str, session: JudgeSession, judgement: Judgement, end: End, command: str, since: float
) -> None:
    """A proof accepts the run's latest turn, provided that it has not worked `since` that time."""
    with Ledger(session.home, session.executor.confinement.env) as ledger:
        stream = run_stream(ledger, run)
        if is_active(session.home, run) or stream.state.last_seen > since:
            raise UsageError("the run is at work")
        found = {"verdicts": to_stored(judgement.verdicts), "snapshot": judgement.snapshot}
        about = {"command": command, "elapsed": stream.state.usage.seconds}
        stream.append(RunEvent.RECHECKED, end._asdict() | found | about)
