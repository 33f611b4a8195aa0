"""The patch that gives the model's own commands the caches and `writable` paths of the checks."""

from pathlib import Path

from gungnir_loop.contract.model import Contract
from gungnir_loop.host.overlays import write_patch
from gungnir_loop.place import Place
from gungnir_loop.sandbox.backends import FAILURE_SIGNATURES
from gungnir_loop.sandbox.confinement import Confinement
from gungnir_loop.workspace.git.repository import git_folders_outside


def sandbox_layers(contract: Contract, place: Place, scratch: Path, in_view: bool) -> list[Path]:
    """Write the layer that precedes the user's, or raise `UsageError` for a bad `writable`."""
    confinement = Confinement.of(place, contract.grants)
    if place.env.get("DSH_PERMISSION_MODE") == "danger-full-access" or has_own_runner(place.home):
        return []
    copies = git_folders_outside(place.root) if in_view and not confinement.copy else ()
    if (command := confinement.wrapper_command(copies)) is None:
        return []  # The host then says why it has no sandbox.
    config = {"runnerCommand": command, "runnerFailureSignatures": [*FAILURE_SIGNATURES]}
    return [write_patch(scratch / "sandbox.yml", [{"id": "sandbox", "config": config}])]


def has_own_runner(home: Path) -> bool:
    """Return whether the user has set a `runnerCommand`, which may be stricter than ours."""
    patch = home / "cordis.patch.yml"
    return patch.is_file() and b"runnerCommand" in patch.read_bytes()
