"""Taking a plan's stages through fresh host sessions, and its checks through the local judge."""

import contextlib
import itertools
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from gungnir_loop.commands.cancellation import Cancellation
from gungnir_loop.commands.local_judge import local_judge
from gungnir_loop.commands.run.connection import Connection, ModelOptions
from gungnir_loop.commands.run.host_launch import Listener
from gungnir_loop.commands.run.request import RunRequest
from gungnir_loop.commands.run.task_run import run_task
from gungnir_loop.commands.run.user_config import UserConfig
from gungnir_loop.contract.file import with_distinct_names
from gungnir_loop.contract.model import NO_GRANTS, TESTS, Check, Contract, Grants
from gungnir_loop.errors import UsageError
from gungnir_loop.judge.claim import judge_claim
from gungnir_loop.judge.lock import Lock, require_usable_workspace
from gungnir_loop.judge.session import JudgeSession
from gungnir_loop.place import Place
from gungnir_loop.plans.model import ignored_files
from gungnir_loop.plans.model.plan import Stage, check_key
from gungnir_loop.plans.model.plan_file import parse_plan, read_text
from gungnir_loop.plans.open_plan import OpenPlan
from gungnir_loop.plans.pages import documents
from gungnir_loop.plans.state import baselines, events, final_gate, rules, sessions, suites
from gungnir_loop.plans.state.plan_state import TryResult, Verification
from gungnir_loop.results import Outcome, RunResult, StopCondition, Verdict
from gungnir_loop.supervisor.given_contract import GivenContract
from gungnir_loop.text import counted, one_line
from gungnir_loop.workspace.views.interface import Scene
from gungnir_loop.workspace.views.retention import find_inheritance
from gungnir_loop.workspace.views.work import WorkView


def config_for_plan(config: UserConfig, earlier: Sequence[str]) -> UserConfig:
    """Leave out the user's usual models if the plan last ran with other ones."""
    last = _model_in(earlier)
    if last.model is None or (last.model, last.base_url) == (config.model, config.base_url):
        return config
    return config.without_models()


def _model_in(options: Sequence[str]) -> ModelOptions:
    """Read the model and its server from the options that a plan has recorded."""
    values = dict(itertools.pairwise(options))
    return ModelOptions(model=values.get("--model"), base_url=values.get("--base-url"))


def run_try(request: RunRequest) -> RunResult:
    """Do one try as an ordinary run."""
    return run_task(request).result


