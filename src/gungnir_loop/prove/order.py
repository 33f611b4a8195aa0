"""A contract on its way from the user to a session, and what becomes of it there."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import attrs

from gungnir_loop.checks import CheckKind
from gungnir_loop.errors import UsageError
from gungnir_loop.prove.contract import Contract, Limits
from gungnir_loop.prove.contract_file import load_contract
from gungnir_loop.prove.patterns import Bounds, matcher
from gungnir_loop.prove.state import Seal
from gungnir_loop.prove.workspace import Workspace


@attrs.frozen(kw_only=True)
class Order:
    contract: Contract = attrs.field(factory=Contract)
    file: str | None = None
    """Where it was read from."""
    flag_limits: Mapping[str, Any] = attrs.field(factory=dict)
    """Limits given as arguments, which no model can have written."""
    task: str = ""
    seal: Seal | None = None
    """Lock with this earlier state of the workspace, as a plan does for a stage's next try."""
    verify_only: bool = False
    """Run the gate and end, with no request."""

    @classmethod
    def from_contract_file(cls, path: Path, kinds: Sequence[CheckKind]) -> Self:
        return cls(contract=load_contract(path, kinds), file=str(path.absolute()))

    @classmethod
    def load(cls, path: Path) -> Self:
        data = json.loads(path.read_bytes())
        seal = Seal(*data["seal"]) if data["seal"] else None
        return cls(**data | {"contract": Contract.from_json(data["contract"]), "seal": seal})

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(attrs.asdict(self)), encoding="utf-8")

    def replaces(self, locked: Contract | None) -> bool:
        """A lock gives way only if it demands nothing."""
        return locked is None or (not locked.verdict_names and bool(self.contract.verdict_names))

    def conflicts_with(self, locked: Contract) -> bool:
        return bool(self.contract.verdict_names) and not (
            self.replaces(locked) or self.contract.demands_the_same_as(locked)
        )

    def model_can_edit(self, workspace: Path) -> bool:
        """Its file, or a link on the way to it, is in the workspace."""
        if self.file is None:
            return False
        path, root = Path(self.file), workspace.resolve()
        return any(step.resolve().is_relative_to(root) for step in (path, *path.parents))

    def explicit_limits(self, workspace: Path) -> dict[str, Any]:
        """The limits that may change a locked contract."""
        if self.model_can_edit(workspace):
            return dict(self.flag_limits)
        defaults = attrs.asdict(Limits())
        given = attrs.asdict(self.contract.limits).items()
        return {key: value for key, value in given if value != defaults[key]} | {**self.flag_limits}


def take_seal(contract: Contract, root: Path, home: Path) -> Seal:
    """Blocks while it reads the files that may not change."""
    if home.resolve().is_relative_to(root.resolve()):
        raise UsageError(
            f"the home {home} is inside the workspace, where the model could rewrite the ledger; "
            "set DSH_HOME to a folder outside it"
        )
    bounds = Bounds(contract)
    workspace = Workspace(root, needs_content=bounds.forbids)
    if contract.protect or contract.scope is not None:
        files = workspace.look(only=bounds.forbids)
    else:
        workspace.survey()
        files = {}
    return Seal(workspace.ignore_rules, files)


def idle_patterns(contract: Contract, seal: Seal) -> list[str]:
    """Those that protect no existing file: a typo, or a guard against a new one."""
    patterns = [pattern for pattern in contract.protect if not pattern.startswith("!")]
    return [pattern for pattern in patterns if not any(map(matcher([pattern]), seal.files))]
