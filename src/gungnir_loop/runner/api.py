"""`gungnir_loop.run`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from gungnir_loop.errors import UsageError
from gungnir_loop.home import default_home
from gungnir_loop.plugins import Plugins
from gungnir_loop.results import RunResult
from gungnir_loop.runner.arguments import given_by_arguments
from gungnir_loop.runner.connection import Connection
from gungnir_loop.runner.host_run import HostRun, Listener

StrPath: TypeAlias = str | os.PathLike[str]
_CARRY_ON = "Carry on with the task."


def run(
    task: str | None = None,
    *,
    checks: Sequence[str] = (),
    protect: Sequence[str] = (),
    contract: StrPath | None = None,
    max_steps: int | None = None,
    max_tokens: int | None = None,
    max_time: str | None = None,
    resume: str | None = None,
    model: str | None = None,
    base_url: str | None = None,
    patches: Sequence[StrPath] = (),
    cwd: StrPath | None = None,
    env: Mapping[str, str] | None = None,
    on_event: Listener | None = None,
) -> RunResult:
    """Run one task to its true end, as `gungnir run` does.

    `cwd` is the workspace, and `env` replaces the environment. Bad input raises `UsageError`; any
    other ending is in the result. On `KeyboardInterrupt` the host closes its log and leaves first.
    """
    for name, given in (("checks", checks), ("protect", protect), ("patches", patches)):
        if isinstance(given, str) or not isinstance(given, Iterable):
            example = "" if given is None else repr(given)
            raise UsageError(f"{name} takes a list; write {name}=[{example}]")
    if not isinstance(contract, str | os.PathLike | None):
        raise UsageError("contract takes the path of a contract file")
    connection = Connection(
        model=model,
        base_url=base_url,
        patches=tuple(map(Path, patches)),
        env=dict(os.environ if env is None else env),
    )
    limits = {"steps": max_steps, "tokens": max_tokens, "time": max_time}
    attempt = prepare(task, checks, protect, contract, limits, resume, connection, Path(cwd or "."))
    attempt.listener = on_event or attempt.listener
    return attempt.run()


def prepare(
    task: str | None,
    checks: Sequence[str],
    protect: Sequence[str],
    contract: StrPath | None,
    limits: Mapping[str, Any],
    resume: str | None,
    connection: Connection,
    workspace: Path,
) -> HostRun:
    env = connection.env
    if not workspace.is_dir():
        raise UsageError(f"the workspace {workspace} is no folder")
    file = contract or env.get("GUNGNIR_CONTRACT")
    order = given_by_arguments(Plugins(env), Path(file) if file else None, checks, protect, limits)
    goal = order.contract.goal if order else None
    return HostRun(
        task=task or (_CARRY_ON if resume else goal or ""),
        order=order,
        workspace=workspace.resolve(),
        home=default_home(env),
        connection=connection,
        session=resume,
    )
