"""The planner and the rules alone, on made-up runs. `test_drawn_projects` has whole stories."""

import json

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gungnir_loop.checks import CommandResult, ComparedTest
from gungnir_loop.judge.check_files import Mixture
from gungnir_loop.judge.proof import planner
from gungnir_loop.judge.proof.baseline import Baseline, baseline_after, with_families_merged
from gungnir_loop.judge.proof.classifier import sources_in
from gungnir_loop.judge.proof.evidence import EmbeddedChange, Evidence, SortedChanges
from gungnir_loop.judge.proof.reach import affected_tests
from gungnir_loop.judge.proof.rules import judge
from gungnir_loop.judge.proof.terms import Terms, matches
from gungnir_loop.judge.proof.wording import Wording, as_pattern
from gungnir_loop.runners import Embedded
from gungnir_loop.suites.execution import Ran
from gungnir_loop.suites.suite_run import Start, SuiteRun

OUTCOMES = st.sampled_from(["pass", "fail", "skip"])
CODE = SortedChanges(code=["calc.py"])
SAME = Terms(command="pytest", expect="same")


def run(passing="", failing="", command="pass", **more):
    outcomes = dict.fromkeys(passing.split(), "pass") | dict.fromkeys(failing.split(), "fail")
    return SuiteRun(outcomes | ({"": command} if command else {}), **more)


def told(evidence, terms):
    findings = judge(evidence, terms)
    return Wording(terms, evidence, findings, Ran(evidence.after, CommandResult(0))).result()


def seen(before, after, changes=CODE, **more):
    return Evidence(
        **{"changes": changes, "before": before, "after": after, "replay": after} | more
    )


def followed(plan, *runs):
    """What the plan returns, if it asks for just so many runs."""
    next(plan)
    for each in runs[:-1]:
        plan.send(each)
    with pytest.raises(StopIteration) as end:
        plan.send(runs[-1])
    return end.value.value


@pytest.mark.parametrize(
    ("expect", "status"), [("fixed", "fail"), ("same", "fail"), ("kept", "pass")]
)
def test_doing_nothing_passes_only_where_a_stage_is_checked_again(expect, status):
    evidence = seen(run("a"), run("a"), SortedChanges())
    assert judge(evidence, attrs.evolve(SAME, expect=expect)).status == status


def test_a_run_with_no_passing_test_is_refused():
    assert told(seen(run("a"), run()), SAME).summary.startswith("no test ran and passed")


def test_no_witness_is_a_question_and_then_open():
    result = told(seen(run("a"), run("a")), Terms(command="pytest"))
    assert (result.status, [item.kind for item in result.items]) == ("open", ["untested"])
    assert "Add a test that fails without your change" in result.question


@pytest.mark.parametrize(
    ("command", "after", "status"),
    [
        ("pytest a && pytest b", run("a", "net", None), "inconclusive"),
        ("make test", run("a", "net", None), "inconclusive"),
        ("pytest && lint && pytest", run("a", "net", "fail"), "inconclusive"),
        ("pytest", run("a", "net", None, not_run=["z"]), "inconclusive"),
        ("go test", run("a", "net", starts=[Start("go", finished=False)]), "inconclusive"),
        ("pytest a && pytest b", run("a", "net"), "pass"),
        ("cd app && pytest", run("a", "net", None), "pass"),
    ],
)
def test_an_excused_failure_that_may_have_stopped_the_rest_proves_nothing(command, after, status):
    result = told(seen(after, after), Terms(command=command, may_fail=["*"], expect="same"))
    assert (result.status, "never ran" in result.summary) == (status, status != "pass")


@pytest.mark.parametrize(
    ("replay", "status"),
    [(run("f::a"), "pass"), (run("f::a", "f::b"), "fail"), (run("g::a"), "fail")],
)
def test_a_file_that_did_not_load_must_pass_as_it_was_written(replay, status):
    before = run("", "f", unloaded={"f": "f::"})
    assert judge(seen(before, run("f::a"), replay=replay), SAME).status == status


@pytest.mark.parametrize(("replay", "status"), [(run("a"), "pass"), (None, "fail")])
def test_a_suite_that_did_not_load_must_load_as_it_was_written(replay, status):
    before = run(command="fail", unloaded={"": ""})
    assert judge(seen(before, run("a"), replay=replay or before), SAME).status == status


