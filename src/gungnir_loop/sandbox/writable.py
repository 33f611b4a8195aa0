"""Vetting the paths that a user opens to commands."""

import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path

from gungnir_loop.errors import UsageError


def vetted_writable(paths: Iterable[str], root: Path, home: Path) -> list[Path]:
    """Return the paths that need a mount. Raise `UsageError` for one that opens our own files.

    One inside the workspace or inside another is left out: it is writable already, and a command
    could replace it with a link, which the next mount would follow.
    """
    needed: list[Path] = []
    for path in sorted(map(Path, paths)):
        _refuse_our_own(path, home)
        if any(path.is_relative_to(other) for other in (root, *needed)):
            continue
        if path.resolve() != path:
            raise UsageError(f"writable: {path} has become a link to {path.resolve()}; remove it")
        needed.append(path)
    return needed


def _refuse_our_own(path: Path, home: Path) -> None:
    """Raise `UsageError` if opening `path` would let commands change one of our folders."""
    for what, ours, is_ours_throughout in _our_folders(home):
        if ours.is_relative_to(path):
            relation = f"holds {what} ({ours})"
        elif is_ours_throughout and path.is_relative_to(ours):
            relation = f"is part of {what} ({ours})"
        else:
            continue
        raise UsageError(
            f"writable: {path} {relation}, which commands must not change; "
            "name only the folder that the tool needs"
        )


def _our_folders(home: Path) -> Iterator[tuple[str, Path, bool]]:
    """Yield the paths of Gungnir's home and installation, which must not be writable.

    Each item is a label, the path, and whether everything below the path is ours too.
    """
    yield "Gungnir's home", home.resolve(), True
    installation = "Gungnir's installation"
    yield installation, Path(__file__).resolve().parents[1], True
    yield installation, Path(sys.executable).resolve(), True
    yield installation, Path(sys.prefix).resolve(), sys.prefix != sys.base_prefix
    for name in ("stdlib", "purelib", "scripts"):
        yield installation, Path(sysconfig.get_path(name)).resolve(), True
