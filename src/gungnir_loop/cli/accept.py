"""`gungnir accept`."""

import os
from pathlib import Path

import click

from gungnir_loop.cli.progress import coloured, say
from gungnir_loop.commands.accept import accept_items
from gungnir_loop.judge.review import item_lines
from gungnir_loop.plans.accept import pass_waiting_stages
from gungnir_loop.text import counted


@click.command(short_help="Accept the work that needs review.")
@click.argument("run_id", metavar="[ID]", required=False)
def accept(run_id: str | None) -> None:
    """Accept the items that the run or check ID has listed for review. No test is run.

    With no ID, the newest in this folder. It exits 2 if the work has failed, or if the files of
    those items have changed since they were shown.
    """
    session, items = accept_items(run_id, Path(), os.environ)
    say(f"{coloured('accepted')}: {counted(len(items), 'item')}", err=False)
    for line in item_lines(items):
        say(f"  {line}", err=False)
    for plan in pass_waiting_stages(session, os.environ):
        say(f"To go on: gungnir plan run {plan}", err=False)
