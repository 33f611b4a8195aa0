"""A contract on its way from the user to a session, and what becomes of it there."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import attrs

from gungnir_loop.checks import CheckKind
from gungnir_loop.contract.file import parse_contract
from gungnir_loop.contract.model import NO_GRANTS, Contract, Grants
from gungnir_loop.contract.options import OptionsForTests
from gungnir_loop.contract.tables import read_toml
from gungnir_loop.judge.lock import Lock
from gungnir_loop.ledger.events import ViewOpened
from gungnir_loop.ledger.run_state import RunState
from gungnir_loop.stored import from_stored, stored, to_stored


@stored(
    "contract file flag_limits file_limits flag_demands flag_grants flag_test_options "
    "task lock outputs run model then warnings seconds message view beside examiner"
)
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
    """`demands_of` the arguments."""
    flag_grants: Grants = NO_GRANTS
    flag_test_options: OptionsForTests = attrs.field(factory=OptionsForTests)
    """On resume, what the arguments say about the locked suites."""
    task: str = ""
    lock: Lock | None = None
    """Lock with this earlier state of the workspace, as a plan does for a stage's next try."""
    outputs: Sequence[str] = ()
    """Files that checks have added since that lock, where none may be."""
    run: str | None = None
    """The run that a new session is to be part of."""
    model: str | None = None
    then: Sequence[str] = ()
    """The models of later attempts."""
    warnings: Sequence[str] = ()
    """From the baselines that were taken while the host booted."""
    seconds: float = 0
    """How long those kept the task waiting."""
    message: str = ""
    """A new request in a resumed run."""
    view: ViewOpened | None = None
    """What the host is to record, if it is in a view."""

    beside: Sequence[str] = ()
    """The run's other streams, whose sessions may be at work now."""
    examiner: str | None = None
    """The one of them that writes the exam."""

    @classmethod
    def from_contract_file(cls, path: Path, kinds: Sequence[CheckKind]) -> Self:
        written = read_toml(path)
        contract = parse_contract(written, path, path.parent, kinds)
        limits = {key: getattr(contract.limits, key) for key in written.get("limits", ())}
        return cls(contract=contract, file=str(path.absolute()), file_limits=limits)

    @classmethod
    def load(cls, path: Path) -> Self:
        return from_stored(json.loads(path.read_bytes()), cls)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(to_stored(self)), encoding="utf-8")

    def replaces(self, locked: Contract | None) -> bool:
        """Tell whether this is to be locked. A lock gives way only if it demands nothing."""
        return locked is None or (not locked.verdict_names and bool(self.contract.verdict_names))

    def conflicts_with(self, locked: Contract, workspace: Path) -> bool:
        """Tell whether the user demands something that is not locked.

        A file that a model can edit is no user.
        """
        if self.replaces(locked):
            return False
        if self.flag_test_options.applied_to(locked.checks) != locked.checks:
            return True
        is_users = self.file is None or not self.model_can_edit(workspace)
        if is_users and not set(locked.hide).issuperset(self.contract.hide):
            return True
        if self.file is None or self.model_can_edit(workspace):
            return not demands_of(locked).issuperset(self.flag_demands)
        return bool(self.contract.verdict_names) and not self.contract.demands_the_same_as(locked)

    def changed(self, state: RunState, workspace: Path) -> Contract | None:
        """Return the contract of a new turn, if the user may change it now, and does.

        A file takes the place of all demands. Arguments replace only those of their kind.
        """
        locked, mine = state.terms, self.contract
        may_change = self.message and state.is_settled and not self.model_can_edit(workspace)
        if not may_change or not self.conflicts_with(locked, workspace):
            return None
        locked = self.with_new_guards(locked, workspace)
        if self.file is not None:
            return attrs.evolve(mine, limits=locked.limits, **locked.grants._asdict())
        checks = mine.checks or self.flag_test_options.applied_to(locked.checks)
        return attrs.evolve(locked, checks=checks, protect=mine.protect or locked.protect)

    def model_can_edit(self, workspace: Path) -> bool:
        """Tell whether the contract's file, or a link on the way to it, is in the workspace."""
        if self.file is None:
            return False
        path, root = Path(self.file), workspace.resolve()
        return any(step.resolve().is_relative_to(root) for step in (path, *path.parents))

    def with_new_guards(self, locked: Contract, workspace: Path) -> Contract:
        """Return `locked` with all that may change on resume: the guards' settings, where given."""
        flags_only = self.file is None or self.model_can_edit(workspace)
        locked = locked.with_grants(self.flag_grants if flags_only else self.contract.grants)
        if flags_only:
            return attrs.evolve(locked, limits=attrs.evolve(locked.limits, **self.flag_limits))
        return attrs.evolve(
            locked,
            limits=attrs.evolve(locked.limits, **{**self.file_limits, **self.flag_limits}),
            poll=self.contract.poll,
            allow_running=self.contract.allow_running,
        )

    def file_is_overruled_by(self, contract: Contract) -> bool:
        """Tell whether the given file asks for something other than the contract in force."""
        mine = self.contract
        limits = {**self.file_limits, **self.flag_limits}
        return self.file is not None and not (
            mine.demands_the_same_as(contract)
            and (mine.poll, mine.allow_running) == (contract.poll, contract.allow_running)
            and all(getattr(contract.limits, key) == value for key, value in limits.items())
        )


def demands_of(contract: Contract) -> set[str]:
    """Return a contract's checks and protected paths, each as a text that can be compared."""
    checks = (json.dumps([each.kind, each.settings], sort_keys=True) for each in contract.checks)
    commands = (each.settings["run"] for each in contract.checks if each.kind == "run")
    return {*contract.protect, *commands, *checks}
