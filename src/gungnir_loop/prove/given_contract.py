"""A contract on its way from the user to a session, and what becomes of it there."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import attrs

from gungnir_loop.checks import CheckKind
from gungnir_loop.gate.contract.file import parse_contract
from gungnir_loop.gate.contract.model import Contract
from gungnir_loop.gate.contract.tables import read_toml
from gungnir_loop.gate.lock import Lock


@attrs.frozen(kw_only=True)
class GivenContract:
    contract: Contract = attrs.field(factory=Contract)
    file: str | None = None
    """Where it was read from."""
    flag_limits: Mapping[str, Any] = attrs.field(factory=dict)
    """Limits given as arguments, which no model can have written."""
    file_limits: Mapping[str, Any] = attrs.field(factory=dict)
    """Those that its file spells out."""
    flag_demands: Sequence[str] = ()
    """The commands and protected paths given as arguments."""
    task: str = ""
    lock: Lock | None = None
    """Lock with this earlier state of the workspace, as a plan does for a stage's next try."""
    outputs: Sequence[str] = ()
    """Files that checks have added since that lock, where none may be."""
    verify_only: bool = False
    """Run the gate and end, with no request."""
    measure_only: bool = False
    """Take the checks' baselines and end, with no request."""

    @classmethod
    def from_contract_file(cls, path: Path, kinds: Sequence[CheckKind]) -> Self:
        written = read_toml(path)
        contract = parse_contract(written, path, path.parent, kinds)
        limits = {key: getattr(contract.limits, key) for key in written.get("limits", ())}
        return cls(contract=contract, file=str(path.absolute()), file_limits=limits)

    @classmethod
    def load(cls, path: Path) -> Self:
        data = json.loads(path.read_bytes())
        lock = Lock(*data["lock"]) if data["lock"] else None
        return cls(**data | {"contract": Contract.from_json(data["contract"]), "lock": lock})

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(attrs.asdict(self)), encoding="utf-8")

    def replaces(self, locked: Contract | None) -> bool:
        """A lock gives way only if it demands nothing."""
        return locked is None or (not locked.verdict_names and bool(self.contract.verdict_names))

    def conflicts_with(self, locked: Contract, workspace: Path) -> bool:
        """The user demands what is not locked. A file that a model can edit is no user."""
        if self.replaces(locked):
            return False
        held = {*locked.protect, *(check.settings.get("run") for check in locked.checks)}
        if self.file is None or self.model_can_edit(workspace):
            return not held.issuperset(self.flag_demands)
        return bool(self.contract.verdict_names) and not self.contract.demands_the_same_as(locked)

    def model_can_edit(self, workspace: Path) -> bool:
        """Its file, or a link on the way to it, is in the workspace."""
        if self.file is None:
            return False
        path, root = Path(self.file), workspace.resolve()
        return any(step.resolve().is_relative_to(root) for step in (path, *path.parents))

    def with_new_guards(self, locked: Contract, workspace: Path) -> Contract:
        """`locked` with all that may change on resume: the guards' settings, where given."""
        if self.file is None or self.model_can_edit(workspace):
            return attrs.evolve(locked, limits=attrs.evolve(locked.limits, **self.flag_limits))
        return attrs.evolve(
            locked,
            limits=attrs.evolve(locked.limits, **{**self.file_limits, **self.flag_limits}),
            poll=self.contract.poll,
            allow_running=self.contract.allow_running,
        )

    def file_is_overruled_by(self, contract: Contract) -> bool:
        mine = self.contract
        limits = {**self.file_limits, **self.flag_limits}
        return self.file is not None and not (
            mine.demands_the_same_as(contract)
            and (mine.poll, mine.allow_running) == (contract.poll, contract.allow_running)
            and all(getattr(contract.limits, key) == value for key, value in limits.items())
        )
