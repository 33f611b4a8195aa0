"""The commit at which work that is already committed most likely began."""

from pathlib import Path

from gungnir_loop.workspace.git.repository import Repository

_TRUNKS = ("origin/main", "origin/master", "main", "master", "origin/HEAD")


def fork_point(root: Path) -> str | None:
    """Return a revision for `--since`: where HEAD last left a trunk, or else its parent."""
    if (repository := Repository.around(root)) is None:
        return None
    head, names = repository.head(), dict[str, str]()
    for trunk in _TRUNKS:
        base = repository.ask("merge-base", "HEAD", trunk)
        if base and base != head:
            names.setdefault(base, trunk if base == repository.commit_id(trunk) else base[:12])
    latest = repository.ask("merge-base", "--independent", *names) if names else None
    if latest in names:
        return names[latest]
    return "HEAD~1" if repository.commit_id("HEAD~1") else None
