"""`gungnir changes`."""

import sys
from collections.abc import Iterator
from pathlib import Path

import click

from gungnir_loop.checks import Status
from gungnir_loop.commands.changes import Span, changes_of, find_span, totals
from gungnir_loop.contract.model import TESTS
from gungnir_loop.errors import UsageError
from gungnir_loop.home import default_home
from gungnir_loop.judge.review import item_lines, note_lines
from gungnir_loop.ledger.history import find_run, newest_in
from gungnir_loop.ledger.masked_run import read_to_show
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.results import review_of
from gungnir_loop.text import in_line, printable
from gungnir_loop.workspace.patch import FileChange

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


@click.command(short_help="Show what a run changed.")
@click.argument("run_id", metavar="[ID]", required=False)
@click.option("--stat", is_flag=True, help="List the files, with their counts of lines.")
@click.option("--review", is_flag=True, help="List what needs review, and all notes.")
@click.option("--attempt", type=click.IntRange(1), metavar="K", help="Show that attempt's changes.")
@click.option("--turn", type=click.IntRange(1), metavar="K", help="Show that turn's changes.")
@click.option("--exam", is_flag=True, help="Show the examiner's tests, which do not land.")
def changes(
    run_id: str | None, stat: bool, review: bool, exam: bool, attempt: int | None, turn: int | None
) -> None:
    """Print what the run ID changed, as a patch that `git apply` takes.

    With no ID, the newest run in this folder.
    """
    if review and (stat or attempt or turn or exam):
        raise UsageError("--review is about the last check; it takes no other option")
    if review:
        _show_review(run_id)
    else:
        show(find_span(run_id, attempt, None, None, turn, exam=exam), stat)


def _show_review(run: str | None) -> None:
    """Print what a run lists for review, or say why there is no list.

    With no `run`, it takes the newest run or check in the current folder.
    """
    with Ledger(default_home()) as ledger:
        name = find_run(ledger, run) if run else newest_in(ledger, Path(), checks_too=True)
        state = read_to_show(ledger, name).state
    is_judged = state.claim.is_judged or state.turns.recheck
    verdicts = state.standing[1] if is_judged else ()
    items = [each.item for each in state.pending_items]
    if lines := [*item_lines(items), *note_lines(review_of(verdicts), most=None)]:
        click.echo("\n".join(lines))
    elif any(each.kind == TESTS and each.status is Status.PASS for each in verdicts):
        click.echo("nothing is listed for review", err=True)
    else:
        click.echo("only work that has passed a tests check gets a list to review", err=True)


def show(span: Span, stat: bool) -> None:
    """Print a span's patch, or with `stat` its list of files."""
    found = changes_of(span)
    if stat:
        click.echo("\n".join([*map(_row, found.files), totals(found.files)]))
    elif not found.files:
        click.echo(totals(found.files), err=True)
    elif sys.stdout.isatty():
        for patch in found.patches():
            click.echo("\n".join(_for_a_terminal(patch)))
    else:
        for patch in found.patches():
            click.echo(patch, nl=False)
    for warning in found.warnings:
        click.echo(f"gungnir: {printable(warning)}", err=True)


def _row(change: FileChange) -> str:
    lines = "binary" if change.binary else f"+{change.added} -{change.removed}"
    path = printable(in_line(change.path))
    return f"{change.how:<8}{lines if change.saved else 'not saved':>11}  {path}"


def _for_a_terminal(patch: bytes) -> Iterator[str]:
    """Yield a patch's lines in colour, with any escape codes in them spelt out."""
    text, is_binary, _ = patch.partition(b"\nGIT binary patch\n")
    for line in printable(text.decode(errors="backslashreplace")).splitlines():
        yield click.style(line, fg=_COLOURS.get(line[:1]), bold=line.startswith("diff ") or None)
    if is_binary:
        yield "(binary; it is in the patch when that goes to a file or a pipe)"
