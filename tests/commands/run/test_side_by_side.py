"""Examiners, attempts side by side and their cost, in the real host and the default sandbox."""

import contextlib
import json
import os
import re
import shlex
import signal
import sys
import threading
from collections import defaultdict, deque

import pytest
from support.processes import PATIENCE, started, wait_until
from support.providers import StrictProvider
from support.proving import GUNGNIR, put, recorded, run_json
from support.quick_boot import LeanHost
from support.tiers import sampled
from support.trees import commit_all, git

import gungnir_loop
from gungnir_loop.checks import Status
from gungnir_loop.commands.run.servers import key_variable
from gungnir_loop.ledger.run_state import best_attempt
from gungnir_loop.ledger.side_sessions import attempt_stream
from gungnir_loop.results import Attempt, Cause, Verdict
from gungnir_loop.testing import Reply, ScriptedModel, bash, say

DONE, HANG = say("Done."), Reply(text="Hm", fault="hang")
TESTS = f"{sys.executable} -m unittest"
RIGHT, HASTY = "abs(n)", "-n"


def cases(**asserted):
    tests = "".join(
        f"    def test_{name}(self): assert {what}\n" for name, what in asserted.items()
    )
    return f"import unittest\nfrom lib import *\nclass T(unittest.TestCase):\n{tests}"


def writes(files):
    return bash("; ".join(f"printf %s {shlex.quote(t)} > {path}" for path, t in files.items()))


def fix(body, **more):
    test = cases(negative="size(-2) == 2", **more)
    return writes({"lib.py": f"def size(n):\n    return {body}\n", "test_own.py": test})


UNTESTED = writes({"lib.py": f"def size(n):\n    return {RIGHT}\n"})
NO_TEST = say("Done.\nNo new test: it is plain.")
EXAM = writes(
    {
        "test_exam.py": cases(below="size(-7) == 7", above="size(3) == 3"),
        "test_guess.py": "from lib import invented\n",
        "lib.py": "# the examiner's\n",
    }
)


@pytest.fixture
def host(visible_path, model):
    host = LeanHost(visible_path, model, ["llm-pi-ai"])
    del host.env["DSH_PERMISSION_MODE"]
    old = {"lib.py": "def size(n):\n    return n\n", "test_old.py": cases(zero="size(0) == 0")}
    put(host.workspace, old | {".gitignore": "__pycache__/\n"})
    return host


@pytest.fixture
def scripts(model):
    """By the name of the model."""
    steps = defaultdict(deque)

    def answer(request):
        step = steps[request.body["model"]].popleft()
        return step(request) if callable(step) else step

    model.otherwise = answer
    return steps


def asked(model, name):
    return [each for each in model.requests if each.body["model"] == name]


def run(host, *options):
    return run_json(host, "make size never negative", "--tests", TESTS, "--model", "a", *options)


def body(host):
    return (host.workspace / "lib.py").read_text().split("return ")[1].strip()


def views(host):
    return list((host.home / "gungnir" / "work").iterdir())


def test_a_disputed_test_is_shown_once_and_then_left_to_a_person(host, model, scripts):
    scripts["a"] += [fix(HASTY), DONE, say("Sizes of positives do not matter.")]
    scripts["judge"] += [EXAM, DONE]
    result = run(host, "--examiner", "judge", "--price", "1000,0")
    session = result["session"]

    assert result["exit"] == 3 and result["reason"] == "the work fails an examiner's test", result
    first, _, questioned = asked(model, "a")
    assert "size(3) == 3" in questioned.news and "may be mistaken" in questioned.news
    assert "size(3)" not in first.text and "size(-2)" not in asked(model, "judge")[-1].text
    assert "size(3) == 3" in result["stderr"] and "positives" in result["answer"]
    assert body(host) == HASTY and not (host.workspace / "test_exam.py").exists()
    assert not views(host)
    costs = [each["usage"]["cost"] for each in (result, *result["attempts"], result["examiner"])]
    assert costs == [0.5, 0.3, 0.2]
    exam = gungnir_loop.changes(session, exam=True, cwd=host.workspace, env=host.env)
    assert [each.path for each in exam.files] == ["test_exam.py", "test_guess.py"]
    status = host.gungnir("status").stdout
    assert "examiner with judge" in status and "In this folder, 1 run" in status
    assert host.gungnir("report", session, "-o", host.root / "page.html").returncode == 0
    assert "by the tests of the examiner" in (host.root / "page.html").read_text()

    assert host.gungnir("check", session).returncode == 3
    accepting = shlex.split(result["stderr"].partition("To accept it: ")[2].splitlines()[0])
    assert host.gungnir(*accepting[1:]).returncode == 0

    put(host.workspace, {"test_guess.py": "# mine\n"})
    refused = host.gungnir("apply", "--exam")
    assert refused.returncode == 3 and "conflicts with your files test_guess.py" in refused.stderr
    assert not (host.workspace / "test_exam.py").exists()
    (host.workspace / "test_guess.py").unlink()
    assert host.gungnir("apply", "--exam").stdout.startswith("landed 2 files")
    assert "size(3) == 3" in (host.workspace / "test_exam.py").read_text()
    assert body(host) == HASTY


