"""A run's events as lines on standard error, and its verdicts as a table."""

from collections.abc import Mapping, Sequence
from typing import Any

import click

from gungnir_loop.gate.contract.durations import format_duration
from gungnir_loop.results import Usage, Verdict
from gungnir_loop.text import counted, one_line, printable

_COLOURS = {
    "green": ("pass", "proven", "completed"),
    "red": ("fail", "unproven", "error", "refusal"),
    "yellow": ("inconclusive", "open", "cancelled", "stall", "blank", "job", "review", "retry"),
}


def coloured(word: str, width: int = 0) -> str:
    colour = next((colour for colour, words in _COLOURS.items() if word in words), None)
    return click.style(f"{word:<{width}}", fg=colour, dim=colour is None)


def show_progress(event: Mapping[str, Any], err: bool = True) -> None:
    def line(label: str, text: str) -> None:
        click.echo(f"  {coloured(label, 8)} {one_line(text, 110)}", err=err)

    match event["type"]:
        case "stderr":
            click.echo(printable(event["text"]), err=True)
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
            line("retry", event["failure"])
        case "waiting":
            line("waiting", f"for {event['subject']}")
        case "verdict":
            line(event["status"], f"{event['name']}: {event['summary']}")
        case "notice":
            line(event["kind"], event["text"].partition("] ")[2].partition("\n")[0])


def verdict_lines(verdicts: Sequence[Verdict]) -> list[str]:
    return [
        f"{coloured(verdict.status, 12)} {one_line(verdict.name)}: {one_line(verdict.summary, 400)}"
        for verdict in verdicts
    ]


def usage_line(usage: Usage) -> str:
    parts = [counted(usage.steps, "step"), counted(usage.tokens, "token")]
    return ", ".join(parts + [format_duration(usage.seconds)] * bool(usage.seconds))
