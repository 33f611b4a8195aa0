"""The states of the workspace that changes are measured against. Taking one blocks."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import attrs

from gungnir_loop.gate.contract.model import Contract
from gungnir_loop.gate.contract.patterns import matcher
from gungnir_loop.gate.lock import Lock
from gungnir_loop.gate.workspace.digests import Digests, Workspace, differences
from gungnir_loop.plans.model import ignoring
from gungnir_loop.plans.model.folder import Folder
from gungnir_loop.plans.model.ignoring import Rules
from gungnir_loop.plans.model.plan import Plan, Stage
from gungnir_loop.plans.state.plan_state import Breach, PlanState, StageLock
from gungnir_loop.stored import to_stored


class _Held(NamedTuple):
    """An earlier state, which stands for the paths that it covers, present or not."""

    covers: Callable[[str], bool]
    files: Digests


class TryTerms(NamedTuple):
    lock: Lock
    scope: tuple[str, ...] | None
    changed: dict[str, dict[str, Any]]
    """The stages' locks that differ from those in the ledger, as it stores them."""


def for_plan(earlier: PlanState | None, plan: Plan, folder: Folder) -> StageLock:
    """What the final gate holds the plan's protected files to. A new pattern starts from now."""
    rules = earlier.protected.ignore_rules if earlier else ignoring.present_rules(folder.workspace)
    ours = ignoring.reports(plan)
    rules, protects = ignoring.with_ours(rules, folder, ours), matcher(plan.protect)
    now, held = _look(folder, rules, protects), []
    if earlier:
        held = _protected([earlier.protected, *earlier.locks.values()], protects)
        held.append(_unmended(earlier, now, protects))
    files = _merged(now, held, protects, ours)
    return StageLock(ignore_rules=rules, files=files, protect=plan.protect)


def breaches(state: PlanState, folder: Folder) -> dict[str, Breach]:
    """What unfinished work has done to protected files. A replan must not make it the new norm."""
    found = dict(state.breaches)
    for lock in state.locks.values():
        if lock.protect:
            protects = matcher(lock.protect)
            now = _look(folder, state.protected.ignore_rules, protects)
            for path in filter(protects, differences(lock.files, now)):
                found[path] = Breach(lock.files.get(path), now.get(path))
    return found


def for_checks(state: PlanState, contract: Contract, folder: Folder, logs: set[str]) -> Lock:
    """For a rerun of checks with no model."""
    protects = matcher(contract.protect)
    locked = state.protected.ignore_rules
    rules = locked if contract.protect else ignoring.present_rules(folder.workspace)
    ours = _ours(state, contract, logs)
    rules = ignoring.with_ours(rules, folder, ours)
    held = _protected([state.protected, *state.locks.values()], protects)
    return Lock(rules, _merged(_look(folder, rules, protects), held, protects, ours))


def before_try(
    state: PlanState, stage: Stage, folder: Folder, logs: set[str], as_final_gate: bool = False
) -> TryTerms:
    """What was forbidden when unproven work began is still held to its state of then."""
    contract = stage.contract
    removed = (lock for name, lock in state.locks.items() if name not in state.progress)
    earlier = state.locks.get(stage.id) or next(removed, None)
    found = earlier.ignore_rules if earlier else ignoring.present_rules(folder.workspace)
    ours = _ours(state, contract, logs)
    rules = found = ignoring.with_ours(found, folder, ours)
    scope = contract.scope
    if contract.protect:
        # No stage can hide a protected file by ignoring it. It can still excuse one from a scope.
        rules = ignoring.with_ours(state.protected.ignore_rules, folder, ours)
        scope = None if scope is None else (*ignoring.added_patterns(found, rules), *scope)
    lock = StageLock(ignore_rules=found, protect=contract.protect, scope=scope)
    bounds = lock.bounds
    now = _look(folder, rules, bounds.forbids)
    held = _protected(
        [state.protected] * as_final_gate + [*state.locks.values()], bounds.is_protected
    )
    held.append(_unmended(state, now, bounds.is_protected))
    held += [_answerable(earlier, now)] if earlier else []
    files = _merged(now, held, bounds.forbids, ours)
    locks = {**_interrupted(state, stage, folder), stage.id: attrs.evolve(lock, files=files)}
    changed = {name: to_stored(s) for name, s in locks.items() if s != state.locks.get(name)}
    return TryTerms(Lock(rules, files), scope, changed)


def _interrupted(state: PlanState, stage: Stage, folder: Folder) -> dict[str, StageLock]:
    """The lock of unfinished work that `stage` is to interrupt, with the breaches it leaves."""
    interrupted = {}
    for name, lock in state.locks.items():
        if name != stage.id and name in state.progress and lock.left is None:
            rules = state.protected.ignore_rules if lock.protect else lock.ignore_rules
            now = _look(folder, rules, lock.bounds.forbids)
            left = {path: now.get(path) for path in differences(lock.files, now)}
            interrupted[name] = attrs.evolve(lock, left=left)
    return interrupted


def _answerable(lock: StageLock, now: Digests) -> _Held:
    """A stage answers for its own breaches, and not for what others changed since it worked."""
    left, forbade = lock.left, lock.bounds.forbids
    if left is None:
        return _Held(forbade, lock.files)
    return _Held(lambda path: path in left and left[path] == now.get(path), lock.files)


def _unmended(state: PlanState, now: Digests, protects: Callable[[str], bool]) -> _Held:
    unmended = {path: each for path, each in state.breaches.items() if each.left == now.get(path)}
    files = {path: each.sealed for path, each in unmended.items() if each.sealed is not None}
    return _Held(lambda path: path in unmended and protects(path), files)


def _protected(locks: Sequence[StageLock], protects: Callable[[str], bool]) -> list[_Held]:
    def held(lock: StageLock) -> _Held:
        protected = matcher(lock.protect)
        return _Held(lambda path: protects(path) and protected(path), lock.files)

    return [held(lock) for lock in locks]


def _merged(
    now: Digests, held: Sequence[_Held], forbids: Callable[[str], bool], ours: set[str]
) -> Mapping[str, str]:
    """Each path as the first of `held` that covers it has it, or else as it is now."""
    merged = {}
    for path in sorted(set(now).union(*(each.files for each in held)) - ours):
        files = next((each.files for each in held if each.covers(path)), now)
        if path in files and forbids(path):
            merged[path] = files[path]
    return merged


def _look(folder: Folder, rules: Rules, forbids: Callable[[str], bool]) -> Digests:
    return Workspace(folder.workspace, rules, needs_content=forbids).look(only=forbids)


def _ours(state: PlanState, contract: Contract, logs: set[str]) -> set[str]:
    protects = matcher(contract.protect)
    return ignoring.reports(state.plan) | {path for path in logs if not protects(path)}