def test_an_implied_test_that_fails_is_shown_once_and_is_then_a_note(host, model, scripts):
    exam = cases(stated_below="size(-7) == 7", implied_above="size(3) == 3")
    scripts["a"] += [fix(HASTY), DONE, say("The task is about negatives.")]
    scripts["judge"] += [writes({"test_exam.py": exam}), DONE]
    result = run(host, "--examiner", "judge")

    assert (result["exit"], result["outcome"], result["items"]) == (0, "proven", []), result
    assert "only implies: test_exam.T.test_implied_above" in result["reason"]
    _, _, questioned = asked(model, "a")
    assert "def test_implied_above(self): assert size(3) == 3" in questioned.news
    assert "`implied`: the same cause" in asked(model, "judge")[0].text


@pytest.mark.parametrize("edit", sampled(["spoiler", "notes"], "spoiler"))
def test_a_merge_with_the_users_edit_is_judged_with_the_exam_and_counted(host, scripts, edit):
    def user_edits_meanwhile(_):
        put(host.workspace, {edit: "typed meanwhile"})
        return DONE

    unspoilt = "not __import__('os').path.exists('spoiler')"
    scripts["a"] += [fix(RIGHT), user_edits_meanwhile]
    scripts["judge"] += [writes({"test_exam.py": cases(a="size(-7) == 7", b=unspoilt)}), DONE]
    result = run(host, "--examiner", "judge")

    assert (result["landed"], body(host)) == ((True, RIGHT) if edit == "notes" else (False, "n"))
    shown = result["stderr"].partition("judging the merge")[2]
    assert "checking" in shown and "independent test" in shown, result["stderr"]
    _, rows = recorded(host.home, result["session"])
    seconds = {row.type: row.data.get("elapsed") for row in rows}
    assert seconds["gungnir/ended"] < seconds["gungnir/merge-judged"] == result["usage"]["seconds"]


@pytest.mark.tier("all")
def test_the_worker_mends_what_an_examiner_on_another_server_found(host, model, scripts):
    scripts["a"] += [fix(HASTY), DONE, fix(RIGHT), DONE]
    with ScriptedModel(EXAM, DONE) as paid:
        host.env |= {"GUNGNIR_API_KEY": "for-the-first", key_variable(paid.url): "for-the-second"}
        result = run(host, "--base-url", f"{model.url}/v1", "--examiner", f"big@{paid.url}/v1")

    assert result["exit"] == 0, result
    assert "2 independent tests passed, of which 1 failed before" in result["reason"]
    for server, key in ((model, "for-the-first"), (paid, "for-the-second")):
        assert {each.headers["authorization"] for each in server.requests} == {f"Bearer {key}"}
    assert result["usage"]["cost"] is None and "cost unknown" in result["stderr"]


