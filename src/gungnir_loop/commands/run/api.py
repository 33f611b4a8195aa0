"""`gungnir_loop.run`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import attrs

from gungnir_loop.commands.run.arguments import given_by_options
from gungnir_loop.commands.run.connection import Connection
from gungnir_loop.commands.run.host_launch import Listener
from gungnir_loop.commands.run.task_run import TaskRun
from gungnir_loop.contract.options import ContractOptions, StrPath, require_list
from gungnir_loop.errors import UsageError
from gungnir_loop.home import default_home
from gungnir_loop.plugins import Plugins
from gungnir_loop.results import RunResult


def run(
    task: str | None = None,
    *,
    tests: str | Sequence[str] | None = None,
    may_fail: Sequence[str] = (),
    may_change: Sequence[str] = (),
    expect: str | None = None,
    checks: Sequence[str] = (),
    protect: Sequence[str] = (),
    writable: Sequence[StrPath] = (),
    readable: Sequence[StrPath] = (),
    pass_env: Sequence[str] = (),
    hide: Sequence[str] = (),
    branch: str | None = None,
    in_place: bool = False,
    contract: StrPath | None = None,
    no_contract: bool = False,
    max_steps: int | None = None,
    max_tokens: int | None = None,
    max_time: str | None = None,
    max_cost: float | None = None,
    attempts: int | None = None,
    parallel: bool = False,
    best_of: int | None = None,
    examiner: str | None = None,
    resume: str | None = None,
    model: str | None = None,
    then: Sequence[str] = (),
    base_url: str | None = None,
    context: int | None = None,
    max_output: int | None = None,
    price: tuple[float, float] | None = None,
    patches: Sequence[StrPath] = (),
    cwd: StrPath | None = None,
    env: Mapping[str, str] | None = None,
    on_event: Listener | None = None,
) -> RunResult:
    """Run one task to its true end, as `gungnir run` does.

    `cwd` is the workspace, and `env` replaces the environment. Bad input raises `UsageError`; any
    other ending is in the result. On `KeyboardInterrupt` the host closes its log and leaves first.
    """
    require_list("patches", patches)
    require_list("then", then)
    options = ContractOptions(
        contract=contract,
        no_contract=no_contract,
        tests=tests,
        may_fail=may_fail,
        may_change=may_change,
        expect=expect,
        checks=checks,
        protect=protect,
        writable=writable,
        readable=readable,
        pass_env=pass_env,
        hide=hide,
        in_place=in_place,
        examiner=examiner,
        parallel=parallel,
        best_of=best_of,
        limits={
            "steps": max_steps,
            "tokens": max_tokens,
            "time": max_time,
            "cost": max_cost,
            "attempts": attempts,
        },
    )
    connection = Connection(
        model=model,
        then=tuple(then),
        base_url=base_url,
        context=context,
        max_output=max_output,
        price=price,
        patches=tuple(map(Path, patches)),
        env=dict(os.environ if env is None else env),
    )
    task_run = task_run_for(task, options, resume, connection, Path(cwd or "."))
    task_run.listener = on_event or task_run.listener
    task_run.branch = branch
    return task_run.run()


def task_run_for(
    task: str | None,
    options: ContractOptions,
    resume: str | None,
    connection: Connection,
    workspace: Path,
) -> TaskRun:
    env = connection.env
    if not workspace.is_dir():
        raise UsageError(f"the workspace {workspace} is no folder")
    options = attrs.evolve(options, contract=options.file_in(env))
    plugins = Plugins(env, with_driver=False)
    given = given_by_options(plugins, options, workspace.resolve(), is_resumed=resume is not None)
    goal = given.contract.goal if given and not resume else None
    return TaskRun(
        task=task or goal or "",
        given=given,
        workspace=workspace.resolve(),
        home=default_home(env),
        connection=connection,
        session=resume,
    )
