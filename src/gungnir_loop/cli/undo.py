"""`gungnir undo`."""

import sys
from collections.abc import Callable

import click

from gungnir_loop.cli.signals import cancelling_on_signals
from gungnir_loop.commands import undo as undoing
from gungnir_loop.text import counted, listed, printable
from gungnir_loop.workspace.snapshots import EditedMeanwhile


@click.command(short_help="Put back the files that a run changed.")
@click.argument("run_id", metavar="[ID]", required=False)
@click.option("--force", is_flag=True, help="Also replace files that were edited since.")
@click.option("--redo", is_flag=True, help="Bring back what the latest undo replaced.")
@click.option("--turn", type=click.IntRange(1), metavar="K", help="Undo that turn alone.")
def undo(run_id: str | None, force: bool, redo: bool, turn: int | None) -> None:
    """Put the files that the run ID changed back as they were when it began.

    With no ID, the newest run in this folder. What you did between its turns stays. If one of the
    files was edited since, nothing changes and it exits 3.
    """
    carry_out(lambda: undoing.undo(run_id, turn=turn, force=force, redo=redo), redo)


def carry_out(
    action: Callable[[], undoing.Undone], redo: bool, command: str = "gungnir undo"
) -> None:
    """Run an undo or a redo, and print what it did."""
    try:
        with cancelling_on_signals(lambda: None):  # It is short, and better done than half done.
            done = action()
    except EditedMeanwhile as error:
        cure = f"--force replaces them too, and {command} --redo then brings them back"
        click.echo(f"gungnir: {printable(str(error))}\nNothing was changed. {cure}.", err=True)
        sys.exit(error.exit_code)
    files = f"{counted(len(done.files), 'file')}: {printable(listed(done.files))}"
    if redo:
        click.echo(f"brought back {files}")
    elif done.files:
        click.echo(f"put back {files}\nTo take this back: {command} --redo")
    else:
        click.echo("there is nothing to put back")
    for warning in done.warnings:
        click.echo(f"gungnir: {printable(warning)}", err=True)
