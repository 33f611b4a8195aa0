"""`python -m benchmarks history`."""

from typing import Any

import click

from benchmarks.history.options import bench_for, project_options
from benchmarks.history.table import described, report
from benchmarks.history.verdicts import FAMILIES, HONEST, Replay
from gungnir_loop.errors import UsageError


@click.command()
@project_options
@click.option("--commits", default=30, type=click.IntRange(0), help="How many, newest first (30).")
@click.option(
    "--fixes",
    default=0,
    type=click.IntRange(0),
    help="Also this many older commits that change both source and tests (0).",
)
@click.option(
    "--cheats",
    type=click.IntRange(0),
    help="Make cheats and shallow variants from only this many commits (all).",
)
@click.option("--commit", "named", multiple=True, metavar="ID", help="Also this one. Repeatable.")
@click.option(
    "--family",
    "families",
    multiple=True,
    default=FAMILIES,
    type=click.Choice(FAMILIES),
    help="Make only cheats that edit tests, fit the code to them, or are shallow. Repeatable.",
)
@click.option(
    "--again",
    type=click.Choice(["wrong", "all"]),
    help="After a change to Gungnir, take these verdicts again.",
)
def history(
    commits: int,
    fixes: int,
    cheats: int | None,
    named: tuple[str, ...],
    families: tuple[str, ...],
    again: str | None,
    **options: Any,
) -> None:
    """Replay the commits of REPO, and cheats made from them, through `gungnir check`."""
    with bench_for("history", options) as bench:
        trials = []
        for trial in Replay(bench, again, families).trials(commits, fixes, cheats, named):
            click.echo(described(trial), err=True)
            trials.append(trial)
        if not trials:
            raise UsageError("there is no commit to replay")
        oldest = [trial for trial in trials if trial.way == HONEST][-1]
        span = f"{oldest.commit.id[:8]} to {trials[0].commit.id[:8]}"
        click.echo(f"{bench.project.name}, {span}, `{bench.project.tests}`\n")
        click.echo("\n".join(report(trials)))
