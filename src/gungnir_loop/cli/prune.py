"""`gungnir prune`."""

import click

from gungnir_loop.commands import prune as pruning
from gungnir_loop.contract.durations import parse_age
from gungnir_loop.errors import UsageError
from gungnir_loop.home import default_home
from gungnir_loop.text import counted, printable


@click.command(short_help="Free the snapshots of old runs.")
@click.option("--older-than", default="30d", metavar="AGE", help="Since the run ended (30d).")
def prune(older_than: str) -> None:
    """Free old runs' snapshots, and tool caches that have not been used for as long.

    The runs stay listed. Unfinished runs and open plans keep their snapshots.
    """
    try:
        age = parse_age(older_than)
    except ValueError as error:
        raise UsageError(f"--older-than: {error}") from error
    pruned = pruning.prune(default_home(), age)
    for warning in pruned.warnings:
        click.echo(f"gungnir: {printable(warning)}", err=True)
    click.echo(
        f"freed {counted(pruned.snapshots, 'snapshot')} and {pruned.freed_bytes / 1e6:,.1f} MB"
    )
