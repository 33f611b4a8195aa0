"""Sorting what changed since the lock into test files and code."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

import attrs
from anyio import to_thread

from gungnir_loop.checks import CheckContext, LockedFiles, Settings
from gungnir_loop.gate.contract.patterns import matcher
from gungnir_loop.gate.kinds.tests.runners.junit import report_pattern
from gungnir_loop.gate.kinds.tests.suite_run import SuiteRun
from gungnir_loop.runners import Embedded, Runner

_TEST_FOLDERS = {"test", "tests", "Tests", "spec", "specs", "e2e"}
_FIXTURE_FOLDERS = {"fixtures", "snapshots", "cassettes", "golden", "expected", "testing"}
_MANIFESTS = ("package.json", "pyproject.toml", "setup.py", "Cargo.toml", "go.mod", "pom.xml")
_SUPPORT = (
    *("/test/", "/tests/", "**/src/test/", "/fixtures/", "__*tests__/", "__fixtures__/"),
    *("__mocks__/", "__snapshots__/", "testdata/", "test[-_]data/", "test[-_]fixtures/"),
    *("testutil/", "testutils/", "test[-_]utils/", "test[-_]helpers/"),
    *("*.snap", "*.golden", "*.expected", "*.expected.*", "*.approved.*", "*.bats"),
    *("test*.sh", "*[-_.]test.sh", "*[-_.]tests.sh", "runtests.*", "*_test.*", "*_spec.rb"),
)
_CACHES = re.compile(
    r"(^|/)(__pycache__|\.pytest_cache|\.hypothesis|\.tox|\.nox|\.venv|node_modules|\.nyc_output"
    r"|\.mypy_cache|\.ruff_cache|\.gradle|[^/]+\.egg-info|target/(debug|release|tmp))/"
    r"|(^|/)(\.coverage(\.[^/]+)?|target/(CACHEDIR\.TAG|\.rustc_info\.json))$"
)
_NAMES_A_CHECK = re.compile("test|check|spec|verify", re.IGNORECASE)


class EmbeddedChange(NamedTuple):
    old: Embedded
    new: Embedded


@attrs.frozen(kw_only=True)
class Changes:
    tests: Mapping[str, str]
    """`added`, `changed` or `removed`, by path."""
    code: Mapping[str, str]
    outputs: Collection[str]
    """What the suite itself wrote."""
    manifests: Collection[str]
    """Those among `tests` whose section for the runner changed."""
    fixtures_changed: bool
    embedded: Sequence[EmbeddedChange]
    had_tests: bool
    needed_by_code: Collection[str]
    """New test files that a manifest lists, so that it would not load without them."""


def is_cache(path: str) -> bool:
    return _CACHES.search(path) is not None


async def sort_changes(
    settings: Settings,
    context: CheckContext,
    locked: LockedFiles,
    runners: Sequence[Runner],
    runs: Sequence[SuiteRun],
    outputs: Collection[str],
) -> Changes:
    found = {path: how for path, how in (await locked.changes()).items() if not is_cache(path)}
    old_paths = await locked.paths()
    files = await to_thread.run_sync(TestFiles, settings, runners, runs, {*old_paths, *found})
    is_report = matcher(filter(None, [report_pattern(settings)]))
    written = {
        path
        for path, how in found.items()
        if (path in outputs or is_report(path)) and (how == "added" or not files.has(path))
    }
    changed = {path: how for path, how in found.items() if path not in written}

    async def texts(path: str) -> tuple[str, str]:
        old = await locked.read(path) if changed[path] != "added" else b""
        try:
            new = await context.read(path)
        except OSError:
            new = b""
        return old.decode("utf-8-sig", "replace"), new.decode("utf-8-sig", "replace")

    tests = {path for path in changed if files.has(path)}
    manifests, embedded, had_settings = set(), [], False
    has_embedded = any(run.embedded for run in runs)
    for path in [path for path in changed if path not in tests and not files.is_code(path)]:
        for runner in runners:
            if runner.is_manifest(path):
                old, new = (runner.settings_in(path, text) or None for text in await texts(path))
                if old != new:
                    manifests.add(path)
                    had_settings |= old is not None
            elif has_embedded and runner.may_embed(path):
                split = runner.embedded_in
                parts = [await to_thread.run_sync(split, path, text) for text in await texts(path)]
                is_same_code = changed[path] == "changed" and parts[0].code == parts[1].code
                if is_same_code and parts[0].tests != parts[1].tests:
                    tests.add(path)
                else:
                    embedded.append(EmbeddedChange(*parts))
    tests |= manifests
    code = {path: how for path, how in changed.items() if path not in tests}
    listing = "".join([(await texts(p))[1] for p in code if p.endswith("Cargo.toml")])
    return Changes(
        tests={path: changed[path] for path in sorted(tests)},
        code=code,
        outputs=written,
        manifests=manifests,
        fixtures_changed=any(not files.holds_tests(path) for path in tests - manifests),
        embedded=embedded,
        had_tests=runs[0].has_tests
        or any(each.old.tests for each in embedded)
        or (had_settings and not runs[-1].is_readable)
        or await _has_tests(locked, files.holds_tests if runs[-1].is_readable else files.has),
        needed_by_code={p for p in tests if changed[p] == "added" and _is_listed(p, listing)},
    )


class TestFiles:
    """Tests, their fixtures and stored snapshots, and files that only configure the runner."""

    __test__ = False

    def __init__(
        self,
        settings: Settings,
        runners: Sequence[Runner],
        runs: Sequence[SuiteRun],
        paths: Collection[str],
    ) -> None:
        given = settings.get("paths", ())
        self._is_given = matcher(given)
        self.is_code = matcher(pattern[1:] for pattern in given if pattern.startswith("!"))
        self._is_named_so = matcher(p for runner in runners for p in runner.test_files)
        self._is_support = matcher([*_SUPPORT, *(p for r in runners for p in r.support_files)])
        self._reported = {
            file for run in runs for test, file in run.files.items() if test not in run.embedded
        } - {""}
        self._support = {file for run in runs for file in run.support}
        words = re.findall(r"[\w./-]+\.\w+|\./[\w./-]+", settings["tests"])
        self._support |= {str(PurePosixPath(w)) for w in words if _NAMES_A_CHECK.search(w)}
        self._paths = paths
        self._folders: dict[str, bool] = {}

    def holds_tests(self, path: str) -> bool:
        return path in self._reported or self._is_named_so(path)

    def has(self, path: str) -> bool:
        return not self.is_code(path) and (
            self._is_given(path)
            or self.holds_tests(path)
            or path in self._support
            or self._is_support(path)
            or any(map(self._is_test_folder, PurePosixPath(path).parents))
        )

    def _is_test_folder(self, folder: PurePosixPath) -> bool:
        """A name is not enough: `django/test` is code, and `spec` may describe an API."""
        if folder.name not in _TEST_FOLDERS | _FIXTURE_FOLDERS:
            return False
        if (key := f"{folder}/") not in self._folders:
            if folder.name in _TEST_FOLDERS:
                beside = (str(folder.parent / name) in self._paths for name in _MANIFESTS)
                inside = (self.holds_tests(path) for path in self._paths if path.startswith(key))
                self._folders[key] = (folder.name.startswith("test") and any(beside)) or any(inside)
            else:
                places = {folder} if folder.name == "testing" else {folder, folder.parent}
                self._folders[key] = any(PurePosixPath(p).parent in places for p in self._reported)
        return self._folders[key]


async def _has_tests(locked: LockedFiles, is_test: Callable[[str], bool]) -> bool:
    for path in filter(is_test, await locked.paths()):
        if not is_cache(path) and len((await locked.read(path)).split()) > 1:
            return True
    return False


def _is_listed(path: str, manifests: str) -> bool:
    return (
        path.endswith(".rs")
        and re.search(rf'["/]{re.escape(PurePosixPath(path).stem)}(\.rs)?"', manifests) is not None
    )
