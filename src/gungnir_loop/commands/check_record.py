"""Keeping what `gungnir check` found, so that `status` and `report` show it."""

import shlex
import uuid
from collections.abc import Sequence

from gungnir_loop.contract.options import ContractOptions
from gungnir_loop.errors import UsageError
from gungnir_loop.judge.judgement import Judgement
from gungnir_loop.judge.session import JudgeSession
from gungnir_loop.ledger import events
from gungnir_loop.ledger.history import CHECK_PREFIX
from gungnir_loop.ledger.liveness import is_active
from gungnir_loop.ledger.run_fold import run_stream
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.results import End


def command_of(options: ContractOptions, since: str | None) -> str:
    """Return the check's command line, without what the recorded contract shows."""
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
    """Record a check as a run of no steps, and return its id. May raise `LedgerError`."""
    with Ledger(session.home, session.executor.confinement.env) as ledger:
        stream = run_stream(ledger, f"{CHECK_PREFIX}{uuid.uuid4()}")
        root = str(session.workspace.root)
        stream.append(events.Locked(session.contract, root, session.lock, command, is_check=True))
        for text in warnings:
            stream.append(events.Warned(text))
        stream.append(events.Claimed())
        stream.append(events.Judged.of(judgement), seconds)
        stream.append(end, seconds)
        if judgement.snapshot is not None:
            stream.append(events.SnapshotSaved(judgement.snapshot))
    return stream.name


def record_recheck(
    run: str, session: JudgeSession, judgement: Judgement, end: End, command: str, since: float
) -> None:
    """Record a later check of a run, unless the run has worked `since` that time.

    A pass accepts the run's latest turn.
    """
    with Ledger(session.home, session.executor.confinement.env) as ledger:
        stream = run_stream(ledger, run)
        if is_active(session.home, run) or stream.state.work.last_seen > since:
            raise UsageError("the run is at work")
        rechecked = events.Rechecked(command, *end, judgement.verdicts, judgement.snapshot)
        stream.append(rechecked, stream.state.usage.seconds)
