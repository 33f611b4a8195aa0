import random
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gungnir_loop.contract.model import Check, Contract
from gungnir_loop.ledger.run_fold import run_stream
from gungnir_loop.ledger.run_state import RunEvent
from gungnir_loop.ledger.store import Ledger, LedgerError, Rejected

CHECKS = tuple(Check(kind="run", name=name, description=name, settings={}) for name in "ab")
LOCK = (
    RunEvent.LOCKED,
    {"contract": Contract(checks=CHECKS).to_json(), "workspace": "/w", "seal": None},
)
CLAIM = (RunEvent.CLAIM, {"kind": "answer"})
REQUEST = (RunEvent.REQUEST, {"agent": "s", "subagent": False})
CALLS = (RunEvent.CALLS, {"agent": "s", "prints": ["p"], "work": True})
PROVEN = (RunEvent.ENDED, {"outcome": "proven", "stop_condition": "pass", "reason": ""})


def switch(source, target, turn=1, step=1):
    return RunEvent.TRANSITION, {"from": source, "to": target, "turn": turn, "step": step}


def snapshot(mode, turn=1, step=1):
    return RunEvent.STATE, {"mode": mode, "turn": turn, "step": step}


def verdicts(**statuses):
    listed = [{"name": name, "kind": "run", "status": status} for name, status in statuses.items()]
    return RunEvent.VERDICTS, {"verdicts": listed}


FIRST = switch(None, "EXECUTE")
THERE_AND_BACK = [switch("EXECUTE", "VERIFY"), switch("VERIFY", "EXECUTE")]
PASSED = verdicts(a="pass", b="pass")
# What came before, the event to reject, and an honest twin that is accepted in its place.
RULES = {
    "a step that goes back": (
        [FIRST, snapshot("EXECUTE", step=3)],
        snapshot("EXECUTE", step=2),
        snapshot("EXECUTE", turn=2),
    ),
    "a turn that goes back": (
        [(RunEvent.TURN, {"turn": 2})],
        (RunEvent.TURN, {"turn": 1}),
        (RunEvent.TURN, {"turn": 2}),
    ),
    "a switch from another mode": ([FIRST], switch("FAST", "VERIFY"), switch("EXECUTE", "VERIFY")),
    "a switch to the same mode": ([FIRST], switch("EXECUTE", "EXECUTE"), switch("EXECUTE", "FAST")),
    "a snapshot before any switch": ([], snapshot("FAST"), FIRST),
    "a snapshot of another mode": ([FIRST], snapshot("FAST"), snapshot("EXECUTE")),
    "a fifth switch": (
        [FIRST, *THERE_AND_BACK * 2],
        switch("EXECUTE", "VERIFY"),
        switch("EXECUTE", "VERIFY", turn=2),
    ),
    "proven with no verdict": ([CLAIM], PROVEN, PASSED),
    "proven with a check left out": ([CLAIM, verdicts(a="pass")], PROVEN, CLAIM),
    "proven with an inconclusive": ([CLAIM, verdicts(a="pass", b="inconclusive")], PROVEN, CLAIM),
    "proven after further work": ([CLAIM, PASSED, CALLS], PROVEN, CLAIM),
    "proven on the verdicts of an earlier claim": ([CLAIM, PASSED, CLAIM], PROVEN, PASSED),
    "completed though there are checks": (
        [CLAIM, PASSED],
        (RunEvent.ENDED, PROVEN[1] | {"outcome": "completed"}),
        PROVEN,
    ),
    "an unknown type": ([], ("gungnir/other", {}), CLAIM),
    "a missing field": ([], (RunEvent.REQUEST, {}), REQUEST),
    "a view with no snapshot to show": ([], (RunEvent.VIEW, {}), REQUEST),
}


