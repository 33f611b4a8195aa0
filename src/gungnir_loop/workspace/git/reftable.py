"""References in git's reftable format. dulwich misreads git's own tables, and libgit2 has none."""

from collections.abc import Iterator

_DELETED, _ONE_ID, _PEELED, _SYMBOLIC = range(4)


def refs_in(table: bytes) -> Iterator[tuple[bytes, bytes | None]]:
    """Each name with what its loose file would hold, or with None if the table deletes it."""
    if not table.startswith((b"REFT\1", b"REFT\2")):
        raise ValueError("a reftable is missing or of an unknown version")
    id_bytes = 32 if table[4] == 2 and table[24:28] == b"s256" else 20
    block, at = 0, 24 if table[4] == 1 else 28  # the first block includes the file's header
    while table[at] == ord("r"):
        end = block + int.from_bytes(table[at + 1 : at + 4])
        restart_points = end - 2 - 3 * int.from_bytes(table[end - 2 : end])
        at, name = at + 4, b""
        while at < restart_points:
            kept, at = varint(table, at)
            packed, at = varint(table, at)
            length, kind = divmod(packed, 8)
            name = name[:kept] + table[at : at + length]
            _, at = varint(table, at + length)  # the number of the update
            if kind == _SYMBOLIC:
                length, at = varint(table, at)
                yield name, b"ref: " + table[at : at + length]
            else:
                length = {_DELETED: 0, _ONE_ID: id_bytes, _PEELED: 2 * id_bytes}[kind]
                yield name, table[at : at + id_bytes].hex().encode() if length else None
            at += length
        at = max(at, end)
        while table[at] == 0:  # padding
            at += 1
        block = at


def varint(data: bytes, at: int) -> tuple[int, int]:
    """A number as git writes it here and in its index, and where it ends."""
    number = data[at] & 0x7F
    while data[at] & 0x80:
        at += 1
        number = (number + 1) << 7 | data[at] & 0x7F
    return number, at + 1
