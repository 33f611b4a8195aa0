"""Making commits of our own: the one of `--branch`, and the first one of a view with no history."""

import functools
import os
import stat
from collections.abc import Callable, Mapping
from pathlib import Path

from gungnir_loop.errors import UsageError
from gungnir_loop.text import in_line
from gungnir_loop.workspace.git.command import GitError
from gungnir_loop.workspace.git.repository import (
    SYMBOLIC,
    Repository,
    join_nul,
)
from gungnir_loop.workspace.tree import Entry, parent_folders

_OUR_IDENTITY = {"name": "Gungnir", "email": "gungnir@localhost"}


def require_new_branch(root: Path, branch: str) -> None:
    """Raise `UsageError` unless this branch can be made."""
    repository = Repository.around(root)
    if repository is None or repository.commit_id("HEAD") is None:
        raise UsageError("--branch needs a git repository with a commit")
    name = f"refs/heads/{branch}"
    if (
        branch == "HEAD"
        or branch.startswith("-")
        or repository.ask("check-ref-format", name) is None
    ):
        raise UsageError(f"{branch!r} is no name for a branch")
    for other in repository.refs():
        if f"{other}/".startswith(f"{name}/") or name.startswith(f"{other}/"):
            raise UsageError(f"the branch {other.removeprefix('refs/heads/')} exists; name another")


def commit_on(
    root: Path,
    branch: str,
    parent: str,
    files: Mapping[str, Entry | None],
    read: Callable[[str], bytes],
    message: str,
    replaced: str | None,
) -> str:
    """Commit `parent` with these files changed on a branch, and return the commit's id.

    The user's index and files are left alone. `replaced` is our earlier commit on that branch.
    """
    if (repository := Repository.around(root)) is None:
        raise GitError("the repository is gone")
    name, refs = f"refs/heads/{branch}", repository.refs()
    if refs.get(name) not in (None, replaced) or refs["HEAD"] == SYMBOLIC + name:
        raise GitError(f"the branch {branch} is in use")
    by_path = {repository.prefix_of(root) + path: entry for path, entry in files.items()}
    tree = _write_tree(repository, parent, by_path, read)
    identity = [word for each in _missing_identity(repository) for word in ("-c", "=".join(each))]
    command = [*identity, "commit-tree", "--no-gpg-sign", "-p", parent, tree]
    commit = repository.run(*command, stdin=message.encode(errors="replace")).decode().strip()
    repository.run("update-ref", "-m", "gungnir", name, commit, refs.get(name, ""))
    return commit


def init_with_one_commit(folder: Path) -> None:
    """Make a repository whose one commit holds the folder's files."""
    repository = Repository(folder, folder / ".git")
    repository.run("init", "--quiet", "--template=")
    repository = Repository(folder, folder / ".git")  # More settings may hold for it now.
    for setting in _missing_identity(repository):
        repository.run("config", *setting)
    repository.run("add", "--all")
    tree = repository.run("write-tree").decode().strip()
    identity = {
        f"GIT_{role}_{key.upper()}": value
        for role in ("AUTHOR", "COMMITTER")
        for key, value in _OUR_IDENTITY.items()
    }
    commit = repository.run("commit-tree", "--no-gpg-sign", "-m", "Start", tree, env=identity)
    repository.run("update-ref", "HEAD", commit.decode().strip())


def _write_tree(
    repository: Repository,
    parent: str,
    files: Mapping[str, Entry | None],
    read: Callable[[str], bytes],
) -> str:
    """Stage the files in a scratch checkout, so that git converts them as `git add` would."""
    removed = [repository.tracked_spelling(p) or p for p, entry in files.items() if not entry]
    written = {}
    for path, entry in files.items():
        if entry:
            # A file that is renamed to another spelling must not take its old one again.
            tracked = repository.tracked_spelling(path)
            is_new = tracked is None or tracked in removed
            written[repository.folding.compose(path) if is_new else str(tracked)] = entry
    with repository.scratch_checkout() as (tree, env):
        run = functools.partial(repository.run, env=env)
        run("read-tree", parent)
        submodules = {f"{path}/" for path in repository.submodule_paths(env)}
        for path in (*removed, *written):
            if not submodules.isdisjoint(parent_folders(path)):
                raise GitError(f"{in_line(path)} is in a submodule")
        run("update-index", "--force-remove", "-z", "--stdin", stdin=join_nul(removed))
        for path, entry in written.items():
            (tree / path).parent.mkdir(parents=True, exist_ok=True)
            if stat.S_ISLNK(entry.mode):
                (tree / path).symlink_to(os.fsdecode(read(entry.content)))
            else:
                (tree / path).write_bytes(read(entry.content))
                (tree / path).chmod(stat.S_IMODE(entry.git_mode))
        for path, name in repository.filters_of(written, env).items():
            if stat.S_ISREG(written[path].mode) and repository.has_filter(name):
                raise GitError(
                    f"{in_line(path)} goes through git's filter {name}, which Gungnir never runs"
                )
        run("update-index", "--add", "--replace", "-z", "--stdin", stdin=join_nul(written))
        # A partial clone lacks some of the parent's blobs.
        return run("write-tree", "--missing-ok").decode().strip()


def _missing_identity(repository: Repository) -> list[tuple[str, str]]:
    """Return our own value for each of `user.name` and `user.email` that is not set."""
    settings = ((f"user.{key}", value) for key, value in _OUR_IDENTITY.items())
    return [(name, value) for name, value in settings if not repository.setting(name)]
