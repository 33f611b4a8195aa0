"""Claude Code."""

from collections.abc import Mapping
from typing import Any

from gungnir_loop.commands.hook.protocol import AgentEvent, Dialect


class Claude(Dialect):
    name = "claude"
    settings = ".claude/settings.json"
    next_step = "They take effect in Claude Code's next session."

    def read(self, given: Mapping[str, Any]) -> AgentEvent | None:
        # Cursor runs these hooks beside its own, and a turn is judged once.
        return None if "cursor_version" in given or given.get("agent_id") else super().read(given)
