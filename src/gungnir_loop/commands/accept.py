"""The user's yes to what needs review. It runs no test."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from gungnir_loop.checks import ReviewItem
from gungnir_loop.errors import UsageError
from gungnir_loop.home import default_home
from gungnir_loop.ledger.history import find_run, newest_in
from gungnir_loop.ledger.review import acceptance, user_name
from gungnir_loop.ledger.run_fold import run_stream
from gungnir_loop.ledger.store import Ledger

_SET_IN_AGENT_SHELLS = (
    "DSH_SHELL",
    "DSH_SESSION_ID",
    "CLAUDE_CODE_CHILD_SESSION",  # CLAUDECODE is set in the user's own terminal of an IDE too.
    "CODEX_THREAD_ID",
    "CODEX_SANDBOX",
    "GEMINI_CLI",
    "CURSOR_AGENT",
)


class Accepted(NamedTuple):
    session: str
    items: tuple[ReviewItem, ...]


def accept_items(run: str | None, folder: Path, env: Mapping[str, str]) -> Accepted:
    """Accept the items of `run`, or of the newest run or check in `folder`."""
    by, home = require_person(env), default_home(env)
    with Ledger(home, env) as ledger:
        name = newest_in(ledger, folder, checks_too=True) if run is None else find_run(ledger, run)
        stream = run_stream(ledger, name)
        state = stream.state
        stream.append(acceptance(name, state, home, by), state.usage.seconds)
    return Accepted(name, tuple(each.item for each in state.pending_items))


def is_agents_shell(env: Mapping[str, str]) -> bool:
    return any(name in env for name in _SET_IN_AGENT_SHELLS)


def require_person(env: Mapping[str, str]) -> str:
    """Return who gives a command. An agent that unsets its variables is still at work then."""
    if is_agents_shell(env):
        raise UsageError(
            "this is a person's decision, and cannot come from an agent's shell or a check; "
            "give the command in your own terminal"
        )
    return user_name(env)
