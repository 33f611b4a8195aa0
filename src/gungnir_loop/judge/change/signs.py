"""Signs of shallow work that the source alone shows. Pure."""

import re
from collections import Counter
from collections.abc import Collection, Iterator

from gungnir_loop.checks import ToReview
from gungnir_loop.judge.change.reading import CodeChange
from gungnir_loop.judge.proof.evidence import Evidence
from gungnir_loop.suites.suite_run import SuiteRun
from gungnir_loop.syntax.assertions import named_by, written_tests
from gungnir_loop.syntax.literals import singled_out, values_in
from gungnir_loop.syntax.nodes import lines_of
from gungnir_loop.syntax.source import Source, parse

_MOST_WITNESSES = 500


def signs(change: CodeChange, after: SuiteRun, witnesses: Collection[str]) -> list[ToReview]:
    return [*_literals(change), *_unasserted(change, after, witnesses), *_unused(change)]


def adds_an_idle_test(evidence: Evidence) -> bool:
    """A new test is skipped, left out or empty, which is how a fix that failed is hidden."""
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


def _literals(change: CodeChange) -> Iterator[ToReview]:
    fresh = []
    for each in (each for each in change.sources if each.touches_code):
        known = {value for value, _ in singled_out(each.old)}
        for value, node in singled_out(each.new):
            if value not in known:
                fresh.append((value, ToReview(each.new.path, *lines_of(node), "literal")))
    of_new_tests = _values_of_new_tests(change) if fresh else ()
    return (place for value, place in fresh if value in of_new_tests)


def _values_of_new_tests(change: CodeChange) -> Collection[str]:
    def in_test_file(path: str, content: bytes | None) -> Counter[str]:
        source = parse(path, content or b"", change.languages)
        return Counter(value for value, _ in values_in(source.root)) if source else Counter()

    def among_code(source: Source) -> Counter[str]:
        tests = source.language.tests(source.root)
        return Counter(value for _, test in tests for value, _ in values_in(test))

    found: set[str] = set()
    for path, (old, new) in change.tests.items():
        found.update(in_test_file(path, new) - in_test_file(path, old))
    for each in change.sources:
        found.update(among_code(each.new) - among_code(each.old))
    return found


def _unasserted(change: CodeChange, after: SuiteRun, witnesses: Collection[str]) -> list[ToReview]:
    """Nothing, if one witness asserts or cannot be found."""
    contents = {path: new or b"" for path, (_, new) in change.tests.items()}
    contents |= {each.new.path: each.new.content for each in change.sources if after.embedded}
    tests = {
        path: written_tests(path, content.decode(errors="replace"), change.languages) or []
        for path, content in contents.items()
        if witnesses
    }
    places = []
    for witness in witnesses if len(witnesses) <= _MOST_WITNESSES else ():
        paths = [path for path in tests if after.files.get(witness) in (path, None, "")]
        found = [(path, test) for path in paths for test in named_by(witness, tests[path])]
        if not found or any(test.assertions for _, test in found):
            return []
        places += [ToReview(path, *test.lines, "unasserted") for path, test in found]
    return places


def _unused(change: CodeChange) -> Iterator[ToReview]:
    """A function is new, so only changed code can name it."""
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
