"""`gungnir doctor`."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import click

from gungnir_loop.cli.progress import coloured
from gungnir_loop.commands.run.connection import ModelOptions
from gungnir_loop.commands.run.user_config import UserConfig, config_path
from gungnir_loop.contract.tables import read_toml
from gungnir_loop.errors import GungnirError
from gungnir_loop.home import caches_folder, default_home
from gungnir_loop.host import profiles
from gungnir_loop.host.launch import DEEPSEEK, HostFacts, HostProcess, permission_mode_problem
from gungnir_loop.host.locations import host_command
from gungnir_loop.host.overlays import key_layers
from gungnir_loop.ledger.history import all_runs
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.masking import Secrets
from gungnir_loop.plugins import Plugins
from gungnir_loop.sandbox import backends
from gungnir_loop.sandbox.environment import UNCONFINED
from gungnir_loop.text import counted, printable
from gungnir_loop.workspace.views.mounts import has_namespaces


class Diagnosis(NamedTuple):
    topic: str
    text: str
    sound: bool = True


@click.command(short_help="Say which driver a profile gets, and what is missing.")
@click.option("--profile", metavar="NAME", help="By default gungnir-loop, else that of `run`.")
def doctor(profile: str | None) -> None:
    """Boot a profile and say which driver it really gets, and what else a run needs.

    Makes no model request. Exits 1 if something needs mending.
    """
    sound = True
    for diagnosis in _examine(default_home(), profile):
        mark = coloured("pass" if diagnosis.sound else "fail")
        click.echo(f"{mark}  {diagnosis.topic:<12} {printable(diagnosis.text)}")
        sound = sound and diagnosis.sound
    sys.exit(0 if sound else 1)


def _examine(home: Path, profile: str | None) -> Iterator[Diagnosis]:
    """Look at each thing that a run needs, the slowest last."""
    yield _host_version()
    yield Diagnosis("home", str(home))
    try:
        plugins = Plugins()
        plugins.driver(), plugins.strategies(), plugins.check_kinds()
        yield Diagnosis("plugins", ", ".join(plugins.names))
    except GungnirError as error:
        yield Diagnosis("plugins", str(error), False)
    try:
        with Ledger(home) as ledger:
            yield Diagnosis("ledger", counted(len(all_runs(ledger)), "run"))
    except GungnirError as error:
        yield Diagnosis("ledger", str(error), False)
    try:
        config = UserConfig.load(os.environ)
        yield _config_file()
    except GungnirError as error:
        config = UserConfig()
        yield Diagnosis("config", str(error), False)
    yield from _configured_models(config)
    # A run with a model of another provider has no use for the key of the host's default.
    needs_default_key = profile is not None or _uses_deepseek(config)

    if profile is None and profiles.template_of(home, profiles.DEFAULT_PROFILE) is None:
        profile = profiles.install_run_profile(home)
    for diagnosis in _boot(home, profile or profiles.DEFAULT_PROFILE):
        if diagnosis.topic != "credentials" or needs_default_key:
            yield diagnosis


def _config_file() -> Diagnosis:
    """Show where `config.toml` is looked for, and what it holds."""
    path = config_path(os.environ)
    if path is None or not path.exists():
        return Diagnosis("config", f"none; your usual model and limits can go in {path}")
    written = read_toml(path)
    written |= {f"limits.{key}": value for key, value in written.pop("limits", {}).items()}
    pairs = (f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in written.items())
    text = f"{path}: {', '.join(pairs) or 'nothing is set'}"
    return Diagnosis("config", Secrets.here().masked_output(text))


def _configured_models(config: UserConfig) -> Iterator[Diagnosis]:
    """Say of each model in `config.toml` where it runs, or why it cannot."""
    models = config.fill_models(ModelOptions())
    for name in dict.fromkeys(config.model_names):
        try:
            native = models.connect(os.environ).for_model(name).native
            text = native.description if native else f"{name} at {models.server_of(name)}"
            yield Diagnosis("model", Secrets.here().masked_output(text))
        except GungnirError as error:
            yield Diagnosis("model", str(error), False)


def _uses_deepseek(config: UserConfig) -> bool:
    models = config.fill_models(ModelOptions())
    return models.is_deepseek or DEEPSEEK in map(models.server_of, config.model_names)


def _host_version() -> Diagnosis:
    asked = subprocess.run([*host_command(), "--version"], capture_output=True, text=True)
    version, supported = asked.stdout.strip(), profiles.supported_host()
    if version == supported:
        return Diagnosis("host", version)
    return Diagnosis("host", f"{version}, but only {supported} is supported; reinstall", False)


def _boot(home: Path, profile: str) -> Iterator[Diagnosis]:
    """Start the profile with no task, and report what the host says of itself."""
    template = profiles.template_of(home, profile) or profile
    if template not in profiles.TEMPLATES and not profiles.profile_folder(home, profile).exists():
        cure = f"make it with gungnir install --profile {profile}"
        yield Diagnosis("driver", f"there is no profile {profile}; {cure}", False)
        return
    arguments = ["--no-open", "--port", "0"] if template == "web" else []
    env = {**os.environ, "DSH_HOME": str(home)}
    complaints = []
    with HostProcess(profile, key_layers(env), arguments, Path.cwd(), env) as host:
        for message in host.messages():
            if message["type"] == "facts":
                yield from _diagnoses(profile, HostFacts.from_message(message))
                return
            complaints.append(message.get("text") or message.get("message", ""))
            if message["type"] == "probe-failed":
                break
    yield Diagnosis("driver", f"none: {profile} does not start. " + "\n".join(complaints), False)


def _diagnoses(profile: str, facts: HostFacts) -> Iterator[Diagnosis]:
    """Yield the findings on a profile's driver, sandbox, views and credentials."""
    driver = {"gungnir": "the Gungnir driver", "stock": "the stock driver", None: "no driver"}
    text = f"the profile {profile} gets {driver[facts.driver]}"
    yield Diagnosis("driver", text, facts.driver == "gungnir")
    yield from _sandbox(facts)
    yield Diagnosis("views", _describe_views())
    route = f"{facts.provider}/{facts.model}"
    key = "a key is set for" if facts.provider == DEEPSEEK else "not examined for"
    yield Diagnosis("credentials", facts.key_problem or f"{key} {route}", not facts.key_missing)


def _sandbox(facts: HostFacts) -> Iterator[Diagnosis]:
    """Yield the finding on the sandbox and, if one is in use, where its caches are."""
    backend = backends.find_backend(os.environ, [Path.cwd()])
    if problem := permission_mode_problem(os.environ):
        yield Diagnosis("sandbox", problem, False)
    elif facts.sandbox_mode in (None, UNCONFINED):
        yield Diagnosis("sandbox", facts.sandbox_mode or "none")
    elif backend is None:
        yield Diagnosis("sandbox", str(backends.why_no_backend(os.environ, [Path.cwd()])), False)
    else:
        text = f"{facts.sandbox_mode}, by {backend.name}"
        if facts.sandbox_problem:
            text += "; only under plain dsh do the model's commands need bubblewrap"
        yield Diagnosis("sandbox", text)
        yield Diagnosis("caches", f"private to each workspace, in {caches_folder(default_home())}")


def _describe_views() -> str:
    """Say how views are made on this machine."""
    backend = backends.find_backend(os.environ, [Path.cwd()])
    if has_namespaces():
        return "mounted at the workspace's own path"
    if backend and backend.has_mounts:
        return "mounted by bubblewrap for check and hooks; a copy at another path for run"
    return "a copy at another path, since this machine allows no mount namespace"
