"""Which old state a turn is held against, and whose work is whose. It needs no host.

A turn is one request of the user's and the work that answers it.

| The last turn | The next one's old state |
|---|---|
| passed, or needs only review | The workspace at the new message. The contract may change |
| failed or was blocked | Stays, so that a message excuses nothing. The user's edits join it |

Whoever attends a run records, before the work goes on, `handed_back` and then, if there is a new
message, `asked`; takes the baselines that the contract then lacks; and records a snapshot when
the work stops. The functions that take `home` block, and may raise `NoSnapshot`.
"""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import attrs

from gungnir_loop.checks import NoSnapshot, Status
from gungnir_loop.contract.model import TESTS, Contract
from gungnir_loop.contract.patterns import Bounds
from gungnir_loop.judge.lock import ABSENT, locked_digests, take_lock
from gungnir_loop.ledger import events
from gungnir_loop.ledger.run_state import RunState, Stretch
from gungnir_loop.results import Cause, End, Outcome, StopCondition, Verdict
from gungnir_loop.runners import FAIL
from gungnir_loop.workspace.merge import carry_edits
from gungnir_loop.workspace.snapshots import Snapshots

QUESTION_ANSWERED = End(
    Outcome.COMPLETED, StopCondition.PASS, "no file changed, so it was a question", Cause.QUESTION
)


def handed_back(state: RunState, home: Path, jobs_ran: bool = False) -> events.HandedBack | None:
    """Return the event for what the user has edited since the work stopped, if anything.

    `jobs_ran` says that a command of the model's has outlived its turn. Then, as after a kill, an
    edit may not be the user's, so none to a test file or a protected one joins the old state.
    """
    lock, root = state.lock, Path(state.workspace)
    if lock is None or lock.snapshot is None:
        return None
    now = take_lock(state.terms, root, home, ignore_rules=lock.ignore_rules)
    if now.snapshot is None:
        raise NoSnapshot(str(now.no_snapshot))
    left = state.left_at
    if left == now.snapshot:
        return None
    snapshots = Snapshots(root, home)
    doubtful: Sequence[str] = ()
    if left is None:
        left, doubtful = _estimate_snapshot_at_kill(state, snapshots, now.snapshot)
    is_certain = state.left_at is not None and not jobs_ran
    sets_the_rules = rule_file_matcher(state.terms)

    def joins(path: str, conflicts: bool) -> bool:
        return (is_certain and not conflicts) or not sets_the_rules(path)

    with snapshots.store.writing() as objects:
        old = carry_edits(objects, left, now.snapshot, lock.snapshot, joins)
    joined = set(old.paths)
    files = {path: digest for path, digest in lock.files.items() if path not in joined}
    files |= {path: digest for path, digest in now.files.items() if path in joined}
    lock = lock._replace(snapshot=old.snapshot, files=files)
    return events.HandedBack(left, now.snapshot, lock, tuple(old.paths), tuple(doubtful))


def with_first_snapshot(state: RunState, home: Path) -> events.HandedBack | None:
    """Return the event that gives a snapshot to a run which has none, as in the first release.

    The folder as it is now becomes the old state, but for the paths that may not change.
    """
    lock, root = state.lock, Path(state.workspace)
    now = take_lock(state.terms, root, home, ignore_rules=lock.ignore_rules if lock else None)
    if now.snapshot is None:
        return None
    if lock is not None:
        present = locked_digests(now, root, home, Bounds(state.terms).forbids)
        now = now._replace(files={**dict.fromkeys(present, ABSENT), **lock.files})
    return events.HandedBack(str(now.snapshot), str(now.snapshot), now)


def asked(
    state: RunState, home: Path, message: str, contract: Contract | None = None
) -> events.Asked:
    """Return the event for a new message. `contract` counts only after a settled turn."""
    if not state.is_settled:
        return events.Asked(message)
    contract = contract or state.terms
    lock = take_lock(contract, Path(state.workspace), home)
    if lock != state.lock:
        contract = without_baselines(contract)
    return events.Asked(message, lock, contract, state.pending_items)


