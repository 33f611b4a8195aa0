import random
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gungnir_loop.contract.model import Check, Contract, Limits
from gungnir_loop.ledger import events
from gungnir_loop.ledger.run_fold import fold, run_stream
from gungnir_loop.ledger.run_state import RunState
from gungnir_loop.ledger.store import FORMAT_VERSION, Event, Ledger, LedgerError, Rejected
from gungnir_loop.ledger.stream import encode, name_of
from gungnir_loop.results import End, Outcome, StopCondition, Verdict
from gungnir_loop.routing import Mode

CHECKS = tuple(Check(kind="run", name=name, description=name, settings={}) for name in "ab")
LOCK = events.Locked(Contract(checks=CHECKS), "/w")
CLAIM = events.Claimed()
REQUEST = events.Requested("s")
CALLS = events.CallsFinished("s", ("p",), is_work=True)
REFUSAL = events.Notified("s", events.Notice.REFUSAL)
PROVEN = End(Outcome.PROVEN, StopCondition.PASS, "")


def switch(source, target, turn=1, step=1):
    return events.ModeSwitched(source and Mode(source), Mode(target), turn, step)


def snapshot(mode, turn=1, step=1):
    return events.ModeHeld(Mode(mode), turn, step)


def verdicts(**statuses):
    return events.Judged(tuple(Verdict(name=n, kind="run", status=s) for n, s in statuses.items()))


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
        [events.TurnStarted(2)],
        events.TurnStarted(1),
        events.TurnStarted(2),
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
        PROVEN._replace(outcome=Outcome.COMPLETED),
        PROVEN,
    ),
    "a view with no snapshot to show": ([], events.ViewOpened("v"), REQUEST),
}


@pytest.mark.parametrize("name", RULES)
def test_an_event_that_the_fold_rejects_is_never_stored(tmp_path, name):
    before, planted, honest = RULES[name]
    with Ledger(tmp_path) as ledger:
        stream = run_stream(ledger, "s")
        for event in (LOCK, *before):
            stream.append(event)
        with pytest.raises(Rejected):
            stream.append(planted)
        stream.append(honest)
        assert len(list(ledger.read("s"))) == len(before) + 2


@pytest.mark.parametrize(
    "row",
    [
        Event("gungnir/other", {}),
        Event("gungnir/request", {}),
        Event("gungnir/turn", {"turn": None}),
    ],
)
def test_a_row_that_is_no_event_is_rejected(row):
    with pytest.raises(Rejected):
        fold(fold(RunState(), encode(LOCK)), row)


def test_new_limits_take_the_place_of_all_the_old_ones():
    locked = LOCK._replace(contract=Contract(limits=Limits(cost=2, attempts=3)))
    changed = events.LimitsChanged.to(Contract(), then=())
    assert fold(fold(RunState(), encode(locked)), encode(changed)).terms.limits == Limits()


MODES = st.sampled_from(["FAST", "EXECUTE", "VERIFY"])
PLACES = st.integers(1, 3)
STATUSES = st.sampled_from(["pass", "pass", "fail"])
EVENTS = st.one_of(
    st.builds(switch, st.none() | MODES, MODES, PLACES, PLACES),
    st.builds(snapshot, MODES, PLACES, PLACES),
    st.builds(verdicts, a=STATUSES, b=STATUSES),
    st.sampled_from([CLAIM, PROVEN]),
    st.sampled_from([REQUEST, CALLS, REFUSAL]),
)


@settings(max_examples=200)
@given(st.lists(EVENTS, min_size=20, max_size=60))
def test_whatever_is_offered_the_stored_stream_refolds_alike_and_holds_the_rules(
    tmp_path_factory, offered
):
    home = tmp_path_factory.getbasetemp() / "fold"
    with Ledger(home) as ledger:
        stream = run_stream(ledger, str(len(ledger.streams(name_of(events.Locked)))))
        stream.append(LOCK)
        accepted = []
        for event in offered:
            before = stream.state
            try:
                stream.append(event)
            except Rejected:
                assert stream.state is before
                continue
            assert stream.state.route.position >= before.route.position
            assert stream.state.route.switches <= 4
            if event == PROVEN:
                assert accepted[-2:] == [CLAIM, PASSED]
            if not isinstance(event, End | events.ModeSwitched | events.ModeHeld):
                accepted.append(event)
        assert run_stream(ledger, stream.name).state == stream.state
        assert stream.state.usage.steps == accepted.count(REQUEST)


WRITER = """
import sys
from pathlib import Path
from gungnir_loop.contract.model import Contract
from gungnir_loop.ledger import events
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.ledger.run_fold import run_stream
stream = run_stream(Ledger(Path(sys.argv[1])), "s")
print(stream.length, flush=True)
if not stream.length:
    stream.append(events.Locked(Contract(), "/w"))
for _ in range(100_000):
    stream.append(events.Requested("x" * 9000))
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
        run_stream(ledger, "'; DROP TABLE events; --").append(LOCK)
    with closing(sqlite3.connect(ledger.path, isolation_level=None)) as connection:
        for statement in ("DELETE FROM events", "UPDATE events SET seq = 9"):
            with pytest.raises(sqlite3.IntegrityError, match="append-only"):
                connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    with pytest.raises(LedgerError, match="upgrade dsh-gungnir-loop"), Ledger(tmp_path) as ledger:
        run_stream(ledger, "s")
