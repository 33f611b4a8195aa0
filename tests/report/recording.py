"""Runs that are written into the ledger with no host."""

from gungnir_loop.contract.model import Contract
from gungnir_loop.ledger import events
from gungnir_loop.ledger.run_fold import run_stream
from gungnir_loop.results import Verdict
from gungnir_loop.routing import Mode
from gungnir_loop.stored import from_stored


class Recorder:
    """Appends a run through the ledger's own fold."""

    def __init__(self, ledger, session, task="Tidy up", root=None, lock=None, **terms):
        self.stream = run_stream(ledger, session)
        self.session = session
        workspace = str(root or ledger.home.with_name("workspace"))
        self.add(events.Locked(Contract(**terms), workspace, lock, task))
        self.add(events.TurnStarted(1))
        self.add(events.ModeSwitched(None, Mode.EXECUTE, turn=1, step=1, rule="execute"))

    def add(self, event):
        self.stream.append(event)

    def step(self, label="bash true", agent=None, **reply):
        name = agent or self.session
        self.add(events.Requested(name, is_subagent=agent is not None))
        self.add(events.Replied(name, **{"input_tokens": 100, "output_tokens": 10} | reply))
        self.add(events.CallsFinished(name, (None,), (label,), is_work=True))

    def judge(self, snapshot=None, **verdict):
        self.add(events.Claimed())
        verdicts = from_stored([{"name": "test", "kind": "run"} | verdict], tuple[Verdict, ...])
        self.add(events.Judged(verdicts, "abc", snapshot))
