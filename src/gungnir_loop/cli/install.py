"""`gungnir install`."""

import shlex

import click

from gungnir_loop.errors import GungnirError
from gungnir_loop.home import default_home
from gungnir_loop.host import profiles
from gungnir_loop.text import printable


@click.command()
@click.option("--profile", default=profiles.DEFAULT_PROFILE, show_default=True, metavar="NAME")
@click.option(
    "--from",
    "template",
    type=click.Choice(list(profiles.TEMPLATES)),
    help="The host's app. An existing profile keeps its own; a new one is headless.",
)
def install(profile: str, template: str | None) -> None:
    """Make or refresh a host profile that runs on Gungnir."""
    home = default_home()
    folder = profiles.install(home, profile, template)
    click.echo(f"Installed {folder}")
    try:
        if profiles.template_of(home, profile) == "web" and (
            added := profiles.complete_web(folder)
        ):
            click.echo(f"Added what the host's web page lacks: {', '.join(added)}")
    except GungnirError as error:  # the profile still serves the HTTP API
        click.echo(f"gungnir: {printable(str(error))}", err=True)
    click.echo(f"Start it with: gungnir dsh --profile {shlex.quote(profile)}")
