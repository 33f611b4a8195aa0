"""What waits for the user's review, over the turns of a run, and how it stops waiting.

A turn that needs review becomes the next one's old state, as a proven one does, so no later turn
is sent back or slowed for it. Its items stay listed until one of these happens:

| What happens | What follows |
|---|---|
| The user accepts them | They are gone, also for a later `gungnir check` of the same files |
| A later turn puts an item's test or files back | That item is gone, and the reversal is none |
| No test showed the change, and the next turn changes only tests | Both turns are judged as one |

The functions that take `home` block.
"""

import hashlib
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from gungnir_loop.checks import NoSnapshot, ReviewItem
from gungnir_loop.errors import UsageError
from gungnir_loop.judge.review import UNWITNESSED, note_lines, review_lines, without_items
from gungnir_loop.ledger import events
from gungnir_loop.ledger.events import PendingItem
from gungnir_loop.ledger.history import short_id
from gungnir_loop.ledger.liveness import is_active
from gungnir_loop.ledger.run_state import RunState
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.ledger.stream import decode, name_of
from gungnir_loop.ledger.turns import rule_file_matcher
from gungnir_loop.results import End, StopCondition, Verdict, items_of, review_of
from gungnir_loop.text import counted, listed, printable
from gungnir_loop.workspace.snapshots import Snapshots


def verdict_text(end: End, state: RunState, how_to_accept: str) -> str:
    """Tell the user of a conversation how a turn ended, and what is theirs to review."""
    own, earlier = ([each.item for each in some] for some in (state.own_items, state.earlier_items))
    lines = [f"{end.label}: {end.reason}", *review_lines(own, earlier)]
    if state.is_settled and (notes := note_lines(review_of(state.verdicts))):
        lines += ["Notes:", *(f"  {line}" for line in notes)]
    if state.is_settled and (own or earlier):
        lines.append(f"To accept it: {how_to_accept}")
    return printable("\n".join(lines))


def user_name(env: Mapping[str, str]) -> str:
    return env.get("USER") or env.get("LOGNAME") or f"user {os.getuid()}"


def acceptance(run: str, state: RunState, home: Path, by: str) -> events.Accepted:
    """Return the event that accepts all that waits for review. Raise `UsageError` if none may."""
    end, _, shown = state.standing
    if end is None or is_active(home, run):
        raise UsageError("that work has no verdict yet, so there is nothing to accept")
    if not (end.needs_review or end.stop_condition is StopCondition.PASS):
        raise UsageError(
            f"only work that needs review can be accepted, and this is {end.label}: {end.reason}"
        )
    if not (pending := state.pending_items):
        raise UsageError("nothing waits for review")
    if edited := _edited_since(shown, state, home):
        again = "gungnir check" if state.is_check else f"gungnir check {short_id(run)}"
        raise UsageError(
            f"{listed(edited)} changed after the work was judged, so nothing was accepted. "
            f"To judge it as it is now: {again}"
        )
    snapshots = Snapshots(Path(state.workspace), home)
    prints = (_fingerprint(each, snapshots) for each in pending)
    summary = f"{counted(len(pending), 'item')}, by {by}"
    return events.Accepted(summary, tuple(filter(None, prints)))


def _edited_since(shown: str | None, state: RunState, home: Path) -> list[str]:
    """Return the files that the items are about, of those that differ from what was judged."""
    if shown is None or state.lock is None or state.unlanded:
        return []
    items = [each.item for each in state.pending_items]
    snapshots = Snapshots(Path(state.workspace), home)
    edited = snapshots.differences(shown, snapshots.take(state.lock.ignore_rules))
    return [path for path in edited if any(path in e.paths or not e.paths for e in items)]


def _fingerprint(pending: PendingItem, snapshots: Snapshots) -> str | None:
    """Digest an item together with its files before and after, or with all if it names none."""
    item, old, work = pending
    if old is None or work is None:
        return None
    only = set(item.paths).__contains__ if item.paths else None
    try:
        files = [sorted(snapshots.digests(each, only).items()) for each in (old, work)]
    except NoSnapshot:  # It was pruned.
        return None
    about = item.key, item.old, item.new, "" if item.paths else item.detail, files
    return hashlib.sha256(ascii(about).encode()).hexdigest()


