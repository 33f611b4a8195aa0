"""Cursor. A stop can only be answered with a message to the model, and with none to the user."""

from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any

from gungnir_loop.commands.hook.protocol import AgentEvent, Dialect, HookReply


class Cursor(Dialect):
    name = "cursor"
    settings = ".cursor/hooks.json"
    next_step = "Cursor runs them once you trust this workspace."
    prompt_event = "beforeSubmitPrompt"
    stop_event = "stop"
    required_settings = MappingProxyType({"version": 1})

    def entry(self, event: str, command: str) -> dict[str, Any]:
        own_limit = {"loop_limit": None} if event == self.stop_event else {}
        return {"command": command, "timeout": self.timeout, **own_limit}

    def read(self, given: Mapping[str, Any]) -> AgentEvent | None:
        is_stop = given["hook_event_name"] == self.stop_event and given["status"] == "completed"
        if not is_stop and given["hook_event_name"] != self.prompt_event:
            return None
        roots = [Path(root).resolve() for root in given["workspace_roots"]]
        folder = Path.cwd() if Path.cwd() in roots else roots[0]  # a project's hooks run in it
        return AgentEvent(is_stop, given["conversation_id"], folder, given.get("prompt", ""))

    def write(self, reply: HookReply, given: Mapping[str, Any]) -> dict[str, Any]:
        if given.get("hook_event_name") != self.stop_event:
            return {"continue": True}
        if reply.is_unproven and not (reply.may_repeat and given.get("loop_count") != 0):
            from gungnir_loop.judge.feedback import SENDER

            relay = f"{SENDER} Change nothing more, and only tell the user this:"
            return {"followup_message": f"{relay}\n{reply.to_user}"}
        return {"followup_message": reply.to_model} if reply.to_model else {}
