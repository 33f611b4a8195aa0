"""What the user is shown of an ending, in each of the host's apps."""

from gungnir_loop.driver.host import Ending, shown
from gungnir_loop.ledger.run_state import RunState
from gungnir_loop.ledger.turns import accepting_command
from gungnir_loop.results import End, Outcome
from gungnir_loop.text import printable

INTERACTIVE_APPS = ("acp", "sdk", "web")


def with_verdict(ending: Ending, end: End, app: str | None, run: str, state: RunState) -> Ending:
    """A question has no verdict, and each app shows an error by itself."""
    if app not in INTERACTIVE_APPS or end.outcome not in (Outcome.PROVEN, Outcome.UNPROVEN):
        return ending
    text, failed = f"{end.outcome}: {end.reason}", end.outcome is Outcome.UNPROVEN
    if failed and state.claim.is_judged and (command := accepting_command(run, state.verdicts)):
        text += f"\nTo accept it: {command}"
    if failed and app == "web":  # the page calls a blocked turn completed
        error = {"message": printable(text), "code": "UNPROVEN"}
        return ending._replace(reason={"kind": "error", "error": error})
    return ending._replace(shown=shown(app, text, failed))
