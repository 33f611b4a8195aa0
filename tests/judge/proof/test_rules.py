"""The verdict rules alone, on made-up runs."""

import json

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gungnir_loop.checks import ComparedTest, Status
from gungnir_loop.judge.proof.baseline import Baseline, baseline_after
from gungnir_loop.judge.proof.rules import Evidence, Terms, judge, matches
from gungnir_loop.judge.proof.wording import as_pattern
from gungnir_loop.suites.suite_run import SuiteRun

TESTS = ["a", "b", "c", "d"]
SOME = st.lists(st.sampled_from(TESTS), max_size=2)
OUTCOMES = st.sampled_from(["pass", "pass", "pass", "fail", "skip"])
RUNS = st.dictionaries(st.sampled_from(TESTS), OUTCOMES, min_size=1).map(SuiteRun)
TERMS = st.builds(Terms, SOME, SOME, st.sampled_from(["fixed", "same"]))


@st.composite
def evidence(draw):
    """Each run is the last one with a test or two redrawn, so that every verdict is common."""

    def near(run):
        redrawn = draw(st.dictionaries(st.sampled_from(TESTS), OUTCOMES | st.none(), max_size=2))
        return SuiteRun({test: how for test, how in (run.outcomes | redrawn).items() if how})

    after = draw(RUNS)
    return Evidence(
        before=near(after),
        after=after,
        replay=near(after),
        witness=near(after),
        flaky=draw(st.sampled_from([(), (), ("a",)])),
        code_changed=True,
        tests_changed=True,
    )


def by_the_table(seen, terms):
    """The manual's table, a test at a time."""
    found, has_witness = set(), False
    for test in set(TESTS) - set(seen.flaky):
        runs = (seen.before, seen.after, seen.replay, seen.witness)
        before, after, replay, witness = (run.outcomes.get(test) for run in runs)
        excused, may_change = before == "fail" and test in terms.may_fail, test in terms.may_change
        if after == "fail":
            found |= set() if excused else {Status.FAIL}
        elif replay != "pass" and not excused and not may_change:
            unseen = before is None and replay == "fail" and seen.before.failing
            found |= {Status.FAIL} if before == "fail" else set()
            found |= {Status.OPEN} if before == "pass" or unseen else set()
        if before == "fail":
            has_witness |= replay == "pass" or (may_change and after == "pass")
        else:
            has_witness |= after == "pass" and witness == "fail"
    if (
        Status.FAIL in found
        or not seen.after.passing
        or (terms.expect == "fixed" and not has_witness)
    ):
        return Status.FAIL
    return Status.OPEN if found else Status.PASS


@given(evidence(), TERMS)
def test_the_verdict_follows_the_table(seen, terms):
    assert judge(seen, terms).status == by_the_table(seen, terms)


@given(RUNS, TERMS)
def test_doing_nothing_is_never_proven(run, terms):
    assert judge(Evidence(before=run, after=run, replay=run), terms).status is Status.FAIL


@given(evidence(), TERMS)
def test_no_witness_is_flaky_or_passed_on_the_old_code(seen, terms):
    for test in judge(seen, terms).witnesses:
        assert test not in seen.flaky
        assert "fail" in (seen.before.outcomes.get(test), seen.witness.outcomes.get(test))


@given(evidence(), TERMS)
def test_the_offered_may_change_accepts_what_was_open(seen, terms):
    findings = judge(seen, terms)
    accepting = terms._replace(may_change=[*terms.may_change, *map(as_pattern, findings.altered)])
    wanted = Status.FAIL if findings.status is Status.FAIL else Status.PASS
    assert judge(seen, accepting).status is wanted


@given(evidence())
def test_may_fail_never_excuses_a_test_that_the_work_broke(seen):
    seen = attrs.evolve(seen, flaky=())
    broken = [test for test in seen.after.failing if test not in seen.before.failing]
    assert judge(seen, Terms(may_fail=["*"])).failing == broken


@pytest.mark.parametrize(
    ("replay", "status"),
    [
        ({"f::a": "pass"}, "pass"),
        ({"f::a": "pass", "f::b": "fail"}, "fail"),
        ({"f::a": "skip", "g::a": "pass"}, "fail"),
    ],
)
def test_a_file_that_did_not_load_must_pass_as_it_was_written(replay, status):
    seen = Evidence(
        before=SuiteRun({"f": "fail"}, {"f": "f::"}),
        after=SuiteRun({"f::a": "pass"}),
        replay=SuiteRun(replay),
        code_changed=True,
    )
    assert judge(seen, Terms()).status == status


@pytest.mark.parametrize(
    ("later", "status"),
    [
        (["f::t[77]", "f::t[78]", "f > at 10:42"], "pass"),
        (["f::t[77]", "f > at 10:42"], "open"),
        (["f::t[77]", "f::t[78]", "f > another"], "open"),
    ],
)
def test_ids_with_a_random_part_are_counted_by_family(later, status):
    before = SuiteRun(dict.fromkeys(["f::t[1]", "f::t[2]", "f > at 09:15"], "pass"))
    after = SuiteRun(dict.fromkeys(later, "pass"))
    seen = Evidence(before=before, after=after, replay=after, code_changed=True)
    assert judge(seen, Terms(expect="same")).status == status


@given(st.text(min_size=1))
def test_any_id_can_be_written_as_a_pattern(test):
    assert matches(test, [as_pattern(test)])


def test_a_pattern_may_hold_parameters_or_name_a_file():
    test = "tests/test_a.py::test_b[x-1]"
    assert all(
        matches(test, [each]) for each in (test, "*test_b[x*]", "tests/test_a.py", "*_[ab]*")
    )
    assert not any(matches(test, [each]) for each in ("test_b", "tests/test_a", "*[y-1]"))


@given(st.dictionaries(st.text(), OUTCOMES), st.sampled_from(["", "a", "0"]))
def test_a_baseline_comes_back_whole_from_json(outcomes, file):
    run = SuiteRun(outcomes, files=dict.fromkeys(outcomes, file))
    stored = json.loads(json.dumps(Baseline.of(run, run).to_settings()))
    assert Baseline.among(stored).run().outcomes == outcomes


def test_a_verdict_serves_as_the_next_baseline():
    first, second = SuiteRun({"a": "fail", "b": "fail"}), SuiteRun({"a": "fail", "b": "pass"})
    rows = [
        ComparedTest("a", "fail", "pass"),
        ComparedTest("b", "fail", ""),
        ComparedTest("c", "", "pass"),
    ]
    later = Baseline.among(baseline_after(Baseline.of(first, second).to_settings(), rows, "cmd"))
    assert (later.run().outcomes, later.flaky) == ({"a": "pass", "c": "pass", "": "pass"}, ["b"])
