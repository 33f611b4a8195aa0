"""A folder and a home with runs in its ledger, made without a host."""

import contextlib
import os
import uuid

from click.testing import CliRunner

from gungnir_loop.cli import main
from gungnir_loop.contract.model import Contract
from gungnir_loop.judge.lock import take_lock
from gungnir_loop.ledger import events
from gungnir_loop.ledger.run_fold import run_stream
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.results import End, Outcome, StopCondition
from gungnir_loop.workspace.snapshots import Snapshots


class Folder:
    def __init__(self, place):
        self.root = place.resolve() / "my work é"
        self.home = place.resolve() / "home"
        self.root.mkdir(parents=True, exist_ok=True)
        self.snapshots = Snapshots(self.root, self.home)

    @property
    def here(self):
        """The arguments that point the Python API at it."""
        return {"cwd": self.root, "env": {**os.environ, "DSH_HOME": str(self.home)}}

    def record(self, session, event):
        with Ledger(self.home) as ledger:
            run_stream(ledger, session).append(event)

    @contextlib.contextmanager
    def run(self, ends=True, contract=None):
        """What happens within it is a run's work."""
        contract, session = contract or Contract(), f"session-{uuid.uuid4()}"
        self.lock = take_lock(contract, self.root, self.home)
        self.record(session, events.Locked(contract, str(self.root), self.lock))
        yield session
        if not ends:
            self.record(session, events.Requested("root", is_subagent=False))
            return
        self.record(session, End(Outcome.UNPROVEN, StopCondition.ABORT, ""))
        if self.lock.snapshot:
            snapshot = self.snapshots.take(self.lock.ignore_rules)
            self.record(session, events.SnapshotSaved(snapshot=snapshot))

    def gungnir(self, *arguments):
        with contextlib.chdir(self.root):
            env = {"DSH_HOME": str(self.home)}
            return CliRunner().invoke(main, arguments, env=env, catch_exceptions=False)
