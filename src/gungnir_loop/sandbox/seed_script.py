"""A script that mirrors the user's downloads in a private cache, given `CacheSeed`s as JSON.

It runs confined, because commands can plant links in that cache. It never replaces anything.
"""

import contextlib
import fnmatch
import json
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path


def seed_cache(
    source: str,
    target: str,
    depth: int,
    skipped: Sequence[str],
    copied: Sequence[str],
    only: Sequence[str],
) -> None:
    """Mirror `source` in `target` as links, `depth` levels deep, and remove its dead links.

    The patterns match names. Those in `copied` are copied instead, those in `skipped` are left
    out, and a name must match `only` to be taken. Errors are ignored.
    """
    is_skipped, is_copied, is_wanted = (
        re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)").match
        for patterns in (skipped, copied, only)
    )

    def mirror(folder: Path, copy: Path, depth: int) -> None:
        copy.mkdir(parents=True, exist_ok=True)
        present = {path.name for path in copy.iterdir()}
        for path in folder.iterdir():
            if is_skipped(path.name) or not is_wanted(path.name):
                continue
            with contextlib.suppress(OSError):  # the tool downloads whatever is missing
                if depth > 1 and path.is_dir():
                    mirror(path, copy / path.name, depth - 1)
                elif path.name in present:
                    continue
                elif is_copied(path.name):
                    shutil.copy2(path, copy / path.name)
                else:
                    (copy / path.name).symlink_to(path)

    with contextlib.suppress(OSError):
        # What the user has deleted since would stand in the way of a fresh download.
        for link in Path(target).glob("**/*" if depth > 1 else "*"):
            if link.is_symlink() and link.readlink().is_relative_to(source) and not link.exists():
                link.unlink()
        mirror(Path(source), Path(target), depth)


if __name__ == "__main__":
    for seed in json.loads(sys.argv[1]):
        seed_cache(*seed)
