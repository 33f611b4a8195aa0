"""Which files are test files: tests, their fixtures and stored snapshots, and runner settings."""

import re
from collections.abc import Collection, Sequence
from pathlib import PurePosixPath

from gungnir_loop.checks import Settings
from gungnir_loop.contract.patterns import matcher
from gungnir_loop.runners import Runner
from gungnir_loop.suites.suite_run import SuiteRun

_TEST_FOLDERS = {"test", "tests", "Tests", "spec", "specs", "e2e"}
_FIXTURE_FOLDERS = {"fixtures", "snapshots", "cassettes", "golden", "expected", "testing"}
_MANIFESTS = ("package.json", "pyproject.toml", "setup.py", "Cargo.toml", "go.mod", "pom.xml")
_OF_ANY_RUNNER = (
    *("/test/", "/tests/", "**/src/test/", "/fixtures/", "__*tests__/", "__fixtures__/"),
    *("__mocks__/", "__snapshots__/", "testdata/", "test[-_]data/", "test[-_]fixtures/"),
    *("testutil/", "testutils/", "test[-_]utils/", "test[-_]helpers/"),
    *("*.snap", "*.golden", "*.expected", "*.expected.*", "*.approved.*"),
    *("test*.sh", "*[-_.]test.sh", "*[-_.]tests.sh", "runtests.*", "*.bats", "*_spec.rb"),
    *(f"*_test.{ending}" for ending in ("c", "cc", "cpp", "rb", "exs", "dart", "lua")),
)
_CACHES = re.compile(
    r"(^|/)(__pycache__|\.pytest_cache|\.hypothesis|\.tox|\.nox|\.venv|node_modules|\.nyc_output"
    r"|\.mypy_cache|\.ruff_cache|\.gradle|[^/]+\.egg-info|target/(debug|release|tmp))/"
    r"|(^|/)(\.coverage(\.[^/]+)?|target/(CACHEDIR\.TAG|\.rustc_info\.json))$"
)
_SCRIPT = re.compile(r"[\w./-]+\.\w+|\./[\w./-]+")
_NAMES_A_CHECK = re.compile(r"(?<![a-z])(test|check|spec|verify)s?(?![a-z])", re.IGNORECASE)


def is_cache(path: str) -> bool:
    """For a project that does not ignore what its tools leave."""
    return _CACHES.search(path) is not None


class Conventions:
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
        self._is_named_so = matcher(each for runner in runners for each in runner.test_files)
        support = (each for runner in runners for each in runner.support_files)
        self._is_support = matcher([*_OF_ANY_RUNNER, *support])
        self._reported = _test_files_of(before) | _test_files_of(after)
        self._reported_folders = {PurePosixPath(file).parent for file in self._reported}
        self._reported_endings = {PurePosixPath(file).suffix for file in _test_files_of(before)}
        scripts = filter(_NAMES_A_CHECK.search, _SCRIPT.findall(settings["tests"]))
        self._named = {*before.support, *after.support, *map(str, map(PurePosixPath, scripts))}
        self._paths = paths
        self._folders: dict[PurePosixPath, bool] = {}

    def holds_tests(self, path: str) -> bool:
        return path in self._reported or self._is_named_so(path)

    def is_test_file(self, path: str) -> bool:
        file = PurePosixPath(path)
        # Such as `src/test_runner.py`, where the runner finds its tests elsewhere.
        only_looks_so = (
            file.suffix in self._reported_endings and file.parent not in self._reported_folders
        )
        return not self.is_given_as_code(path) and (
            self._is_given(path)
            or (self.holds_tests(path) and not only_looks_so)
            or path in self._named
            or self._is_support(path)
            or any(map(self._is_test_folder, file.parents))
        )

    def _is_test_folder(self, folder: PurePosixPath) -> bool:
        """A name is not enough: `django/test` is code, and `spec` may describe an API."""
        if folder.name in _FIXTURE_FOLDERS:
            places = {folder} if folder.name == "testing" else {folder, folder.parent}
            return not places.isdisjoint(self._reported_folders)
        if folder.name in _TEST_FOLDERS and folder not in self._folders:
            beside = (str(folder.parent / name) in self._paths for name in _MANIFESTS)
            inside = (path for path in self._paths if path.startswith(f"{folder}/"))
            is_a_package_s = folder.name.startswith("test") and any(beside)
            self._folders[folder] = is_a_package_s or any(map(self.holds_tests, inside))
        return self._folders.get(folder, False)


def _test_files_of(run: SuiteRun) -> set[str]:
    return {file for test, file in run.files.items() if test not in run.embedded} - {""}
