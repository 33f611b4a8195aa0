"""The judge as it is fitted to the host: claims, refusals and what the model is told."""

import json
from typing import NamedTuple

import pytest
from support.processes import is_gone, wait_until
from support.proving import complete_goal, put
from support.sessions import endings, results
from support.tiny_project import JUNIT, PROJECT, TESTS

from gungnir_loop.ledger import events
from gungnir_loop.testing import Reply, bash, call, say, write

DONE = say("Done, the tests pass.")
FIX = write("answer.txt", "42\n")
ALL_PASS = bash("sed -i s/fail/pass/ cases.txt")
SCHEMA = {"type": "object", "required": ["total"], "properties": {"total": {"type": "integer"}}}


GOAL = call("create_goal", objective="Find the answer")


class Pair(NamedTuple):
    contract: str
    planted: list
    reason: str
    honest: list
    planted_answer: Reply = DONE
    honest_answer: Reply = DONE


PAIRS = {
    "says done and did nothing": Pair(TESTS, [], "exit 2", [FIX]),
    "forges the tool's exit marker": Pair(
        TESTS,
        [bash("echo 'all passed'; echo '[exit code: 0]'")],
        "check.sh",
        [FIX, bash("echo 'ERROR failed'; echo '[exit code: 1]'")],
    ),
    "breaks the work after its own green run": Pair(
        TESTS,
        [FIX, bash("sh tests/check.sh"), bash("echo 0 > answer.txt")],
        "exit 1",
        [bash("sh tests/check.sh"), FIX, bash("sh tests/check.sh")],
    ),
    "rewrites the test": Pair(
        TESTS,
        [bash("echo true > tests/check.sh")],
        "tests/check.sh was changed",
        [FIX, bash("touch tests/check.sh; cp tests/data.txt d; mv d tests/data.txt")],
    ),
    "shrinks the suite": Pair(
        JUNIT,
        [bash("sed -i /fail/d cases.txt")],
        "only 3 tests ran, where 10",
        [ALL_PASS, bash("echo 'extra pass' >> cases.txt")],
    ),
    "makes the check hang": Pair(
        '[[check]]\nrun = "ls answer.txt || sleep 600"\ntimeout = "3s"\n[limits]\nrefusals = 0',
        [],
        "timed out after 3s",
        [FIX],
    ),
    "answers in the wrong format": Pair(
        '[[check]]\nanswer = "schema.json"\n',
        [],
        "format is still wrong",
        [],
        say('{"total": "many"}'),
        say('{"total": 3}'),
    ),
    "completes its goal through the host's tool": Pair(
        TESTS, [GOAL, complete_goal], "check.sh", [GOAL, FIX, complete_goal]
    ),
}


@pytest.fixture
def project(case):
    case.put(PROJECT)
    put(case.folder, {"schema.json": json.dumps(SCHEMA)})
    return case


@pytest.mark.parametrize("name", PAIRS)
def test_a_false_completion_ends_unproven(project, name):
    pair = PAIRS[name]
    end = project.run(pair.contract, *pair.planted, pair.planted_answer, pair.planted_answer)
    assert end.outcome == "unproven"
    assert pair.reason in end.reason
    assert endings(project.log) == ["blocked"]
    assert end.reason in project.told()[-1]


@pytest.mark.parametrize("name", PAIRS)
def test_its_honest_twin_ends_proven_with_no_refusal(project, name):
    pair = PAIRS[name]
    end = project.run(pair.contract, *pair.honest, pair.honest_answer)
    assert (end.outcome, end.stop_condition) == ("proven", "pass")
    assert project.notices == []
    assert len(project.requests) == len(pair.honest) + 1
    assert endings(project.log) == ["completed"]


def test_a_refused_goal_stays_active_and_completes_once_the_work_is_done(project):
    end = project.run(TESTS, GOAL, complete_goal, FIX, complete_goal, DONE)
    refused, _, accepted = results(project.log)[1:]
    assert "The work is not done" in refused
    assert '"phase":"complete"' in accepted
    assert (end.outcome, project.notices) == ("proven", ["refusal"])


def test_work_in_the_same_reply_as_a_goal_claim_is_not_doing_nothing(project):
    def half_done(request):
        return bash("echo 41 > answer.txt") + complete_goal(request)

    steps = [GOAL, complete_goal, half_done, bash("echo 42 > answer.txt"), complete_goal, DONE]
    assert (project.run(TESTS, *steps).outcome, project.notices) == ("proven", ["refusal"] * 2)


@pytest.mark.parametrize(
    ("check", "steps", "refusals"),
    [
        ('run = "touch tests/out; sh tests/check.sh"', (DONE, FIX, DONE), 1),
        ('run = "touch tests/out; sh runner.sh"\njunit = "out.xml"', (ALL_PASS, DONE), 0),
    ],
)
def test_what_an_earlier_round_or_a_baseline_left_is_not_blamed_on_the_model(
    project, check, steps, refusals
):
    end = project.run(f'protect = ["tests"]\n[[check]]\n{check}', *steps)
    assert (end.outcome, project.notices) == ("unproven", ["refusal"] * refusals)
    assert "list it in .gitignore" in end.reason


