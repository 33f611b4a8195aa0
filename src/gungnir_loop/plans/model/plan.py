"""A plan, as it is locked into the ledger."""

import json
from collections.abc import Mapping
from enum import StrEnum
from typing import Any, Self

import attrs

from gungnir_loop.contract.model import TESTS, Check, Contract
from gungnir_loop.judge.kinds.command import LEAST_TESTS
from gungnir_loop.stored import from_stored, stored, to_stored
from gungnir_loop.workspace.digests import digest_of


class Kind(StrEnum):
    DECISION = "decision"
    RESEARCH = "research"
    PROTOTYPE = "prototype"
    IMPLEMENTATION = "implementation"


class Retention(StrEnum):
    KEEP_FINAL = "keep-final"
    ARCHIVE_NEGATIVE_RESULT = "archive-negative-result"
    DELETE_ORPHAN = "delete-orphan"
    EXPIRE = "expire"


_EXIT_GATES = {
    Kind.DECISION: "owner-decision",
    Kind.RESEARCH: "evidence-reviewed",
    Kind.PROTOTYPE: "prototype-reviewed",
    Kind.IMPLEMENTATION: "implementation-verified",
}


def check_key(check: Check) -> str:
    """Return a digest that is equal for two checks that are the same.

    Another name, timeout or excuse makes no new check.
    """
    incidental = ["timeout", LEAST_TESTS]
    if check.kind == TESTS:
        incidental += ["may_fail", "may_change", "expect"]
    settings = {key: value for key, value in check.settings.items() if key not in incidental}
    return digest_of(json.dumps([check.kind, settings], sort_keys=True))


@stored("id kind question owner needs handoff retention contract", later="stage_only")
@attrs.frozen(kw_only=True)
class Stage:
    """One part of a plan, with its own question and contract."""

    id: str
    kind: Kind = attrs.field(converter=Kind)
    question: str
    owner: str
    needs: tuple[str, ...] = attrs.field(converter=tuple[str, ...])
    handoff: str | None
    retention: Retention = attrs.field(converter=Retention)
    contract: Contract
    stage_only: tuple[str, ...] = ()
    """The names of the checks that a later stage may undo."""

    @property
    def may_implement(self) -> bool:
        return self.kind is Kind.IMPLEMENTATION

    @property
    def exit_gate(self) -> str:
        """Name what ends a stage of this kind, such as "evidence-reviewed"."""
        return _EXIT_GATES[self.kind]

    @property
    def needs_review(self) -> bool:
        """Tell whether a person must review this stage even if its checks pass."""
        has_human_check = any(check.kind == "human" for check in self.contract.checks)
        return has_human_check or not self.may_implement

    @property
    def repeatable_checks(self) -> list[Check]:
        """Return the checks that need neither a model's answer nor a person."""
        return [check for check in self.contract.checks if check.kind not in ("answer", "human")]

    @property
    def permission(self) -> str:
        """Describe what this stage may do and change."""
        scope = self.contract.scope
        files = "any file" if scope is None else ", ".join(scope) or "no file"
        return f"may {'' if self.may_implement else 'not '}implement; may change {files}"

    @property
    def check_keys(self) -> set[str]:
        return set(map(check_key, self.contract.checks))

    def asks_no_more_than(self, other: "Stage") -> bool:
        """Tell whether work that finished the other stage has finished this one too."""
        return self.has_the_task_of(other) and self.check_keys <= other.check_keys

    def has_the_task_of(self, other: "Stage") -> bool:
        """Tell whether both stages are of one kind and ask the same question."""
        return (self.kind, self.question) == (other.kind, other.question)


@stored("goal owner retries protect lifecycle stages checks")
@attrs.frozen(kw_only=True)
class Plan:
    """A goal, and the stages that lead to it."""

    goal: str
    owner: str
    retries: int
    protect: tuple[str, ...] = attrs.field(converter=tuple[str, ...])
    """What no stage may change."""
    lifecycle: Mapping[str, list[str]] | None
    stages: tuple[Stage, ...]
    checks: tuple[Check, ...] = ()
    """The plan's own checks, which are among the last stage's."""

    @property
    def digest(self) -> str:
        return digest_of(json.dumps(self.to_json(), sort_keys=True))

    def stage(self, stage_id: str) -> Stage:
        return {stage.id: stage for stage in self.stages}[stage_id]

    def changed_stages(self, other: "Plan") -> list[str]:
        """Return the ids of the stages that were changed, added or removed."""
        ours, theirs = ({stage.id: stage for stage in plan.stages} for plan in (self, other))
        return [name for name in ours | theirs if ours.get(name) != theirs.get(name)]

    def changed_keys(self, other: "Plan") -> list[str]:
        """Return the plan's own keys that differ in the other plan."""
        keys = ("goal", "owner", "retries", "lifecycle")
        unlike = [key for key in keys if getattr(self, key) != getattr(other, key)]
        if self.stages != other.stages and not self.changed_stages(other):
            unlike.append("the order of the stages")
        return unlike

    def to_json(self) -> dict[str, Any]:
        data: dict[str, Any] = to_stored(self)
        return data

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return from_stored(data, cls)
