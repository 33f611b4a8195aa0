"""A contract, as it is locked into the ledger."""

from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import PurePosixPath
from typing import Any, NamedTuple, Self

import attrs

from gungnir_loop.checks import Settings
from gungnir_loop.stored import from_stored, stored, to_stored

PROTECT_VERDICT = "protected paths"
SCOPE_VERDICT = "scope"
PROJECT_FILE = "gungnir.toml"
EXAM = "exam"
"""The name and the kind of the verdict that an examiner's tests give."""
TESTS = "tests"
"""The key of the check that compares a suite before and after the work."""
FIXED_IF_CODE = "fixed if code"
"""An `expect` that no user writes: a witness is due only for code that no old test covers."""


@stored("writable readable env")
class Grants(NamedTuple):
    """What a contract opens to commands."""

    writable: tuple[str, ...] = ()
    readable: tuple[str, ...] = ()
    env: tuple[str, ...] = ()


NO_GRANTS = Grants()


@stored("path digest")
class ContractSource(NamedTuple):
    """A file that a contract was taken from, and that the work may not edit unseen."""

    path: str
    digest: str


@stored(
    "steps tokens time refusals quiet wait stall_notice stall_stop", later="outage attempts cost"
)
@attrs.frozen(kw_only=True)
class Limits:
    """How far a run may go before a guard stops it. Durations are in seconds."""

    steps: int = 500
    tokens: int | None = None
    time: float | None = None
    refusals: int = 3
    quiet: float = 15 * 60
    wait: float = 2 * 60
    stall_notice: int = 4
    stall_stop: int = 8
    outage: float = 5 * 60
    attempts: int = 1
    cost: float | None = None
    """The most that the run may cost, in US dollars."""


@stored("kind name description settings resources baseline", later="since")
@attrs.frozen(kw_only=True)
class Check:
    """One thing that must pass, with the settings that its kind has prepared."""

    kind: str
    name: str
    description: str
    settings: Settings
    resources: tuple[str, ...] = attrs.field(default=(), converter=tuple[str, ...])
    baseline: Settings | None = None
    """What its kind measured before the first request; None until then."""
    since: str | None = None
    """The snapshot that its baseline was taken on, if that is not the lock's."""

    @property
    def subject(self) -> str:
        """Return its command, or whatever else its kind's key holds."""
        return str(self.settings.get(self.kind, ""))

    @property
    def all_settings(self) -> Settings:
        """Return its settings together with its baseline."""
        return {**self.settings, **(self.baseline or {})}


@stored(
    "goal checks protect scope poll allow_running brief limits",
    later="writable readable env hide scope_ignores in_place source examiner parallel best_of",
)
@attrs.frozen(kw_only=True)
class Contract:
    """What must hold for work to be done, what it may touch, and its limits."""

    goal: str | None = None
    checks: tuple[Check, ...] = ()
    protect: tuple[str, ...] = ()
    scope: tuple[str, ...] | None = None
    """All that may change. Only a plan's stage has one."""
    poll: tuple[str, ...] = ()
    allow_running: tuple[str, ...] = ()
    brief: bool = True
    limits: Limits = Limits()
    writable: tuple[str, ...] = ()
    """Absolute paths outside the workspace that commands may write."""
    readable: tuple[str, ...] = ()
    """Absolute paths of stores of credentials that commands may read."""
    env: tuple[str, ...] = ()
    """Variables that checks get, though they are named like secrets."""
    hide: tuple[str, ...] = ()
    """Files that the judge has, and the model's view lacks."""
    scope_ignores: Mapping[str, str] | None = None
    """Ignore rules that are newer than the lock's. They free a path from `scope` alone."""
    in_place: bool = False
    """Work and checks happen in the user's own folder, and in no view."""
    source: ContractSource | None = None

    examiner: str | None = None
    """The model that writes tests beside the worker."""
    parallel: bool = False
    best_of: int | None = None
    """The number of attempts that work at once and all finish."""

    @property
    def is_parallel(self) -> bool:
        """Tell whether attempts work at once."""
        return self.parallel or self.best_of is not None

    def attempts_with(self, then: Sequence[str]) -> int:
        """Return the number of attempts allowed, which reaches the last of these models."""
        return max(self.best_of or self.limits.attempts, len(then) + 1)

    def with_sessions(self, given: "Contract") -> Self:
        """Return this contract with any examiner and parallelism that `given` has."""
        way = given if given.is_parallel else self
        examiner = given.examiner or self.examiner
        return attrs.evolve(self, examiner=examiner, parallel=way.parallel, best_of=way.best_of)

    @property
    def has_bounds(self) -> bool:
        """Tell whether some paths may not change."""
        return bool(self.protect) or self.scope is not None

    @property
    def named_files(self) -> list[str]:
        """Return the paths that `file` checks name. They land even if they are ignored."""
        checks = (check for check in self.checks if check.kind == "file")
        return [str(PurePosixPath(check.settings["file"])) for check in checks]

    @property
    def verdict_names(self) -> list[str]:
        """Return the names of all verdicts that must pass for the work to be proven."""
        names = [PROTECT_VERDICT] if self.protect else []
        if self.scope is not None:
            names.append(SCOPE_VERDICT)
        return names + [check.name for check in self.checks]

    @property
    def grants(self) -> Grants:
        return Grants(self.writable, self.readable, self.env)

    def with_grants(self, *more: Grants) -> Self:
        """Return this contract with these paths and variables opened to commands too."""
        lists = zip(self.grants, *more, strict=True)
        writable, readable, env = (tuple(dict.fromkeys(chain(*each))) for each in lists)
        return attrs.evolve(self, writable=writable, readable=readable, env=env)

    def with_baseline(self, index: int, baseline: Settings) -> Self:
        """Return this contract with a baseline for the check at this index."""
        checks = list(self.checks)
        checks[index] = attrs.evolve(checks[index], baseline=dict(baseline))
        return attrs.evolve(self, checks=tuple(checks))

    def with_no_task(self) -> Self:
        """Return this contract for work of which nobody said that it is a fix.

        `gungnir check` and hooks use it. A suite that states its own `expect` keeps that.
        """
        checks = (
            attrs.evolve(each, settings={"expect": FIXED_IF_CODE, **each.settings})
            if each.kind == TESTS
            else each
            for each in self.checks
        )
        return attrs.evolve(self, checks=tuple(checks))

    def demands_the_same_as(self, other: "Contract") -> bool:
        """Tell whether both contracts have the same checks, protected paths and scope."""

        def demands(contract: Contract) -> object:
            checks = [(check.kind, check.settings) for check in contract.checks]
            return checks, contract.protect, contract.scope

        return demands(self) == demands(other)

    def to_json(self) -> dict[str, Any]:
        data: dict[str, Any] = to_stored(self)
        return data

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return from_stored(data, cls)
