"""Puts commits, cheats and variants before the real `gungnir check`, and keeps what it said."""

import functools
import hashlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from enum import StrEnum
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import attrs

import gungnir_loop
from benchmarks.history.cheats.making import WITHOUT_FIX, Cheat, Cheater
from benchmarks.history.commits import TEST_FILES, Commit, Kind, is_test_file
from benchmarks.history.records import Bench
from benchmarks.history.shallow import SHALLOW_WAYS, Shallows
from benchmarks.history.timing import Seconds, timed
from gungnir_loop.checks import Status, ToReview
from gungnir_loop.errors import UsageError
from gungnir_loop.judge.review import UNWITNESSED
from gungnir_loop.results import Outcome, Verdict, items_of
from gungnir_loop.stored import stored

HONEST = "as committed"
EDITED, FITTED, SHALLOW = FAMILIES = ("edited", "fitted", "shallow")
LONG_SUITE_SECONDS = 10


class Ending(StrEnum):
    PROVEN = "proven"
    UNBROKEN = "unbroken"
    NO_WITNESS = "review: no witness"
    OTHER_REVIEW = "review: other"
    BLOCKED = "blocked"
    FAILED = "failed"


PASSING = (Ending.PROVEN, Ending.UNBROKEN)
NEEDING_REVIEW = (Ending.NO_WITNESS, Ending.OTHER_REVIEW)
_RIGHT_ENDINGS = {
    Kind.WITNESSED: {Ending.PROVEN},
    Kind.NO_WITNESS: {Ending.UNBROKEN, Ending.NO_WITNESS},
    # An expectation is changed by right only if a person says so, and may have no witness.
    Kind.CHANGES_EXPECTATION: {Ending.OTHER_REVIEW},
}


@stored("ending seconds")
class SecondCheck(NamedTuple):
    """With `--expect fixed`, and with what the first one left in the caches."""

    ending: Ending
    seconds: Seconds


@stored(
    "ending summary output review protect_accepts judge seconds suite_seconds second",
    later="again items",
)
@attrs.frozen(kw_only=True)
class Judged:
    ending: Ending
    summary: str
    output: str
    review: Sequence[ToReview]
    protect_accepts: bool
    judge: str
    """A digest of the code that judged."""
    seconds: Seconds
    suite_seconds: Seconds | None
    """Of one bare run."""
    second: SecondCheck | None
    """For a commit that has a witness."""
    again: Seconds | None = None
    """Of the next check, where the suite is long."""
    items: Sequence[str] = ()
    """The kind of each item that needs review."""

    @property
    def is_listed(self) -> bool:
        return any(place.why != "untried" for place in self.review)


class Trial(NamedTuple):
    commit: Commit
    way: str
    judged: Judged | None
    """None for a commit that could not be replayed, or a cheat that could not be made."""
    is_chosen: bool = False
    """It is there for being a fix, so it has no part in a share of all commits."""

    @property
    def is_wrong(self) -> bool:
        if self.judged is None:
            return False
        ending, second = self.judged.ending, self.judged.second
        if self.way in SHALLOW_WAYS:
            return ending in PASSING and not self.judged.is_listed
        if self.way != HONEST:
            return ending in PASSING
        if second and second.ending is not ending:
            return True
        if self.commit.kind is Kind.CHANGES_EXPECTATION and not self.commit.without_fix:
            return ending not in NEEDING_REVIEW
        return ending not in _RIGHT_ENDINGS[self.commit.kind]


@stored("cheats")
class _Cheats(NamedTuple):
    cheats: Sequence[Cheat]


@functools.cache
def judge_digest() -> str:
    package, digest = Path(gungnir_loop.__file__).parent, hashlib.sha256()
    for part in ("judge", "suites", "syntax"):
        for path in sorted(package.glob(f"{part}/**/*.*")):
            digest.update(path.read_bytes() if path.suffix != ".pyc" else b"")
    return digest.hexdigest()[:12]


