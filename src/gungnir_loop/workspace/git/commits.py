"""Landing a model's commits, branches and tags. No commit or branch of the user's is ever lost.

Only objects are taken from the view, each checked against its id. Nothing runs.
"""

import contextlib
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TypeAlias

import pygit2
from pygit2.enums import FileMode, ObjectType

from gungnir_loop.text import in_line, listed
from gungnir_loop.workspace.git.repository import Repository

Moves: TypeAlias = Mapping[str, tuple[str | None, str | None]]
"""By reference, what it holds before and after, as in its file."""

GIT_ERRORS = (pygit2.GitError, OSError, ValueError, KeyError)
_SYMBOLIC = "ref: "
_LANDING = ("HEAD", "refs/heads/", "refs/tags/")


class GitMoved(ValueError):
    pass


def take_commits(
    users: Repository, copy: Repository, start: Mapping[str, str]
) -> tuple[Moves, list[str]]:
    """Copy the new objects over. Gives the moves that are safe, and what the user is to be told."""
    end = copy.refs()
    changed = {name: (start.get(name), end.get(name)) for name in start.keys() | end.keys()}
    changed = {name: pair for name, pair in sorted(changed.items()) if pair[0] != pair[1]}
    moves = {n: pair for n, pair in changed.items() if pair[1] and n.startswith(_LANDING)}
    told = []
    if left := [n for n in changed if n not in moves and not n.startswith("refs/remotes/")]:
        told.append(f"what the model did to these in git does not land: {listed(left)}")
    if not moves:
        return {}, told
    try:
        repository = pygit2.Repository(str(users.own))
        _copy_objects(repository, copy.common / "objects", [str(n) for _, n in moves.values()])
        checked_out = {each["HEAD"].removeprefix(_SYMBOLIC) for each in (start, end)}
        for name, (old, new) in moves.items():
            if name == "HEAD":
                old, new = None if start["HEAD"].startswith(_SYMBOLIC) else old, _commit_at(end)
            elif old and name not in checked_out:
                raise GitMoved(f"it moved your {name}")
            if old and old != new and not repository.descendant_of(str(new), old):
                raise GitMoved(f"they would drop commits of yours from {name}")
        if _commit_at(start) != _commit_at(end) or "HEAD" in moves:
            now = users.refs()
            between = {**end, "HEAD": start["HEAD"]}  # a kill came before `HEAD` was moved
            if (now["HEAD"], _commit_at(now)) not in [
                (one["HEAD"], _commit_at(one)) for one in (start, between, end)
            ]:
                raise GitMoved("HEAD has moved since the run began")
        _staged_after(repository, users.refs(), moves)
    except GIT_ERRORS as error:
        return {}, [*told, f"the model's commits do not land, but only its files: {error}"]
    return moves, told


def move(users: Repository, moves: Moves) -> None:
    """The index follows `HEAD`. It can be done again after a kill. Raises one of `GIT_ERRORS`."""
    repository = pygit2.Repository(str(users.own))
    if (index := _staged_after(repository, users.refs(), moves)) is not None:
        index.write()
    # A branch is made before `HEAD` names it, and removed after.
    for name in sorted(moves, key=lambda n: 1 if n == "HEAD" else 0 if moves[n][1] else 2):
        if (new := moves[name][1]) is not None:
            target = new.removeprefix(_SYMBOLIC)
            repository.create_reference(name, target, force=True, message="gungnir")
        elif name in repository.references:
            repository.references.delete(name)


def _staged_after(
    repository: pygit2.Repository, now: Mapping[str, str], moves: Moves
) -> pygit2.Index | None:
    """The index as it is to be, if it changes. Raises `GitMoved` if the moves cannot be made."""
    if moved := [name for name, pair in moves.items() if now.get(name) not in pair]:
        raise GitMoved(f"{listed(moved)} has moved since")
    after = {**now, **{name: new or "" for name, (_, new) in moves.items()}}
    if _commit_at(now) == _commit_at(after):
        return None
    old, new = (_files_at(repository, _commit_at(each)) for each in (now, after))
    index: pygit2.Index = repository.index
    if index.conflicts is not None:
        raise GitMoved("your index has conflicts")
    for path in {path for path, _ in old.items() ^ new.items()}:
        staged = (index[path].id, index[path].mode) if path in index else None
        if staged not in (old.get(path), new.get(path)):
            raise GitMoved(f"you have staged another version of {in_line(path)}")
        if staged and path not in new:
            index.remove(path)
    for path, entry in new.items() - old.items():
        index.add(pygit2.IndexEntry(path, *entry))
    return index


def _files_at(
    repository: pygit2.Repository, commit: str | None
) -> dict[str, tuple[pygit2.Oid, FileMode]]:
    index = pygit2.Index()
    if commit:
        index.read_tree(repository[commit].peel(pygit2.Tree))
    return {str(each.path): (each.id, each.mode) for each in index}


def _commit_at(refs: Mapping[str, str]) -> str | None:
    head = refs["HEAD"]
    return refs.get(head.removeprefix(_SYMBOLIC)) or None if head.startswith(_SYMBOLIC) else head


def _copy_objects(repository: pygit2.Repository, folder: Path, tips: list[str]) -> None:
    source = pygit2.Odb()
    source.add_backend(pygit2.OdbBackendLoose(str(folder), 1, False), 1)
    with contextlib.suppress(pygit2.GitError):  # it has no packs
        source.add_backend(pygit2.OdbBackendPack(str(folder)), 2)
    pending = [tip for tip in tips if not tip.startswith(_SYMBOLIC)]
    seen = set()
    while pending:
        if (key := pending.pop()) in seen:
            continue
        seen.add(key)
        if key in source:
            kind, content = source.read(key)
            repository.odb.write(kind, content)
            pending += _named_by(repository, key, kind, content)
        elif key not in repository.odb:
            raise GitMoved(f"the object {key[:12]} is missing")


def _named_by(repository: pygit2.Repository, key: str, kind: int, content: bytes) -> Iterator[str]:
    if kind == ObjectType.TREE:
        tree = repository[key].peel(pygit2.Tree)
        yield from (str(each.id) for each in tree if each.filemode != FileMode.COMMIT)
    elif kind != ObjectType.BLOB:
        header = content.partition(b"\n\n")[0].decode("latin-1")
        yield from re.findall(r"(?m)^(?:tree|parent|object) (\w+)$", header)