def unasked(state: RunState) -> events.Asked:
    """Return the event that begins a turn for work that went on after its turn had ended."""
    if not state.is_settled or state.lock is None:
        return events.Asked("")
    lock = state.lock._replace(snapshot=state.left_at)
    return events.Asked("", lock, without_baselines(state.terms), state.pending_items)


def without_baselines(contract: Contract) -> Contract:
    """Return the contract as it is before its checks have run on an old state."""
    checks = (attrs.evolve(each, baseline=None, since=None) for each in contract.checks)
    return attrs.evolve(contract, checks=tuple(checks))


def was_a_question(state: RunState) -> bool:
    """Tell whether a turn was only a question: it changed no file, and no check fails."""
    if not (state.claim.is_judged and state.changed_nothing) or any(
        each.kind == "answer" for each in state.verdicts
    ):
        return False
    if state.lock and state.lock.snapshot == state.work.snapshot:
        return not any(map(_fails_with_no_change, state.verdicts))
    # It finished an earlier turn's work, if all pass.
    statuses = {verdict.status for verdict in state.verdicts}
    return Status.FAIL not in statuses and statuses != {Status.PASS}


def _fails_with_no_change(verdict: Verdict) -> bool:
    """Tell whether a check fails for a reason other than that nothing was fixed."""
    if verdict.kind != TESTS or verdict.status is not Status.FAIL or not verdict.tests:
        return verdict.status is Status.FAIL
    return any(t.after == FAIL and t.note not in ("excused", "flaky") for t in verdict.tests)


class OwnWork(NamedTuple):
    start: str
    end: str
    entangled: Sequence[str]
    """Paths in which the user has edited the work's own lines. Those now count as the user's."""


def own_work(snapshots: Snapshots, stretches: Sequence[Stretch], end: str) -> OwnWork:
    """Return two snapshots that differ by these stretches alone. `end` is that of the last one."""
    start, left = stretches[0].start, stretches[0].end
    entangled: set[str] = set()
    for stretch in stretches[1:]:
        assert left is not None
        if left != stretch.start:
            with snapshots.store.writing() as objects:
                start, _, conflicts = carry_edits(objects, left, stretch.start, start)
            entangled.update(conflicts)
        left = stretch.end
    return OwnWork(start, end, sorted(entangled))


def _estimate_snapshot_at_kill(
    state: RunState, snapshots: Snapshots, now: str
) -> tuple[str, list[str]]:
    """Estimate the snapshot at a kill from file times. Return it and the doubtful paths."""
    known = state.work.snapshot or state.work.stretch_start
    assert known is not None
    changes = snapshots.differences(known, now)
    written = {path: _last_written(snapshots.root / path) for path in changes}
    later = {path for path, time in written.items() if time > state.work.last_seen}
    # A removed file has only its folder's time, which any other file there moves.
    users = {
        p for p in later if written[p] > state.work.may_write_until and changes[p] != "removed"
    }
    with snapshots.store.writing() as objects:
        left = carry_edits(objects, known, now, known, lambda path, _: path not in users)
    return left.snapshot, sorted(later - users)


def _last_written(path: Path) -> float:
    return next(each for each in (path, *path.parents) if os.path.lexists(each)).lstat().st_ctime


def rule_file_matcher(contract: Contract) -> Callable[[str], bool]:
    """Return a function that tells a test file, or one that the work must leave alone."""
    from gungnir_loop.plugins import installed_runners  # This is seldom needed.
    from gungnir_loop.suites.conventions import Conventions
    from gungnir_loop.suites.suite_run import SuiteRun

    suites = [check.settings for check in contract.checks if check.kind == TESTS]
    runners = installed_runners() if suites else []
    return lambda path: (
        Bounds(contract).forbids(path)
        or any(
            Conventions(settings, runners, SuiteRun(), SuiteRun(), [path]).is_test_file(path)
            for settings in suites
        )
    )
