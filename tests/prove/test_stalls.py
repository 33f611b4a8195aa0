from hypothesis import given
from hypothesis import strategies as st

from gungnir_loop.gate.feedback import refusal
from gungnir_loop.ledger.streaks import Streak
from gungnir_loop.results import Verdict

CYCLES = st.integers(1, 5).map(lambda period: [f"call {n}" for n in range(period)])


def rounds_after(calls, state_at):
    streak = Streak()
    for number, mark in enumerate(calls):
        streak = streak.after_calls([mark], 8)
        if streak.wants_a_look:
            streak = streak.after_look(state_at(number))
        yield streak.cycle.rounds


@given(st.lists(st.sampled_from("abc"), max_size=12), CYCLES)
def test_any_cycle_in_a_still_workspace_is_counted_whatever_came_before(earlier, cycle):
    assert list(rounds_after([*earlier, *cycle * 8], lambda _: "still"))[-1] == 8


@given(CYCLES)
def test_a_cycle_that_keeps_reaching_new_states_never_comes_to_a_third_round(cycle):
    assert max(rounds_after(cycle * 30, str)) == 2


@given(st.lists(st.tuples(st.text(), st.text(), st.integers(1, 400)), min_size=1, max_size=9))
def test_a_refusal_is_always_under_2000_characters(failures):
    failed = [
        Verdict(
            name=name * times, kind="run", status="fail", summary=name * times, output=text * times
        )
        for name, text, times in failures
    ]
    assert len(refusal(failed, failed)) < 2000
