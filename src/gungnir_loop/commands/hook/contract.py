"""The contract that hooks judge by."""

from collections.abc import Mapping
from pathlib import Path

import attrs

from gungnir_loop.commands.hook.worktrees import contract_folder
from gungnir_loop.contract.file import parse_contract
from gungnir_loop.contract.model import PROJECT_FILE, Contract
from gungnir_loop.contract.options import ContractOptions
from gungnir_loop.contract.project_file import project_contract, read_project_file, source_of
from gungnir_loop.errors import UsageError
from gungnir_loop.plugins import local_kinds


def hook_contract(root: Path, file: str | None, env: Mapping[str, str]) -> Contract:
    """Read the project's contract, or `file`, which the user gave and so may hold any key."""
    folder = contract_folder(root, file)
    name = str(folder / file) if file else PROJECT_FILE
    if (written := read_project_file(folder, name)) is None:
        raise UsageError(f"there is no {root / name}; gungnir init writes a {PROJECT_FILE}")
    kinds = local_kinds(env)
    if file:
        contract = parse_contract(written, file, Path(name).parent, kinds)
    else:
        contract = project_contract(written, ContractOptions(), kinds, root)
    if file or folder != root:
        contract = attrs.evolve(contract, source=source_of(written, str(folder / name)))
    if not contract.verdict_names:
        raise UsageError(f"{file or name} has no check")
    if any(check.kind == "answer" for check in contract.checks):
        raise UsageError(f"{file}: a hook cannot hold a conversation to an answer check")
    if contract.hide:
        raise UsageError(f"{file}: hide: a hook cannot keep files from another agent")
    return contract.with_no_task()