def without_accepted(
    verdicts: Sequence[Verdict], old: str | None, work: str | None, root: Path, home: Path
) -> tuple[Verdict, ...]:
    """Return these verdicts without the items that the user has accepted for the same files."""
    if not items_of(verdicts):
        return tuple(verdicts)
    with Ledger(home) as ledger:
        rows = ledger.of_type(name_of(events.Accepted))
        accepted = {each for row in rows for each in decode(row).fingerprints}
    snapshots = Snapshots(root, home)

    def is_accepted(item: ReviewItem) -> bool:
        return bool(accepted) and _fingerprint(PendingItem(item, old, work), snapshots) in accepted

    return tuple(without_items(each, is_accepted, "accepted") for each in verdicts)


def without_settled_items(judged: events.Judged, state: RunState, home: Path) -> events.Judged:
    """Return these verdicts without what was accepted before, or takes an earlier item back."""
    if state.lock is None or judged.snapshot is None:
        return judged
    root, old = Path(state.workspace), state.lock.snapshot
    verdicts = without_accepted(judged.verdicts, old, judged.snapshot, root, home)
    if back := _taken_back(state, judged.snapshot, home):
        verdicts = _without_reversals(verdicts, [state.review.earlier[n].item for n in back])
    return judged._replace(verdicts=verdicts, taken_back=back)


def reopening(state: RunState, save_work: Callable[[], str], home: Path) -> events.Reopened | None:
    """Return the event that judges this turn together with the last, if it only adds its tests."""
    lock = state.lock
    if lock is None or lock.snapshot is None:
        return None
    last = [each for each in state.review.earlier if each.work == lock.snapshot]
    if not any(each.item.kind in UNWITNESSED for each in last):
        return None
    changed = Snapshots(Path(state.workspace), home).differences(lock.snapshot, save_work())
    if not changed or not all(map(rule_file_matcher(state.terms), changed)):
        return None
    return events.Reopened(lock._replace(snapshot=last[-1].old))


def _taken_back(state: RunState, now: str, home: Path) -> tuple[int, ...]:
    """Return the positions of the earlier items whose tests or files are as before them again."""
    snapshots = Snapshots(Path(state.workspace), home)

    def is_back(item: ReviewItem, old: str | None, work: str | None) -> bool:
        if old is None or work is None or not item.paths:
            return False
        try:
            if not set(item.paths).intersection(snapshots.differences(old, now)):
                return True
            if not item.tests:
                return False
            was, became, parts = (_test_sources(item, snapshots, each) for each in (old, work, now))
        except NoSnapshot:
            return False
        return was != became and was == parts

    return tuple(n for n, each in enumerate(state.review.earlier) if is_back(*each))


def _test_sources(item: ReviewItem, snapshots: Snapshots, snapshot: str) -> list[object]:
    """Return the sources of an item's tests in each of its files, or else the whole file."""
    from gungnir_loop.judge.proof.classifier import sources_in
    from gungnir_loop.judge.proof.dropped import sources_of  # These two are slow to import.

    parts: list[object] = []
    for path in item.paths:
        try:
            content = snapshots.read(snapshot, path)
        except FileNotFoundError:
            content = b""
        sources = sources_in({path: content.decode("utf-8-sig", "replace").replace("\r\n", "\n")})
        own = {each.text for test in item.tests for each in sources_of(test, path, sources)}
        parts.append(own or content)
    return parts


def _without_reversals(
    verdicts: Sequence[Verdict], reversed_items: Collection[ReviewItem]
) -> tuple[Verdict, ...]:
    """Return these verdicts without the items that only say that earlier ones were taken back."""
    from gungnir_loop.judge.proof.terms import without_parameters  # This is slow to import.

    paths = {path for item in reversed_items for path in item.paths}
    tests = {without_parameters(test) for item in reversed_items for test in item.tests}

    def is_reversal(item: ReviewItem) -> bool:
        is_of_those_files = bool(item.paths) and paths.issuperset(item.paths)
        return is_of_those_files and tests.issuperset(map(without_parameters, item.tests))

    return tuple(without_items(each, is_reversal, "taken back") for each in verdicts)
