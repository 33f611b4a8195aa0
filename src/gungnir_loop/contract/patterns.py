"""Paths and path patterns in contracts. Patterns follow the rules of `.gitignore`."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path, PurePosixPath

from gungnir_loop.contract.model import Contract
from gungnir_loop.workspace.ignore import is_ignored

_REPORT_KEYS = ("junit", "report")


def parse_path(path: str) -> str:
    """Return a path within the workspace, or raise `ValueError` with the cure."""
    parts = PurePosixPath(path).parts
    if path.startswith(("/", "~/")) or ".." in parts or "\0" in path:
        raise ValueError(f"{path!r} is not inside the workspace; write it relative to its root")
    if "\\" in path:
        raise ValueError(f"{path!r} has a backslash; separate folders with /")
    return path


def parse_writable(path: str, folder: Path) -> str:
    """Return the absolute path that a grant names.

    Links are followed now, so that nobody can point one elsewhere after the lock.
    """
    return os.path.realpath(folder / os.path.expanduser(path))  # noqa: PTH111


def parse_variable(name: str) -> str:
    """Return the name of an environment variable, or raise `ValueError`."""
    if not re.fullmatch(r"[A-Za-z_]\w*", name):
        raise ValueError("takes a variable's name alone; set its value in your environment")
    return name


def parse_pattern(pattern: str) -> str:
    """Return a user's pattern as `.gitignore` would write it, or raise `ValueError`."""
    pattern = parse_path(pattern.strip())
    if pattern in (".", "./"):
        return "**"
    if re.search(r"\{[^{}]*,[^{}]*\}", pattern):
        raise ValueError(f"{pattern!r} has braces, which are not expanded; give each path alone")
    # To gitignore a leading "./" matches nothing, and "#" begins a comment.
    pattern = pattern[1:] if pattern.startswith("./") else pattern
    pattern = f"\\{pattern}" if pattern.startswith("#") else pattern
    matcher([pattern])  # This raises ValueError for a malformed one.
    return pattern


def matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    """Return a function that tells whether a path matches these patterns."""
    from pathspec import GitIgnoreSpec  # It is slow to import, and most runs name no pattern.

    return GitIgnoreSpec.from_lines(patterns).match_file


class Bounds:
    """Which paths a contract forbids the model to change."""

    def __init__(self, contract: Contract) -> None:
        self.is_protected = matcher(contract.protect)
        self._in_scope = None if contract.scope is None else matcher(contract.scope)
        self._scope_ignores = contract.scope_ignores
        # A report that a check writes is no work of the model's.
        places = [check.settings.get(key) for check in contract.checks for key in _REPORT_KEYS]
        self._reports = {str(PurePosixPath(place)) for place in places if isinstance(place, str)}
        self._is_among_reports = matcher(f"/{place}" for place in self._reports)

    def is_out_of_scope(self, path: str) -> bool:
        """Tell whether a path lies outside the scope and is not ignored."""
        if self._in_scope is None or self._in_scope(path):
            return False
        return not (self._scope_ignores and is_ignored(self._scope_ignores, path))

    def forbids(self, path: str) -> bool:
        """Tell whether the model may not change this path."""
        return (self.is_protected(path) or self.is_out_of_scope(path)) and not self._is_report(path)

    def _is_report(self, path: str) -> bool:
        return path in self._reports or (path.endswith(".xml") and self._is_among_reports(path))
