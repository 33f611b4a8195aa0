"""The page of a staged plan: where it stands, then the runs of each stage."""

import contextlib
import os
import shlex
from pathlib import Path

from gungnir_loop.checks import NoSnapshot
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.plans.model.folder import PLAN_FILE, Folder, parse_name
from gungnir_loop.plans.open_plan import check_kinds
from gungnir_loop.plans.overview import look
from gungnir_loop.plans.spans import span_since
from gungnir_loop.plans.state.fold import stream_name
from gungnir_loop.plans.state.next_step import risks
from gungnir_loop.plans.state.plan_state import PlanState
from gungnir_loop.report.diffs import Diff, Diffs
from gungnir_loop.report.page import render
from gungnir_loop.report.run_view import RunView


def find_plan(ledger: Ledger, workspace: Path, wanted: str | None) -> Folder | None:
    """The plan with exactly that id, whether it has been run or only written."""
    try:
        folder = Folder(workspace.resolve(), parse_name(wanted))
    except ValueError:
        return None
    written = (workspace / folder.prefix / PLAN_FILE).exists()
    return folder if written or ledger.has(stream_name(folder.workspace, folder.plan_id)) else None


def plan_page(ledger: Ledger, folder: Folder, home: Path) -> bytes:
    overview = look(folder, home, check_kinds(os.environ))
    state, now = overview.state, overview.now
    sessions = [each.session for each in state.tries if each.session]
    diffs = Diffs()
    changes = _changes(state, home, diffs)  # first, so that it has the most room
    return render(
        "plan.html",
        state=state,
        now=now,
        word=now.phase if now.phase in ("running", "damaged") else overview.outcome,
        command=shlex.join(now.command),  # without the model options, which may hold secrets
        changes=changes,
        risks=list(risks(state)),
        runs={name: RunView.read(ledger, name, diffs) for name in sessions if ledger.has(name)},
    )


def _changes(state: PlanState, home: Path, diffs: Diffs) -> Diff | None:
    """Of all its tries together. None if that is not known; each try still shows its own."""
    if state.can_undo(None):
        with contextlib.suppress(NoSnapshot):
            span = span_since(state, None, home)
            return diffs.between(span.snapshots, *span.ends())
    return None
