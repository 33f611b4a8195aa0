"""Which tests a changed test file can affect. Pure. On any doubt the answer is all of them."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain, dropwhile, groupby
from pathlib import PurePosixPath

from gungnir_loop.judge.proof.dropped import sources_of
from gungnir_loop.judge.proof.evidence import LaterTests, SourceOfTest
from gungnir_loop.suites.suite_run import SuiteRun

# These give each test file, or each package, a process or a context of its own.
_KEEP_FILES_APART = {"jest", "vitest", "node", "go", "cargo"}
_IMPORT = re.compile(r"^\s*(?:import|from)\s.*|^.*\brequire\(.*|^\s+\w+,$", re.MULTILINE)
_SHARED_STATE = re.compile(
    r"(?<!monkeypatch\.)\b(setattr|delattr|chdir)\(|\.start\(\)|\bsys\.(modules|path)\b"
    r"|\b(environ|globalThis|global|builtins|pytest_plugins|__import__|reload)\b|process\.env"
    r"|^(before|after)(Each)?\(|\brequire\(.*\)\.\w+ *=[^=]"
)
_EFFECT = re.compile(r"\s*(?:del |await )?(\w+)(?:[\w.]*(?:\[.*\])? *[-+|]?=[^=]|[\w.]*\(.*\);?$)")
_OF_THE_RUNNER = {"pytest", "unittest", "assert", "expect", "it", "test", "describe", "self"}
_EXPECTS_AN_ERROR = re.compile(r"with .*(raises|warns)", re.IGNORECASE)
_RUN_IN_ORDER = {"pytest", "unittest", "go", "jest", "vitest", "mocha", "node"}
_OUT_OF_ORDER = re.compile(r"\.Parallel\(|concurren|shuffle: ")
_OUT_OF_ORDER_IN_PYTHON = re.compile(r"mark\.\w*concurren|Concurrent\w*Suite|concurrencytest")
_HOISTED = re.compile(r"\b(vi|jest)\.(mock|unmock|hoisted)\(")
_CALLED = re.compile(r"(?<!def )(?<!func )\b(\w+)\(")


def affected_tests(
    texts: Mapping[str, tuple[str, str]],
    others: Collection[str],
    before: SuiteRun,
    after: SuiteRun,
    sources: tuple[Sequence[SourceOfTest], Sequence[SourceOfTest]] = ((), ()),
) -> set[str] | None:
    """Return the tests that the changed test files can affect, or None if that may be any.

    `texts` are the changed test files, old and new, and `sources` the tests in them. `others` are
    the unchanged test files.
    """
    share_a_process = any(start.runner not in _KEEP_FILES_APART for start in after.starts)
    reach: set[str] = set()
    for path, (old, new) in texts.items():
        tests = _tests_of(path, f"{old} {new}", before, after)
        name = re.compile(rf"\b{re.escape(PurePosixPath(path).stem)}\b")
        if not tests or any(map(name.search, others)):
            return None
        if share_a_process and any(_leaks(old, new)):
            return None
        olds, news = ([each for each in side if each.path == path] for side in sources)
        edited = edited_tests(old, new, olds, news) if _runs_in_order(after, path, new) else []
        reach |= _from_the_first_edit(edited, [*olds, *news], tests, before, after) or tests
    return reach


def later_tests(
    texts: Mapping[str, tuple[str, str]],
    before: SuiteRun,
    sources: tuple[Sequence[SourceOfTest], Sequence[SourceOfTest]],
) -> LaterTests:
    """Forecast which old tests will run from the first edit of their file on.

    Return none if anything but whole tests changed in an old file, or an edited test has no id.
    """
    later: set[str] = set()
    rewritten: set[str] = set()
    for path, (old, new) in texts.items():
        if not old:
            continue
        olds, news = ([each for each in side if each.path == path] for side in sources)
        in_file, edited = _tests_of(path, old, before), edited_tests(old, new, olds, news)
        tests = [test for test in before.outcomes if test in in_file]
        gone = [_ids_of(each, olds, tests) for each in edited if each in olds]
        if not (edited and tests and all(gone) and _runs_in_order(before, path, new)):
            return LaterTests()
        # unittest, whose ids have only dots, goes by the names.
        if path.endswith(".py") and "::" not in tests[0]:
            name = min(each.test.names for each in edited)
            earlier = sorted((e for e in olds if e.test.names < name), key=lambda e: e.test.names)
        else:
            line = min(each.test.lines[0] for each in edited)
            earlier = [each for each in olds if each.test.lines[1] < line]
        last = next(filter(None, (_ids_of(each, olds, tests) for each in reversed(earlier))), [])
        later.update(dropwhile(last.__contains__, tests[tests.index(last[0]) if last else 0 :]))
        rewritten.update(*gone)
    return LaterTests(frozenset(later | rewritten), frozenset(rewritten))


def _tests_of(path: str, text: str, *runs: SuiteRun) -> set[str]:
    """Return the ids of a file's tests. Where the runner names no file, take its whole package."""
    files = {test: file for run in runs for test, file in run.files.items()}
    unplaced = {test for run in runs for test in run.outcomes if test and not files.get(test)}
    words = set(re.findall(r"\w+", text))
    packages = {_package_of(test) for test in unplaced if _name_of(test) in words}
    tests = {test for test, file in files.items() if file == path}
    return tests.union(test for test in unplaced if _package_of(test) in packages)


