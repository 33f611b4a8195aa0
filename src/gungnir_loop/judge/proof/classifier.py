"""Classifying the files that changed since the lock as tests or code."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import PurePosixPath

import attrs
from anyio import to_thread

from gungnir_loop.checks import LockedFiles
from gungnir_loop.contract.patterns import matcher
from gungnir_loop.judge.proof.evidence import (
    EmbeddedChange,
    LaterTests,
    SortedChanges,
    SourceOfTest,
)
from gungnir_loop.judge.proof.experiment import Laboratory
from gungnir_loop.judge.proof.reach import affected_tests, edited_tests, later_tests
from gungnir_loop.runners import Runner
from gungnir_loop.suites.conventions import Conventions, is_source
from gungnir_loop.suites.frameworks.junit import report_pattern
from gungnir_loop.suites.suite_run import SuiteRun
from gungnir_loop.syntax.assertions import written_tests
from gungnir_loop.workspace.generated import is_cache

_QUOTED_NAME = re.compile(r'["/]([^"/\n]+)(?=")')
_MUTES_TYPES = re.compile(r"@ts-nocheck|mypy:|pyright:")
is_settings_file = matcher(
    [
        *("pyproject.toml", "setup.cfg", "tox.ini", "noxfile.py", "package.json", "Makefile"),
        *(
            "justfile",
            ".*rc",
            ".*rc.*",
            ".*ignore",
            "!.gitignore",
            "*.config.*",
            "*.ini",
            "*rc.toml",
        ),
        *("ruff.toml", ".ruff.toml", ".flake8", "pylintrc", "pyrightconfig.json", "tsconfig*.json"),
        *("biome.json*", ".golangci.*", "*clippy.toml", "*rustfmt.toml", "checkstyle*.xml"),
    ]
)


@attrs.frozen
class ChangeClassifier:
    """Classifies the changed files, by the conventions that the two runs show."""

    laboratory: Laboratory
    before: SuiteRun
    after: SuiteRun
    _changed: dict[str, str] = attrs.field(factory=dict, init=False)

    @property
    def locked(self) -> LockedFiles:
        return self.laboratory.files

    @property
    def runners(self) -> Sequence[Runner]:
        return self.laboratory.runners

    async def changes(self) -> SortedChanges:
        """Return the changed files by role, with the sources of their tests."""
        laboratory = self.laboratory
        found = {p: how for p, how in (await self.locked.changes()).items() if not is_cache(p)}
        paths = {*await self.locked.paths(), *found}
        files = await to_thread.run_sync(laboratory.conventions, self.before, self.after, paths)
        is_report = matcher(filter(None, [report_pattern(laboratory.terms.to_settings())]))
        written = {path for path in found if path in laboratory.outputs or is_report(path)}
        self._changed.update({path: how for path, how in found.items() if path not in written})

        tests = set(filter(files.is_test_file, self._changed))
        others = [p for p in self._changed if p not in tests and not files.is_given_as_code(p)]
        manifests, embedded = await self._manifests(others), await self._embedded(others)
        for path, (old, new) in list(embedded.items()):
            if self._changed[path] == "changed" and old.code == new.code and old.tests != new.tests:
                tests.add(path)
                del embedded[path]
        texts = {p: await self._texts(p) for p in sorted(tests) if is_source(p)}
        tests |= manifests.keys()
        code = self._changed.keys() - tests
        is_readable = self.after.is_readable
        holders = set(filter(files.holds_tests, texts))
        olds = await to_thread.run_sync(sources_in, {path: t[0] for path, t in texts.items()})
        news = await to_thread.run_sync(sources_in, {path: t[1] for path, t in texts.items()})
        reach = await self._reach(texts, (olds, news), files, paths) if holders == tests else None
        later = LaterTests()
        if holders == tests:
            later = await to_thread.run_sync(later_tests, texts, self.before, (olds, news))
        return SortedChanges(
            tests=sorted(tests),
            code=code,
            outputs=written,
            settings=self._settings(tests - holders, manifests),
            reach=reach,
            later=later,
            keeps_old_types=holders == tests and _only_adds_tests(texts, olds, news),
            old_sources=olds,
            new_sources=news,
            embedded=list(embedded.values()),
            grafts=await self._grafts(embedded),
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

    def _settings(self, supporting: Collection[str], manifests: Collection[str]) -> set[str]:
        """Return the changed files that configure the command.

        New helpers and the runner's set-up files stay, since the new tests may need them.
        """
        words = re.findall(r"[\w./-]+", self.laboratory.terms.command)
        scripts = {str(PurePosixPath(word)) for word in words if word.endswith((".sh", ".bash"))}
        return {
            path
            for path, how in self._changed.items()
            if path in manifests
            or path in scripts
            or is_settings_file(path)
            or (path in supporting and how != "added" and path not in self.after.support)
        }

    async def _reach(
        self,
        texts: Mapping[str, tuple[str, str]],
        sources: tuple[Sequence[SourceOfTest], Sequence[SourceOfTest]],
        files: Conventions,
        paths: Collection[str],
    ) -> set[str] | None:
        others = []
        for path in paths if texts else ():
            if path not in self._changed and is_source(path) and files.is_test_file(path):
                others.append(_text_of(await self.locked.read(path)))
        return await to_thread.run_sync(
            affected_tests, texts, others, self.before, self.after, sources
        )

    async def _grafts(self, embedded: Mapping[str, EmbeddedChange]) -> dict[str, bytes]:
        """Return, by path, the old code with the new tests, for files that hold both.

        The result is empty unless one of those tests is new or changed.
        """
        grafts = {}
        is_needed = any(new.tests.items() - old.tests.items() for old, new in embedded.values())
        for runner in self.runners if is_needed else ():
            for path in filter(runner.may_embed, embedded):
                old, new = await self._texts(path)
                grafted = await to_thread.run_sync(runner.graft, path, old, new)
                if grafted is not None and self._changed[path] != "removed":
                    grafts[path] = grafted.encode()
        return grafts

    async def _manifests(self, paths: Collection[str]) -> Mapping[str, bool]:
        """Return the manifests whose section for a runner changed, and whether they had one."""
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
        """Return the new test files that changed Rust code names.

        Cargo.toml may list a test's file, and a test in the code may include its data.
        """
        names: set[str] = set()
        for path in code:
            if path.endswith(("Cargo.toml", ".rs")):
                names.update(_QUOTED_NAME.findall((await self._texts(path))[1]))
        added = (PurePosixPath(path) for path in tests if self._changed[path] == "added")
        return {str(file) for file in added if {file.name, file.name.removesuffix(".rs")} & names}

    async def _hidden(self, seen: Collection[str]) -> list[str]:
        """Return the set-up files that the runner loaded and that the work put out of sight."""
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
            words = [] if is_cache(path) else (await self.locked.read(path)).split()
            if any(not word.startswith(b"#") for word in words):
                return True
        return False

    async def _texts(self, path: str) -> tuple[str, str]:
        old = await self.locked.read(path) if self._changed[path] != "added" else b""
        try:
            new = await self.laboratory.context.read(path)
        except OSError:
            new = b""
        return _text_of(old), _text_of(new)


def sources_in(texts: Mapping[str, str]) -> list[SourceOfTest]:
    """Parse these files, and return the source of each test in them."""
    found = []
    for path, text in texts.items():
        lines = text.split("\n")
        for test in written_tests(path, text) or ():
            first, last = test.lines
            found.append(SourceOfTest(path, test, "\n".join(lines[first - 1 : last])))
    return found


def _only_adds_tests(
    texts: Mapping[str, tuple[str, str]], olds: Sequence[SourceOfTest], news: Sequence[SourceOfTest]
) -> bool:
    """Tell whether these files only gained whole tests, and none that mutes a type checker."""
    for path, (old, new) in texts.items():
        was, now = ([each for each in side if each.path == path] for side in (olds, news))
        edited = edited_tests(old, new, was, now)
        if not edited or any(each in was or _MUTES_TYPES.search(each.text) for each in edited):
            return False
    return True


def _text_of(content: bytes) -> str:
    return content.decode("utf-8-sig", "replace").replace("\r\n", "\n")
