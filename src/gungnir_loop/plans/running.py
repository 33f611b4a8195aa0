"""Taking a plan's stages, and its checks, through fresh host sessions."""

import shlex
from collections.abc import Mapping
from typing import Any

import attrs

from gungnir_loop.errors import GungnirError, UsageError
from gungnir_loop.plans import baselines, documents, final_gate, ignoring, rules, seals, sessions
from gungnir_loop.plans.desk import Desk
from gungnir_loop.plans.fold import On
from gungnir_loop.plans.plan import Stage
from gungnir_loop.plans.plan_file import parse_plan, read_text
from gungnir_loop.plans.state import Gate, TryResult
from gungnir_loop.prove.contract import Contract
from gungnir_loop.prove.contract_file import with_distinct_names
from gungnir_loop.prove.order import Order, take_seal
from gungnir_loop.prove.state import run_stream
from gungnir_loop.results import Outcome, RunResult
from gungnir_loop.runner.attempt import Attempt, Listener
from gungnir_loop.runner.connection import Connection
from gungnir_loop.text import counted, one_line


@attrs.define(kw_only=True)
class Runner:
    desk: Desk
    connection: Connection = attrs.field(factory=Connection)
    listener: Listener = lambda _: None
    """Hears each session, and a `stage` event before it."""
    cancelled: bool = attrs.field(default=False, init=False)
    _attempt: Attempt | None = attrs.field(default=None, init=False)
    _logs: set[str] = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        # Before any model works: it could move the log onto a path that it may not change.
        self._logs = ignoring.logs(self.desk.folder.workspace)

    def cancel(self) -> None:
        """Safe in a signal handler."""
        self.cancelled = True
        if self._attempt is not None:
            self._attempt.cancel()

    def run(self) -> None:
        """Until the plan is proven or needs a person."""
        desk = self.desk
        if not desk.state.tries and not desk.state.archived:
            self._lock()
        desk.require_begun()
        while not self.cancelled and rules.replan_reason(desk.state) is None:
            stage = rules.next_stage(desk.state)
            if stage is None and desk.state.final_gate_applies and not desk.state.proven:
                self.verify()
            if stage is None or rules.spent_limit(desk.state, stage) or not self._try(stage):
                break
        desk.write_files()

    def verify(self, stage_id: str | None = None) -> Gate | None:
        """Rerun one stage's checks, or those of all that passed. None if it was cancelled."""
        desk, state = self.desk, self.desk.state
        if stage_id is not None and stage_id not in state.progress:
            raise UsageError(f"there is no stage {stage_id!r}; use {', '.join(state.progress)}")
        stages = final_gate.stages_to_check(state, stage_id)
        result = None
        contract = final_gate.contract(state, stages)
        if contract.verdict_names:
            subject = ", ".join(stage.id for stage in stages) or "the protected paths"
            self.listener({"type": "stage", "text": f"checks of {subject}"})
            seal = seals.for_checks(state, contract, desk.folder, self._logs)
            order = Order(contract=contract, seal=seal, verify_only=True)
            result = self._session(f"plan {state.id}, verify", order, self.listener)
            if result.outcome is Outcome.CANCELLED:
                return None
            if result.outcome is Outcome.ERROR:
                raise GungnirError(f"the checks could not be run: {result.reason}")
        gate, verdicts = final_gate.judge(state, stages, result, whole=stage_id is None)
        evidence = {name: list(map(attrs.asdict, own)) for name, own in verdicts.items()}
        desk.record(On.VERIFIED, gate=attrs.asdict(gate), verdicts=evidence)
        desk.note_edit(during=stages[-1].id if stages else None)  # checks run a model's code
        return gate

    def _lock(self) -> None:
        """Until a model has worked on it, the file is the user's alone and needs no review."""
        desk, folder = self.desk, self.desk.folder
        text = read_text(folder)
        plan = parse_plan(text, folder, desk.kinds)
        take_seal(Contract(), folder.workspace, desk.home)  # refuses a workspace that is unfit
        desk.record(
            On.LOCKED,
            id=folder.plan_id,
            workspace=str(folder.workspace),
            plan=plan.to_json(),
            text=text,
            protected=attrs.asdict(seals.for_plan(None, plan, folder)),
        )

    def _measure(self, stage: Stage) -> bool:
        """Take the baselines that must be older than this stage's work. False if that failed."""
        desk, state = self.desk, self.desk.state
        checks = with_distinct_names(baselines.unmeasured(state, stage, desk.kinds))
        if not checks:
            return True
        self.listener({"type": "stage", "text": f"baselines of {counted(len(checks), 'check')}"})
        # Before any try these are the last stage's, which must not be blamed for what they leave.
        last = Contract() if state.tries else state.plan.stages[-1].contract
        contract = Contract(checks=checks, protect=last.protect, scope=last.scope)
        order = Order(contract=contract, measure_only=True)
        result = self._session(f"plan {state.id}, baselines", order, lambda _: None)
        if result.outcome is Outcome.CANCELLED:
            desk.record(On.MEASURED, baselines={}, options=self._options(), trouble=None)
            return False
        taken, trouble = {}, None
        if result.outcome is Outcome.ERROR or result.session is None:
            trouble = f"the baselines could not be taken: {result.reason}"
        elif (run := run_stream(desk.ledger, result.session).state).outputs:
            written = one_line(", ".join(sorted(run.outputs)), 300)
            trouble = f"the plan's checks write where they may not; list in .gitignore: {written}"
        else:
            taken = baselines.taken(run.terms.checks)
        desk.record(On.MEASURED, baselines=taken, options=self._options(), trouble=trouble)
        return trouble is None

    def _require_a_chosen_provider(self) -> None:
        """A stage is told the goal and earlier answers, which may have been kept local so far."""
        earlier, connection = self.desk.state.options, self.connection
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
        desk, state = self.desk, self.desk.state
        seal, scope, changed = seals.before_try(state, stage, desk.folder, self._logs)
        desk.record(On.BEGUN, stage=stage.id, seals=changed, options=self._options())
        desk.write_files()
        contract = attrs.evolve(
            stage.contract,
            checks=tuple(baselines.with_baseline(state, stage, c) for c in stage.contract.checks),
            scope=scope,
            limits=rules.limits_left(state, stage),
        )

        def listen(event: Mapping[str, Any]) -> None:
            if event["type"] == "session":
                desk.record(On.SESSION, session=event["sessionId"])
            self.listener(event)

        number = desk.state.tries[-1].number
        self.listener({"type": "stage", "text": f"{stage.id} ({stage.kind}), try {number}"})
        outputs = sessions.check_outputs(desk.ledger, state.sessions(stage.id))
        order = Order(
            contract=contract, seal=seal, outputs=outputs, task=sessions.label(desk.state)
        )
        desk.close_try(self._session(documents.resume_prompt(desk.state), order, listen))
        had_session = len(desk.state.tries) > len(state.tries)
        return had_session and desk.state.tries[-1].result in (TryResult.PASSED, TryResult.FAILED)

    def _session(self, task: str, order: Order, listener: Listener) -> RunResult:
        self._attempt = Attempt(
            task=task,
            order=order,
            workspace=self.desk.folder.workspace,
            home=self.desk.home,
            connection=self.connection,
            listener=listener,
            holds=(self.desk.host_lock,),
        )
        if self.cancelled:
            self._attempt.cancel()
        return self._attempt.run()

    def _options(self) -> list[str]:
        connection = self.connection
        given = [("--model", connection.model), ("--base-url", connection.base_url)]
        given += [("--patch", str(patch)) for patch in connection.patches]
        return [word for option, value in given if value for word in (option, value)]
