"""`gungnir accept`."""

import os
from pathlib import Path

import click

from gungnir_loop.cli.progress import coloured, say
from gungnir_loop.commands import accept as command
from gungnir_loop.home import default_home
from gungnir_loop.judge.review import item_lines
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.plans import decisions, load_all
from gungnir_loop.plans.model.folder import Folder
from gungnir_loop.plans.open_plan import check_kinds, open_plan
from gungnir_loop.plans.state.plan_state import Review
from gungnir_loop.text import counted


@click.command(short_help="Accept the work that needs review.")
@click.argument("run_id", metavar="[ID]", required=False)
def accept(run_id: str | None) -> None:
    """Accept the items that the run or check ID has listed for review. No test is run.

    With no ID, the newest in this folder. It exits 2 if the work has failed, or if the files of
    those items have changed since they were shown.
    """
    session, items = command.accept(run_id)
    say(f"{coloured('accepted')}: {counted(len(items), 'item')}", err=False)
    for line in item_lines(items):
        say(f"  {line}", err=False)
    _pass_its_stage(session)


def _pass_its_stage(session: str) -> None:
    """Record the review of a plan's stage, if that waited only for this session's items."""
    with Ledger(default_home()) as ledger:
        plans = load_all(ledger)
    for state in plans:
        if stage := decisions.stage_accepted_with(state, session):
            folder = Folder(Path(state.workspace), state.id)
            review = Review(passed=True, reviewer=command.require_person(os.environ), stage=stage)
            with open_plan(folder, default_home(), check_kinds(os.environ)) as opened:
                decisions.review_work(opened, review)
                opened.write_files()
            say(f"To go on: gungnir plan run {state.id}", err=False)
