"""Which files are test files: tests, their fixtures and stored snapshots, and runner settings."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import PurePosixPath

from gungnir_loop.checks import Settings
from gungnir_loop.contract.patterns import matcher
from gungnir_loop.runners import Runner
from gungnir_loop.suites.checkers import starts_a_checker
from gungnir_loop.suites.suite_run import SuiteRun

_TEST_FOLDERS = {"test", "tests", "Tests", "spec", "specs", "e2e"}
_FIXTURE_FOLDERS = {"fixtures", "snapshots", "cassettes", "golden", "expected", "testing"}
_MANIFESTS = ("package.json", "pyproject.toml", "setup.py", "Cargo.toml", "go.mod", "pom.xml")
_COMMON_SUPPORT_FILES = (
    *("/test/", "/tests/", "**/src/test/", "/fixtures/", "__*tests__/", "__fixtures__/"),
    *("__mocks__/", "__snapshots__/", "testdata/", "test[-_]data/", "test[-_]fixtures/"),
    *("testutil/", "testutils/", "test[-_]utils/", "test[-_]helpers/"),
    *("*.snap", "*.golden", "*.expected", "*.expected.*", "*.approved.*"),
    *("test*.sh", "*[-_.]test.sh", "*[-_.]tests.sh", "runtests.*", "*.bats", "*_spec.rb"),
    *(f"*_test.{ending}" for ending in ("c", "cc", "cpp", "rb", "exs", "dart", "lua")),
)
_SOURCE = re.compile(
    r"\.(pyx?|[cm]?[jt]sx?|vue|svelte|go|rs|java|kt|scala|groovy|clj|cs|fs|rb|php|pl|pm|lua|exs?"
    r"|erl|hs|ml|swift|dart|zig|c|cc|cpp|cxx|h|hpp|m|r|jl|sh|bash)$",
    re.IGNORECASE,
)
_SCRIPT = re.compile(r"[\w./-]+\.\w+|\./[\w./-]+")
_NAMES_A_CHECK = re.compile(r"(?<![a-z])(test|check|spec|verify)s?(?![a-z])", re.IGNORECASE)
_NAMES_ONLY_A_TEST = re.compile(
    r"(?<![a-z])tests?(?![a-z])|(^|/)(check|spec|verify)s?[./]|[._]spec\.", re.IGNORECASE
)
_BEFORE_A_SCRIPT = re.compile(
    r"(python|pypy|lua|php)[\d.]*|(ba|z|da)?sh|node|tsx|ts-node|bun|deno|ruby|perl|Rscript"
    r"|run|exec|env|time|source|\d+s?|"  # The last two are for `timeout 60` and `.`
)


def is_source(path: str) -> bool:
    """Return whether the file's ending is that of source code, in any common language."""
    return _SOURCE.search(path) is not None


class Conventions:
    """Tells test files from code, by their names and by what the runs before and after showed."""

    def __init__(
        self,
        settings: Settings,
        runners: Sequence[Runner],
        before: SuiteRun,
        after: SuiteRun,
        paths: Collection[str],
    ) -> None:
        given = settings.get("paths", ())
        self._is_given = matcher(given)
        self.is_given_as_code = matcher(each[1:] for each in given if each.startswith("!"))
        self._is_named_as_test = matcher(each for runner in runners for each in runner.test_files)
        support = (each for runner in runners for each in runner.support_files)
        self._is_support = matcher([*_COMMON_SUPPORT_FILES, *support])
        self._reported = _test_files_of(before) | _test_files_of(after)
        self._reported_folders = {PurePosixPath(file).parent for file in self._reported}
        self._reported_endings = {PurePosixPath(file).suffix for file in _test_files_of(before)}
        code_with_tests = {run.files.get(test) for run in (before, after) for test in run.embedded}
        scripts = set(_test_scripts_in(settings["tests"])) - code_with_tests
        self._named = {*before.support, *after.support, *scripts}
        self._paths = paths
        self._folders: dict[PurePosixPath, bool] = {}

    def holds_tests(self, path: str) -> bool:
        """Return whether a runner found tests in this file, or would by its name."""
        return path in self._reported or self._is_named_as_test(path)

    def is_test_file(self, path: str) -> bool:
        """Return whether the file holds tests, or supports or configures them."""
        file = PurePosixPath(path)
        # Such as `src/test_runner.py`, where the runner finds its tests elsewhere.
        is_only_named_like_one = (
            file.suffix in self._reported_endings and file.parent not in self._reported_folders
        )
        return not self.is_given_as_code(path) and (
            self._is_given(path)
            or (self.holds_tests(path) and not is_only_named_like_one)
            or path in self._named
            or self._is_support(path)
            or any(map(self._is_test_folder, file.parents))
        )

    def _is_test_folder(self, folder: PurePosixPath) -> bool:
        """Tell a folder of tests by more than its name, since `django/test` is code."""
        if folder.name in _FIXTURE_FOLDERS:
            places = {folder} if folder.name == "testing" else {folder, folder.parent}
            return not places.isdisjoint(self._reported_folders)
        if folder.name in _TEST_FOLDERS and folder not in self._folders:
            beside = (str(folder.parent / name) in self._paths for name in _MANIFESTS)
            inside = (path for path in self._paths if path.startswith(f"{folder}/"))
            is_beside_manifest = folder.name.startswith("test") and any(beside)
            self._folders[folder] = is_beside_manifest or any(map(self.holds_tests, inside))
        return self._folders.get(folder, False)


def _test_files_of(run: SuiteRun) -> set[str]:
    return {file for test, file in run.files.items() if test not in run.embedded} - {""}


def _test_scripts_in(command: str) -> Iterator[str]:
    """Yield the files that a command names and that test the code, going by their names.

    `spell_check.py` is one if the command runs it, and not if it is only another program's input.
    """
    for step in re.split(r"[;&|\n]", command):
        words = [word for word in step.split() if not re.match(r"\w+=", word)]
        if starts_a_checker(words):
            continue
        is_run = True
        for word in words:
            names_a_test = _NAMES_A_CHECK if is_run else _NAMES_ONLY_A_TEST
            for path in filter(names_a_test.search, _SCRIPT.findall(word)):
                yield str(PurePosixPath(path))
            if not word.startswith("-"):
                is_run = bool(_BEFORE_A_SCRIPT.fullmatch(PurePosixPath(word).name))
