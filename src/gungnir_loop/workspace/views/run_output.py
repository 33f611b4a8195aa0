"""The files that a command in a view left, and that somebody might go on to use."""

import re
from collections.abc import Iterator
from pathlib import Path

from gungnir_loop.workspace.views.mirror import listing_of
from gungnir_loop.workspace.views.view import ViewFolder

# Only the tool that wrote one of these reads it, and that tool renews it when it is out of date.
_PRIVATE_TO_A_TOOL = re.compile(
    r"""(?x) / (?: __pycache__ | \.(?:pytest|mypy|ruff)_cache | \.hypothesis | \.git | \.gradle
      | \.cache | \.vite | \.vite-temp | \.turbo | \.eslintcache | [^/]*\.tsbuildinfo
      | target/(?: CACHEDIR\.TAG | \.rustc_info\.json | tmp
        | (?:debug|release)/(?: deps | build | incremental | \.[^/]* | [^/]*\.(?:d|rlib) ) ) ) /?\Z
    """
)


def new_output(view: ViewFolder, since_ns: int) -> Iterator[str]:
    """Yield the files written in the view since then, ignored ones too, but no cache. It blocks."""
    yield from _newer_files(view.tree, "/", since_ns)
    for mount in view.mounts:
        if mount.layer:
            yield from _newer_files(mount.layer / "upper", f"/{mount.target.name}/", since_ns)


def _newer_files(top: Path, shown_as: str, since_ns: int) -> Iterator[str]:
    """Yield the files below `top` that changed after `since_ns`, except a tool's own.

    Each path begins with `shown_as`, less its leading slash.
    """
    pending = [""]
    while pending:
        prefix = pending.pop()
        if _PRIVATE_TO_A_TOOL.search(shown_as + prefix):
            continue
        files, folders = listing_of(f"{top}/{prefix}")
        for name, info in files.items():
            path = shown_as + prefix + name
            if info.st_ctime_ns > since_ns and not _PRIVATE_TO_A_TOOL.search(path):
                yield path[1:]
        pending += (f"{prefix}{name}/" for name in folders)
