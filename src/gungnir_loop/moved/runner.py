"""What `runner` offered in the first release, with that release's arguments."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gungnir_loop.gate.contract.options import ContractOptions, StrPath
from gungnir_loop.moved.keywords import with_former_names
from gungnir_loop.plugins import Plugins
from gungnir_loop.prove.given_contract import GivenContract
from gungnir_loop.runner.api import task_run_for
from gungnir_loop.runner.arguments import given_by_options
from gungnir_loop.runner.connection import Connection
from gungnir_loop.runner.task_run import TaskRun

Attempt = with_former_names(TaskRun, {"order": "given"})


def prepare(
    task: str | None,
    checks: Sequence[str],
    protect: Sequence[str],
    contract: StrPath | None,
    limits: Mapping[str, Any],
    resume: str | None,
    connection: Connection,
    workspace: Path,
) -> TaskRun:
    options = ContractOptions(contract=contract, checks=checks, protect=protect, limits=limits)
    return task_run_for(task, options, resume, connection, workspace)


def make_order(
    plugins: Plugins,
    file: Path | None,
    checks: Sequence[str],
    protect: Sequence[str],
    limits: Mapping[str, Any],
) -> GivenContract | None:
    options = ContractOptions(contract=file, checks=checks, protect=protect, limits=limits)
    return given_by_options(plugins, options, Path())
