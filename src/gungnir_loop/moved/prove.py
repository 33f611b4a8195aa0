"""What `prove` offered in the first release, and has no like of today."""

from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path

import attrs
from anyio import to_thread

from gungnir_loop.checks import CheckContext, CheckKind, CommandResult
from gungnir_loop.driver.host import Host
from gungnir_loop.gate.contract.model import Contract
from gungnir_loop.gate.contract.patterns import Bounds
from gungnir_loop.gate.judging import Judge, Judgement
from gungnir_loop.gate.lock import Lock, take_lock
from gungnir_loop.gate.output.excerpts import KEPT_CHARS
from gungnir_loop.gate.sandbox.denials import with_denial
from gungnir_loop.gate.session import run_check
from gungnir_loop.gate.workspace.digests import Digests, digest_of
from gungnir_loop.gate.workspace.scanning import Workspace

KEPT_OUTPUT_CHARS = KEPT_CHARS
QUIET_REASON = "no sign of life for the quiet limit"


def forbidden_additions(contract: Contract, before: Digests, after: Digests) -> list[str]:
    return sorted(filter(Bounds(contract).forbids, after.keys() - before.keys()))


def state_of(snapshot: Digests) -> str:
    return digest_of("\0".join([f"{path}\0{snapshot[path]}" for path in sorted(snapshot)]))


def take_seal(contract: Contract, root: Path, home: Path) -> Lock:
    """With a digest for each file that may not change, and no snapshot."""
    return take_lock(contract, root, home, snapshot=False)


def check_context(host: Host, workspace: Workspace, answer: str) -> CheckContext:
    async def read(path: str) -> bytes:
        return await to_thread.run_sync(workspace.read, path)

    async def shell(command: str, timeout: float) -> CommandResult:
        return with_denial(await host.run_command(command, str(workspace.root), timeout))

    return CheckContext(answer=answer, read=read, stamp=workspace.stamp, shell=shell)


@attrs.frozen
class Gate:
    contract: Contract
    seal: Lock
    workspace: Workspace
    kinds: Mapping[str, CheckKind]
    context: CheckContext
    outputs: frozenset[str] = frozenset()

    async def judge(self) -> Judgement:
        return await Judge(
            self.contract,
            self.seal,
            self.workspace,
            lambda check: run_check(check, self.kinds, nullcontext(self.context)),
            self.outputs,
        ).judge()
