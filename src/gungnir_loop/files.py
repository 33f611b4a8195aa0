"""Reading, writing and finding files where a kill or an untrusted folder could do harm."""

import contextlib
import os
import shutil
import stat
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

_MAX_READ_BYTES = 256 << 20


def write_atomically(path: Path, content: bytes) -> None:
    """Write a file so that a reader, or a kill, never meets half of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read_bytes_or_empty(path: Path) -> bytes:
    """Read a regular file, or return no bytes if it is missing, unreadable or too large.

    Anything but a regular file is empty too: a clone can hold pipes and links to devices.
    """
    with contextlib.suppress(OSError, ValueError):
        info = path.stat()
        if stat.S_ISREG(info.st_mode) and info.st_size <= _MAX_READ_BYTES:
            return path.read_bytes()
    return b""


def read_text_or_empty(path: Path) -> str:
    return read_bytes_or_empty(path).decode("utf-8-sig", "surrogateescape")


def find_program(name: str, env: Mapping[str, str], untrusted: Sequence[Path] = ()) -> str | None:
    """Find a program that will run unconfined, passing over folders that commands can write."""
    for folder in map(Path, os.get_exec_path(env)):
        found = shutil.which(name, path=folder) if folder.is_absolute() else None
        if found is None:
            continue
        program = Path(found).resolve()
        places = (program, folder, folder.resolve())
        if not any(place.is_relative_to(path) for place in places for path in untrusted):
            return str(program)
    return None
