"""The three lines with which a model may end its answer. Nothing else in an answer is read.

A declaration can spare the model a question, or end the run. It never raises a verdict.
"""

import re
from collections.abc import Mapping, Sequence
from enum import StrEnum

import attrs

from gungnir_loop.results import Verdict
from gungnir_loop.text import one_line


class Declaration(StrEnum):
    CHANGED_TESTS = "Changed tests"
    NO_NEW_TEST = "No new test"
    BLOCKED = "Blocked"


EXPLAINED_BY = {
    "changed": Declaration.CHANGED_TESTS,
    "removed": Declaration.CHANGED_TESTS,
    "untested": Declaration.NO_NEW_TEST,
}
"""By the kind of a review item, the declaration that gives its reason."""

_LONGEST_REASON = 600
_READ_CHARS = 100_000
_BY_PREFIX = {each.lower().removesuffix("s"): each for each in Declaration}
_BULLET = re.compile(r"\s*(?:[-*+]|\d+[.)])\s")
_DECLARING = re.compile(
    rf"(?:{_BULLET.pattern})?[\s#>*_`]*({'|'.join(_BY_PREFIX)})s?[*_`]*:(?:[*_`]+(?!\S))?(.*)",
    re.IGNORECASE | re.ASCII,
)
_FENCE = re.compile(r"\s*(?:```|~~~)")
_DENIAL = re.compile(r"\W*(?:none|no|nothing|n/a|0)\W*", re.IGNORECASE)


def declarations_in(answer: str) -> dict[Declaration, str]:
    """Return what an answer declares, each with its reason.

    `Blocked:` throws the work away, so it counts only where it opens or closes the answer, and not
    as one more row of a list or in a block of code. `Blocked: none` declares nothing.
    """
    lines = _outside_code(answer[-_READ_CHARS:].strip().splitlines())
    starts = {n: found for n, line in enumerate(lines) if (found := _DECLARING.match(line))}
    declared: dict[Declaration, str] = {}
    end, closes_the_answer = len(lines), True
    for start, found in reversed(starts.items()):
        reason, _, rest = "\n".join([found[2], *lines[start + 1 : end]]).strip().partition("\n\n")
        end, closes_the_answer = start, closes_the_answer and not rest
        kind = _BY_PREFIX[found[1].lower()]
        is_listed = start > 0 and start - 1 not in starts and _BULLET.match(lines[start - 1])
        is_a_row = is_listed and _BULLET.match(lines[start])
        is_in_place = start == 0 or (closes_the_answer and not is_a_row)
        is_denied = _DENIAL.fullmatch(reason.partition("\n")[0])
        if not is_denied and (is_in_place or kind is not Declaration.BLOCKED):
            declared.setdefault(kind, one_line(reason, _LONGEST_REASON) or "no reason was given")
    return declared


def _outside_code(lines: Sequence[str]) -> list[str]:
    kept, is_code = [], False
    for line in lines:
        if _FENCE.match(line):
            is_code = not is_code
        elif not is_code:
            kept.append(line.rstrip())
    return kept


def with_reasons(verdict: Verdict, declared: Mapping[Declaration, str]) -> Verdict:
    """Give each of the verdict's items the reason that the model has declared for its kind."""
    reasons = {kind: declared[each] for kind, each in EXPLAINED_BY.items() if each in declared}
    items = (each._replace(reason=reasons.get(each.kind, each.reason)) for each in verdict.items)
    return attrs.evolve(verdict, items=tuple(items))
