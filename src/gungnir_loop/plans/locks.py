"""The judge's locks for a plan, in which some paths are held to an earlier state. They block."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import attrs

from gungnir_loop.contract.model import Contract
from gungnir_loop.contract.patterns import Bounds, matcher
from gungnir_loop.judge.lock import ABSENT, Lock, locked_digests, open_workspace, take_lock
from gungnir_loop.plans.model import ignoring
from gungnir_loop.plans.model.folder import Folder
from gungnir_loop.plans.model.plan import Plan, Stage
from gungnir_loop.plans.state.plan_state import Breach, PlanState, StageLock
from gungnir_loop.workspace.digests import Digests, differences, same_digest
from gungnir_loop.workspace.ignore import IgnoreRules, is_ignored


class _Held(NamedTuple):
    """An earlier state, which stands for the paths that it covers, present or not."""

    covers: Callable[[str], bool]
    files: Digests


class TryLock(NamedTuple):
    lock: Lock
    scope_ignores: IgnoreRules | None
    changed: dict[str, StageLock]
    """The stages' locks that differ from those in the ledger."""


@attrs.frozen
class Locks:
    state: PlanState
    folder: Folder
    home: Path
    logs: Iterable[str] = ()
    """The files that take our own output."""

    def for_plan(self, plan: Plan, afresh: bool) -> StageLock:
        """What the final gate holds protected files to. A new pattern starts from now."""
        state, contract = self.state, Contract(protect=plan.protect)
        found = self._present_rules() if afresh else state.protected.ignore_rules
        rules = ignoring.with_ours(found, self.folder, plan)
        if not plan.protect:
            return StageLock(ignore_rules=rules)
        earlier = [] if afresh else [state.protected, *state.locks.values()]
        lock = self._holding(contract, rules, earlier, with_breaches=not afresh)
        return StageLock(
            ignore_rules=rules, snapshot=lock.snapshot, files=lock.files, protect=plan.protect
        )

    def for_checks(self, contract: Contract) -> Lock:
        """For a rerun of the checks of stages that have passed."""
        state = self.state
        found = state.protected.ignore_rules if contract.protect else self._present_rules()
        earlier = [state.protected, *state.locks.values()]
        return self._holding(contract, self._with_ours(found, contract), earlier)

    def for_baselines(self, contract: Contract) -> Lock:
        rules = self.state.protected.ignore_rules if contract.protect else self._present_rules()
        return self._holding(contract, self._with_ours(rules, contract), [])

    def for_try(self, stage: Stage, since_plan_lock: bool = False) -> TryLock:
        """What was forbidden when unproven work began is still held to its state of then."""
        state, contract = self.state, stage.contract
        removed = (lock for name, lock in state.locks.items() if name not in state.progress)
        own = state.locks.get(stage.id) or next(removed, None)
        found = self._with_ours(own.ignore_rules if own else self._present_rules(), contract)
        # No stage can hide a protected file by ignoring it. It can still free one from a scope.
        rules = (
            self._with_ours(state.protected.ignore_rules, contract) if contract.protect else found
        )
        newer = found if found != rules and contract.scope is not None else None
        earlier = [state.protected] * since_plan_lock + [*state.locks.values()]
        bounded = attrs.evolve(contract, scope_ignores=newer)
        lock = self._holding(bounded, rules, earlier, with_breaches=True, own=own)
        recorded = StageLock(
            ignore_rules=found,
            snapshot=lock.snapshot,
            files=lock.files,
            protect=contract.protect,
            scope=contract.scope,
        )
        return TryLock(lock, newer, {**self._interrupted_by(stage), stage.id: recorded})

    def breaches(self) -> dict[str, Breach]:
        """What unfinished work has done to protected files. A replan must not make it the norm."""
        found = dict(self.state.breaches)
        for lock in self.state.locks.values():
            if lock.protect:
                then, now = self._then_and_now(lock, Contract(protect=lock.protect))
                found |= {p: Breach(then.get(p), now.get(p)) for p in differences(then, now)}
        return found

    def _holding(
        self,
        contract: Contract,
        rules: IgnoreRules,
        earlier: Sequence[StageLock],
        with_breaches: bool = False,
        own: StageLock | None = None,
    ) -> Lock:
        """A lock of the workspace as it is, but for each path that an earlier state covers."""
        root, bounds = self.folder.workspace, Bounds(contract)
        lock = take_lock(contract, root, self.home, ignore_rules=rules)
        if not contract.has_bounds:
            return lock
        now = locked_digests(lock, root, self.home, bounds.forbids)
        held = [self._protected(each, bounds) for each in earlier if each.protect]
        held += [self._unmended(now, bounds)] * with_breaches
        held += [self._answerable(own, now)] if own else []
        files = dict(lock.files)
        for path in set(now).union(*(each.files for each in held)):
            then = next((each.files for each in held if each.covers(path)), now).get(path)
            differs = not same_digest(then, now.get(path)) and bounds.forbids(path)
            if differs and (path in now or not is_ignored(rules, path)):
                files[path] = then or ABSENT
        return lock._replace(files=dict(sorted(files.items())))

    def _protected(self, lock: StageLock, bounds: Bounds) -> _Held:
        was_protected = matcher(lock.protect)

        def covers(path: str) -> bool:
            return bounds.is_protected(path) and was_protected(path)

        return _Held(covers, self._digests(lock, covers))

    def _unmended(self, now: Digests, bounds: Bounds) -> _Held:
        left = {
            p: each for p, each in self.state.breaches.items() if same_digest(each.left, now.get(p))
        }
        files = {path: locked for path, (locked, _) in left.items() if locked is not None}
        return _Held(lambda path: path in left and bounds.is_protected(path), files)

    def _answerable(self, lock: StageLock, now: Digests) -> _Held:
        """A stage answers for its own breaches, and not for what others changed since it worked."""
        left, forbade = lock.left, lock.bounds.forbids
        files = self._digests(lock, forbade)
        if left is None:
            return _Held(forbade, files)
        return _Held(lambda path: path in left and same_digest(left[path], now.get(path)), files)

    def _interrupted_by(self, stage: Stage) -> dict[str, StageLock]:
        """The locks of other unfinished work, each with the breaches that it leaves."""
        interrupted = {}
        for name, lock in self.state.locks.items():
            if name != stage.id and name in self.state.progress and lock.left is None:
                then, now = self._then_and_now(lock, lock.contract)
                left = {path: now.get(path) for path in differences(then, now)}
                interrupted[name] = attrs.evolve(lock, left=left)
        return interrupted

    def _then_and_now(self, lock: StageLock, contract: Contract) -> tuple[Digests, Digests]:
        rules = self.state.protected.ignore_rules if lock.protect else lock.ignore_rules
        workspace = open_workspace(contract, Lock(rules, {}), self.folder.workspace, self.home)
        forbids = Bounds(contract).forbids
        return self._digests(lock, forbids), workspace.digests(only=forbids)

    def _digests(self, lock: StageLock, only: Callable[[str], bool]) -> Digests:
        as_the_judges = Lock(lock.ignore_rules, lock.files, lock.snapshot)
        return locked_digests(as_the_judges, self.folder.workspace, self.home, only)

    def _present_rules(self) -> IgnoreRules:
        return ignoring.present_rules(self.folder.workspace)

    def _with_ours(self, rules: IgnoreRules, contract: Contract) -> IgnoreRules:
        protects = matcher(contract.protect)
        logs = [path for path in self.logs if not protects(path)]
        return ignoring.with_ours(rules, self.folder, self.state.plan, logs)