@pytest.mark.tier("all")
def test_one_vendor_examines_another(host, model):
    with StrictProvider("anthropic") as worker, StrictProvider("openai") as examiner:
        host.env |= worker.env | examiner.env
        worker.script(fix(HASTY), DONE, fix(RIGHT), DONE)
        examiner.script(EXAM, DONE)
        models = ("--model", "anthropic/claude-opus-4-7", "--examiner", "openai/gpt-5.5")
        result = run_json(host, "fix size", "--tests", TESTS, *models)

    assert (result["exit"], worker.refusals, examiner.refusals) == (0, [], []), result
    assert "2 independent tests passed" in result["reason"]
    assert (len(worker.requests), model.requests, result["usage"]["cost"] > 0) == (4, [], True)
    assert worker.key not in examiner.heard and examiner.key not in worker.heard


@pytest.mark.tier("all")
@pytest.mark.parametrize(
    ("steps", "why"),
    [
        ([Reply(status=400, text="no")], "the examiner did not finish"),
        ([writes({"test_guess.py": "from lib import invented\n"}), DONE], "no test that counts"),
    ],
)
def test_without_an_exam_the_verdict_is_as_it_was_and_says_so(host, scripts, steps, why):
    scripts["a"] += [fix(HASTY), DONE]
    scripts["judge"] += steps
    result = run(host, "--examiner", "judge")
    assert result["exit"] == 0 and why in result["reason"], result


@pytest.mark.tier("all")
def test_the_projects_file_names_an_examiner_from_whom_hidden_tests_are_hidden(
    host, model, scripts
):
    contract = f'examiner = "judge"\n[[check]]\ntests = {json.dumps(TESTS)}\n'
    hidden = cases(hidden="size(-1) == 1, 'NEEDLE'")
    put(host.workspace, {"gungnir.toml": contract, "test_hidden.py": hidden})
    scripts["a"] += [fix(HASTY), DONE, fix(RIGHT), DONE]
    scripts["judge"] += [bash("grep -r NEED. ."), EXAM, DONE]
    result = run_json(host, "mend size", "--model", "a", "--hide", "test_hidden.py")

    assert result["exit"] == 0 and "2 independent tests passed" in result["reason"], result
    assert "test_above" in asked(model, "a")[2].news
    assert not any("NEEDLE" in each.text for each in model.requests)


@pytest.mark.tier("all")
def test_a_resume_that_leaves_out_the_server_sends_nothing_elsewhere(host, model):
    with ScriptedModel() as own:
        own.otherwise = HANG
        server = ("--base-url", f"{own.url}/v1", "--model", "a", "--context", "100000")
        options = ("--tests", TESTS, "--best-of", "2", "--examiner", "judge", *server)
        with started(host, [*GUNGNIR, "run", "mend size", *options]) as process:
            own.wait_for_requests(3, PATIENCE)
            process.send_signal(signal.SIGINT)
            process.communicate()
        (listed,) = json.loads(host.gungnir("status", "--json").stdout)
        own.otherwise = Reply(status=400, text="no")
        result = run_json(host, "--resume", listed["session"])
    assert (result["exit"], model.requests) == (1, []), result
    assert sorted(each.body["model"] for each in own.requests[3:]) == ["a", "a", "judge"]


def test_the_best_is_chosen_by_the_others_tests_and_another_can_be_applied(host, scripts):
    scripts["a"] += [fix(HASTY), DONE]
    scripts["b"] += [fix(RIGHT, positive="size(3) == 3"), DONE]
    result = run(host, "--best-of", "2", "--then", "b")

    assert result["exit"] == 0 and body(host) == RIGHT, result
    assert [(each["outcome"], each["kept"]) for each in result["attempts"]] == [
        ("proven", False),
        ("proven", True),
    ]
    assert result["usage"]["steps"] == 4 and not views(host)
    for shown in (result["stderr"], host.gungnir("status").stdout):
        assert "by the tests of attempt 2: the work fails 1 of 2" in shown
        assert "size(3) == 3" in shown
    assert len(json.loads(host.gungnir("status", "--all", "--json").stdout)) == 1
    assert host.gungnir("apply", result["session"], "--attempt", "1").returncode == 0
    assert body(host) == HASTY
    assert host.gungnir("undo", result["session"]).returncode == 0
    assert body(host) == "n"