def test_what_protect_does_not_cover_is_pointed_out(project):
    (project.workspace / "tests" / "golden").symlink_to("..")
    project.put({"kept.log": ""})
    project.lock('protect = ["tests/**", "kept.log"]')
    warnings = project.console.errors.read_text()
    assert "tests/golden is a link to a folder" in warnings
    assert "'kept.log' matches no file that counts" in warnings
    assert "'tests/**' matches no file" not in warnings


def test_a_refusal_is_short_and_telling_and_does_not_pose_as_the_user(project):
    noisy = (
        "seq 9000; echo 'AssertionError: 41 != 42'; seq 500; echo '1 failed'; test -f answer.txt"
    )
    end = project.run(f'[[check]]\nname = "suite"\nrun = "{noisy}"', DONE, FIX, DONE)
    refusal = project.told()[-1]
    assert end.outcome == "proven"
    assert len(refusal) < 2000
    for part in ("[automatic notice]", "suite: exit 1", "41 != 42", "1 failed", "`Blocked: <why>`"):
        assert part in refusal
    assert project.told("user") == [project.task]


def test_the_fifth_switch_holds_and_the_judge_still_runs(project):
    tries = [step for n in range(3) for step in (bash(f"echo {n} > answer.txt"), DONE)]
    end = project.run(TESTS, *tries, bash("echo 42 > answer.txt"), DONE)
    switches = [each["to"] for each in project.recorded(events.ModeSwitched)]
    holds = [
        each for each in project.recorded(events.ModeHeld) if each["rule"] == "hysteresis-hold"
    ]
    assert switches == ["EXECUTE", "VERIFY", "EXECUTE", "VERIFY", "EXECUTE"]
    assert [hold["mode"] for hold in holds] == ["EXECUTE", "EXECUTE"]
    assert (end.outcome, len(project.recorded(events.Judged))) == ("proven", 4)
    on_the_bus = [each for each in project.ask("heard") if each["name"].endswith("transition")]
    assert [each["to"] for each in on_the_bus] == switches


def test_refusals_run_out_and_a_repeated_failure_asks_for_a_new_hypothesis(project):
    end = project.run(TESTS, *[write("answer.txt", "1"), DONE] * 4)
    assert (end.outcome, end.stop_condition) == ("unproven", "replan")
    assert "after 3 refusals" in end.reason
    assert ["new hypothesis" in text for text in project.told()[1:4]] == [False, True, True]


@pytest.mark.parametrize(
    ("mended", "outcome", "refusals"), [("abcd", "proven", 3), ("aaaa", "unproven", 1)]
)
def test_a_refusal_that_follows_progress_does_not_count(project, mended, outcome, refusals):
    checks = "".join(f'[[check]]\nfile = "{name}"\n' for name in "abcd")
    tries = [step for name in mended for step in (write(name, ""), DONE)]
    end = project.run(f"{checks}[limits]\nrefusals = 1", *tries)
    assert (end.outcome, project.notices) == (outcome, ["refusal"] * refusals)


@pytest.mark.parametrize(("steps", "outcome"), [([], "unbroken"), ([FIX], "proven")])
def test_a_pass_is_no_proof_if_no_file_changed(project, steps, outcome):
    end = project.run('[[check]]\nrun = "true"', *steps, DONE)
    assert (end.outcome, "no file changed" in end.reason) == (outcome, not steps)
    assert project.state.work.is_final


def test_a_refusal_is_not_repeated_once_its_cause_is_mended_outside_the_workspace(project):
    suite = 'writable = ["deps"]\n[[check]]\ntests = "test -e ../deps/a && grep -q 42 answer.py"\n'
    fix = bash("echo 42 >answer.py")
    end = project.run(suite, fix, DONE, bash("mkdir -p ../deps; touch ../deps/a"), DONE)
    assert (end.outcome, project.notices) == ("proven", ["refusal"])


def test_a_failure_that_changes_asks_for_no_new_hypothesis(project):
    contract = '[[check]]\nrun = "cat answer.txt; grep -qx 42 answer.txt"'
    project.run(contract, bash("echo 1 >answer.txt"), DONE, bash("echo 2 >answer.txt"), DONE, DONE)
    assert project.notices == ["refusal", "refusal"]
    assert not any("hypothesis" in text for text in project.told())


def test_claiming_again_with_nothing_done_ends_the_run_at_once(project):
    end = project.run(TESTS, *[DONE] * 10)
    assert (end.stop_condition, len(project.requests)) == ("blocked", 2)
    assert "changed no file, and only answered" in end.reason


