"""Telling a test that was deleted, skipped or emptied from one that was renamed or moved."""

import builtins
import glob
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cached_property

import attrs

from gungnir_loop.judge.proof.evidence import SortedChanges, SourceOfTest
from gungnir_loop.runners import PASS, SKIP
from gungnir_loop.suites.suite_run import SuiteRun, family_of
from gungnir_loop.syntax.assertions import named_by

_LITERAL = re.compile(r'''""".*?"""|"([^"\n]*)"|'([^'\n]*)'|(?<![\w.])(\d[\d.]*)''', re.DOTALL)
_TEMPLATE = re.compile(r"""`([^`\n]*)`|"([^"\n]*)"|'([^'\n]*)'""")
_PLACEHOLDER = re.compile(r"\$?\{[^{}]*\}|%[sdvqr]")
_LEAST_FIXED_CHARACTERS = 8
_LEAST_ALIKE_ASSERTIONS = 4
_ASSERTING_WORD = re.compile(
    r"assert\w*|expect|self|t|to(Be|Equal)\w*|(strict)?equal|ok|true|not|false|is|none|\d+",
    re.IGNORECASE,
)
_DECLARING = {"it", "test"}  # With a table, the call is `each`.
_NO_HELPERS = {*vars(builtins), "log", "Log", "Logf", "Println", "println", "sleep"}
_RETURNS_AT_ONCE = re.compile(r"\A(?:\s*[@#].*\n)*.*[:{]\s+return(?: None)?;?[ \t]*\n")
_FAILS_OUTRIGHT = re.compile(r"\b(fail|fatal|error|panic|raise|throw)", re.IGNORECASE)


@attrs.frozen
class Successors:
    """What became of the old tests, given the sources of the test files that changed."""

    changes: SortedChanges
    before: SuiteRun
    after: SuiteRun

    def has_successor(self, test: str) -> bool:
        """Tell whether a test whose id is gone was renamed, moved or given other parameters."""
        file = self.before.files.get(test, "")
        if olds := sources_of(test, file, self.changes.old_sources):
            return all(
                any(self._is_successor(old, new) for new in self._passing_ids_by_source)
                for old in olds
            )
        files = self.after.files
        return (
            family_of(test) in self._families
            or _last_name(test) in map(_last_name, self._newcomers)
            # In a file that cannot be parsed, a new test for each one that left must do.
            or (
                file in self.changes.tests
                and sum(files.get(each) == file for each in self._newcomers)
                >= sum(f == file and t not in files for t, f in self.before.files.items())
            )
        )

    def emptied(self, tests: Iterable[str]) -> list[str]:
        """Return the tests that still run, but assert nothing or ignore a failed assertion."""
        olds, news = self.changes.old_sources, self.changes.new_sources
        now = {(new.path, new.test.names): new for new in news}
        moved = {
            claim for new in news if new not in self._untouched for claim in _real_assertions(new)
        }
        empty = [
            old
            for old in olds
            if (new := now.get((old.path, old.test.names)))
            and _is_emptied(old, new)
            and not moved.issuperset(_real_assertions(old))
        ]
        files = self.before.files
        return [
            test
            for test in (tests if empty else ())
            if any(each in empty for each in sources_of(test, files.get(test, ""), olds))
        ]

    def is_rewritten(self, test: str) -> bool:
        """Tell whether the test's own source was changed or removed."""
        olds = sources_of(test, self.before.files.get(test, ""), self.changes.old_sources)
        kept = {(new.path, new.text) for new in self._untouched}
        return bool(olds) and all((old.path, old.text) not in kept for old in olds)

    def lost_an_assertion(self, test: str) -> bool:
        """Tell whether the test's source has lost one of its assertions."""
        file, changes = self.before.files.get(test) or self.after.files.get(test, ""), self.changes
        olds, news = (
            {
                claim
                for source in sources_of(test, file, sources)
                for claim in _real_assertions(source)
            }
            for sources in (changes.old_sources, changes.new_sources)
        )
        return not olds <= news

    def old_tests_not_seen_before(self) -> list[str]:
        """Return the old tests that run now, and were skipped or absent before.

        They suggest that something around the suite differs.
        """
        before, changes = self.before, self.changes
        families, changed = (
            set(map(family_of, before.outcomes)),
            {"", *changes.tests, *changes.code},
        )

        never_ran = set(self.old_tests_that_never_ran())

        def is_old_and_absent(test: str) -> bool:
            if family_of(test) in families or before.fails(test):
                return False
            return self.after.files.get(test, "") not in changed or test in never_ran

        return [
            test
            for test in (*self.after.passing, *self.after.failing)
            if test and (before.outcomes.get(test) == SKIP or is_old_and_absent(test))
        ]

    def old_tests_that_never_ran(self) -> list[str]:
        """Return the old tests of the changed files that pass now, and did not run before.

        A command that picks its tests by what changed makes them look new.
        """
        before, olds = self.before, self.changes.old_sources

        def ran_before(old: SourceOfTest) -> bool:
            name = old.test.names[-1].partition("*")[0]
            like = (test for test in before.outcomes if name in test)
            return any(old in sources_of(t, before.files.get(t, ""), olds) for t in like)

        return [
            test
            for test in self._newcomers
            if not before.fails(test)
            and (own := sources_of(test, self.after.files.get(test, ""), olds))
            and not any(map(ran_before, own))
        ]

    def new_or_rewritten(self) -> list[str]:
        """Return the passing tests of the changed files that are new, or whose source is."""
        rewritten = [each for each in self.changes.new_sources if each not in self._untouched]
        changed = {"", *self.changes.tests}  # A runner may name no file.
        return [
            test
            for test in self.after.passing
            if test
            and (file := self.after.files.get(test, "")) in changed
            and (test not in self.before.outcomes or sources_of(test, file, rewritten))
        ]

    @cached_property
    def _newcomers(self) -> list[str]:
        return [test for test in self.after.passing if test and test not in self.before.outcomes]

    @cached_property
    def _families(self) -> set[str]:
        return set(map(family_of, self.after.passing))

    @cached_property
    def _passing_ids_by_source(self) -> dict[SourceOfTest, list[str]]:
        """Map the source of each passing test in the changed files to its test ids."""
        found: dict[SourceOfTest, list[str]] = {}
        for test, outcome in self.after.outcomes.items():
            file = self.after.files.get(test, "")
            for new in sources_of(test, file, self.changes.new_sources) if outcome == PASS else ():
                found.setdefault(new, []).append(test)
        return found

    def _is_successor(self, old: SourceOfTest, new: SourceOfTest) -> bool:
        """Tell whether the new test is a successor of the old one."""
        ids = self._passing_ids_by_source[new]
        if _is_emptied(old, new):
            return False
        if (old.path, old.test.names) == (new.path, new.test.names):
            return True
        if new in self._untouched:
            return False
        if old.test.names[-1] == new.test.names[-1] and not set(ids) <= self.before.outcomes.keys():
            return True
        telling = {each for each in _real_assertions(old) if not _FAILS_OUTRIGHT.search(each)}
        if telling and 2 * len(telling.intersection(new.test.assertions)) >= len(telling):
            return True
        if _asserts_the_same_of_other_names(old, new):
            return True
        values = _literals(old.text) - set(old.test.names)
        calls = {
            name for name in old.test.calls - _DECLARING if not _ASSERTING_WORD.fullmatch(name)
        }
        offered = _literals(new.text).union(*(re.split(r"[-\[\]/ ]", each) for each in ids))
        offered |= {value for value in values if _is_made_by_a_template(value, new.text)}
        return bool(values or calls) and values <= offered and calls <= new.test.calls

    @cached_property
    def _untouched(self) -> set[SourceOfTest]:
        olds = {(old.path, old.test.names, old.text) for old in self.changes.old_sources}
        news = self.changes.new_sources
        return {new for new in news if (new.path, new.test.names, new.text) in olds}


