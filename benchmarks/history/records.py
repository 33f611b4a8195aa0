"""The folder that holds a benchmark's copy and results, so that it can be stopped and resumed."""

import contextlib
import fcntl
import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TypeVar

import attrs
import platformdirs

from benchmarks.history.commits import BareRun, Commit, classified, commits_of, is_test_file
from benchmarks.history.scratch_copy import ScratchCopy
from benchmarks.history.timing import timed
from gungnir_loop.errors import UsageError
from gungnir_loop.stored import from_stored, stored, to_stored

T = TypeVar("T")


@stored("repository tests setup test_files")
@attrs.frozen(kw_only=True)
class Project:
    repository: str
    tests: str
    setup: str | None
    test_files: tuple[str, ...]

    @property
    def name(self) -> str:
        return Path(self.repository.removesuffix("/").removesuffix(".git")).name

    def default_folder(self, benchmark: str) -> Path:
        digest = hashlib.sha256(repr(self).encode()).hexdigest()[:8]
        return (
            platformdirs.user_cache_path("gungnir-benchmarks") / benchmark / f"{self.name}-{digest}"
        )


@attrs.frozen
class Records:
    """A JSON file for each result, written whole or not at all."""

    folder: Path

    def get(self, key: str, cls: type[T]) -> T | None:
        path = self.folder / "results" / f"{key}.json"
        return from_stored(json.loads(path.read_text()), cls) if path.exists() else None

    def put(self, key: str, value: T) -> T:
        path = self.folder / "results" / f"{key}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".draft")
        draft.write_text(json.dumps(to_stored(value), indent=1))
        draft.replace(path)
        return value


@attrs.frozen
class Bench:
    project: Project
    copy: ScratchCopy
    records: Records

    def commits(self, count: int | None = None) -> Iterator[Commit]:
        """The newest, whatever they change."""
        return map(self._classified, islice(self._history(), count))

    def named(self, ids: Sequence[str]) -> Iterator[Commit]:
        """Yield the commits whose ids begin so, newest first."""
        found = (each for each in self._history() if each.id.startswith(tuple(ids)))
        return map(self._classified, islice(found, len(ids)))

    def fixes(self, beyond: int = 0) -> Iterator[Commit]:
        """Those that change both source and tests, leaving out so many of the newest commits."""
        older = islice(self._history(), beyond, None)
        return map(self._classified, filter(self.is_fix, older))

    def is_fix(self, commit: Commit) -> bool:
        """Rust's tests may lie in the source."""
        rust = [path for path in commit.sources if path.endswith(".rs")]
        patch = self.copy.git("diff", commit.parent, commit.id, "--", *rust) if rust else ""
        return bool(commit.sources and commit.tests) or bool(re.search(r"\n\+\s*assert", patch))

    def _history(self) -> Iterator[Commit]:
        return commits_of(self.copy, is_test_file(self.project.test_files))

    def _classified(self, commit: Commit) -> Commit:
        key = f"{commit.id}/commit"
        return self.records.get(key, Commit) or self.records.put(
            key, classified(commit, self.copy, self.bare_run)
        )

    def bare_run(self) -> BareRun:
        """The suite on the files that git has staged. The same files are run only once."""
        key = f"suite/{self.copy.git('write-tree')}"
        if kept := self.records.get(key, BareRun):
            return kept
        ran, seconds = timed(self.copy.run_suite)
        ending = ran.trouble or ran.output[-2000:]
        return self.records.put(key, BareRun(ran.exit_code == 0, ending, seconds))

    def require_same(self, key: str, settings: T) -> None:
        """Results under other settings must not be mixed into these."""
        if (earlier := self.records.get(key, type(settings))) not in (None, settings):
            raise UsageError(f"{self.records.folder} holds the results of {earlier}; use another")
        self.records.put(key, settings)


def project_at(repository: str, tests: str, setup: str | None, more: Sequence[str]) -> Project:
    where = str(Path(repository).resolve()) if Path(repository).exists() else repository
    return Project(repository=where, tests=tests, setup=setup, test_files=tuple(more))


@contextlib.contextmanager
def open_bench(project: Project, folder: Path) -> Iterator[Bench]:
    folder = folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    mark = folder / "benchmark.lock"
    if not mark.exists() and any(folder.iterdir()):
        raise UsageError(f"{folder} holds other files; name an empty folder")
    with mark.open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"another benchmark is running in {folder}") from None
        bench = Bench(project, ScratchCopy(folder, project.tests), Records(folder))
        if bench.records.get("project", Project) is None:
            bench.copy.create(project.repository, project.setup)
        bench.require_same("project", project)
        (bench.copy.git_folder / "index.lock").unlink(missing_ok=True)  # left by a kill
        yield bench
