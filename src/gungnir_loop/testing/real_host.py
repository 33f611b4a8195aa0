"""The installed host with a scratch home, telemetry off and the scripted model."""

import os
import subprocess
import sys
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias

from gungnir_loop.host import overlays, profiles
from gungnir_loop.host.locations import host_command
from gungnir_loop.host.providers import PROVIDERS
from gungnir_loop.host.session_log import SessionLog, find_logs, read_log
from gungnir_loop.testing.model import ScriptedModel

DriverName: TypeAlias = Literal["gungnir", "stock"]
_OUTSIDE_SETTINGS = ("DSH_", "DEEPSEEK_", "GUNGNIR_", "OPENAI_")
_PROVIDER_VARIABLES = {
    name for each in PROVIDERS.values() for name in (*each.keys, *each.logins, *each.addresses)
}


class RealHost:
    """Runs `dsh` and `gungnir` in `workspace`. Change `env` and `patches` before a run.

    There is no sandbox until `env["DSH_PERMISSION_MODE"]` says otherwise: the model runs
    nothing but what the script holds.
    """

    def __init__(self, root: Path, model: ScriptedModel) -> None:
        self.root = root.resolve()
        self.model = model
        self.home = self.root / "home"
        self.workspace = self.root / "workspace"
        self.workspace.mkdir(parents=True, exist_ok=True)
        self.patches = [overlays.QUIET_REQUESTS]
        self.env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(_OUTSIDE_SETTINGS)
            and not name.lower().endswith("_proxy")
            and name not in _PROVIDER_VARIABLES
        } | {
            "DSH_HOME": str(self.home),
            "DSH_TELEMETRY_DISABLED": "1",
            "GUNGNIR_CONFIG": os.devnull,
            "DSH_PERMISSION_MODE": "danger-full-access",
            "DEEPSEEK_BASE_URL": model.url,
            "DEEPSEEK_API_KEY": "scripted",
        }

    def patch(self, *entries: Mapping[str, Any]) -> Path:
        """Lay these patch entries over every later `dsh` run."""
        path = overlays.write_patch(self.root / f"patch-{uuid.uuid4().hex}.yml", entries)
        self.patches.append(path)
        return path

    def profile(self, template: str = "headless", driver: DriverName = "gungnir") -> str:
        """Return the name of a profile with that driver, installed on first use."""
        if driver == "stock":
            return template
        name = f"gungnir-{template}"
        if not profiles.profile_folder(self.home, name).exists():
            profiles.install(self.home, name, template)
        return name

    def command(self, template: str = "headless", driver: DriverName = "gungnir") -> list[str]:
        patches = [argument for patch in self.patches for argument in ("--patch", str(patch))]
        return [*host_command(), "--profile", self.profile(template, driver), *patches]

    def headless(
        self, *arguments: str, driver: DriverName = "gungnir"
    ) -> subprocess.CompletedProcess[str]:
        """Run the host's headless app to its end."""
        return self.run([*self.command("headless", driver), *arguments])

    def gungnir(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        return self.run([sys.executable, "-P", "-m", "gungnir_loop", *arguments])

    def run(self, command: Sequence[str], timeout: float = 180) -> subprocess.CompletedProcess[str]:
        """Run a command in the workspace with the host's environment, and capture its output.

        A failing status raises nothing, but a timeout raises `subprocess.TimeoutExpired`.
        """
        return subprocess.run(
            command,
            cwd=self.workspace,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=timeout,
            check=False,
        )

    def logs(self) -> list[SessionLog]:
        """Read every session's log, oldest first."""
        logs = map(read_log, find_logs(self.home / "sessions"))
        return sorted(logs, key=lambda log: log.header["createdAt"])
