"""From an agent's event to its answer. A fault of ours holds nobody up, and is never a pass."""

import json
from collections.abc import Mapping
from typing import Any

from gungnir_loop.commands.hook.protocol import Dialect, HookReply
from gungnir_loop.errors import GungnirError
from gungnir_loop.text import one_line


def answer(
    dialect: Dialect, raw: bytes, contract: str | None, env: Mapping[str, str]
) -> tuple[dict[str, Any], str]:
    """What the agent is answered, and what of that is for the user."""
    given: dict[str, Any] = {}
    try:
        given = dict(json.loads(raw))
        reply = HookReply()
        if event := dialect.read(given):
            from gungnir_loop.commands.hook.agent_run import attend  # may be broken, too

            reply = attend(dialect.name, event, contract or env.get("GUNGNIR_CONTRACT"), env)
    except Exception as error:
        reply = not_judged(cause_of(error))._replace(may_repeat=True)
    return dialect.write(reply, given), reply.to_user


def cause_of(error: Exception) -> str:
    return one_line(str(error) if isinstance(error, GungnirError | OSError) else repr(error), 1500)


def not_judged(cause: str) -> HookReply:
    return HookReply(f"[Gungnir] not judged, so the work is unproven: {cause}", is_unproven=True)
