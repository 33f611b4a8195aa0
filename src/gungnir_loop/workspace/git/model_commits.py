"""Landing a model's commits, branches and tags. No commit or branch of the user's is ever lost.

Only objects are taken from the view, each checked against its id. They land with all that they
refer to, or not at all.
"""

import contextlib
import functools
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from gungnir_loop.text import in_line, listed
from gungnir_loop.workspace.git import lfs
from gungnir_loop.workspace.git.command import GitError
from gungnir_loop.workspace.git.repository import (
    SUBMODULE_MODE,
    SYMBOLIC,
    Repository,
    quoted_path,
    split_nul,
)

Moves: TypeAlias = Mapping[str, tuple[str | None, str | None]]
"""For each reference, its value before and after, as `Repository.refs` gives it."""

_REFS_THAT_LAND = ("HEAD", "refs/heads/", "refs/tags/")


def take_commits(
    users: Repository, copy: Repository, start: Mapping[str, str], layers: Sequence[Path]
) -> tuple[Moves, list[str]]:
    """Copy the new objects out of a view. Return the moves that are safe, and warnings.

    `layers` hold what was written to the view's overlays, as over a large LFS storage.
    """
    end = copy.refs()
    changed = {name: (start.get(name), end.get(name)) for name in start.keys() | end.keys()}
    changed = {name: pair for name, pair in sorted(changed.items()) if pair[0] != pair[1]}
    moves = {n: pair for n, pair in changed.items() if pair[1] and n.startswith(_REFS_THAT_LAND)}
    warnings = []
    if left := [n for n in changed if n not in moves and not n.startswith("refs/remotes/")]:
        warnings.append(f"what the model did to these in git does not land: {listed(left)}")
    if not moves:
        if submodules := list(_submodules_with_new_commits(users, copy)):
            where = f"the submodule {listed(submodules)}"
            warnings.append(f"the model's commits in {where} do not land, but only its files")
        return {}, warnings
    try:
        now = users.refs()
        tips = _ids(str(new) for _, new in moves.values())
        _copy_history(users, copy, layers, tips, known=_ids(now.values()))
        _require_nothing_lost(users, moves, start, end)
        if _head_commit(start) != _head_commit(end) or "HEAD" in moves:
            between = {**end, "HEAD": start["HEAD"]}  # A kill came before `HEAD` was moved.
            known = [(each["HEAD"], _head_commit(each)) for each in (start, between, end)]
            if (now["HEAD"], _head_commit(now)) not in known:
                raise GitError("HEAD has moved since the run began")
        with users.scratch_checkout() as (_, env):
            with contextlib.suppress(FileNotFoundError):  # Nothing was ever staged.
                shutil.copyfile(users.own / "index", env["GIT_INDEX_FILE"])
            _update_index(users, now, moves, env)
    except (GitError, OSError) as error:
        return {}, [*warnings, f"the model's commits do not land, but only its files: {error}"]
    return moves, warnings


def apply_moves(users: Repository, moves: Moves) -> None:
    """Move the references, and the index with `HEAD`. It can be done again after a kill."""
    _update_index(users, now := users.refs(), moves)
    # A branch is made before `HEAD` names it, and removed after.
    for name in sorted(moves, key=lambda n: 1 if n == "HEAD" else 0 if moves[n][1] else 2):
        new = moves[name][1]
        # Git refuses if the reference has moved again in this moment.
        expected = [] if name == "HEAD" else [now.get(name, "")]
        if new == now.get(name):
            continue
        if new is None:
            users.run("update-ref", "--no-deref", "-d", name, *expected)
        elif new.startswith(SYMBOLIC):
            users.run("symbolic-ref", "-m", "gungnir", "--", name, new.removeprefix(SYMBOLIC))
        else:
            users.run("update-ref", "-m", "gungnir", "--no-deref", name, new, *expected)


def _require_nothing_lost(
    users: Repository, moves: Moves, start: Mapping[str, str], end: Mapping[str, str]
) -> None:
    """Raise unless each move makes a reference, or takes the checked-out one forward."""
    checked_out = {each["HEAD"].removeprefix(SYMBOLIC) for each in (start, end)}
    for name, (old, new) in moves.items():
        if name == "HEAD":
            old, new = None if start["HEAD"].startswith(SYMBOLIC) else old, _head_commit(end)
        elif old and name not in checked_out:
            raise GitError(f"it moved your {name}")
        if old and users.ask("merge-base", "--is-ancestor", old, str(new)) is None:
            raise GitError(f"they would drop commits of yours from {name}")


