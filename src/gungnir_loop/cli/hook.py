"""`gungnir hook`. An agent runs `judge` twice in every turn, so this imports little."""

import contextlib
import json
import os
import sys
from pathlib import Path

import click

from gungnir_loop.commands.hook.dialects import DIALECTS
from gungnir_loop.commands.hook.handler import handle_hook_event
from gungnir_loop.commands.hook.protocol import HookOptions
from gungnir_loop.commands.hook.settings import install_hooks, settings_file, uninstall_hooks
from gungnir_loop.errors import UsageError
from gungnir_loop.sandbox.environment import UNCONFINED
from gungnir_loop.text import printable

_agent = click.argument("agent", type=click.Choice(list(DIALECTS)))
_contract = click.option(
    "--contract",
    metavar="FILE",
    help="A contract file in place of gungnir.toml. It may open the sandbox.",
)
_user = click.option(
    "--user", is_flag=True, help="Use your own settings, which cover every gungnir.toml."
)
_no_sandbox = click.option(
    "--no-sandbox", is_flag=True, help="Run the commands unconfined, but still in views."
)


@click.group(short_help="Judge the turns of Claude Code, Codex, Gemini CLI or Cursor.")
def hook() -> None:
    """Have another agent's turns judged by this project's gungnir.toml."""


@hook.command()
@_agent
@_contract
@_user
@_no_sandbox
def install(agent: str, contract: str | None, user: bool, no_sandbox: bool) -> None:
    """Add the hooks to this project's settings for that agent, and keep all else in them."""
    dialect = DIALECTS[agent]
    file = settings_file(dialect, user, os.environ)
    if file.project:
        from gungnir_loop.commands.hook.contract import hook_contract  # This is slow to import.

        hook_contract(file.project, contract, os.environ)  # A fault is better met now.
    elif contract:
        raise UsageError("--contract is for one project, so it cannot go with --user")
    if not no_sandbox and os.environ.get("DSH_PERMISSION_MODE") != UNCONFINED:
        from gungnir_loop.sandbox.backends import why_no_backend  # `judge` seldom needs it.

        if trouble := why_no_backend(os.environ, [Path.cwd()]):
            raise UsageError(f"nothing is installed, as the hooks could not judge: {trouble}")
    install_hooks(dialect, file, HookOptions(contract, user, no_sandbox), os.environ)
    click.echo(f"The hooks are in {printable(file.shown)}. {dialect.next_step}")


@hook.command()
@_agent
@_user
def uninstall(agent: str, user: bool) -> None:
    """Take the hooks out again."""
    file = settings_file(DIALECTS[agent], user, os.environ)
    now = " now" if uninstall_hooks(DIALECTS[agent], file) else ""
    click.echo(f"{printable(file.shown)} has no hooks of Gungnir's{now}.")


@hook.command()
@_agent
@_contract
@_user
@_no_sandbox
def judge(agent: str, contract: str | None, user: bool, no_sandbox: bool) -> None:
    """Answer the event on standard input. The agent itself runs this, and it always exits 0."""
    options = HookOptions(contract, user, no_sandbox)
    with contextlib.redirect_stdout(sys.stderr):
        output, shown = handle_hook_event(DIALECTS[agent], sys.stdin.buffer, options, os.environ)
    click.echo(json.dumps(output))
    if shown:
        click.echo(printable(shown), err=True)
