"""`gungnir uninstall`."""

import click

from gungnir_loop.home import default_home
from gungnir_loop.host import profiles


@click.command()
@click.option("--profile", default=profiles.DEFAULT_PROFILE, show_default=True, metavar="NAME")
def uninstall(profile: str) -> None:
    """Take Gungnir out of a profile. Sessions, the ledger and your own patches stay."""
    if profiles.uninstall(default_home(), profile):
        click.echo(f"Removed the profile {profile}.")
    else:
        click.echo(
            f"The profile {profile} holds things of yours, so it stays, on the stock driver."
        )
