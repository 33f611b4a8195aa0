"""`gungnir plan`."""

import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import attrs
import click
from click.decorators import FC

from gungnir_loop.cli import changes as changes_view
from gungnir_loop.cli.contract_options import (
    GRANTS,
    IN_PLACE_HELP,
    JudgingCommand,
    grant_options,
    no_sandbox_option,
)
from gungnir_loop.cli.model_options import FILE, SESSIONS, model_options, session_options
from gungnir_loop.cli.plan_view import show, show_stage_progress
from gungnir_loop.cli.progress import coloured, say, stop_timer
from gungnir_loop.cli.signals import cancelling_on_signals
from gungnir_loop.cli.undo import carry_out
from gungnir_loop.commands.accept import require_person
from gungnir_loop.commands.run.connection import ModelOptions
from gungnir_loop.commands.run.user_config import UserConfig
from gungnir_loop.contract.model import Contract, Grants
from gungnir_loop.contract.options import ContractOptions
from gungnir_loop.errors import GungnirError, UsageError
from gungnir_loop.home import default_home
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.plans import decisions, load
from gungnir_loop.plans.model.folder import PLAN_FILE, Folder
from gungnir_loop.plans.model.plan_file import parse_plan, read_text
from gungnir_loop.plans.model.template import TEMPLATE
from gungnir_loop.plans.open_plan import OpenPlan, check_kinds, open_plan
from gungnir_loop.plans.overview import Overview, read_overview
from gungnir_loop.plans.runner import PlanRun, config_for_plan, run_try
from gungnir_loop.plans.spans import span_since, summary
from gungnir_loop.plans.state.next_step import next_step
from gungnir_loop.plans.state.plan_state import Deviation, GateResult, Review
from gungnir_loop.results import EXIT_CODES, Outcome, StopCondition
from gungnir_loop.sandbox.environment import with_sandbox_mode
from gungnir_loop.stored import to_stored
from gungnir_loop.text import counted, printable

_COUNT = click.IntRange(min=0)
_plan_id = click.argument(
    "folder", metavar="ID", callback=lambda _, __, name: Folder(Path.cwd().resolve(), name)
)
_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
_in_place = click.option("--in-place", is_flag=True, help=IN_PLACE_HELP)


def _refused_option(flag: str) -> Callable[[FC], FC]:
    """Return a hidden option that refuses this flag.

    A `tests` check advises it, but in a plan it would change the terms with no review.
    """

    def refuse(_: click.Context, option: click.Parameter, patterns: Sequence[str]) -> None:
        if patterns:
            line = f"{option.name} = {json.dumps(patterns, ensure_ascii=False)}"
            raise UsageError(
                f"a plan takes no {flag}; add {line} to that check in {PLAN_FILE}, and if the "
                "plan has begun, accept the edit with gungnir plan review --cause"
            )

    return click.option(flag, multiple=True, hidden=True, expose_value=False, callback=refuse)


@click.group()
def plan() -> None:
    """Staged long tasks, in docs/changes/ID/plan.toml."""


@plan.command()
@_plan_id
def propose(folder: Folder) -> None:
    """Write a commented template."""
    path = folder.prefix + PLAN_FILE
    with Ledger(default_home()) as ledger:
        earlier = load(ledger, folder.workspace, folder.plan_id)
    if PLAN_FILE in folder.names():
        raise UsageError(f"{path} exists already; edit it, or choose another id")
    if earlier is not None and (earlier.tries or earlier.archived):
        raise UsageError(f"a plan {folder.plan_id} has run here before; choose another id")
    folder.write(PLAN_FILE, TEMPLATE.format(id=folder.plan_id).encode())
    click.echo(f"Wrote {path}. Fill it in, then: gungnir plan check {folder.plan_id}")


@plan.command()
@_plan_id
def check(folder: Folder) -> None:
    """List all the faults of the plan, and exit 2 if it has any. Runs nothing."""
    stages = parse_plan(read_text(folder), folder, check_kinds(os.environ)).stages
    click.echo(f"The plan is sound: {counted(len(stages), 'stage')}.")
    width = max(len(stage.id) for stage in stages)
    for stage in stages:
        facts = [stage.kind, counted(len(stage.contract.checks), "check"), stage.exit_gate]
        facts += [f"after {' and '.join(stage.needs)}"] if stage.needs else []
        granted = zip(("may write", "may read", "gets"), stage.contract.grants, strict=True)
        outside = "".join(f"; {verb} {', '.join(what)}" for verb, what in granted if what)
        line = f"  {stage.id:<{width}}  {', '.join(facts)}; {stage.permission}{outside}"
        click.echo(printable(line))


