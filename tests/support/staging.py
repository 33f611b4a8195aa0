"""A check's files with no check: for showing an old state in a view, or in place."""

import contextlib
import operator
import os
from pathlib import Path

from gungnir_loop.judge.check_files import CheckFiles
from gungnir_loop.place import Place
from gungnir_loop.sandbox.executor import Executor
from gungnir_loop.sandbox.mounting import can_mount
from gungnir_loop.workspace.generated import looks_generated
from gungnir_loop.workspace.in_place import InPlaceStage, sharing
from gungnir_loop.workspace.scanning import Workspace
from gungnir_loop.workspace.views.stage import ViewStage
from gungnir_loop.workspace.views.view import View


def _files(folder, snapshot, make_stage, **more):
    workspace = Workspace(folder.root, hidden=folder.home)
    executor = Executor.local(Place(folder.root, folder.home, os.environ), **more)
    stage = make_stage(workspace)
    where = {"workspace": workspace, "home": folder.home, "executor": executor}
    return CheckFiles(**where, stage=stage, in_place=isinstance(stage, InPlaceStage), old=snapshot)


def in_view(folder, snapshot, overlays=True, no_sandbox=False):
    def stage(workspace):
        return ViewStage(View.of_judge(workspace, folder.home), can_mount if overlays else _never)

    return _files(folder, snapshot, stage, no_sandbox=no_sandbox)


@contextlib.asynccontextmanager
async def in_place(folder, snapshot):
    async with sharing(Workspace(folder.root, hidden=folder.home)) as mutex:

        def stage(workspace):
            return InPlaceStage(workspace, folder.home, mutex, looks_generated)

        yield _files(folder, snapshot, stage, no_sandbox=True)


def fingerprints(root):
    """Of each file and folder: all that a write to it would change."""
    fields = operator.attrgetter("st_ino", "st_mode", "st_size", "st_mtime_ns", "st_ctime_ns")
    found = {".": fields(root.stat())}
    for folder, folders, files in os.walk(root):
        for path in (Path(folder, name) for name in folders + files):
            with contextlib.suppress(FileNotFoundError):
                found[str(path.relative_to(root))] = fields(path.lstat())
    return found


def _never(_mounts):
    return False
