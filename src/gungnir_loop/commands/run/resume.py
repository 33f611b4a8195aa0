"""Finding the session to resume, and keeping its history from a provider that nobody chose."""

import json
import shutil
import uuid
from pathlib import Path
from typing import NamedTuple, Self

from gungnir_loop.commands.run.connection import Connection
from gungnir_loop.errors import UsageError
from gungnir_loop.host.launch import DEEPSEEK, HostFacts
from gungnir_loop.host.session_log import find_logs, read_log
from gungnir_loop.ledger import events
from gungnir_loop.ledger.history import match_id, run_of
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.ledger.stream import name_of


class SessionCopy(NamedTuple):
    """A new session that the host is to make from the log of an earlier one.

    The host resumes a session only in the folder where it began, so work that has moved to a
    folder at another path takes its conversation along in a copy.
    """

    earlier: str
    id: str
    cwd: str

    @classmethod
    def of(cls, earlier: str, folder: Path) -> Self:
        return cls(earlier, f"session-{uuid.uuid4()}", str(folder))

    @property
    def variables(self) -> dict[str, str]:
        """The variable by which our probe in the host hears of it."""
        return {"DSH_GUNGNIR_COPY_SESSION": json.dumps(self._asdict())}

    def discard(self, home: Path) -> None:
        """Remove the copy, if the host has made it."""
        if log := logs_by_session(home).get(self.id):
            shutil.rmtree(log.parent, ignore_errors=True)

    def with_notice(self, task: str) -> str:
        """Add to a message that the paths in the conversation so far are out of date."""
        return f"{task}\n\nYour files are now in {self.cwd}. Use no path from before that move."


def logs_by_session(home: Path) -> dict[str, Path]:
    return {log.parent.name: log for log in find_logs(home / "sessions")}


def find_run_to_resume(ledger: Ledger, home: Path, wanted: str) -> str:
    """Return the run that an id or its prefix names.

    A kill may have left either its log or its record without the other.
    """
    sessions = {*logs_by_session(home), *ledger.streams(name_of(events.Locked))}
    return run_of(ledger, _named(home, wanted, list(sessions)))


def has_task(log: Path | None) -> bool:
    """Tell whether the session was given its task.

    The host logs the task before its first request.
    """
    return log is not None and bool(read_log(log, may_be_torn=True).data("request/header"))


def folder_of(log: Path) -> Path:
    """Return the folder that a session works in: the workspace, or a copy of it."""
    return Path(read_log(log, may_be_torn=True).header["cwd"])


def _named(home: Path, wanted: str, sessions: list[str]) -> str:
    session = match_id(wanted, sessions)
    if session is None:
        raise UsageError(f"{home} has no session {wanted!r}; see gungnir status")
    return session


def require_a_chosen_provider(log: Path, facts: HostFacts, connection: Connection) -> None:
    """Refuse to move a session to DeepSeek unasked.

    The host falls back on DeepSeek when the options that named another server are left out.
    """
    if facts.provider != DEEPSEEK or connection.names_a_deepseek_model:
        return
    headers = read_log(log, may_be_torn=True).data("request/header")
    if headers and (earlier := headers[-1]["header"]["config"])["provider"] != DEEPSEEK:
        raise UsageError(
            f"this session ran on {earlier['provider']}/{earlier['model']}. Give its --base-url "
            "and --model, or its --patch, again; or, to move it to DeepSeek, name one of its "
            "models with --model"
        )
