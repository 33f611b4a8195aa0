"""A folder and a home with runs in its ledger, made without a host."""

import contextlib
import os
import uuid

from click.testing import CliRunner

from gungnir_loop.cli import main
from gungnir_loop.contract.model import Contract
from gungnir_loop.judge.lock import take_lock
from gungnir_loop.ledger.run_fold import run_stream
from gungnir_loop.ledger.run_state import RunEvent
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.stored import to_stored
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

    def record(self, session, event_type, **data):
        with Ledger(self.home) as ledger:
            run_stream(ledger, session).append(event_type, data)

    @contextlib.contextmanager
    def run(self, ends=True, contract=None):
        """What happens within it is a run's work."""
        contract, session = contract or Contract(), f"session-{uuid.uuid4()}"
        self.lock = take_lock(contract, self.root, self.home)
        locked = {"contract": contract.to_json(), "seal": to_stored(self.lock)}
        self.record(session, RunEvent.LOCKED, workspace=str(self.root), **locked)
        yield session
        if not ends:
            self.record(session, RunEvent.REQUEST, subagent=False)
            return
        self.record(session, RunEvent.ENDED, outcome="unproven", stop_condition="abort", reason="")
        if self.lock.snapshot:
            snapshot = self.snapshots.take(self.lock.ignore_rules)
            self.record(session, RunEvent.SNAPSHOT, snapshot=snapshot)

    def gungnir(self, *arguments):
        with contextlib.chdir(self.root):
            env = {"DSH_HOME": str(self.home)}
            return CliRunner().invoke(main, arguments, env=env, catch_exceptions=False)
