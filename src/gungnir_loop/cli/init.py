"""`gungnir init`."""

import os
import sys
from functools import partial
from pathlib import Path

import click

from gungnir_loop.cli.progress import say, show_progress, stop_timer
from gungnir_loop.cli.signals import cancelling_on_signals
from gungnir_loop.commands.init import initialise
from gungnir_loop.commands.local_judge import AsyncThread
from gungnir_loop.contract.model import PROJECT_FILE
from gungnir_loop.home import default_home
from gungnir_loop.place import Place
from gungnir_loop.text import counted, printable


@click.command(short_help="Write gungnir.toml for this project.")
@click.option("--tests", metavar="CMD", help="Your test command, if it is not found.")
@click.option("--no-sandbox", is_flag=True, help="Run it unconfined.")
def init(tests: str | None, no_sandbox: bool) -> None:
    """Find the test command, run it, and write gungnir.toml. It never overwrites one."""
    place = Place(Path.cwd().resolve(), default_home(), os.environ)
    work = AsyncThread(partial(initialise, place, tests, no_sandbox, show_progress))
    try:
        with cancelling_on_signals(work.cancel) as signals, work:
            done = work.result()
    finally:
        stop_timer()
    if done is None:
        sys.exit(128 + signals[0])
    for text in done.warnings:
        say(f"gungnir: {printable(text)}")
    excused = f"; may_fail excuses {counted(len(done.excused), 'test')}" if done.excused else ""
    say(printable(f"Wrote {PROJECT_FILE} with `{done.command}`{excused}"), err=False)
