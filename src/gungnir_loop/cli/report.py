"""`gungnir report`."""

import tempfile
from pathlib import Path
from urllib.parse import quote

import click

from gungnir_loop.errors import UsageError
from gungnir_loop.home import default_home
from gungnir_loop.ledger.history import find_run, newest_in
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.report.output import save
from gungnir_loop.report.page import run_page
from gungnir_loop.report.plan_page import find_plan, plan_page
from gungnir_loop.text import printable


@click.command(short_help="Write a run or a plan as one HTML file.")
@click.argument("wanted", metavar="[ID]", required=False)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="Where to write it; `-` is standard output. By default under the home.",
)
def report(wanted: str | None, output: Path | None) -> None:
    """Write the evidence of a run or a plan as one HTML file, and print its path.

    ID names a plan of the current folder, or begins a run's id. With no ID, the newest run or
    check in this folder.
    """
    home = default_home()
    with Ledger(home) as ledger:
        if plan := find_plan(ledger, Path.cwd(), wanted):
            name, page = f"plan-{plan.plan_id}", plan_page(ledger, plan, home)
        else:
            name = (
                find_run(ledger, wanted) if wanted else newest_in(ledger, Path(), checks_too=True)
            )
            page = run_page(ledger, name)
    if output == Path("-"):
        click.echo(page, nl=False)
        return
    # Not in the workspace, where a new file may break a contract.
    path = output or ledger.path.parent / "reports" / f"{quote(name, safe='')}.html"
    try:
        save(path, page)
    except UsageError:
        if output is not None:
            raise
        path = Path(tempfile.mkdtemp(prefix="gungnir-"), path.name)  # The home may be read-only.
        save(path, page)
    click.echo(printable(str(path)))
