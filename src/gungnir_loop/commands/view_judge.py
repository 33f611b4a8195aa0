"""Judging the work in a view, in a process of its own that sees the view as the workspace."""

import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import anyio
import attrs

from gungnir_loop.checks import Status
from gungnir_loop.commands.local_judge import Listener, local_judge
from gungnir_loop.contract.model import Contract
from gungnir_loop.errors import GungnirError
from gungnir_loop.judge.claim import judge_claim
from gungnir_loop.judge.lock import Lock
from gungnir_loop.ledger.run_state import RunState
from gungnir_loop.place import Place
from gungnir_loop.plugins import Plugins
from gungnir_loop.results import Exam, Verdict
from gungnir_loop.stored import from_stored, stored, to_stored
from gungnir_loop.text import one_line
from gungnir_loop.workspace.views.work import WorkView

_POLL_SECONDS = 0.1


@stored("home contract lock outputs answer exam snapshot other_exams")
class _Job(NamedTuple):
    """What the other process is to judge."""

    home: str
    contract: Contract
    lock: Lock
    outputs: tuple[str, ...]
    answer: str
    exam: Exam | None
    snapshot: str | None
    other_exams: tuple[Exam, ...]
    """If there are any, only these are run, on `snapshot`."""


@attrs.frozen
class ViewJudge:
    """Judges under the contract and the lock of a run's state. Its methods block."""

    home: Path
    env: Mapping[str, str] = attrs.field(repr=False)
    is_cancelled: Callable[[], bool]
    listener: Listener = lambda _: None

    def judge(self, view: WorkView, state: RunState) -> tuple[Verdict, ...]:
        """Return the verdicts of the files in the view, with that of the run's exam."""
        return self._judge_in_subprocess(view, state, ())

    def examine(
        self, view: WorkView | None, state: RunState, exams: Sequence[Exam]
    ) -> tuple[Verdict, ...]:
        """Return a verdict for each exam. Without its view the work has the folder's packages."""
        return self._judge_in_subprocess(view, state, tuple(exams))

    def _judge_in_subprocess(
        self, view: WorkView | None, state: RunState, other_exams: tuple[Exam, ...]
    ) -> tuple[Verdict, ...]:
        """Hand the judging to another process, and return its verdicts.

        If that process fails or is cancelled, the verdict is undecided.
        """
        assert state.lock is not None
        job = _Job(
            str(self.home),
            state.terms,
            state.lock,
            tuple(state.outputs),
            state.answer,
            state.attempts.exam,
            state.work.snapshot,
            other_exams,
        )
        with tempfile.TemporaryDirectory(prefix="gungnir-") as scratch:
            file = Path(scratch, "job.json")
            file.write_text(json.dumps(to_stored(job)))
            if self._run(view, Path(state.workspace), file) != 0:
                return _undecided("it was cancelled" if self.is_cancelled() else "the judge broke")
            return from_stored(json.loads(file.read_bytes()), tuple[Verdict, ...])

    def _run(self, view: WorkView | None, workspace: Path, file: Path) -> int:
        """Run the other process, which replaces the job in `file` by its verdicts."""
        # It is isolated, since PYTHONPATH may name the workspace, whose code must stay confined.
        python = [sys.executable, "-E", "-P", "-m", __name__, str(file)]
        with subprocess.Popen(
            [*(view.entrance() if view else ()), *python],
            env=view.variables(self.env) if view else self.env,
            cwd=view.path if view else workspace,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
        ) as judge:

            def relay() -> None:
                for line in judge.stdout or ():
                    if line.endswith(b"\n"):  # A kill may cut the last one short.
                        self.listener(json.loads(line))

            (progress := threading.Thread(target=relay)).start()
            while progress.is_alive():
                progress.join(_POLL_SECONDS)
                if self.is_cancelled():
                    judge.kill()
        return judge.returncode


def _undecided(reason: str) -> tuple[Verdict, ...]:
    return (
        Verdict(name="the judge", kind="workspace", status=Status.INCONCLUSIVE, summary=reason),
    )


async def _run_job(job: _Job, listener: Listener) -> Sequence[Verdict]:
    """Judge the work in the current folder, or run only the job's other exams, if any.

    A `GungnirError` is returned as an undecided verdict.
    """
    env = dict(os.environ)
    try:
        session = local_judge(
            job.contract,
            job.lock,
            Place(Path.cwd(), Path(job.home), env),
            Plugins(env, with_driver=False).check_kinds(),
            after_the_work=True,
            outputs=job.outputs,
            listener=listener,
        )
        if not job.other_exams:
            return (await judge_claim(session, job.answer, job.exam)).verdicts
        session = await session.with_baselines()
        return [await session.examine(each, str(job.snapshot)) for each in job.other_exams]
    except GungnirError as error:
        return _undecided(one_line(str(error), 400))


def _main(file: Path) -> None:
    """Run the job in `file`, print its progress, and overwrite the file with the verdicts."""
    # Standard output carries progress events alone, whatever a plugin prints.
    progress = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)

    def tell(event: Mapping[str, Any]) -> None:
        progress.write(json.dumps(event) + "\n")

    job = from_stored(json.loads(file.read_bytes()), _Job)
    file.write_text(json.dumps(to_stored(tuple(anyio.run(_run_job, job, tell)))))


if __name__ == "__main__":
    _main(Path(sys.argv[1]))
