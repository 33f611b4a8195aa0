"""Codex. It rejects an answer with a key that it does not know."""

from collections.abc import Mapping
from typing import Any

from gungnir_loop.commands.hook.protocol import AgentEvent, Dialect, HookReply


class Codex(Dialect):
    name = "codex"
    settings = ".codex/hooks.json"
    next_step = "Codex runs them once you trust the project, and approve them with /hooks."

    def read(self, given: Mapping[str, Any]) -> AgentEvent | None:
        return None if given.get("agent_id") else super().read(given)  # a subagent's prompt

    def write(self, reply: HookReply, given: Mapping[str, Any]) -> dict[str, Any]:
        if reply.is_unproven and given.get("hook_event_name") == self.stop_event:
            # `codex exec` prints no message of a hook's, only "Completed" or "Stopped".
            return {"continue": False, "stopReason": reply.to_user}
        return super().write(reply, given)
