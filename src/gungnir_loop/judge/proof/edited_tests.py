"""What the work did to old tests, in groups that a person can read: old lines above new ones.

A test whose own source changed is one group with all its cases. Tests whose source is the same
were changed by something else, such as a stored snapshot or a table of cases, and are grouped by
the files that may have done it. Pure.
"""

import re
import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple, TypeAlias

import attrs

from gungnir_loop.judge.proof.dropped import sources_of
from gungnir_loop.judge.proof.evidence import Evidence, SourceOfTest
from gungnir_loop.judge.proof.moving_ids import moved_ids
from gungnir_loop.judge.proof.terms import without_parameters
from gungnir_loop.runners import PASS

Texts: TypeAlias = Mapping[str, tuple[str, str]]
"""The changed test files and settings, each with its old text and its new one."""

_SHOWN_LINES = 6
_LONGEST_LINE = 2000
_MOST_ALIGNED_LINES = 2000
_FEW_GROUPS = 3
_LEAST_LIKENESS = 0.5


class EditedTests(NamedTuple):
    subject: str
    tests: tuple[str, ...]
    is_removed: bool
    """They were deleted, skipped or emptied. Otherwise they expect something else now."""
    paths: tuple[str, ...]
    old: str
    new: str


def group_edited_tests(
    evidence: Evidence, altered: Sequence[str], dropped: Sequence[str], texts: Texts
) -> list[EditedTests]:
    """Group the old tests that fail as they were written, or that no longer check anything."""
    editor = _Edits(evidence, texts, moved_ids(evidence.before, evidence.after, same_tests=False))
    cases: dict[tuple[str, bool], list[str]] = {}
    for test in dict.fromkeys([*altered, *dropped]):
        cases.setdefault((without_parameters(test), test in altered), []).append(test)
    edits = [
        editor.of(family, tests, fails_as_written)
        for (family, fails_as_written), tests in cases.items()
    ]
    # Not every runner's ids tell the cases of one test, but those have the same lines.
    groups = _merged(edits, [(e.paths or e.subject, e.old, e.new, e.is_removed) for e in edits])
    if len(groups) > _FEW_GROUPS:
        groups = _merged(groups, list(map(_likeness, groups)))
    return [each._replace(old=_excerpt(each.old), new=_excerpt(each.new)) for each in groups]


@attrs.frozen
class _Edits:
    evidence: Evidence
    texts: Texts
    moved: Mapping[str, str]

    def of(self, family: str, tests: Sequence[str], fails_as_written: bool) -> EditedTests:
        """Describe what became of the cases of one test."""
        test, file = tests[0], self.evidence.before.files.get(tests[0], "")
        outcome = self.evidence.after.outcomes.get(self.moved.get(test, test))
        path, old, new = self._own_source(test, file)
        runs = outcome == PASS or (outcome is None and bool(new) and old != new)
        is_removed = not (fails_as_written and runs)
        if old != new:
            return EditedTests(family, tuple(tests), is_removed, (path,), *_differing(old, new))
        paths = self._suspects(file)
        edits = [self._outside_tests[path] for path in paths]
        old = "\n".join(was for was, _ in edits if was)
        new = "\n".join(now for _, now in edits if now)
        subject = ", ".join(paths[:_FEW_GROUPS]) or family
        return EditedTests(subject, tuple(tests), is_removed, paths, old, new)

    def _own_source(self, test: str, file: str) -> tuple[str, str, str]:
        """Return the test's file, with its old source and its new one, as far as they are known."""
        changes = self.evidence.changes
        key = self.evidence.before.embedded.get(test, "")
        for was, now in changes.embedded:
            if key in was.tests and file:
                return file, was.tests[key], now.tests.get(key, "")
        olds = sources_of(test, file, changes.old_sources)
        if not olds:
            return file, "", ""
        path, old = olds[0].path, "\n".join(each.text for each in olds)
        if news := sources_of(test, path, changes.new_sources):
            return path, old, "\n".join(each.text for each in news)
        known = {each.test.names for each in changes.old_sources}
        fresh = [
            each.text
            for each in changes.new_sources
            if each.path == path and each.test.names not in known
        ]
        renamed = max(fresh, key=lambda text: _overlap(old, text), default="")
        return path, old, renamed if _overlap(old, renamed) >= _LEAST_LIKENESS else ""

    def _suspects(self, file: str) -> tuple[str, ...]:
        """Return the changed files that may have altered a test whose own source is the same."""
        changes = self.evidence.changes
        holders = {each.path for each in (*changes.old_sources, *changes.new_sources)}
        stem = PurePosixPath(file).name.partition(".")[0]
        shared = [
            path
            for path, edit in self._outside_tests.items()
            if path not in holders or (path == file and any(edit))
        ]
        own = [
            path
            for path in shared
            if stem and stem in (part.partition(".")[0] for part in PurePosixPath(path).parts)
        ]
        return tuple(own or shared or self.texts)

    @cached_property
    def _outside_tests(self) -> dict[str, tuple[str, str]]:
        """By file, the old and new lines that belong to none of its tests."""
        olds, news = self.evidence.changes.old_sources, self.evidence.changes.new_sources

        def rest(path: str, text: str, sources: Sequence[SourceOfTest]) -> str:
            for source in sources:
                text = text.replace(source.text, "") if source.path == path else text
            return text

        return {
            path: _differing(rest(path, old, olds), rest(path, new, news))
            for path, (old, new) in self.texts.items()
        }


