"""The judge's locks for a plan, in which some paths are held to an earlier state. They block."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import attrs

from gungnir_loop.contract.model import Contract
from gungnir_loop.contract.patterns import Bounds, matcher
from gungnir_loop.judge.lock import ABSENT, Lock, locked_digests, open_workspace, take_lock
from gungnir_loop.plans.model import ignored_files
from gungnir_loop.plans.model.folder import Folder
from gungnir_loop.plans.model.plan import Plan, Stage
from gungnir_loop.plans.state.plan_state import Breach, PlanState, StageLock
from gungnir_loop.workspace.digests import Digests, differences, same_digest
from gungnir_loop.workspace.ignore import IgnoreRules, is_ignored


class _EarlierState(NamedTuple):
    """An earlier state, which stands for the paths that it covers, present or not."""

    covers: Callable[[str], bool]
    files: Digests


class TryLock(NamedTuple):
    """The old state that one try is held against."""

    lock: Lock
    scope_ignores: IgnoreRules | None
    changed: dict[str, StageLock]
    """The stages' locks that differ from those in the ledger."""


@attrs.frozen
class Locks:
    """Takes the locks that a plan's tries, checks and final gate are judged against."""

    state: PlanState
    folder: Folder
    home: Path
    logs: Iterable[str] = ()
    """The files that take our own output."""

    def for_plan(self, plan: Plan, afresh: bool) -> StageLock:
        """Return the lock that the final gate holds protected files to.

        A new pattern starts from now.
        """
        state, contract = self.state, Contract(protect=plan.protect)
        found = self._current_rules() if afresh else state.protected.ignore_rules
        rules = ignored_files.with_own_files(found, self.folder, plan)
        if not plan.protect:
            return StageLock(ignore_rules=rules)
        earlier = [] if afresh else [state.protected, *state.locks.values()]
        lock = self._lock_workspace(contract, rules, earlier, with_breaches=not afresh)
        return StageLock(
            ignore_rules=rules, snapshot=lock.snapshot, files=lock.files, protect=plan.protect
        )

    def for_checks(self, contract: Contract) -> Lock:
        """Return the lock for a rerun of the checks of stages that have passed."""
        state = self.state
        found = state.protected.ignore_rules if contract.protect else self._current_rules()
        earlier = [state.protected, *state.locks.values()]
        return self._lock_workspace(contract, self._with_own_files(found, contract), earlier)

    def for_baselines(self, contract: Contract) -> Lock:
        """Return a lock of the workspace as it is, for taking baselines."""
        rules = self.state.protected.ignore_rules if contract.protect else self._current_rules()
        return self._lock_workspace(contract, self._with_own_files(rules, contract), [])

    def for_try(self, stage: Stage, since_plan_lock: bool = False) -> TryLock:
        """Return the lock for a stage's next try.

        What was forbidden when unproven work began is still held to its state of then.
        """
        state, contract = self.state, stage.contract
        removed = (lock for name, lock in state.locks.items() if name not in state.progress)
        own = state.locks.get(stage.id) or next(removed, None)
        found = self._with_own_files(own.ignore_rules if own else self._current_rules(), contract)
        # No stage can hide a protected file by ignoring it. It can still free one from a scope.
        rules = (
            self._with_own_files(state.protected.ignore_rules, contract)
            if contract.protect
            else found
        )
        newer = found if found != rules and contract.scope is not None else None
        earlier = [*state.locks.values()]
        if since_plan_lock:
            earlier.insert(0, state.protected)
        bounded = attrs.evolve(contract, scope_ignores=newer)
        lock = self._lock_workspace(bounded, rules, earlier, with_breaches=True, own=own)
        recorded = StageLock(
            ignore_rules=found,
            snapshot=lock.snapshot,
            files=lock.files,
            protect=contract.protect,
            scope=contract.scope,
        )
        return TryLock(lock, newer, {**self._interrupted_locks(stage), stage.id: recorded})

    def breaches(self) -> dict[str, Breach]:
        """Return what unfinished work has done to protected files.

        A replan must not make that the norm.
        """
        found = dict(self.state.breaches)
        for lock in self.state.locks.values():
            if lock.protect:
                then, now = self._digests_then_and_now(lock, Contract(protect=lock.protect))
                found |= {p: Breach(then.get(p), now.get(p)) for p in differences(then, now)}
        return found

    def _lock_workspace(
        self,
        contract: Contract,
        rules: IgnoreRules,
        earlier: Sequence[StageLock],
        with_breaches: bool = False,
        own: StageLock | None = None,
    ) -> Lock:
        """Lock the workspace as it is, except for each path that an earlier state covers."""
        root, bounds = self.folder.workspace, Bounds(contract)
        lock = take_lock(contract, root, self.home, ignore_rules=rules)
        if not contract.has_bounds:
            return lock
        now = locked_digests(lock, root, self.home, bounds.forbids)
        held = [self._protected_state(each, bounds) for each in earlier if each.protect]
        if with_breaches:
            held.append(self._breached_state(now, bounds))
        if own:
            held.append(self._own_state(own, now))
        files = dict(lock.files)
        for path in set(now).union(*(each.files for each in held)):
            then = next((each.files for each in held if each.covers(path)), now).get(path)
            differs = not same_digest(then, now.get(path)) and bounds.forbids(path)
            if differs and (path in now or not is_ignored(rules, path)):
                files[path] = then or ABSENT
        return lock._replace(files=dict(sorted(files.items())))

    def _protected_state(self, lock: StageLock, bounds: Bounds) -> _EarlierState:
        """Return the earlier state of the paths that were protected then and still are."""
        was_protected = matcher(lock.protect)

        def covers(path: str) -> bool:
            return bounds.is_protected(path) and was_protected(path)

        return _EarlierState(covers, self._digests(lock, covers))

    def _breached_state(self, now: Digests, bounds: Bounds) -> _EarlierState:
        """Return the locked state of the protected files that earlier work left changed."""
        left = {
            p: each for p, each in self.state.breaches.items() if same_digest(each.left, now.get(p))
        }
        files = {path: locked for path, (locked, _) in left.items() if locked is not None}
        return _EarlierState(lambda path: path in left and bounds.is_protected(path), files)

    def _own_state(self, lock: StageLock, now: Digests) -> _EarlierState:
        """Return the earlier state of the forbidden paths that this stage answers for.

        It answers for its own breaches, and not for what others changed since it worked.
        """
        left, forbade = lock.left, lock.bounds.forbids
        files = self._digests(lock, forbade)
        if left is None:
            return _EarlierState(forbade, files)
        return _EarlierState(
            lambda path: path in left and same_digest(left[path], now.get(path)), files
        )

    def _interrupted_locks(self, stage: Stage) -> dict[str, StageLock]:
        """Return the locks of other unfinished stages, each with the breaches that it leaves."""
        interrupted = {}
        for name, lock in self.state.locks.items():
            if name != stage.id and name in self.state.progress and lock.left is None:
                then, now = self._digests_then_and_now(lock, lock.contract)
                left = {path: now.get(path) for path in differences(then, now)}
                interrupted[name] = attrs.evolve(lock, left=left)
        return interrupted

    def _digests_then_and_now(self, lock: StageLock, contract: Contract) -> tuple[Digests, Digests]:
        """Return the digests of the forbidden files at this lock, and as they are now."""
        rules = self.state.protected.ignore_rules if lock.protect else lock.ignore_rules
        workspace = open_workspace(contract, Lock(rules, {}), self.folder.workspace, self.home)
        forbids = Bounds(contract).forbids
        return self._digests(lock, forbids), workspace.digests(only=forbids)

    def _digests(self, lock: StageLock, only: Callable[[str], bool]) -> Digests:
        as_the_judges = Lock(lock.ignore_rules, lock.files, lock.snapshot)
        return locked_digests(as_the_judges, self.folder.workspace, self.home, only)

    def _current_rules(self) -> IgnoreRules:
        return ignored_files.current_rules(self.folder.workspace)

    def _with_own_files(self, rules: IgnoreRules, contract: Contract) -> IgnoreRules:
        protects = matcher(contract.protect)
        logs = [path for path in self.logs if not protects(path)]
        return ignored_files.with_own_files(rules, self.folder, self.state.plan, logs)
