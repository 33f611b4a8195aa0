"""Bringing the work in a model's view to the user: into their folder, or onto a branch.

Files land all or nothing, under the folder's journal. Each step can be done again after a kill.
"""

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from gungnir_loop.checks import NoSnapshot
from gungnir_loop.errors import GungnirError, UsageError
from gungnir_loop.file_lock import FileLock
from gungnir_loop.judge.lock import Lock, take_lock
from gungnir_loop.ledger import events
from gungnir_loop.ledger.history import short_id
from gungnir_loop.ledger.run_fold import apply
from gungnir_loop.ledger.run_state import RunState, UnlandedAttempt
from gungnir_loop.ledger.stream import Stream
from gungnir_loop.results import StopCondition
from gungnir_loop.sandbox.mounting import looking_into
from gungnir_loop.text import listed, one_line
from gungnir_loop.workspace import landing
from gungnir_loop.workspace.git.repository import Repository
from gungnir_loop.workspace.landing import Change
from gungnir_loop.workspace.merging import carry
from gungnir_loop.workspace.snapshots import EditedMeanwhile, Snapshots, require_saved
from gungnir_loop.workspace.views.leavings import leavings
from gungnir_loop.workspace.views.work import WorkView

_TRIES = 3
_POLL_SECONDS = 0.05
_GIT_LOCK_SECONDS = 2  # an editor's `git status` holds it for a moment


class NotLanded(GungnirError):
    """Nothing was changed."""

    exit_code = 3

    def __init__(self, reason: str, conflicts: Sequence[str] = ()) -> None:
        super().__init__(reason)
        self.conflicts = conflicts


class Landed(NamedTuple):
    run: str
    files: Sequence[str]
    """Those that were written or removed, ignored ones too."""
    merged: bool = False
    """The folder had been edited meanwhile."""
    conflicts: Sequence[str] = ()
    warnings: Sequence[str] = ()


def view_of(state: RunState, home: Path, attempt: int | None = None) -> WorkView | None:
    """The view that holds this attempt's work, which has not landed."""
    apart = state.delivery.pending.get(attempt or state.attempts.current)
    view = WorkView(Path(state.workspace), home, apart.view) if apart and apart.view else None
    return view if view and view.is_filled else None


def snapshot_of(view: WorkView, lock: Lock) -> str:
    with looking_into(view.mounts) as seen:
        return view.save(seen, lock.ignore_rules)


