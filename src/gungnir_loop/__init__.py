"""A Python agent loop for DeepSeek Harness. Lock the goal. Adapt the loop. Prove the hit."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gungnir_loop.commands.apply import apply
    from gungnir_loop.commands.changes import changes
    from gungnir_loop.commands.check import check
    from gungnir_loop.commands.run.api import run
    from gungnir_loop.commands.undo import undo
    from gungnir_loop.commands.unlanded_work import NotLanded
    from gungnir_loop.errors import GungnirError, UsageError
    from gungnir_loop.hookspecs import hookimpl
    from gungnir_loop.plans.accept import accept
    from gungnir_loop.results import Outcome, RunResult, StopCondition
    from gungnir_loop.workspace.snapshots import EditedMeanwhile

__all__ = [
    "EditedMeanwhile",
    "GungnirError",
    "NotLanded",
    "Outcome",
    "RunResult",
    "StopCondition",
    "UsageError",
    "accept",
    "apply",
    "changes",
    "check",
    "hookimpl",
    "run",
    "undo",
]

# Imported on first use, so that the sidecar loads only what a turn needs.
_MODULES = {
    "errors": ("GungnirError", "UsageError"),
    "hookspecs": ("hookimpl",),
    "workspace.snapshots": ("EditedMeanwhile",),
    "plans.accept": ("accept",),
    "commands.apply": ("apply",),
    "commands.unlanded_work": ("NotLanded",),
    "commands.changes": ("changes",),
    "commands.check": ("check",),
    "commands.undo": ("undo",),
    "results": ("Outcome", "RunResult", "StopCondition"),
    "commands.run.api": ("run",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(importlib.import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