def test_may_change_lifts_each_rule_on_old_tests_and_an_idle_pattern_is_reported():
    evidence = seen(run("a b c", "d"), run("a"), replay=run("a c", "b d"))
    findings = judge(evidence, SAME)
    assert (findings.altered, findings.dropped, findings.bent) == (["b"], ["c"], ["d"])
    result = told(evidence, attrs.evolve(SAME, may_change=["[bcd]", "e*"], may_fail=["f"]))
    assert result.status == "pass"
    assert [each.partition(" matches no test")[0] for each in result.warnings] == [
        "--may-fail f",
        "--may-change 'e*'",
    ]


@pytest.mark.parametrize(
    ("test", "pattern", "is_named"),
    [
        ("a.py::test_f[x-[1]]", "a.py::test_f", True),
        ("a.py::test_f[1]", "*test_f", True),
        ("a.py::test_fg[1]", "a.py::test_f", False),
        ("example.org/csv.TestBOM/utf-8", "example.org/csv.TestBOM", True),
        ("example.org/csv.TestBOMs/utf-8", "example.org/csv.TestBOM", False),
    ],
)
def test_a_pattern_names_all_cases_of_a_test(test, pattern, is_named):
    assert attrs.evolve(SAME, may_change=[pattern]).lets_change(test) == is_named


def test_many_tests_with_the_same_edit_are_one_item():
    def sources(name, last):
        tests = (f"def test_{n}():\n    assert {name}({n}) == {n}\n" for n in range(5))
        return sources_in({"t.py": "".join(tests) + f"def test_z():\n    assert f() == {last}\n"})

    ids = [f"t.py::test_{n}" for n in [*range(5), "z"]]
    changes = attrs.evolve(
        CODE, tests=["t.py"], old_sources=sources("old", 1), new_sources=sources("new", 2)
    )
    passing = run(" ".join(ids))
    items = told(seen(passing, passing, changes, replay=run("", " ".join(ids))), SAME).items
    assert [(len(each.tests), each.old, each.new) for each in items] == [
        (5, "assert old(0) == 0", "assert new(0) == 0"),
        (1, "assert f() == 1", "assert f() == 2"),
    ]


@pytest.mark.parametrize(
    ("before", "after", "status"),
    [
        (run("t[1] t[2]"), run("t[7] t[8]"), "pass"),
        (run("t[1] t[2]"), run("t[7]"), "open"),
        (run("t[1]", "t[2]"), run("t[7]"), "fail"),
    ],
)
def test_ids_may_move_but_not_vanish(before, after, status):
    first = planner.Planner.of(SAME, Baseline.of(before), before, after, CODE).evidence
    assert judge(first, SAME).status == status


@pytest.mark.parametrize(
    ("again", "outside", "confirmed"),
    [([run("a"), run("a")] * 2, ["a"], []), ([run("", "a"), run("a")], [], ["a"])],
)
def test_a_witness_that_passes_on_the_old_code_rests_on_something_else(again, outside, confirmed):
    before, terms = run("", "a"), Terms(command="pytest")
    baseline = attrs.evolve(Baseline.of(before), fail_alone=["a"])
    runs = [
        attrs.evolve(each, is_selected=n < 2, is_repeated=bool(confirmed))
        for n, each in enumerate(again)
    ]
    evidence = followed(planner.Planner.of(terms, baseline, before, run("a"), CODE).plan(), *runs)
    assert (list(evidence.outside), evidence.confirmed) == (outside, confirmed)
    assert ("outside the change" in told(evidence, terms).summary) == bool(outside)


@pytest.mark.parametrize(("again", "stands"), [(run("a"), True), (run("", "a"), False)])
def test_a_refusal_stands_only_if_its_tests_do_as_the_kept_baseline_says(again, stands):
    evidence = seen(run("a b"), run("b", "a new"))
    plan = planner.still_refuses(judge(evidence, SAME), evidence, Mixture())
    assert followed(plan, again) is stands


@pytest.mark.parametrize(("wanted", "status"), [("3", "pass"), ("4", "open")])
def test_a_test_that_was_skipped_and_now_runs_may_lose_its_mark_but_not_be_bent(wanted, status):
    old, new = f"@xfail\n{OLD}", OLD.replace("3", wanted)
    olds, news = (sources_in({"t.py": text}) for text in (old, new))
    changes = SortedChanges(tests=["t.py"], code=["a.py"], old_sources=olds, new_sources=news)
    before = SuiteRun({"t.py::test_a": "skip", "b": "pass", "": "pass"})
    evidence = seen(before, run("t.py::test_a b"), changes, replay=run("b", "t.py::test_a"))
    assert judge(evidence, SAME).status == status
    assert planner.is_outdated(evidence)


