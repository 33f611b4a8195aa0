"""Sorting what changed since the lock into test files and code."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

import attrs
from anyio import to_thread

from gungnir_loop.checks import CheckContext, LockedFiles, Settings
from gungnir_loop.contract.patterns import matcher
from gungnir_loop.runners import Embedded, Runner
from gungnir_loop.suites.conventions import Conventions, is_cache
from gungnir_loop.suites.frameworks.junit import report_pattern
from gungnir_loop.suites.suite_run import SuiteRun

_QUOTED_NAME = re.compile(r'["/]([^"/\n]+)(?=")')


class EmbeddedChange(NamedTuple):
    old: Embedded
    new: Embedded


@attrs.frozen(kw_only=True)
class SortedChanges:
    tests: Collection[str]
    code: Collection[str]
    outputs: Collection[str]
    """What the suite itself wrote."""
    manifests: Collection[str]
    """Those among `tests` whose section for the runner changed."""
    fixtures_changed: bool
    embedded: Sequence[EmbeddedChange]
    """The changed code, taken apart from the tests in it."""
    had_tests: bool
    needed_by_code: Collection[str]
    """New test files without which the new code would not build."""
    hidden: Sequence[str]
    """Set-up files that the work put out of any snapshot's sight."""


@attrs.frozen(kw_only=True)
class Sorter:
    settings: Settings
    context: CheckContext
    locked: LockedFiles
    runners: Sequence[Runner]
    before: SuiteRun
    after: SuiteRun
    outputs: Collection[str]
    _changed: dict[str, str] = attrs.field(factory=dict, init=False)

    async def changes(self) -> SortedChanges:
        found = {p: how for p, how in (await self.locked.changes()).items() if not is_cache(p)}
        paths = {*await self.locked.paths(), *found}
        files = await to_thread.run_sync(
            Conventions, self.settings, self.runners, self.before, self.after, paths
        )
        is_report = matcher(filter(None, [report_pattern(self.settings)]))
        written = {path for path in found if path in self.outputs or is_report(path)}
        self._changed.update({path: how for path, how in found.items() if path not in written})

        tests = set(filter(files.is_test_file, self._changed))
        others = [p for p in self._changed if p not in tests and not files.is_given_as_code(p)]
        manifests, embedded = await self._manifests(others), await self._embedded(others)
        for path, (old, new) in list(embedded.items()):
            if self._changed[path] == "changed" and old.code == new.code and old.tests != new.tests:
                tests.add(path)
                del embedded[path]
        fixtures_changed = not all(map(files.holds_tests, tests))
        tests |= manifests.keys()
        code = self._changed.keys() - tests
        is_readable = self.after.is_readable
        return SortedChanges(
            tests=sorted(tests),
            code=code,
            outputs=written,
            manifests=manifests.keys(),
            fixtures_changed=fixtures_changed,
            embedded=list(embedded.values()),
            had_tests=bool(self.before.outcomes)
            and (
                self.before.has_tests
                or any(each.old.tests for each in embedded.values())
                or (any(manifests.values()) and not is_readable)
                or await self._had_any(files.holds_tests if is_readable else files.is_test_file)
            ),
            needed_by_code=await self._named_by_rust(tests, code),
            hidden=await self._hidden(paths),
        )

    async def _manifests(self, paths: Collection[str]) -> Mapping[str, bool]:
        """Those whose section for a runner changed, and whether they had one."""
        found = {}
        for runner in self.runners:
            for path in filter(runner.is_manifest, paths):
                old, new = (runner.settings_in(path, t) or None for t in await self._texts(path))
                if old != new:
                    found[path] = old is not None
        return found

    async def _embedded(self, paths: Collection[str]) -> dict[str, EmbeddedChange]:
        found = {}
        for runner in self.runners if self.before.embedded or self.after.embedded else ():
            for path in filter(runner.may_embed, paths):
                texts = await self._texts(path)
                parts = [await to_thread.run_sync(runner.embedded_in, path, each) for each in texts]
                found[path] = EmbeddedChange(*parts)
        return found

    async def _named_by_rust(self, tests: Collection[str], code: Collection[str]) -> set[str]:
        """Cargo.toml may list a test's file, and a test in the code may include its data."""
        names: set[str] = set()
        for path in code:
            if path.endswith(("Cargo.toml", ".rs")):
                names.update(_QUOTED_NAME.findall((await self._texts(path))[1]))
        added = (PurePosixPath(path) for path in tests if self._changed[path] == "added")
        return {str(file) for file in added if {file.name, file.name.removesuffix(".rs")} & names}

    async def _hidden(self, seen: Collection[str]) -> list[str]:
        unseen = [path for path in self.after.support if path not in seen and not is_cache(path)]
        hidden = {p for p in unseen if self.before.has_tests and p not in self.before.support}
        for rules in self._changed if unseen else ():
            if PurePosixPath(rules).name == ".gitignore":
                folder = rules.removesuffix(".gitignore")
                was, now = (matcher(text.splitlines()) for text in await self._texts(rules))
                below = (path.removeprefix(folder) for path in unseen if path.startswith(folder))
                hidden.update(folder + path for path in below if now(path) and not was(path))
        return sorted(hidden)

    async def _had_any(self, is_test: Callable[[str], bool]) -> bool:
        for path in filter(is_test, await self.locked.paths()):
            if not is_cache(path) and len((await self.locked.read(path)).split()) > 1:
                return True
        return False

    async def _texts(self, path: str) -> tuple[str, str]:
        old = await self.locked.read(path) if self._changed[path] != "added" else b""
        try:
            new = await self.context.read(path)
        except OSError:
            new = b""
        return _text_of(old), _text_of(new)


def _text_of(content: bytes) -> str:
    return content.decode("utf-8-sig", "replace").replace("\r\n", "\n")