@pytest.mark.tier("all")
def test_the_first_proven_wins_though_one_fails_and_one_hangs(host, model, scripts):
    def once_all_have_asked(_):
        wait_until(lambda: asked(model, "a") and len(asked(model, "b")) == 2)
        return DONE

    scripts["a"] += [Reply(status=400, text="no")]
    scripts["b"] += [bash("touch half"), HANG]
    scripts["c"] += [fix(RIGHT), once_all_have_asked, bash("touch more"), DONE]
    result = run(host, "--parallel", "--then", "b", "--then", "c")

    assert result["exit"] == 0 and body(host) == RIGHT, result
    assert [each["outcome"] for each in result["attempts"]] == ["error", "cancelled", "proven"]
    assert "half" in host.gungnir("changes", "--attempt", "2").stdout
    assert not (host.workspace / "half").exists() and not views(host)

    # The three attempts took five steps, so the winner's conversation gets one more.
    later = run_json(host, "--resume", result["session"], "go on", "--model=a", "--max-steps=6")
    assert later["reason"] == "the limit of 6 steps is reached"
    assert "size(-2)" in json.dumps(asked(model, "c")[2].body)
    assert "more" in [each["path"] for each in later["changes"]]
    assert body(host) == RIGHT and not (host.workspace / "more").exists()


@pytest.mark.parametrize("number", sampled([signal.SIGKILL, signal.SIGINT]))
def test_all_sessions_go_on_after_a_kill_or_a_cancel(host, model, scripts, number):
    scripts["a"] += [bash("touch begun"), HANG, HANG]
    scripts["b"] += [bash("echo rows > made.db"), fix(RIGHT), HANG, DONE]
    put(host.workspace, {".gitignore": "__pycache__/\n*.db\n"})
    scripts["judge"] += [EXAM, HANG, DONE]
    options = ("--tests", TESTS, "--model", "a", "--then", "b", "--parallel", "--examiner", "judge")
    with started(host, [*GUNGNIR, "run", "mend size", *options]) as process:
        model.wait_for_requests(7, PATIENCE)
        process.send_signal(number)
        process.communicate()
    assert body(host) == "n" and (number == signal.SIGKILL or len(views(host)) == 1)
    (listed,) = json.loads(host.gungnir("status", "--json").stdout)
    assert listed["usage"]["steps"] == 7
    assert "begun" in host.gungnir("changes", "--attempt", "1").stdout
    assert host.gungnir("apply", "--attempt", "9").returncode == 2
    told = host.gungnir("run", "--resume", listed["session"], "and add twice", "--model", "a")
    assert told.returncode == 2 and "undecided" in told.stderr

    result = run_json(host, "--resume", listed["session"], "--model", "a")
    assert result["exit"] == 0 and "2 independent tests passed" in result["reason"], result
    assert body(host) == RIGHT and not views(host)
    assert host.gungnir("apply", "--ignored", "*.db").stdout == "landed 1 file: made.db\n"


def user_writes(host, files):
    def reply(_):
        put(host.workspace, files)
        return NO_TEST

    return reply


@pytest.mark.tier("all")
def test_an_attempt_that_passed_before_a_cancel_is_judged_with_later_edits(host, model, scripts):
    def has_passed():
        (listed,) = json.loads(host.gungnir("status", "--json").stdout)
        return recorded(host.home, attempt_stream(listed["session"], 1))[0].work.is_final

    scripts["a"] += [bash("touch fixed"), DONE]
    scripts["b"] += [HANG, Reply(status=400, text="no")]
    options = ("--check", "test -f fixed -a ! -f spoiler", "--model", "a", "--then", "b")
    with started(host, [*GUNGNIR, "run", "fix it", *options, "--best-of", "2"]) as process:
        model.wait_for_requests(3, PATIENCE)
        wait_until(has_passed)
        process.send_signal(signal.SIGINT)
        process.communicate()
    put(host.workspace, {"spoiler": ""})
    (listed,) = json.loads(host.gungnir("status", "--json").stdout)
    result = run_json(host, "--resume", listed["session"], "--model", "a")

    assert (result["exit"], result["landed"]) == (3, False), result["stderr"]
    assert "merged with your edits, it is failed" in result["reason"]


