"""One file of a commit, read without listing the rest."""

import contextlib
import os
import stat
from pathlib import Path

from dulwich import objects

from gungnir_loop.errors import UsageError
from gungnir_loop.workspace.git.checkout import Checkout
from gungnir_loop.workspace.git.commit import explaining_damage
from gungnir_loop.workspace.git.repository import Repository


def file_at(ref: str | None, root: Path, name: str) -> bytes | None:
    """None if the commit lacks it. With no `ref` that is HEAD, which need not exist."""
    if (repository := Repository.around(root)) is None:
        return None
    with explaining_damage(root), contextlib.ExitStack() as opened:
        try:
            checkout = Checkout(repository, opened)
            mode, key = stat.S_IFDIR, checkout.tree_of(ref or "HEAD")
        except UsageError:
            if ref is None:
                return None
            raise
        for part in map(os.fsencode, f"{repository.prefix_of(root)}{name}".split("/")):
            if not stat.S_ISDIR(mode) or part not in (tree := checkout.read(key, objects.Tree)):
                return None
            mode, key = tree[part]
        if not stat.S_ISREG(mode):
            raise UsageError(f"{name} in {ref or 'HEAD'} is no regular file")
        return bytes(checkout.read(key, objects.Blob).data)
