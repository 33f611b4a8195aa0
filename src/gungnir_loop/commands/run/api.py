"""`gungnir_loop.run`."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from gungnir_loop.commands.run.arguments import given_by_options
from gungnir_loop.commands.run.connection import ModelOptions
from gungnir_loop.commands.run.host_launch import Listener
from gungnir_loop.commands.run.remembered_model import RememberedModel, recall, remember
from gungnir_loop.commands.run.request import RunRequest
from gungnir_loop.commands.run.resume import find_run_to_resume
from gungnir_loop.commands.run.task_run import run_task
from gungnir_loop.commands.run.user_config import UserConfig, with_defaults
from gungnir_loop.contract.options import ContractOptions, StrPath, require_list
from gungnir_loop.errors import UsageError
from gungnir_loop.home import default_home
from gungnir_loop.ledger.history import AGENT_PREFIX, read_run, runs_in
from gungnir_loop.ledger.store import Ledger, LedgerError
from gungnir_loop.plugins import Plugins
from gungnir_loop.results import RunResult
from gungnir_loop.sandbox.environment import with_sandbox_mode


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
    no_sandbox: bool = False,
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
    reasoning: str | None = None,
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
    models = ModelOptions(
        model=model,
        then=tuple(then),
        base_url=base_url,
        reasoning=reasoning,
        context=context,
        max_output=max_output,
        price=price,
        patches=tuple(map(Path, patches)),
    )
    env = with_sandbox_mode(os.environ if env is None else env, no_sandbox)
    listener = on_event or (lambda _: None)
    request = prepare_request(task, options, models, resume, Path(cwd or "."), env, listener)
    return run_task(attrs.evolve(request, branch=branch)).result


def prepare_request(
    task: str | None,
    options: ContractOptions,
    models: ModelOptions,
    resume: str | None,
    workspace: Path,
    env: Mapping[str, str],
    listener: Listener,
) -> RunRequest:
    """Prepare a run. What the options leave out comes from the resumed run, or `config.toml`."""
    if not workspace.is_dir():
        raise UsageError(f"the workspace {workspace} is no folder")
    workspace, home = workspace.resolve(), default_home(env)
    config = UserConfig.load(env).for_options(models)
    if options.examiner == "":
        options, config = attrs.evolve(options, examiner=None), attrs.evolve(config, examiner=None)
    options = attrs.evolve(options, contract=options.file_in(env))
    plugins = Plugins(env, with_driver=False)
    given = given_by_options(plugins, options, workspace, is_resumed=resume is not None)
    earlier = RememberedModel()
    if resume is None:
        given, models = with_defaults(config, given, options, models)
    else:
        with Ledger(home, env) as ledger:
            resume = find_run_to_resume(ledger, home, resume)
            earlier = recall(ledger, resume)
        if models.model is None:
            earlier.require_same_addresses(env)
        models = earlier.fill(models, config.base_url)
    connection = models.connect(env)
    choice = earlier.updated(connection, given.contract.examiner if given else None)
    is_remembered = False

    def listen(event: Mapping[str, Any]) -> None:
        nonlocal is_remembered
        if event["type"] == "session" and not is_remembered:
            is_remembered = True
            # The host meets the same trouble with the ledger, and ends the run for it.
            with contextlib.suppress(LedgerError), Ledger(home, env) as ledger:
                remember(ledger, resume or event["sessionId"], choice, workspace)
        listener(event)

    goal = given.contract.goal if given and not resume else None
    return RunRequest(
        task=task or goal or "",
        given=given,
        workspace=workspace,
        home=home,
        connection=connection,
        run=resume,
        listener=listen,
    )


def newest_run(workspace: Path, env: Mapping[str, str]) -> str:
    """Return the id of the run that `--continue` goes on with."""
    with Ledger(default_home(env), env) as ledger:
        for run in runs_in(ledger, workspace):
            state = read_run(ledger, run).state
            if Path(state.workspace) == workspace.resolve() and not run.startswith(AGENT_PREFIX):
                return run
    raise UsageError(f"no run has worked in {workspace.resolve()}, so none can be continued")
