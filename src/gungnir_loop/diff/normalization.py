"""Removes what differs between any two runs: clocks, paths and random ids."""

import re
from collections.abc import Mapping
from typing import Any

CLOCK = "<clock>"
_STREAM_CLOCKS = {"time", "time0", "dt"}
# Where each type of event keeps its clocks, beside the `time` that all have.
_CLOCKS = {
    "assistant/message": [("stream", _STREAM_CLOCKS)],
    "assistant/attempt": [("stream", _STREAM_CLOCKS)],
    "agent/assistant-stream": [("frame", {"time"})],
    "llm/retry": [("", {"delayMs"})],
    "job/registered": [("", {"startedAt"})],
    "job/settled": [("", {"startedAt", "finishedAt"})],
    "goal/change": [("", {"createdAt", "updatedAt", "clearedAt"})],
    "subagent/catalog": [("", {"childCreatedAt"})],
}
_RANDOM_ID = re.compile(
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"  # messages, sessions, goals, retries
    r"|(?<=[a-z]-)[0-9a-f]{16}\b"  # jobs
    r"|(?<=\bcmd-)[0-9a-f]{8}(?=-\d)"  # commands
)
_HEX = re.compile("[0-9a-f]{8}")  # in each of those, and far quicker to look for
_ID_FIELD = re.compile(r"id|.*Ids?|owner|parentSession|agent")
_SPILL_FILE = re.compile(
    r"dsh-spill-\w{6}/session-[0-9a-f]{12}/[0-9a-f]{12}"
    r"|dsh-subprocess-\w{6}/dsh-subprocess-\d+-\d+-[0-9a-f]{12}"
)


def without_clocks(event_type: str, data: dict[str, Any]) -> dict[str, Any]:
    """Return an event's data with each time and delay replaced by `CLOCK`."""
    for part, keys in _CLOCKS.get(event_type, []):
        if not part:
            data = _blank(data, keys)
        elif part in data:
            data = data | {part: _blank(data[part], keys)}
    return data


def _blank(value: Any, keys: set[str]) -> Any:
    if isinstance(value, list):
        return [_blank(item, keys) for item in value]
    if isinstance(value, dict):
        return {key: CLOCK if key in keys else item for key, item in value.items()}
    return value


class Renamer:
    """Numbers one side's random ids in the order of their first use, and names its folders.

    An id is renamed only once it has stood in a field for ids, so one that a user typed stays.
    """

    def __init__(self, folders: Mapping[str, str]) -> None:
        self._ids: dict[str, int] = {}
        self._sessions: dict[str, str] = {}
        self._spills: dict[str, int] = {}
        self._folders = {path: name for path, name in folders.items() if len(path) > 1}
        longest_first = sorted(self._folders, key=len, reverse=True)
        paths = "|".join(map(re.escape, longest_first)) or "(?!)"
        self._folder = re.compile(rf"(?:{paths})(?![\w-])")

    def name_session(self, session_id: str) -> None:
        """Give a session its number, since a consumer may make up ids in any form."""
        self._sessions.setdefault(session_id, f"<session {len(self._sessions) + 1}>")

    def rank(self, session_id: str) -> float:
        """Return how early this session was first mentioned, for sorting."""
        ranks = [self._ids.get(found) for found in _RANDOM_ID.findall(session_id)]
        return min(filter(None, ranks), default=float("inf"))

    def __call__(self, value: Any) -> Any:
        self.learn(value)
        return self._rename(value, "")

    def learn(self, value: Any, key: str = "") -> None:
        """Number each new random id that stands in a field for ids."""
        if isinstance(value, dict):
            for name in sorted(value):
                self.learn(value[name], name)
        elif isinstance(value, list):
            for item in value:
                self.learn(item, key)
        elif isinstance(value, str) and _ID_FIELD.fullmatch(key):
            for found in _RANDOM_ID.findall(value):
                self._ids.setdefault(found, len(self._ids) + 1)

    def _rename(self, value: Any, key: str) -> Any:
        """Copy a JSON value, with stable names in place of ids and paths that vary by run.

        `key` is the name of the field that holds the value.
        """
        if isinstance(value, dict):
            return {name: self._rename(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [self._rename(item, key) for item in value]
        if not isinstance(value, str):
            return value
        if value in self._sessions and _ID_FIELD.fullmatch(key):
            return self._sessions[value]
        value = self._folder.sub(lambda found: self._folders[found[0]], value)
        if "dsh-s" in value:
            value = _SPILL_FILE.sub(self._spill, value)
        return _RANDOM_ID.sub(self._id, value) if _HEX.search(value) else value

    def _id(self, found: re.Match[str]) -> str:
        return f"<id {self._ids[found[0]]}>" if found[0] in self._ids else found[0]

    def _spill(self, found: re.Match[str]) -> str:
        return f"<spill {self._spills.setdefault(found[0], len(self._spills) + 1)}>"


def without_ids(text: str) -> str:
    """Remove every random id from a text."""
    return _RANDOM_ID.sub("", text)