@pytest.mark.parametrize(
    ("new", "replay", "status"),
    [
        ("== 4", run("b", "t.py::test_a"), "open"),
        ("== 4", run("b"), "open"),
        ("== 3\n    assert add", run("b"), "pass"),
        ("== 1 + 2", run("b t.py::test_a"), "pass"),
    ],
)
def test_an_old_test_that_did_not_run_before_is_not_new(new, replay, status):
    olds, news = (sources_in({"t.py": text}) for text in (OLD, OLD.replace("== 3", new)))
    changes = SortedChanges(
        tests=["t.py"], code=["a.py"], old_sources=olds, new_sources=news, reach={"t.py::test_a"}
    )
    before, after = run("b"), run("b t.py::test_a")
    plan = planner.Planner.of(SAME, Baseline.of(before), before, after, changes).plan()
    assert set(next(plan).only) == {"t.py::test_a"}
    assert judge(seen(before, after, changes, replay=replay), SAME).status == status


@pytest.mark.parametrize(("file", "is_outdated"), [("old.py", True), ("new.py", False)])
def test_a_kept_baseline_is_outdated_by_an_old_test_that_it_lacks(file, is_outdated):
    after = run("a b", files={"b": file})
    evidence = seen(run("a"), after, SortedChanges(tests=["new.py"]))
    assert planner.is_outdated(evidence) is is_outdated


@pytest.mark.parametrize(("groups", "status"), [("one three", "pass"), ("one", "open")])
def test_a_group_may_be_renamed_but_not_removed_beside_its_like(groups, status):
    def state(names):
        test = 'it("adds", () => expect(add(1, 2)).toBe(3))'
        text = "".join(f'describe("{name}", () => {{\n{test}\n}})\n' for name in names.split())
        ids = (f"t.js > {name} > adds" for name in names.split())
        return sources_in({"t.js": text}), SuiteRun(dict.fromkeys(ids, "pass"))

    (olds, before), (news, after) = state("one two"), state(groups)
    changes = SortedChanges(tests=["t.js"], old_sources=olds, new_sources=news)
    assert judge(seen(before, after, changes, replay=before), SAME).status == status


@pytest.mark.parametrize(("last", "status"), [(4, "pass"), (5, "open")])
def test_a_test_may_be_renamed_together_with_its_helper(last, status):
    def source(name, values):
        claims = "".join(f"    assert {name}({value}) == {value}\n" for value in values)
        return sources_in({"t.py": f"def test_{name}():\n{claims}"})

    olds, news = source("one", [1, 2, 3, 4]), source("other", [1, 2, 3, last])
    changes = SortedChanges(tests=["t.py"], old_sources=olds, new_sources=news)
    before, after = run("t.py::test_one"), run("t.py::test_other")
    assert judge(seen(before, after, changes, replay=before), SAME).status == status


OLD = "def test_a():\n    assert add(1, 2) == 3\n"
TABLE = "@pytest.mark.parametrize('a, b, c', [(1, 2, 3)])\ndef test_%s(a, b, c):\n"
TABLE += "    assert add(a, b) == c\n"


@pytest.mark.parametrize(
    ("new", "test", "status"),
    [
        (OLD.replace("_a", "_b"), "test_b", "pass"),
        ("class TestAll:\n def test_a(self):\n  assert add(2, 2)\n", "TestAll::test_a", "pass"),
        (TABLE % "a", "test_a[1-2-3]", "pass"),
        (TABLE % "all", "test_all[1-2-3]", "pass"),
        ("def test_a():\n    same(add(1, 2), 3)\n", "test_a", "pass"),
        ("def test_b():\n    assert add(4, 4) == 8\n", "test_b", "open"),
        (OLD.replace(":", ":\n    return"), "test_a", "open"),
        (OLD.replace(":", ":\n    if add is None:\n        return"), "test_a", "pass"),
        ("def test_b():\n    add(1, 2), 3\n", "test_b", "open"),
        ("def test_a():\n    print(add(1, 2))\n    assert 1 == 1\n", "test_a", "open"),
    ],
)
def test_a_test_that_was_dropped_is_told_from_one_that_was_rewritten(new, test, status):
    olds, news = (sources_in({"t.py": text}) for text in (OLD, new))
    changes = SortedChanges(tests=["t.py"], old_sources=olds, new_sources=news)
    before = run("t.py::test_a")
    assert judge(seen(before, run(f"t.py::{test}"), changes, replay=before), SAME).status == status


