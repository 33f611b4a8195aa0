"""Reads the host's session logs, plain or zstd."""

import json
from pathlib import Path
from typing import Any

import attrs
import zstandard

from gungnir_loop.errors import UsageError

FORMAT_VERSION = 4
MAX_LOG_BYTES = 1 << 30
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_EVENT = {"type": str, "seq": int, "data": dict}
_FEED_BYTES = 1 << 12  # bounds what one call can inflate before the size is tested


@attrs.frozen
class SessionLog:
    path: Path
    header: dict[str, Any]
    events: list[dict[str, Any]]

    def data(self, event_type: str) -> list[dict[str, Any]]:
        """Return the payloads of one type of event, in order."""
        return [event["data"] for event in self.events if event["type"] == event_type]


def find_logs(folder: Path) -> list[Path]:
    """List the session logs at any depth below a folder."""
    return sorted([*folder.rglob("session*.jsonl"), *folder.rglob("session*.jsonl.zstd")])


def read_log(path: Path, *, may_be_torn: bool = False) -> SessionLog:
    """Read a log. Raises `UsageError`, naming the cause, for a torn, foreign or oversized file."""
    try:
        _refuse_oversize(path, path.stat().st_size)
        raw = path.read_bytes()
        plain = _decompress(path, raw, may_be_torn) if raw.startswith(_ZSTD_MAGIC) else raw
        text = (plain.rpartition(b"\n")[0] if may_be_torn else plain).decode("utf-8-sig")
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not a session log: it is neither zstd nor UTF-8") from error

    lines = [(n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
    if not lines:
        raise UsageError(f"{path} is empty")
    header = _parse_line(lines[0][1])
    if header is None or "version" not in header or not isinstance(header.get("id"), str):
        raise UsageError(f"{path} is not a session log: its first line is no session header")
    if header["version"] != FORMAT_VERSION:
        raise UsageError(
            f"{path} has session format {header['version']!r}; only {FORMAT_VERSION} is read"
        )
    events = []
    for number, line in lines[1:]:
        event = _parse_line(line)
        if event is None or any(type(event.get(key)) is not kind for key, kind in _EVENT.items()):
            torn = event is None and number == lines[-1][0]
            cause = "is torn: its last line is cut short" if torn else "holds no session event"
            raise UsageError(f"{path} {cause} (line {number})")
        events.append(event)
    return SessionLog(path, header, events)


def _parse_line(line: str) -> dict[str, Any] | None:
    """Return the JSON object on this line, or None if the line holds anything else."""
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def _decompress(path: Path, raw: bytes, may_be_torn: bool) -> bytes:
    """Decompress frame by frame, because zstandard's own readers take a cut frame for the end."""
    decompressor = zstandard.ZstdDecompressor()
    plain = bytearray()
    position = 0
    while position < len(raw):
        frame = decompressor.decompressobj()
        while not frame.eof:
            piece = raw[position : position + _FEED_BYTES]
            if not piece and may_be_torn:
                break
            if not piece:
                raise UsageError(f"{path} is torn: its last zstd frame is cut short")
            try:
                plain += frame.decompress(piece)
            except zstandard.ZstdError as error:
                raise UsageError(f"{path} is damaged near byte {position}: {error}") from error
            position += len(piece) - len(frame.unused_data)
            _refuse_oversize(path, len(plain))
    return bytes(plain)


def _refuse_oversize(path: Path, size: int) -> None:
    if size > MAX_LOG_BYTES:
        raise UsageError(f"{path} is over the limit of {MAX_LOG_BYTES >> 20} MiB for a log")
