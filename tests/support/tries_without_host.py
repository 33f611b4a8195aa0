"""Tries with the real judge and ledger and no host: the work is a shell command, claimed once."""

import subprocess
import uuid

import anyio
import attrs

from gungnir_loop.commands.local_judge import local_judge
from gungnir_loop.judge.claim import judge_claim
from gungnir_loop.judge.outcome import outcome_of
from gungnir_loop.ledger import events
from gungnir_loop.ledger.run_fold import run_stream
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.place import Place
from gungnir_loop.plans.open_plan import check_kinds
from gungnir_loop.results import RunResult


class HostlessTries:
    def __init__(self):
        self.work = []
        """A command for each try to come. The tries after those change nothing."""
        self.tasks = []

    def run_task(self, task_run):
        with Ledger(task_run.home) as ledger:
            return self._try(task_run, run_stream(ledger, f"session-{uuid.uuid4()}"))

    def _try(self, task_run, run):
        root, given, env = task_run.workspace, task_run.given, task_run.connection.env
        where = Place(root, task_run.home, env), check_kinds(env)

        def record_baseline(taken):
            run.append(events.Measured(taken.check, taken.baseline, taken.outputs))

        def judge():
            state = run.state
            return local_judge(state.terms, state.lock, *where, outputs=state.outputs)

        self.tasks.append(task_run.task)
        run.append(
            events.Locked(given.contract, str(root), given.lock, given.task, None, given.outputs)
        )
        task_run.listener({"type": "session", "sessionId": run.name})
        anyio.run(attrs.evolve(judge(), on_measured=record_baseline).with_baselines)
        if self.work:
            subprocess.run(["bash", "-ec", self.work.pop(0)], cwd=root, check=True)
        run.append(events.Claimed())
        judged = anyio.run(judge_claim, judge())
        run.append(events.Judged.of(judged))
        result = outcome_of(judged.verdicts)
        run.append(result)
        run.append(events.SnapshotSaved(judged.snapshot))
        return RunResult(**result.told(), checks=tuple(judged.verdicts))
