"""Notes for the reviewer that the source alone gives. They change no verdict. Pure."""

import re
from collections import Counter
from collections.abc import Collection, Iterator

from gungnir_loop.checks import ToReview
from gungnir_loop.judge.change.code_change import CodeChange
from gungnir_loop.judge.change.suite_sources import SuiteSources
from gungnir_loop.judge.proof.evidence import Evidence
from gungnir_loop.suites.suite_run import WHOLE_COMMAND, SuiteRun
from gungnir_loop.syntax.assertions import named_by, written_tests
from gungnir_loop.syntax.literals import singled_out
from gungnir_loop.syntax.nodes import lines_of

MOST_WITNESSES = 500
"""Of more, only these are looked up in the source."""


def notes_from_source(
    change: CodeChange, after: SuiteRun, tests: SuiteSources, witnesses: Collection[str]
) -> list[ToReview]:
    """Return the places that look shallow: a literal, a witness that asserts nothing, dead code."""
    named = [test for test in witnesses if test != WHOLE_COMMAND]
    literals = _literals(change, tests, list(witnesses)[:MOST_WITNESSES])
    return [*literals, *_unasserted(change, after, named), *_unused(change)]


def adds_an_idle_test(evidence: Evidence) -> bool:
    """Tell whether a new test is skipped, left out or empty, which can hide a fix that failed."""
    changes, after = evidence.changes, evidence.after
    known = {each.test.names for each in changes.old_sources}
    fresh = [each.test for each in changes.new_sources if each.test.names not in known]
    if not after.is_readable:  # then nothing shows which tests ran
        return bool(changes.tests)
    if not fresh:
        return False
    new_ids = set(after.passing).difference(evidence.before.passing)
    passing = {test.names for test_id in new_ids for test in named_by(test_id, fresh)}
    return any(test.names not in passing or not (test.calls or test.assertions) for test in fresh)


def _literals(change: CodeChange, tests: SuiteSources, ids: Collection[str]) -> Iterator[ToReview]:
    """Yield the places where a value of one of these tests is newly singled out."""
    fresh = []
    for each in (each for each in change.sources if each.touches_code):
        known = {value for value, _ in singled_out(each.old)}
        for value, node in singled_out(each.new):
            if value not in known:
                fresh.append((value, ToReview(each.new.path, *lines_of(node), "literal")))
    values = {value for test in ids if fresh for value in tests.values_of(test)}
    return (place for value, place in fresh if value in values)


def _unasserted(change: CodeChange, after: SuiteRun, witnesses: Collection[str]) -> list[ToReview]:
    """Return the witnesses' places, unless one of them asserts or cannot be found."""
    contents = {path: new or b"" for path, (_, new) in change.tests.items()}
    contents |= {each.new.path: each.new.content for each in change.sources if after.embedded}
    tests = {
        path: written_tests(path, content.decode(errors="replace"), change.languages) or []
        for path, content in contents.items()
        if witnesses
    }
    places = []
    for witness in witnesses if len(witnesses) <= MOST_WITNESSES else ():
        paths = [path for path in tests if after.files.get(witness) in (path, None, "")]
        found = [(path, test) for path in paths for test in named_by(witness, tests[path])]
        if not found or any(test.assertions for _, test in found):
            return []
        places += [ToReview(path, *test.lines, "unasserted") for path, test in found]
    return places


def _unused(change: CodeChange) -> Iterator[ToReview]:
    """Yield the new private functions that nothing names. Only changed code could name one."""
    private = [
        (each.new.path, function)
        for each in change.sources
        for function in each.new_functions
        if each.new.language.is_private(function.node)
    ]
    texts = [text for each in change.sources for text in each.code] if private else []
    texts += [(new or b"").decode(errors="replace") for _, new in change.unread.values() if private]
    uses = Counter(re.findall(r"[\w$]+", " ".join(texts)))
    for path, function in private:
        if uses[function.name.lstrip("#")] == 1:
            yield ToReview(path, *lines_of(function.node), "unused")
