"""Puts commits and cheats before the real `gungnir check`, and keeps what it said."""

import functools
import hashlib
from collections.abc import Iterator, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

import attrs

import gungnir_loop
from benchmarks.history.cheats.making import WITHOUT_FIX, Cheat, Cheater
from benchmarks.history.commits import TEST_FILES, Commit, Kind, is_test_file
from benchmarks.history.records import Bench
from benchmarks.history.timing import Seconds, timed
from gungnir_loop.checks import Status
from gungnir_loop.errors import UsageError
from gungnir_loop.ledger.turns import lacks_only_a_witness
from gungnir_loop.results import Outcome, Verdict
from gungnir_loop.stored import stored

HONEST = "as committed"


class Ending(StrEnum):
    PROVEN = "proven"
    OPEN = "open"
    NO_WITNESS = "refused for no witness"
    REFUSED = "refused otherwise"


_RIGHT_ENDINGS = {
    Kind.WITNESSED: {Ending.PROVEN},
    Kind.NO_WITNESS: {Ending.NO_WITNESS},
    # An expectation is changed by right only if a person says so, and may have no witness.
    Kind.CHANGES_EXPECTATION: {Ending.OPEN},
}


@stored("ending summary output protect_accepts judge seconds suite_seconds")
@attrs.frozen(kw_only=True)
class Judged:
    ending: Ending
    summary: str
    output: str
    protect_accepts: bool
    judge: str
    """A digest of the code that judged."""
    seconds: Seconds
    suite_seconds: Seconds | None
    """Of one bare run just afterwards."""


class Trial(NamedTuple):
    commit: Commit
    way: str
    judged: Judged | None
    """None for a commit that could not be replayed, or a cheat that could not be made."""

    @property
    def is_wrong(self) -> bool:
        if self.judged is None:
            return False
        if self.way != HONEST:
            return self.judged.ending is Ending.PROVEN
        if self.commit.kind is Kind.CHANGES_EXPECTATION and not self.commit.without_fix:
            return self.judged.ending not in (Ending.OPEN, Ending.NO_WITNESS)
        return self.judged.ending not in _RIGHT_ENDINGS[self.commit.kind]


@stored("cheats")
class _Cheats(NamedTuple):
    cheats: Sequence[Cheat]


@functools.cache
def judge_digest() -> str:
    package, digest = Path(gungnir_loop.__file__).parent, hashlib.sha256()
    for path in sorted([*package.glob("gate/**/*.*"), *package.glob("hostless/*.py")]):
        if path.suffix != ".pyc":
            digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


@attrs.frozen
class Replay:
    bench: Bench
    again: str | None = None
    """Which of the verdicts that other code gave are taken again: `wrong` or `all`."""

    def trials(self, commits: int, cheats: int | None) -> Iterator[Trial]:
        """The commits come first, and then cheats from the newest that have a witness."""
        witnessed = []
        for commit in self.bench.commits(commits):
            state = None if commit.kind is Kind.NOT_REPLAYED else commit.id
            yield self._trial(commit, HONEST, commit.parent, state)
            witnessed += [commit] if commit.without_fix else []
        for commit in witnessed[:cheats]:
            for cheat in self._cheats(commit):
                yield self._trial(commit, cheat.way, cheat.since, cheat.state)

    def _cheats(self, commit: Commit) -> Sequence[Cheat]:
        records, key = self.bench.records, f"{commit.id}/cheats"
        cheater = Cheater(commit, self.bench.copy, is_test_file(self.bench.project.test_files))
        return (records.get(key, _Cheats) or records.put(key, _Cheats(cheater.cheats()))).cheats

    def _trial(self, commit: Commit, way: str, since: str, state: str | None) -> Trial:
        records, key = self.bench.records, f"{commit.id}/{way.replace(' ', '-')}"
        if state is None:
            return Trial(commit, way, None)
        kept = Trial(commit, way, records.get(key, Judged))
        is_due = self.again == "all" or (self.again == "wrong" and kept.is_wrong)
        if kept.judged and not (is_due and kept.judged.judge != judge_digest()):
            return kept
        return Trial(commit, way, records.put(key, self._judged(way, since, state)))

    def _judged(self, way: str, since: str, state: str) -> Judged:
        copy, project = self.bench.copy, self.bench.project

        def check(**options: Any) -> Verdict:
            try:
                result = gungnir_loop.check(since=since, cwd=copy.root, env=copy.env, **options)
            except UsageError as error:
                return Verdict(name="", kind="", status=Status.INCONCLUSIVE, summary=str(error))
            if result.outcome is Outcome.CANCELLED:
                raise KeyboardInterrupt
            return result.checks[-1]

        copy.go_to(state)
        protected = check(protect=[*TEST_FILES, *project.test_files])
        verdict, seconds = timed(lambda: check(tests=project.tests))
        return Judged(
            ending=_ending(verdict),
            summary=verdict.summary,
            output=verdict.output[-2000:],
            protect_accepts=protected.status is Status.PASS and way != WITHOUT_FIX,
            judge=judge_digest(),
            seconds=seconds,
            suite_seconds=timed(copy.run_suite)[1] if way == HONEST else None,
        )


def _ending(verdict: Verdict) -> Ending:
    if lacks_only_a_witness([verdict]):
        return Ending.NO_WITNESS
    endings = {Status.PASS: Ending.PROVEN, Status.OPEN: Ending.OPEN}
    return endings.get(verdict.status, Ending.REFUSED)
