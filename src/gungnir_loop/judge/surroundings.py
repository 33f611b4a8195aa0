"""A fingerprint of what a suite's result rests on, beside the snapshot that it ran on."""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

from gungnir_loop.sandbox.executor import Executor
from gungnir_loop.workspace.generated import NEVER_COUNTED, TEST_ENVIRONMENTS
from gungnir_loop.workspace.git.repository import Repository
from gungnir_loop.workspace.ignore import FolderRules
from gungnir_loop.workspace.own_output import own_output
from gungnir_loop.workspace.scanner import Workspace, signature
from gungnir_loop.workspace.views.location import RECORD, find_enclosing_view
from gungnir_loop.workspace.views.mirror import listing_of

_File: TypeAlias = tuple[str, os.stat_result]
_MOST_FILES = 400_000
_WITHOUT_EFFECT = (NEVER_COUNTED - TEST_ENVIRONMENTS) | {".cache", ".vite", ".vite-temp"}
_OF_THE_SHELL = {"_", "OLDPWD", "SHLVL", "COLUMNS", "LINES"}
_PACKAGES = ("../lib/python*/*-packages", "../lib/node_modules")


def fingerprint(workspace: Workspace, executor: Executor) -> str | None:
    """Digest the ignored files, `writable`, the variables and the installed tools. It blocks.

    Return None if the files are too many to compare. Each view of the same folder has the same
    fingerprint until something in it is changed. None can cover a server, or the date.
    """
    root, confinement = workspace.root, executor.confinement
    env, repository = confinement.variables, Repository.around(root)
    shown = [
        (name, env[name].replace(str(root), "")) for name in sorted(env.keys() - _OF_THE_SHELL)
    ]
    sandbox = executor.mode, confinement.readable, executor.users_sandbox, bool(confinement.copy)
    tools = [*_installed(Path(env.get("HOME", "/")), os.get_exec_path(env), root)]
    whole = hashlib.sha256(
        ascii((shown, sandbox, tools, repository and repository.head())).encode()
    )
    view = find_enclosing_view(root, confinement.home)
    filled_ns = (view / RECORD).stat().st_ctime_ns if view else 0
    outputs = {f"{root}/{path}" for path in own_output(root)}
    folders = [_ignored(workspace, "", FolderRules()), *map(_files_in, confinement.writable)]
    prefix = str(root)
    for number, (path, info) in enumerate(each for files in folders for each in files):
        if number > _MOST_FILES:
            return None
        if path not in outputs:
            # A view's copy of a file has the original's size and time, and nothing else of it.
            is_as_filled = info.st_ctime_ns <= filled_ns
            signed = (info.st_size, info.st_mtime_ns) if is_as_filled else signature(info)
            whole.update(os.fsencode(f"{path.removeprefix(prefix)}\0{signed}\0"))
    return whole.hexdigest()


def _installed(home: Path, programs: list[str], root: Path) -> Iterator[tuple[str, int]]:
    """Yield the folders of programs and packages, each with its time.

    Installing or removing a program or a package changes the time of its folder.
    """
    for folder in (*(root / each for each in programs), home / ".local/bin"):
        for path in (folder, *(found for each in _PACKAGES for found in folder.glob(each))):
            with contextlib.suppress(OSError):
                if not path.resolve().is_relative_to(root):
                    yield str(path), path.stat().st_mtime_ns


def _ignored(workspace: Workspace, prefix: str, outer: FolderRules) -> Iterator[_File]:
    """Yield the ignored files below `prefix` that may affect a suite, in a fixed order."""
    folder = f"{workspace.root}/{prefix}"
    rules = outer.within(prefix, workspace.ignore_rules.get(prefix, ""))
    files, folders = listing_of(folder)
    for name in sorted(files.keys() - _WITHOUT_EFFECT):
        if rules.ignores(name, is_folder=False):
            yield folder + name, files[name]
    for name in sorted(folders - _WITHOUT_EFFECT):
        if not rules.ignores(name, is_folder=True):
            yield from _ignored(workspace, f"{prefix}{name}/", rules)
        elif not (name == "target" and "Cargo.toml" in files):  # It is made from the sources alone.
            yield from _files_in(Path(folder, name))


def _files_in(folder: Path) -> Iterator[_File]:
    if folder.is_file():
        yield str(folder), folder.stat()
    pending = [str(folder)]
    while pending:
        files, folders = listing_of(parent := pending.pop())
        yield from ((f"{parent}/{name}", files[name]) for name in sorted(files))
        pending += (f"{parent}/{name}" for name in sorted(folders - _WITHOUT_EFFECT))
