"""Finding a run's work that has not landed: its view, its saved files and its folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from gungnir_loop.checks import NoSnapshot
from gungnir_loop.errors import GungnirError, UsageError
from gungnir_loop.ledger.run_state import RunState
from gungnir_loop.workspace.landing import Change
from gungnir_loop.workspace.views.work import WorkView


class NotLanded(GungnirError):
    """The work could not be delivered, and nothing was changed."""

    exit_code = 3

    def __init__(self, reason: str, conflicts: Sequence[str] = ()) -> None:
        super().__init__(reason)
        self.conflicts = conflicts


class WorkspaceGone(UsageError, NoSnapshot):
    """The run's folder is no longer at its path."""


class Predecessors(NamedTuple):
    """The work of other runs on the same task."""

    landed: Sequence[Change] = ()
    unlanded: Change | None = None
    """The patch to go on from."""
    work_name: str | None = None
    """That under which its ignored files are saved."""


def work_name(run: str, state: RunState) -> str:
    """Return the name under which the ignored files of the run's current attempt are saved."""
    return f"{quote(run, safe='')}-{state.attempts.current}"


def require_workspace(state: RunState) -> None:
    """Raise `WorkspaceGone`, with the cure, unless the run's folder is where it was."""
    if state.workspace and not Path(state.workspace).is_dir():
        raise WorkspaceGone(
            f"the folder {state.workspace} is gone. The work is kept, and is found by that path: "
            "if you renamed or moved the folder, move it back"
        )


def view_of(state: RunState, home: Path, attempt: int | None = None) -> WorkView | None:
    """Return the view that holds this attempt's work, which has not landed."""
    pending = state.delivery.pending.get(attempt or state.attempts.current)
    view = WorkView(Path(state.workspace), home, pending.view) if pending and pending.view else None
    return view if view and view.is_filled else None


def has_commits(view: WorkView) -> bool:
    """Tell whether the model has moved a reference of git's in this view."""
    copy = view.repository()
    return copy is not None and view.start.refs is not None and copy.refs() != view.start.refs