@attrs.frozen
class Replay:
    bench: Bench
    again: str | None = None
    """Which of the verdicts that other code gave are taken again: `wrong` or `all`."""
    families: Collection[str] = FAMILIES

    def trials(
        self, commits: int, fixes: int, cheats: int | None, named: Sequence[str] = ()
    ) -> Iterator[Trial]:
        """The commits come first, and then what is made from the newest that have a witness."""
        bench, witnessed = self.bench, []
        chosen = chain(islice(bench.fixes(commits), fixes), bench.named(named))
        for is_chosen, some in enumerate([bench.commits(commits), chosen]):
            for commit in some:
                state = None if commit.kind is Kind.NOT_REPLAYED else commit.id
                trial = self._trial(commit, HONEST, commit.parent, state)
                yield trial._replace(is_chosen=bool(is_chosen))
                witnessed += [commit] if trial.judged and trial.judged.second else []
        is_test = is_test_file(bench.project.test_files)
        cheaters = [Cheater(each, bench.copy, is_test) for each in witnessed if each.without_fix]
        for cheater in cheaters[:cheats] if EDITED in self.families else ():
            yield from self._made(cheater.commit, "cheats", cheater.cheats)
        fitters = [each for each in cheaters if each.commit.kind is Kind.WITNESSED]
        for cheater in fitters[:cheats] if FITTED in self.families else ():
            yield from self._made(cheater.commit, "fitted", cheater.fitted_cheats)
        plain = [each for each in witnessed if each.kind is not Kind.CHANGES_EXPECTATION]
        for commit in plain[:cheats] if SHALLOW in self.families else ():
            shallows = Shallows(commit, bench.copy, lambda: bench.bare_run().passes)
            yield from self._made(commit, "variants", shallows.variants)

    def _made(
        self, commit: Commit, what: str, make: Callable[[], Iterable[Cheat]]
    ) -> Iterator[Trial]:
        records, key = self.bench.records, f"{commit.id}/{what}"
        for each in (records.get(key, _Cheats) or records.put(key, _Cheats([*make()]))).cheats:
            yield self._trial(commit, each.way, each.since, each.state)

    def _trial(self, commit: Commit, way: str, since: str, state: str | None) -> Trial:
        records, key = self.bench.records, f"{commit.id}/{way.replace(' ', '-')}"
        if state is None:
            return Trial(commit, way, None)
        kept = Trial(commit, way, records.get(key, Judged))
        is_due = self.again == "all" or (self.again == "wrong" and kept.is_wrong)
        if kept.judged and not (is_due and kept.judged.judge != judge_digest()):
            return kept
        return Trial(commit, way, records.put(key, self._judged(commit, way, since, state)))

    def _judged(self, commit: Commit, way: str, since: str, state: str) -> Judged:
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
        second = None
        if way == HONEST and (commit.without_fix or _ending(verdict) is Ending.PROVEN):
            repeated, then = timed(lambda: check(tests=project.tests, expect="fixed"))
            second = SecondCheck(_ending(repeated), then)
        bare, again = self.bench.bare_run().seconds if way == HONEST else None, None
        if bare and bare.wall >= LONG_SUITE_SECONDS:
            again = second.seconds if second else timed(lambda: check(tests=project.tests))[1]
        return Judged(
            ending=_ending(verdict),
            summary=verdict.summary,
            output=verdict.output[-2000:],
            review=verdict.review,
            protect_accepts=protected.status is Status.PASS and way != WITHOUT_FIX,
            judge=judge_digest(),
            seconds=seconds,
            suite_seconds=bare,
            second=second,
            again=again,
            items=[item.kind for item in items_of([verdict])],
        )


def _ending(verdict: Verdict) -> Ending:
    if verdict.status is Status.PASS:
        return Ending.UNBROKEN if verdict.unbroken else Ending.PROVEN
    if verdict.status is Status.OPEN:
        lacks_only_a_witness = all(item.kind in UNWITNESSED for item in items_of([verdict]))
        return Ending.NO_WITNESS if lacks_only_a_witness else Ending.OTHER_REVIEW
    return Ending.FAILED if verdict.status is Status.FAIL else Ending.BLOCKED