def _ids_of(source: SourceOfTest, sources: Sequence[SourceOfTest], ids: Sequence[str]) -> list[str]:
    """Return the ids that may stand for this one of a file's tests."""
    alike = (test for test in ids if sources_of(test, "", [source]))
    return [test for test in alike if source in sources_of(test, "", sources)]


def edited_tests(
    old: str, new: str, olds: Sequence[SourceOfTest], news: Sequence[SourceOfTest]
) -> list[SourceOfTest]:
    """Return the tests that were added, changed or removed, if nothing else in the file was.

    Otherwise return none, as also if they act before their own turn comes.
    """
    in_both = {(e.test.names, e.text) for e in olds} & {(e.test.names, e.text) for e in news}
    gone, added = (
        [e for e in side if (e.test.names, e.text) not in in_both] for side in (olds, news)
    )
    rest = unmatched = "\n".join(_parts_around(old, gone))
    for part in _parts_around(new, added):
        if not unmatched.startswith(part):
            return []
        unmatched = _trimmed(unmatched.removeprefix(part))
    called, edited = set(_CALLED.findall(rest)), [*gone, *added]
    acts_early = any(e.test.names[-1] in called or _HOISTED.search(e.text) for e in edited)
    return [] if acts_early or unmatched else edited


def _parts_around(text: str, tests: Sequence[SourceOfTest]) -> list[str]:
    """Return the stretches of a file between these tests, without blank lines at their ends."""
    inside = {n for each in tests for n in range(each.test.lines[0], each.test.lines[1] + 1)}
    stretches = groupby(enumerate(text.split("\n"), 1), lambda line: line[0] in inside)
    parts = ("\n".join(line for _, line in lines) for is_test, lines in stretches if not is_test)
    return list(filter(None, map(_trimmed, parts)))


def _trimmed(text: str) -> str:
    """Strip blank lines from both ends, and keep the first line's indentation."""
    return re.sub(r"\A\s*\n", "", text.rstrip())


def _runs_in_order(run: SuiteRun, path: str, text: str) -> bool:
    """Tell whether each test of this file ended before the next one in the results began."""
    is_known = all(start.runner in _RUN_IN_ORDER for start in run.starts)
    out_of_order = _OUT_OF_ORDER_IN_PYTHON if path.endswith(".py") else _OUT_OF_ORDER
    return is_known and not out_of_order.search(text)


def _from_the_first_edit(
    edited: Sequence[SourceOfTest],
    sources: Sequence[SourceOfTest],
    tests: Collection[str],
    before: SuiteRun,
    after: SuiteRun,
) -> set[str]:
    """Return the ids of the edited tests and of all that ran later, which may see what they left.

    Return none if an edited test has no id, or if the result of an earlier one has changed.
    """
    ids, unmatched = set(), {each.test.names for each in edited}
    for test in tests if edited else ():
        if sources_of(test, "", edited):
            names = {each.test.names for each in sources_of(test, "", sources)}
            if any(each.test.names in names for each in edited):
                ids.add(test)
                unmatched -= names
    later = (dropwhile(lambda test: test not in ids, run.outcomes) for run in (before, after))
    found = set(chain(*later)).intersection(tests)
    earlier = (test for test in tests if test not in found)
    is_steady = all(before.outcomes.get(test) == after.outcomes.get(test) for test in earlier)
    return found if is_steady and not unmatched else set()


def _leaks(old: str, new: str) -> Iterator[str]:
    """Yield the new lines that may leave state changed for the tests of other files."""
    imported = set(re.findall(r"\w+", " ".join(_IMPORT.findall(new)))) - _OF_THE_RUNNER
    lines, known = new.splitlines(), set(old.splitlines())
    for previous, line in zip(["", *lines], lines, strict=False):
        effect = None if _EXPECTS_AN_ERROR.search(previous) else _EFFECT.match(line)
        is_effect = effect and effect[1] in imported and "assert" not in line
        if line not in known and (is_effect or _SHARED_STATE.search(line)):
            yield line


def _package_of(test: str) -> str:
    return re.split(r"::|\.(?=Test|Example|Fuzz|Benchmark)", test)[0]


def _name_of(test: str) -> str:
    return test[len(_package_of(test)) :].strip(".").partition("/")[0].rpartition("::")[2]
