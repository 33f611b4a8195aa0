"""A fingerprint of what a suite's result rests on, beside the snapshot that it ran on."""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from gungnir_loop.sandbox.executor import Executor
from gungnir_loop.workspace.generated import NEVER_COUNTED, TEST_ENVIRONMENTS
from gungnir_loop.workspace.git.repository import Repository
from gungnir_loop.workspace.ignore import FolderRules
from gungnir_loop.workspace.own_output import own_output
from gungnir_loop.workspace.scanner import Workspace, signature
from gungnir_loop.workspace.views.mirror import listing_of

_MOST_FILES = 400_000
_WITHOUT_EFFECT = (NEVER_COUNTED - TEST_ENVIRONMENTS) | {".cache", ".vite", ".vite-temp"}
_OF_THE_SHELL = {"_", "OLDPWD", "SHLVL", "COLUMNS", "LINES"}
_PACKAGES = ("../lib/python*/*-packages", "../lib/node_modules")


def fingerprint(workspace: Workspace, executor: Executor) -> str | None:
    """Of the ignored files, `writable`, the variables and the installed tools. It blocks.

    None if they are too many to compare. No fingerprint can cover a server, or the date.
    """
    confinement, repository = executor.confinement, Repository.around(workspace.root)
    env = confinement.variables
    whole = hashlib.sha256()
    for fact in (
        sorted(each for each in env.items() if each[0] not in _OF_THE_SHELL),
        (
            executor.mode,
            confinement.readable,
            executor.users_sandbox,
            repository and repository.head(),
        ),
        [*_installed(Path(env.get("HOME", "/")), os.get_exec_path(env), workspace.root)],
    ):
        whole.update(ascii(fact).encode())
    outputs = {f"{workspace.root}/{path}" for path in own_output(workspace.root)}
    folders = [_ignored(workspace, "", FolderRules()), *map(_files_in, confinement.writable)]
    for number, (path, signed) in enumerate(each for files in folders for each in files):
        if number > _MOST_FILES:
            return None
        if path not in outputs:
            whole.update(os.fsencode(f"{path}\0{signed}\0"))
    return whole.hexdigest()


def _installed(home: Path, programs: list[str], root: Path) -> Iterator[tuple[str, int]]:
    """Installing or removing a program or a package changes the time of its folder."""
    for folder in (*(root / each for each in programs), home / ".local/bin"):
        for path in (folder, *(found for each in _PACKAGES for found in folder.glob(each))):
            with contextlib.suppress(OSError):
                if not path.resolve().is_relative_to(root):
                    yield str(path), path.stat().st_mtime_ns


def _ignored(workspace: Workspace, prefix: str, outer: FolderRules) -> Iterator[tuple[str, int]]:
    folder = f"{workspace.root}/{prefix}"
    rules = outer.within(prefix, workspace.ignore_rules.get(prefix, ""))
    files, folders = listing_of(folder)
    for name in sorted(files.keys() - _WITHOUT_EFFECT):
        if rules.ignores(name, is_folder=False):
            yield folder + name, signature(files[name])
    for name in sorted(folders - _WITHOUT_EFFECT):
        if not rules.ignores(name, is_folder=True):
            yield from _ignored(workspace, f"{prefix}{name}/", rules)
        elif not (name == "target" and "Cargo.toml" in files):  # made from the sources alone
            yield from _files_in(Path(folder, name))


def _files_in(folder: Path) -> Iterator[tuple[str, int]]:
    if folder.is_file():
        yield str(folder), signature(folder.stat())
    pending = [str(folder)]
    while pending:
        files, folders = listing_of(parent := pending.pop())
        yield from ((f"{parent}/{name}", signature(files[name])) for name in sorted(files))
        pending += (f"{parent}/{name}" for name in sorted(folders - _WITHOUT_EFFECT))
