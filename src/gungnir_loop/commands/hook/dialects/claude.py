"""Claude Code."""

from collections.abc import Mapping
from typing import Any

from gungnir_loop.commands.hook.protocol import AgentEvent, Dialect


class Claude(Dialect):
    name = "claude"
    settings = ".claude/settings.json"
    next_step = "They take effect in Claude Code's next session."

    def read(self, given: Mapping[str, Any]) -> AgentEvent | None:
        if "cursor_version" in given:  # Cursor runs these hooks beside its own
            return None
        # A stop while subagents work is only a pause. A background shell may be a server.
        tasks = given.get("background_tasks") or ()
        waits = any(task.get("type") in ("subagent", "workflow") for task in tasks)
        return None if waits or given.get("agent_id") else super().read(given)
