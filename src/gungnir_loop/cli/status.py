"""`gungnir status`."""

import json
import textwrap
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

import click

from gungnir_loop.checks import Status
from gungnir_loop.cli.progress import (
    coloured,
    notice_label,
    session_summary,
    usage_line,
    verdict_lines,
)
from gungnir_loop.home import default_home
from gungnir_loop.judge import feedback
from gungnir_loop.judge.review import review_lines
from gungnir_loop.ledger import events
from gungnir_loop.ledger.formats import read_events
from gungnir_loop.ledger.history import (
    RecordedRun,
    all_runs,
    find_run,
    read_run,
    run_status,
    runs_in,
    short_id,
)
from gungnir_loop.ledger.masked_run import read_to_show, story_of
from gungnir_loop.ledger.run_state import Turn
from gungnir_loop.ledger.store import Event, Ledger
from gungnir_loop.results import End, Outcome, total_of
from gungnir_loop.routing.hysteresis import HOLD_RULE
from gungnir_loop.text import counted, listed, one_line, printable

_UNFINISHED = {
    "running": "running: it is at work now",
    "unfinished": "unfinished: its agent is at work, or was interrupted",
    "waiting": "waiting: its contract is locked, and no message has come yet",
    "killed": "killed: it stopped with no ending. To go on: gungnir run --resume {run}",
}


@click.command(short_help="List this folder's runs, or show one's evidence.")
@click.argument("run_id", metavar="[ID]", required=False)
@click.option("--last", type=click.IntRange(1), default=20, metavar="N", help="Runs to list (20).")
@click.option("--all", "everywhere", is_flag=True, help="List the runs of every folder.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with all of a run's events.")
def status(run_id: str | None, last: int, everywhere: bool, as_json: bool) -> None:
    """Show how this folder's newest run stands, and list the earlier ones.

    With ID, show the modes, verdicts and evidence of the run whose id begins so.
    """
    with Ledger(default_home()) as ledger:
        if run_id is not None:
            sessions = [find_run(ledger, run_id)]
        elif everywhere:
            sessions = all_runs(ledger)[:last]
        else:
            sessions = [*islice(runs_in(ledger, Path(), checks_too=True), last)]
        runs = [read_to_show(ledger, session) for session in sessions]
        story = story_of(ledger, runs[0]) if run_id is not None else []
        spent = [] if run_id or everywhere or as_json else _spent_here(ledger)
    if as_json:
        shown = [_summary(run) for run in runs]
        if run_id is not None:
            shown[0]["events"] = [event._asdict() for event in runs[0].rows]
        click.echo(json.dumps(shown if run_id is None else shown[0]))
    elif run_id is not None:
        click.echo("\n".join([*_details(runs[0]), "", *_history(story)]))
    elif everywhere:
        click.echo("\n".join(map(_row, runs)) or "No runs yet.")
    else:
        click.echo("\n".join(_of_this_folder(runs, spent)))


def _spent_here(ledger: Ledger) -> list[str]:
    """Return the lines that total the usage of all this folder's runs, listed or not."""
    usages = [read_run(ledger, run).state.usage for run in runs_in(ledger, Path())]
    total = total_of(usages)
    line = f"In this folder, {counted(len(usages), 'run')}: {usage_line(total)}"
    return ["", line] if total.tokens else []


def _of_this_folder(runs: Sequence[RecordedRun], spent: Sequence[str]) -> Iterator[str]:
    if not runs:
        yield "No runs in this folder yet. gungnir status --all lists those of every folder."
        return
    yield from (*_details(runs[0]), *spent)
    yield from ["", "Earlier:", *map(_row, runs[1:])] if runs[1:] else ()


def _outcome(run: RecordedRun) -> str:
    return "damaged" if run.damage else run.state.end.outcome if run.state.end else "unfinished"


def _standing(run: RecordedRun) -> str:
    return "damaged" if run.damage else run_status(run.id, run.state, default_home())


def _label(run: RecordedRun) -> str:
    """Return how a run stands in the user's words. JSON keeps `unproven` for three of them."""
    word, end = _standing(run), run.state.standing[0]
    if run.state.pending_items and run.state.is_settled and word != "not landed":
        return "needs review"
    return end.label if end and word == Outcome.UNPROVEN else word


def _summary(run: RecordedRun) -> dict[str, Any]:
    """Build the JSON object that describes one run."""
    state = run.state
    end = {"reason": run.damage} if run.damage else state.end.told() if state.end else {}
    return {
        "session": run.id,
        "task": state.task,
        "workspace": state.workspace,
        "started": state.started,
        **end,
        "outcome": _outcome(run),
        "standing": _standing(run),
        "accepted": state.turns.accepted,
        "turns": [_turn_json(turn) for turn in (*state.turns.earlier, state.turn)],
        "mode": state.route.mode,
        "answer": state.answer,
        "checks": [verdict.to_json() for verdict in state.verdicts],
        "items": [each.item._asdict() for each in state.own_items],
        "earlier_items": [each.item._asdict() for each in state.earlier_items],
        "usage": state.usage.to_json(),
        "warnings": state.warnings,
        "attempts": [attempt.to_json() for attempt in state.all_attempts],
        "examiner": state.attempts.examiner.to_json() if state.attempts.examiner else None,
    }


