"""What an agent tells a hook and what it is answered, and the form that most agents share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

HOOK_SECONDS = 3600
"""An agent ends a hook after this time, and carries on as if it had passed."""


class AgentEvent(NamedTuple):
    is_stop: bool
    """Otherwise it is a prompt."""
    session: str
    folder: Path
    text: str
    """The prompt, or the agent's last words."""


class HookReply(NamedTuple):
    to_user: str = ""
    to_model: str = ""
    """At a prompt, the contract's terms. At a stop, why it must go on."""
    is_unproven: bool = False
    """The turn ends, and the user must not take it for a pass."""
    may_repeat: bool = False
    """The same would be said at a further stop."""


class Dialect:
    name: str
    settings: str
    """The project's settings file."""
    next_step: str
    """What the user must do before the hooks take effect."""
    prompt_event = "UserPromptSubmit"
    stop_event = "Stop"
    last_words = "last_assistant_message"
    refusal = "block"
    timeout = HOOK_SECONDS
    required_settings: Mapping[str, Any] = {}

    def entry(self, event: str, command: str) -> dict[str, Any]:
        """What goes into the event's list in the settings."""
        return {"hooks": [{"type": "command", "command": command, "timeout": self.timeout}]}

    def read(self, given: Mapping[str, Any]) -> AgentEvent | None:
        """None for an event that is not to be judged."""
        if given["hook_event_name"] not in (self.prompt_event, self.stop_event):
            return None
        is_stop = given["hook_event_name"] == self.stop_event
        text = given.get(self.last_words if is_stop else "prompt") or ""
        return AgentEvent(is_stop, given["session_id"], Path(given["cwd"]), text)

    def write(self, reply: HookReply, given: Mapping[str, Any]) -> dict[str, Any]:
        output: dict[str, Any] = {"systemMessage": reply.to_user} if reply.to_user else {}
        if not reply.to_model:
            return output
        if given["hook_event_name"] == self.stop_event:
            return output | {"decision": self.refusal, "reason": reply.to_model}
        context = {"hookEventName": self.prompt_event, "additionalContext": reply.to_model}
        return output | {"hookSpecificOutput": context}
