"""Where one workspace's snapshots are kept: a content-addressed SQLite file under the home."""

import contextlib
import hashlib
import os
import sqlite3
import stat
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path

import zstandard

from gungnir_loop.checks import NoSnapshot
from gungnir_loop.home import explain_database_error
from gungnir_loop.workspace.tree import (
    ID_PREFIX,
    Entry,
    Tree,
    from_listing,
    id_of,
    split,
    to_listing,
)
from gungnir_loop.workspace.views.location import users_folder

FORMAT_VERSION = 1
PIECE_BYTES = 4 << 20
_BUSY_SECONDS = 600  # Another run may be storing a large workspace.
_RAW, _COMPRESSED, _PIECES = range(3)
_WORTH_COMPRESSING_BYTES = 512
_SCHEMA = f"""
PRAGMA auto_vacuum = INCREMENTAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS objects (id TEXT PRIMARY KEY, form INTEGER NOT NULL, data BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS snapshots (id TEXT PRIMARY KEY, taken REAL NOT NULL);
CREATE TABLE IF NOT EXISTS redos (
    name TEXT NOT NULL, time REAL NOT NULL, placed TEXT NOT NULL, replaced TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS seen (prefix BLOB PRIMARY KEY, record BLOB NOT NULL);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


def stores_folder(home: Path) -> Path:
    return home / "gungnir" / "snapshots"


class Store:
    """The place of a store, which is opened only for use. Each use is one transaction."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / "objects.sqlite"

    @classmethod
    def of(cls, root: Path, home: Path) -> "Store":
        return cls(stores_folder(home) / id_of(os.fsencode(users_folder(root, home))))

    def make_folder(self) -> None:
        for folder in (self.folder.parent.parent, self.folder.parent, self.folder):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    @contextlib.contextmanager
    def reading(self) -> Iterator["Objects"]:
        with self._connected(create=False) as connection:
            yield Objects(connection)

    @contextlib.contextmanager
    def writing(self) -> Iterator["Objects"]:
        with self._connected(create=True) as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield Objects(connection)
            connection.execute("COMMIT")

    @contextlib.contextmanager
    def _connected(self, create: bool) -> Iterator[sqlite3.Connection]:
        """Open the database for the block, and raise its errors as `NoSnapshot`.

        Without `create`, a store that does not exist is opened as an empty one in memory.
        """
        try:
            if create:
                self.make_folder()
            connection = sqlite3.connect(
                self.path if create or self.path.exists() else ":memory:",
                timeout=_BUSY_SECONDS,
                isolation_level=None,
                check_same_thread=False,
            )
        except (sqlite3.Error, OSError) as error:
            raise self._error(error) from error
        try:
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise self._error("it is from a later release; upgrade dsh-gungnir-loop")
            if version == 0:
                connection.executescript(_SCHEMA)
            connection.execute("PRAGMA cache_size = -8192")  # KiB
            yield connection
        except (sqlite3.Error, zstandard.ZstdError) as error:
            raise self._error(error) from error
        finally:
            connection.close()

    def _error(self, cause: object) -> NoSnapshot:
        return NoSnapshot(
            f"the snapshot store {self.path}: {explain_database_error(cause, self.path)}"
        )


