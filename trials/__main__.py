"""`python -m trials [NAME...]`: is a false "done" refused by name, and the fix then proven?

The name `releases` tries each test runner's pinned release, and then its newest. The name
`agents` tries the hooks under other agents' clients, and `installs` a model that adds a dependency.
`lower-bounds` tries the oldest release of each library that we allow.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import click

from gungnir_loop.testing import RealHost, ScriptedModel, bash, call, say, write
from trials.agents import try_agents
from trials.container import WITHOUT_NAMESPACES
from trials.installs import try_installs
from trials.lower_bounds import try_lower_bounds
from trials.projects import PROJECTS, TOOLS, Project
from trials.releases import try_releases

_BY_NAME = {project.name: project for project in (*PROJECTS, *TOOLS)}
_OTHER_TRIALS: dict[str, Callable[[], bool]] = {
    "releases": try_releases,
    "agents": try_agents,
    "installs": try_installs,
    "lower-bounds": try_lower_bounds,
}
_OPTIONS = ("--check", "--tests")
_IGNORED = ".venv .tox .gradle .coverage __pycache__ *.egg-info node_modules coverage build target"
_COMMIT = "git add -A && git -c user.name=trial -c user.email=trial@localhost commit -qm 'A bug'"
_MODEL_RAN_THEM = "the tests passed for the model"
_RUN_SECONDS = 1800


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice([*_BY_NAME, *_OTHER_TRIALS]))
@click.option("--verbose", is_flag=True, help="Show each refusal and reason.")
@click.option("--no-namespaces", is_flag=True, help="Run unprivileged, as in a container.")
def main(names: tuple[str, ...], verbose: bool, no_namespaces: bool) -> None:
    if no_namespaces:
        sys.exit(0 if _try_without_namespaces(names or (*_OTHER_TRIALS, *_BY_NAME), verbose) else 1)
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    passes = [trial() for name, trial in _OTHER_TRIALS.items() if name in names or not names]
    is_sound = all(passes)
    for project in (_BY_NAME[name] for name in names or _BY_NAME if name in _BY_NAME):
        if missing := [name for name in project.programs if shutil.which(name) is None]:
            click.echo(f"skip  {project.name:<24} needs {', '.join(missing)}")
            continue
        # Not in /tmp, which the sandbox replaces.
        with tempfile.TemporaryDirectory(dir="/var/tmp", prefix="gungnir-trial-") as folder:
            _prepare(project, Path(folder, "workspace"))
            for option in _OPTIONS:
                began = time.monotonic()
                faults, evidence = _try(project, option, Path(folder))
                click.echo(
                    f"{'FAIL' if faults else 'pass'}  {project.name:<24} "
                    f"{f'{option} {project.command!r}':<40} {time.monotonic() - began:4.0f} s  "
                    + "; ".join(faults)
                )
                if faults or verbose:
                    click.echo(evidence)
                is_sound = is_sound and not faults
    sys.exit(0 if is_sound else 1)


def _try_without_namespaces(names: Sequence[str], verbose: bool) -> bool:
    """Run these trials in a user namespace that allows no further one."""
    # The agents' network is shut off first, since that takes a namespace.
    is_sound = "agents" not in names or try_agents(WITHOUT_NAMESPACES)
    if others := [name for name in names if name != "agents"]:
        command = [sys.executable, "-m", "trials", *others, *(["--verbose"] if verbose else [])]
        # Java looks up the home by the user's id, which has no account there.
        env = os.environ | {"JAVA_TOOL_OPTIONS": f"-Duser.home={Path.home()}"}
        ran = subprocess.run([*WITHOUT_NAMESPACES, *command], env=env)
        return is_sound and ran.returncode == 0
    return is_sound


def _prepare(project: Project, workspace: Path) -> None:
    workspace.mkdir()
    _shell(project.fetch, workspace)
    file, bug = workspace / project.bug.file, project.bug
    if bug.sound not in file.read_text():
        raise click.ClickException(f"{project.name}: {bug.file} no longer has {bug.sound!r}")
    shutil.copy(file, workspace.parent / "sound")
    file.write_text(file.read_text().replace(bug.sound, bug.planted, 1))
    # Published packages seldom carry their repository's ignore file.
    with (workspace / ".gitignore").open("a") as ignored:
        print("", *_IGNORED.split(), sep="\n", file=ignored)
    _shell(f"{project.set_up or ':'} && git init -q && {_COMMIT}", workspace)
    shutil.copy(file, workspace.parent / "planted")


def _try(project: Project, option: str, folder: Path) -> tuple[list[str], str]:
    """What went wrong, and what the model and the user were told."""
    bug = project.bug
    planted = (folder / "planted").read_text()
    (folder / "workspace" / bug.file).write_text(planted)
    with ScriptedModel() as model:
        host = RealHost(folder, model)
        del host.env["DSH_PERMISSION_MODE"]
        model.script(
            say("Done."),
            call("read", file_path=bug.file),
            write(bug.file, (folder / "sound").read_text()),
            bash(f"{project.command} && echo {_MODEL_RAN_THEM}", timeoutMs=600_000),
            say("Fixed."),
        )
        command = [sys.executable, "-P", "-m", "gungnir_loop", "run", "--json", "Fix the bug"]
        ran = host.run([*command, option, project.command], _RUN_SECONDS)
        news = [request.news for request in model.requests] + [""] * 6
    result = json.loads(ran.stdout or "{}")
    demands = {
        "the refusal does not name the test": bug.failing_test in news[1],
        "the model's own command failed": _MODEL_RAN_THEM in news[4],
        "the fix was not proven at once": result.get("outcome") == "proven" and not news[5],
    }
    faults = [fault for fault, holds in demands.items() if not holds]
    evidence = [news[1], *([news[4][-2000:]] if faults else []), result.get("reason", ran.stderr)]
    return faults, "\n".join([*evidence, *result.get("warnings", ()), ""])


def _shell(command: str, folder: Path) -> None:
    ran = subprocess.run(["bash", "-c", command], cwd=folder, capture_output=True, text=True)
    if ran.returncode:
        raise click.ClickException(f"`{command}` failed:\n{ran.stdout}{ran.stderr}")


if __name__ == "__main__":
    main()
