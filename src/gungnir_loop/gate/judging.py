"""Running every check of a contract against one state of the workspace."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import anyio
import attrs
from anyio import to_thread

from gungnir_loop.checks import Status
from gungnir_loop.gate.contract.model import PROTECT_VERDICT, SCOPE_VERDICT, Check, Contract
from gungnir_loop.gate.contract.patterns import Bounds
from gungnir_loop.gate.lock import Lock
from gungnir_loop.gate.workspace.digests import (
    Digests,
    Workspace,
    WorkspaceTooLarge,
    differences,
    state_of,
)
from gungnir_loop.results import Verdict

_LISTED_PATHS = 12


class Judgement(NamedTuple):
    verdicts: list[Verdict]
    state: str | None
    """The workspace that they saw."""
    outputs: Sequence[str] = ()
    """Files that the checks added where none may be."""


async def look(workspace: Workspace, only: Callable[[str], bool] | None = None) -> Digests:
    return await to_thread.run_sync(workspace.look, only, abandon_on_cancel=True)


def forbidden_additions(contract: Contract, before: Digests, after: Digests) -> list[str]:
    return sorted(filter(Bounds(contract).forbids, after.keys() - before.keys()))


@attrs.frozen
class Judge:
    contract: Contract
    lock: Lock
    workspace: Workspace
    run_check: Callable[[Check], Awaitable[Verdict]]
    outputs: frozenset[str] = frozenset()
    """Those of earlier rounds and of the baselines."""

    async def judge(self) -> Judgement:
        try:
            return await self._judge()
        except WorkspaceTooLarge as error:
            return Judgement([_workspace_verdict(str(error))], None)

    async def _judge(self) -> Judgement:
        start = before = await look(self.workspace)
        verdicts, after = await self._round(before)
        first_changes = differences(before, after)
        if _passing(verdicts) and set(first_changes.values()) - {"added"}:
            before = after
            verdicts, after = await self._round(before)
            # What changes in both rounds is the checks' own output. Anything else is not.
            foreign = {
                path: how
                for path, how in differences(before, after).items()
                if how != "added" and path not in first_changes
            }
            if foreign and _passing(verdicts):
                verdicts.append(_workspace_verdict(f"while the checks ran: {_listed(foreign)}"))
        return Judgement(
            verdicts, state_of(after), forbidden_additions(self.contract, start, after)
        )

    async def _round(self, before: Digests) -> tuple[list[Verdict], Digests]:
        verdicts: dict[str, Verdict] = {}

        async def run(check: Check) -> None:
            verdicts[check.name] = await self.run_check(check)

        for batch in batches(self.contract.checks):
            async with anyio.create_task_group() as together:
                for check in batch:
                    together.start_soon(run, check)
        after = await look(self.workspace) if verdicts else before
        bounds = await to_thread.run_sync(self._bounds_verdicts, before, after)
        return bounds + [verdicts[check.name] for check in self.contract.checks], after

    def _bounds_verdicts(self, before: Digests, after: Digests) -> list[Verdict]:
        """Both states count: a check must not run on altered tests, nor leave them altered."""
        contract, bounds = self.contract, Bounds(self.contract)
        if not contract.has_bounds:
            return []
        forbidden = {path for path in before.keys() | after.keys() if bounds.forbids(path)}
        found, left = (
            differences(self.lock.files, {path: state[path] for path in forbidden & state.keys()})
            for state in (before, after)
        )
        by_checks = (after.keys() - before.keys()) | self.outputs

        def verdict(name: str, kind: str, covers: Callable[[str], bool]) -> Verdict:
            breaches = {path: how for path, how in (found | left).items() if covers(path)}
            status, summary = Status.FAIL, _listed(breaches)
            if not breaches:
                status, summary = Status.PASS, "untouched"
            elif all(how == "added" and path in by_checks for path, how in breaches.items()):
                advice = "if that is the checks' own output, list it in .gitignore"
                status, summary = Status.INCONCLUSIVE, f"{summary} while the checks ran; {advice}"
            return Verdict(name=name, kind=kind, status=status, summary=summary)

        verdicts = [
            verdict(PROTECT_VERDICT, "protect", bounds.is_protected),
            verdict(SCOPE_VERDICT, "scope", bounds.is_out_of_scope),
        ]
        return [each for each in verdicts if each.name in contract.verdict_names]


def batches(checks: Sequence[Check]) -> Iterator[list[Check]]:
    """Neighbours with declared, disjoint resources run together. Files are read last of all."""
    batch: list[Check] = []
    for check in sorted(checks, key=lambda check: check.kind == "file"):
        if batch and not all(
            check.resources and other.resources and set(check.resources).isdisjoint(other.resources)
            for other in batch
        ):
            yield batch
            batch = []
        batch.append(check)
    if batch:
        yield batch


def _passing(verdicts: Sequence[Verdict]) -> bool:
    return all(verdict.status in (Status.PASS, Status.OPEN) for verdict in verdicts)


def _workspace_verdict(summary: str) -> Verdict:
    return Verdict(name="workspace", kind="workspace", status=Status.INCONCLUSIVE, summary=summary)


def _listed(changes: Mapping[str, str]) -> str:
    named = [f"{path} was {how}" for path, how in changes.items()]
    more = len(named) - _LISTED_PATHS
    return ", ".join(named[:_LISTED_PATHS]) + (f" and {more} more" if more > 0 else "")
