"""The folder that holds a benchmark's copy and results, so that it can be stopped and resumed."""

import contextlib
import fcntl
import hashlib
import json
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TypeVar

import attrs
import platformdirs

from benchmarks.history.commits import Commit, classified, commits_of, is_test_file
from benchmarks.history.scratch_copy import ScratchCopy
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
        is_test = is_test_file(self.project.test_files)
        for commit in islice(commits_of(self.copy, is_test), count):
            key = f"{commit.id}/commit"
            yield self.records.get(key, Commit) or self.records.put(
                key, classified(commit, self.copy)
            )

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