def keeps_every_assertion(changes: SortedChanges) -> bool:
    """Tell by the source alone whether the new tests hold every assertion of the old."""
    parsed = {each.path for each in (*changes.old_sources, *changes.new_sources)}
    olds, news = (
        {claim for each in sources for claim in each.test.assertions}
        for sources in (changes.old_sources, changes.new_sources)
    )
    return parsed.issuperset(changes.tests) and olds <= news


def sources_of(test: str, file: str, sources: Sequence[SourceOfTest]) -> list[SourceOfTest]:
    """Return the sources that a runner's id may stand for."""
    near = [
        each
        for each in sources
        if file in ("", each.path) and each.test.names[-1].partition("*")[0] in test
    ]
    named = named_by(test, [each.test for each in near])
    return [each for each in near if each.test in named]


def _real_assertions(source: SourceOfTest) -> list[str]:
    """Return a test's assertions, without the likes of `assert True`.

    A test that returns at once has none.
    """
    if _RETURNS_AT_ONCE.search(source.text):
        return []
    return [
        each
        for each in source.test.assertions
        if not all(map(_ASSERTING_WORD.fullmatch, re.findall(r"\w+", each)))
    ]


def _asserts_the_same_of_other_names(old: SourceOfTest, new: SourceOfTest) -> bool:
    """Tell whether two tests assert the same, apart from the names of what they call."""
    renamed = {
        name for name in old.test.calls ^ new.test.calls if not _ASSERTING_WORD.fullmatch(name)
    }

    def blanked(source: SourceOfTest) -> set[tuple[str, ...]]:
        return {
            tuple("" if word in renamed else word for word in each.split())
            for each in _real_assertions(source)
        }

    return len(blanked(old)) >= _LEAST_ALIKE_ASSERTIONS and blanked(old) <= blanked(new)


def _is_emptied(old: SourceOfTest, new: SourceOfTest) -> bool:
    """Tell whether the test lost all its assertions, or now ignores the failure of one.

    A call that it did not make before may be of a helper that asserts in its place.
    """
    if set(old.test.assertions).intersection(new.test.silenced).difference(new.test.assertions):
        return True
    helpers = [
        name
        for name in new.test.calls - old.test.calls - _NO_HELPERS
        if not _ASSERTING_WORD.fullmatch(name)
    ]
    return bool(_real_assertions(old)) and not _real_assertions(new) and not helpers


def _literals(text: str) -> set[str]:
    return {"".join(groups) for groups in _LITERAL.findall(text)} - {""}


def _is_made_by_a_template(value: str, text: str) -> bool:
    """Tell whether a format string in the text could produce this value.

    A test with parameters computes the messages that its forerunners spelt out.
    """
    for first, *rest in (_PLACEHOLDER.split("".join(each)) for each in _TEMPLATE.findall(text)):
        if rest and len("".join([first, *rest])) >= _LEAST_FIXED_CHARACTERS:
            pattern = "*".join(map(glob.escape, [first, *rest]))
            if fnmatchcase(value, pattern):
                return True
    return False


def _last_name(test: str) -> str:
    return re.split(r"::| > |\.(?=\w+(?:$|\[))", test)[-1]
