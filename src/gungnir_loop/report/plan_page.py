"""The page of a staged plan: where it stands, then the runs of each stage."""

import contextlib
import os
import shlex
from pathlib import Path

from gungnir_loop.checks import NoSnapshot
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.plans.model.folder import PLAN_FILE, Folder, parse_name
from gungnir_loop.plans.open_plan import check_kinds
from gungnir_loop.plans.overview import plan_label, read_overview
from gungnir_loop.plans.spans import span_since
from gungnir_loop.plans.state.fold import stream_name
from gungnir_loop.plans.state.next_step import risks
from gungnir_loop.plans.state.plan_state import PlanState, StageStatus
from gungnir_loop.report.diffs import Diff, DiffReader
from gungnir_loop.report.page import render
from gungnir_loop.report.run_view import RunView
from gungnir_loop.results import items_of


def find_plan(ledger: Ledger, workspace: Path, wanted: str | None) -> Folder | None:
    """Return the folder of the plan with exactly that id, whether it was run or only written."""
    try:
        folder = Folder(workspace.resolve(), parse_name(wanted))
    except ValueError:
        return None
    written = (workspace / folder.prefix / PLAN_FILE).exists()
    return folder if written or ledger.has(stream_name(folder.workspace, folder.plan_id)) else None


def plan_page(ledger: Ledger, folder: Folder, home: Path) -> bytes:
    """Return the HTML page of a plan."""
    overview = read_overview(folder, home, check_kinds(os.environ))
    state, now = overview.state, overview.now
    sessions = [each.session for each in state.tries if each.session]
    waiting = state.stages_with(StageStatus.AWAITING_REVIEW)
    diffs = DiffReader()
    changes = _changes(state, home, diffs)  # It comes first, so that it has the most room.
    return render(
        "plan.html",
        state=state,
        now=now,
        word=plan_label(now.phase),
        items=[item for each in waiting for item in items_of(state.progress[each.id].evidence)],
        command=shlex.join(now.command),  # The model options are left out: they may hold secrets.
        changes=changes,
        risks=list(risks(state)),
        runs={name: RunView.read(ledger, name, diffs) for name in sessions if ledger.has(name)},
    )


def _changes(state: PlanState, home: Path, diffs: DiffReader) -> Diff | None:
    """Return the diff of all the plan's tries together.

    Return None if that is not known; each try still shows its own.
    """
    if state.can_undo(None):
        with contextlib.suppress(NoSnapshot):
            span = span_since(state, None, home)
            return diffs.between(span.snapshots, *span.ends())
    return None
