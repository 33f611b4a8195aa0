"""The `gungnir` command: a module for each subcommand, imported when it is asked for."""

import atexit
import gc
import importlib
import io
import sys
from pathlib import Path
from typing import Any

import click

from gungnir_loop.errors import GungnirError
from gungnir_loop.home import default_home
from gungnir_loop.text import printable

COMMANDS = (
    "demo",
    "init",
    "run",
    "check",
    "hook",
    "accept",
    "changes",
    "apply",
    "undo",
    "prune",
    "status",
    "report",
    "plan",
    "install",
    "uninstall",
    "dsh",
    "doctor",
    "diff",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """Import the subcommand's module and return its command, or None if it is unknown."""
        if cmd_name not in COMMANDS:
            return None
        gc.disable()  # An import leaves nothing to collect.
        try:
            module = importlib.import_module(f"{__name__}.{cmd_name}")
        finally:
            gc.enable()
        command: click.Command = getattr(module, cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # Click leaves quietly.
        except (GungnirError, OSError) as error:
            click.echo(f"gungnir: {printable(str(error))}", err=True)
            ctx.exit(error.exit_code if isinstance(error, GungnirError) else 1)


@click.group(
    cls=_Commands, epilog='\b\nExample:\n  gungnir run "fix the importer" --tests "pytest -q"'
)
@click.version_option(package_name="dsh-gungnir-loop")
def main() -> None:
    """Lock the goal. Adapt the loop. Prove the hit."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Its encoding may lack a model's words.
    # Otherwise the last collections take a quarter of a short command's time.
    atexit.register(gc.freeze)
    _recover()


def _recover() -> None:
    """Clean up the half-changed files and the views that a killed command has left."""
    home = default_home()
    if any((home / "gungnir" / "views").glob("*/in-use")):
        from gungnir_loop.workspace.views.view import clear_abandoned  # This is rarely needed.

        clear_abandoned(home)
    if any((home / "gungnir" / "snapshots").glob("*/journal.json")):
        from gungnir_loop.workspace.journal import recover  # This is rarely needed.

        for sentence in recover(Path.cwd(), home):
            click.echo(f"gungnir: {printable(sentence)}", err=True)
