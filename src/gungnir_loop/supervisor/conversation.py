"""What the user is shown of an ending, in each of the host's apps."""

from gungnir_loop.driver.host import Ending, shown
from gungnir_loop.ledger.review import verdict_text
from gungnir_loop.ledger.run_state import RunState
from gungnir_loop.results import End, Outcome
from gungnir_loop.text import printable

INTERACTIVE_APPS = ("acp", "sdk", "web")


def has_a_verdict(end: End) -> bool:
    """Tell whether to show this ending. A question has none, and each app shows errors itself."""
    return end.outcome.has_passed or end.outcome is Outcome.UNPROVEN


def with_verdict(ending: Ending, end: End, app: str | None, state: RunState) -> Ending:
    """Add the verdict to the ending of a turn. Work that needs review is not shown as an error."""
    if app not in INTERACTIVE_APPS or not has_a_verdict(end):
        return ending
    text = verdict_text(end, state, "send /prove accept")
    failed = end.outcome is Outcome.UNPROVEN and not end.needs_review
    if end.needs_review:  # A notice would reach the app as an error.
        ending = ending._replace(notice=None)
    if failed and app == "web":  # The page calls a blocked turn completed.
        error = {"message": printable(text), "code": "UNPROVEN"}
        return ending._replace(reason={"kind": "error", "error": error})
    return ending._replace(shown=shown(app, text, failed))
