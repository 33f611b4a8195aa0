"""The code to review, as lines of text."""

from collections.abc import Sequence

from gungnir_loop.checks import ToReview
from gungnir_loop.ledger.history import short_id
from gungnir_loop.text import in_line, printable

_SHOWN_PLACES = 10


def review_lines(review: Sequence[ToReview]) -> list[str]:
    places = [printable(in_line(each.place)) for each in review]
    width = min(max(map(len, places), default=0), 50)
    return [
        f"{place:<{width}}  {printable(each.why)}: {printable(in_line(each.reason))}"
        for place, each in zip(places, review, strict=True)
    ]


def short_review(review: Sequence[ToReview], run: str | None) -> list[str]:
    """For under a verdict."""
    lines = review_lines(review[:_SHOWN_PLACES])
    if more := len(review) - len(lines):
        command = f": gungnir changes {printable(short_id(run))} --review" if run else ""
        lines.append(f"and {more} more{command}")
    return ["To review:", *(f"  {line}" for line in lines)] if lines else []
