"""Finding the session to resume, and keeping its history from a provider that nobody chose."""

from pathlib import Path

from gungnir_loop.dsh.launch import DEEPSEEK, HostFacts
from gungnir_loop.dsh.session_log import find_logs, read_log
from gungnir_loop.errors import UsageError
from gungnir_loop.prove.history import named_by


def find_log(home: Path, wanted: str) -> Path:
    """Its folder is named after the session."""
    logs = {log.parent.name: log for log in find_logs(home / "sessions")}
    session = named_by(wanted, list(logs))
    if session is None:
        raise UsageError(f"{home} has no session {wanted!r}; see gungnir status")
    return logs[session]


def provider_problem(log: Path, facts: HostFacts, chosen_model: str | None) -> str | None:
    """The host falls back on DeepSeek when the options that named another server are left out."""
    if facts.provider != DEEPSEEK:
        return None
    headers = read_log(log, may_be_torn=True).data("request/header")
    earlier = headers[-1]["header"]["config"] if headers else None
    if not earlier or earlier["provider"] == DEEPSEEK:
        return None
    if chosen_model not in (None, earlier["model"]):
        return None
    return (
        f"this session ran on {earlier['provider']}/{earlier['model']}, and would now be sent to "
        "DeepSeek. Give its --base-url and --model, or its --patch, again; or, to move it, name a "
        "DeepSeek model with --model"
    )