@plan.command(cls=JudgingCommand, groups={"Options": ()})
@_plan_id
@click.option(
    "--attempts",
    metavar="N",
    type=click.IntRange(min=1),
    help="Fresh starts within each try of a stage (1).",
)
@session_options
@grant_options
@_in_place
@no_sandbox_option
@click.option("--junit", type=FILE, help="Write the checks and the outcome as JUnit XML.")
@_refused_option("--may-fail")
@_refused_option("--may-change")
@model_options
def run(
    folder: Folder,
    attempts: int | None,
    in_place: bool,
    junit: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Take each ready stage in a fresh session. After a kill, run it again.

    Exits 0 (proven), 1 (error), 2 (bad usage), 3 (it waits for you), 129, 130 or 143 (cancelled).
    """
    grants = _take_grants(options)
    from gungnir_loop.report.junit import begin_junit, finish_junit  # This is slow to import.

    if junit is not None:
        begin_junit(junit)
    sessions = Contract(**{key: options.pop(key) for key in SESSIONS})
    env = with_sandbox_mode(os.environ, options.pop("no_sandbox"))
    models = ModelOptions(**options)
    config = UserConfig.load(env).for_options(models)
    with _open(folder) as opened:
        if models.model is None:
            config = config_for_plan(config, opened.state.options)
        if sessions.examiner == "":
            config = attrs.evolve(config, examiner=None)
        plan_run = PlanRun(
            opened=opened,
            connection=attrs.evolve(config, then=()).fill_models(models).connect(env),
            config=config,
            listener=show_stage_progress,
            attempts=attempts,
            sessions=sessions,
            grants=grants,
            in_place=in_place,
            own_files=[junit] if junit else [],
            run_task=click.get_current_context().obj or run_try,  # A caller may bring its own.
        )
        with _cancellable(plan_run) as signals:
            try:
                plan_run.run()
            except GungnirError:
                if opened.state.tries and (changed := summary(opened.state, opened.home)):
                    say(changed.text)
                raise
        changed = summary(opened.state, opened.home)
    overview = Overview(opened.state, next_step(opened.state))
    result = overview.to_result()
    exit_code = result.exit_code
    if signals and result.outcome is not Outcome.PROVEN:
        result = attrs.evolve(result, outcome=Outcome.CANCELLED, stop_condition=StopCondition.ABORT)
        exit_code = 128 + signals[0]
    if junit is not None:
        finish_junit(junit, result)
    ending = {"outcome": result.outcome, "stop_condition": result.stop_condition}
    files = changed.to_json() if changed else None
    show(overview, as_json, changed, **ending, changes=files, warnings=_warnings(plan_run))
    sys.exit(exit_code)


@plan.command()
@_plan_id
@click.option("--stage", metavar="S", help="Only this stage's checks, whether it has run or not.")
@grant_options
@_in_place
@no_sandbox_option
@_json
def verify(folder: Folder, stage: str | None, as_json: bool, **sandbox: Any) -> None:
    """Rerun the checks of the stages that passed, with no model and no host.

    Exits 0 if the final gate passes, or with --stage if that stage's checks do; else 3.
    """
    grants = _take_grants(sandbox)
    with _open(folder) as opened:
        opened.require_begun()
        plan_run = PlanRun(opened=opened, listener=show_stage_progress, grants=grants, **sandbox)
        with _cancellable(plan_run) as signals:
            gate = plan_run.verify(stage)
        opened.write_files()
    if gate is None:
        sys.exit(128 + signals[0] if signals else EXIT_CODES[Outcome.CANCELLED])
    if not as_json:
        for name, result in [*gate.stages.items(), ("the final gate", gate.result)]:
            say(f"{coloured(result, 14)} {name}", err=False)
        if gate.altered is not None:
            say(printable(f"Files that may not change differ: {gate.altered}"), err=False)
        say("", err=False)
    overview = Overview(opened.state, next_step(opened.state))
    show(overview, as_json, gate=to_stored(gate), warnings=_warnings(plan_run))
    passed = (gate.stages[stage] if stage else gate.result) is GateResult.PASS
    sys.exit(EXIT_CODES[Outcome.PROVEN if passed else Outcome.UNPROVEN])


@plan.command()
@_plan_id
@click.option("--result", type=click.Choice(["pass", "fail"]), required=True)
@click.option("--stage", metavar="S", help="The stage reviewed. Without it, the whole plan.")
@click.option("--blockers", metavar="N", type=_COUNT, default=0, help="Blockers found.")
@click.option("--majors", metavar="N", type=_COUNT, default=0, help="Major faults found.")
@click.option("--minors", metavar="N", type=_COUNT, default=0, help="Minor faults found.")
@click.option("--class", "category", metavar="NAME", help="Their class, such as design-change.")
@click.option("--finding", metavar="F", help="With fail, name a finding; with pass, close only it.")
@click.option("--note", metavar="TEXT", default="", help="What was found. The model is told.")
@click.option("--cause", metavar="TEXT", help="Decide on plan.toml or a replan, for this cause.")
@click.option("--impact", metavar="TEXT", default="", help="With --cause: what follows from it.")
@click.option("--decision", metavar="TEXT", default="", help="With --cause: what was decided.")
@click.option(
    "--accept-changes",
    is_flag=True,
    help="With --cause: take protected files, files out of scope and test counts as they are now.",
)
def review(
    folder: Folder,
    result: str,
    cause: str | None,
    impact: str,
    decision: str,
    accept_changes: bool,
    **of_work: Any,
) -> None:
    """Record a person's review of a stage, of the whole work, or (with --cause) of the plan."""
    reviewer, passed = require_person(os.environ), result == "pass"
    if cause is None and (impact or decision or accept_changes):
        raise UsageError("--impact, --decision and --accept-changes need --cause")
    if cause is not None and (not cause.strip() or any(of_work.values())):
        raise UsageError("--cause needs a text, and decides on the plan alone; review work apart")
    if accept_changes and not passed:
        raise UsageError("--accept-changes needs --result pass")
    if any(value == "" for key, value in of_work.items() if key != "note"):
        raise UsageError("--stage, --class and --finding each need a name")
    if of_work["category"]:
        of_work["category"] = "-".join(of_work["category"].lower().replace("_", " ").split())
    with _open(folder) as opened:
        opened.require_begun()
        if cause is None:
            decisions.review_work(opened, Review(passed=passed, reviewer=reviewer, **of_work))
        else:
            said = Deviation(
                accepted=passed, reviewer=reviewer, cause=cause, impact=impact, decision=decision
            )
            if passed:
                decisions.accept_plan(opened, said, accept_changes)
            else:
                decisions.reject_edit(opened, said)
            recorded = opened.state.deviations[-1]
            click.echo(printable(f"Decision: {recorded.decision}. Impact: {recorded.impact}.\n"))
        opened.write_files()
    show(Overview(opened.state, next_step(opened.state)), as_json=False)


@plan.command()
@_plan_id
@_json
def status(folder: Folder, as_json: bool) -> None:
    """Where the plan stands, why it stopped, and the next command."""
    show(read_overview(folder, default_home(), check_kinds(os.environ)), as_json)


@plan.command()
@_plan_id
@click.option("--stage", metavar="S", help="Only from the start of this stage.")
@click.option("--stat", is_flag=True, help="List the files, with their counts of lines.")
def changes(folder: Folder, stage: str | None, stat: bool) -> None:
    """Print what the plan's tries changed, as a patch that `git apply` takes."""
    with Ledger(default_home()) as ledger:
        state = load(ledger, folder.workspace, folder.plan_id)
    if state is None:
        raise UsageError(f"plan {folder.plan_id} has not been run here")
    changes_view.show(span_since(state, stage, default_home()), stat)


@plan.command()
@_plan_id
@click.option("--stage", metavar="S", help="Only back to the start of this stage.")
@click.option("--force", is_flag=True, help="Also replace files that were edited since.")
@click.option("--redo", is_flag=True, help="Take the latest undo back.")
def undo(folder: Folder, stage: str | None, force: bool, redo: bool) -> None:
    """Take the files and the plan back to its start. Those stages are then to be done again.

    If a file was edited since, nothing changes and it exits 3.
    """
    require_person(os.environ)
    if redo and stage:
        raise UsageError("--redo takes the latest undo back whole; leave out --stage")
    with _open(folder) as opened:
        if opened.state.locked is None:
            opened.require_begun()
        carry_out(
            lambda: decisions.redo(opened, force) if redo else decisions.undo(opened, stage, force),
            redo,
            f"gungnir plan undo {folder.plan_id}",
        )
        opened.write_files()
    show(Overview(opened.state, next_step(opened.state)), as_json=False)


@plan.command()
@_plan_id
@click.option("--abandon", is_flag=True, help="Give up a plan that is not proven.")
def archive(folder: Folder, abandon: bool) -> None:
    """Write the retrospective, apply each retention, and remove orphan checkpoints."""
    require_person(os.environ)
    with _open(folder) as opened:
        decisions.archive(opened, abandon)
        opened.write_files()
    click.echo(f"Archived. The retrospective is {folder.prefix}retrospective.md")


def _take_grants(given: dict[str, Any]) -> Grants:
    """Remove the sandbox's grants from `given`, and return them."""
    options = ContractOptions(**{name: given.pop(name) for name in GRANTS})
    return options.to_contract((), Path.cwd()).grants


def _warnings(plan_run: PlanRun) -> list[str]:
    return list(dict.fromkeys(plan_run.warnings))


@contextmanager
def _cancellable(plan_run: PlanRun) -> Iterator[list[int]]:
    try:
        with cancelling_on_signals(plan_run.cancellation.request) as signals:
            yield signals
    finally:
        stop_timer()


def _open(folder: Folder) -> AbstractContextManager[OpenPlan]:
    return open_plan(folder, default_home(), check_kinds(os.environ))
