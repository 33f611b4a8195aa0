"""`gungnir run`."""

import json
import shlex
import sys
from pathlib import Path
from typing import Any

import click

from gungnir_loop.cli.progress import coloured, show_progress, usage_line
from gungnir_loop.cli.running import FILE, cancelling_on_signals, model_options
from gungnir_loop.errors import UsageError
from gungnir_loop.report.junit import begin_junit, finish_junit
from gungnir_loop.results import Outcome, RunResult, StopCondition
from gungnir_loop.runner.api import prepare
from gungnir_loop.runner.connection import Connection
from gungnir_loop.runner.host_run import HostRun
from gungnir_loop.text import printable

_COUNT = click.IntRange(min=1)
_SERVER_HINTS = {
    "TRANSPORT": "Is a server running at {url}?",
    "PI_AI_ERROR: 404": "Does the server have that model, and is {url} its API? Most end in /v1.",
    "CONTEXT_WINDOW_EXCEEDED": "Give the server a larger context, or state its size in a --patch.",
}


class _Run(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, [*args])
        except click.UsageError:
            # A CI system would publish the file of the run before.
            only_junit = click.Command(None, params=[click.Option(["--junit"], type=FILE)])
            lenient = only_junit.make_context(
                None, args, resilient_parsing=True, ignore_unknown_options=True
            )
            if isinstance(junit := lenient.params.get("junit"), Path):
                begin_junit(junit)
            raise


@click.command(cls=_Run, short_help="Run one task in the current folder.")
@click.argument("task", required=False)
@click.option(
    "--check",
    "checks",
    metavar="CMD",
    multiple=True,
    help="A command that must exit 0. Repeatable.",
)
@click.option(
    "--protect", metavar="GLOB", multiple=True, help="Paths that must not change. Repeatable."
)
@click.option("--contract", type=FILE, help="A contract file. The other options add to it.")
@click.option("--max-steps", metavar="N", type=_COUNT, help="Model requests in all (500).")
@click.option("--max-tokens", metavar="N", type=_COUNT, help="Input and output tokens in all.")
@click.option("--max-time", metavar="10m", help="Running time in all.")
@click.option("--resume", metavar="ID", help="Go on with this session, under its locked contract.")
@click.option("--junit", type=FILE, help="Write the checks and the outcome as JUnit XML.")
@model_options
def run(
    task: str | None,
    checks: tuple[str, ...],
    protect: tuple[str, ...],
    contract: Path | None,
    resume: str | None,
    junit: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Run TASK in the current folder; `-` reads it from standard input.

    Exits 0 (proven, or completed with nothing to check), 1 (error), 2 (bad usage), 3 (unproven),
    130 or 143 (cancelled).
    """
    if junit is not None:
        begin_junit(junit)
    limits = {key: options.pop(f"max_{key}") for key in ("steps", "tokens", "time")}
    task = _read_task() if task == "-" else task
    connection = Connection(**options)
    attempt = prepare(task, checks, protect, contract, limits, resume, connection, Path.cwd())
    attempt.listener = show_progress
    with cancelling_on_signals(attempt.cancel) as signals:
        result = attempt.run()

    succeeded = result.stop_condition is StopCondition.PASS
    if as_json:
        click.echo(json.dumps(result.to_json()))
    elif result.answer and (succeeded or result.outcome is Outcome.UNPROVEN):
        click.echo(printable(result.answer))
    spent = f" ({usage_line(result.usage)})" if result.usage.steps else ""
    click.echo(f"{coloured(result.outcome)}: {printable(result.reason)}{spent}", err=True)
    for failure, hint in _SERVER_HINTS.items():
        if connection.base_url and result.reason.startswith(failure):
            click.echo(printable(hint.format(url=connection.base_url)), err=True)
    if result.session and not succeeded:
        click.echo(f"To go on: {_resume_command(attempt, result)}", err=True)
    if junit is not None:
        finish_junit(junit, result)
    cancelled = signals and result.outcome is Outcome.CANCELLED
    sys.exit(128 + signals[0] if cancelled else result.exit_code)


def _read_task() -> str:
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(f"the task on standard input is not UTF-8 (byte {error.start})") from error


def _resume_command(attempt: HostRun, result: RunResult) -> str:
    connection = attempt.connection
    words = ["gungnir", "run", "--resume", str(result.session)]
    words += ["--base-url", connection.base_url] if connection.base_url else []
    words += ["--model", connection.model] if connection.model else []
    words += [word for patch in connection.patches for word in ("--patch", str(patch))]
    if (limits := attempt.limits) is not None:
        usage = result.usage
        if usage.steps >= limits.steps:
            words += ["--max-steps", str(2 * usage.steps)]
        if limits.tokens and usage.tokens >= limits.tokens:
            words += ["--max-tokens", str(2 * usage.tokens)]
        if limits.time and usage.seconds >= limits.time:
            words += ["--max-time", f"{int(2 * usage.seconds) + 1}s"]
    return printable(shlex.join(words))