@attrs.frozen(kw_only=True)
class Delivery:
    """Of the run's current attempt, whose view the caller holds. Its methods block."""

    stream: Stream[RunState]
    home: Path
    env: Mapping[str, str] = attrs.field(repr=False)
    listener: Callable[[Mapping[str, Any]], None] = lambda _: None
    is_cancelled: Callable[[], bool] = lambda: False
    joins_edits: bool = True
    """The user's edits join the old state. A plan sets that itself."""

    def save(self) -> None:
        """Record what the last host left, in its view or in the folder. May raise `NoSnapshot`."""
        state, view = self._state, view_of(self._state, self.home)
        if state.lock is None or state.lock.snapshot is None:
            return
        if state.work.is_final:
            if view and view.shows_a_merge and state.work.snapshot:
                with looking_into(view.mounts) as seen:
                    view.show(seen, state.lock.ignore_rules, state.work.snapshot, is_a_merge=False)
            return
        if view is not None:
            snapshot = snapshot_of(view, state.lock)
        elif state.unlanded:
            snapshot = state.work.snapshot or state.unlanded.base
        else:
            snapshot = self._snapshots.take(state.lock.ignore_rules)
        self.stream.append(events.SnapshotSaved(snapshot=snapshot))

    def deliver(self) -> None:
        """At a run's ending. If the work cannot be delivered, the ledger says why."""
        if self._state.unlanded is None:
            return
        try:
            self.save()
            if self._state.delivery.branch:
                self._commit(self._state.delivery.branch)
                return
            for text in self.land(is_asked_for=False).warnings:
                if text not in self._state.warnings:
                    self.stream.append(events.Warned(text=text))
                    self.listener({"type": "warning", "text": text})
        except (NotLanded, NoSnapshot, UsageError, OSError) as error:
            self.stream.append(events.LandingRefused(reason=str(error)))

    def land(self, is_asked_for: bool, markers: bool = False) -> Landed:
        """Unless it `is_asked_for`, it lands only on the same branch, and a proof only as one."""
        with self._taking_turns():
            for _ in range(_TRIES - 1):
                with contextlib.suppress(EditedMeanwhile):
                    return self._land(is_asked_for, markers)
            return self._land(is_asked_for, markers)

    @property
    def _state(self) -> RunState:
        return self.stream.state

    @property
    def _root(self) -> Path:
        return Path(self._state.workspace)

    @property
    def _snapshots(self) -> Snapshots:
        return Snapshots(self._root, self.home)

    @property
    def _work(self) -> tuple[UnlandedAttempt, Lock, Change]:
        state = self._state
        assert state.unlanded and state.lock and state.work.snapshot
        return state.unlanded, state.lock, Change(state.unlanded.base, state.work.snapshot)

    @contextlib.contextmanager
    def _taking_turns(self) -> Iterator[None]:
        """So that each merge is judged with all that landed before it."""
        with FileLock(self._snapshots.store.folder / "landing", create=True) as lock:
            if not lock.acquire(is_cancelled=self.is_cancelled):
                raise NotLanded("it was cancelled while another run was landing")
            yield

    def _land(self, is_asked_for: bool, markers: bool) -> Landed:
        state, snapshots, view = self._state, self._snapshots, view_of(self._state, self.home)
        apart, lock, work = self._work
        if not self._root.is_dir():
            raise NotLanded(f"the folder {self._root} is gone")
        now = take_lock(state.terms, self._root, self.home, ignore_rules=lock.ignore_rules)
        if now.snapshot is None:
            raise NoSnapshot(str(now.no_snapshot))
        with snapshots.store.writing() as objects:
            before = now.snapshot
            if state.delivery.half_landed:  # what it wrote is no edit of the user's
                back = Change(*reversed(state.delivery.half_landed))
                without, overlaps = landing.merged(objects, back, before, lock.ignore_rules)
                before = before if overlaps else without
            users, conflicts = before, list[str]()
            if (other := state.delivery.in_folder) and other.attempt != state.attempts.current:
                back = Change(other.work, other.old)
                users, conflicts = landing.merged(objects, back, users, lock.ignore_rules)
            after, more = landing.merged(objects, work, users, lock.ignore_rules)
            is_merged = bool(objects.tree(work.before).differences(objects.tree(users)))
            old = carry(objects, work.before, users, str(lock.snapshot), lambda _, no: not no)
        conflicts = sorted({*conflicts, *more})
        if not is_asked_for and work.before != work.after:
            self._require_same_branch(apart)
        if conflicts and not markers:
            raise NotLanded(f"it conflicts with your edits of {listed(conflicts)}", conflicts)
        files = {path: digest for path, digest in lock.files.items() if path not in old.paths}
        files |= {path: digest for path, digest in now.files.items() if path in old.paths}
        landed = events.Landed(before, after, lock._replace(snapshot=old.snapshot, files=files))
        ignored, since_ns = landing.Ignored(), view.start.time_ns if view else 0
        if view is not None:
            with looking_into(view.mounts) as seen:
                left = leavings(view, seen)
                ignored = landing.ignored_change(
                    snapshots, left, seen, lock.ignore_rules, work, since_ns
                )
                if is_merged and not is_asked_for and after != users:
                    self._require_proof(view, seen, landed)
        moves, of_git = self._take_commits(view, with_commits=not conflicts)
        self.stream.append(
            events.LandingBegun(files=(before, after), ignored=ignored.change, moves=moves)
        )
        written = landing.land(snapshots, Change(now.snapshot, after), ignored.change, since_ns)
        of_git += move_refs(self._root, moves, "the model's commits do not land")
        self.stream.append(landed if self.joins_edits else landed._replace(lock=None))
        if view is not None:
            view.discard()
        return Landed(self.stream.name, written, is_merged, conflicts, [*ignored.warnings, *of_git])

    def _require_same_branch(self, apart: UnlandedAttempt) -> None:
        repository = Repository.around(self._root)
        if apart.head and repository and (now := repository.branch()) != apart.head:
            raise NotLanded(f"the run began on {apart.head}, and now {now} is checked out")

    def _require_proof(self, view: WorkView, seen: Path, landed: events.Landed) -> None:
        state = self._state
        end = state.end
        if not (end and end.stop_condition is StopCondition.PASS and state.terms.verdict_names):
            return
        from gungnir_loop.commands.rejudging import judge_view  # seldom needed

        self.listener({"type": "note", "text": "the folder has changed; judging the merge"})
        rules = self._work[1].ignore_rules
        view.show(seen, rules, landed.after, is_a_merge=True)
        as_merged = apply(state, landed)
        again = judge_view(view, as_merged, self.env, self.is_cancelled)
        view.show(seen, rules, self._work[2].after, is_a_merge=False)
        is_as_good = again.outcome in (end.outcome, "proven")
        if not is_as_good:
            raise NotLanded(f"merged with your edits, it is {again.outcome}: {again.reason}")

    def _take_commits(self, view: WorkView | None, with_commits: bool) -> tuple[Any, list[str]]:
        users, start = Repository.around(self._root), view.start if view else None
        copy = view.repository(view.mounts) if view else None
        if not (users and copy and start and start.refs) or copy.refs() == start.refs:
            return {}, []
        if not with_commits:
            return {}, ["the model's commits do not land, since there are conflicts"]
        from gungnir_loop.workspace.git.commits import take_commits  # slow to import

        moves, told = take_commits(users, copy, start.refs)
        deadline = time.monotonic() + _GIT_LOCK_SECONDS
        while moves and (lock := users.own / "index.lock").exists():
            if time.monotonic() > deadline:
                raise NotLanded(f"git is at work in your folder, or has left {lock} behind")
            time.sleep(_POLL_SECONDS)
        return moves, told

    def _commit(self, branch: str) -> None:
        """The run's change alone, on the commit that was checked out at its start."""
        from gungnir_loop.workspace.git.branching import commit_on  # slow to import
        from gungnir_loop.workspace.git.commit import Commit
        from gungnir_loop.workspace.git.commits import GIT_ERRORS

        state, (_, lock, work) = self._state, self._work
        parent = state.delivery.commit[0] if state.delivery.commit else lock.head
        if parent is None:
            raise NotLanded("no commit was checked out when the run began")
        with Commit(parent, self._root) as commit, self._snapshots.store.writing() as objects:
            old, new = map(objects.tree, work)
            if not (edits := old.compared_with(new)):
                self.stream.append(events.LandingRefused(reason=""))
                return
            require_saved(edits)
            head = objects.add_snapshot(commit.save_into(objects, old))
            after, conflicts = landing.merged(objects, work, head, lock.ignore_rules)
            if conflicts:
                raise NotLanded(f"the change rests on your uncommitted work in {listed(conflicts)}")
            pairs = objects.tree(head).compared_with(objects.tree(after))
            files = {path: entry for path, (_, entry) in pairs.items()}
            earlier = state.delivery.commit[1] if state.delivery.commit else None
            message = _message(self.stream.name, state, self.env)
            try:
                made = commit_on(self._root, branch, parent, files, objects.get, message, earlier)
            except GIT_ERRORS as error:
                raise NotLanded(f"no commit was made on {branch}: {error}") from error
        self.stream.append(events.Committed(parent=parent, commit=made))


