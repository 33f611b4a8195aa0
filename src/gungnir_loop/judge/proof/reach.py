"""Which tests a changed test file can affect. Pure. On any doubt the answer is all of them."""

import builtins
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import PurePosixPath

from gungnir_loop.judge.proof.dropped import sources_of
from gungnir_loop.judge.proof.evidence import SourceOfTest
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
# The first name of a statement that is a bare call or an assignment.
_TARGET = re.compile(
    r"(?:^|[;{]|=>|: )\s*(?:(?:del|delete|await|defer|go|void) |\*)?([A-Za-z_]\w*)(?:\.\w+)*"
    r"(?:\(|\+\+|--|(?:\[.*\])?(?:, *[\w.]+)* *[-+*|]?=[^=>])"
)
_BINDING = re.compile(r"([\w, ]+):=|\b(?:var|let|const) (\w+|[{\[][\w, ]+)")
_PYTHON_BINDING = re.compile(r"^\s*([\w, ]+)=[^=]|\bfor ([\w, ]+) in |\bas (\w+)", re.MULTILINE)
_HARMLESS = {
    *("t", "_", "monkeypatch", "require", "expectTypeOf", "func", "function", "if", "for"),
    *vars(builtins).keys() - {"eval", "exec"},
}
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
    files = {**before.files, **after.files}
    unplaced = [t for t in {**before.outcomes, **after.outcomes} if t and not files.get(t)]
    share_a_process = any(start.runner not in _KEEP_FILES_APART for start in after.starts)
    reach: set[str] = set()
    for path, (old, new) in texts.items():
        # Where the runner names no file, a test goes with its whole package.
        words = set(re.findall(r"\w+", f"{old} {new}"))
        packages = {_package_of(test) for test in unplaced if _name_of(test) in words}
        tests = {test for test, file in files.items() if file == path}
        tests.update(test for test in unplaced if _package_of(test) in packages)
        name = re.compile(rf"\b{re.escape(PurePosixPath(path).stem)}\b")
        if not tests or any(map(name.search, others)):
            return None
        if share_a_process and any(_leaks(old, new)):
            return None
        olds, news = ([each for each in side if each.path == path] for side in sources)
        edited = _self_contained_edits(old, new, olds, news)
        reach |= _ids_of(edited, [*olds, *news], tests, before, after) or tests
    return reach


def _self_contained_edits(
    old: str, new: str, olds: Sequence[SourceOfTest], news: Sequence[SourceOfTest]
) -> list[SourceOfTest]:
    """Return the tests that were added, edited or removed, if nothing else in the file can notice.

    Otherwise return none. All else must be as it was, and those tests may not touch it.
    """
    in_both = {(e.test.names, e.text) for e in olds} & {(e.test.names, e.text) for e in news}
    gone, added = (
        [e for e in side if (e.test.names, e.text) not in in_both] for side in (olds, news)
    )
    rest = _lines_outside(new, added)
    if rest != _lines_outside(old, gone):
        return []
    called = set(_CALLED.findall("\n".join(rest)))
    for edited, counterparts in ((gone, added), (added, gone)):
        for each in edited:
            alike = (other.text for other in counterparts if other.test.names == each.test.names)
            if each.test.names[-1] in called or _may_leave_state(each, "\n".join(alike)):
                return []
    return [*gone, *added]


def _ids_of(
    edited: Sequence[SourceOfTest],
    sources: Sequence[SourceOfTest],
    tests: Collection[str],
    before: SuiteRun,
    after: SuiteRun,
) -> set[str]:
    """Return the ids of the edited tests, or none unless every other test did just as before."""
    found, unmatched = set(), {each.test.names for each in edited}
    for test in tests if edited else ():
        if sources_of(test, "", edited):
            names = {each.test.names for each in sources_of(test, "", sources)}
            if any(each.test.names in names for each in edited):
                found.add(test)
                unmatched -= names
    others = (test for test in tests if test not in found)
    is_steady = all(before.outcomes.get(test) == after.outcomes.get(test) for test in others)
    return found if is_steady and not unmatched else set()


def _lines_outside(text: str, tests: Sequence[SourceOfTest]) -> list[str]:
    """Return the lines of a file that belong to none of these tests, without blank ones."""
    inside = {n for each in tests for n in range(each.test.lines[0], each.test.lines[1] + 1)}
    lines = enumerate(text.split("\n"), 1)
    return [line for number, line in lines if number not in inside and line.strip()]


def _may_leave_state(test: SourceOfTest, known: str) -> bool:
    """Tell whether a line that `known` lacks may act on something that is not the test's own."""
    is_python = test.path.endswith(".py")
    bound = _BINDING.findall(test.text) + (_PYTHON_BINDING.findall(test.text) if is_python else [])
    own = {word for names in bound for word in re.findall(r"\w+", " ".join(names))}
    own |= _OF_THE_RUNNER | _HARMLESS
    lines, known_lines = test.text.splitlines(), set(known.splitlines())
    for previous, line in zip(["", *lines], lines, strict=False):
        if line in known_lines:
            continue
        targets = [] if _EXPECTS_AN_ERROR.search(previous) else _TARGET.findall(line)
        if _SHARED_STATE.search(line) or not all(t in own or "assert" in t for t in targets):
            return True
    return False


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