@attrs.define(kw_only=True)
class PlanRun:
    """One `plan run` or `plan verify` command. Each try of a stage is a run."""

    opened: OpenPlan
    connection: Connection = attrs.field(factory=Connection)
    config: UserConfig = attrs.field(factory=UserConfig)
    """It gives each try the later models, the examiner and the budgets that it lacks."""
    listener: Listener = lambda _: None
    """It hears each session and each round of checks, and a `stage` event before it."""
    grants: Grants = NO_GRANTS
    """What is opened to commands, beside the plan's own grants."""
    in_place: bool = False
    attempts: int | None = None
    """The attempts of each try, in the place of its stage's limit."""
    sessions: Contract = attrs.field(factory=Contract)
    """Its examiner, and its way of making attempts, take the place of each stage's."""
    no_sandbox: bool = False
    own_files: Sequence[Path] = ()
    """The files that this command writes, beside its standard output and error."""
    run_task: Callable[[RunRequest], RunResult] = run_try
    """It does the work of one try."""
    warnings: list[str] = attrs.field(factory=list, init=False)
    """The warnings of this command's tries and checks, which may repeat."""
    cancellation: Cancellation = attrs.field(factory=Cancellation)
    _logs: set[str] = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        # Find the logs before a model works, which could move one onto a forbidden path.
        self._logs = ignored_files.find_logs(self.opened.folder.workspace, self.own_files)

    def run(self) -> None:
        """Work through the stages until the plan is proven or needs a person."""
        opened = self.opened
        if not opened.state.tries and not opened.state.archived:
            self._lock_plan()
        opened.require_begun()
        has_worked = False
        while not self.cancellation.is_requested and rules.replan_reason(opened.state) is None:
            stage = rules.next_stage(opened.state)
            if stage and opened.state.progress[stage.id].broken and has_worked:
                has_worked = False
                self.verify()  # The work of another stage may have mended this one too.
                continue
            if stage is None and opened.state.final_gate_applies and not opened.state.proven:
                self.verify()
            if (
                stage is None
                or rules.spent_limit(opened.state, stage)
                or not self._run_stage_once(stage)
            ):
                break
            has_worked = True
        opened.write_files()

    def verify(self, stage_id: str | None = None) -> Verification | None:
        """Rerun one stage's checks, or those of all that passed.

        Return None if it was cancelled.
        """
        opened, state = self.opened, self.opened.state
        if stage_id is not None and stage_id not in state.progress:
            raise UsageError(f"there is no stage {stage_id!r}; use {', '.join(state.progress)}")
        if not self._take_baselines(suites.unmeasured(state), state.options):
            return None
        state = opened.state
        stages = final_gate.stages_to_check(state, stage_id)
        found = self._run_checks(stages)
        if found is None:
            return None
        gate, verdicts = final_gate.judge(state, stages, found, whole=stage_id is None)
        opened.record(events.Verified(gate=gate, verdicts=verdicts))
        opened.note_edit(during=stages[-1].id if stages else None)  # Checks run a model's code.
        return gate

    def _run_checks(self, stages: Sequence[Stage]) -> Sequence[Verdict] | None:
        """Run the checks of these stages with no model. Return None if it was cancelled."""
        opened, state = self.opened, self.opened.state
        contract = final_gate.contract(state, stages)
        if not contract.verdict_names:
            return ()
        subject = ", ".join(stage.id for stage in stages) or "the protected paths"
        self.listener({"type": "stage", "text": f"checks of {subject}"})
        outputs: Sequence[str] = ()
        if alone := final_gate.unfinished(state, stages):
            lock, ignores, _ = opened.locks(self._logs).for_try(alone, since_plan_lock=True)
            contract = attrs.evolve(contract, scope_ignores=ignores)
            outputs = sessions.check_outputs(opened.ledger, state.sessions(alone.id))
        else:
            lock = opened.locks(self._logs).for_checks(contract)
        # A later try is told of these verdicts, whichever stage hides files from it.
        hides = any(each.contract.hide for each in state.plan.stages)
        with self._local_judge(contract, lock, outputs) as judge:
            judgement = self.cancellation.wait_for(lambda: judge_claim(judge, hide_evidence=hides))
        for verdict in judgement.verdicts if judgement else ():
            self.listener({"type": "verdict", **verdict.to_json()})
            self.warnings += verdict.warnings
        return judgement.verdicts if judgement else None

    def _lock_plan(self) -> None:
        """Put `plan.toml` in force as it stands.

        Until a model has worked on it, the file is the user's alone and needs no review.
        """
        opened, folder = self.opened, self.opened.folder
        text = read_text(folder)
        plan = parse_plan(text, folder, opened.kinds)
        require_usable_workspace(folder.workspace, opened.home)
        opened.record(
            events.Locked(
                id=folder.plan_id,
                workspace=str(folder.workspace),
                plan=plan,
                text=text,
                protected=opened.locks().for_plan(plan, afresh=True),
            )
        )

    def _take_baselines(self, wanted: Sequence[Check], options: tuple[str, ...]) -> bool:
        """Take the baselines that no try will take, and return whether that worked."""
        opened, state = self.opened, self.opened.state
        checks = with_distinct_names([*{check_key(check): check for check in wanted}.values()])
        if not checks:
            return True
        self.listener({"type": "stage", "text": f"baselines of {counted(len(checks), 'check')}"})
        # Before any try these are the last stage's, which must not be blamed for what they leave.
        last = Contract() if state.tries else state.plan.stages[-1].contract
        contract = Contract(checks=checks, protect=last.protect, scope=last.scope).with_grants(
            *(each.contract.grants for each in state.plan.stages)
        )
        warnings: list[str] = []
        with self._local_judge(contract, opened.locks(self._logs).for_baselines(contract)) as judge:
            judge = attrs.evolve(judge, on_measured=lambda each: warnings.extend(each.warnings))
            measured = self.cancellation.wait_for(judge.with_baselines)
        taken: Sequence[Check] = ()
        trouble = None
        if measured is not None:
            judge = measured
            self.warnings += warnings
            for text in warnings:
                self.listener({"type": "warning", "text": text})
            if written := one_line(", ".join(sorted(judge.outputs)), 300):
                trouble = (
                    f"the plan's checks write where they may not; list in .gitignore: {written}"
                )
            else:
                taken = judge.contract.checks
        opened.record(
            events.Measured(
                baselines=baselines.from_checks(taken),
                suites=suites.measured(taken, judge.lock.snapshot),
                options=options,
                trouble=trouble,
            )
        )
        return measured is not None and trouble is None

    def _require_a_chosen_provider(self) -> None:
        """Raise `UsageError` if the plan would move to DeepSeek unasked.

        A stage is told the goal and earlier answers, which may have been kept local so far.
        """
        earlier, connection = self.opened.state.options, self.connection
        is_chosen = not connection.is_deepseek or connection.names_a_deepseek_model
        was_elsewhere = not _model_in(earlier).is_deepseek
        has_new_patch = any(str(patch) not in earlier for patch in connection.patches)
        if was_elsewhere and not is_chosen and not has_new_patch:
            raise UsageError(
                f"this plan last ran with {shlex.join(earlier)}. Give that again; or, to move it "
                "to DeepSeek, name one of its models with --model"
            )

    def _run_stage_once(self, stage: Stage) -> bool:
        """Run one try of this stage, and return whether another may follow unasked."""
        self._require_a_chosen_provider()
        opened, state = self.opened, self.opened.state
        wanted = baselines.unmeasured(state, stage, opened.kinds) + suites.unmeasured(state)
        if not self._take_baselines(wanted, self._options_to_record()):
            return False
        state = opened.state
        lock, ignores, changed = opened.locks(self._logs).for_try(stage)
        opened.record(
            events.TryBegun(stage=stage.id, locks=changed, options=self._options_to_record())
        )
        opened.write_files()
        holding, limits = state.contract_of(stage), rules.limits_left(state, stage)
        contract = attrs.evolve(
            holding,
            checks=tuple(baselines.with_baseline(state, stage, check) for check in holding.checks),
            scope_ignores=ignores,
            limits=attrs.evolve(limits, attempts=self.attempts or limits.attempts),
            in_place=self._is_in_place,
        ).with_grants(holding.grants, self.grants)
        contract = contract.with_sessions(stage.contract).with_sessions(self.sessions)
        if all(check.kind != TESTS for check in contract.checks):  # A survey has no tests.
            contract = attrs.evolve(contract, examiner=None)
        # A plan does not tell a limit that it states from a default, except where there is none.
        stated = {k: v for k, v in attrs.asdict(contract.limits).items() if v is not None}
        if self.attempts is None and limits.attempts == 1:
            del stated["attempts"]
        config = self.config.for_contract(contract, stated)
        contract = config.fill_contract(contract)
        connection = attrs.evolve(self.connection, then=self.connection.then or config.then)

        def listen(event: Mapping[str, Any]) -> None:
            if event["type"] == "session" and opened.state.tries[-1].session is None:
                opened.record(events.TrySession(session=event["sessionId"]))
            self.listener(event)

        number = opened.state.tries[-1].number
        self.listener({"type": "stage", "text": f"{stage.id} ({stage.kind}), try {number}"})
        outputs = sessions.check_outputs(opened.ledger, state.sessions(stage.id))
        given = GivenContract(
            contract=contract, lock=lock, outputs=outputs, task=sessions.task_label(opened.state)
        )
        task = documents.resume_prompt(opened.state)
        try:
            reported = self._run_session(task, given, connection, listen)
        except UsageError as error:  # For example, a check cannot run.
            opened.close_try(
                RunResult(
                    outcome=Outcome.ERROR, stop_condition=StopCondition.BLOCKED, reason=str(error)
                )
            )
            opened.write_files()
            raise
        self.warnings += reported.warnings
        if reported.outcome is Outcome.CANCELLED and contract.is_parallel:
            opened.land_killed_try()
        opened.close_try(reported)
        had_session = len(opened.state.tries) > len(state.tries)
        return had_session and opened.state.tries[-1].result in (TryResult.PASSED, TryResult.FAILED)

    def _run_session(
        self, task: str, given: GivenContract, connection: Connection, listener: Listener
    ) -> RunResult:
        """Run the latest try's task in a host that holds the plan's host mutex."""
        request = RunRequest(
            task=task,
            given=given,
            workspace=self.opened.folder.workspace,
            home=self.opened.home,
            connection=connection,
            listener=listener,
            cancellation=self.cancellation,
            holds=(self.opened.host_mutex,),
            predecessors=self.opened.predecessors(self.opened.state.tries[-1].stage),
        )
        return self.run_task(request)

    @contextlib.contextmanager
    def _local_judge(
        self, contract: Contract, lock: Lock, outputs: Sequence[str] = ()
    ) -> Iterator[JudgeSession]:
        """Yield a session that judges this contract against the lock, with no host."""
        with self._place_with_packages(lock) as place:
            yield local_judge(
                attrs.evolve(contract.with_grants(self.grants), in_place=self._is_in_place),
                lock,
                place,
                self.opened.kinds,
                no_sandbox=self.no_sandbox,
                outputs=outputs,
                listener=self.listener,
            )

    @contextlib.contextmanager
    def _place_with_packages(self, lock: Lock) -> Iterator[Place]:
        """Yield the workspace, or a copy of it while it lacks packages that a stage installed."""
        root, home, env = self.opened.folder.workspace, self.opened.home, self.connection.env
        packages = None if self._is_in_place else find_inheritance(root, home)
        if packages is None or lock.snapshot is None:
            yield Place(root, home, env)
            return
        view = WorkView.new(root, home, as_copy=True)
        try:
            with view.held():
                view.fill(Scene(lock.snapshot, taken_ns=0), lock.ignore_rules)
                packages.copy_into(view)
                yield Place(view.path, home, view.variables(env))
        finally:
            view.discard()

    @property
    def _is_in_place(self) -> bool:
        """Tell whether work and checks happen in the user's own folder.

        The stages' checks run together in the final gate, so one stage's need is the plan's.
        """
        stages = self.opened.state.plan.stages
        return self.in_place or any(stage.contract.in_place for stage in stages)

    def _options_to_record(self) -> tuple[str, ...]:
        """Return the options that a later command needs in order to go on in the same way."""
        connection = self.connection
        given = [("--model", connection.model), ("--base-url", connection.base_url)]
        given += [("--then", model) for model in connection.then]
        given += [("--attempts", str(self.attempts or ""))]
        given += [("--examiner", self.sessions.examiner)]
        given += [("--best-of", str(self.sessions.best_of or ""))]
        given += [("--patch", str(patch)) for patch in connection.patches]
        given += [(f"--{key}", each) for key, own in self.grants._asdict().items() for each in own]
        words = [word for option, value in given if value for word in (option, value)]
        if self.sessions.parallel:
            words.append("--parallel")
        words += connection.size_and_price_options
        if self.in_place:
            words.append("--in-place")
        return tuple(words)
