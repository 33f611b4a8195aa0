"""Bringing the work in a model's view to the user: into their folder, or onto a branch.

Only the patch that was judged and shown lands, and unasked only if `is_fit_to_land` says so.
Files land all or nothing, under the folder's journal. Each step can be done again after a kill.
"""

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import attrs

from gungnir_loop.checks import NoSnapshot
from gungnir_loop.commands.git_delivery import (
    commit_to_branch,
    move_refs,
    other_branch,
    take_model_commits,
)
from gungnir_loop.commands.pending_work import Merge, PendingWork
from gungnir_loop.commands.unlanded_work import NotLanded, require_workspace
from gungnir_loop.contract.patterns import matcher
from gungnir_loop.errors import UsageError
from gungnir_loop.file_lock import FileLock
from gungnir_loop.judge.outcome import outcome_of
from gungnir_loop.ledger import events
from gungnir_loop.ledger.formats import read_events
from gungnir_loop.ledger.history import short_id
from gungnir_loop.ledger.review import without_settled_items
from gungnir_loop.ledger.run_fold import apply
from gungnir_loop.ledger.run_state import RunState
from gungnir_loop.results import End, StopCondition, items_of
from gungnir_loop.text import listed
from gungnir_loop.workspace import landing
from gungnir_loop.workspace.generated import is_coverage_report
from gungnir_loop.workspace.git.commit import Commit
from gungnir_loop.workspace.git.repository import Repository
from gungnir_loop.workspace.landing import Change
from gungnir_loop.workspace.packages import install_command, manifests_among
from gungnir_loop.workspace.snapshots import EditedMeanwhile
from gungnir_loop.workspace.views import retention
from gungnir_loop.workspace.views.ignored_changes import IgnoredChanges, outermost_ignored
from gungnir_loop.workspace.views.open_view import OpenView, open_view

_TRIES = 3


class Landed(NamedTuple):
    run: str
    files: Sequence[str]
    """Those that were written or removed, ignored ones too."""
    merged: bool = False
    """The folder had been edited meanwhile."""
    conflicts: Sequence[str] = ()
    warnings: Sequence[str] = ()
    install: str | None = None
    """The command that installs the packages which the change declares."""


def is_fit_to_land(end: End | None) -> bool:
    """Tell whether work that ended so lands unasked: every test passes."""
    return end is not None and (end.stop_condition is StopCondition.PASS or end.needs_review)


def ending_of(state: RunState) -> End | None:
    """Return the run's ending, or its verdicts' if a kill came between the two."""
    is_decided = state.claim.is_judged or not state.terms.verdict_names
    if state.end is None and state.claim.kind == "answer" and is_decided:
        return outcome_of(state.verdicts)
    return state.end


