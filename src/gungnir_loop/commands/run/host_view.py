"""Putting one host into a model's view, which is filled while the host boots if it can be."""

import contextlib
import socket
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import attrs

from gungnir_loop.checks import NoSnapshot
from gungnir_loop.commands.run.connection import Connection
from gungnir_loop.contract.model import Contract
from gungnir_loop.contract.patterns import matcher
from gungnir_loop.judge.lock import Lock
from gungnir_loop.ledger.events import ViewOpened
from gungnir_loop.workspace.git.repository import Repository
from gungnir_loop.workspace.landing import Change, merged
from gungnir_loop.workspace.views.interface import Scene
from gungnir_loop.workspace.views.mounts import mount_later
from gungnir_loop.workspace.views.retention import Inheritance
from gungnir_loop.workspace.views.work import WorkView


class NoSnapshotForView(NoSnapshot):
    """The workspace has no snapshot to fill a view with."""


@attrs.define(kw_only=True)
class HostView:
    """The view that one host works in."""

    view: WorkView
    descriptor: int
    """It holds the view, for as long as the host or its caller lives."""
    contract: Contract
    branch: str | None = None
    is_new: bool = True
    """No model has worked in it."""
    inheritance: Inheritance | None = None
    """The ignored files that a new view gets from earlier work."""
    unlanded: Change | None = None
    """The patch of an earlier run that a new view starts with, if it still merges."""
    _about: dict[str, str | None] = attrs.field(factory=dict, init=False)
    _later: socket.socket | None = attrs.field(default=None, init=False)
    _cleanup: contextlib.ExitStack = attrs.field(factory=contextlib.ExitStack, init=False)

    def can_fill_during_boot(self, connection: Connection) -> bool:
        """Tell whether the view can be filled while the host boots.

        Until it has its task, the host reads nothing of the workspace but `.env`, which a spare
        may still hold from an earlier run.
        """
        root, home = self.view.root, self.view.home
        ours = (sys.executable, sys.prefix, __file__, *filter(None, sys.path[1:]))
        searched = (connection.env.get(name, "") for name in ("PYTHONPATH", "NODE_OPTIONS"))
        return not (
            self.view.way.is_copy
            or connection.patches
            or any((folder / ".env").exists() for folder in (root, self.view.tree))
            or (home / "cordis.patch.yml").exists()
            or any(Path(each).absolute().is_relative_to(root) for each in ours)
            or any(str(root) in each for each in searched)
        )

    def fill(self, lock: Lock, snapshot: str | None = None, taken_ns: int | None = None) -> None:
        """Fill the view with the lock's snapshot, unless another is given. This blocks."""
        if (snapshot := snapshot or lock.snapshot) is None:
            raise NoSnapshotForView(str(lock.no_snapshot))
        repository = Repository.around(self.view.root)
        self._about = {"base": snapshot, "head": repository.branch() if repository else None}
        is_hidden = matcher(self.contract.hide) if self.contract.hide else None
        scene = Scene(snapshot, time.time_ns() if taken_ns is None else taken_ns)
        if self.unlanded is not None:
            with contextlib.suppress(NoSnapshot), self.view.store.writing() as objects:
                after, conflicts = merged(objects, self.unlanded, snapshot, lock.ignore_rules)
                scene = scene if conflicts else Scene(after, taken_ns=0)
        self.view.fill(scene, lock.ignore_rules, is_hidden=is_hidden)
        if self.inheritance is not None:
            self.inheritance.copy_into(self.view)
        if self._later is not None:
            mount_later(self._later, self.view.mounts[1:])

    def entrance(self, cleanup: contextlib.ExitStack) -> tuple[Sequence[str], Sequence[int]]:
        """Return the prefix of the host's command, and the descriptors that it is to inherit."""
        if self.view.is_filled:
            return self.view.entrance(), [self.descriptor]
        self._later, theirs = map(cleanup.enter_context, socket.socketpair())
        self._cleanup.enter_context(theirs)
        later = theirs.fileno()
        return self.view.entrance(later), [self.descriptor, later]

    def entered(self) -> None:
        """Close our copy of the socket that the started host has inherited."""
        self._cleanup.close()

    @property
    def event(self) -> ViewOpened:
        """What the host records before any work."""
        return ViewOpened(self.view.name, self.branch, **self._about)
