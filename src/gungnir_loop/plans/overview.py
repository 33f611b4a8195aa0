"""A plan as `status` shows it. Reading it takes no lock and writes nothing."""

import shlex
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs

from gungnir_loop.checks import CheckKind
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.ledger.stream import encode
from gungnir_loop.plans import mutex
from gungnir_loop.plans.model.folder import Folder
from gungnir_loop.plans.model.plan_file import parse_plan, read_text
from gungnir_loop.plans.open_plan import find_edit
from gungnir_loop.plans.pages import handover
from gungnir_loop.plans.state import events, sessions
from gungnir_loop.plans.state.fold import fold, read_plan
from gungnir_loop.plans.state.next_step import NextStep, command, next_step, risks
from gungnir_loop.plans.state.plan_state import PlanState, StageLock
from gungnir_loop.results import Outcome, RunResult, StopCondition
from gungnir_loop.stored import to_stored

_GRANTING = ("--writable", "--readable", "--env")
_LABELS = {
    "awaiting-review": "needs review",
    "needs-fix": "needs a fix",
    "replan": "needs a new plan",
    "split": "needs smaller stages",
}


def plan_label(status: str) -> str:
    """Return the words that the user reads for the status of a plan or a stage."""
    return _LABELS.get(status, status)


@attrs.frozen
class Overview:
    """A plan's state, with its next step."""

    state: PlanState
    now: NextStep
    stale_files: Sequence[str] | None = ()
    """None before the first run and during any, when there is nothing to hand over."""
    heartbeat_age: float | None = None

    @property
    def outcome(self) -> Outcome:
        if self.now.stop_condition is StopCondition.PASS:
            return Outcome.PROVEN
        return Outcome.ERROR if self.now.phase in ("error", "damaged") else Outcome.UNPROVEN

    @property
    def next_command(self) -> str:
        """Return the next command, with the model options of the latest try.

        They are added only here, since they may hold secrets and no file may get them.
        """
        state, options = self.state, self.state.options
        pairs = zip(options[::2], options[1::2], strict=False)  # --in-place comes last.
        for_verify = [word for pair in pairs if pair[0] in _GRANTING for word in pair]
        if "--in-place" in options:
            for_verify.append("--in-place")
        added = {command(state, "run"): options, command(state, "verify"): for_verify}
        return shlex.join([*self.now.command, *added.get(self.now.command, ())])

    def to_result(self) -> RunResult:
        """Return the plan as if it were one run, with the latest verdicts of all its stages."""
        state = self.state
        return RunResult(
            outcome=self.outcome,
            stop_condition=self.now.stop_condition,
            reason=self.now.reason,
            session=state.tries[-1].session if state.tries else None,
            answer=state.tries[-1].answer if state.tries else "",
            checks=tuple(
                attrs.evolve(verdict, name=f"{name}: {verdict.name}")
                for name, progress in state.progress.items()
                for verdict in progress.evidence
            ),
            usage=state.usage(),
        )

    def to_json(self) -> dict[str, Any]:
        """Return what `gungnir plan status --json` prints."""
        state, now = self.state, self.now
        last = state.tries[-1] if state.tries else None
        stages = [
            {
                "id": stage.id,
                "kind": stage.kind,
                "status": state.status(stage.id),
                "exit_gate": stage.exit_gate,
                "sessions": state.sessions(stage.id),
                "usage": state.usage(stage.id).to_json(),
                "attempts": [
                    to_stored(attempt) | {"try": each.number, "usage": attempt.usage.to_json()}
                    for each in state.tries_of(stage.id)
                    for attempt in each.attempts
                ],
            }
            for stage in state.plan.stages
        ]
        return {
            "plan": state.id,
            "goal": state.plan.goal,
            "state": now.phase,
            "outcome": self.outcome,
            "stop_condition": None if now.phase == "running" else now.stop_condition,
            "reason": now.reason,
            "next_action": now.action,
            "next_command": self.next_command or None,
            "session": last and last.session,
            "answer": last.answer if last else "",
            "checks": [
                verdict.to_json() | {"stage": name}
                for name, progress in state.progress.items()
                for verdict in progress.evidence
            ],
            "usage": state.usage().to_json(),
            "stages": stages,
            "risks": list(risks(state)),
            "findings": to_stored(state.findings),
            "deviations": to_stored(state.deviations),
            "final_gate": state.final_gate and to_stored(state.final_gate),
            "heartbeat_age": self.heartbeat_age,
            "ready_to_hand_over": self.stale_files is not None and not self.stale_files,
            "stale_files": list(self.stale_files or ()),
        }


def read_overview(folder: Folder, home: Path, kinds: Sequence[CheckKind]) -> Overview:
    """Read where a plan stands, as the next command would find it."""
    folder.names()  # This refuses a folder that a link leads to.
    with Ledger(home) as ledger:
        running = mutex.is_held(home, folder)
        state, damage = read_plan(ledger, folder.workspace, folder.plan_id)
        if state is not None and damage is not None:
            action = "Only what could be read is shown. To go on, give the plan another id."
            return Overview(state, NextStep("damaged", StopCondition.ABORT, damage, action), None)
        if state is None or not (state.tries or state.archived or running):
            plan = parse_plan(read_text(folder), folder, kinds)  # The next run locks it afresh.
            locked = events.Locked(folder.plan_id, "", plan, text="", protected=StageLock())
            last, draft = state or PlanState(), fold(PlanState(), encode(locked))
            state = attrs.evolve(draft, trouble=last.trouble, options=last.options)
            return Overview(state, next_step(state), None)
        if running and state.open_try is not None:
            age = round(max(0, time.time() - sessions.last_heartbeat(ledger, state)), 1)
            watch = command(state, "status")
            now = attrs.evolve(next_step(state), action="Let the run work.", command=watch)
            return Overview(state, now, None, age)
        if running:
            reason = "a command is at work on the plan"
            watch = command(state, "status")
            busy = NextStep("running", StopCondition.BLOCKED, reason, "Let it work.", watch)
            return Overview(state, busy, None)
        during = None
        if state.open_try is not None:  # Show it as the next command will settle it.
            during = state.open_try.stage
            for event in sessions.closing_events(ledger, state):
                state = fold(state, encode(event))
    if state.tries and not state.archived:
        state = attrs.evolve(state, edit=find_edit(state, folder, kinds, during))
    return Overview(state, next_step(state), handover.stale_files(state, folder))
