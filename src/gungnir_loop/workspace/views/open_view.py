"""A model's view as this process reads and writes it, from outside or from within."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from gungnir_loop.checks import NoSnapshot
from gungnir_loop.workspace.ignore import IgnoreRules
from gungnir_loop.workspace.journal import locked_folder
from gungnir_loop.workspace.scanner import Workspace
from gungnir_loop.workspace.snapshots import Snapshots, is_saved
from gungnir_loop.workspace.tree import Entry, Tree
from gungnir_loop.workspace.views.location import find_enclosing_view, hidden_in, users_folder
from gungnir_loop.workspace.views.work import WorkView


class OpenView(NamedTuple):
    """A view, with the paths that lead this process to its files and to the user's. It blocks."""

    view: WorkView
    path: Path
    """Do not resolve it, since it may lead into another mount namespace."""
    users: Path
    is_whole: bool = True
    """False if the view's mounts cannot be made here, so that it has only its own files."""

    def snapshot(self, rules: IgnoreRules) -> str:
        """Take a snapshot of its files as they are now."""
        view = self.view
        workspace = Workspace(view.root, rules, hidden=view.home)
        workspace.root = self.path
        with view.store.writing() as objects:
            tree = workspace.save_into(objects)
            if not self.is_whole:
                tree = objects.overlaid(tree, self._unmounted_files(tree, rules))
            return objects.add_snapshot(tree)

    def show(self, snapshot: str, rules: IgnoreRules, is_a_merge: bool) -> None:
        """Make its files as in this snapshot."""
        view = self.view
        snapshots, hidden = Snapshots(view.root, view.home), hidden_in(view.folder)
        snapshots.root = self.path
        view.mark_merge(True)
        # Taking the lock mends what a kill has left half done.
        with locked_folder(self.path, view.store, exclusive=True):
            now = self.snapshot(rules)
        with view.store.reading() as objects:
            pairs = objects.tree(now).compared_with(objects.tree(snapshot), exactly=True)
        left = [path for path, pair in pairs.items() if not is_saved(pair)]
        snapshots.restore(now, snapshot, [*left, *(dict(hidden.files()) if hidden else ())])
        view.mark_merge(is_a_merge)

    def group_by_mount(self, paths: Sequence[str]) -> dict[Path, list[str]]:
        """Group paths by the folder to reach them through, since no hard link can cross a mount."""
        view, root = self.view, self.view.root
        targets = (mount.target for mount in view.mounts[1:] if mount.target.is_relative_to(root))
        mounted = tuple(f"{target.relative_to(root)}/" for target in targets)
        groups: dict[Path, list[str]] = {}
        for path in paths:
            groups.setdefault(self.path if path.startswith(mounted) else view.tree, []).append(path)
        return groups

    def _unmounted_files(self, tree: Tree, rules: IgnoreRules) -> dict[str, Entry]:
        """Return the user's files that a mount would show, where this tree has empty stand-ins."""
        view = self.view
        targets = (each.target for each in view.mounts[1:] if view.root in each.target.parents)
        found = tree.entries(str(target.relative_to(view.root)) for target in targets)
        users = Workspace(self.users, rules, hidden=view.home)
        return dict(users.tree(only=lambda path: found.get(path) is not None).files())


@contextlib.contextmanager
def open_view(view: WorkView) -> Iterator[OpenView]:
    """Open a view from outside it, or raise `NoSnapshot`."""
    if not view.tree.is_dir():  # or the work would seem to have removed every file
        raise NoSnapshot(f"the model's files are no longer in {view.tree}")
    with view.way.open(view.mounts) as path:
        yield OpenView(view, path, view.root, is_whole=view.way.can_be_entered)


def view_around(root: Path, home: Path) -> OpenView | None:
    """Return the model's view that this process sees at `root`, if it runs in one."""
    if (folder := find_enclosing_view(root, home)) is None:
        return None
    view = WorkView(users_folder(root, home), home, folder.name)
    return OpenView(view, root, view.way.users_inside)


def take_snapshot(view: WorkView, rules: IgnoreRules) -> str:
    """Take a snapshot of a view's files as they are now."""
    with open_view(view) as opened:
        return opened.snapshot(rules)
