"""`gungnir run`."""

import json
import math
import os
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs
import click

from gungnir_loop.cli.contract_options import (
    PROOF,
    SANDBOX,
    JudgingCommand,
    contract_options,
    hold_result_files,
    no_sandbox_option,
    repeatable,
    take_contract_options,
)
from gungnir_loop.cli.model_options import SESSIONS, model_options, session_options
from gungnir_loop.cli.progress import (
    coloured,
    say,
    session_summary,
    show_progress,
    stop_timer,
    usage_line,
)
from gungnir_loop.cli.review import offer_to_accept, show_review
from gungnir_loop.cli.signals import cancelling_on_signals
from gungnir_loop.commands.run.api import newest_run, prepare_request
from gungnir_loop.commands.run.connection import Connection, ModelOptions
from gungnir_loop.commands.run.task_run import FinishedRun, run_task
from gungnir_loop.contract.project_file import describe_checks_in_use
from gungnir_loop.errors import UsageError
from gungnir_loop.masking import Secrets
from gungnir_loop.results import Outcome, RunResult, StopCondition
from gungnir_loop.sandbox.environment import with_sandbox_mode
from gungnir_loop.suites.suggestion import suggest_test_command
from gungnir_loop.text import printable

MAX_TASK_BYTES = 4 << 20
_COUNT = click.IntRange(min=1)
_ROUND_MINUTES = (1, 2, 5, 10, 20, 30)


@click.command(
    cls=JudgingCommand,
    short_help="Run one task in the current folder.",
    groups={
        "What must hold": PROOF,
        "Limits": ("max_steps", "max_tokens", "max_time", "max_cost", "attempts"),
        "A second opinion": SESSIONS,
        "Model": ("model", "then", "base_url", "reasoning", "context", "max_output", "price"),
        "Host and sandbox": (
            "continues",
            "resume",
            "branch",
            "hide",
            *SANDBOX,
            "no_sandbox",
            "patches",
        ),
        "Output": (),
    },
    epilog='\b\nExample:\n  gungnir run "fix the importer" --tests "pytest -q"',
)
@click.argument("task", required=False)
@contract_options
@click.option("--max-steps", metavar="N", type=_COUNT, help="Model requests in all (500).")
@click.option("--max-tokens", metavar="N", type=_COUNT, help="Input and output tokens in all.")
@click.option("--max-time", metavar="10m", help="Running time in all.")
@click.option("--max-cost", metavar="USD", type=float, help="US dollars in all.")
@click.option("--attempts", metavar="N", type=_COUNT, help="Tries from a clean start (1).")
@session_options
@click.option("--continue", "continues", is_flag=True, help="Go on with this folder's newest run.")
@click.option("--resume", metavar="ID", help="Go on with this run, under its contract and model.")
@click.option("--branch", metavar="NAME", help="Commit the change there; leave the folder alone.")
@repeatable("--hide", metavar="GLOB", help="Files that the judge has and the model does not.")
@no_sandbox_option
@model_options
def run(
    task: str | None, continues: bool, resume: str | None, as_json: bool, **options: Any
) -> None:
    """Run TASK in the current folder; `-` reads it from standard input.

    Exits 0 (proven, unbroken, accepted, or completed with nothing to check), 1 (error), 2 (bad
    usage), 3 (needs review, blocked or failed), or 128 plus the number of the signal that
    cancelled it.
    """
    writers = hold_result_files(options)
    limits = {key: options.pop(f"max_{key}") for key in ("steps", "tokens", "time", "cost")}
    limits["attempts"], branch = options.pop("attempts"), options.pop("branch")
    sessions = {key: options.pop(key) for key in SESSIONS}
    demands = take_contract_options(options, limits=limits, hide=options.pop("hide"), **sessions)
    task = _read_task() if task == "-" else task
    env = with_sandbox_mode(os.environ, options.pop("no_sandbox"))
    models = ModelOptions(**options)
    if continues:
        if resume is not None:
            raise UsageError("give --continue or --resume, not both")
        resume = newest_run(Path.cwd(), env)
    request = prepare_request(task, demands, models, resume, Path.cwd(), env, show_progress)
    if request.connection.model != models.model:
        say(f"gungnir: using the model {printable(str(request.connection.model))}")
    if request.given is not None and request.given.contract.source:
        say(f"gungnir: {describe_checks_in_use(request.given.contract)}")
    elif resume is None and request.given is not None and not request.given.contract.checks:
        _suggest_tests(request.workspace)
    try:
        with cancelling_on_signals(request.cancellation.request) as signals:
            finished = run_task(attrs.evolve(request, branch=branch))
    finally:
        stop_timer()
    result = finished.result
    for write in writers:
        write(result)
    _show_ending(finished, request.connection, as_json)
    if not finished.state.delivery.not_landed and offer_to_accept(result, may_ask=not as_json):
        return
    cancelled = signals and result.outcome is Outcome.CANCELLED
    sys.exit(128 + signals[0] if cancelled else result.exit_code)


