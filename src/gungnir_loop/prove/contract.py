"""A contract, as it is locked into the ledger."""

from collections.abc import Mapping
from typing import Any, Self

import attrs

from gungnir_loop.checks import Settings

PROTECT_VERDICT = "protected paths"
SCOPE_VERDICT = "scope"


@attrs.frozen(kw_only=True)
class Limits:
    """Durations are in seconds."""

    steps: int = 500
    tokens: int | None = None
    time: float | None = None
    refusals: int = 3
    quiet: float = 15 * 60
    wait: float = 2 * 60
    stall_notice: int = 4
    stall_stop: int = 8


@attrs.frozen(kw_only=True)
class Check:
    kind: str
    name: str
    description: str
    settings: Settings
    resources: tuple[str, ...] = attrs.field(default=(), converter=tuple[str, ...])
    baseline: Settings | None = None
    """What its kind measured before the first request; None until then."""


@attrs.frozen(kw_only=True)
class Contract:
    goal: str | None = None
    checks: tuple[Check, ...] = ()
    protect: tuple[str, ...] = ()
    scope: tuple[str, ...] | None = None
    """All that may change. Only a plan's stage has one."""
    poll: tuple[str, ...] = ()
    allow_running: tuple[str, ...] = ()
    brief: bool = True
    limits: Limits = Limits()

    @property
    def has_bounds(self) -> bool:
        """Some paths may not change."""
        return bool(self.protect) or self.scope is not None

    @property
    def verdict_names(self) -> list[str]:
        """All that must pass for the work to be proven."""
        return (
            [PROTECT_VERDICT] * bool(self.protect)
            + [SCOPE_VERDICT] * (self.scope is not None)
            + [check.name for check in self.checks]
        )

    def demands_the_same_as(self, other: "Contract") -> bool:
        def demands(contract: Contract) -> object:
            checks = [(check.kind, check.settings) for check in contract.checks]
            return checks, contract.protect, contract.scope

        return demands(self) == demands(other)

    def to_json(self) -> dict[str, Any]:
        return attrs.asdict(self)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        fields: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value for key, value in data.items()
        }
        fields["checks"] = tuple(Check(**check) for check in data["checks"])
        fields["limits"] = Limits(**data["limits"])
        return cls(**fields)
