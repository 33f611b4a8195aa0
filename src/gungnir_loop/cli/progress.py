"""A run's events as lines on standard error, and its verdicts as a table."""

import os
import sys
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import click

from gungnir_loop.cli.session_lines import session_lines
from gungnir_loop.cli.timer import timer
from gungnir_loop.contract.durations import format_duration
from gungnir_loop.judge.feedback import evidence
from gungnir_loop.judge.secrecy import with_masked_ids
from gungnir_loop.ledger.events import Notice
from gungnir_loop.ledger.history import short_id
from gungnir_loop.masking import Secrets
from gungnir_loop.results import Attempt, Outcome, Usage, Verdict, status_label
from gungnir_loop.text import counted, one_line, printable

_COLOURS = {
    "green": ("pass", "proven", "unbroken", "completed", "accepted"),
    "red": ("fail", "failed", "error", "refusal"),
    "yellow": (
        "inconclusive",
        "needs review",
        "blocked",
        "format",
        "cancelled",
        "stall",
        "blank",
        "job",
        "review",
        "retry",
        "question",
        "warning",
        "bad-reply",
    ),
}
_PASSING = ("starting", "mode", "model", "tool", "error", "waiting", "checking")
"""On a terminal these show only in the live line of a session that has one."""
_last_checked: dict[str | None, str] = {}
"""By session, its last line if that was about a check."""


def coloured(word: str, width: int = 0) -> str:
    colour = next((colour for colour, words in _COLOURS.items() if word in words), None)
    return click.style(f"{word:<{width}}", fg=colour, dim=colour is None)


def say(text: str, err: bool = True) -> None:
    """Print a line clear of the live lines.

    A reader that has gone, such as a closed pipe or terminal, must not change the outcome.
    """
    try:
        with timer.paused(), session_lines.paused():
            click.echo(text, err=err)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), (sys.stderr if err else sys.stdout).fileno())


def stop_timer() -> None:
    timer.stop()


def show_progress(event: Mapping[str, Any], err: bool = True) -> None:
    """Print one progress event, or put it on a live line."""
    who, on_terminal = event.get("who"), err and sys.stderr.isatty()

    def line(label: str, text: str, width: int = 110) -> None:
        if who and on_terminal:
            session_lines.show(who, f"{label} {one_line(text, width)}")
        if not (who and on_terminal and label in _PASSING):
            whose = f"{who:<10} " if who else ""
            say(f"  {whose}{coloured(label, 8)} {one_line(text, width)}", err=err)

    if event["type"] not in ("checking", "stderr", "warning", "note"):
        timer.stop()
        _last_checked.pop(who, None)
    match event["type"]:
        case "stderr":
            say(printable(event["text"]))
        case "warning" | "note":
            say(f"gungnir: {printable(event['text'])}")
        case "checking" if not event.get("ahead"):
            stage = event.get("experiment") or ("before the work" if event["baseline"] else "")
            name = ", ".join(filter(None, [one_line(event["name"], 80), stage]))
            if on_terminal and not who:
                timer.start(name)
            elif _last_checked.get(who) != name:  # A witness runs several times in a row.
                line("checking", name)
            _last_checked[who] = name
        case "started":
            line("starting", f"with {event['model']}" if event["model"] else "")
        case "left":
            if "outcome" in event:
                line(event["label"], "" if event["label"] == "completed" else event["reason"], 300)
            session_lines.remove(str(who))
        case "attempt":
            line("attempt", event["text"], 300)
        case "session":
            line("session", event["sessionId"])
        case "transition":
            line("mode", event["to"])
        case "text" if event["text"].strip():
            line("model", event["text"])
        case "tool_call":
            given = event.get("input")
            arguments = given if isinstance(given, dict) else {}
            keys = ("command", "file_path", "pattern", "description", "action")
            subject = next((arguments[key] for key in keys if key in arguments), "")
            line("tool", f"{event['tool']} {subject}")
        case "tool_result" if event["status"] == "error":
            line("error", event.get("result", ""))
        case "retry":
            pause = f"in {format_duration(event['seconds'])}: " if event.get("seconds") else ""
            line("retry", pause + event["failure"], 300)
        case "waiting":
            line("waiting", f"for {event['subject']}")
        case "verdict":
            line(status_label(event["status"]), f"{event['name']}: {event['summary']}", 300)
            for text in event.get("warnings", ()):
                line("warning", text, 300)
        case "notice":
            line(notice_label(event["kind"]), event["text"].partition("] ")[2].partition("\n")[0])


def notice_label(kind: str) -> str:
    """Return the word for a kind of notice. The stored `review` is about an answer's format."""
    return "format" if kind == Notice.REVIEW else kind


def verdict_lines(verdicts: Sequence[Verdict]) -> list[str]:
    return [
        f"{coloured(status_label(verdict.status), 12)} {one_line(verdict.name)}: "
        + one_line(verdict.summary, 400)
        for verdict in verdicts
    ]


def attempt_lines(run: str, attempt: Attempt) -> list[str]:
    """Return two lines: how the attempt ended, and the command that shows its changes."""
    model = f" with {one_line(attempt.model)}" if attempt.model else ""
    why = f": {one_line(attempt.reason, 200)}" if attempt.reason else ""
    ending = coloured(attempt.label) + why
    diff = f"gungnir changes {printable(short_id(run))} --attempt {attempt.number}"
    return [
        f"  attempt {attempt.number}{model} ({usage_line(attempt.usage)}) {ending}",
        f"    {'in the workspace' if attempt.kept else 'set aside'}: {diff}",
    ]


def session_summary(run: str, attempts: Sequence[Attempt], examiner: Attempt | None) -> list[str]:
    """Describe each session of a run that had several, and whose tests pass on whose code."""
    lines, shown = [], set()
    for attempt in attempts if len(attempts) > 1 else ():
        lines += attempt_lines(run, attempt)
        for opinion in attempt.opinions:
            lines.append(f"    by the tests of {opinion.name}: {one_line(opinion.summary, 300)}")
            if opinion.output and opinion.output not in shown:
                lines.append(textwrap.indent(printable(opinion.output), "      | "))
                shown.add(opinion.output)
    if examiner is not None:
        model = f" with {one_line(examiner.model)}" if examiner.model else ""
        told = f"{coloured(examiner.label)}: {one_line(examiner.reason, 200)}"
        if examiner.outcome is Outcome.COMPLETED:
            told = f"its tests: gungnir changes {printable(short_id(run))} --exam"
        lines.append(f"  examiner{model} ({usage_line(examiner.usage)}) {told}")
    return lines


def show_evidence(verdicts: Sequence[Verdict]) -> None:
    for verdict in verdicts:
        shown = with_masked_ids(verdict, Secrets.here()) if verdict.tests else verdict
        if lines := evidence(shown, 1500):
            say(textwrap.indent(lines, "    | "))


def usage_line(usage: Usage) -> str:
    """Write the steps, tokens, cost and time of a run on one line."""
    tokens = counted(usage.tokens, "token")
    parts = [counted(usage.steps, "step"), f"about {tokens}" if usage.estimated else tokens]
    if usage.cached_tokens:
        parts.append(f"{usage.cached_tokens:,} of them cached")
    if usage.tokens:
        parts.append(usage.cost_text)
    if usage.seconds:
        parts.append(format_duration(round(usage.seconds, 1)))
    return ", ".join(parts)
