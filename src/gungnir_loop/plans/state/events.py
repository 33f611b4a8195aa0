"""The events of a plan."""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from gungnir_loop.checks import Settings
from gungnir_loop.ledger.stream import event_type
from gungnir_loop.plans.model.plan import Plan
from gungnir_loop.plans.state.plan_state import (
    AttemptSummary,
    Breach,
    Deviation,
    Edit,
    Review,
    StageLock,
    Suite,
    TryResult,
    TrySuites,
    TryWork,
    Verification,
)
from gungnir_loop.results import Usage, Verdict


@event_type("plan-locked", "id workspace plan text protected")
class Locked(NamedTuple):
    """A plan takes effect, before any model has worked on it."""

    id: str
    workspace: str
    plan: Plan
    text: str
    protected: StageLock


@event_type("plan-measured", "baselines options trouble suites")
class Measured(NamedTuple):
    """Baselines that no try takes have been taken, each under its check's key."""

    baselines: Mapping[str, Settings]
    options: tuple[str, ...] = ()
    trouble: str | None = None
    suites: Mapping[str, Suite] = {}


@event_type("plan-try-begun", "stage seals options", locks="seals")
class TryBegun(NamedTuple):
    """A try of a stage is about to start its session."""

    stage: str
    locks: Mapping[str, StageLock]
    options: tuple[str, ...] = ()


@event_type("plan-try-session", "session")
class TrySession(NamedTuple):
    """The open try has its run."""

    session: str


@event_type(
    "plan-try-settled",
    "result reason answer verdicts usage heartbeat baselines attempts work",
    later="suites",
)
class TrySettled(NamedTuple):
    """The open try is over."""

    result: TryResult
    reason: str
    answer: str = ""
    verdicts: tuple[Verdict, ...] = ()
    usage: Usage = Usage()
    heartbeat: float = 0
    baselines: Mapping[str, Settings] = {}
    attempts: tuple[AttemptSummary, ...] = ()
    work: TryWork | None = None
    suites: TrySuites | None = None


@event_type("plan-reviewed", "review")
class Reviewed(NamedTuple):
    """A person has reviewed a stage, a finding or the whole."""

    review: Review


@event_type("plan-edited", "edit")
class Edited(NamedTuple):
    """`plan.toml` differs from the plan in force in this way, or no longer differs."""

    edit: Edit | None


@event_type("plan-deviation", "deviation", later="plan text protected accept_changes breaches")
class Replanned(NamedTuple):
    """A person has decided on an edit of the plan. A rejection has only the `deviation`."""

    deviation: Deviation
    plan: Plan | None = None
    text: str = ""
    protected: StageLock | None = None
    accept_changes: bool = False
    breaches: Mapping[str, Breach] = {}


@event_type("plan-verified", "gate verdicts")
class Verified(NamedTuple):
    """Checks were run again with no model. The verdicts are by stage."""

    gate: Verification
    verdicts: Mapping[str, tuple[Verdict, ...]]


@event_type("plan-undone", "stage changed_files")
class Undone(NamedTuple):
    """The work since the start of that stage, or else of the plan, was taken back."""

    stage: str | None
    changed_files: bool


@event_type("plan-redone", "")
class Redone(NamedTuple):
    """The last undo was taken back."""


@event_type("plan-archived", "abandoned")
class Archived(NamedTuple):
    """The plan is closed for good."""

    abandoned: bool


PlanEvent: TypeAlias = (
    Locked
    | Measured
    | TryBegun
    | TrySession
    | TrySettled
    | Reviewed
    | Edited
    | Replanned
    | Verified
    | Undone
    | Redone
    | Archived
)
