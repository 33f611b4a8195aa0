"""`gungnir dsh`."""

import os

import click

from gungnir_loop.home import default_home
from gungnir_loop.host.locations import host_command
from gungnir_loop.host.profiles import require_supported_host


class _PassthroughCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.params["arguments"] = args
        return []


@click.command(cls=_PassthroughCommand, short_help="Run the host's own dsh, with Gungnir's home.")
def dsh(arguments: list[str]) -> None:
    """Run the host's own `dsh` with these arguments.

    pipx puts only `gungnir` on the PATH, and another `dsh` there may be another version.
    """
    require_supported_host()
    command = [*host_command(), *arguments]
    os.execvpe(command[0], command, os.environ | {"DSH_HOME": str(default_home())})