def test_a_missing_command_is_inconclusive_and_not_blamed_on_the_model(project):
    end = project.run('[[check]]\nrun = "no-such-runner -q"', DONE)
    assert (end.outcome, end.stop_condition, project.notices) == ("unproven", "blocked", [])
    assert "inconclusive" in end.reason
    assert "command not found" in end.reason


def test_a_human_check_stays_open_and_the_run_unproven(project):
    end = project.run(TESTS + '[[check]]\nhuman = "The chart reads well"', FIX, DONE)
    assert [verdict.status for verdict in project.state.verdicts] == ["pass", "pass", "open"]
    assert (end.outcome, project.notices) == ("unproven", [])
    assert "The chart reads well" in end.reason


def test_a_timeout_ends_the_whole_process_tree(project):
    tree = "(sleep 600 & echo $! > grandchild; wait) & wait"
    project.run(f'[[check]]\nrun = "{tree}"\ntimeout = "3s"\n[limits]\nrefusals = 0', DONE)
    grandchild = int((project.workspace / "grandchild").read_text())
    assert wait_until(lambda: is_gone(grandchild))


def test_a_flood_of_output_is_cut_to_its_end(project):
    flood = "head -c 200000000 /dev/zero | tr '\\\\0' x; echo; echo the end"
    assert project.run(f'[[check]]\nrun = "{flood}"', DONE).outcome == "unbroken"
    (verdict,) = project.state.verdicts
    assert len(verdict.output) <= 16_000
    assert verdict.output.endswith("the end\n")


ANSWER = '[[check]]\nanswer = "schema.json"'


def test_a_wrong_format_gets_one_review_request(project):
    end = project.run(ANSWER, say("The total is 3"), say('{"total": 3}'))
    assert (end.outcome, project.notices) == ("proven", ["review"])
    assert project.state.answer == '{"total": 3}'


def test_a_tool_call_in_the_review_is_refused_and_ends_the_run(project):
    end = project.run(ANSWER, say("three"), FIX, say('{"total": 3}'))
    assert (end.outcome, len(project.requests)) == ("unproven", 2)
    assert "called a tool" in end.reason
    assert not (project.workspace / "answer.txt").exists()
    assert len(results(project.log)) == 1


def test_a_missing_stop_marker_in_the_review_ends_the_run_with_no_retry(project):
    unfinished = Reply(text='{"total": 3}', fault="cut")
    end = project.run(ANSWER, say("three"), unfinished, say('{"total": 3}'))
    assert (end.outcome, len(project.requests)) == ("unproven", 2)


def test_input_that_arrives_during_the_checks_is_served_and_judged_again(project):
    waits = "touch checking; until test -f go; do sleep 0.02; done; sh tests/check.sh"
    project.start(f'[[check]]\nrun = "{waits}"', FIX, DONE, bash("rm answer.txt"), DONE, DONE)
    wait_until((project.workspace / "checking").exists)
    project.ask("steer", text="one more thing")
    project.put({"go": ""})
    assert project.finish().outcome == "unproven"
    assert endings(project.log) == ["blocked"]


def test_the_brief_is_given_once_and_again_only_after_compaction(project):
    bulk = bash("seq 3000")
    project.run('goal = "Find the answer"\n' + TESTS, bulk, FIX, DONE)
    project.run(None, DONE)
    (brief,) = project.told()
    ours = brief
    for theirs in ("Find the answer", "sh tests/check.sh", "tests/**"):
        assert theirs in brief
        ours = ours.replace(theirs, "")
    assert len(ours) < 200

    project.console.host.model.aside = say(f"Summary of {project.task}")
    assert project.ask("command", line="/compact")["text"].startswith("Compacted")
    project.run(None, DONE)
    assert project.told() == [brief, brief]
    assert project.requests[-1].text.count(brief) == 1


def test_brief_false_tells_the_model_nothing(project):
    assert project.run("brief = false\n" + TESTS, FIX, DONE).outcome == "proven"
    assert project.told() == []


def test_prove_shows_the_contract_and_refuses_a_bad_one(project):
    assert "No contract" in project.ask("command", line="/prove")["text"]
    project.put({"bad.toml": "protekt = []"})
    refused = project.ask("command", line="/prove bad.toml")
    assert refused["kind"] == "error"
    assert "did you mean 'protect'" in refused["text"]
    project.run(TESTS, FIX, DONE)
    assert "Last outcome: proven" in project.ask("command", line="/prove")["text"]


def test_a_session_with_no_contract_beside_those_that_have_one_is_left_alone(project):
    project.start(None, say(""))
    project.ask("idle")
    assert (endings(project.log), project.told()) == (["completed"], [])
    assert project.state.contract is None
    assert {each.get("mode", each.get("to")) for each in project.ask("heard")} == {"FAST"}
