"""What the commands that run a model share: their options, and how a signal ends them."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import click

from gungnir_loop.cli.suspending import suspend_all

Command = TypeVar("Command", bound=Callable[..., Any])
FILE = click.Path(dir_okay=False, path_type=Path)


def model_options(command: Command) -> Command:
    options = [
        click.option("--model", metavar="NAME", help="The model to ask."),
        click.option(
            "--then",
            metavar="MODEL",
            multiple=True,
            help="The model of the next attempt, if one fails. Repeatable.",
        ),
        click.option(
            "--base-url",
            metavar="URL",
            help="An OpenAI-compatible server. Its key, if any, is GUNGNIR_API_KEY.",
        ),
        click.option(
            "--context",
            metavar="N",
            type=click.IntRange(min=1),
            help="That server's context in tokens, unless it states its own (131072).",
        ),
        click.option(
            "--max-output",
            metavar="N",
            type=click.IntRange(min=1),
            help="The longest reply from it, in tokens (an eighth of the context, up to 8192).",
        ),
        click.option(
            "--patch", "patches", multiple=True, type=FILE, help="A host patch. Repeatable."
        ),
        click.option(
            "--json", "as_json", is_flag=True, help="Print the result as one JSON object."
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@contextmanager
def cancelling_on_signals(cancel: Callable[[], None]) -> Iterator[list[int]]:
    """Yields the signals received so far; the first decides the exit code, 128 plus its number."""
    received: list[int] = []

    def handle(number: int, _frame: object) -> None:
        received.append(number)
        cancel()

    handlers = {signal.SIGHUP: handle, signal.SIGTSTP: suspend_all}
    handlers = {  # what is ignored, as under `nohup`, stays so
        number: handler
        for number, handler in handlers.items()
        if signal.getsignal(number) is not signal.SIG_IGN
    } | {signal.SIGINT: handle, signal.SIGTERM: handle}
    earlier = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    try:
        yield received
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
