"""Each agent's hook protocol and settings. Nothing else knows one agent from another."""

from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, TypeAlias

from gungnir_loop.commands.hook.protocol import HOOK_SECONDS, AgentEvent, EventKind, HookReply

Json: TypeAlias = Mapping[str, Any]
_SESSION_START = "SessionStart"
_SESSION_SOURCES = {"compact": EventKind.COMPACTED, "fork": EventKind.FORKED}


class Dialect:
    """The form that most agents share."""

    name: str
    settings: str
    """The settings file, below a project or below the user's home."""
    settings_variable: str | None = None
    """Names the folder of the user's own settings file, if that is not the usual one."""
    next_step: str
    """What the user must do before the hooks take effect."""
    prompt_event = "UserPromptSubmit"
    stop_event = "Stop"
    other_events: Mapping[str, str | None] = MappingProxyType({_SESSION_START: "compact|fork"})
    """The further events that we hook, each with the matcher that narrows it."""
    last_words = "last_assistant_message"
    refusal = "block"
    timeout = HOOK_SECONDS
    required_settings: Json = MappingProxyType({})
    repeats_brief = False
    """The agent reports no compaction, so the contract's terms go with every prompt."""

    @property
    def events(self) -> tuple[str, ...]:
        """Return the names of all the events that we hook."""
        return self.prompt_event, self.stop_event, *self.other_events

    def entry(self, event: str, command: str) -> Json:
        """Build what goes into the event's list in the settings."""
        group = {"hooks": [self.handler(command)]}
        matcher = self.other_events.get(event)
        return {"matcher": matcher, **group} if matcher else group

    def handler(self, command: str) -> Json:
        """Build the part of an entry that runs our command."""
        return {"type": "command", "command": command, "timeout": self.timeout}

    def user_settings(self, env: Mapping[str, str]) -> Path:
        """Return the path of the user's own settings file."""
        if self.settings_variable and (folder := env.get(self.settings_variable)):
            return Path(folder, Path(self.settings).name)
        return Path(env.get("HOME") or Path.home(), self.settings)

    def project_folders(self, event: AgentEvent, env: Mapping[str, str]) -> list[Path]:
        """Return the folders whose settings the agent has loaded for this session."""
        return [event.folder]

    def read(self, given: Json) -> AgentEvent | None:
        """Translate the agent's event, or return None for one that does not concern us."""
        if given.get("agent_id") or (kind := self.kind_of(given)) is None:  # It is a subagent's.
            return None
        text = given.get(self.last_words if kind is EventKind.STOP else "prompt") or ""
        return AgentEvent(kind, given["session_id"], Path(given["cwd"]), text)

    def kind_of(self, given: Json) -> EventKind | None:
        """Tell what has happened."""
        name = given["hook_event_name"]
        if name == _SESSION_START:
            return _SESSION_SOURCES.get(given.get("source", ""))
        return {self.prompt_event: EventKind.PROMPT, self.stop_event: EventKind.STOP}.get(name)

    def write(self, reply: HookReply, given: Json) -> Json:
        """Translate our reply to the event `given`."""
        if reply.takes_prompt:
            return {"decision": self.refusal, "reason": reply.to_user}
        output = {"systemMessage": reply.to_user} if reply.to_user else {}
        if not reply.to_model:
            return output
        if given["hook_event_name"] == self.stop_event:
            return output | {"decision": self.refusal, "reason": reply.to_model}
        context = {"hookEventName": given["hook_event_name"], "additionalContext": reply.to_model}
        return {**output, "hookSpecificOutput": context}


class Claude(Dialect):
    """Claude Code."""

    name = "claude"
    settings = ".claude/settings.json"
    settings_variable = "CLAUDE_CONFIG_DIR"
    next_step = "They take effect in Claude Code's next session."
    other_events = MappingProxyType(
        {**Dialect.other_events, "PostToolUse": "EnterWorktree", "CwdChanged": None}
    )

    def project_folders(self, event: AgentEvent, env: Mapping[str, str]) -> list[Path]:
        return [Path(env.get("CLAUDE_PROJECT_DIR") or event.folder)]

    def kind_of(self, given: Json) -> EventKind | None:
        if "cursor_version" in given:  # Cursor runs these hooks beside its own.
            return None
        if given["hook_event_name"] == "CwdChanged":
            return EventKind.CHANGED_FOLDER
        if given.get("tool_name") == "EnterWorktree":
            return EventKind.ENTERED_WORKTREE
        kind = super().kind_of(given)
        if kind is EventKind.PROMPT and given.get("prompt", "").startswith("<task-notification>"):
            return EventKind.TASK_ENDED
        # A stop while subagents work is only a pause. A background shell may be a server.
        tasks = given.get("background_tasks") or ()
        return None if any(task.get("type") in ("subagent", "workflow") for task in tasks) else kind