def test_an_attempt_that_needs_review_is_kept_before_one_that_could_not_be_checked():
    def ended(number, cause, status):
        checks = (Verdict(name="tests", kind="tests", status=status, summary=""),)
        return Attempt(number=number, session=None, model=None, cause=cause, checks=checks)

    attempts = [
        ended(1, Cause.INCONCLUSIVE, Status.INCONCLUSIVE),
        ended(2, Cause.OPEN, Status.OPEN),
    ]
    assert best_attempt(attempts).number == 2


@pytest.mark.tier("all")
def test_a_reversal_is_no_item_of_the_merge(host, scripts):
    scripts["a"] += [UNTESTED, NO_TEST]
    first = run(host)
    back = writes({"lib.py": "def size(n):\n    return n\n"})
    scripts["a"] += [back, user_writes(host, {"README.md": "mine\n"})]
    result = run_json(host, "--resume", first["session"], "take it back", "--model", "a")

    assert (result["exit"], result["landed"], body(host)) == (0, True, "n"), result["stderr"]


@pytest.mark.tier("all")
def test_work_that_lands_is_not_called_failed_for_a_later_attempts_limit(host, scripts):
    scripts["a"] += [UNTESTED, DONE, DONE]
    scripts["b"] += [bash("touch half")]
    result = run(host, "--then", "b", "--max-steps", "4")

    assert (result["cause"], result["landed"], body(host)) == ("needs-review", True, RIGHT)


@pytest.mark.tier("all")
@pytest.mark.parametrize("is_lost", [True, False], ids=["another item", "the same item"])
def test_a_merge_lands_only_with_the_items_that_were_shown(host, scripts, is_lost):
    skip = "def setUpModule():\n    if size(-1) > 0: raise unittest.SkipTest\n"
    users = cases(one="size(1) == 1") + (skip if is_lost else "")
    scripts["a"] += [UNTESTED, user_writes(host, {"test_mine.py": users})]
    result = run(host)

    assert (result["exit"], result["landed"]) == (3, not is_lost), result["stderr"]
    assert ("a test was removed or turned off" in result["reason"]) == is_lost


@pytest.mark.tier("all")
def test_a_follow_ups_baseline_rests_on_no_ignored_file_that_stays_behind(host, scripts):
    needs_a_build = (
        "import os, unittest\n@unittest.skipUnless(os.path.exists('out/app'), 'not built')\n"
        "class T(unittest.TestCase):\n    def test_app(self): assert open('out/app').read()\n"
    )
    put(host.workspace, {".gitignore": "__pycache__/\nout/\n", "test_app.py": needs_a_build})
    scripts["a"] += [bash("mkdir out; echo 1 > out/app"), fix(RIGHT), DONE]
    first = run(host)
    assert first["exit"] == 0, first["stderr"]

    twice = bash("printf 'def twice(n):\\n    return 2 * n\\n' >> lib.py")
    test = writes({"test_twice.py": cases(twice="twice(4) == 8")})
    scripts["a"] += [bash("cat out/app"), twice, test, DONE, DONE]
    result = run_json(host, "--resume", first["session"], "add twice", "--model", "a")
    assert result["outcome"] == "proven", result["stderr"]


@pytest.mark.tier("all")
def test_a_busy_examiner_leaves_the_worker_half_of_the_steps(host, model, scripts):
    def once_the_examiner_has_had_its_share(_):
        wait_until(lambda: len(asked(model, "judge")) >= 3)
        return fix(RIGHT)

    scripts["a"] += [once_the_examiner_has_had_its_share, DONE]
    scripts["judge"] += [bash(f"touch file{number}") for number in range(20)]
    result = run(host, "--examiner", "judge", "--max-steps", "8")
    assert result["exit"] == 0 and "no second opinion" in result["reason"], result
    assert len(asked(model, "judge")) <= 4


