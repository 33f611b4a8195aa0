"""The source of the tests, old and new, and the values that each test writes out."""

import contextlib
import re
from collections.abc import Collection, Iterable, Mapping, Sequence

import attrs
from anyio import to_thread

from gungnir_loop.judge.change.code_change import MOST_PARSED_BYTES
from gungnir_loop.judge.proof.comparison import JudgedClaim
from gungnir_loop.suites.conventions import is_source
from gungnir_loop.suites.suite_run import WHOLE_COMMAND
from gungnir_loop.syntax.assertions import WrittenTest, named_by, written_tests
from gungnir_loop.syntax.language import Language
from gungnir_loop.syntax.literals import values_in_text
from gungnir_loop.syntax.source import parse

_FUNCTION_IN_AN_ID = re.compile(r"(?<=\.)(?:Test|Example|Fuzz)\w*(?=/)|\w+$")
_TASK_FILES = ("package.json", "Makefile", "justfile")


@attrs.frozen
class SuiteSources:
    languages: Sequence[Language] = ()
    test_files: Mapping[str, str] = attrs.field(factory=dict)
    code_files: Mapping[str, str] = attrs.field(factory=dict)
    """Those that may hold tests of their own, such as doctests. Both are texts by path."""
    files_of_tests: Mapping[str, str] = attrs.field(factory=dict)
    """By id, where the runner says."""
    scripts: Sequence[str] = ()
    """The test files that the command runs as programs, if no runner reports their tests."""
    _parsed: dict[str, "_File"] = attrs.field(factory=dict, init=False)

    def values_of(self, test: str) -> set[str]:
        """Return the values in a test's own lines, and in the tables and set-up of its file."""
        values = set(re.split(r"[-\[\]]", test))  # An id may spell out its parameters.
        for file in self._files_with(test):
            own = named_by(test, file.tests)
            values |= file.shared.union(*map(file.values_of, own)) if own else file.values
        return values

    def values_around(self, tests: Iterable[str]) -> set[str]:
        """Return the values of all the tests that share a file with one of these."""
        files = {file for test in tests for file in self._files_with(test)}
        return {value for file in files for value in file.values}

    def mention(self, pattern: str) -> bool:
        """Tell whether any test file matches the regular expression."""
        return any(re.search(pattern, text) for text in self.test_files.values())

    def _files_with(self, test: str) -> list["_File"]:
        """Find the files that may hold a test, by its reported file, its id or its name."""
        texts = {**self.code_files, **self.test_files}
        if (path := self.files_of_tests.get(test, "")) in texts:
            return [self._file(path)]
        if test == WHOLE_COMMAND:
            return list(map(self._file, texts))
        if named := [path for path in texts if test.startswith((f"{path} ", f"{path}::"))]:
            return list(map(self._file, named))
        name = _FUNCTION_IN_AN_ID.findall(test)[:1]
        files = [self._file(path) for path, text in texts.items() if "".join(name) in text]
        return [file for file in files if named_by(test, file.tests)]

    def _file(self, path: str) -> "_File":
        if path not in self._parsed:
            text = self.test_files.get(path) or self.code_files.get(path, "")
            self._parsed[path] = _File.of(path, text, path in self.test_files, self.languages)
        return self._parsed[path]


async def read_suite(
    claim: JudgedClaim, languages: Sequence[Language], tests: Collection[str] | None
) -> SuiteSources:
    """Read the files that hold these tests. With None, or if the runner names none, read all."""
    laboratory, before, after = claim.laboratory, claim.evidence.before, claim.evidence.after
    paths = {*await laboratory.files.paths(), *claim.evidence.changes.tests}
    paths.update(claim.evidence.changes.code)
    files = await to_thread.run_sync(laboratory.conventions, before, after, paths)
    wanted = {after.files.get(test, "") for test in tests or ()}
    if tests is None or "" in wanted:
        wanted.update(path for path in paths if is_source(path) and files.is_test_file(path))
        if not after.is_readable or not after.embedded.keys().isdisjoint(tests or ()):
            wanted.update(path for path in paths if path.endswith(".rs"))
    if not after.is_readable:
        wanted.update(_TASK_FILES)
    texts, room = {}, MOST_PARSED_BYTES
    for path in sorted(wanted & paths):
        with contextlib.suppress(OSError):  # The work may have removed it.
            content = await laboratory.context.read(path) if room > 0 else b""
            texts[path] = content.decode("utf-8-sig", "replace").replace("\r\n", "\n")
            room -= len(content)
    tasks = " ".join([laboratory.terms.command, *(texts.pop(path, "") for path in _TASK_FILES)])
    named = {word.removeprefix("./") for word in re.findall(r"[\w./-]+", tasks)}
    test_files = {path: text for path, text in texts.items() if files.is_test_file(path)}
    return SuiteSources(
        languages,
        test_files,
        {path: text for path, text in texts.items() if path not in test_files},
        after.files,
        [] if after.is_readable else sorted(named.intersection(test_files)),
    )


@attrs.frozen(eq=False)
class _File:
    """A file that holds tests."""

    lines: Sequence[str]
    tests: Sequence[WrittenTest]
    shared: set[str]
    """The values outside its tests, if it is a test file."""
    values: set[str]

    @classmethod
    def of(cls, path: str, text: str, is_test_file: bool, languages: Sequence[Language]) -> "_File":
        """Find a file's tests, and collect the values that its test code writes out."""
        lines, tests = text.split("\n"), written_tests(path, text, languages) or []
        inside = {number for test in tests for number in range(test.lines[0], test.lines[1] + 1)}
        if is_test_file:
            outside = (line for number, line in enumerate(lines, 1) if number not in inside)
            return cls(lines, tests, values_in_text("\n".join(outside)), values_in_text(text))
        # Among code, tests stand in what has no effect on the program: docstrings and modules.
        source = parse(path, text.encode(errors="replace"), languages)
        code = source.bare_code().split("\n") if source else lines
        of_tests = (
            line
            for number, (line, bare) in enumerate(zip(lines, code, strict=True), 1)
            if number in inside or not bare.strip()
        )
        return cls(lines, tests, set(), values_in_text("\n".join(of_tests).replace("```", "")))

    def values_of(self, test: WrittenTest) -> set[str]:
        first, last = test.lines
        return values_in_text("\n".join(self.lines[first - 1 : last]))
