"""Digests of a workspace's files, and comparing them."""

import hashlib
from collections.abc import Mapping
from typing import TypeAlias

from gungnir_loop.workspace.tree import how_changed

Digests: TypeAlias = Mapping[str, str]
"""A digest for each file that counts, by its path in the workspace."""


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:32]


def same_digest(one: str | None, other: str | None) -> bool:
    """Tell whether two digests match. The first release stored no mode, which matches any."""
    if one is None or other is None:
        return one is other
    return one in (other, other.partition(" ")[0]) or other == one.partition(" ")[0]


def differences(before: Digests, after: Digests) -> dict[str, str]:
    """Return `changed`, `removed` or `added` for each file that differs."""
    return {
        path: how_changed(before.get(path), after.get(path))
        for path in sorted({path for path, _ in before.items() ^ after.items()})
        if not same_digest(before.get(path), after.get(path))
    }