def _turn_json(turn: Turn) -> dict[str, Any]:
    fields = turn._asdict()
    del fields["end"]
    return fields | (turn.end.told() if turn.end else {"outcome": "unfinished"})


def _row(run: RecordedRun) -> str:
    """Format a run as one line of the list: its id, start, outcome, folder and task."""
    state = run.state
    started = f"{datetime.fromtimestamp(state.started):%Y-%m-%d %H:%M}" if state.started else ""
    subject = one_line(state.task or (state.contract and state.contract.goal) or "", 50)
    folder = Path(state.workspace)
    if folder.is_relative_to(Path.home()):
        folder = "~" / folder.relative_to(Path.home())
    where = one_line(str(folder), 200) if state.workspace else ""
    row = f"{printable(run.id)}  {started:16}  {coloured(_label(run), 12)} {where}  {subject}"
    return row.rstrip()


def _details(run: RecordedRun) -> Iterator[str]:
    """Yield the lines that describe one run: its ending, review, terms and answer."""
    state = run.state
    if state.turns.accepted is not None:
        yield f"{coloured('accepted')}: {printable(state.turns.accepted)}"
    if run.damage:
        yield f"damaged: {printable(run.damage)}. What came before it is shown"
    elif end := state.end:
        before = "" if state.turns.accepted is None else "  before that, "
        yield f"{before}{coloured(end.label)}: {printable(end.reason)}"
    elif state.turns.accepted is None:
        yield _UNFINISHED[_standing(run)].format(run=printable(run.id))
    own, earlier = ([each.item for each in some] for some in (state.own_items, state.earlier_items))
    yield from review_lines(own, earlier)
    if own or (earlier and state.is_settled):
        yield f"To accept it: gungnir accept {printable(short_id(run.id))}"
    if state.unlanded and _standing(run) != "running":
        why = (
            f", as {one_line(state.delivery.not_landed, 300)}" if state.delivery.not_landed else ""
        )
        yield f"its work has not landed{why}. To land it: gungnir apply {printable(run.id)}"
    facts = {"session": run.id, "task": state.task, "workspace": state.workspace}
    for name, text in (facts | {"usage": usage_line(state.usage)}).items():
        yield from [f"  {name:<10} {one_line(text, 200)}"] if text else []
    terms = feedback.terms(state.contract) if state.contract else []
    yield from (f"  {one_line(term, 400)}" for term in terms)
    yield from (f"  {coloured('warning', 10)} {one_line(text, 400)}" for text in state.warnings)
    yield from session_summary(run.id, state.all_attempts, state.attempts.examiner)
    for turn in (*state.turns.earlier, state.turn) if state.turns.earlier else ():
        outcome = "accepted" if turn.accepted else turn.end.label if turn.end else "unfinished"
        yield f"  {f'turn {turn.number}':<10} {coloured(outcome, 12)} {one_line(turn.message, 100)}"
    if state.answer:
        yield "  answer     " + textwrap.indent(printable(state.answer), " " * 13).lstrip()


def _history(story: Sequence[Event]) -> Iterator[str]:
    """Yield a timed line for each event worth showing, with verdicts and their evidence."""
    for event, row in read_events(story):
        if text := _describe_event(event):
            yield f"{row.data.get('elapsed', 0):7.1f}s  {text}"
        for verdict in (
            event.verdicts if isinstance(event, events.Judged | events.MergeJudged) else ()
        ):
            yield " " * 12 + verdict_lines([verdict])[0]
            room = 200 if verdict.status is Status.PASS else 800
            if evidence := feedback.evidence(verdict, room):
                yield textwrap.indent(evidence, " " * 14 + "| ")


def _describe_event(event: events.RunEvent) -> str | None:
    """Return a line for an event that a reader of the history would care about."""
    match event:
        case events.ModeSwitched():
            return f"{event.mode} (turn {event.turn}, step {event.step}: {event.rule})"
        case events.ModeHeld() if event.rule == HOLD_RULE:
            return f"{event.mode} held (turn {event.turn}, step {event.step}: {event.rule})"
        case events.Waited():
            return f"waiting for {one_line(event.subject)}"
        case events.Notified():
            return f"{coloured(notice_label(event.kind))} notice to the model"
        case events.AttemptSwitched():
            return f"attempt {event.number} takes the workspace"
        case events.Asked():
            return f"a new message: {one_line(event.message, 200)}"
        case events.HandedBack() if event.paths:
            return f"your edits join the old state: {one_line(listed(event.paths), 300)}"
        case events.Rechecked():
            found = f"{coloured(event.end.label)}: {one_line(event.reason, 400)}"
            return f"{one_line(event.command, 200)}: {found}"
        case events.Accepted():
            return f"{coloured('accepted')}: {one_line(event.summary)}"
        case End():
            return coloured(event.label)
        case events.MergeJudged():
            return f"judged again as it would land: {coloured(event.end.label)}"
        case events.Judged():
            return f"checked workspace {str(event.digest)[:12]}"
    return None
