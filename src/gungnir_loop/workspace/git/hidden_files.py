"""Protected files that only the work's own ignore rules keep out of sight."""

from collections.abc import Callable
from pathlib import Path

from gungnir_loop.workspace.git.commit import Commit
from gungnir_loop.workspace.ignore import IgnoreRules, is_ignored
from gungnir_loop.workspace.own_output import own_output
from gungnir_loop.workspace.walk import Filtered, Walk


def hidden_since(
    ref: str, root: Path, rules: IgnoreRules, is_protected: Callable[[str], bool]
) -> list[str]:
    """Return the protected files that `rules` ignore and the commit's rules do not. It blocks."""
    walk = _WalkAsOfCommit(root, Commit(ref, root), is_protected)
    paths = set(filter(is_protected, (each.prefix + n for each in walk for n in each.names)))
    return sorted(path for path in paths - own_output(root) if is_ignored(rules, path))


class _WalkAsOfCommit(Walk):
    """A walk by the commit's `.gitignore` files.

    It respects new folders that ignore themselves, as tools make them, unless they are protected.
    """

    def __init__(self, root: Path, commit: Commit, is_protected: Callable[[str], bool]) -> None:
        super().__init__(root, {}, True, None, lambda _: Filtered())
        self._commit = commit
        self._is_protected = is_protected

    def _is_environment(self, prefix: str, names: list[str]) -> bool:
        is_one = super()._is_environment(prefix, names)
        return is_one and not self._is_protected(f"{prefix}pyvenv.cfg")

    def _rules_in(self, prefix: str, names: list[str]) -> str:
        is_new = bool(prefix) and not self._commit.has(prefix[:-1])
        if is_new and not self._is_protected(f"{prefix}.gitignore"):
            return super()._rules_in(prefix, names)
        return self._commit.ignore_file_in(self._root / prefix)

    def _rules_above(self, folder: Path) -> str:
        return self._commit.ignore_file_in(folder)