def _read_task() -> str:
    """Read the task from standard input.

    Raises `UsageError` if it is too long or is not UTF-8.
    """
    given = sys.stdin.buffer.read(MAX_TASK_BYTES + 1)
    if len(given) > MAX_TASK_BYTES:
        limit = f"{MAX_TASK_BYTES >> 20} MiB"
        raise UsageError(f"the task on standard input is over the limit of {limit}")
    try:
        return given.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(f"the task on standard input is not UTF-8 (byte {error.start})") from error


def _suggest_tests(workspace: Path) -> None:
    if command := suggest_test_command(workspace):
        option = printable(f"--tests {shlex.quote(command)}")
        say(f"gungnir: no check will be run. To have the work proven, add {option}")


def _show_ending(finished: FinishedRun, connection: Connection, as_json: bool) -> None:
    """Print a run's answer or JSON result, its outcome, and how to go on from it."""
    result = finished.result
    succeeded = result.stop_condition is StopCondition.PASS
    awaits_reply = finished.state.only_answered and result.outcome is Outcome.UNPROVEN
    if as_json:
        say(json.dumps(Secrets.here().masked_data(result.to_json())), err=False)
    elif result.answer and (succeeded or result.outcome is Outcome.UNPROVEN) and not awaits_reply:
        say(printable(result.answer), err=False)
    for line in session_summary(str(result.session), result.attempts, result.examiner):
        say(line)
    spent = f" ({usage_line(result.usage)})" if result.usage.steps else ""
    say(f"{coloured(result.label)}: {printable(result.reason)}{spent}")
    show_review(result)
    url = connection.server_of(connection.model or "")
    if "://" in url and (hint := _server_hint(url, finished.failure, result)):
        say(printable(hint))
    if result.branch:
        say(f"committed on the branch {printable(result.branch)}")
    if finished.summary is not None:
        say(finished.summary.text)
    if finished.state.delivery.not_landed:
        return
    if awaits_reply:
        if not as_json:
            say(printable(result.answer), err=False)
        say(f'To reply: {_resume_command(finished)} "…"')
    elif result.session and not (succeeded or result.items):
        say(f"To go on: {_resume_command(finished)}")


def _server_hint(url: str, failure: Mapping[str, Any], result: RunResult) -> str | None:
    """Return advice for a run that failed at the model server at `url`, or None."""
    match result.outcome, result.stop_condition, failure.get("code"):
        case Outcome.ERROR, StopCondition.SPLIT, _:  # Only a reply that is cut off ends so.
            return "Allow longer replies with --max-output."
        case Outcome.ERROR, _, "TRANSPORT":
            return f"Is a server running at {url}?"
        case Outcome.ERROR, _, "CONTEXT_WINDOW_EXCEEDED":
            return "Give the server a larger context, or state it with --context."
        # The host's adapter gives the status only in the server's message.
        case Outcome.ERROR, _, "PI_AI_ERROR" | "INVALID_REQUEST" if failure["message"][:3] == "404":
            return f"Does the server have that model, and is {url} its API? Most end in /v1."
    return None


def _resume_command(finished: FinishedRun) -> str:
    """Build the command that resumes the run, raising each limit that it has reached."""
    result, contract = finished.result, finished.state.contract
    words = ["gungnir", "run", "--resume", str(result.session)]
    if contract is not None:
        limits, usage = contract.limits, result.usage
        if usage.steps >= limits.steps:
            words += ["--max-steps", str(2 * usage.steps)]
        if limits.tokens and usage.tokens >= limits.tokens:
            words += ["--max-tokens", str(2 * usage.tokens)]
        if limits.cost and usage.dollars >= limits.cost:
            words += ["--max-cost", f"{2 * usage.dollars:.2g}"]
        if limits.time and usage.seconds >= limits.time:
            words += ["--max-time", round_duration(max(2 * limits.time, usage.seconds + 1))]
    return printable(shlex.join(words))


def round_duration(at_least: float) -> str:
    minutes = next((each for each in _ROUND_MINUTES if 60 * each >= at_least), None)
    return f"{minutes}m" if minutes else f"{math.ceil(at_least / 3600)}h"
