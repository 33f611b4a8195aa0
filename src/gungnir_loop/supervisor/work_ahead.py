"""The judge at work beside the model, so that little is left to do when the model claims.

At most one job runs: the baseline, or else a judgement of the files as they are, whose verdict is
thrown away. Its runs land in the store of results, where the claim finds them. So the claim is
judged by the same code whether or not anything ran ahead.

| The model's call | The baseline | A judgement | The store's scope |
|---|---|---|---|
| Only reads | Goes on | Goes on | Stays |
| Edits a file that snapshots hold | Goes on | Is dropped | Stays |
| Is exactly the test command | Is awaited | Answers the call with its own run | Stays |
| Is anything else | Is awaited | Is dropped | Is renewed |

Thus no program of the model's runs beside one of ours, and none ever produces a result that counts.
"""

import contextlib
import os
import re
import time
import uuid
from collections.abc import Awaitable, Callable
from typing import Any

import anyio
import attrs
from anyio import to_thread
from anyio.abc import TaskGroup

from gungnir_loop.checks import NoSnapshot
from gungnir_loop.contract.model import TESTS, Check, Contract
from gungnir_loop.driver.facts import CommandAnswer, PendingCall
from gungnir_loop.driver.host import BACKGROUND, Host
from gungnir_loop.errors import GungnirError
from gungnir_loop.judge import feedback
from gungnir_loop.judge.check_files import Work
from gungnir_loop.judge.claim import judge_ahead
from gungnir_loop.judge.observation import Observation, Output
from gungnir_loop.judge.result_store import Scope
from gungnir_loop.judge.session import JudgeSession
from gungnir_loop.place import wants_background_baseline
from gungnir_loop.supervisor.call_effects import (
    SuiteCall,
    as_suite_call,
    edits_a_saved_file,
    only_reads,
)
from gungnir_loop.supervisor.clock import clock
from gungnir_loop.supervisor.supervised_run import SupervisedRun
from gungnir_loop.workspace.scanner import WorkspaceTooLarge

_BASELINE_WAIT_SECONDS = 1.0
"""How long the first request waits, so that a command that cannot run mostly costs none."""
_HEAD_START_SECONDS = 0.2
"""A reply that comes sooner would drop the judgement before it had started anything."""
_RUN_NOTHING_FIRST = (TESTS, "answer", "file", "human")
_HOSTS_TIMEOUT_MS = 120_000
_ANSWER_CHARS = 64_000
_NO_REPORT = "\n[No coverage file was written. If you need one, run this command again now.]\n"
# Our hook makes `go test` name each test, which the model has not asked for.
_GO_PROGRESS = re.compile(r"^(=== \w+ .*| *--- (PASS|SKIP): .*|PASS)\n", re.MULTILINE)


def suite_to_judge_ahead(contract: Contract) -> Check | None:
    """Return the first `tests` check, unless its runs swap the files that the model works on."""
    suites = (check for check in contract.checks if check.kind == TESTS and not contract.in_place)
    return next(suites, None)


@attrs.define
class _Job:
    """One judgement of the files as they were when it began."""

    cancel_scope: anyio.CancelScope = attrs.field(factory=anyio.CancelScope)
    may_begin: anyio.Event = attrs.field(factory=anyio.Event)
    has_run_the_work: anyio.Event = attrs.field(factory=anyio.Event)
    has_ended: anyio.Event = attrs.field(factory=anyio.Event)
    is_for_a_call: bool = False
    snapshot: str | None = None
    run_on_the_work: Observation | None = None
    progress: dict[str, Any] | None = None
    """The run in hand, for a claim that finds it at work."""
    is_awaited: bool = False