class Codex(Dialect):
    """Codex. It rejects an answer with a key that it does not know."""

    name = "codex"
    settings = ".codex/hooks.json"
    settings_variable = "CODEX_HOME"
    next_step = "Codex runs them once you trust the project, and approve them with /hooks."

    def project_folders(self, event: AgentEvent, env: Mapping[str, str]) -> list[Path]:
        folders = [event.folder, *event.folder.parents]
        top = next((n for n, folder in enumerate(folders) if (folder / ".git").exists()), 0)
        return folders[: top + 1]

    def write(self, reply: HookReply, given: Json) -> Json:
        if reply.is_unproven and given.get("hook_event_name") == self.stop_event:
            # `codex exec` prints no message of a hook's, only "Completed" or "Stopped".
            return {"continue": False, "stopReason": reply.to_user}
        return super().write(reply, given)


class Gemini(Dialect):
    """Gemini CLI. It also passes a refusal through the prompt hook."""

    name = "gemini"
    settings = ".gemini/settings.json"
    next_step = "They take effect in Gemini CLI's next session, if you trust the project's folder."
    prompt_event = "BeforeAgent"
    stop_event = "AfterAgent"
    other_events = MappingProxyType({})
    last_words = "prompt_response"
    refusal = "deny"
    timeout = HOOK_SECONDS * 1000
    repeats_brief = True
    # In GitHub Actions it strips a hook's variables, but for those that the entry names.
    _PASSED_VARIABLES = ("DSH_HOME", "XDG_DATA_HOME", "GUNGNIR_CONTRACT", "GUNGNIR_DISABLE")

    def handler(self, command: str) -> Json:
        env = {name: f"${{{name}:-}}" for name in self._PASSED_VARIABLES}
        return {**super().handler(command), "env": env}

    def user_settings(self, env: Mapping[str, str]) -> Path:
        home = env.get("GEMINI_CLI_HOME")
        return Path(home, self.settings) if home else super().user_settings(env)


class Cursor(Dialect):
    """Cursor. A stop can only be answered with a message to the model, and none to the user."""

    name = "cursor"
    settings = ".cursor/hooks.json"
    next_step = "Cursor runs them once you trust the workspace."
    prompt_event = "beforeSubmitPrompt"
    stop_event = "stop"
    other_events = MappingProxyType({})
    required_settings = MappingProxyType({"version": 1})

    def entry(self, event: str, command: str) -> Json:
        own_limit = {"loop_limit": None} if event == self.stop_event else {}
        return {"command": command, "timeout": self.timeout, **own_limit}

    def read(self, given: Json) -> AgentEvent | None:
        kind = self.kind_of(given)
        if kind is None or (kind is EventKind.STOP and given["status"] != "completed"):
            return None
        roots = [Path(root).resolve() for root in given["workspace_roots"]]
        if not roots:
            return None
        folder = Path.cwd() if Path.cwd() in roots else roots[0]  # A project's hooks run in it.
        return AgentEvent(kind, given["conversation_id"], folder, given.get("prompt", ""))

    def write(self, reply: HookReply, given: Json) -> Json:
        if reply.takes_prompt:
            return {"continue": False, "user_message": reply.to_user}
        if given.get("hook_event_name") != self.stop_event:
            return {"continue": True}
        if reply.is_unproven and not (reply.may_repeat and given.get("loop_count") != 0):
            from gungnir_loop.judge.feedback import SENDER

            relay = f"{SENDER} Change nothing more, and only tell the user this:"
            return {"followup_message": f"{relay}\n{reply.to_user}"}
        return {"followup_message": reply.to_model} if reply.to_model else {}


DIALECTS = {dialect.name: dialect for dialect in (Claude(), Codex(), Gemini(), Cursor())}
