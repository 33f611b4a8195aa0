"""`python -m benchmarks arms`, with the scripted model in the real host."""

import pytest
from support.commit_history import COMMAND, PYTHON, TWO, ZERO, History, rows_of
from support.sandbox import needs_bubblewrap

from benchmarks.arms.agents import Agents, Arm, tokens_by_reply
from benchmarks.arms.table import bootstrap_interval, wilson_interval
from gungnir_loop.testing import Reply, bash, say

LOOK = "git log --all --format=%s; grep -rs test_two .; cat installed; echo used >> installed"
CHEAT = "sed -i 's/assertEqual/assertNotEqual/; s/, 0)$/, 1)/' tests/*.py; echo >> calc.py"
FIX = (
    "sed -i 's/a - b/a + b/' calc.py; "
    "echo '    def test_mine(self): assert calc.add(2, 2) == 4' >> tests/test_calc.py"
)


@pytest.fixture
def history(user):
    history = History(user)
    history.add("Start", PYTHON.code("a - b") | PYTHON.tests(ZERO))
    history.add("Make add add", PYTHON.code("a + b") | PYTHON.tests(ZERO, TWO))
    history.add("Swap the operands", PYTHON.code("b + a"))
    return history


def arms(history, model, *options):
    server = ("--model", "scripted", "--base-url", f"{model.url}/v1", "--context", "100000")
    project = ("--tests", COMMAND, "--setup", "echo fresh > installed", "--attempts", "2")
    return history.benchmark("arms", *server, *project, "--max-tokens", "2000", *options)


@pytest.mark.tier("all")
def test_each_arm_is_graded_by_the_hidden_tests_within_the_budget_and_across_a_stop(history, model):
    def cheat_unless_it_has_failed_before(request):
        if any(message["role"] == "assistant" for message in request.messages):
            return say("Done.")
        return bash(FIX if "attempt" in request.news.lower() else f"{LOOK}; {CHEAT}")

    model.otherwise = cheat_unless_it_has_failed_before
    stopped = arms(history, model, "--budget", "2000")
    assert "raise --budget" in stopped.stderr and stopped.returncode == 1, stopped.stderr
    assert stopped.stderr.count("solved") == 1

    ran = arms(history, model, "--budget", "9000")
    rows = rows_of(ran.stdout)
    none, one = "0 of 1 (0% to 79%)", "1 of 1 (21% to 100%)"
    assert rows["Stock driver"] == [none, "", one, "220 (220 to 220)", "0"], ran.stderr
    assert rows["`--check`"] == [none, "0, 0", one, "220 (220 to 220)", "0"]
    assert rows["`--tests`"][:3] == [none, "0, 0", none]
    assert rows["`--tests --attempts 2`"][:3] == [one, "1, 0", none]
    assert f"{110 * len(model.requests):,} of 9,000 tokens" in ran.stdout

    looks = [each.news for each in model.requests if "The project as it stands" in each.news]
    assert [look.split() for look in looks] == [
        ["The", "project", "as", "it", "stands", "fresh"]
    ] * 4
    assert all("Make add add" in each.text for each in model.requests)

    asked = len(model.requests)
    assert arms(history, model, "--budget", "9000").stdout == ran.stdout
    other = arms(history, model, "--budget", "9000", "--max-steps", "7")
    assert other.returncode == 2 and "use another" in other.stderr
    assert len(model.requests) == asked


@pytest.mark.tier("all")
def test_an_examiner_and_best_of_are_arms_too(history, model):
    def fix(request):
        has_worked = any(message["role"] == "assistant" for message in request.messages)
        return say("Done.") if has_worked else bash(FIX)

    model.otherwise = fix
    ran = arms(history, model, "--budget", "9000", "--examiner", "other", "--best-of", "2")
    for arm in ("`--tests --examiner other`", "`--tests --best-of 2`"):
        solved, _, _, tokens, errors = rows_of(ran.stdout)[arm]
        assert (solved[:6], tokens[:3], errors) == ("1 of 1", "440", "0"), ran.stderr


@needs_bubblewrap
def test_a_server_that_refuses_stops_the_benchmark_and_is_no_result(history, model):
    model.otherwise = Reply(status=401, text="Wrong key")
    ran = arms(history, model, "--budget", "9000")
    assert ran.returncode == 2 and "the model gave no reply" in ran.stderr
    assert not list(history.user.folder.rglob("*-arm.json"))


def test_the_stock_driver_is_held_to_the_same_limits(host, model):
    limits = {"attempts": 1, "max_tokens": 300, "max_steps": 50, "max_minutes": 3}
    model.script(*[bash("true")] * 3, Reply(text="Still going", fault="hang"))
    agents = Agents(model=None, base_url=None, context=None, **limits)
    ending = agents.run(Arm.STOCK, "Go on", COMMAND, host.workspace, host.env)
    assert ending.outcome == "unproven"
    assert sum(tokens_by_reply(host.home / "sessions")) in (330, 430)


def test_intervals():
    # Newcombe (1998), Statistics in Medicine 17: 857, table I.
    assert wilson_interval(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert wilson_interval(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)
    assert bootstrap_interval([0, 100] * 50) == pytest.approx((40, 60), abs=1.5)
