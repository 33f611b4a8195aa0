"""Running every check of a contract against one state of the workspace."""

import contextlib
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import PurePosixPath
from typing import NamedTuple

import anyio
import attrs
from anyio import to_thread

from gungnir_loop.checks import NoSnapshot, ReviewItem, Status
from gungnir_loop.contract.model import (
    PROTECT_VERDICT,
    SCOPE_VERDICT,
    TESTS,
    Check,
    Contract,
)
from gungnir_loop.contract.patterns import Bounds, matcher
from gungnir_loop.contract.project_file import was_edited
from gungnir_loop.judge.check_files import Work
from gungnir_loop.judge.lock import Lock, forbidden_changes
from gungnir_loop.judge.review import open_verdict
from gungnir_loop.results import Verdict
from gungnir_loop.text import listed
from gungnir_loop.workspace.generated import looks_generated
from gungnir_loop.workspace.scanner import Workspace, WorkspaceTooLarge
from gungnir_loop.workspace.tree import Tree


class Judgement(NamedTuple):
    """What the checks found in one state of the workspace."""

    verdicts: tuple[Verdict, ...]
    digest: str | None
    """That of the workspace which they saw."""
    outputs: tuple[str, ...] = ()
    """Files that the checks added where none may be."""
    snapshot: str | None = None
    """That of the same state."""


async def look_at_tree(workspace: Workspace) -> Tree:
    """Read the workspace's files as a tree, on another thread."""
    return await to_thread.run_sync(workspace.tree, abandon_on_cancel=True)


def outputs_between(contract: Contract, before: Tree, after: Tree) -> tuple[str, ...]:
    """Return the files that were added where none may be."""
    return tuple(filter(Bounds(contract).forbids, _added(before.differences(after))))


def generated_file_matcher(contract: Contract) -> Callable[[str], bool]:
    """Return a function that tells generated files, such as the checks' own reports."""
    named = [check.settings.get(key) for check in contract.checks for key in ("junit", "report")]
    is_report = matcher(f"/{PurePosixPath(each)}" for each in named if isinstance(each, str))
    return lambda path: looks_generated(path) or is_report(path)


@attrs.frozen
class Judge:
    """Runs the checks in order, and adds the verdicts on protected paths and scope."""

    contract: Contract
    lock: Lock
    workspace: Workspace
    run_check: Callable[[Check, Work | None], Awaitable[Verdict]]
    """With the work, for a check that runs in views of it."""
    in_views: Callable[[Check], bool]
    undisturbed: Callable[[], AbstractAsyncContextManager[object]]
    """Within it no other command of ours changes the folder."""
    outputs: frozenset[str] = frozenset()
    """Those of earlier rounds and of the baselines."""

    async def judge(self) -> Judgement:
        """Run every check. A workspace that cannot be read gives an inconclusive verdict."""
        try:
            return await self._judge()
        except (WorkspaceTooLarge, NoSnapshot) as error:
            return Judgement((_workspace_verdict(str(error)),), None)

    async def _judge(self) -> Judgement:
        """Run the checks that work in the folder, and then the others on what those have left."""
        apart = list(filter(self.in_views, self.contract.checks))
        async with self.undisturbed():
            start = await look_at_tree(self.workspace)
            verdicts, state = await self._run_in_folder(start)
            work = await self._save(is_needed=bool(apart))
            # The bounds must hold for the very files that are run.
            if apart and self.contract.has_bounds:
                before, state = state, await look_at_tree(self.workspace)
                bounds = await to_thread.run_sync(self._bounds_verdicts, before, state)
                verdicts |= {each.name: each for each in bounds if each.status is not Status.PASS}
            is_edited = await to_thread.run_sync(self._edits_the_contract, state)
            if is_edited and (source := self.contract.source):
                edited = _edited_contract(source.path)
                verdicts[edited.name] = edited
        of_views = [await self.run_check(check, work) for check in apart]
        moved = state.differences(await look_at_tree(self.workspace)) if apart else {}
        verdicts |= {each.name: _with_staleness_note(each, moved) for each in of_views}
        names = dict.fromkeys([*self.contract.verdict_names, *verdicts])
        return Judgement(
            tuple(verdicts[name] for name in names),
            state.digest,
            outputs_between(self.contract, start, state),
            work.snapshot if work else None,
        )

    def _edits_the_contract(self, state: Tree) -> bool:
        """Tell whether the work has edited the contract's file.

        An edit that has joined the old state is the user's.
        """
        source = self.contract.source
        if source is None or not was_edited(source, self.workspace.root):
            return False
        if self.lock.snapshot is None:
            return True
        with self.workspace.store.reading() as objects:
            old = objects.tree(self.lock.snapshot).entries([source.path])[source.path]
        now = state.entries([source.path])[source.path]
        return not (old and now and old.digest == now.digest)

    async def _save(self, is_needed: bool) -> Work | None:
        """Take a snapshot of the work, and raise on a failure only if a check needs one."""
        if self.lock.snapshot is not None or is_needed:
            with contextlib.nullcontext() if is_needed else contextlib.suppress(NoSnapshot):
                return await to_thread.run_sync(Work.save, self.workspace)
        return None

    async def _run_in_folder(self, start: Tree) -> tuple[dict[str, Verdict], Tree]:
        """Run the checks that work in the folder, and once more if they changed its files."""
        before = start
        verdicts, after = await self._run_round(before)
        first = self._significant_changes(before, after)
        if first and _passing(verdicts):
            before = after
            verdicts, after = await self._run_round(before)
            # What changes in both rounds is the checks' own output, also under a new name each
            # time. Anything else is not.
            suffixes = {PurePosixPath(path).suffix for path in _added(first)}
            own = start.differences(before)
            foreign = {
                path: how
                for path, how in self._significant_changes(before, after).items()
                if path not in own
                and (how != "added" or PurePosixPath(path).suffix not in suffixes)
            }
            if foreign and _passing(verdicts):
                verdicts.append(_workspace_verdict(f"while the checks ran: {_listed(foreign)}"))
        return {verdict.name: verdict for verdict in verdicts}, after

    def _significant_changes(self, before: Tree, after: Tree) -> dict[str, str]:
        """Return the changes that the checks may have missed, leaving out generated files."""
        is_generated, changes = generated_file_matcher(self.contract), before.differences(after)
        return {p: how for p, how in changes.items() if how != "added" or not is_generated(p)}

    async def _run_round(self, before: Tree) -> tuple[list[Verdict], Tree]:
        """Run the checks that need no view, in batches, and judge protected paths and scope.

        Returns the verdicts, and the tree as the checks left it.
        """
        verdicts: dict[str, Verdict] = {}

        async def run(check: Check) -> None:
            verdicts[check.name] = await self.run_check(check, None)

        checks = [check for check in self.contract.checks if not self.in_views(check)]
        for batch in batches(checks):
            async with anyio.create_task_group() as together:
                for check in batch:
                    together.start_soon(run, check)
        after = await look_at_tree(self.workspace) if verdicts else before
        bounds = await to_thread.run_sync(self._bounds_verdicts, before, after)
        return bounds + [verdicts[check.name] for check in checks], after

    def _bounds_verdicts(self, before: Tree, after: Tree) -> list[Verdict]:
        """Return the verdicts on protected paths and scope.

        Both states count: a check must not run on altered tests, nor leave them altered.
        """
        contract, bounds = self.contract, Bounds(self.contract)
        if not contract.has_bounds:
            return []
        found, left = (
            forbidden_changes(self.lock, self.workspace, state, bounds.forbids)
            for state in (before, after)
        )
        by_checks = self.outputs.union(_added(before.differences(after)))

        def verdict(name: str, kind: str, covers: Callable[[str], bool]) -> Verdict:
            covered = {path: how for path, how in (found | left).items() if covers(path)}
            status, summary = Status.FAIL, _listed(covered)
            if not covered:
                status, summary = Status.PASS, "untouched"
            elif all(how == "added" and path in by_checks for path, how in covered.items()):
                advice = "if that is the checks' own output, list it in .gitignore"
                status, summary = Status.INCONCLUSIVE, f"{summary} while the checks ran; {advice}"
            return Verdict(name=name, kind=kind, status=status, summary=summary)

        verdicts = [
            verdict(PROTECT_VERDICT, "protect", bounds.is_protected),
            verdict(SCOPE_VERDICT, "scope", bounds.is_out_of_scope),
        ]
        return [each for each in verdicts if each.name in contract.verdict_names]


