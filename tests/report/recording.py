"""Runs that are written into the ledger with no host."""

from gungnir_loop.contract.model import Contract
from gungnir_loop.ledger.run_fold import run_stream
from gungnir_loop.ledger.run_state import RunEvent
from gungnir_loop.stored import to_stored


class Recorder:
    """Appends a run through the ledger's own fold."""

    def __init__(self, ledger, session, task="Tidy up", root=None, lock=None, **terms):
        self.stream = run_stream(ledger, session)
        self.session = session
        contract = Contract(**terms).to_json()
        self.add(
            RunEvent.LOCKED,
            contract=contract,
            workspace=str(root or ledger.home.with_name("workspace")),
            seal=lock and to_stored(lock),
            task=task,
        )
        self.add(RunEvent.TURN, turn=1)
        self.add(
            RunEvent.TRANSITION, **{"from": None}, to="EXECUTE", turn=1, step=1, rule="execute"
        )

    def add(self, event_type, **data):
        self.stream.append(event_type, data)

    def step(self, label="bash true", agent=None, **reply):
        self.add(RunEvent.REQUEST, agent=agent or self.session, subagent=agent is not None)
        reply = {"input_tokens": 100, "output_tokens": 10, "failure": None} | reply
        self.add(RunEvent.REPLY, agent=agent or self.session, **reply)
        self.add(
            RunEvent.CALLS, agent=agent or self.session, prints=[None], labels=[label], work=True
        )

    def judge(self, snapshot=None, **verdict):
        self.add(RunEvent.CLAIM, kind="answer")
        self.add(
            RunEvent.VERDICTS,
            verdicts=[{"name": "test", "kind": "run"} | verdict],
            state="abc",
            snapshot=snapshot,
        )
