"""What all formats share: text that is fit for markup, and writing the file."""

from pathlib import Path

import click

from gungnir_loop.errors import GungnirError, UsageError
from gungnir_loop.files import write_atomically
from gungnir_loop.text import printable


def plain(text: str) -> str:
    """Remove terminal colours, and spell out each character that XML cannot hold."""
    return printable(click.unstyle(text)).replace("\ufffe", r"\ufffe").replace("\uffff", r"\uffff")


def save(path: Path, content: bytes, fault: type[GungnirError] = UsageError) -> None:
    """Write a report atomically. Raise `fault` with the cause if that fails."""
    try:
        if path.exists() and not path.is_file():  # A device must never be replaced by a file.
            raise fault(f"cannot write {path}: it is no regular file")
        write_atomically(path, content)
    except OSError as error:
        # `mkdir` says "File exists" when a file is where a folder should be.
        blocked = isinstance(error, FileExistsError)
        cause = f"{error.filename} is no folder" if blocked else error.strerror
        raise fault(f"cannot write {path}: {cause}") from error