@pytest.mark.parametrize("name", RULES)
def test_an_event_that_the_fold_rejects_is_never_stored(tmp_path, name):
    before, planted, honest = RULES[name]
    with Ledger(tmp_path) as ledger:
        stream = run_stream(ledger, "s")
        for event in (LOCK, *before):
            stream.append(*event)
        with pytest.raises(Rejected):
            stream.append(*planted)
        stream.append(*honest)
        assert len(list(ledger.read("s"))) == len(before) + 2


MODES = st.sampled_from([None, "FAST", "EXECUTE", "VERIFY"])
PLACES = st.integers(1, 3)
STATUSES = st.sampled_from(["pass", "pass", "fail"])
EVENTS = st.one_of(
    st.builds(switch, MODES, MODES, PLACES, PLACES),
    st.builds(snapshot, MODES, PLACES, PLACES),
    st.builds(verdicts, a=STATUSES, b=STATUSES),
    st.sampled_from([CLAIM, PROVEN]),
    st.sampled_from([REQUEST, CALLS, (RunEvent.NOTICE, {"kind": "refusal"})]),
    st.tuples(
        st.sampled_from(RunEvent), st.dictionaries(st.sampled_from(["turn", "kind"]), st.none())
    ),
)


@settings(max_examples=200)
@given(st.lists(EVENTS, min_size=20, max_size=60))
def test_whatever_is_offered_the_stored_stream_refolds_alike_and_holds_the_rules(
    tmp_path_factory, events
):
    home = tmp_path_factory.getbasetemp() / "fold"
    with Ledger(home) as ledger:
        stream = run_stream(ledger, str(len(ledger.streams(RunEvent.LOCKED))))
        stream.append(*LOCK)
        accepted = []
        for event in events:
            before = stream.state
            try:
                stream.append(*event)
            except Rejected:
                assert stream.state is before
                continue
            assert stream.state.position >= before.position
            assert stream.state.switches <= 4
            if event == PROVEN:
                assert accepted[-2:] == [CLAIM, PASSED]
            if event[0] in (
                RunEvent.CLAIM,
                RunEvent.VERDICTS,
                RunEvent.REQUEST,
                RunEvent.CALLS,
                RunEvent.NOTICE,
            ):
                accepted.append(event)
        assert run_stream(ledger, stream.name).state == stream.state
        assert stream.state.usage.steps == accepted.count(REQUEST)


WRITER = f"""
import sys
from pathlib import Path
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.ledger.run_fold import run_stream
stream = run_stream(Ledger(Path(sys.argv[1])), "s")
print(stream.length, flush=True)
if not stream.length:
    stream.append("{LOCK[0]}", {LOCK[1]})
for _ in range(100_000):
    stream.append("{REQUEST[0]}", {REQUEST[1]} | {{"padding": "x" * 9000}})
    print(stream.length, flush=True)
"""


def test_sigkill_at_seeded_moments_leaves_a_ledger_with_all_that_was_acknowledged(tmp_path):
    for lines in [1, *random.Random(7).sample(range(2, 300), 7)]:
        with subprocess.Popen(
            [sys.executable, "-c", WRITER, tmp_path], stdout=subprocess.PIPE
        ) as writer:
            acknowledged = [int(writer.stdout.readline()) for _ in range(lines)][-1]
            writer.kill()
        with Ledger(tmp_path) as ledger:
            assert run_stream(ledger, "s").length >= acknowledged


def test_rows_cannot_be_changed_and_a_later_format_is_refused_untouched(tmp_path):
    with Ledger(tmp_path) as ledger:
        run_stream(ledger, "'; DROP TABLE events; --").append(*LOCK)
    with closing(sqlite3.connect(ledger.path, isolation_level=None)) as connection:
        for statement in ("DELETE FROM events", "UPDATE events SET seq = 9"):
            with pytest.raises(sqlite3.IntegrityError, match="append-only"):
                connection.execute(statement)
        connection.execute("PRAGMA user_version = 4")
    with pytest.raises(LedgerError, match="upgrade dsh-gungnir-loop"), Ledger(tmp_path) as ledger:
        run_stream(ledger, "s")
