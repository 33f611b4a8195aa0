"""Sparing the test suite a second run on a workspace that it has judged already."""

import hashlib
import os
from collections.abc import Sequence

from anyio import to_thread

from gungnir_loop.checks import Status
from gungnir_loop.contract.model import TESTS
from gungnir_loop.results import Verdict
from gungnir_loop.workspace.scanning import Workspace, WorkspaceTooLarge

_MOST_IGNORED_FILES = 200_000
_WITHOUT_EFFECT = {".git", "__pycache__", ".pytest_cache"}


class JudgedSuites:
    """Other checks always run again: they may look at a server, or at the time."""

    def __init__(self) -> None:
        self._verdicts: list[Verdict] = []
        self._seen: tuple[str, str] | None = None

    async def remember(
        self, workspace: Workspace, state: str | None, verdicts: Sequence[Verdict]
    ) -> None:
        """`state` is the one that the verdicts are of."""
        self._verdicts = [
            verdict
            for verdict in verdicts
            if verdict.kind == TESTS and verdict.status is not Status.INCONCLUSIVE
        ]
        seen = await _fingerprint(workspace) if self._verdicts else None
        self._seen = seen if seen and seen[0] == state else None

    async def still_valid(self, workspace: Workspace) -> Sequence[Verdict]:
        unchanged = self._seen is not None and self._seen == await _fingerprint(workspace)
        return self._verdicts if unchanged else ()


async def _fingerprint(workspace: Workspace) -> tuple[str, str] | None:
    try:
        return await to_thread.run_sync(_with_ignored_files, workspace, abandon_on_cancel=True)
    except (WorkspaceTooLarge, OSError):
        return None


def _with_ignored_files(workspace: Workspace) -> tuple[str, str] | None:
    """They count too, since installing a missing package mends a suite."""
    tree = workspace.tree()
    stamps = []
    for folder, folders, files in os.walk(workspace.root):
        folders[:] = set(folders) - _WITHOUT_EFFECT
        prefix = f"{folder}/"[len(str(workspace.root)) + 1 :]
        links = [name for name in folders if os.path.islink(f"{folder}/{name}")]  # noqa: PTH114
        for name in {*files, *links} - tree.files_in(prefix).keys():
            stat = os.lstat(f"{folder}/{name}")
            stamps.append((prefix + name, stat.st_size, stat.st_ctime_ns))
        if len(stamps) > _MOST_IGNORED_FILES:
            return None
    return tree.digest, hashlib.sha256(ascii(sorted(stamps)).encode()).hexdigest()
