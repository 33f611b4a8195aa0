"""A plan in the terminal."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs
import click

from gungnir_loop.cli.progress import (
    attempt_lines,
    coloured,
    say,
    show_progress,
    stop_timer,
    usage_line,
)
from gungnir_loop.commands.changes import Summary
from gungnir_loop.contract.durations import format_duration
from gungnir_loop.judge.review import item_lines
from gungnir_loop.plans.model.folder import Folder
from gungnir_loop.plans.open_plan import edited_lines
from gungnir_loop.plans.overview import Overview, plan_label
from gungnir_loop.plans.state.next_step import risks
from gungnir_loop.plans.state.plan_state import StageStatus, Try, TryResult
from gungnir_loop.results import Attempt, Cause, items_of
from gungnir_loop.text import counted, one_line, printable

_SHOWN_EDITS = 40


def show_stage_progress(event: Mapping[str, Any]) -> None:
    if event["type"] == "stage":
        stop_timer()
        say(click.style(event["text"], bold=True))
    else:
        show_progress(event)


def show(overview: Overview, as_json: bool, changed: Summary | None = None, **more: object) -> None:
    say(
        json.dumps(overview.to_json() | more) if as_json else "\n".join(_lines(overview, changed)),
        err=False,
    )


def _lines(overview: Overview, changed: Summary | None) -> Iterator[str]:
    """Yield the lines of a plan's overview: its stages, phase, risks and next step."""
    state, now = overview.state, overview.now
    yield f"Plan {state.id}: {one_line(state.plan.goal, 200)}"
    width = max(map(len, state.progress))
    for stage in state.plan.stages:
        tries, usage = state.tries_of(stage.id), state.usage(stage.id)
        spent = _describe_try(tries[-1]) if tries else ""
        if usage.steps:
            spent += f", {usage_line(usage)}"
        status = plan_label(state.status(stage.id))
        row = f"  {status:<15} {stage.id:<{width}}  {stage.kind:<14}  {spent}"
        yield row.rstrip()
        for latest in tries[-1:]:
            yield from (f"  {line}" for line in _attempts(latest))
    yield f"{coloured(plan_label(now.phase))}: {one_line(now.reason, 1000)}"
    for stage in state.stages_with(StageStatus.AWAITING_REVIEW)[:1]:
        yield from (f"  {line}" for line in item_lines(items_of(state.progress[stage.id].evidence)))
    if overview.heartbeat_age is not None:
        yield f"Heartbeat: {format_duration(overview.heartbeat_age)} ago"
    yield from (f"Risk: {one_line(r, 400)}" for r in risks(state) if not r.endswith(now.reason))
    if state.edit is not None and not state.archived:
        lines = edited_lines(state, Folder(Path(state.workspace), state.id))
        yield from (f"  {one_line(line, 200)}" for line in lines[:_SHOWN_EDITS])
        if len(lines) > _SHOWN_EDITS:
            yield f"  and {counted(len(lines) - _SHOWN_EDITS, 'more edited line')}"
    if stale := overview.stale_files:
        cure = "archive" if state.archived else "verify"
        yield (
            f"Not ready to hand over: {one_line(', '.join(stale), 200)} missing or out of date. "
            f"The next command writes them again, as does gungnir plan {cure} {state.id}"
        )
    if changed is not None:
        yield changed.text
    yield f"Next: {one_line(now.action, 300)}"
    if overview.next_command:
        yield f"  {printable(overview.next_command)}"


def _describe_try(latest: Try) -> str:
    text = f"try {latest.number}"
    if latest.undone:
        text += ", undone"
    for kept in (each for each in latest.attempts if each.kept):
        text += f", attempt {kept.number} of {len(latest.attempts)}"
        text += f" ({one_line(kept.model, 60)})" if kept.model else ""
    return text


def _attempts(latest: Try) -> Iterator[str]:
    for each in () if latest.undone else latest.attempts:
        cause = Cause.OPEN if each.kept and latest.result is TryResult.PASSED else None
        attempt = Attempt(session=None, cause=cause, **attrs.asdict(each, recurse=False))
        yield from attempt_lines(latest.session or "", attempt)
