"""`gungnir apply`."""

import sys

import click

from gungnir_loop.cli.signals import cancelling_on_signals
from gungnir_loop.commands import apply as command
from gungnir_loop.commands.unlanded_work import NotLanded
from gungnir_loop.ledger.history import short_id
from gungnir_loop.text import counted, listed, printable


@click.command(short_help="Land a change that has not landed.")
@click.argument("run_id", metavar="[ID]", required=False)
@click.option("--attempt", type=click.IntRange(1), metavar="K", help="Take that attempt's change.")
@click.option("--markers", is_flag=True, help="On a conflict, write conflict markers.")
@click.option(
    "--ignored", metavar="GLOB", multiple=True, help="Also land these ignored files. Repeatable."
)
@click.option("--exam", is_flag=True, help="Add the examiner's tests to the folder instead.")
def apply(
    run_id: str | None, attempt: int | None, markers: bool, ignored: tuple[str, ...], exam: bool
) -> None:
    """Bring the change of the run ID into its folder, merged with your edits.

    With no ID, the newest run in this folder. On a conflict nothing changes and it exits 3.
    """
    try:
        with cancelling_on_signals(lambda: None):  # It is short, and better done than half done.
            done = command.apply(
                run_id, attempt=attempt, markers=markers, ignored=ignored, exam=exam
            )
    except NotLanded as error:
        cure = " --markers writes conflict markers." if error.conflicts else ""
        click.echo(f"gungnir: {printable(str(error))}\nNothing was changed.{cure}", err=True)
        sys.exit(error.exit_code)
    files = f": {printable(listed(done.files))}" if done.files else ""
    click.echo(f"landed {counted(len(done.files), 'file')}{files}")
    if done.conflicts:
        kept = "A text has markers, and any other file is still yours"
        click.echo(f"conflicts in {printable(listed(done.conflicts))}. {kept}")
    if done.merged:
        click.echo(f"To judge it as merged with your edits: gungnir check {short_id(done.run)}")
    if done.install:
        click.echo(f"To install its packages: {printable(done.install)}")
    for warning in done.warnings:
        click.echo(f"gungnir: {printable(warning)}", err=True)
