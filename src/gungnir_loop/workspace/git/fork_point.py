"""The commit at which work that is already committed most likely began."""

import contextlib
from pathlib import Path

from dulwich.graph import find_merge_base
from dulwich.objectspec import parse_commit

from gungnir_loop.workspace.git.checkout import open_objects
from gungnir_loop.workspace.git.repository import Repository

_TRUNKS = ("origin/main", "origin/master", "main", "master", "origin/HEAD")


def fork_point(root: Path) -> str | None:
    """For `--since`: where HEAD last left a trunk, or else its parent."""
    if (repository := Repository.around(root)) is None:
        return None
    with open_objects(repository) as repo:
        head = parse_commit(repo, "HEAD")
        forks = []
        for trunk in _TRUNKS:
            with contextlib.suppress(KeyError):  # no such branch, or a shallow clone
                tip = parse_commit(repo, trunk).id
                for base in set(find_merge_base(repo, [head.id, tip])) - {head.id}:
                    name = trunk if base == tip else base.decode()[:12]
                    forks.append((base, name))
        for base, name in forks:
            if all(find_merge_base(repo, [base, other]) == [other] for other, _ in forks):
                return name
        return "HEAD~1" if head.parents else None
