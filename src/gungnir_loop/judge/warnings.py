"""What a user should hear at the lock, because a contract does less than it seems to."""

import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from gungnir_loop.contract.model import Contract
from gungnir_loop.contract.patterns import matcher
from gungnir_loop.judge.lock import Lock
from gungnir_loop.sandbox.environment import is_hidden
from gungnir_loop.sandbox.programs import missing_program
from gungnir_loop.text import in_line, one_line
from gungnir_loop.workspace.scanner import Workspace
from gungnir_loop.workspace.tree import LINK

_NOT_FOR_CHECKS = ("DSH_", "DEEPSEEK_", "GUNGNIR_")


def lock_warnings(contract: Contract, lock: Lock, root: Path) -> Iterator[str]:
    """Yield warnings about gaps in protection, the commands, and where Gungnir is installed."""
    yield from protection_gaps(contract, lock, root)
    yield from command_warnings(contract, root, os.environ)
    if any(Path(ours).resolve().is_relative_to(root) for ours in (sys.prefix, __file__)):
        yield "Gungnir is installed inside this workspace, where the model can rewrite it"


def command_warnings(contract: Contract, root: Path, env: Mapping[str, str]) -> Iterator[str]:
    """Warn of each `run` check whose program is missing.

    That is no error, since the task may be to write that very program.
    """
    for command in (check.settings["run"] for check in contract.checks if check.kind == "run"):
        if missing := missing_program(command, root, env):
            yield f"the check `{one_line(command, 80)}` cannot run yet: {one_line(missing, 200)}"


def is_withheld_from_checks(variable: str) -> bool:
    return is_hidden(variable) and not variable.startswith(_NOT_FOR_CHECKS)


def protection_gaps(contract: Contract, lock: Lock, root: Path) -> Iterator[str]:
    """Yield warnings about what `protect` seems to cover and does not."""
    folders = Workspace(root, lock.ignore_rules).list_folders() if contract.protect else []
    for pattern in contract.protect:
        paths = (folder.prefix + name for folder in folders for name in folder.names)
        if not pattern.startswith("!") and not any(map(matcher([pattern]), paths)):
            yield (
                f"protect {pattern!r} matches no file that counts. It forbids new files, "
                "but ignored ones are never protected"
            )
    for path in filter(matcher(contract.protect), lock.files):
        if lock.files[path].startswith(LINK) and (root / path).is_dir():
            yield (
                f"{in_line(path)} is a link to a folder, whose files are protected only by their "
                "own paths"
            )
