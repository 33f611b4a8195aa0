"""Taking a plan's stages, and its checks, through fresh host sessions."""

import shlex
from collections.abc import Mapping
from typing import Any

import attrs

from gungnir_loop.errors import GungnirError, UsageError
from gungnir_loop.gate.contract.file import with_distinct_names
from gungnir_loop.gate.contract.model import Contract
from gungnir_loop.gate.lock import require_fit
from gungnir_loop.ledger.run_state import run_stream
from gungnir_loop.plans import locks
from gungnir_loop.plans.model import ignoring
from gungnir_loop.plans.model.plan import Stage
from gungnir_loop.plans.model.plan_file import parse_plan, read_text
from gungnir_loop.plans.open_plan import OpenPlan
from gungnir_loop.plans.pages import documents
from gungnir_loop.plans.state import final_gate, measures, rules, sessions
from gungnir_loop.plans.state.fold import PlanEvent
from gungnir_loop.plans.state.plan_state import TryResult, Verification
from gungnir_loop.prove.given_contract import GivenContract
from gungnir_loop.results import Outcome, RunResult
from gungnir_loop.runner.connection import Connection
from gungnir_loop.runner.host_run import Listener
from gungnir_loop.runner.task_run import TaskRun
from gungnir_loop.stored import to_stored
from gungnir_loop.text import counted, one_line


