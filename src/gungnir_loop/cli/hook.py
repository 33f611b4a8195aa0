"""`gungnir hook`. An agent runs `judge` twice in every turn, so this imports little."""

import contextlib
import json
import os
import sys
from pathlib import Path

import click

from gungnir_loop.commands.hook.answering import answer
from gungnir_loop.commands.hook.dialects import DIALECTS
from gungnir_loop.text import printable

_agent = click.argument("agent", type=click.Choice(list(DIALECTS)))
_contract = click.option(
    "--contract",
    metavar="FILE",
    help="A contract file in place of gungnir.toml. It may open the sandbox.",
)


@click.group(short_help="Judge the turns of Claude Code, Codex, Gemini CLI or Cursor.")
def hook() -> None:
    """Have another agent's turns judged by this project's gungnir.toml."""


@hook.command()
@_agent
@_contract
def install(agent: str, contract: str | None) -> None:
    """Add the hooks to this project's settings for that agent, and keep all else in them."""
    from gungnir_loop.commands.hook.settings import install_hooks

    dialect = DIALECTS[agent]
    install_hooks(dialect, Path.cwd().resolve(), contract, os.environ)
    click.echo(f"The hooks are in {dialect.settings}. {dialect.next_step}")


@hook.command()
@_agent
def uninstall(agent: str) -> None:
    """Take the hooks out again."""
    from gungnir_loop.commands.hook.settings import uninstall_hooks

    dialect = DIALECTS[agent]
    had_some = uninstall_hooks(dialect, Path.cwd().resolve())
    click.echo(f"{dialect.settings} has no hooks of Gungnir's{' now' * had_some}.")


@hook.command()
@_agent
@_contract
def judge(agent: str, contract: str | None) -> None:
    """What the agent itself runs: answer the event on standard input. It always exits 0."""
    with contextlib.redirect_stdout(sys.stderr):
        output, shown = answer(DIALECTS[agent], sys.stdin.buffer.read(), contract, os.environ)
    click.echo(json.dumps(output))
    if shown:
        click.echo(printable(shown), err=True)
