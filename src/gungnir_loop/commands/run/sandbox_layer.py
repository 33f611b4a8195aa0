"""The patch that gives the model's own commands the caches and `writable` paths of the checks."""

from pathlib import Path

from gungnir_loop.contract.model import Contract
from gungnir_loop.host.overlays import write_patch
from gungnir_loop.place import Place
from gungnir_loop.sandbox.bubblewrap import FAILURE_SIGNATURE
from gungnir_loop.sandbox.confinement import Confinement
from gungnir_loop.sandbox.wrapper import wrapper_command
from gungnir_loop.workspace.git.repository import git_folders_outside


def sandbox_layers(contract: Contract, place: Place, scratch: Path, in_view: bool) -> list[Path]:
    """To come before the user's layers. Raises `UsageError` for a path that cannot be writable."""
    confinement = Confinement.of(place, contract.grants)
    if place.env.get("DSH_PERMISSION_MODE") == "danger-full-access" or has_own_runner(place.home):
        return []
    copies = git_folders_outside(place.root) if in_view else ()
    if (command := wrapper_command(confinement, copies)) is None:
        return []  # the host tries Landlock or Seatbelt
    config = {"runnerCommand": command, "runnerFailureSignatures": [FAILURE_SIGNATURE]}
    return [write_patch(scratch / "sandbox.yml", [{"id": "sandbox", "config": config}])]


def has_own_runner(home: Path) -> bool:
    """Ours would replace it, and the user's may be the stricter."""
    patch = home / "cordis.patch.yml"
    return patch.is_file() and b"runnerCommand" in patch.read_bytes()
