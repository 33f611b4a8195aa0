"""The one store of results: what each run of a suite showed, kept so that it need not run again.

A result is filed under its files, its command, its selection of tests and the fingerprint of its
surroundings. No fingerprint covers a server or the date, so a result also names the scope in which
it was taken: a stretch of one turn in which nothing is known to have changed out of sight. A
verdict on the work rests only on results of its own scope. A baseline may be older.

The store is a cache. Commands can neither read nor write it, and a damaged entry is a miss.
"""

import contextlib
import functools
import hashlib
import json
import math
import time
from collections import Counter
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar, get_args

import attrs

from gungnir_loop.files import write_atomically
from gungnir_loop.judge.surroundings import fingerprint
from gungnir_loop.sandbox.executor import Executor
from gungnir_loop.workspace.scanner import Workspace

if TYPE_CHECKING:
    import cattrs

T = TypeVar("T")
_MOST_RESULTS = 100
_MOST_BYTES = 200 << 20


class Scope(NamedTuple):
    """A stretch of a turn whose results may stand in for each other."""

    name: str
    is_untouched: bool = False
    """No command of the model's has run in this turn."""
    claimed_at: float = math.inf
    """When the claim in hand was made. A run that ended later is as good as one made for it."""


class Found(NamedTuple, Generic[T]):
    result: T
    is_old: bool
    """It is from another scope."""
    is_new: bool
    """It ended after the claim in hand was made."""


@attrs.define
class ResultStore:
    """The store as one check sees it, for one baseline or one verdict. Its methods block."""

    workspace: Workspace
    executor: Executor
    scope: Scope | None
    """None if all that the verdict on the work rests on must run anew."""
    mask: Callable[[str], str]
    """Takes the secrets out of a command's output."""
    is_closed: bool = attrs.field(default=False, init=False)
    """It gives no more results, and still takes them."""
    has_served: bool = attrs.field(default=False, init=False)
    has_served_failures: bool = attrs.field(default=False, init=False)
    _times_asked: Counter[str] = attrs.field(factory=Counter, init=False)

    def key(self, *facts: object) -> str | None:
        """Return the key of the next run with these facts, or None if no result can be kept.

        Asking again gives another key, so a run that is to confirm one never gets that one back.
        """
        if self._surroundings is None:
            return None
        release = Path(__file__).stat().st_mtime_ns  # Another one may read runners otherwise.
        text = ascii((facts, self._surroundings, release))
        self._times_asked[text] += 1
        return hashlib.sha256(f"{text} {self._times_asked[text]}".encode()).hexdigest()

    def load(self, key: str, cls: type[T], most_age: float = 0) -> Found[T] | None:
        """Return a result of this scope, or of any scope if it is at most so many seconds old."""
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            entry = json.loads((self._folder / key).read_bytes())
            is_old = self.scope is None or entry["scope"] != self.scope.name
            if not self.is_closed and (not is_old or 0 < time.time() - entry["time"] < most_age):
                is_new = self.scope is not None and entry["time"] > self.scope.claimed_at
                return Found(_converter().structure(entry["result"], cls), is_old, is_new)
        return None

    def save(self, key: str, result: object) -> None:
        """Keep a result, and drop the oldest ones that there is no room for."""
        scope = self.scope.name if self.scope else None
        entry = {"scope": scope, "time": time.time(), "result": _converter().unstructure(result)}
        with contextlib.suppress(OSError):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(self._folder / key, json.dumps(entry, default=list).encode())
            infos = {path: path.stat() for path in self._folder.iterdir()}
            size = 0
            for number, path in enumerate(sorted(infos, key=lambda each: -infos[each].st_mtime)):
                size += infos[path].st_size
                if number >= _MOST_RESULTS or size > _MOST_BYTES:
                    path.unlink()

    def note_use(self, has_failures: bool) -> None:
        """Note that a result from before the claim takes the place of a run."""
        self.has_served = True
        self.has_served_failures |= has_failures

    def close(self) -> None:
        """Have every run from now on made anew, and put in the place of the one that is kept."""
        self.is_closed = True
        self._times_asked.clear()

    @property
    def _folder(self) -> Path:
        return self.executor.confinement.folder / "results"

    @functools.cached_property
    def _surroundings(self) -> str | None:
        """Take the fingerprint once, before the first run. A later change only costs a miss."""
        return fingerprint(self.workspace, self.executor)


@functools.cache
def _converter() -> "cattrs.Converter":
    """Build the converter for stored results, which reads a `Collection` back as a list."""
    import cattrs  # This is slow to import.

    converter = cattrs.Converter(detailed_validation=False)
    converter.register_structure_hook_func(
        lambda cls: getattr(cls, "__origin__", None) is Collection,
        lambda items, cls: [converter.structure(each, get_args(cls)[0]) for each in items],
    )
    return converter
