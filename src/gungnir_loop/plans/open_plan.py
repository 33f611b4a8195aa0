"""A plan, opened for one command: its lock, its stream and its folder."""

import contextlib
import difflib
import functools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import attrs

from gungnir_loop.checks import CheckKind, NoSnapshot
from gungnir_loop.commands.delivery import Delivery
from gungnir_loop.commands.pending_work import PendingWork
from gungnir_loop.commands.side_results import settle_side_sessions
from gungnir_loop.commands.unlanded_work import Predecessors, work_name
from gungnir_loop.errors import NO_PROVE, UsageError
from gungnir_loop.ledger.history import read_run
from gungnir_loop.ledger.run_fold import run_stream
from gungnir_loop.ledger.run_state import RunState
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.ledger.stream import Stream
from gungnir_loop.plans import mutex, spans
from gungnir_loop.plans.locks import Locks
from gungnir_loop.plans.model.folder import PLAN_FILE, Folder
from gungnir_loop.plans.model.plan_file import parse_plan, read_text
from gungnir_loop.plans.pages import handover
from gungnir_loop.plans.state import events, sessions
from gungnir_loop.plans.state.fold import plan_stream
from gungnir_loop.plans.state.plan_state import Edit, PlanState
from gungnir_loop.plugins import Plugins
from gungnir_loop.results import RunResult
from gungnir_loop.text import one_line
from gungnir_loop.workspace.landing import Change


def check_kinds(env: Mapping[str, str]) -> list[CheckKind]:
    """Return the installed kinds of check, or raise `UsageError` if the Prove layer is off."""
    plugins = Plugins(env, with_driver=False)
    if "prove" not in plugins.names:
        raise UsageError(NO_PROVE)
    return plugins.check_kinds()


def find_edit(
    state: PlanState, folder: Folder, kinds: Sequence[CheckKind], during: str | None
) -> Edit | None:
    """Return how `plan.toml` differs from the plan in force, or None if it does not.

    Comments, spacing and line ends do not count.
    """
    try:
        written = parse_plan(read_text(folder), folder, kinds, find_missing=False)
    except UsageError as error:
        fault = str(error).partition("\n")[0].removeprefix(f"{folder.prefix}{PLAN_FILE}: ")
        edit = Edit(stages=(), fault=one_line(fault, 300))
    else:
        plan = state.plan
        edit = Edit(
            stages=plan.changed_stages(written),
            keys=plan.changed_keys(written),
            digest=written.digest,
        )
    if not (edit.stages or edit.keys or edit.fault):
        return None
    known = state.edit
    if known is not None and attrs.evolve(known, during=None) == edit:
        return known
    return attrs.evolve(edit, during=during or (known.during if known else None))


def edited_lines(state: PlanState, folder: Folder) -> list[str]:
    """Return the changed lines of `plan.toml`, which a person must see before accepting an edit."""
    try:
        written = _lines(read_text(folder))
    except UsageError:
        return []
    diff = difflib.unified_diff(_lines(state.text), written, n=0, lineterm="")
    return [line for line in list(diff)[2:] if not line.startswith("@@")]


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n")


@attrs.frozen(kw_only=True)
class OpenPlan:
    """A plan whose mutex this command holds, and to whose stream it may append."""

    folder: Folder
    home: Path
    kinds: Sequence[CheckKind]
    ledger: Ledger
    stream: Stream[PlanState]
    host_mutex: int

    @property
    def state(self) -> PlanState:
        return self.stream.state

    def locks(self, logs: Iterable[str] = ()) -> Locks:
        return Locks(self.state, self.folder, self.home, logs)

    def record(self, event: events.PlanEvent) -> None:
        self.stream.append(event)

    def require_begun(self) -> None:
        """Raise `UsageError` unless the plan has been run and is not archived."""
        name = self.folder.plan_id
        if self.state.locked is None:
            read_text(self.folder)
            raise UsageError(f"plan {name} has not been run here yet: gungnir plan run {name}")
        if self.state.archived:
            raise UsageError(f"plan {name} is archived; for more work, propose a new one")

    def land_killed_try(self) -> None:
        """Save the work of the open try, and land it if it had passed before the kill."""
        session = sessions.open_session(self.ledger, self.state)
        if session is not None and not read_run(self.ledger, session).damage:
            stream = run_stream(self.ledger, session)
            settle_side_sessions(self.ledger, stream, self.home)
            with self._held_work(stream) as pending:
                Delivery(
                    pending=pending,
                    env=os.environ,
                    joins_edits=False,
                    earlier_work=self._landed_work,
                ).deliver()

    def predecessors(self, stage_id: str) -> Predecessors:
        """Return what a new try of this stage starts from, with any work that has not landed."""
        state = self.state
        tries = state.tries_of(stage_id)[state.progress[stage_id].tries_before :]
        session = next((each.session for each in reversed(tries) if each.session), None)
        if session is None or read_run(self.ledger, session).damage:
            return Predecessors(self._landed_work)
        stream = run_stream(self.ledger, session)
        with self._held_work(stream) as pending, contextlib.suppress(NoSnapshot, OSError):
            pending.release_view()
        run, unlanded = stream.state, None
        if run.unlanded and run.work.snapshot:
            unlanded = Change(run.unlanded.base, run.work.snapshot)
        return Predecessors(self._landed_work, unlanded, work_name(session, run))

    @property
    def _landed_work(self) -> list[Change]:
        works = (each.work for each in self.state.tries_since(None))
        return [Change(work.since, work.snapshot) for work in works if work]

    @contextlib.contextmanager
    def _held_work(self, stream: Stream[RunState]) -> Iterator[PendingWork]:
        """Yield this run's work, and hold its view meanwhile if it has one."""
        pending = PendingWork(stream, self.home)
        with view.held() if (view := pending.view) else contextlib.nullcontext():
            yield pending

    def close_try(self, reported: RunResult | None = None) -> None:
        """Record how the open try ended. With nothing `reported`, its run was killed."""
        # The edit is noted first, or a kill between the two would hide whose it may be.
        self.note_edit(during=self.state.tries[-1].stage)
        work_of = functools.partial(spans.work_of, home=self.home)
        for event in sessions.closing_events(self.ledger, self.state, reported, work_of):
            self.record(event)

    def note_edit(self, during: str | None = None) -> None:
        """Record how `plan.toml` differs from the plan in force, if that is news."""
        edit = find_edit(self.state, self.folder, self.kinds, during)
        if edit != self.state.edit:
            self.record(events.Edited(edit))

    def write_files(self) -> None:
        """Write the handover files beside the plan."""
        handover.write(self.state, self.folder)


@contextlib.contextmanager
def open_plan(folder: Folder, home: Path, kinds: Sequence[CheckKind]) -> Iterator[OpenPlan]:
    """Open a plan for one command, and first settle what a killed run left open."""
    folder.names()  # This refuses a folder that a link leads to.
    with mutex.lock_plan(home, folder) as host_mutex, Ledger(home) as ledger:
        stream = plan_stream(ledger, folder.workspace, folder.plan_id)
        opened = OpenPlan(
            folder=folder,
            home=home,
            kinds=kinds,
            ledger=ledger,
            stream=stream,
            host_mutex=host_mutex,
        )
        if opened.state.open_try is not None:
            opened.land_killed_try()
            opened.close_try()
        elif opened.state.locked is not None and not opened.state.archived:
            opened.note_edit()
        yield opened
