"""What stands under a verdict in the terminal, and the question whether to accept it."""

import os
import sys
import termios
import tty
from pathlib import Path

import click

from gungnir_loop.cli.progress import coloured, say
from gungnir_loop.commands.accept import accept_items, is_agents_shell
from gungnir_loop.errors import GungnirError
from gungnir_loop.judge.review import note_lines, review_lines
from gungnir_loop.ledger.history import short_id
from gungnir_loop.results import RunResult, StopCondition
from gungnir_loop.text import counted, printable

_COLOURS = {"-": "red", "+": "green"}


def show_review(result: RunResult) -> None:
    """Print the items that need review, and then the notes."""
    for line in review_lines(result.items, result.earlier_items):
        say(click.style(line, fg=_COLOURS.get(line.lstrip()[0])))
    if notes := note_lines(result.review):
        say("\n  ".join(["Notes:", *notes]))


def offer_to_accept(result: RunResult, may_ask: bool) -> bool:
    """Ask at a terminal whether to accept the work, or else say how to. Return True on a yes."""
    has_passed = result.stop_condition is StopCondition.PASS
    if result.session is None or not (result.items or (has_passed and result.earlier_items)):
        return False
    if may_ask and result.items and _can_ask() and _says_yes(result.session):
        try:
            items = accept_items(result.session, Path(), os.environ).items
        except GungnirError as error:
            say(f"gungnir: {printable(str(error))}")
            return False
        say(f"{coloured('accepted')}: {counted(len(items), 'item')}")
        return True
    say(f"To accept it: gungnir accept {printable(short_id(result.session))}")
    return False


def _can_ask() -> bool:
    """Tell whether a person is at the keyboard. CI and agents have terminals too."""
    if os.environ.get("CI") or is_agents_shell(os.environ):
        return False
    try:
        is_in_front = os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return False
    return is_in_front and sys.stderr.isatty()


def _says_yes(run: str) -> bool:
    while (key := _key_for("Accept it? d shows the diff [y/n/d] ")) == "d":
        _show_diff(run)
    return key == "y"


def _key_for(question: str) -> str:
    """Read one key. What was typed before the question is no answer, and Ctrl-C is a no."""
    usual = termios.tcgetattr(0)
    try:
        tty.setcbreak(0, termios.TCSAFLUSH)
        click.echo(question, nl=False, err=True)
        key = os.read(0, 1).decode(errors="replace").lower()
    except KeyboardInterrupt:
        key = "n"
    finally:
        termios.tcsetattr(0, termios.TCSAFLUSH, usual)
    say(key if key in ("y", "d") else "n")
    return key


def _show_diff(run: str) -> None:
    from gungnir_loop.cli.changes import show  # This is seldom needed.
    from gungnir_loop.commands.changes import find_span

    try:
        show(find_span(run, None, None, None), stat=False)
    except GungnirError as error:
        say(f"gungnir: {printable(str(error))}")
