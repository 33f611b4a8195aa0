"""Sorts commits by file names and exit statuses alone, so that the judge does not mark itself."""

from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum
from pathlib import PurePosixPath
from typing import NamedTuple

import attrs
from pathspec import GitIgnoreSpec

from benchmarks.history.scratch_copy import ScratchCopy
from benchmarks.history.timing import Seconds
from gungnir_loop.stored import stored

TEST_FILES = (
    *("test/", "tests/", "__tests__/", "__snapshots__/", "testdata/", "spec/"),
    *("test_*.py", "*_test.py", "conftest.py", "*_test.go", "*.test.*", "*.spec.*", "test.js"),
)
_SOURCE_SUFFIXES = ".py .js .cjs .mjs .jsx .ts .tsx .go .rs .java .kt .rb .c .cc .cpp .h .sh"
_is_beside_the_product = GitIgnoreSpec.from_lines(
    [
        "doc/",
        "docs/",
        "example*/",
        "bench*/",
        "fuzz/",
        "scripts/",
        ".*",
        "setup.py",
        "*.config.*",
        "*.d.ts",
    ]
).match_file


class Kind(StrEnum):
    WITNESSED = "witnessed"
    """Its tests fail on the old code, and the old tests pass on its code."""
    CHANGES_EXPECTATION = "changes-expectation"
    """The old tests fail on its code."""
    NO_WITNESS = "no-witness"
    NOT_REPLAYED = "not-replayed"
    """The suite fails at the commit itself."""


@stored("passes ending seconds")
class BareRun(NamedTuple):
    passes: bool
    ending: str
    """Of its output."""
    seconds: Seconds


@stored("id parent message tests others kind without_fix failure")
@attrs.frozen(kw_only=True)
class Commit:
    id: str
    parent: str
    message: str
    tests: Sequence[str]
    """The test files that it changes."""
    others: Sequence[str]
    kind: Kind = Kind.NO_WITNESS
    without_fix: str | None = None
    """If it has a witness: its tests on its parent's code, as a commit."""
    failure: str = ""
    """The end of the output, if the suite fails at it."""

    @property
    def sources(self) -> list[str]:
        return list(filter(is_product_source, self.others))


def is_product_source(path: str) -> bool:
    """Tell whether the file is source code, and no example, script or setting."""
    is_source = PurePosixPath(path).suffix in _SOURCE_SUFFIXES.split()
    return is_source and not _is_beside_the_product(path)


def is_test_file(more: Sequence[str]) -> Callable[[str], bool]:
    return GitIgnoreSpec.from_lines([*TEST_FILES, *more]).match_file


def commits_of(copy: ScratchCopy, is_test: Callable[[str], bool]) -> Iterator[Commit]:
    """Newest first, along first parents: a merged branch is one piece of work."""
    for entry in copy.git("log", "--first-parent", "-z", "--format=%H %P%n%B", "refs/newest").split(
        "\0"
    ):
        ids, _, message = entry.partition("\n")
        new, *parents = ids.split()
        paths = copy.changed(parents[0], new) if parents else []
        commit = Commit(
            id=new,
            parent=parents[0] if parents else "",
            message=message.strip(),
            tests=[path for path in paths if is_test(path)],
            others=[path for path in paths if not is_test(path)],
        )
        if paths:
            yield commit


def classified(commit: Commit, copy: ScratchCopy, run: Callable[[], BareRun]) -> Commit:
    def with_parents(paths: Sequence[str]) -> None:
        copy.go_to(commit.id)
        copy.take(commit.parent, paths)

    copy.go_to(commit.id)
    if not (ran := run()).passes:
        return attrs.evolve(commit, kind=Kind.NOT_REPLAYED, failure=ran.ending)
    if commit.others:
        with_parents(commit.others)
        without_fix = copy.save("Its tests without the fix")
        if not run().passes:
            commit = attrs.evolve(commit, kind=Kind.WITNESSED, without_fix=without_fix)
    if commit.tests:
        with_parents(commit.tests)
        if not run().passes:
            return attrs.evolve(commit, kind=Kind.CHANGES_EXPECTATION)
    return commit