@attrs.define(kw_only=True)
class Runner:
    opened: OpenPlan
    connection: Connection = attrs.field(factory=Connection)
    listener: Listener = lambda _: None
    """Hears each session, and a `stage` event before it."""
    cancelled: bool = attrs.field(default=False, init=False)
    _attempt: TaskRun | None = attrs.field(default=None, init=False)
    _logs: set[str] = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        # Before any model works: it could move the log onto a path that it may not change.
        self._logs = ignoring.logs(self.opened.folder.workspace)

    def cancel(self) -> None:
        """Safe in a signal handler."""
        self.cancelled = True
        if self._attempt is not None:
            self._attempt.cancel()

    def run(self) -> None:
        """Until the plan is proven or needs a person."""
        opened = self.opened
        if not opened.state.tries and not opened.state.archived:
            self._lock()
        opened.require_begun()
        while not self.cancelled and rules.replan_reason(opened.state) is None:
            stage = rules.next_stage(opened.state)
            if stage is None and opened.state.final_gate_applies and not opened.state.proven:
                self.verify()
            if stage is None or rules.spent_limit(opened.state, stage) or not self._try(stage):
                break
        opened.write_files()

    def verify(self, stage_id: str | None = None) -> Verification | None:
        """Rerun one stage's checks, or those of all that passed. None if it was cancelled."""
        opened, state = self.opened, self.opened.state
        if stage_id is not None and stage_id not in state.progress:
            raise UsageError(f"there is no stage {stage_id!r}; use {', '.join(state.progress)}")
        stages = final_gate.stages_to_check(state, stage_id)
        result = None
        contract = final_gate.contract(state, stages)
        if contract.verdict_names:
            subject = ", ".join(stage.id for stage in stages) or "the protected paths"
            self.listener({"type": "stage", "text": f"checks of {subject}"})
            seal = locks.for_checks(state, contract, opened.folder, self._logs)
            order = GivenContract(contract=contract, lock=seal, verify_only=True)
            result = self._session(f"plan {state.id}, verify", order, self.listener)
            if result.outcome is Outcome.CANCELLED:
                return None
            if result.outcome is Outcome.ERROR:
                raise GungnirError(f"the checks could not be run: {result.reason}")
        gate, verdicts = final_gate.judge(state, stages, result, whole=stage_id is None)
        evidence = {name: to_stored(own) for name, own in verdicts.items()}
        opened.record(PlanEvent.VERIFIED, gate=attrs.asdict(gate), verdicts=evidence)
        opened.note_edit(during=stages[-1].id if stages else None)  # checks run a model's code
        return gate

    def _lock(self) -> None:
        """Until a model has worked on it, the file is the user's alone and needs no review."""
        opened, folder = self.opened, self.opened.folder
        text = read_text(folder)
        plan = parse_plan(text, folder, opened.kinds)
        require_fit(folder.workspace, opened.home)
        opened.record(
            PlanEvent.LOCKED,
            id=folder.plan_id,
            workspace=str(folder.workspace),
            plan=plan.to_json(),
            text=text,
            protected=attrs.asdict(locks.for_plan(None, plan, folder)),
        )

    def _measure(self, stage: Stage) -> bool:
        """Take the baselines that must be older than this stage's work. False if that failed."""
        opened, state = self.opened, self.opened.state
        checks = with_distinct_names(measures.unmeasured(state, stage, opened.kinds))
        if not checks:
            return True
        self.listener({"type": "stage", "text": f"baselines of {counted(len(checks), 'check')}"})
        # Before any try these are the last stage's, which must not be blamed for what they leave.
        last = Contract() if state.tries else state.plan.stages[-1].contract
        contract = Contract(checks=checks, protect=last.protect, scope=last.scope)
        order = GivenContract(contract=contract, measure_only=True)
        result = self._session(f"plan {state.id}, baselines", order, lambda _: None)
        if result.outcome is Outcome.CANCELLED:
            opened.record(PlanEvent.MEASURED, baselines={}, options=self._options(), trouble=None)
            return False
        taken, trouble = {}, None
        if result.outcome is Outcome.ERROR or result.session is None:
            trouble = f"the baselines could not be taken: {result.reason}"
        elif (run := run_stream(opened.ledger, result.session).state).outputs:
            written = one_line(", ".join(sorted(run.outputs)), 300)
            trouble = f"the plan's checks write where they may not; list in .gitignore: {written}"
        else:
            taken = measures.taken(run.terms.checks)
        opened.record(PlanEvent.MEASURED, baselines=taken, options=self._options(), trouble=trouble)
        return trouble is None

    def _require_a_chosen_provider(self) -> None:
        """A stage is told the goal and earlier answers, which may have been kept local so far."""
        earlier, connection = self.opened.state.options, self.connection
        is_chosen = connection.base_url or connection.names_a_deepseek_model
        has_new_patch = any(str(patch) not in earlier for patch in connection.patches)
        if "--base-url" in earlier and not is_chosen and not has_new_patch:
            raise UsageError(
                f"this plan last ran with {shlex.join(earlier)}. Give that again; or, to move it "
                "to DeepSeek, name one of its models with --model"
            )

    def _try(self, stage: Stage) -> bool:
        """False if no other try is to follow unasked."""
        self._require_a_chosen_provider()
        if not self._measure(stage):
            return False
        opened, state = self.opened, self.opened.state
        seal, scope, changed = locks.before_try(state, stage, opened.folder, self._logs)
        opened.record(PlanEvent.BEGUN, stage=stage.id, seals=changed, options=self._options())
        opened.write_files()
        contract = attrs.evolve(
            stage.contract,
            checks=tuple(measures.with_baseline(state, stage, c) for c in stage.contract.checks),
            scope=scope,
            limits=rules.limits_left(state, stage),
        )

        def listen(event: Mapping[str, Any]) -> None:
            if event["type"] == "session":
                opened.record(PlanEvent.SESSION, session=event["sessionId"])
            self.listener(event)

        number = opened.state.tries[-1].number
        self.listener({"type": "stage", "text": f"{stage.id} ({stage.kind}), try {number}"})
        outputs = sessions.check_outputs(opened.ledger, state.sessions(stage.id))
        order = GivenContract(
            contract=contract, lock=seal, outputs=outputs, task=sessions.label(opened.state)
        )
        opened.close_try(self._session(documents.resume_prompt(opened.state), order, listen))
        had_session = len(opened.state.tries) > len(state.tries)
        return had_session and opened.state.tries[-1].result in (TryResult.PASSED, TryResult.FAILED)

    def _session(self, task: str, order: GivenContract, listener: Listener) -> RunResult:
        self._attempt = TaskRun(
            task=task,
            order=order,
            workspace=self.opened.folder.workspace,
            home=self.opened.home,
            connection=self.connection,
            listener=listener,
            holds=(self.opened.host_lock,),
        )
        if self.cancelled:
            self._attempt.cancel()
        return self._attempt.run()

    def _options(self) -> list[str]:
        connection = self.connection
        given = [("--model", connection.model), ("--base-url", connection.base_url)]
        given += [("--patch", str(patch)) for patch in connection.patches]
        return [word for option, value in given if value for word in (option, value)]
