"""`gungnir check`."""

import json
import os
import sys
from pathlib import Path
from typing import Any

import click

from gungnir_loop.checks import Status
from gungnir_loop.cli.contract_options import (
    PROOF,
    SANDBOX,
    JudgingCommand,
    contract_options,
    hold_result_files,
    no_sandbox_option,
    take_contract_options,
)
from gungnir_loop.cli.progress import coloured, say, show_evidence, show_progress, stop_timer
from gungnir_loop.cli.review import offer_to_accept, show_review
from gungnir_loop.cli.signals import cancelling_on_signals
from gungnir_loop.commands.check import CANCELLED, FolderCheck
from gungnir_loop.commands.local_judge import AsyncThread
from gungnir_loop.errors import GungnirError, UsageError
from gungnir_loop.masking import Secrets
from gungnir_loop.results import Outcome, Verdict
from gungnir_loop.text import printable


@click.command(
    cls=JudgingCommand,
    short_help="Judge the current folder, with no model.",
    groups={
        "What must hold": (*PROOF, "since"),
        "Sandbox": (*SANDBOX, "no_sandbox"),
        "Output": (),
    },
    epilog='\b\nExample:\n  gungnir check --tests "pytest -q" --since origin/main',
)
@click.argument("run_id", metavar="[ID]", required=False)
@contract_options
@click.option(
    "--since",
    metavar="REF",
    help="The commit to compare with (HEAD, or a PR's base).",
)
@no_sandbox_option
@click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
def check(
    run_id: str | None,
    since: str | None,
    no_sandbox: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Judge the work in the current folder, whoever did it.

    It is compared with a git commit, or with the start of the run ID under that run's contract.
    Exits 0 (proven or unbroken), 3 (needs review, blocked or failed) or 2 (bad usage).
    """
    writers = hold_result_files(options)
    folder_check = FolderCheck(
        options=take_contract_options(options),
        run=run_id,
        since=since,
        no_sandbox=no_sandbox,
        root=Path.cwd().resolve(),
        env=os.environ,
        listener=show_progress,
    )
    judging = AsyncThread(folder_check.judge)
    try:
        with cancelling_on_signals(judging.cancel) as signals, judging:
            result = judging.result() or CANCELLED
    except (GungnirError, OSError) as error:  # Whatever the cause, nothing was judged.
        raise UsageError(str(error)) from error
    finally:
        stop_timer()
    for write in writers:
        write(result)
    show_evidence([verdict for verdict in result.checks if _has_evidence(verdict)])
    if as_json:
        say(json.dumps(Secrets.here().masked_data(result.to_json())), err=False)
    say(f"{coloured(result.label)}: {printable(result.reason)}")
    show_review(result)
    if offer_to_accept(result, may_ask=not as_json):
        return
    cancelled = signals and result.outcome is Outcome.CANCELLED
    sys.exit(128 + signals[0] if cancelled else result.exit_code)


def _has_evidence(verdict: Verdict) -> bool:
    """Tell whether its output adds to what is shown. Items speak for themselves."""
    return verdict.status is not Status.PASS and not verdict.items
