"""Which tests a changed test file can affect. Pure. On any doubt the answer is all of them."""

import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import PurePosixPath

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


def affected_tests(
    texts: Mapping[str, tuple[str, str]], others: Collection[str], before: SuiteRun, after: SuiteRun
) -> set[str] | None:
    """Return the tests that the changed test files can affect, or None if that may be any.

    `texts` are the changed test files, old and new, and `others` the unchanged ones.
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
        reach |= tests
    return reach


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