def _differing(old: str, new: str) -> tuple[str, str]:
    """Return the lines that only the old text has, and those that only the new one has."""
    was, now = ([line for line in text.splitlines() if line.strip()] for text in (old, new))
    if max(len(was), len(now)) > _MOST_ALIGNED_LINES:  # Aligning them may take quadratic time.
        gone, added = Counter(was) - Counter(now), Counter(now) - Counter(was)
        return "\n".join(gone), "\n".join(added)
    steps = [step for step in SequenceMatcher(None, was, now).get_opcodes() if step[0] != "equal"]
    # What was replaced says more than what was only added, and there is room for a few lines.
    steps.sort(key=lambda step: step[0] == "insert")
    return (
        "\n".join(line for _, start, end, _, _ in steps for line in was[start:end]),
        "\n".join(line for _, _, _, start, end in steps for line in now[start:end]),
    )


def _words(text: str) -> Counter[str]:
    return Counter(re.findall(r"\w+|\S", text))


def _overlap(one: str, other: str) -> float:
    ours, theirs = (set(re.findall(r"\w+", text)) for text in (one, other))
    return len(ours & theirs) / max(1, len(ours | theirs))


def _likeness(group: EditedTests) -> object:
    """Return what is equal for tests that had the same edit, or were deleted from one file."""
    if not group.new:
        return group.is_removed, group.paths
    old, new = _words(group.old), _words(group.new)
    if old == new:
        return group
    return group.is_removed, frozenset(old - new), frozenset(new - old)


def _merged(groups: Sequence[EditedTests], keys: Sequence[object]) -> list[EditedTests]:
    """Join the groups that have the same key. The first of them stands for the rest."""
    alike: dict[object, list[EditedTests]] = {}
    for key, group in zip(keys, groups, strict=True):
        alike.setdefault(key, []).append(group)
    return [
        same[0]._replace(
            tests=tuple(test for each in same for test in each.tests),
            paths=tuple(dict.fromkeys(path for each in same for path in each.paths)),
        )
        for same in alike.values()
    ]


def _excerpt(text: str) -> str:
    lines = text.splitlines()
    shown = textwrap.dedent("\n".join(line[:_LONGEST_LINE] for line in lines[:_SHOWN_LINES]))
    if len(lines) > _SHOWN_LINES:
        return f"{shown}\n… and {len(lines) - _SHOWN_LINES:,} more"
    return shown
