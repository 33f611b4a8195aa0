"""The options that name a project, which `history` and `arms` share."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click

from benchmarks.history.records import Bench, open_bench, project_at
from gungnir_loop.errors import UsageError

_OPTIONS = (
    click.argument("repository", metavar="REPO"),
    click.option("--tests", required=True, metavar="CMD", help="The command that runs the suite."),
    click.option(
        "--setup", metavar="CMD", help="Installs what the suite needs: run once, unconfined."
    ),
    click.option(
        "--test-files",
        multiple=True,
        metavar="PATTERN",
        help="Test files that the usual names miss. Repeatable.",
    ),
    click.option(
        "--keep",
        type=click.Path(file_okay=False, path_type=Path),
        help="The folder for the copy and the results (one in your cache).",
    ),
)


def project_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@contextlib.contextmanager
def bench_for(benchmark: str, options: dict[str, Any]) -> Iterator[Bench]:
    project = project_at(*(options[key] for key in ("repository", "tests", "setup", "test_files")))
    folder = options["keep"] or project.default_folder(benchmark)
    click.echo(f"Results are kept in {folder}; the same command goes on from there.", err=True)
    try:
        with open_bench(project, folder) as bench:
            yield bench
    except UsageError as error:
        raise click.UsageError(str(error)) from None
