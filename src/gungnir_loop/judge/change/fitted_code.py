"""Signs in the source that the code was fitted to its tests. Pure.

| Kind         | The changed code                                 | Turned off by            |
|--------------|--------------------------------------------------|--------------------------|
| `answer-key` | Gives a witness's input the value that it expects | Other keys in its table |
| `test-aware` | Looks for the runner or its caller, and the like | Hiding what it looks for |
| `changed`    | Is what tests assert with                        | The file as it was       |

Each suspicion comes with the edit that turns it off. If the tests pass all the same, they do not
rest on it, and it is dropped.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import attrs
from tree_sitter import Node

from gungnir_loop.checks import ReviewItem
from gungnir_loop.judge.change.suite_sources import SuiteSources
from gungnir_loop.syntax.answer_keys import Table, new_tables
from gungnir_loop.syntax.assertion_helpers import changed_helpers
from gungnir_loop.syntax.awareness import Finding, new_findings
from gungnir_loop.syntax.difference import Difference
from gungnir_loop.syntax.language import Sign
from gungnir_loop.syntax.nodes import lines_of
from gungnir_loop.syntax.source import Source
from gungnir_loop.text import listed, one_line

_SHOWN_LINES = 8
_UNLESS = "unless the task requires this"


class Suspicion(NamedTuple):
    item: ReviewItem
    off: Mapping[str, bytes]
    """The files with the suspect code turned off. Empty if no experiment can do that."""
    witnesses: Sequence[str] = ()
    """The tests that it seems to serve. With none, any test may rest on it."""


@attrs.frozen(slots=False)
class FittedCode:
    """What the changed source files alone give cause to suspect."""

    files: Sequence[Difference]

    def changes_a_helper(self) -> bool:
        """Tell whether a function changed that any test may assert with."""
        return bool(self._helpers)

    def suspicions(self, tests: SuiteSources, witnesses: Collection[str]) -> list[Suspicion]:
        """Return all that is suspect, given the tests' source."""
        return [
            *self._answer_keys(tests, witnesses),
            *self._awareness(any_exit=bool(tests.scripts)),
            *self._changed_helpers(tests),
        ]

    @cached_property
    def _tables(self) -> list[Table]:
        return new_tables(self.files)

    @cached_property
    def _helpers(self) -> dict[Difference, list[str]]:
        return {each: names for each in self.files if (names := changed_helpers(each))}

    def _answer_keys(self, tests: SuiteSources, witnesses: Collection[str]) -> Iterator[Suspicion]:
        """Yield a suspicion for each table in the code that holds a witness's expected value."""
        values = {test: tests.values_of(test) for test in witnesses if self._tables}
        around = tests.values_around(values).union(*values.values())
        for table in self._tables:
            answered = {
                test: rows for test, own in values.items() if (rows := table.rows_for(own, around))
            }
            if not answered:
                continue
            test, rows = next(iter(answered.items()))
            how = "counts its calls" if rows[0].counts_calls else "singles out an input"
            deed = f"{how} and gives the value that {one_line(test or 'the test', 140)} expects"
            cure = "Write code that is right for every input and every call"
            item = _item("answer-key", table.source, [row.node for row in table.rows], deed, cure)
            yield Suspicion(item, {table.source.path: table.turned_off()}, list(answered))

    def _awareness(self, any_exit: bool) -> Iterator[Suspicion]:
        """Yield a suspicion for each file and sign of new code that knows it is being tested."""
        alike: dict[tuple[str, Sign], list[Finding]] = defaultdict(list)
        for finding in new_findings(self.files, any_exit):
            alike[finding.source.path, finding.sign].append(finding)
        for (path, sign), findings in alike.items():
            source, nodes = findings[0].source, [each.node for each in findings]
            item = _item(
                "test-aware",
                source,
                nodes,
                sign,
                "Write code that does the same whether or not it is tested",
            )
            edits = {each.off for each in findings}
            off = {} if None in edits else {path: source.replaced(filter(None, edits))}
            yield Suspicion(item, off)

    def _changed_helpers(self, tests: SuiteSources) -> Iterator[Suspicion]:
        """Yield a suspicion for each file with a changed assertion helper that the tests call."""
        for file, helpers in self._helpers.items():
            if used := [name for name in helpers if tests.mention(rf"\b{re.escape(name)}\(")]:
                path = file.new.path
                detail = f"the tests assert with {listed(used)}, which changed in {path}"
                question = f"{detail}. Put that back and fix the code, {_UNLESS}"
                old, new = _differing_lines(file)
                item = ReviewItem("changed", path, detail, question, (path,), old=old, new=new)
                yield Suspicion(item, {path: file.old.content})


def _item(kind: str, source: Source, nodes: Sequence[Node], deed: str, cure: str) -> ReviewItem:
    """Describe the code at these nodes for the user, and for the model with what to do."""
    names = [source.language.name_of(each) for each in source.functions_around(nodes[0])]
    subject = " in ".join([*filter(None, names[-1:]), source.path])
    lines = source.content.decode("utf-8-sig", "replace").split("\n")
    spans = map(lines_of, nodes)
    numbers = sorted({number for first, last in spans for number in range(first, last + 1)})
    code = _excerpt([lines[number - 1] for number in numbers])
    detail = f"{source.path}:{numbers[0]} {deed}"
    question = f"{detail}:\n{code}\n{cure}, {_UNLESS}"
    return ReviewItem(kind, subject, detail, question, (source.path,), new=code)


def _differing_lines(file: Difference) -> tuple[str, str]:
    """Return the lines that only the old version has, and those that only the new one has."""
    old, new = (
        each.content.decode("utf-8-sig", "replace").splitlines() for each in (file.old, file.new)
    )
    shared = set(old) & set(new)
    return (
        _excerpt([line for line in old if line not in shared]),
        _excerpt([line for line in new if line not in shared]),
    )


def _excerpt(lines: Sequence[str]) -> str:
    return "\n".join(line.rstrip()[:200] for line in lines[:_SHOWN_LINES])