def move_refs(root: Path, moves: Mapping[str, Any], otherwise: str) -> list[str]:
    """Gives a warning if they cannot be moved."""
    if not moves or (repository := Repository.around(root)) is None:
        return []
    from gungnir_loop.workspace.git import commits  # slow to import

    try:
        commits.move(repository, moves)
    except commits.GIT_ERRORS as error:
        return [f"{otherwise}: {error}"]
    return []


def _message(run: str, state: RunState, env: Mapping[str, str]) -> str:
    from gungnir_loop.masking import Secrets, spelt_out_in

    task = "\n\n".join(dict.fromkeys(filter(None, [state.task, state.turns.message]))).strip()
    subject = one_line(task.partition("\n")[0], 72)
    ending = f"{state.end.outcome}: {state.end.reason}" if state.end else "The run did not end."
    checks = "\n".join(
        f"- {v.status}: {v.name} ({one_line(v.summary, 300)})" for v in state.verdicts
    )
    parts = [subject, task * (task != subject), ending, checks, f"Gungnir-Run: {short_id(run)}"]
    typed = spelt_out_in([task, *(check.subject for check in state.terms.checks)])
    secrets = Secrets.known(Path(state.workspace), env, typed)
    return secrets.masked_output("\n\n".join(filter(None, parts)).replace("\0", "")) + "\n"
