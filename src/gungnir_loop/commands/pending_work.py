"""The work of a run's current attempt until it lands: saving it, and merging the user's edits."""

import contextlib
from pathlib import Path
from typing import NamedTuple

import attrs

from gungnir_loop.checks import NoSnapshot
from gungnir_loop.commands.git_delivery import other_branch
from gungnir_loop.commands.unlanded_work import has_commits, require_workspace, view_of, work_name
from gungnir_loop.judge.lock import Lock, take_lock
from gungnir_loop.ledger import events
from gungnir_loop.ledger.run_state import RunState, UnlandedAttempt
from gungnir_loop.ledger.stream import Stream
from gungnir_loop.workspace import landing
from gungnir_loop.workspace.landing import Change
from gungnir_loop.workspace.merge import carry_edits
from gungnir_loop.workspace.snapshots import Snapshots
from gungnir_loop.workspace.views import retention
from gungnir_loop.workspace.views.ignored_changes import IgnoredChanges, find_ignored_changes
from gungnir_loop.workspace.views.open_view import OpenView, open_view, take_snapshot
from gungnir_loop.workspace.views.work import WorkView


class Merge(NamedTuple):
    """The work, merged with the user's folder as it is now."""

    found: str
    """The snapshot of that folder."""
    users: str
    """The same, without any other attempt's work."""
    landed: events.Landed
    conflicts: list[str]
    has_user_edits: bool


@attrs.frozen
class PendingWork:
    """The current attempt's work, whose view the caller holds. Its methods block."""

    stream: Stream[RunState]
    home: Path

    @property
    def state(self) -> RunState:
        return self.stream.state

    @property
    def root(self) -> Path:
        return Path(self.state.workspace)

    @property
    def snapshots(self) -> Snapshots:
        return Snapshots(self.root, self.home)

    @property
    def view(self) -> WorkView | None:
        return view_of(self.state, self.home)

    @property
    def name(self) -> str:
        """The name under which its ignored files are saved."""
        return work_name(self.stream.name, self.state)

    @property
    def saved(self) -> tuple[UnlandedAttempt, Lock, Change]:
        """The attempt, its lock and its change, once that is saved."""
        state = self.state
        assert state.unlanded and state.lock and state.work.snapshot
        return state.unlanded, state.lock, Change(state.unlanded.base, state.work.snapshot)

    def save(self) -> None:
        """Record what the last host left, in its view or in the folder. May raise `NoSnapshot`."""
        state, view = self.state, self.view
        if state.lock is None or state.lock.snapshot is None:
            return
        if view is not None and (view.shows_a_merge or not state.work.is_final):
            require_workspace(state)
        if state.work.is_final:
            if view and view.shows_a_merge and state.work.snapshot:
                with open_view(view) as opened:
                    opened.show(state.work.snapshot, state.lock.ignore_rules, is_a_merge=False)
            return
        if view is not None:
            snapshot = take_snapshot(view, state.lock.ignore_rules)
        elif state.unlanded:
            snapshot = state.work.snapshot or state.unlanded.base
        else:
            snapshot = self.snapshots.take(state.lock.ignore_rules)
        self.stream.append(events.SnapshotSaved(snapshot=snapshot))

    def join_user_edits(self) -> None:
        """Merge what the user has done meanwhile into work that has not landed and is to go on.

        If that conflicts, the work goes on as it was.
        """
        state = self.state
        if not (state.unlanded and state.work.is_final):
            return
        attempt, lock, work = self.saved
        if state.delivery.branch or state.delivery.half_landed or other_branch(self.root, attempt):
            return
        merge = self.merge()
        if not merge.has_user_edits or merge.conflicts or merge.users != merge.found:
            return
        if view := self.view:
            with open_view(view) as opened:
                opened.show(merge.landed.after, lock.ignore_rules, is_a_merge=True)
        after, joined = merge.landed.after, merge.landed.lock or lock
        self.stream.append(events.HandedBack(work.after, after, joined, base=merge.users))
        self.save()

    def release_view(self) -> None:
        """Save the view's ignored files and discard it, so that the work goes on in a new one.

        That one has the user's ignored files and commits as they are now. A view stays if it holds
        commits or files that no snapshot has.
        """
        view = self.view
        if view is None or not self.state.work.is_final:
            return
        with open_view(view) as opened:
            changes = self.save_ignored(opened)
        if not (changes.oversized or has_commits(view)):
            view.discard()

    def save_ignored(self, opened: OpenView) -> IgnoredChanges:
        """Keep the ignored files that the work has changed, so that they outlast its view."""
        (_, lock, work), named = self.saved, self.state.terms.named_files
        with self.snapshots.store.reading() as objects:
            trees = objects.tree(work.before), objects.tree(work.after)
            changes = find_ignored_changes(opened, lock.ignore_rules, trees, named)
        retention.save_ignored(opened, changes, self.name)
        return changes

    def merge(self) -> Merge:
        """Merge the work with the user's folder as it is now. No file changes."""
        state, snapshots, (_, lock, work) = self.state, self.snapshots, self.saved
        now = take_lock(state.terms, self.root, self.home, ignore_rules=lock.ignore_rules)
        if now.snapshot is None:
            raise NoSnapshot(str(now.no_snapshot))
        with snapshots.store.writing() as objects:
            before = now.snapshot
            if state.delivery.half_landed:  # What that landing wrote is no edit of the user's.
                back = Change(*reversed(state.delivery.half_landed))
                without, overlaps = landing.merged(objects, back, before, lock.ignore_rules)
                before = before if overlaps else without
            users, conflicts = before, list[str]()
            if (other := state.delivery.in_folder) and other.attempt != state.attempts.current:
                back = Change(other.work, other.old)
                users, conflicts = landing.merged(objects, back, users, lock.ignore_rules)
            after, more = landing.merged(objects, work, users, lock.ignore_rules)
            is_merged = bool(objects.tree(work.before).differences(objects.tree(users)))
            old = carry_edits(objects, work.before, users, str(lock.snapshot), lambda _, no: not no)
        files = {path: digest for path, digest in lock.files.items() if path not in old.paths}
        files |= {path: digest for path, digest in now.files.items() if path in old.paths}
        landed = events.Landed(before, after, lock._replace(snapshot=old.snapshot, files=files))
        return Merge(now.snapshot, users, landed, sorted({*conflicts, *more}), is_merged)

    def is_empty(self) -> bool:
        """Tell whether landing the work would leave the folder and its repository as they are."""
        state, (_, _, work) = self.state, self.saved
        other, view = state.delivery.in_folder, self.view
        if other and other.attempt != state.attempts.current and other.old != other.work:
            return False
        return work.before == work.after and not (view and has_commits(view))

    def let_views_expire(self) -> None:
        """Keep the home bounded. Only the view of passing work that is held up must stay."""
        state = self.state
        must_stay = state.delivery.not_landed is not None or not state.work.is_final
        with contextlib.suppress(OSError):
            for number in state.delivery.pending:
                if view := view_of(state, self.home, number):
                    is_current = number == state.attempts.current
                    retention.set_expendable(view, not (is_current and must_stay))
        retention.discard_old(self.home)