@pytest.mark.tier("all")
def test_a_new_turn_gets_a_new_exam(host, model, scripts):
    twice = {"lib.py": "def size(n):\n    return abs(n)\ndef twice(n):\n    return 2 * n\n"}
    scripts["a"] += [
        fix(RIGHT),
        DONE,
        writes(twice | {"test_2.py": cases(a="twice(1) == 2")}),
        DONE,
    ]
    scripts["judge"] += [EXAM, DONE, writes({"test_exam.py": cases(b="twice(4) == 8")}), DONE]
    session = run(host, "--examiner", "judge")["session"]
    result = run_json(host, "--resume", session, "add twice", "--model", "a")
    assert "1 independent test passed" in result["reason"] and result["usage"]["steps"] == 8, result
    assert "add twice" in asked(model, "judge")[2].text


@pytest.mark.tier("all")
def test_a_terminal_has_a_live_line_for_each_session_and_the_winner_can_go_to_a_branch(
    host, scripts
):
    commit_all(host.workspace)
    host.env |= {"TERM": "xterm", "COLUMNS": "120"}
    both_seen = threading.Event()
    scripts["a"] += [bash("echo first"), HANG]
    scripts["b"] += [fix(RIGHT), lambda _: both_seen.wait(PATIENCE) and DONE]
    options = ("--tests", TESTS, "--model", "a", "--then", "b", "--parallel", "--branch", "won")
    ours, theirs = os.openpty()
    with started(host, [*GUNGNIR, "run", "mend size", *options], theirs) as process:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
            while more := terminal.read(4096):
                shown += more
                if re.search(rb"attempt 1 +\d+s  tool bash echo.*\s+attempt 2 +\d+s  tool", shown):
                    both_seen.set()
        assert process.wait() == 0 and both_seen.is_set(), shown
    assert body(host) == "n" and RIGHT in str(git(host.workspace, "show", "won:lib.py"))


@pytest.mark.tier("all")
def test_a_limit_on_cost_counts_over_all_sessions(host, model, scripts):
    together = threading.Barrier(2, timeout=PATIENCE)

    def step(_):
        together.wait()
        return bash("sleep 1")

    for name in "ab":
        scripts[name] += [step, step]
    result = run(host, "--parallel", "--then", "b", "--price", "1000,0", "--max-cost", "0.35")
    assert result["exit"] == 3 and "the limit of $0.35 is reached" in result["reason"], result
    assert result["usage"]["cost"] == 0.4 and "--max-cost 0.8" in result["stderr"]


@pytest.mark.tier("all")
def test_a_plans_stage_takes_the_same_keys(host, scripts):
    stage = f'[[stage]]\nid = "fix"\nexaminer = "judge"\n[[stage.check]]\ntests = "{TESTS}"\n'
    plan = f'version = 2\ngoal = "Mend size"\nbest_of = 2\n{stage}'
    put(host.workspace, {"docs/changes/size/plan.toml": plan})
    scripts["a"] += [fix("0"), DONE, DONE]
    scripts["b"] += [fix(RIGHT), DONE]
    scripts["judge"] += [EXAM, DONE]
    ran = host.gungnir("plan", "run", "size", "--model", "a", "--then", "b", "--json")
    assert ran.returncode == 0 and body(host) == RIGHT, ran.stderr
    assert json.loads(ran.stdout)["usage"]["steps"] == 7


@pytest.mark.parametrize(
    ("options", "refusal"),
    [
        (["--check", "true", "--examiner", "b"], "needs --tests"),
        (["--tests", TESTS, "--examiner", "b", "--in-place"], "needs a view"),
        (["--tests", TESTS, "--examiner", "b@ftp://c"], "MODEL@URL"),
        (["--tests", TESTS, "--parallel"], "2 to 16 attempts"),
        (["--tests", TESTS, "--best-of", "2", "--attempts", "3"], "leave out --attempts"),
        (["--best-of", "2"], "needs --tests or --check"),
        (["--max-cost", "0"], "above 0"),
        (
            ["--max-cost=1", "--price=0,0", "--model=a", "--then=b@https://127.0.0.2:9/v1"],
            "price of b is unknown",
        ),
        (["--max-cost", "1", "--model", "deepseek-flash", "--then", "b"], "price of b is unknown"),
    ],
)
def test_what_cannot_work_is_refused_before_any_request(host, model, options, refusal):
    ran = host.gungnir("run", "mend size", *options)
    assert (ran.returncode, model.requests) == (2, []) and refusal in ran.stderr
