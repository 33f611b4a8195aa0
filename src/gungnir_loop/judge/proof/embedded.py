"""Tests that share a file with code, as doctests and Rust's `mod tests` do. Pure."""

import re

import attrs

from gungnir_loop.judge.proof.evidence import Evidence, SortedChanges
from gungnir_loop.runners import FAIL, PASS
from gungnir_loop.suites.suite_run import SuiteRun


def fresh_embedded_tests(evidence: Evidence) -> set[str]:
    """Return the tests in files of code that are new or were edited."""
    keys = {
        key
        for old, new in evidence.changes.embedded
        for key, source in new.tests.items()
        if old.tests.get(key) != source
    }
    return {test for test, key in evidence.after.embedded.items() if key in keys}


def as_written(evidence: Evidence) -> SuiteRun:
    """Return the replay, with embedded tests judged as they were written.

    The replay has the new tests of a file of code, so these are compared by their source.
    """
    before, replay, changes = evidence.before, evidence.replay, evidence.changes
    if not changes.embedded:
        return replay
    edited, loosened, removed, renamed = _embedded_fates(changes)
    outcomes = dict(replay.outcomes)
    for test, key in replay.embedded.items():
        if key in (edited if before.outcomes.get(test) == FAIL else loosened):
            outcomes[test] = FAIL
    if not before.has_tests:  # Nothing compiled, so only their source shows that they were there.
        outcomes |= dict.fromkeys(sorted(removed - renamed.keys()), FAIL)
    passing = {key for test, key in replay.embedded.items() if outcomes.get(test) == PASS}
    names = {_last_word(old) for old, new in renamed.items() if new in passing}
    outcomes |= {t: PASS for t in before.passing if t not in outcomes and _last_word(t) in names}
    return attrs.evolve(replay, outcomes=outcomes)


def _embedded_fates(changes: SortedChanges) -> tuple[set[str], set[str], set[str], dict[str, str]]:
    """Return the keys that were edited, that lost an assertion, that are gone, and that were
    renamed.
    """
    edited, loosened, removed = set(), set(), set()
    renamed: dict[str, str] = {}
    newcomers = {
        key: set(claims)
        for old, new in changes.embedded
        for key, claims in new.expectations.items()
        if key not in old.tests
    }
    for old, new in changes.embedded:
        for key, source in old.tests.items():
            claims = set(old.expectations.get(key, ()))
            if key not in new.tests and claims:
                removed.add(key)
                renamed.update((key, heir) for heir, its in newcomers.items() if claims <= its)
            elif new.tests.get(key, source) != source:
                edited.add(key)
                if claims - set(new.expectations.get(key, ())):
                    loosened.add(key)
    return edited, loosened, removed, renamed


def with_grafts_named(after: SuiteRun, run: SuiteRun) -> SuiteRun:
    """Add each grafted test's outcome under the id that it has in the work.

    A grafted test may have another id than in its own place, but it has the same key.
    """
    by_key = {key: run.outcomes[test] for test, key in run.embedded.items()}
    by_key |= {key: FAIL for test, key in run.embedded.items() if run.outcomes[test] == FAIL}
    named = {test: by_key[key] for test, key in after.embedded.items() if key in by_key}
    return attrs.evolve(run, outcomes={**run.outcomes, **named})


def _last_word(name: str) -> str:
    return re.split(r"\W", name)[-1]
