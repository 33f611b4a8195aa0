"""A check's files with no check: for showing an old state in a view, or in place."""

import contextlib
import operator
import os
from pathlib import Path

from gungnir_loop.judge.check_files import CheckFiles
from gungnir_loop.place import Place
from gungnir_loop.sandbox.executor import Executor
from gungnir_loop.workspace.generated import looks_generated
from gungnir_loop.workspace.scanner import Workspace
from gungnir_loop.workspace.views.in_place import InPlaceView, sharing


def _files(folder, snapshot, make_view, no_sandbox):
    workspace = Workspace(folder.root, hidden=folder.home)
    executor = Executor.local(Place(folder.root, folder.home, os.environ), no_sandbox=no_sandbox)
    where = {"workspace": workspace, "home": folder.home, "executor": executor}
    return CheckFiles(**where, view=make_view(workspace, executor), old=snapshot)


def in_view(folder, snapshot, as_copy=False, no_sandbox=False):
    def view(workspace, executor):
        return executor.view_of(workspace, as_copy)

    return _files(folder, snapshot, view, no_sandbox)


@contextlib.asynccontextmanager
async def in_place(folder, snapshot):
    async with sharing(Workspace(folder.root, hidden=folder.home)) as mutex:

        def view(workspace, executor):
            return InPlaceView(workspace, folder.home, mutex, looks_generated, executor.run)

        yield _files(folder, snapshot, view, no_sandbox=True)


def fingerprints(root):
    """Of each file and folder: all that a write to it would change."""
    fields = operator.attrgetter("st_ino", "st_mode", "st_size", "st_mtime_ns", "st_ctime_ns")
    found = {".": fields(root.stat())}
    for folder, folders, files in os.walk(root):
        for path in (Path(folder, name) for name in folders + files):
            with contextlib.suppress(FileNotFoundError):
                found[str(path.relative_to(root))] = fields(path.lstat())
    return found
