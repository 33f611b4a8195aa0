"""Append-only streams of events in SQLite, shared by all the host processes of a home."""

import json
import os
import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from gungnir_loop.errors import GungnirError
from gungnir_loop.home import explain_database_error

if TYPE_CHECKING:
    from gungnir_loop.ledger.vault import Vault

FORMAT_VERSION = 4
"""Rows are never rewritten. `formats.py` converts those of earlier formats as they are read."""
_BUSY_SECONDS = 10
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS events (
    stream TEXT NOT NULL, seq INTEGER NOT NULL, time REAL NOT NULL,
    type TEXT NOT NULL, data TEXT NOT NULL, PRIMARY KEY (stream, seq));
CREATE INDEX IF NOT EXISTS beginnings ON events (type, time) WHERE seq = 0;
CREATE TRIGGER IF NOT EXISTS no_update BEFORE UPDATE ON events
    BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END;
CREATE TRIGGER IF NOT EXISTS no_delete BEFORE DELETE ON events
    BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END;
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class Event(NamedTuple):
    type: str
    data: Mapping[str, Any]
    time: float = 0


class LedgerError(GungnirError):
    """The ledger cannot be read or written."""


class Rejected(LedgerError):
    """A fold refuses an event."""


class Ledger:
    """The event store of one home.

    It opens its file on first use, and creates it at the first append.
    """

    def __init__(self, home: Path, env: Mapping[str, str] = os.environ) -> None:
        """Prepare the home's ledger, which will keep the secrets in `env` out of its rows."""
        self.home, self._env = home, env
        self.path = home / "gungnir" / "ledger.sqlite"
        self._connection: sqlite3.Connection | None = None
        self._version = FORMAT_VERSION

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def read(self, stream: str, start: int = 0) -> Iterator[Event]:
        """Yield a stream's events from position `start`, with their secrets put back."""
        query = "SELECT type, data, time FROM events WHERE stream = ? AND seq >= ? ORDER BY seq"
        for event_type, data, when in self._select(query, stream, start):
            with self._translating_errors():
                fields = json.loads(data)
                fields = self._vault.with_secrets(fields) if "[secret#" in data else fields
            yield Event(event_type, fields, when)

    def without_secrets(self, event: Event, workspace: str) -> Event:
        """Return the event with references in place of its secrets. `read` puts them back."""
        with self._translating_errors():
            return event._replace(data=self._vault.without_secrets(event.data, workspace))

    def secrets(self) -> list[tuple[str, str]]:
        """Return the name and value of each secret that `read` puts back."""
        with self._translating_errors():
            return self._vault.held()

    @cached_property
    def _vault(self) -> "Vault":
        from gungnir_loop.ledger.vault import Vault  # A host with no contract never needs it.

        return Vault(self.path.with_name("secrets"), self._env)

    def has(self, stream: str) -> bool:
        return bool([*self._select("SELECT 1 FROM events WHERE stream = ? AND seq = 0", stream)])

    def last_with(self, stream: str, event_type: str, field: str) -> int | None:
        """Return the position of the stream's last event of this type that has this field."""
        query = (
            "SELECT seq FROM events WHERE stream = ? AND type = ? AND json_type(data, ?) NOT NULL "
            "ORDER BY seq DESC LIMIT 1"
        )
        found = [seq for (seq,) in self._select(query, stream, event_type, f"$.{field}")]
        return found[0] if found else None

    def streams(self, first_event: str) -> list[str]:
        """Return the streams that begin with this type of event, newest first."""
        query = "SELECT stream FROM events WHERE seq = 0 AND type = ? ORDER BY time DESC"
        return [stream for (stream,) in self._select(query, first_event)]

    def of_type(self, event_type: str) -> Iterator[Event]:
        """Return the events of this type, from all streams."""
        for when, data in self._select("SELECT time, data FROM events WHERE type = ?", event_type):
            yield Event(event_type, json.loads(data), when)

    def append(self, stream: str, seq: int, event: Event) -> None:
        """Store an event at position `seq`, or fail if another writer took it first.

        Use `Stream`, which folds before it stores.
        """
        row = (stream, seq, event.time, event.type, json.dumps(event.data, separators=(",", ":")))
        with self._translating_errors():
            connection = self._connect()
            if self._version < FORMAT_VERSION:
                connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
                self._version = FORMAT_VERSION
            connection.execute("INSERT INTO events VALUES (?, ?, ?, ?, ?)", row)

    def _select(self, query: str, *parameters: object) -> Iterator[Any]:
        if self._connection is not None or self.path.exists():
            with (
                self._translating_errors(),
                closing(self._connect().execute(query, parameters)) as rows,
            ):
                yield from rows

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, ValueError) as error:
            raise LedgerError(
                f"the ledger {self.path}: {explain_database_error(error, self.path)}"
            ) from error

    def _connect(self) -> sqlite3.Connection:
        """Return the connection, opening and preparing the database on first use."""
        if self._connection is None:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            connection = sqlite3.connect(
                self._uri(), uri=True, timeout=_BUSY_SECONDS, isolation_level=None
            )
            try:
                self._version = _prepare(connection)
            except BaseException:
                connection.close()
                raise
            self._connection = connection
        return self._connection

    def _uri(self) -> str:
        """Return the database's URI.

        In a read-only folder it is marked immutable, since SQLite otherwise makes files beside it
        even to read.
        """
        address = self.path.absolute().as_uri()
        if os.access(self.path.parent, os.W_OK) or Path(f"{self.path}-wal").exists():
            return address
        return f"{address}?immutable=1"


def _prepare(connection: sqlite3.Connection) -> int:
    """Set up a new connection, create the schema if needed, and return the ledger's format."""
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version > FORMAT_VERSION:
        raise ValueError(f"it has format {version}, from a later release; upgrade dsh-gungnir-loop")
    if version == 0:
        _switch_to_wal(connection)
        connection.executescript(_SCHEMA)
    # No sync for each event: a kill loses nothing, a power cut only the last few.
    connection.execute("PRAGMA synchronous = NORMAL")
    # The size is in KiB. Appended pages are not read again.
    connection.execute("PRAGMA cache_size = -128")
    return int(version or FORMAT_VERSION)


def _switch_to_wal(connection: sqlite3.Connection) -> None:
    """Turn on write-ahead logging, and retry while the database is busy.

    SQLite does not wait for the lock that this needs, and hosts may start together.
    """
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
