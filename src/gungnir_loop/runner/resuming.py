"""Finding the session to resume, and keeping its history from a provider that nobody chose."""

from pathlib import Path

from gungnir_loop.dsh.launch import DEEPSEEK, HostFacts
from gungnir_loop.dsh.session_log import find_logs, read_log
from gungnir_loop.errors import UsageError
from gungnir_loop.ledger.history import named_by
from gungnir_loop.runner.connection import Connection


def find_log(home: Path, wanted: str) -> Path:
    """Its folder is named after the session."""
    logs = {log.parent.name: log for log in find_logs(home / "sessions")}
    session = named_by(wanted, list(logs))
    if session is None:
        raise UsageError(f"{home} has no session {wanted!r}; see gungnir status")
    return logs[session]


def require_a_chosen_provider(log: Path, facts: HostFacts, connection: Connection) -> None:
    """The host falls back on DeepSeek when the options that named another server are left out."""
    if facts.provider != DEEPSEEK or connection.names_a_deepseek_model:
        return
    headers = read_log(log, may_be_torn=True).data("request/header")
    if headers and (earlier := headers[-1]["header"]["config"])["provider"] != DEEPSEEK:
        raise UsageError(
            f"this session ran on {earlier['provider']}/{earlier['model']}. Give its --base-url "
            "and --model, or its --patch, again; or, to move it to DeepSeek, name one of its "
            "models with --model"
        )
