"""A Python agent loop for DeepSeek Harness. Lock the goal. Adapt the loop. Prove the hit."""

import importlib
from typing import TYPE_CHECKING, Any

from gungnir_loop.moved import serve_former_paths

if TYPE_CHECKING:
    from gungnir_loop.errors import GungnirError, UsageError
    from gungnir_loop.gate.workspace.snapshots import EditedMeanwhile
    from gungnir_loop.hookspecs import hookimpl
    from gungnir_loop.hostless.changes import changes
    from gungnir_loop.hostless.check import check
    from gungnir_loop.hostless.undo import undo
    from gungnir_loop.results import Outcome, RunResult, StopCondition
    from gungnir_loop.runner.api import run

__all__ = [
    "EditedMeanwhile",
    "GungnirError",
    "Outcome",
    "RunResult",
    "StopCondition",
    "UsageError",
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
    "gate.workspace.snapshots": ("EditedMeanwhile",),
    "hostless.changes": ("changes",),
    "hostless.check": ("check",),
    "hostless.undo": ("undo",),
    "results": ("Outcome", "RunResult", "StopCondition"),
    "runner.api": ("run",),
}

serve_former_paths()

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(importlib.import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
