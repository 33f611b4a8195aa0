"""What a model has written and removed in its view, by the files' signatures and the overlays."""

import re
from pathlib import Path
from typing import NamedTuple

from gungnir_loop.workspace.scanner import signature
from gungnir_loop.workspace.views.mirror import Placed, walk
from gungnir_loop.workspace.views.overlays import overlay_changes
from gungnir_loop.workspace.views.view import placed_in
from gungnir_loop.workspace.views.work import WorkView

_GIT_SETTING = re.compile(
    r"(?s)(?:\A|/)\.git/(?:modules/.*/)?"
    r"(?:config(?:\.worktree)?|(?:hooks|(?<!/objects/)info)/.*[^/])\Z"
)


class ViewChanges(NamedTuple):
    """Paths, ignored ones too. A folder's ends in "/"."""

    written: set[str]
    removed: set[str]
    in_outer_git: set[str]
    """Either, in a git folder outside the workspace. They begin with `.git/`."""

    @property
    def git_settings(self) -> list[str]:
        """Those that are hooks or settings of git's."""
        paths = self.written | self.removed | self.in_outer_git
        return sorted(p for p in paths if _GIT_SETTING.search(p) and not p.endswith(".sample"))


def find_changes(view: WorkView, users: Path) -> ViewChanges:
    """Compare the view with its filling. This process finds the user's folder at `users`."""
    placed = placed_in(view.folder)
    found = ViewChanges(*_in_copy(view.tree, placed), set())
    for mount in view.mounts[1:]:
        if mount.kind == "bind" and mount.source.parent == view.folder:
            found.in_outer_git.update(
                f".git/{p}" for s in _in_copy(mount.source, placed) for p in s
            )
        elif mount.layer and mount.target.is_relative_to(view.root):
            top = f"{mount.target.relative_to(view.root)}/"
            written, removed = overlay_changes(mount.layer, users / top)
            found.written.update(top + path for path in written)
            found.removed.update(top + path for path in removed)
    if view.start.refs is None:  # any repository in it is of our making, or the model's
        return ViewChanges(*({p for p in paths if ".git" not in p.split("/")} for paths in found))
    return found


def _in_copy(top: Path, placed: dict[str, Placed]) -> tuple[set[str], set[str]]:
    """Return the paths below `top` that were written since the fill, and those removed."""
    then: dict[str, int] = {}
    for folder, each in placed.items():
        if (prefix := folder.removeprefix(f"{top}/")) != folder:
            then |= {prefix: 0} | {prefix + name: file[2] for name, file in each.files.items()}
    now: dict[str, int] = {}
    for prefix, (files, _) in walk(top):
        now |= {prefix: 0} | {prefix + name: signature(info) for name, info in files.items()}
    return {path for path in now if now[path] != then.get(path)}, then.keys() - now.keys()
