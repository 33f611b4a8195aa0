"""`gungnir diff`: whether a consumer could tell two drivers apart."""

import contextlib
import fnmatch
import json
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import attrs
import click

from gungnir_loop.diff.comparison import Comparison
from gungnir_loop.diff.fuzz.search import Search
from gungnir_loop.diff.logs import compare_paths
from gungnir_loop.diff.playback import compare_drivers
from gungnir_loop.diff.render import render_comparison, render_scenarios, render_search
from gungnir_loop.diff.scenario import SHIPPED, Scenario, load_scenarios
from gungnir_loop.errors import GungnirError, UsageError
from gungnir_loop.host.builds import HostBuild, find_build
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
    "--fuzz",
    type=click.IntRange(1, 1_000_000),
    metavar="N",
    help="Make up N scenarios, run them under both drivers, and shrink those that differ.",
)
@click.option(
    "--seed", type=click.IntRange(0, 2**64), metavar="S", help="Which ones --fuzz makes up (0)."
)
@click.option(
    "--keep",
    type=click.Path(path_type=Path, file_okay=False),
    metavar="FOLDER",
    help="Keep the scenarios' logs and events, or what --fuzz finds, in this new folder.",
)
@click.option("--dsh", metavar="PATH", help="Compare on this build of the host.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.pass_context
def diff(
    ctx: click.Context,
    paths: tuple[Path, ...],
    scenarios: bool,
    only: tuple[str, ...],
    keep: Path | None,
    as_json: bool,
    dsh: str | None = None,
    fuzz: int | None = None,
    seed: int | None = None,
) -> None:
    """Compare two session logs, or Gungnir with the stock driver.

    A LOG is a plain or zstd session log, or a folder that holds some. Exits 0 if they are the
    same, 1 if they differ and 2 on trouble.
    """
    result: dict[str, Any]
    if fuzz is not None or seed is not None:
        if fuzz is None or paths or scenarios or only:
            raise click.UsageError(
                "give --fuzz N, and besides only --seed, --keep, --dsh or --json"
            )
        outcome, text, result = _fuzz(fuzz, seed or 0, keep, _build(dsh))
    elif scenarios and len(paths) <= 1:
        comparisons = _run(_select(paths[0] if paths else SHIPPED, only), keep, _build(dsh))
        outcome = max(
            (comparison.outcome for comparison in comparisons), key=_EXIT_CODES.__getitem__
        )
        text = render_scenarios(comparisons)
        result = {"scenarios": [{"outcome": v.outcome} | attrs.asdict(v) for v in comparisons]}
    elif len(paths) == 2 and not (scenarios or only or keep or dsh):
        comparison = compare_paths(*paths)
        outcome, text = comparison.outcome, render_comparison(comparison)
        result = attrs.asdict(comparison)
    else:
        raise click.UsageError("give two logs, or --scenarios with its options and at most one DIR")
    click.echo(json.dumps({"outcome": outcome, **result}) if as_json else text)
    ctx.exit(_EXIT_CODES[outcome])


def _select(source: Path, globs: Collection[str]) -> list[Scenario]:
    """Load the scenarios whose names match a glob, or all of them if none is given.

    Raises `UsageError` if a glob matches no scenario.
    """
    scenarios = load_scenarios(source)
    names = [scenario.name for scenario in scenarios]
    chosen = set() if globs else set(names)
    for glob in globs:
        if not (found := fnmatch.filter(names, glob)):
            raise UsageError(f"no scenario in {source} has a name like {glob!r}")
        chosen.update(found)
    return [scenario for scenario in scenarios if scenario.name in chosen]


def _build(dsh: str | None) -> HostBuild | None:
    return None if dsh is None else find_build(dsh)


def _run(scenarios: list[Scenario], keep: Path | None, build: HostBuild | None) -> list[Comparison]:
    with _as_usage_errors(keep):
        _say(f"Running {counted(len(scenarios), 'scenario')} under both drivers")
        return compare_drivers(scenarios, keep, build)


def _fuzz(
    count: int, seed: int, keep: Path | None, build: HostBuild | None
) -> tuple[str, str, dict[str, Any]]:
    """Play random scenarios under both drivers, and shrink and save those that differ.

    Returns the outcome, the text to print, and the result for JSON.
    """
    search = Search(_say, build)
    folder = keep or Path(f"fuzz-{seed}")
    with _as_usage_errors(keep):
        search.run(count, seed)
        for found in search.mismatches:  # The shrinking may be interrupted.
            found.save(folder)
        search.shrink()
        files = {found.save(folder): found.comparison for found in search.mismatches}
    outcome = "different" if files else "same" if search.outcomes["same"] else "trouble"
    result = {**search.outcomes, "files": list(map(str, files))}
    return outcome, render_search(search.outcomes, files), result


def _say(text: str) -> None:
    click.echo(text, err=True)


@contextlib.contextmanager
def _as_usage_errors(keep: Path | None) -> Iterator[None]:
    """Refuse a `keep` folder that is not empty, and translate the block's failures.

    An interrupt exits with 130. A `GungnirError` or an `OSError` becomes a `UsageError`.
    """
    try:
        if keep and keep.exists() and any(keep.iterdir()):
            raise UsageError(f"{keep} is not empty; give --keep a new folder")
        yield
    except KeyboardInterrupt:
        raise click.exceptions.Exit(130) from None
    except (GungnirError, OSError) as error:
        raise UsageError(str(error)) from error  # Exit status 1 would mean "different".
