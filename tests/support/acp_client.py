"""The official ACP client, made synchronous, in front of a `RealHost`."""

import contextlib
import threading
import uuid

import acp
from acp.schema import AllowedOutcome, RequestPermissionResponse, TextContentBlock
from anyio import to_thread
from anyio.from_thread import start_blocking_portal

_SHUTDOWN_SECONDS = 30


@contextlib.contextmanager
def acp_client(host, driver="gungnir"):
    """Boot the ACP profile. On leaving, the host has exited and its logs are whole."""
    editor = _Editor()
    errors = host.root / f"acp-{uuid.uuid4().hex}.stderr"
    with errors.open("wb") as stderr, start_blocking_portal() as portal:
        spawning = acp.spawn_agent_process(
            editor,
            *host.command("acp", driver),
            env=host.env,
            cwd=host.workspace,
            transport_kwargs={"stderr": stderr, "shutdown_timeout": _SHUTDOWN_SECONDS},
        )
        with portal.wrap_async_context_manager(spawning) as (connection, process):
            portal.call(connection.initialize, acp.PROTOCOL_VERSION)
            yield AcpClient(portal, connection, editor, host.workspace, process.pid, errors)


class AcpClient:
    """A turn that ends in an error raises `acp.RequestError` from its prompt."""

    def __init__(self, portal, connection, editor, workspace, pid, errors):
        self.editor = editor
        self.pid = pid
        self._portal = portal
        self._connection = connection
        self._workspace = workspace
        self._errors = errors

    @property
    def stderr(self):
        return self._errors.read_text(encoding="utf-8")

    def new_session(self, cwd=None):
        folder = str(cwd or self._workspace)
        return self._portal.call(
            lambda: self._connection.new_session(cwd=folder, mcp_servers=[])
        ).session_id

    def resume(self, session, cwd=None):
        folder = str(cwd or self._workspace)
        self._portal.call(lambda: self._connection.resume_session(session_id=session, cwd=folder))

    def close(self, session):
        self._portal.call(lambda: self._connection.close_session(session_id=session))

    def start(self, session, text):
        """Send a prompt. Returns a `concurrent.futures.Future` of its stop reason."""

        async def prompt():
            blocks = [TextContentBlock(type="text", text=text)]
            return (await self._connection.prompt(session_id=session, prompt=blocks)).stop_reason

        return self._portal.start_task_soon(prompt)

    def prompt(self, session, text):
        """The stop reason: `end_turn`, `cancelled`, `max_tokens` and so on."""
        return self.start(session, text).result()

    def cancel(self, session):
        self._portal.call(lambda: self._connection.cancel(session_id=session))

    def updates(self, session, kind):
        """The session's updates of one kind so far, such as `tool_call_update`."""
        updates = list(self.editor.updates)
        return [each for owner, each in updates if (owner, each.session_update) == (session, kind)]

    def said(self, session):
        return [update.content.text for update in self.updates(session, "agent_message_chunk")]


class _Editor:
    def __init__(self):
        self.updates = []
        self.asked = []
        """The ids of the calls that the host asked permission for."""
        self.allows = True
        self.deciding = threading.Event()
        """Clear it to keep a permission pending."""
        self.deciding.set()

    async def session_update(self, session_id, update, **_):
        self.updates.append((session_id, update))

    async def request_permission(self, session_id, tool_call, options, **_):
        self.asked.append(tool_call.tool_call_id)
        await to_thread.run_sync(self.deciding.wait, abandon_on_cancel=True)
        kind = "allow_once" if self.allows else "reject_once"
        chosen = next(option.option_id for option in options if option.kind == kind)
        outcome = AllowedOutcome(outcome="selected", option_id=chosen)
        return RequestPermissionResponse(outcome=outcome)