@pytest.mark.parametrize(
    ("inputs", "message", "status"),
    [
        ('"{", "{a"', "Unexpected end at ${path.length}, expected }", "pass"),
        ('"{"', "Unexpected end at ${path.length}, expected }", "open"),
        ('"{", "{a"', "${path.length}", "open"),
    ],
)
def test_tests_that_were_merged_into_a_table_may_compute_their_messages(inputs, message, status):
    old = 'it("open", () => expect(() => parse("{a")).toThrow("Unexpected end at 2, expected }"))'
    new = f'it.each([{inputs}])("bad %s", (path) => expect(() => parse(path)).toThrow(`{message}`))'
    olds, news = (sources_in({"t.js": text}) for text in (old, new))
    changes = SortedChanges(tests=["t.js"], old_sources=olds, new_sources=news)
    before, after = SuiteRun({"t.js > open": "pass"}), SuiteRun({"t.js > bad {": "pass"})
    assert judge(seen(before, after, changes, replay=before), SAME).status == status


@pytest.mark.parametrize(("new", "status"), [(f"\n{OLD}", "pass"), (OLD.replace("3", "4"), "open")])
def test_old_tests_that_a_lint_step_keeps_from_running_go_by_their_source(new, status):
    olds, news = (sources_in({"t.py": text}) for text in (OLD, new))
    changes = SortedChanges(tests=["t.py"], old_sources=olds, new_sources=news)
    stopped = run(command="fail")
    assert judge(seen(stopped, run("a"), changes, replay=stopped), SAME).status == status


@pytest.mark.parametrize(
    ("was", "key", "claims", "status"),
    [
        ("pass", "a", ["x", "y"], "pass"),
        ("pass", "b", ["x"], "pass"),
        ("pass", "a", [], "open"),
        ("pass", "b", ["y"], "open"),
        ("fail", "a", ["y"], "fail"),
    ],
)
def test_a_test_in_a_file_of_code_goes_by_its_source(was, key, claims, status):
    old = Embedded("", {"a": "x"}, {"a": ["x"]})
    new = Embedded("", {key: "".join(claims)}, {key: claims})
    changes = attrs.evolve(CODE, embedded=[EmbeddedChange(old, new)])
    evidence = seen(SuiteRun({"a": was}), run(key, embedded={key: key}), changes)
    assert judge(evidence, SAME).status == status


@pytest.mark.parametrize(
    ("line", "other", "is_narrow"),
    [
        ("assert calc.add(1, 2) == 3", "", True),
        ("monkeypatch.setattr(calc, 'add', max)", "", True),
        ("with pytest.raises(TypeError):\n  calc.add()", "", True),
        ("calc.add = max", "", False),
        ("calc.set_mode('lenient')", "", False),
        ("mock.patch('calc.add').start()", "", False),
        ("pass", "from test_a import helper", False),
    ],
)
def test_a_test_file_that_may_affect_others_has_all_of_them_run(line, other, is_narrow):
    suite = run("a b", files={"a": "test_a.py", "b": "test_b.py"}, starts=[Start("pytest")])
    reach = affected_tests(
        {"test_a.py": ("", f"import calc, pytest\n{line}\n")}, [other], suite, suite
    )
    assert reach == ({"a"} if is_narrow else None)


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
    stored = json.loads(json.dumps(Baseline.of(run).to_settings()))
    assert Baseline.among(stored).run().outcomes == outcomes


def test_a_baseline_of_the_last_release_still_judges():
    stored = json.loads(
        """{"tests": {"t.py": {"fail": ["\\t::a"], "pass": ["\\t::b[*]"]}}, "unloaded": {},
        "readable": true, "support": [], "embedding": [], "flaky": [], "unstable": ["t.py::b[*]"],
        "outputs": [], "denial": ""}"""
    )
    baseline, terms = Baseline.among({"before": stored}), Terms(command="pytest")
    before, after = (
        baseline.run(),
        with_families_merged(run("t.py::a t.py::b[9]"), baseline.unstable),
    )
    plan = planner.Planner.of(terms, baseline, before, after, CODE).plan()
    result = told(followed(plan, before, *[after] * 4), terms)
    assert result.summary == "t.py::a failed before and passes now; 1 other still passes"
    assert baseline.to_settings() == {"before": stored}


def test_a_verdict_serves_as_the_next_baseline():
    first = Baseline.of(SuiteRun({"a": "fail", "b": "fail"}), flaky=["b"])
    rows = [
        ComparedTest("a", "fail", "pass"),
        ComparedTest("b", "fail", ""),
        ComparedTest("c", "", "pass"),
    ]
    later = Baseline.among(baseline_after(first.to_settings(), rows, "cmd"))
    assert (later.run().outcomes, later.flaky) == ({"a": "pass", "c": "pass", "": "pass"}, ["b"])
