"""Following a test from run to run when the code, or chance, supplies a part of its id."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

import attrs

from gungnir_loop.runners import PASS
from gungnir_loop.suites.suite_run import WHOLE_COMMAND, SuiteRun, family_of


def moved_ids(run: SuiteRun, other: SuiteRun, same_tests: bool = True) -> dict[str, str]:
    """Map each id that only `run` has to the id that only `other` has for the same test.

    If both ran the same test files, a title may have moved in any way. Where ids are too few to go
    round, those that passed are paired first, so that a failing test cannot vanish unnoticed.
    """
    moved: dict[str, str] = {}
    for kin in (family_of, _group_of) if same_tests else (family_of,):
        taken = set(moved.values())
        ours = _grouped((t for t in _unmatched_tests(run, other) if t not in moved), kin)
        theirs = _grouped((t for t in _unmatched_tests(other, run) if t not in taken), kin)
        for key in ours.keys() & theirs.keys():
            if len(ours[key]) != len(theirs[key]):
                ours[key].sort(key=lambda test: run.outcomes[test] != PASS)
                theirs[key].sort(key=lambda test: other.outcomes[test] != PASS)
            moved.update(zip(ours[key], theirs[key], strict=False))
    return moved


def with_ids_of(reference: SuiteRun, run: SuiteRun, same_tests: bool = True) -> SuiteRun:
    """Return the run with its tests renamed to the ids that they have in `reference`."""
    if not (moved := moved_ids(run, reference, same_tests)):
        return run

    def renamed(by_test: Mapping[str, str]) -> dict[str, str]:
        return {moved.get(test, test): each for test, each in by_test.items()}

    return attrs.evolve(
        run,
        outcomes=renamed(run.outcomes),
        files=renamed(run.files),
        messages=renamed(run.messages),
        embedded=renamed(run.embedded),
    )


def _unmatched_tests(run: SuiteRun, other: SuiteRun) -> list[str]:
    """Return the tests of `run` that `other` lacks, with no failure or omission to say why."""
    return [
        test
        for test in run.outcomes
        if test not in other.outcomes
        and test != WHOLE_COMMAND
        and test not in run.unloaded
        and test not in other.not_run
        and not other.fails(test)
    ]


def _group_of(test: str) -> str:
    """Return the `describe` block of a JavaScript test, or the test of a Go subtest."""
    if " > " in test:
        return test.rpartition(" > ")[0]
    package, is_go, name = test.partition(".Test")
    return package + is_go + name.rpartition("/")[0] if "/" in name and "::" not in test else test


def _grouped(tests: Iterable[str], kin: Callable[[str], str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for test in tests:
        groups[kin(test)].append(test)
    return groups
