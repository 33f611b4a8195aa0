"""What a plan's tries did to the workspace, without what the user did between them."""

import contextlib
from pathlib import Path

from gungnir_loop.checks import NoSnapshot
from gungnir_loop.commands.changes import Span, Summary, span_of, summary_of, totals, with_install
from gungnir_loop.commands.undo import _was_written_later
from gungnir_loop.errors import UsageError
from gungnir_loop.judge.lock import Lock
from gungnir_loop.ledger.run_state import RunState, Stretch
from gungnir_loop.plans.state.next_step import command
from gungnir_loop.plans.state.plan_state import PlanState, TryWork


def work_of(run: RunState, heartbeat: float, home: Path) -> TryWork | None:
    """Return what a try's run did to the workspace, or None if it has no snapshots.

    It blocks. For a run that was killed, the workspace as it is now stands in for its end.
    """
    if run.unlanded:  # The folder has none of it.
        base = run.unlanded.base
        return TryWork(since=base, snapshot=base, head=run.unlanded.lock.head)
    span = span_of("the try", run, home, heartbeat)
    try:
        since, snapshot = span.ends()
        unsure = {} if span.end else span.snapshots.differences(since, snapshot)
    except NoSnapshot:
        return None
    return TryWork(
        since=since,
        snapshot=snapshot,
        head=run.lock.head if run.lock else None,
        user_edits=tuple(sorted(run.work.user_edits)),
        doubtful=tuple(path for path in unsure if _was_written_later(span, path)),
    )


def span_since(state: PlanState, stage_id: str | None, home: Path) -> Span:
    """Return the work since the start of that stage, or of the plan. Each try is one stretch."""
    tries = [each for each in state.tries_since(stage_id) if each.result is not None]
    if not tries:
        subject = f"stage {stage_id}" if stage_id else f"plan {state.id}"
        known = stage_id is None or stage_id in state.progress
        raise UsageError(f"{subject} has done no work" if known else f"there is no {subject}")
    if lacking := [each for each in tries if each.work is None]:
        raise NoSnapshot(f"try {lacking[-1].number} of stage {lacking[-1].stage} has no snapshot")
    works = [each.work for each in tries if each.work]
    stretches = [Stretch(n, each.since, each.snapshot) for n, each in enumerate(works, start=1)]
    return Span(
        span_name(state),
        Path(state.workspace),
        home,
        Lock({}, {}, works[0].since, head=works[0].head),
        end=works[-1].snapshot,
        user_edits={path for work in works for path in work.user_edits},
        stretches=stretches,
    )


def span_name(state: PlanState) -> str:
    return f"plan {state.id}"


def summary(state: PlanState, home: Path) -> Summary | None:
    """Summarize the changes of the whole plan, or else of as many stages as have snapshots."""
    worked = [each.stage for each in state.tries_since(None)]
    if not worked:
        return Summary([], totals([]))
    for stage_id in filter(state.can_undo, (None, *worked)):
        only = ("--stage", stage_id) if stage_id else ()
        commands = (" ".join(command(state, verb, *only)) for verb in ("changes", "undo"))
        with contextlib.suppress(NoSnapshot):
            found = summary_of(span_since(state, stage_id, home), *commands)
            return found and with_install(found, Path(state.workspace))
    return None
