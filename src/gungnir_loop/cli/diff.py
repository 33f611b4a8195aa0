"""`gungnir diff`: whether a consumer could tell two drivers apart."""

import contextlib
import fnmatch
import json
import os
import tempfile
import threading
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import attrs
import click

from gungnir_loop.diff.comparison import Comparison, judge
from gungnir_loop.diff.logs import compare_paths
from gungnir_loop.diff.render import render_comparison, render_verdicts
from gungnir_loop.diff.scenario import SHIPPED, Scenario, load_scenarios
from gungnir_loop.diff.stage import record
from gungnir_loop.errors import GungnirError, UsageError
from gungnir_loop.text import counted

_EXIT_CODES = {"same": 0, "different": 1, "trouble": 2}


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path), metavar="LOG LOG | [DIR]")
@click.option(
    "--scenarios",
    is_flag=True,
    help="Run the scenario files in DIR, or the shipped ones, under both drivers.",
)
@click.option(
    "--only", multiple=True, metavar="GLOB", help="Run only the scenarios with such a name."
)
@click.option(
    "--keep",
    type=click.Path(path_type=Path, file_okay=False),
    metavar="FOLDER",
    help="Keep the scenarios' logs and events in this new folder.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.pass_context
def diff(
    ctx: click.Context,
    paths: tuple[Path, ...],
    scenarios: bool,
    only: tuple[str, ...],
    keep: Path | None,
    as_json: bool,
) -> None:
    """Compare two session logs, or Gungnir with the stock driver.

    A LOG is a plain or zstd session log, or a folder that holds some. Exits 0 if they are the
    same, 1 if they differ and 2 on trouble.
    """
    if scenarios and len(paths) <= 1:
        comparisons = _run(_select(paths[0] if paths else SHIPPED, only), keep)
        outcome = max(
            (comparison.outcome for comparison in comparisons), key=_EXIT_CODES.__getitem__
        )
        text = render_verdicts(comparisons)
        result = {"scenarios": [{"outcome": v.outcome} | attrs.asdict(v) for v in comparisons]}
    elif len(paths) == 2 and not (scenarios or only or keep):
        comparison = compare_paths(*paths)
        outcome, text = comparison.outcome, render_comparison(comparison)
        result = attrs.asdict(comparison)
    else:
        raise click.UsageError("give two logs, or --scenarios with its options and at most one DIR")
    click.echo(json.dumps({"outcome": outcome, **result}) if as_json else text)
    ctx.exit(_EXIT_CODES[outcome])


def _select(source: Path, globs: Collection[str]) -> list[Scenario]:
    scenarios = load_scenarios(source)
    names = [scenario.name for scenario in scenarios]
    chosen = set() if globs else set(names)
    for glob in globs:
        if not (found := fnmatch.filter(names, glob)):
            raise UsageError(f"no scenario in {source} has a name like {glob!r}")
        chosen.update(found)
    return [scenario for scenario in scenarios if scenario.name in chosen]


def _run(scenarios: list[Scenario], keep: Path | None) -> list[Comparison]:
    env = {"GUNGNIR_DISABLE": os.environ.get("GUNGNIR_DISABLE", "")}
    try:
        with contextlib.ExitStack() as stack:
            if keep and keep.exists() and any(keep.iterdir()):
                raise UsageError(f"{keep} is not empty; give --keep a new folder")
            root = keep or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gungnir-")))
            click.echo(
                f"Running {counted(len(scenarios), 'scenario')} under both drivers", err=True
            )
            pool = stack.enter_context(ThreadPoolExecutor())
            stop = threading.Event()
            stack.callback(stop.set)
            stock = pool.submit(record, scenarios, root / "builtin", "stock", env, stop)
            ours = pool.submit(record, scenarios, root / "gungnir", "gungnir", env, stop)
            return [judge(s, stock.result()[s.name], ours.result()[s.name]) for s in scenarios]
    except KeyboardInterrupt:
        raise click.exceptions.Exit(130) from None
    except (GungnirError, OSError) as error:
        raise UsageError(str(error)) from error  # exit status 1 would mean "different"
