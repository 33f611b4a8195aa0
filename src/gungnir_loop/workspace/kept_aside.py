"""The backup of the user's files while `--in-place` has swapped older ones into the folder.

Each is kept by a hard link. So a program that has one open writes on undisturbed, the very same
file comes back, and a kill leaves the work where its owner will look for it.
"""

import contextlib
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from gungnir_loop.workspace.tree import split
from gungnir_loop.workspace.walk import opened_folder

FOLDER = ".gungnir-in-place"
NOTE = "GUNGNIR-IN-PLACE.txt"
_ENDING = ".kept"  # Without it, test runners would collect the copies.
_NOTE_TEXT = f"""\
Gungnir has swapped older files into this folder, to run the tests on them (--in-place).
Your own versions are safe in {FOLDER}/, each under its path with {_ENDING} at the end.

If no gungnir command is running, one was killed. Run `gungnir status` here to put them back.
If you have since renamed this folder or checked out another commit, copy them back yourself,
and then delete {FOLDER}/ and this note.
"""


def keep_aside(root: Path, paths: Iterable[str]) -> None:
    """Back up these files and write the note. Raise `OSError` if an earlier backup is there."""
    (root / FOLDER).mkdir()
    (root / FOLDER / ".gitignore").write_text("*\n")
    for path in paths:
        prefix, name = split(path)
        kept = root / FOLDER / f"{path}{_ENDING}"
        kept.parent.mkdir(parents=True, exist_ok=True)
        with opened_folder(root, prefix) as folder:
            try:
                os.link(name, kept, src_dir_fd=folder, follow_symlinks=False)
            except OSError:  # It is on another file system, or one without hard links.
                shutil.copy2(root / path, kept, follow_symlinks=False)
    with (root / NOTE).open("x") as note:
        note.write(_NOTE_TEXT)


def kept_path(path: str) -> str:
    return f"{FOLDER}/{path}{_ENDING}"


def clear(root: Path) -> None:
    """Remove the backup and its note."""
    (root / NOTE).unlink(missing_ok=True)
    with contextlib.suppress(FileNotFoundError):
        shutil.rmtree(root / FOLDER)
