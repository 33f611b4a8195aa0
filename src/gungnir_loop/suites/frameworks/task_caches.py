"""Turborepo and Nx, whose stored results must not stand in for a run."""

import json

from gungnir_loop.runners import SuiteSetup
from gungnir_loop.suites.frameworks.shared.hook_files import copy_hooks

# A daemon would outlive the run, and remember other files than this run's.
_VARIABLES = {
    "NX_SKIP_NX_CACHE": "true",
    "NX_SKIP_REMOTE_CACHE": "true",
    "NX_DAEMON": "false",
    "TURBO_DAEMON": "false",
}


def against_task_caches(setup: SuiteSetup) -> None:
    """Call it after the runners have attached, if any do: theirs load Turborepo's hook too."""
    for variable, value in _VARIABLES.items():
        setup.export(variable, value)
    if copy_hooks("node", setup):
        hook = json.dumps(str(setup.folder / "node" / "turbo.cjs"), ensure_ascii=False)
        setup.prepend("NODE_OPTIONS", f"--require {hook}")
