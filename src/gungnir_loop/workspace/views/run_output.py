"""Whether a command in a view left files that somebody might go on to use, ignored ones too."""

import re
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


def has_new_output(view: ViewFolder, since_ns: int) -> bool:
    """Tell whether a file was written in the view since then, but for tools' caches. It blocks."""
    layers = [(m.layer / "upper", m.target) for m in view.mounts if m.layer]
    return any(
        _has_newer_file(folder, f"/{name.name}/", since_ns)
        for folder, name in [(view.tree, Path("workspace")), *layers]
    )


def _has_newer_file(top: Path, shown_as: str, since_ns: int) -> bool:
    pending = [""]
    while pending:
        prefix = pending.pop()
        if _PRIVATE_TO_A_TOOL.search(shown_as + prefix):
            continue
        files, folders = listing_of(f"{top}/{prefix}")
        newer = (name for name, info in files.items() if info.st_ctime_ns > since_ns)
        if not all(_PRIVATE_TO_A_TOOL.search(shown_as + prefix + name) for name in newer):
            return True
        pending += (f"{prefix}{name}/" for name in folders)
    return False
