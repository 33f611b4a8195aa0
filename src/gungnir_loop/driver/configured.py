"""Plans how the agents of the row's `agents` setting get their sessions."""

import uuid
from collections.abc import Mapping, Sequence
from typing import Any

from gungnir_loop.driver.facts import Json
from gungnir_loop.errors import GungnirError

_IDENTITIES = ("sessionId", "resumeSessionId")


def plan_agents(entries: Sequence[Json], launcher: Mapping[str, Json], has_storage: bool) -> Json:
    """Put the launcher's session ids into the settings, and make a `Plan` for each agent."""
    agents = [_with_identity(entry, launcher.get(entry["id"])) for entry in entries]
    plans = [_plan(agent, has_storage) for agent in agents]
    holders: dict[str, Json] = {}
    for plan in plans:
        if (holder := holders.setdefault(plan["sessionId"], plan)) is not plan:
            raise GungnirError(
                f'the configured agents "{holder["id"]}" and "{plan["id"]}" '
                f'both have the session "{plan["sessionId"]}"'
            )
    return {"agents": agents, "plans": plans}


def _with_identity(entry: Json, given: Json | None) -> Json:
    """Return the agent's settings with the launcher's session id, if it gave one."""
    if given is None:
        return entry
    key = "resumeSessionId" if given.get("resume") else "sessionId"
    return _without(entry, *_IDENTITIES) | {key: given["id"]}


def _plan(agent: Json, has_storage: bool) -> Json:
    """Return the plan for starting one agent: its session id, options and ways to start.

    An agent with a fixed id tries to resume first if sessions are stored. Raise `GungnirError`
    if it has both a fixed id and one to resume.
    """
    fixed, resumed = map(agent.get, _IDENTITIES)
    if fixed and resumed:
        raise GungnirError(
            f'the configured agent "{agent["id"]}" has both sessionId and resumeSessionId'
        )
    if resumed:
        sources = ["resume"]
    else:
        sources = ["resume", "startup"] if fixed and has_storage else ["startup"]
    return {
        "id": agent["id"],
        "sessionId": resumed or fixed or f"{agent['id']}-session-{uuid.uuid4()}",
        "sources": sources,
        "agentOptions": _without(agent, "id", "cwd", *_IDENTITIES),
        "meta": {"cwd": agent["cwd"]} if "cwd" in agent else {},
    }


def _without(entry: Json, *keys: str) -> dict[str, Any]:
    return {key: value for key, value in entry.items() if key not in keys}
