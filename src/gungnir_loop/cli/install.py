"""`gungnir install`."""

import shlex

import click

from gungnir_loop.errors import GungnirError
from gungnir_loop.home import default_home
from gungnir_loop.host import profiles
from gungnir_loop.host.builds import HostBuild, find_build
from gungnir_loop.text import counted, printable


@click.command()
@click.option("--profile", default=profiles.DEFAULT_PROFILE, show_default=True, metavar="NAME")
@click.option(
    "--from",
    "template",
    type=click.Choice(list(profiles.TEMPLATES)),
    help="The host's app. An existing profile keeps its own; a new one is headless.",
)
@click.option(
    "--dsh",
    metavar="PATH",
    help="Accept this build of the host too, if every scenario is the same under both drivers.",
)
def install(profile: str, template: str | None, dsh: str | None) -> None:
    """Make or refresh a host profile that runs on Gungnir."""
    home = default_home()
    accepted_before = profiles.other_accepted_hosts(home, profile)
    build = None if dsh is None else find_build(dsh)
    if build is not None:
        _require_same_behaviour(build)
    version = build.version if build else None
    folder = profiles.install(home, profile, template, version)
    click.echo(f"Installed {folder}")
    for dropped in (each for each in accepted_before if each != version):
        click.echo(f"It no longer accepts DSH {printable(dropped)}; --dsh PATH compares that again")
    try:
        if profiles.template_of(home, profile) == "web" and (
            added := profiles.complete_web(folder)
        ):
            click.echo(f"Added what the host's web page lacks: {', '.join(added)}")
    except GungnirError as error:  # The profile still serves the HTTP API.
        click.echo(f"gungnir: {printable(str(error))}", err=True)
    start = ["env", f"DSH_HOME={home}", *build.command] if build else ["gungnir", "dsh"]
    click.echo(f"Start it with: {shlex.join([*start, '--profile', profile])}")


def _require_same_behaviour(build: HostBuild) -> None:
    """Play the shipped scenarios on the build, and raise unless the drivers agree in all."""
    from gungnir_loop.diff.playback import compare_drivers
    from gungnir_loop.diff.render import render_refusal  # This is slow to import.
    from gungnir_loop.diff.scenario import load_scenarios

    scenarios = load_scenarios()
    size = counted(len(scenarios), "scenario")
    click.echo(f"Running {size} on DSH {build.version}, which takes a few minutes", err=True)
    comparisons = compare_drivers(scenarios, build=build)
    if any(comparison.outcome != "same" for comparison in comparisons):
        click.echo(render_refusal(comparisons), err=True)
        command = shlex.join(["gungnir", "diff", "--scenarios", "--dsh", build.command[-1]])
        raise GungnirError(
            f"DSH {build.version} is not accepted, and nothing was installed. For more: {command}"
        )
    click.echo(f"DSH {build.version} is accepted: {size} with the scripted model, all the same")
