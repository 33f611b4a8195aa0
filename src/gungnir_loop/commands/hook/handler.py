"""From an agent's event to its answer. A fault of ours holds nobody up, and is never a pass."""

import json
from collections.abc import Mapping
from typing import BinaryIO

from gungnir_loop.commands.hook.dialects import Dialect, Json
from gungnir_loop.commands.hook.protocol import HookOptions, HookReply, describe_error, not_judged
from gungnir_loop.commands.hook.settings import project_has_hook
from gungnir_loop.errors import UsageError
from gungnir_loop.sandbox.environment import with_sandbox_mode

MAX_EVENT_BYTES = 32 << 20


def handle_hook_event(
    dialect: Dialect, source: BinaryIO, options: HookOptions, env: Mapping[str, str]
) -> tuple[Json, str]:
    """Read one event, and return the answer for the agent and the part of it that the user sees."""
    given: Json = {}
    try:
        given = _read_event(source)
        reply = _reply_to(given, dialect, options, env)
    except Exception as error:
        reply = not_judged(describe_error(error))._replace(may_repeat=True)
    return dialect.write(reply, given), reply.to_user


def _read_event(source: BinaryIO) -> Json:
    raw = source.read(MAX_EVENT_BYTES + 1)
    if len(raw) > MAX_EVENT_BYTES:
        raise UsageError(f"the agent's event is over the limit of {MAX_EVENT_BYTES >> 20} MiB")
    return dict(json.loads(raw))


def _reply_to(
    given: Json, dialect: Dialect, options: HookOptions, env: Mapping[str, str]
) -> HookReply:
    """Pass an agent's event to its session, and return the reply.

    The reply is empty if the event does not concern us, or is left to the project's own hook.
    """
    if (event := dialect.read(given)) is None:
        return HookReply()
    if options.for_user and any(
        project_has_hook(dialect, folder, given["hook_event_name"])
        for folder in dialect.project_folders(event, env)
    ):
        return HookReply()  # The project's own hook gets this event too.
    # An import that fails must be answered like any other fault.
    from gungnir_loop.commands.hook.session import handle_in_session

    contract = options.contract or env.get("GUNGNIR_CONTRACT") or None
    env = with_sandbox_mode(env, options.no_sandbox)
    return handle_in_session(dialect, event, options._replace(contract=contract), env)
