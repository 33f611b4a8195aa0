"""The items that hold work for review: how they are shown, and how they stop holding it. Pure."""

from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from operator import eq

import attrs

from gungnir_loop.checks import Result, ReviewItem, Status, ToReview
from gungnir_loop.contract.model import EXAM, TESTS
from gungnir_loop.results import Verdict, items_of
from gungnir_loop.text import counted, in_line, listed, one_line, printable

UNWITNESSED = ("untested", "shallow")
"""The kinds of item that a test of the change would settle."""

_WIDTH = 160
_LEAD_CHARS = 40
_SHOWN_PLACES = 10
_ABOUT_OLD_TESTS = ("changed", "removed")


def open_verdict(name: str, kind: str, item: ReviewItem) -> Verdict:
    """Return a verdict that holds the work for one item, which no check of the contract raised."""
    return Verdict(
        name=name,
        kind=kind,
        status=Status.OPEN,
        summary=item.detail,
        question=item.question,
        items=(item,),
    )


def questions_of(verdicts: Sequence[Verdict]) -> list[ReviewItem]:
    """Return what the model is asked about once: the items, and what an exam only advises."""
    advice = [
        ReviewItem("implied", each.name, each.summary, each.question)
        for each in verdicts
        if each.kind == EXAM and (each.items or each.status is Status.PASS)
    ]
    return [item for item in (*items_of(verdicts), *advice) if item.question]


def without_items(verdict: Verdict, is_settled: Callable[[ReviewItem], bool], how: str) -> Verdict:
    """Return the verdict without the items that are settled. It passes once none is left.

    It can then be a proof only if those items were about old tests alone.
    """
    items = items_of([verdict])
    left = tuple(item for item in items if not is_settled(item))
    if left == items:
        return verdict
    if any(item.kind not in _ABOUT_OLD_TESTS for item in items if item not in left):
        verdict = attrs.evolve(verdict, unbroken=True)
    if left:
        return attrs.evolve(verdict, summary=Result(Status.OPEN).held_for(left).summary, items=left)
    passing = "every test passes, and " if verdict.kind == TESTS else ""
    summary = f"{passing}what needed review was {how}"
    return attrs.evolve(verdict, status=Status.PASS, summary=summary, question="", items=())


def item_lines(items: Sequence[ReviewItem]) -> Iterator[str]:
    """Describe each item in a few lines: what it is, the old text above the new, and the reason."""
    for number, item in enumerate(items, 1):
        subject = item.subject or listed(item.paths, 3)
        count = f" ({counted(len(item.tests), 'test')})" if len(item.tests) > 1 else ""
        heading = f"{number}. {item.title[0].upper()}{item.title[1:]}"
        yield f"{heading}: {one_line(subject, 300)}{count}" if subject else heading
        is_plain_from_its_lines = item.kind in _ABOUT_OLD_TESTS and item.old and item.new
        if not is_plain_from_its_lines:
            yield from (f"   {one_line(line, 400)}" for line in item.detail.splitlines())
        old, new = _clipped(item.old, item.new), _clipped(item.new, item.old)
        yield from (f"   - {line}" for line in old)
        yield from (f"   + {line}" for line in new)
        if item.reason and (number == len(items) or items[number].reason != item.reason):
            yield f"   The model's reason: {one_line(item.reason, 600)}"


def _clipped(text: str, counterpart: str) -> Iterator[str]:
    """Shorten long lines around the place where each first differs from its counterpart."""
    others = iter(printable(counterpart).splitlines())
    for line in printable(text).splitlines():
        alike = sum(takewhile(bool, map(eq, line, next(others, ""))))
        differs_late = len(line) > _WIDTH and alike > _WIDTH - _LEAD_CHARS
        shown = f"…{line[alike - _LEAD_CHARS :]}" if differs_late else line
        yield shown if len(shown) <= _WIDTH else f"{shown[: _WIDTH - 1]}…"


def review_lines(items: Sequence[ReviewItem], earlier: Sequence[ReviewItem]) -> list[str]:
    """List all that waits for the user: this turn's items, then those of earlier turns."""
    lines = [f"  {line}" for line in item_lines(items)]
    if earlier:
        lines.append("Still to review, from earlier turns:")
        lines += (f"  {line}" for line in item_lines(earlier))
    return lines


def note_lines(notes: Sequence[ToReview], most: int | None = _SHOWN_PLACES) -> list[str]:
    """List the places that the tests say little about. All that were not tried share one line."""
    tried = [each for each in notes if each.why != "untried"]
    places = [printable(in_line(each.place)) for each in tried[:most]]
    width = min(max(map(len, places), default=0), 50)
    lines = [
        f"{place:<{width}}  {printable(in_line(each.reason))}"
        for place, each in zip(places, tried, strict=False)
    ]
    if more := len(tried) - len(lines):
        lines.append(f"and {more} more: gungnir changes --review")
    if untried := [*dict.fromkeys(each.path for each in notes if each.why == "untried")]:
        files = printable(listed(untried, len(untried) if most is None else 5))
        lines.append(f"Not known to be covered by a test: {files}")
    return lines
