"""The options that choose models and sessions, which `run` and `plan run` share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from gungnir_loop.host.catalog import REASONING_LEVELS
from gungnir_loop.prices import parse_price

Command = TypeVar("Command", bound=Callable[..., Any])
FILE = click.Path(dir_okay=False, path_type=Path)


def model_options(command: Command) -> Command:
    """Add the options that choose and set up the models, with `--patch` and `--json`."""
    options = [
        click.option(
            "--model",
            metavar="MODEL",
            help="PROVIDER/NAME, as in anthropic/…, openai/…, google/…; or a name of DeepSeek's.",
        ),
        click.option(
            "--then",
            metavar="MODEL",
            multiple=True,
            help="The next attempt's model, or NAME@URL on another server. Repeatable.",
        ),
        click.option(
            "--base-url",
            metavar="URL",
            help="An OpenAI-compatible server. Its key, if any, is GUNGNIR_API_KEY.",
        ),
        click.option(
            "--reasoning",
            metavar="LEVEL",
            help=f"{', '.join(REASONING_LEVELS)}; a model takes the nearest that it has (high).",
        ),
        click.option(
            "--context",
            metavar="N",
            type=click.IntRange(min=1),
            help="The model's context in tokens, if neither its server nor the host knows it.",
        ),
        click.option(
            "--max-output",
            metavar="N",
            type=click.IntRange(min=1),
            help="The longest reply in tokens, reasoning included.",
        ),
        click.option(
            "--price",
            metavar="IN,OUT",
            callback=lambda _context, _option, text: None if text is None else parse_price(text),
            help="US dollars for a million tokens, for a model whose price is not known.",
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


SESSIONS = ("examiner", "parallel", "best_of")


def session_options(command: Command) -> Command:
    """Add the options that run sessions side by side: an examiner, or several attempts."""
    options = [
        click.option(
            "--examiner",
            metavar="MODEL",
            help="A model, or NAME@URL, that writes tests for the task beside the worker.",
        ),
        click.option(
            "--parallel", is_flag=True, help="Start the attempts together; the first proven wins."
        ),
        click.option(
            "--best-of",
            metavar="N",
            type=click.IntRange(min=2),
            help="Let N attempts finish together, and choose by each other's tests.",
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command