class Objects:
    """An open store. If it holds a listing, it holds all the content that the listing names."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._compress = zstandard.ZstdCompressor(level=1).compress
        self._decompress = zstandard.ZstdDecompressor().decompress

    def query(self, statement: str, *values: object) -> sqlite3.Cursor:
        return self._connection.execute(statement, values)

    def has(self, key: str) -> bool:
        return self.query("SELECT 1 FROM objects WHERE id = ?", key).fetchone() is not None

    def put(self, content: bytes) -> str:
        """Store content, and return its id."""
        key = id_of(content)
        if len(content) < _WORTH_COMPRESSING_BYTES:
            self._insert(key, _RAW, content)
        elif not self.has(key):
            self._insert(key, _COMPRESSED, self._compress(content))
        return key

    def put_pieces(self, pieces: Iterable[bytes]) -> str:
        """Store a large file without holding all of it in memory, and return its id."""
        whole, keys = hashlib.sha256(), []
        for piece in pieces:
            whole.update(piece)
            keys.append(self.put(piece))
        key = whole.hexdigest()[:32]
        self._insert(key, _PIECES, " ".join(keys).encode())
        return key

    def put_listing(self, listing: bytes) -> None:
        self._insert(_listing_key(id_of(listing)), _COMPRESSED, self._compress(listing))

    def has_listing(self, key: str) -> bool:
        return self.has(_listing_key(key))

    def listing(self, key: str) -> bytes:
        return self.get(_listing_key(key))

    def pieces(self, key: str) -> Iterator[bytes]:
        """Yield stored content piece by piece, each checked against its id."""
        row = self.query("SELECT form, data FROM objects WHERE id = ?", key).fetchone()
        if row is None:
            raise NoSnapshot("a part of the snapshot is gone from the store")
        form, data = row
        if form == _PIECES:
            yield from map(self.get, data.decode().split())
            return
        content = self._decompress(data) if form == _COMPRESSED else data
        if not key.endswith(id_of(content)):
            raise NoSnapshot("a part of the snapshot is damaged in the store")
        yield content

    def get(self, key: str) -> bytes:
        return b"".join(self.pieces(key))

    def add_snapshot(self, tree: Tree) -> str:
        """Record a tree whose listings are stored already, and return the snapshot's id."""
        snapshot = ID_PREFIX + self.put(tree.manifest)
        self.query("REPLACE INTO snapshots VALUES (?, ?)", snapshot, time.time())
        return snapshot

    def tree(self, snapshot: str) -> Tree:
        """Return a snapshot's tree, which can be read only while the store is open."""
        if not self.query("SELECT 1 FROM snapshots WHERE id = ?", snapshot).fetchone():
            raise NoSnapshot("the snapshot is no longer in the store; it may have been pruned")
        return Tree.from_manifest(self.get(snapshot.removeprefix(ID_PREFIX)), self.listing)

    def overlaid(self, tree: Tree, files: Mapping[str, Entry | None]) -> Tree:
        """Return `tree` with these files replaced. Their content must be stored already."""
        folders, changed = dict(tree.folders), {}
        for path, entry in files.items():
            prefix, name = split(path)
            if prefix not in changed:
                changed[prefix] = tree.files_in(prefix)
            changed[prefix].pop(name, None)
            changed[prefix] |= {name: entry} if entry else {}
        for prefix, entries in changed.items():
            if entries or prefix in folders:
                self.put_listing(listing := to_listing(entries.items()))
                mode = folders[prefix].mode if prefix in folders else stat.S_IFDIR | 0o755
                folders[prefix] = Entry(mode, id_of(listing))
        return Tree(folders, self.listing)

    def drop_snapshots(self, is_unwanted: Callable[[str, float], bool]) -> int:
        """Delete snapshots, chosen by id and by when each was last taken, and return how many.

        All content that the others do not need is freed.
        """
        taken: dict[str, float] = dict(self.query("SELECT id, taken FROM snapshots"))
        unwanted = {snapshot for snapshot, when in taken.items() if is_unwanted(snapshot, when)}
        for snapshot in unwanted:
            self.query("DELETE FROM snapshots WHERE id = ?", snapshot)
        needed = self._needed_by(taken.keys() - unwanted)
        self._connection.create_function("needed", 1, needed.__contains__)
        if self.query("DELETE FROM objects WHERE NOT needed(id)").rowcount:
            self.query("DELETE FROM seen")
        for _ in range(self.query("PRAGMA freelist_count").fetchone()[0]):
            self.query(
                "PRAGMA incremental_vacuum(1)"
            )  # Python's sqlite3 frees one page for a call.
        return len(unwanted)

    def _needed_by(self, snapshots: Collection[str]) -> set[str]:
        """Return the keys of all objects that these snapshots need, down to pieces of files."""
        needed = {snapshot.removeprefix(ID_PREFIX) for snapshot in snapshots}
        listings = {each.content for one in snapshots for each in self.tree(one).folders.values()}
        for key in listings:
            needed.add(_listing_key(key))
            needed.update(entry.content for entry in from_listing(self.listing(key)).values())
        for key, pieces in self.query("SELECT id, data FROM objects WHERE form = ?", _PIECES):
            if key in needed:
                needed.update(pieces.decode().split())
        return needed

    def _insert(self, key: str, form: int, data: bytes) -> None:
        self._connection.execute(
            "INSERT OR IGNORE INTO objects VALUES (?, ?, ?)", (key, form, data)
        )


def _listing_key(key: str) -> str:
    """Return a listing's key, which has a prefix so that no file can pass for a listing."""
    return f"listing-{key}"
