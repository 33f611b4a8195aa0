"""The workspace as it was before the work, which later states are held against."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from gungnir_loop.errors import UsageError
from gungnir_loop.gate.contract.model import Contract
from gungnir_loop.gate.contract.patterns import Bounds
from gungnir_loop.gate.workspace.digests import Workspace
from gungnir_loop.stored import stored


@stored("ignore_rules files", later="snapshot no_snapshot")
class Lock(NamedTuple):
    """The workspace as it was at the lock."""

    ignore_rules: Mapping[str, str]
    files: Mapping[str, str]
    """The digests of the files that may not change."""
    snapshot: str | None = None
    no_snapshot: str | None = None
    """Why none could be taken."""


def take_lock(contract: Contract, root: Path, home: Path) -> Lock:
    """Blocks while it reads the files that may not change."""
    if home.resolve().is_relative_to(root.resolve()):
        raise UsageError(
            f"the home {home} is inside the workspace, where the model could rewrite the ledger; "
            "set DSH_HOME to a folder outside it"
        )
    bounds = Bounds(contract)
    workspace = Workspace(root, needs_content=bounds.forbids)
    if contract.has_bounds:
        files = workspace.look(only=bounds.forbids)
    else:
        workspace.survey()
        files = {}
    return Lock(workspace.ignore_rules, files)


def open_workspace(contract: Contract, lock: Lock | None, root: Path, home: Path) -> Workspace:
    """The workspace under the ignore rules that were locked."""
    rules = lock.ignore_rules if lock else None
    return Workspace(root, rules, Bounds(contract).forbids, hidden=home)
