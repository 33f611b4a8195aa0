"""Making commits of our own, with libgit2, which runs no hook and no filter."""

import stat
from collections.abc import Callable, Mapping
from pathlib import Path

import pygit2
from pygit2.enums import FileMode

from gungnir_loop.errors import UsageError
from gungnir_loop.text import in_line
from gungnir_loop.workspace.git.commits import GIT_ERRORS
from gungnir_loop.workspace.git.repository import Repository
from gungnir_loop.workspace.tree import Entry

_NOBODY = ("Gungnir", "gungnir@localhost")


def require_free(root: Path, branch: str) -> None:
    """Raise `UsageError` unless this branch can be made."""
    users = Repository.around(root)
    if users is None or users.head() is None:
        raise UsageError("--branch needs a git repository with a commit")
    name = f"refs/heads/{branch}"
    if branch == "HEAD" or branch.startswith("-") or not pygit2.reference_is_valid_name(name):
        raise UsageError(f"{branch!r} is no name for a branch")
    for other in users.refs():
        if f"{other}/".startswith(f"{name}/") or name.startswith(f"{other}/"):
            raise UsageError(f"the branch {other.removeprefix('refs/heads/')} exists; name another")
    try:
        pygit2.Repository(str(users.own))
    except GIT_ERRORS as error:
        raise UsageError(f"--branch cannot write this repository: {error}") from error


def commit_on(
    root: Path,
    branch: str,
    parent: str,
    files: Mapping[str, Entry | None],
    read: Callable[[str], bytes],
    message: str,
    replaced: str | None,
) -> str:
    """`replaced` is our earlier commit on that branch. Raises one of `GIT_ERRORS`."""
    users = Repository.around(root)
    if users is None:
        raise ValueError("the repository is gone")
    name, refs = f"refs/heads/{branch}", users.refs()
    if refs.get(name) not in (None, replaced) or refs["HEAD"] == f"ref: {name}":
        raise ValueError(f"the branch {branch} is in use")
    repository, index = pygit2.Repository(str(users.own)), pygit2.Index()
    index.read_tree(repository[parent].peel(pygit2.Tree))
    for within, entry in sorted(files.items(), key=lambda each: each[1] is not None):
        path = users.prefix_of(root) + within
        if entry is None:
            index.remove(path)
            continue
        content = read(entry.content)
        if stat.S_ISREG(entry.mode):
            was = repository[index[path].id].read_raw() if path in index else b""
            content = _as_stored(users, repository, path, content, was)
        index.add(
            pygit2.IndexEntry(path, repository.create_blob(content), FileMode(entry.git_mode))
        )
    author = _author(users)
    tree = index.write_tree(repository)
    commit = repository.create_commit(None, author, author, message, tree, [parent])
    repository.create_reference(name, commit, force=name in refs, message="gungnir")
    return str(commit)


def start_afresh(folder: Path) -> None:
    """A repository whose one commit holds the folder's files."""
    repository, author = pygit2.init_repository(str(folder)), pygit2.Signature(*_NOBODY)
    repository.index.add_all()
    repository.index.write()
    repository.create_commit("HEAD", author, author, "Start\n", repository.index.write_tree(), [])
    if "user.email" not in repository.config:
        repository.config["user.name"], repository.config["user.email"] = _NOBODY


def _as_stored(
    users: Repository, repository: pygit2.Repository, path: str, content: bytes, was: bytes
) -> bytes:
    """With the line ends that `git add` would give it."""
    text, ends, through = (repository.get_attr(path, name) for name in ("text", "eol", "filter"))
    if isinstance(through, str) and users.has_filter(through):
        raise ValueError(
            f"{in_line(path)} goes through git's filter {through}, which Gungnir never runs"
        )
    converts = (users.setting("core", "autocrlf") or "").lower() in ("true", "input")
    is_guessed = text == "auto" or (text is None and bool(ends or converts))
    if text is True or (is_guessed and b"\0" not in content and b"\r\n" not in was):
        return content.replace(b"\r\n", b"\n")
    return content


def _author(users: Repository) -> pygit2.Signature:
    name, email = users.setting("user", "name"), users.setting("user", "email")
    return pygit2.Signature(name, email) if name and email else pygit2.Signature(*_NOBODY)
