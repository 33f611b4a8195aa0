"""A guard stops a run from beside its turns, which run on until the host has closed them."""

import anyio
import pytest
from support.proving import recorded

from gungnir_loop.contract.model import Contract
from gungnir_loop.driver.adaptive import Stopped
from gungnir_loop.driver.facts import Opening, Session
from gungnir_loop.ledger.run_fold import run_stream
from gungnir_loop.ledger.side_sessions import SiblingSessions
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.results import StopCondition
from gungnir_loop.supervisor.given_contract import GivenContract
from gungnir_loop.supervisor.guards import Guards
from gungnir_loop.supervisor.supervised_run import SupervisedRun


class SlowToClose:
    def __init__(self, session):
        self.opening = Opening(Session(session, "root", ""), 1, [], {}, None, False, None, False)
        self.interruptions = []
        self.interrupt = self.interruptions.append

    def announce(self, name, payload):
        pass


@pytest.fixture
def run(tmp_path):
    (workspace := tmp_path / "workspace").mkdir()
    with Ledger(home := tmp_path / "home") as ledger:
        siblings = SiblingSessions(ledger, ())
        run = SupervisedRun(run_stream(ledger, "root"), home, {}, False, None, siblings, None)
        anyio.run(run.lock, GivenContract(contract=Contract()), workspace)
        yield run
        for host in list(run.turns):
            run.leave(host)


@pytest.mark.parametrize("stopper", ["root", "child"])
def test_a_stopped_turn_makes_no_request_and_the_first_reason_stands(run, stopper):
    turns = {session: Guards(run, SlowToClose(session)) for session in ("root", "child")}
    turns[stopper].stop(StopCondition.BLOCKED, "the first reason")
    for turn in turns.values():
        with pytest.raises(Stopped):
            turn.before_request()
        turn.stop(StopCondition.ABORT, "a later one")
        assert len(turn.host.interruptions) == 1
    state, _ = recorded(run.home, "root")
    assert (state.end.reason, state.usage.steps) == ("the first reason", 0)


def test_the_next_turn_is_not_stopped(run):
    first = Guards(run, SlowToClose("root"))
    first.stop(StopCondition.BLOCKED, "the first reason")
    first.closed({"kind": "blocked"})
    Guards(run, SlowToClose("root")).before_request()
    assert (run.state.end, run.state.usage.steps) == (None, 1)
