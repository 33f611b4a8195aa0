"""A plan's events, their fold, and what follows from it."""

from gungnir_loop.plans.state.plan_state import (
    Breach,
    Deviation,
    Edit,
    Finding,
    GateResult,
    PlanState,
    Progress,
    Review,
    StageLock,
    StageStatus,
    Try,
    TryResult,
    Verification,
)

# The first release's names.
Gate = Verification
Sealed = StageLock

__all__ = [
    "Breach",
    "Deviation",
    "Edit",
    "Finding",
    "Gate",
    "GateResult",
    "PlanState",
    "Progress",
    "Review",
    "Sealed",
    "StageLock",
    "StageStatus",
    "Try",
    "TryResult",
    "Verification",
]