class WorkAhead:
    """The jobs of one turn of a root session."""

    def __init__(
        self,
        run: SupervisedRun,
        host: Host,
        check: Check,
        tasks: TaskGroup,
        open_session: Callable[[], Awaitable[JudgeSession]],
    ) -> None:
        self.scope = Scope(uuid.uuid4().hex, is_untouched=True)
        self._run, self._host, self._check, self._tasks = run, host, check, tasks
        self._open_session = open_session
        self._has_baseline = anyio.Event()
        self._baseline_seconds = 0.0
        self._is_baseline_late = False
        self.advice: str | None = None
        self._job: _Job | None = None
        self._is_due = True
        """Something may have changed since the last judgement began."""
        self._is_alone: bool | None = None
        """No job or subagent ran when a strategy last asked for work ahead. None until one has."""
        self._has_shown_the_run = False
        """The model has had the run on the files as they are, as an answer or in a verdict."""
        self._owes_a_report = False
        """It had an answer without its coverage report, and may ask again for that."""
        contract = run.state.terms
        # A run that is dropped halfway would leave shared files in any state.
        self._may_judge = not (contract.grants.writable or contract.is_parallel)
        self._may_answer = not (contract.hide or contract.grants.env)

    async def start_baseline(self, measure: Callable[[], Awaitable[None]]) -> None:
        """Take the baseline in the background, and give it a moment to end."""

        async def take() -> None:
            began = clock.now()
            try:
                await measure()
            finally:  # A subagent may outlive this turn.
                self._has_baseline.set()
            self._baseline_seconds = clock.now() - began
            if self._is_baseline_late:
                advice = feedback.advice_notice(self._run.state.terms, self._run.kinds)
                self.advice = advice and self._run.secrets.masked_output(advice)

        self._tasks.start_soon(take)
        seconds = _BASELINE_WAIT_SECONDS if wants_background_baseline(os.environ) else None
        with self._run.running_checks(), anyio.move_on_after(seconds):
            await self._has_baseline.wait()
        self._is_baseline_late = not self._has_baseline.is_set()

    async def work_ahead(self) -> None:
        """Begin to judge the files as they are, unless that has been done."""
        if not (self._is_due and self._may_judge):
            return
        background = await self._host.ask(BACKGROUND)
        was_alone = self._is_alone
        self._is_alone = not (background.jobs or background.subagents or self._run.turns[1:])
        if was_alone is False or not self._is_alone:  # A job may change anything at any time.
            self.scope = Scope(uuid.uuid4().hex)
        if self._is_alone:
            self._start_job()

    async def finish(self) -> None:
        """Let the running job end, since a claim needs all that it has left to do."""
        # Another check's command runs first at a claim, and may prepare what the suite needs.
        if all(check.kind in _RUN_NOTHING_FIRST for check in self._run.state.terms.checks):
            self.scope = self.scope._replace(claimed_at=time.time())
        self._has_shown_the_run = True
        await self._await_baseline()
        if job := self._job:
            job.is_awaited = True
            if not job.may_begin.is_set():
                job.cancel_scope.cancel()
            elif job.progress and not job.has_ended.is_set():
                self._host.announce("gungnir-loop/checking", job.progress)
            await job.has_ended.wait()

    async def make_way(self, call: PendingCall) -> None:
        """Return once this call cannot disturb a run of ours, nor be disturbed by one."""
        if only_reads(call):
            return
        lock, root = self._run.state.lock, self._run.workspace.root
        if lock is not None and edits_a_saved_file(call, root, lock):
            self._owes_a_report = False
            await self._drop_job()
            return
        await self._await_baseline()
        if not self._as_suite_call(call):
            await self._yield_to_the_model()

    async def answer(self, call: PendingCall) -> CommandAnswer | None:
        """Answer a call of the test command with the judge's own run, or leave it to the host."""
        wanted = self._as_suite_call(call)
        if wanted is None or not call.is_stateless or self._owes_a_report:
            if not only_reads(call):
                await self._yield_to_the_model()
            return None
        if self._has_shown_the_run:  # It wants a new run, as for a test that it thinks is flaky.
            await self._yield_to_the_model()
        timeout = call.arguments.get("timeoutMs", "")
        seconds = (int(timeout) if timeout.isdecimal() else _HOSTS_TIMEOUT_MS) / 1000
        seen = None
        patience = max(seconds, 3 * self._baseline_seconds)
        with self._run.running_checks(), anyio.move_on_after(patience):
            seen = await self._run_on_the_work()
        if seen is None or not _stands_in_for_the_models_run(seen):
            await self._yield_to_the_model()
            return None
        self._has_shown_the_run = True
        self._owes_a_report = seen.output is Output.COVERAGE
        return _as_answer(seen, wanted, self._check.subject)

    def observe(self, check: str, seen: Observation) -> None:
        """Learn from any run whether the command leaves files that the model may want."""
        if check == self._check.name and seen.output is Output.OTHER:
            self._may_answer = False

    def _as_suite_call(self, call: PendingCall) -> SuiteCall | None:
        is_alone = self._is_alone and not call.beside_job and len(self._run.turns) == 1
        if not (self._may_answer and is_alone):
            return None
        return as_suite_call(call, self._check.subject.strip(), self._run.workspace.root)

    async def _run_on_the_work(self) -> Observation | None:
        """Join the job that runs the files as they are now, or start one."""
        job = self._job
        if job is None or not await self._is_current(job):
            await self._drop_job()
            job = self._start_job()
        job.is_for_a_call = True
        job.may_begin.set()
        await job.has_run_the_work.wait()
        return job.run_on_the_work

    async def _is_current(self, job: _Job) -> bool:
        """Tell whether a job is about the files as they are, which the user may have edited."""
        if not job.may_begin.is_set():
            return True
        try:
            return job.snapshot == await to_thread.run_sync(self._run.workspace.save)
        except (NoSnapshot, WorkspaceTooLarge):
            return False

    def _start_job(self) -> _Job:
        self._is_due = False
        self._job = job = _Job()
        self._tasks.start_soon(self._judge, job)
        return job

    async def _judge(self, job: _Job) -> None:
        """Judge the present files once the baseline is taken, so that the results are stored.

        Unchanged files are judged only if a call waits for them. Trouble is left for the claim
        to report.
        """

        def observe(check: str, seen: Observation) -> None:
            self.observe(check, seen)
            job.progress = None
            if check == self._check.name and not job.has_run_the_work.is_set():
                job.run_on_the_work = seen
                job.has_run_the_work.set()

        def announce(progress: dict[str, Any]) -> None:
            job.progress = progress
            self._host.announce("gungnir-loop/checking", progress | {"ahead": not job.is_awaited})

        try:
            # The claim meets the same trouble, and reports it.
            with job.cancel_scope, contextlib.suppress(GungnirError, OSError):
                with anyio.move_on_after(_HEAD_START_SECONDS):
                    await job.may_begin.wait()
                await self._has_baseline.wait()
                job.may_begin.set()
                session = await self._open_session()
                session = attrs.evolve(session, on_check=announce, on_observed=observe)
                work = await to_thread.run_sync(Work.save, session.workspace)
                if job.is_for_a_call or work.snapshot != session.lock.snapshot:
                    job.snapshot = work.snapshot
                    await judge_ahead(session, work)
        finally:
            job.has_run_the_work.set()
            job.has_ended.set()

    async def _await_baseline(self) -> None:
        if not self._has_baseline.is_set():
            self._host.announce("gungnir-loop/waiting", {"subject": "the tests of the old state"})
            with self._run.running_checks():
                await self._has_baseline.wait()

    async def _yield_to_the_model(self) -> None:
        await self._drop_job()
        self.scope = Scope(uuid.uuid4().hex)

    async def _drop_job(self) -> None:
        """End the judgement, and wait until its processes are gone."""
        self._is_due, self._has_shown_the_run = True, False
        if job := self._job:
            job.cancel_scope.cancel()
            await job.has_ended.wait()
            self._job = None


