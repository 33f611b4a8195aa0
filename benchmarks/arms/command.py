"""`python -m benchmarks arms`."""

from functools import partial
from typing import Any

import attrs
import click

from benchmarks.arms.agents import Agents
from benchmarks.arms.table import report
from benchmarks.arms.trials import Contest
from benchmarks.history.options import bench_for, project_options

_number = partial(click.option, type=click.IntRange(1), show_default=True, metavar="N")


@click.command()
@project_options
@click.option("--model", help="As for `gungnir run`.")
@click.option("--base-url", metavar="URL", help="As for `gungnir run`.")
@_number("--context", help="As for `gungnir run`.")
@_number("--budget", required=True, help="Tokens for all runs together, earlier ones included.")
@_number("--tasks", default=20, help="How many, newest first.")
@_number("--attempts", default=3, help="For the arm that has attempts.")
@click.option("--examiner", metavar="MODEL", help="Adds an arm with this examiner.")
@_number("--best-of", type=click.IntRange(2), help="Adds an arm with so many attempts at once.")
@_number("--max-tokens", default=1_000_000, help="For one arm on one task.")
@_number("--max-steps", default=200, help="For one arm on one task.")
@_number("--max-minutes", default=30, help="For one arm on one task.")
def arms(budget: int, tasks: int, **options: Any) -> None:
    """Give tasks made from the commits of REPO to one model, with and without Gungnir."""
    agents = Agents(**{name: options[name] for name in attrs.fields_dict(Agents)})
    if agents.max_tokens > budget:
        raise click.UsageError("--budget is less than --max-tokens, which one run may use")
    with bench_for("arms", options) as bench:
        contest = Contest(bench, agents, budget, partial(click.echo, err=True))
        finished = list(contest.results(tasks))
        model = agents.model or "the host's default model"
        click.echo(
            f"{bench.project.name}, {model}: {contest.spent():,} of {budget:,} tokens used\n"
        )
        if not finished:
            raise click.ClickException("no task was finished by every arm")
        click.echo("\n".join(report(finished, agents.arms)))
