import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gungnir_loop.routing import MAX_MODE_TRANSITIONS_PER_TURN, Mode, RouterInputs, route
from gungnir_loop.routing.hysteresis import STATE, TRANSITION, RoutingState, select_mode

ALL_INPUTS = [RouterInputs(*facts) for facts in itertools.product([False, True], repeat=4)]


@pytest.mark.parametrize(
    ("facts", "mode", "rule"),
    [
        ((1, 1, 1, 1), "VERIFY", "verify-machine-verifiable"),
        ((0, 1, 1, 1), "VERIFY", "verify-machine-verifiable"),
        ((1, 1, 0, 1), "EXECUTE", "execute-action"),
        ((0, 1, 0, 0), "EXECUTE", "execute-action"),
        ((1, 1, 1, 0), "EXECUTE", "execute-goal-work"),
        ((1, 0, 1, 1), "EXECUTE", "execute-goal-work"),
        ((0, 1, 1, 0), "FAST", "fast-no-goal-work"),
        ((0, 0, 0, 0), "FAST", "fast-no-goal-work"),
    ],
)
def test_the_first_matching_rule_wins(facts, mode, rule):
    assert route(RouterInputs(*map(bool, facts))) == (mode, rule)


@given(st.sampled_from([None, *Mode]), st.lists(st.sampled_from(ALL_INPUTS), min_size=1))
def test_a_turn_never_overspends_and_each_switch_or_hold_has_its_snapshot(start, inputs):
    routing, paid = RoutingState(start), 0
    for step, facts in enumerate(inputs, 1):
        before, wanted = routing.mode, route(facts)
        routing, events = select_mode(routing, wanted, 1, step)
        names = [event.name for event in events]
        if routing.mode != before:
            paid += before is not None
            assert (names, routing.mode) == ([TRANSITION, STATE], wanted.mode)
        elif wanted.mode != before:
            assert paid == MAX_MODE_TRANSITIONS_PER_TURN
            assert [event.payload["rule"] for event in events] == ["hysteresis-hold"]
        else:
            assert names == [STATE] * (step == 1)
    assert paid <= MAX_MODE_TRANSITIONS_PER_TURN
