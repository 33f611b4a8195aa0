"""Noticing that Python imported another copy of a changed file, as from a second checkout."""

import contextlib
from collections.abc import Callable, Collection, Mapping
from pathlib import Path, PurePosixPath

from gungnir_loop.files import read_bytes_or_empty

_IMPORT_ROOTS = ((), ("src",), ("lib",))


def other_copies(
    loaded: Mapping[str, str],
    changed: Collection[str],
    opened: Collection[str] | None,
    root: Path,
    read: Callable[[str], bytes],
) -> dict[str, str]:
    """By path, the file that was imported in its place. It blocks.

    A copy that this very run made, as tox does, has the same content and is no other copy.
    """
    found = {}
    for path in (each for each in changed if each.endswith(".py")):
        files = [
            loaded[name]
            for name in _module_names(PurePosixPath(path))
            if name in loaded and not _is_namesake(name, Path(loaded[name]), path, opened, root)
        ]
        if not files or root / path in (Path(each).resolve() for each in files):
            continue
        copy, is_stale = Path(files[0]), opened is not None and path not in opened
        with contextlib.suppress(OSError):
            is_inside = copy.is_relative_to(root)
            content = read(str(copy.relative_to(root))) if is_inside else read_bytes_or_empty(copy)
            is_stale |= bool(content) and content != read(path)
        if is_stale:
            found[path] = files[0]
    return found


def _is_namesake(
    name: str, file: Path, path: str, opened: Collection[str] | None, root: Path
) -> bool:
    """Another of the project's own files has this name. Of each conftest, Python lists the last."""
    if file == root / path:
        return False
    if opened is None or not file.is_relative_to(root):
        return name == "conftest"
    return str(file.relative_to(root)) in opened and (path in opened or "." not in name)


def _module_names(path: PurePosixPath) -> list[str]:
    """The longest first. Under any but the usual roots, a lone name is too likely a namesake."""
    is_package = path.stem == "__init__"
    parts = path.parent.parts if is_package else path.with_suffix("").parts
    return [
        ".".join(parts[start:])
        for start in range(len(parts))
        if len(parts) - start > 1 or parts[:start] in _IMPORT_ROOTS
    ]
