"""What `plans` offered in the first release, and has no like of today, or takes other arguments.

Snapshots are looked for in the default home, since these functions were given none.
"""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from gungnir_loop.gate.contract.model import Contract
from gungnir_loop.gate.contract.patterns import Bounds, matcher
from gungnir_loop.gate.lock import Lock, locked_digests
from gungnir_loop.gate.workspace.ignore import IgnoreRules as Rules
from gungnir_loop.gate.workspace.ignore import is_ignored, lines_of
from gungnir_loop.home import default_home
from gungnir_loop.plans.locks import Locks
from gungnir_loop.plans.model import ignoring
from gungnir_loop.plans.model.folder import Folder
from gungnir_loop.plans.model.plan import Plan, Stage
from gungnir_loop.plans.state import final_gate
from gungnir_loop.plans.state.plan_state import Breach, PlanState, StageLock, Verification
from gungnir_loop.results import RunResult, Verdict
from gungnir_loop.stored import to_stored


class TryTerms(NamedTuple):
    seal: Lock
    scope: tuple[str, ...] | None
    changed: dict[str, dict[str, Any]]


def for_plan(earlier: PlanState | None, plan: Plan, folder: Folder) -> StageLock:
    lock = Locks(earlier or PlanState(), folder, default_home()).for_plan(plan, afresh=not earlier)
    return _without_snapshot(lock, folder)


def breaches(state: PlanState, folder: Folder) -> dict[str, Breach]:
    return Locks(state, folder, default_home()).breaches()


def for_checks(state: PlanState, contract: Contract, folder: Folder, logs: set[str]) -> Lock:
    lock = Locks(state, folder, default_home(), logs).for_checks(contract)
    return _with_every_digest(lock, contract, folder)


def before_try(state: PlanState, stage: Stage, folder: Folder, logs: set[str]) -> TryTerms:
    lock, newer, changed = Locks(state, folder, default_home(), logs).for_try(stage)
    scope = stage.contract.scope
    if newer is not None and scope is not None:
        scope = (*added_patterns(newer, lock.ignore_rules), *scope)
    seal = _with_every_digest(lock, attrs.evolve(stage.contract, scope=scope), folder)
    changed = {name: _without_snapshot(each, folder) for name, each in changed.items()}
    return TryTerms(seal, scope, to_stored(changed))


def _without_snapshot(lock: StageLock, folder: Folder) -> StageLock:
    """The caller may record it in another home."""
    as_the_gates = Lock(lock.ignore_rules, lock.files, lock.snapshot)
    whole = _with_every_digest(as_the_gates, lock.contract, folder)
    return attrs.evolve(lock, files=whole.files, snapshot=None)


def _with_every_digest(lock: Lock, contract: Contract, folder: Folder) -> Lock:
    files = locked_digests(lock, folder.workspace, default_home(), Bounds(contract).forbids)
    return Lock(lock.ignore_rules, files)


def judge(
    state: PlanState, stages: Sequence[Stage], result: RunResult | None, whole: bool
) -> tuple[Verification, dict[str, tuple[Verdict, ...]]]:
    gate, verdicts = final_gate.judge(state, stages, result.checks if result else (), whole)
    return attrs.evolve(gate, verifier=result.session if result else None), verdicts


def with_ours(rules: Rules, folder: Folder, paths: set[str]) -> Rules:
    return ignoring.with_ours(rules, folder, None, paths)


def added_patterns(rules: Rules, before: Rules) -> Iterator[str]:
    """The lines that `before` lacks, as patterns from the workspace's root."""
    for prefix, text in sorted(rules.items()):
        known = set(lines_of(before.get(prefix, "")))
        for line in lines_of(text):
            body = line.removeprefix("!").rstrip()
            if line in known or not body or line.startswith("#"):
                continue
            if prefix:
                depth = "" if "/" in body.rstrip("/") else "**/"
                body = f"{ignoring.exactly(prefix)}/{depth}{body.lstrip('/')}"
            with contextlib.suppress(ValueError):  # git, too, passes over a malformed line
                matcher([body])
                yield "!" * line.startswith("!") + body


def may_be_ignored(path: str, root: Path) -> bool:
    return is_ignored(ignoring.present_rules(root), path)
