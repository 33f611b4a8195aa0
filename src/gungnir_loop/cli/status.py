"""`gungnir status`."""

import json
import textwrap
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import click

from gungnir_loop.checks import Status
from gungnir_loop.cli.progress import coloured, usage_line, verdict_lines
from gungnir_loop.gate import feedback
from gungnir_loop.home import default_home
from gungnir_loop.ledger.history import find_run
from gungnir_loop.ledger.run_state import RunEvent, RunState, run_stream
from gungnir_loop.ledger.store import Event, Ledger
from gungnir_loop.results import Verdict
from gungnir_loop.routing.hysteresis import HOLD_RULE
from gungnir_loop.stored import from_stored
from gungnir_loop.text import one_line, printable

_UNFINISHED = "unfinished"


@click.command(short_help="List runs, or show one's evidence.")
@click.argument("run_id", metavar="[ID]", required=False)
@click.option("--last", type=click.IntRange(1), default=20, metavar="N", help="Runs to list (20).")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with all of a run's events.")
def status(run_id: str | None, last: int, as_json: bool) -> None:
    """List runs, or show the modes, verdicts and evidence of the one whose id begins with ID."""
    with Ledger(default_home()) as ledger:
        sessions = (
            ledger.streams(RunEvent.LOCKED)[:last] if run_id is None else [find_run(ledger, run_id)]
        )
        runs = {session: run_stream(ledger, session).state for session in sessions}
        events = [] if run_id is None else list(ledger.read(sessions[0]))
    if as_json:
        listed = [_summary(*run) for run in runs.items()]
        detail = {"events": [event._asdict() for event in events]}
        click.echo(json.dumps(listed if run_id is None else listed[0] | detail))
    elif run_id is not None:
        click.echo("\n".join(_details(sessions[0], runs[sessions[0]], events)))
    else:
        click.echo("\n".join(_row(*run) for run in runs.items()) or "No runs yet.")


def _summary(session: str, state: RunState) -> dict[str, Any]:
    end = state.end._asdict() if state.end else {"outcome": _UNFINISHED}
    return {
        "session": session,
        "task": state.task,
        "workspace": state.workspace,
        "started": state.started,
        **end,
        "mode": state.mode,
        "answer": state.answer,
        "checks": [verdict.to_json() for verdict in state.verdicts],
        "usage": state.usage.to_json(),
    }


def _row(session: str, state: RunState) -> str:
    outcome = coloured(state.end.outcome if state.end else _UNFINISHED, 10)
    started = f"{datetime.fromtimestamp(state.started):%Y-%m-%d %H:%M}"
    subject = one_line(state.task or state.terms.goal or state.workspace, 50)
    return f"{printable(session)}  {started}  {outcome} {subject}"


def _details(session: str, state: RunState, events: list[Event]) -> Iterator[str]:
    if end := state.end:
        yield f"{coloured(end.outcome)} ({end.stop_condition}): {printable(end.reason)}"
    else:
        yield f"{_UNFINISHED}: it is running, or its host was killed"
    facts = {"session": session, "task": state.task, "workspace": state.workspace}
    for name, text in (facts | {"usage": usage_line(state.usage)}).items():
        yield from [f"  {name:<10} {one_line(text, 200)}"] if text else []
    yield from (f"  {one_line(term, 400)}" for term in feedback.terms(state.terms))
    yield ""
    for event in events:
        yield from _history(event)


def _history(event: Event) -> Iterator[str]:
    data = event.data
    at = f"{data.get('elapsed', 0):7.1f}s "
    place = f"turn {data.get('turn')}, step {data.get('step')}: {data.get('rule')}"
    if event.type == RunEvent.TRANSITION:
        yield f"{at} {data['to']} ({place})"
    elif event.type == RunEvent.STATE and data.get("rule") == HOLD_RULE:
        yield f"{at} {data['mode']} held ({place})"
    elif event.type == RunEvent.WAITING:
        yield f"{at} waiting for {one_line(data['subject'])}"
    elif event.type == RunEvent.NOTICE:
        yield f"{at} {coloured(data['kind'])} notice to the model"
    elif event.type == RunEvent.ENDED:
        yield f"{at} {coloured(data['outcome'])}"
    elif event.type == RunEvent.VERDICTS:
        yield f"{at} checked workspace {str(data['state'])[:12]}"
        for verdict in (from_stored(fields, Verdict) for fields in data["verdicts"]):
            yield " " * 12 + verdict_lines([verdict])[0]
            room = 200 if verdict.status is Status.PASS else 800
            if evidence := feedback.telling_part(verdict.output, room):
                yield textwrap.indent(evidence, " " * 14 + "| ")