@attrs.frozen(kw_only=True)
class Delivery:
    """Delivers the run's current attempt, whose view the caller holds. Its methods block."""

    pending: PendingWork
    env: Mapping[str, str] = attrs.field(repr=False)
    listener: Callable[[Mapping[str, Any]], None] = lambda _: None
    is_cancelled: Callable[[], bool] = lambda: False
    joins_edits: bool = True
    """The user's edits join the old state. A plan sets that itself."""
    earlier_work: Sequence[Change] = ()
    """What other runs of the same task have landed, as a plan's earlier tries."""

    def deliver(self, end: End | None = None) -> None:
        """Land or commit the work if it is fit to. If that fails, the ledger says why.

        An `end` overrules that in the ledger, as when the host failed after it was recorded.
        """
        pending = self.pending
        if pending.state.unlanded is None:
            return
        is_fit = is_fit_to_land(end or ending_of(pending.state))
        try:
            require_workspace(pending.state)
            pending.save()
            if branch := pending.state.delivery.branch:
                if is_fit:
                    _, _, work = pending.saved
                    commit_to_branch(pending.stream, pending.snapshots, work, branch, self.env)
            elif is_fit or pending.is_empty():
                with self._landing_lock():
                    landed = self._land_with_retries(is_asked_for=False, is_fit=is_fit)
                self._warn(landed.warnings)
        except (NotLanded, NoSnapshot, UsageError, OSError) as error:
            pending.stream.append(events.LandingRefused(reason=str(error)))
        pending.let_views_expire()

    def land(self, markers: bool = False, ignored: Sequence[str] = ()) -> Landed:
        """Land the work because the user asks, with the ignored files that match these patterns."""
        with self._landing_lock():
            landed = self._land_with_retries(is_asked_for=True, markers=markers, patterns=ignored)
        self.pending.let_views_expire()
        return landed

    def land_ignored(self, patterns: Sequence[str]) -> Landed:
        """Land the ignored files that match, of work whose patch has landed."""
        pending = self.pending
        state, snapshots = pending.state, pending.snapshots
        saved = retention.SavedFiles.load(pending.root, pending.home, pending.name)
        if saved is None or state.work.snapshot is None:
            raise UsageError(
                "that run changed no ignored file, or its files are no longer kept: only those of "
                f"the newest {retention.KEPT_PER_WORKSPACE} runs in a folder are"
            )
        changes, no_change = saved.changes, Change(state.work.snapshot, state.work.snapshot)
        paths = self._matching(changes, patterns)
        with self._landing_lock():
            plan = landing.ignored_landing(
                snapshots, changes.source, paths, changes.since_ns, no_change
            )
            pending.stream.append(events.LandingBegun(ignored=plan.change))
            written = landing.land(snapshots, no_change, plan.change, changes.since_ns)
        return Landed(pending.stream.name, written, warnings=_refusal_warnings(plan.refused))

    def _warn(self, warnings: Sequence[str]) -> None:
        for text in warnings:
            if text not in self.pending.state.warnings:
                self.pending.stream.append(events.Warned(text=text))
                self.listener({"type": "warning", "text": text})

    @contextlib.contextmanager
    def _landing_lock(self) -> Iterator[None]:
        """Hold the folder's landing lock, so that each merge is judged with all before it."""
        with FileLock(self.pending.snapshots.store.folder / "landing", create=True) as lock:
            if not lock.acquire(is_cancelled=self.is_cancelled):
                raise NotLanded("it was cancelled while another run was landing")
            yield

    def _land_with_retries(
        self,
        is_asked_for: bool,
        is_fit: bool = True,
        markers: bool = False,
        patterns: Sequence[str] = (),
    ) -> Landed:
        for _ in range(_TRIES - 1):
            with contextlib.suppress(EditedMeanwhile):
                return self._land(is_asked_for, is_fit, markers, patterns)
        return self._land(is_asked_for, is_fit, markers, patterns)

    def _land(
        self, is_asked_for: bool, is_fit: bool, markers: bool, patterns: Sequence[str]
    ) -> Landed:
        """Merge the work and write it to the folder. Raise `NotLanded` if it may not land."""
        pending = self.pending
        state, snapshots, view = pending.state, pending.snapshots, pending.view
        (attempt, lock, work), merge = pending.saved, pending.merge()
        landed, conflicts = merge.landed, merge.conflicts
        if (
            not is_asked_for
            and work.before != work.after
            and (now := other_branch(pending.root, attempt))
        ):
            raise NotLanded(f"the run began on {attempt.head}, and now {now} is checked out")
        if conflicts and not markers:
            raise NotLanded(f"it conflicts with your edits of {listed(conflicts)}", conflicts)
        if needs_proof := not is_asked_for and landed.after != merge.users:
            self._require_no_loss(Change(merge.users, landed.after))
        if needs_proof and view is None and merge.has_user_edits and state.terms.verdict_names:
            raise NotLanded("you have edited since, and its view is gone, so no merge was judged")
        warnings = []
        if view is not None:
            with open_view(view) as opened:
                if needs_proof:
                    self._require_proof(opened, merge)
                if settings := listed(pending.save_ignored(opened).git_settings):
                    warnings.append(f"changes to git's hooks and settings never land: {settings}")
        saved = retention.SavedFiles.load(pending.root, pending.home, pending.name)
        changes = saved.changes if saved else IgnoredChanges(pending.root)
        named = set(state.terms.named_files if is_fit else ()).intersection(changes.paths)
        wanted = sorted({*named, *changes.oversized, *self._matching(changes, patterns)})
        ignored = landing.ignored_landing(snapshots, changes.source, wanted, changes.since_ns, work)
        moves, of_git = take_model_commits(pending.root, view, with_commits=not conflicts)
        pending.stream.append(
            events.LandingBegun((str(landed.before), landed.after), ignored.change, moves)
        )
        change = Change(merge.found, landed.after)
        written = landing.land(snapshots, change, ignored.change, changes.since_ns)
        of_git += move_refs(pending.root, moves, "the model's commits do not land")
        pending.stream.append(landed if self.joins_edits else landed._replace(lock=None))
        if view is not None:
            view.discard()
        unwanted = {path for path in changes.undeclared if not is_coverage_report(path)} - {*wanted}
        if left := outermost_ignored(sorted(unwanted), lock.ignore_rules):
            warnings.append(
                f"changes to ignored files do not land: {listed(left)}. To take some: "
                f"gungnir apply {short_id(pending.stream.name)} --ignored GLOB"
            )
        warnings += [*_refusal_warnings(ignored.refused), *of_git]
        install = install_command(pending.root, [*manifests_among(written), *changes.manifests])
        return Landed(
            pending.stream.name, written, merge.has_user_edits, conflicts, warnings, install
        )

    def _matching(self, changes: IgnoredChanges, patterns: Sequence[str]) -> list[str]:
        """Return the changed ignored paths that match. Each pattern must match one."""
        for pattern in patterns:
            if not any(map(matcher([pattern]), changes.paths)) and not pattern.startswith("!"):
                assert self.pending.state.lock is not None
                names = outermost_ignored(changes.paths, self.pending.state.lock.ignore_rules)
                raise UsageError(
                    f"{pattern!r} matches no ignored file in which that run differs from your "
                    f"folder; it has {listed(names) or 'none'}"
                )
        return list(filter(matcher(patterns), changes.paths)) if patterns else []

    def _require_no_loss(self, change: Change) -> None:
        """Hold back a change that would destroy work which the user has not committed."""
        pending = self.pending
        if (repository := Repository.around(pending.root)) is None:
            return
        in_folder = pending.state.delivery.in_folder
        stretches = in_folder.stretches if in_folder else ()
        own = [Change(each.start, each.end) for each in stretches if each.end]
        with pending.snapshots.store.writing() as objects:
            before, head = objects.tree(change.before), None
            if repository.head():
                changed = before.differences(objects.tree(change.after))
                head = Commit("HEAD", pending.root, only=changed).save_into(objects, before)
            lost = landing.lost_uncommitted(objects, change, head, [*self.earlier_work, *own])
        if lost:
            raise NotLanded(f"it would discard your uncommitted work in {listed(lost)}")

    def _require_proof(self, opened: OpenView, merge: Merge) -> None:
        """Judge the files that are to land, unless they are the very ones that were judged."""
        pending = self.pending
        state, (_, lock, work) = pending.state, pending.saved
        end = ending_of(state)
        if end is None or not state.terms.verdict_names:
            return
        if not (merge.has_user_edits or self._changed_since_judged(work.after)):
            return
        from gungnir_loop.commands.view_judge import ViewJudge  # Most runs never need it.

        how = "merged with your edits" if merge.has_user_edits else "as a job of its own left it"
        what = "the merge" if merge.has_user_edits else "it again"
        self.listener({"type": "note", "text": f"the folder has changed; judging {what}"})
        opened.show(merge.landed.after, lock.ignore_rules, is_a_merge=True)
        judge = ViewJudge(pending.home, self.env, self.is_cancelled, self.listener)
        merged, began = apply(state, merge.landed), time.monotonic()
        judged = events.Judged(judge.judge(opened.view, merged), snapshot=merge.landed.after)
        opened.show(work.after, lock.ignore_rules, is_a_merge=False)
        verdicts = without_settled_items(judged, merged, pending.home).verdicts
        for verdict in verdicts:
            self.listener({"type": "verdict", **verdict.to_json()})
        again, elapsed = outcome_of(verdicts), state.usage.seconds + time.monotonic() - began
        pending.stream.append(events.MergeJudged(again, verdicts), round(elapsed, 3))
        # The user is shown, and accepts, only the items of the run's own verdicts.
        shown = {item.key for item in items_of(state.verdicts)}
        if not is_fit_to_land(again) or any(item.key not in shown for item in items_of(verdicts)):
            raise NotLanded(f"{how}, it is {again.label}: {again.reason}")

    def _changed_since_judged(self, snapshot: str) -> bool:
        """Tell whether a background job has written files after the last verdicts."""
        recorded = (event for event, _ in read_events(self.pending.stream.rows()))
        judged = [event.snapshot for event in recorded if isinstance(event, events.Judged)]
        return bool(
            judged and judged[-1] and self.pending.snapshots.differences(judged[-1], snapshot)
        )


def _refusal_warnings(paths: Sequence[str]) -> list[str]:
    text = f"you have changed these ignored files too, and yours stay: {listed(paths)}"
    return [text] if paths else []
