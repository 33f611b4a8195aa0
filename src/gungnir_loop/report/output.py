"""What both formats share: text that is fit for markup, and where the file goes."""

from pathlib import Path

import click

from gungnir_loop.errors import GungnirError, UsageError
from gungnir_loop.files import write_atomically
from gungnir_loop.text import printable


def plain(text: str) -> str:
    """Without terminal colours, and with all that XML cannot hold spelt out."""
    return printable(click.unstyle(text)).replace("\ufffe", r"\ufffe").replace("\uffff", r"\uffff")


def save(path: Path, content: bytes, fault: type[GungnirError] = UsageError) -> None:
    try:
        if path.exists() and not path.is_file():  # a device must never be replaced by a file
            raise fault(f"cannot write {path}: it is no regular file")
        write_atomically(path, content)
    except OSError as error:
        # `mkdir` says "File exists" when a file is where a folder should be.
        blocked = isinstance(error, FileExistsError)
        cause = f"{error.filename} is no folder" if blocked else error.strerror
        raise fault(f"cannot write {path}: {cause}") from error
