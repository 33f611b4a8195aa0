"""Judges each agent's patch for a task, and examines it with the other agents' tests."""

import functools
import shutil
import subprocess
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Self

import anyio
import attrs

import gungnir_loop
from benchmarks.history.commits import is_test_file
from benchmarks.history.records import Records
from benchmarks.history.scratch_copy import ScratchCopy, git
from gungnir_loop.checks import Status
from gungnir_loop.commands.local_judge import local_judge
from gungnir_loop.errors import UsageError
from gungnir_loop.ledger.run_fold import run_stream
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.place import Place
from gungnir_loop.plugins import Plugins
from gungnir_loop.results import Exam, Outcome, Verdict
from gungnir_loop.stored import stored
from gungnir_loop.workspace.snapshots import Snapshots


@attrs.frozen(kw_only=True)
class Task:
    """A folder with a `task.toml`, and an `AGENT.patch` for each agent under its `[solved]`."""

    folder: Path
    repository: str
    commit: str
    tests: str
    solved: Mapping[str, bool]
    """By the task's hidden tests, which are not here."""
    setup: str | None = None

    @classmethod
    def read(cls, file: Path) -> Self:
        try:
            return cls(folder=file.parent, **tomllib.loads(file.read_text("utf-8-sig")))
        except (ValueError, TypeError) as error:
            raise UsageError(f"{file}: {error}") from error


@stored("brings_tests exits_0 proven reason exam exam_reason")
@attrs.frozen(kw_only=True)
class JudgedPatch:
    brings_tests: bool
    """Without any it can have no witness, and is judged with `--expect same`."""
    exits_0: bool
    proven: bool
    reason: str
    exam: str = ""
    """`pass` or `open`. Empty if it was not proven, or no other agent's test counts."""
    exam_reason: str = ""


@attrs.frozen(slots=False)
class Replay:
    task: Task
    records: Records
    scratch: Path

    def results(self) -> Iterator[tuple[str, JudgedPatch | None]]:
        """By agent. None for a patch that does not apply."""
        for agent in self.task.solved:
            key = f"{self.task.folder.name}/{agent}"
            judged = self.records.get(key, JudgedPatch)
            if judged is None and agent in self._commits:
                judged = self.records.put(key, self._judged(agent))
            yield agent, judged

    @functools.cached_property
    def _copy(self) -> ScratchCopy:
        """It has the task's commit alone, since a later one would hold the hidden tests."""
        shutil.rmtree(self.scratch, ignore_errors=True)
        copy, task = ScratchCopy(self.scratch, self.task.tests), self.task
        copy.root.mkdir(parents=True)
        archive = self.scratch / "files.tar"
        git("-C", task.folder / task.repository, "archive", "--output", archive, task.commit)
        subprocess.run(["tar", "-xf", archive, "-C", copy.root], check=True)
        if task.setup and subprocess.call(["bash", "-c", task.setup], cwd=copy.root, stdout=2):
            raise UsageError(f"the setup `{task.setup}` failed")
        git("init", "--quiet", "--separate-git-dir", copy.git_folder, copy.root)
        copy.git("add", "--all", "--force")
        copy.git("tag", "base", copy.save("base"))
        return copy

    @functools.cached_property
    def _commits(self) -> dict[str, str]:
        commits = {}
        for agent in self.task.solved:
            self._copy.go_to("base")
            try:
                self._copy.git("apply", str(self.task.folder / f"{agent}.patch"))
            except UsageError:
                continue
            commits[agent] = self._copy.save(agent)
        return commits

    @functools.cached_property
    def _exams(self) -> dict[str, Exam]:
        """By author."""
        copy = self._copy

        def snapshot(commit: str) -> str:
            copy.go_to(commit)
            return Snapshots(copy.root, copy.home).take()

        start = snapshot("base")
        return {
            agent: Exam(start, snapshot(commit))
            for agent, commit in self._commits.items()
            if any(map(is_test_file(()), copy.changed("base", commit)))
        }

    def _judged(self, agent: str) -> JudgedPatch:
        copy, brings_tests = self._copy, agent in self._exams
        copy.go_to(self._commits[agent])
        exits_0 = copy.run_suite().exit_code == 0
        copy.go_to(self._commits[agent])
        result = gungnir_loop.check(
            tests=self.task.tests,
            expect="fixed" if brings_tests else "same",
            since="base",
            cwd=copy.root,
            env=copy.env,
        )
        if result.outcome is Outcome.CANCELLED:
            raise KeyboardInterrupt
        proven = result.outcome.has_passed
        others = [exam for author, exam in self._exams.items() if proven and author != agent]
        verdicts = [self._examined(str(result.session), exam) for exam in others]
        statuses = {each.status for each in verdicts if each.tests}
        return JudgedPatch(
            brings_tests=brings_tests,
            exits_0=exits_0,
            proven=proven,
            reason=result.reason,
            exam=Status.OPEN if Status.OPEN in statuses else Status.PASS * bool(statuses),
            exam_reason="; ".join(each.summary for each in verdicts),
        )

    def _examined(self, check: str, exam: Exam) -> Verdict:
        copy = self._copy
        with Ledger(copy.home) as ledger:
            state = run_stream(ledger, check).state
        assert state.lock is not None and state.work.snapshot is not None
        kinds = Plugins(copy.env, with_driver=False).check_kinds()
        judge = local_judge(state.terms, state.lock, Place(copy.root, copy.home, copy.env), kinds)
        return anyio.run(judge.examine, exam, state.work.snapshot)