def batches(checks: Sequence[Check]) -> Iterator[list[Check]]:
    """Yield the checks in groups that may run at once.

    Neighbours with declared, disjoint resources run together. Files are read last of all.
    """
    batch: list[Check] = []
    for check in sorted(checks, key=lambda check: check.kind == "file"):
        if not all(_go_together(check, other) for other in batch):
            yield batch
            batch = []
        batch.append(check)
    if batch:
        yield batch


def _go_together(one: Check, other: Check) -> bool:
    """Tell whether two checks may run at once: each names its resources, and none is shared."""
    if TESTS in (one.kind, other.kind):  # In place, it swaps the files that the other would see.
        return False
    return bool(one.resources and other.resources) and not {*one.resources} & {*other.resources}


def _with_staleness_note(verdict: Verdict, moved: Mapping[str, str]) -> Verdict:
    """Add a note to the verdict if files have changed since its check began."""
    if not moved or verdict.status is Status.INCONCLUSIVE:
        return verdict
    since = (
        f"this is about the files as they were when the check began; since then {_listed(moved)}"
    )
    if verdict.status is Status.PASS:
        return attrs.evolve(verdict, summary=f"{verdict.summary}; {since}")
    return attrs.evolve(verdict, warnings=(*verdict.warnings, since))


def _passing(verdicts: Sequence[Verdict]) -> bool:
    """Tell whether each verdict passes or is open, that is, left for a person to review."""
    return all(verdict.status in (Status.PASS, Status.OPEN) for verdict in verdicts)


def _edited_contract(path: str) -> Verdict:
    """Return the open verdict that has a person approve an edit to the contract's file."""
    summary = "the contract's file was edited, and the checks are those from before"
    question = (
        "The file that names the checks was edited. That has no effect on them, "
        "and a person must approve it."
    )
    item = ReviewItem("check", path, summary, question, (path,))
    return open_verdict("the contract's file", "contract", item)


def _workspace_verdict(summary: str) -> Verdict:
    return Verdict(name="workspace", kind="workspace", status=Status.INCONCLUSIVE, summary=summary)


def _added(changes: Mapping[str, str]) -> list[str]:
    return [path for path, how in changes.items() if how == "added"]


def _listed(changes: Mapping[str, str]) -> str:
    return listed([f"{path} was {how}" for path, how in changes.items()])
