"""Reading what was done to an overlay from its upper folder, with no need to mount it.

Linux keeps each written file there. It marks a removed one with a character device, and a folder
that was removed and made again with an attribute.
"""

import contextlib
import os
import stat
import sys
from pathlib import Path

from gungnir_loop.workspace.views.mirror import listing_of, walk


def overlay_changes(layer: Path, lower: Path) -> tuple[set[str], set[str]]:
    """Return the paths that were written, and those of `lower` that were removed.

    A folder's path ends in "/", and that of the overlay itself is empty.
    """
    written, removed, opaque = set[str](), set[str](), set[str]()
    for prefix, (files, folders) in walk(layer / "upper"):
        kept = {name for name, info in files.items() if not stat.S_ISCHR(info.st_mode)}
        written.update([prefix], (prefix + name for name in kept))
        below, covered = listing_of(f"{lower}/{prefix}"[:-1]), {*files, *folders}
        if prefix in opaque or _is_opaque(layer / "upper" / prefix):
            opaque.update(f"{prefix}{name}/" for name in folders)
            covered = {*below.files, *below.folders}
        removed.update(prefix + name for name in (below.files.keys() & covered) - kept)
        for name in (below.folders & covered) - folders:
            for inner, gone in walk(lower / prefix / name):
                top = f"{prefix}{name}/{inner}"
                removed.update([top], (top + each for each in gone.files))
    return written, removed


def _is_opaque(folder: Path) -> bool:
    """Tell whether this upper folder hides all of the lower one."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            return os.getxattr(folder, "user.overlay.opaque", follow_symlinks=False) == b"y"
    return False
