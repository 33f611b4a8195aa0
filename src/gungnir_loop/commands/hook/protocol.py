"""What an agent tells a hook and what the hook answers, in no agent's own dialect."""

from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from gungnir_loop.errors import GungnirError
from gungnir_loop.text import one_line

HOOK_SECONDS = 3600
"""An agent ends a hook after this time, and carries on as if it had passed."""


class EventKind(Enum):
    PROMPT = auto()
    STOP = auto()
    TASK_ENDED = auto()
    """A background task has ended, and wakes the agent."""
    COMPACTED = auto()
    FORKED = auto()
    """The session has begun as a copy of another."""
    ENTERED_WORKTREE = auto()
    CHANGED_FOLDER = auto()


class AgentEvent(NamedTuple):
    kind: EventKind
    session: str
    folder: Path
    text: str = ""
    """The prompt, or the agent's last words."""


class HookOptions(NamedTuple):
    """The options of `gungnir hook`, which the installed command repeats."""

    contract: str | None = None
    """A contract file in place of the project's."""
    for_user: bool = False
    """The hook is in the user's own settings, and so runs in every folder."""
    no_sandbox: bool = False


class HookReply(NamedTuple):
    to_user: str = ""
    to_model: str = ""
    """At a stop, why the agent must go on. Otherwise the contract's terms."""
    is_unproven: bool = False
    """The turn ends, and the user must not take it for a pass."""
    may_repeat: bool = False
    """The same would be said at a further stop."""
    takes_prompt: bool = False
    """The prompt was meant for us, so the model must not get it."""


def describe_error(error: Exception) -> str:
    """Word an error in one line, with its type if it is none that we expect."""
    return one_line(str(error) if isinstance(error, GungnirError | OSError) else repr(error), 1500)


def not_judged(cause: str) -> HookReply:
    """Build the reply that lets the agent go on, and tells the user that this is no pass."""
    return HookReply(f"[Gungnir] not judged, so the work is unproven: {cause}", is_unproven=True)