def _stands_in_for_the_models_run(seen: Observation) -> bool:
    """Tell whether the model's own run would have shown the same, and left nothing behind."""
    command = seen.ran.command
    # Under `CI`, which our runs have, some runners refuse to write a new snapshot.
    wants_a_snapshot = bool(seen.ran.suite.failing) and "snapshot" in command.output.lower()
    is_unusual = command.exit_code is None or command.timed_out or command.denied or command.trouble
    return not (
        is_unusual or wants_a_snapshot or seen.output is Output.OTHER or seen.notes.other_copies
    )


def _as_answer(seen: Observation, wanted: SuiteCall, command: str) -> CommandAnswer:
    """Turn a run of the suite into the output and exit status of the model's own call."""
    output, suite = seen.ran.command.output, seen.ran.suite
    if any(start.runner == "go" for start in suite.starts) and "-v" not in command.split():
        output = _GO_PROGRESS.sub("", output)
    # A runner that was told to go on past failing tests may have ended with 0.
    exit_code = seen.ran.command.exit_code or int(bool(suite.failing))
    if wanted.last_lines is not None:
        output, exit_code = "".join(output.splitlines(keepends=True)[-wanted.last_lines :]), 0
    if seen.output is Output.COVERAGE:
        output += _NO_REPORT
    return CommandAnswer(exit_code, output[-_ANSWER_CHARS:], len(output) > _ANSWER_CHARS)