def _update_index(
    users: Repository, now: Mapping[str, str], moves: Moves, env: Mapping[str, str] | None = None
) -> None:
    """Carry the index over to the new `HEAD` with what is staged in it, as `git switch` does."""
    if moved := [name for name, pair in moves.items() if now.get(name) not in pair]:
        raise GitError(f"{listed(moved)} has moved since")
    after = {**now, **{name: new or "" for name, (_, new) in moves.items()}}
    old, new = _head_commit(now), _head_commit(after)
    if old == new:
        return
    trees = [each or users.run("mktree").decode().strip() for each in (old, new)]
    try:
        users.run("read-tree", "-m", "-i", *trees, env=env)
    except GitError as error:
        raise GitError(f"your index cannot follow HEAD; {error}") from error


def _head_commit(refs: Mapping[str, str]) -> str | None:
    head = refs["HEAD"]
    return (refs.get(head.removeprefix(SYMBOLIC)) if head.startswith(SYMBOLIC) else head) or None


def _ids(values: Iterable[str]) -> list[str]:
    return [value for value in values if value and not value.startswith(SYMBOLIC)]


def _copy_history(
    users: Repository, copy: Repository, layers: Sequence[Path], tips: list[str], known: list[str]
) -> None:
    """Copy what `tips` reach and `known` do not. Raise if the user would lack any part of it."""
    revisions = "".join(f"{each}\n" for each in (*tips, *(f"^{each}" for each in known))).encode()
    run = functools.partial(users.run, stdin=revisions)
    borrowing = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": quoted_path(str(copy.common / "objects"))}
    pack = run("pack-objects", "--quiet", "--revs", "--stdout", env=borrowing)
    run("unpack-objects", "-q", "--strict", stdin=pack)
    # Listing the objects also shows that they have all arrived.
    small = f"--filter=blob:limit={lfs.MAX_POINTER_BYTES}"
    objects = run("rev-list", "--stdin", "--objects", "--no-object-names", small)
    _require_submodule_commits(users, run("rev-list", "--stdin"))
    if copy.has_filter("lfs"):
        pointers = lfs.POINTER.finditer(run("cat-file", "--batch", stdin=objects))
        for object_id in {pointer["id"].decode() for pointer in pointers}:
            _copy_lfs_object(object_id, lfs.storage_of(users), [lfs.storage_of(copy), *layers])


def _copy_lfs_object(object_id: str, target: Path, sources: Sequence[Path]) -> None:
    if lfs.find_object(target, object_id):
        return
    found = next(filter(None, (lfs.find_object(each, object_id) for each in sources)), None)
    if found is None:
        raise GitError(f"they need the Git LFS object {object_id[:12]}, which is gone")
    lfs.add_object(target, object_id, found)


def _require_submodule_commits(users: Repository, commits: bytes) -> None:
    """Raise `GitError` if these commits need a submodule commit that the user lacks."""
    options = ("-z", "-r", "-c", "--raw", "--root", "--no-commit-id", "--ignore-submodules=none")
    fields = split_nul(users.run("diff-tree", "--stdin", *options, stdin=commits))
    for about, path in zip(fields[::2], fields[1::2], strict=True):
        # Each parent's mode is followed by the new one, and then come the ids in the same order.
        if found := re.search(rf" {SUBMODULE_MODE:o} (?:\w{{40,}} )+(\w{{40,}}) \w+$", about):
            submodule = Repository.at(users.top / path, users.workspace)
            if submodule is None or submodule.commit_id(found[1]) is None:
                raise GitError(f"they need a commit that your submodule {in_line(path)} lacks")


def _submodules_with_new_commits(users: Repository, copy: Repository) -> Iterator[str]:
    """Yield the submodules whose `HEAD` in the view is a commit that the user lacks."""
    common = users.common.resolve()
    with contextlib.suppress(GitError):  # The index may be damaged.
        for path in users.submodule_paths() if (users.top / ".gitmodules").exists() else ():
            submodule = Repository.at(users.top / path, users.workspace)
            if submodule and (own := submodule.own.resolve()).is_relative_to(common):
                in_view = Repository(
                    submodule.top, copy.common / own.relative_to(common), users.workspace
                )
                head = in_view.ask("rev-parse", "--verify", "--quiet", "HEAD")
                if head and submodule.commit_id(head) is None:
                    yield path
