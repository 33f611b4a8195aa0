"""Choosing where the model works, and holding its views for as long as the command runs."""

import contextlib
import time
from pathlib import Path

from gungnir_loop.commands.run.host_view import HostView
from gungnir_loop.commands.run.request import RunRequest
from gungnir_loop.commands.unlanded_work import view_of, work_name
from gungnir_loop.contract.model import Contract
from gungnir_loop.errors import UsageError
from gungnir_loop.judge.lock import Lock, take_lock
from gungnir_loop.ledger.liveness import marked_active
from gungnir_loop.ledger.run_state import EXAMINER, RunState
from gungnir_loop.ledger.side_sessions import is_side_stream, number_of
from gungnir_loop.sandbox.environment import UNCONFINED
from gungnir_loop.sandbox.programs import starts_a_container
from gungnir_loop.workspace.git.branch import require_new_branch
from gungnir_loop.workspace.views.retention import find_inheritance, set_expendable
from gungnir_loop.workspace.views.work import WorkView


class ModelViews:
    """The views that one command has opened. They are held until `cleanup` is closed."""

    def __init__(self, cleanup: contextlib.ExitStack) -> None:
        self.why_none: str | None = None
        """Why the model cannot have a view, once that has turned out."""
        self.first_lock: Lock | None = None
        """A new run's lock, if a view had to be filled from it before the host was started."""
        self._cleanup = cleanup
        self._descriptors: dict[str, int] = {}

    def are_possible(self, contract: Contract) -> bool:
        """Tell whether the model can have a view, as far as is known."""
        return not contract.in_place and self.why_none is None

    def hold_current(self, state: RunState, home: Path) -> None:
        """Hold the view of the run's current attempt, if it has one."""
        if view := view_of(state, home):
            self._hold(view)

    def _hold(self, view: WorkView) -> int:
        if view.name not in self._descriptors:
            self._descriptors[view.name] = self._cleanup.enter_context(view.held())
        return self._descriptors[view.name]

    def open(
        self, request: RunRequest, state: RunState, contract: Contract, began_in: Path | None
    ) -> HostView | None:
        """Return the view with the attempt's work, a new one, or None for the user's own folder.

        `began_in` is where the session that is to be resumed has worked so far.
        """
        if not self._decide_on_view(request, state, contract):
            self._cleanup.enter_context(marked_active(request.home, request.workspace))
            return None
        if request.branch is not None and request.branch != state.delivery.branch:
            require_new_branch(request.workspace, request.branch)
        if (view := view_of(state, request.home)) is None:
            commands = (check.subject for check in contract.checks)
            as_copy = starts_a_container(commands, request.workspace)
            view = WorkView.new(request.workspace, request.home, as_copy, at=began_in)
            self._descriptors.pop(view.name, None)  # An earlier view may have had its name.
        opened = HostView(
            view=view,
            descriptor=self._hold(view),
            contract=contract,
            branch=request.branch or (state.delivery.branch if state.unlanded else None),
            is_new=not view.is_filled,
        )
        if contract.allow_running:
            view.forbid_reuse()
        if not opened.is_new:
            set_expendable(view, False)
            return opened
        _inherit(opened, request, state)
        self._cleanup.callback(lambda: None if view.is_filled else view.discard())
        if not (request.needs_lock(state) and opened.can_fill_during_boot(request.connection)):
            self._fill(opened, request, state)
        return opened

    def _decide_on_view(self, request: RunRequest, state: RunState, contract: Contract) -> bool:
        """Decide whether the model works in a view instead of the user's folder.

        Raise `UsageError` if the run needs a view and cannot have one. An unconfined run that
        can do without one gets a warning instead.
        """
        needs_one = _what_needs_a_view(request, state, contract)
        may_try_again = _may_try_again(request, state, contract)
        if contract.in_place or not (needs_one or contract.verdict_names or may_try_again):
            return False
        if self.why_none is None:
            return True
        if needs_one:
            raise UsageError(f"{needs_one} needs a view, and there is none: {self.why_none}")
        if request.connection.env.get("DSH_PERMISSION_MODE") != UNCONFINED:
            raise UsageError(
                f"the model cannot have a view of its own, since {self.why_none}. "
                "To let it work in your own folder instead, add --in-place"
            )
        text = f"the model works in your own folder, as with --in-place: {self.why_none}"
        if may_try_again:
            text += ". So it makes one attempt only"
        request.listener({"type": "warning", "text": text})
        return False

    def _fill(self, view: HostView, request: RunRequest, state: RunState) -> None:
        """Fill a new view with the work that has not landed, or else with the user's files."""
        given, lock, needs_lock = request.given, state.lock, request.needs_lock(state)
        assert given is not None
        root, home, began = request.workspace, request.home, time.time_ns()
        if state.unlanded and lock:
            snapshot = state.work.snapshot or state.unlanded.base
            now = take_lock(view.contract, root, home, ignore_rules=lock.ignore_rules)
            # The folder's files may stand in only for a snapshot that was just taken of them.
            view.fill(lock, snapshot, began if now.snapshot == snapshot else 0)
        elif needs_lock and given.lock:
            view.fill(given.lock)
        else:
            is_new_lock = needs_lock or (given.message and state.is_settled)
            rules = lock.ignore_rules if lock and not is_new_lock else None
            lock = take_lock(view.contract, root, home, ignore_rules=rules)
            view.fill(lock, taken_ns=began)
            self.first_lock = lock if needs_lock else None


def refuse_in_place_if_views_are_needed(
    request: RunRequest, state: RunState, contract: Contract
) -> None:
    """Refuse `--in-place` beside anything that needs a view."""
    if not contract.in_place:
        return
    if contract.examiner or contract.is_parallel:
        option = "--examiner" if contract.examiner else "--parallel or --best-of"
        raise UsageError(f"{option} needs a view for each session, and --in-place rules them out")
    if needs_one := _what_needs_a_view(request, state, contract):
        raise UsageError(f"{needs_one} needs a view, which --in-place rules out")
    if _may_try_again(request, state, contract):
        raise UsageError(
            "each further attempt needs a view, which --in-place rules out; "
            "give --attempts 1, and no --then"
        )


def _may_try_again(request: RunRequest, state: RunState, contract: Contract) -> bool:
    return contract.limits.attempts > 1 or bool(request.later_models(state))


def _what_needs_a_view(request: RunRequest, state: RunState, contract: Contract) -> str | None:
    """Name what makes a view necessary, for use in an error message, or return None."""
    if state.unlanded:
        return "a run whose work has not landed"
    if contract.hide:
        return "--hide"
    return None if request.branch is None else "--branch"


def _inherit(view: HostView, request: RunRequest, state: RunState) -> None:
    """Give a new view what earlier work has left and the user's folder lacks."""
    name, run = request.predecessors.work_name, request.run
    if run is not None and state.work.snapshot is not None:
        name = work_name(run, state)
    elif run is not None and is_side_stream(run) and number_of(run) == EXAMINER:
        name = None
    else:
        view.unlanded = request.predecessors.unlanded
    view.inheritance = find_inheritance(request.workspace, request.home, name)
