"""Cancels, steering and failures at every await, in the driver and in the host's half of it."""

import json
import random
from collections import Counter
from pathlib import Path

import attrs
import pytest
from support.probe_tool import add_probes, parallel_probe, probe
from support.python_plugin import install_plugins
from support.quick_boot import LeanHost
from support.sessions import endings, pairs_every_call, results, whole_logs

from gungnir_loop.testing import Reply, say

pytestmark = pytest.mark.tier("default")

HERE = Path(__file__).parent
SEED = 1
RANDOM_CASES = 24
ACTIONS = ["cancel", "interrupt", "steer", "inject", "followup", "fail"]
QUICK_RETRY = {"mode": "normal", "maxRetries": 2, "backoff": {"initialDelayMs": 1, "maxDelayMs": 2}}


@pytest.fixture
def storm(tmp_path_factory, model):
    """Plays a plan, `{case: {moment: [action]}}`, in one host. Gives each case's log and report."""

    def play(plan, driver="gungnir", contract=None):
        host = LeanHost(tmp_path_factory.mktemp("storm"), model)
        model.otherwise = _task()
        add_probes(host)
        install_plugins(host, storm_driver=HERE / "storm_driver.py")
        host.patch(
            {"id": "headless-runner", "disabled": True},
            {"id": "llm-deepseek", "config": {"retryPolicy": QUICK_RETRY}},
            {"insert": [{"id": "storm", "name": str(HERE / "storm.mjs")}]},
        )
        host.env["STORM_PLAN"] = str(host.root / "plan.json")
        (host.root / "plan.json").write_text(json.dumps(plan))
        if contract:
            host.env["GUNGNIR_CONTRACT"] = str(host.root / "contract.toml")
            (host.root / "contract.toml").write_text(contract)
        run = host.headless("unused", driver=driver)
        assert run.returncode == 0, run.stderr
        reports = json.loads((host.workspace / "reports.json").read_bytes())
        logs = whole_logs(host)
        return {case: (logs[case], reports[case]) for case in plan}

    return play


def _task():
    """A pool and a barrier, a request that is tried again, and an answer."""
    replies = [parallel_probe() + parallel_probe() + probe(), Reply(status=500)]
    asked = Counter()

    def answer(request):
        if not pairs_every_call(request):
            return Reply(status=400, text="a call has no result")
        asked[request.session] += 1
        position = asked[request.session] - 1
        stormy = position < len(replies) and "Are you well?" not in request.text
        return replies[position] if stormy else say("Done")

    return answer


def fates(log, report):
    """For each message sent, all that became of it."""
    delivered = [message["id"] for message in log.data("user/message")]
    cut_short = {n for n, kind in enumerate(endings(log), 1) if kind in ("aborted", "error")}
    # As under the stock driver, input that a turn has claimed but not yet logged ends with it.
    dropped = [
        message
        for message, turn in report["claimed"]
        if turn in cut_short and message not in delivered
    ]
    records = {"delivered": delivered, "discarded": report["discarded"], "cut short": dropped}
    return [
        [fate for fate, messages in records.items() for each in messages if each == sent]
        for sent in report["sent"]
    ]


def breaches(log, report):
    struck = {action for _, action in report["struck"]}
    allowed = {"completed"}
    allowed |= {"aborted"} if struck & {"cancel", "interrupt"} else set()
    allowed |= {"error"} if "fail" in struck else set()
    outcomes = fates(log, report)
    claims = {
        "no input is lost or doubled": all(len(fate) == 1 for fate in outcomes),
        "only a cancel discards input": "cancel" in struck or not report["discarded"],
        "each turn ends for a true reason": set(endings(log)) <= allowed,
        "each stream that starts ends": report["frames"]
        == ["start", "end"] * report["frames"].count("start"),
        "the next prompt works": (endings(log)[-1], outcomes[-1]) == ("completed", ["delivered"]),
        "nothing stays in the inbox": not report["leftInInbox"],
    }
    return [claim for claim, holds in claims.items() if not holds]


def one_strike_each(moments):
    return [{moment: [action]} for moment in moments for action in ("cancel", "steer", "fail")]


def weather(storm, cases, **options):
    """The log of each case, once each is shown to have been struck and to hold the invariants."""
    plan = {f"case-{number}": strikes for number, strikes in enumerate(cases)}
    played = storm(plan, **options)
    broken = {case: breaches(*outcome) for case, outcome in played.items()}
    assert [(plan[case], claims) for case, claims in broken.items() if claims] == []
    assert [plan[case] for case, (_, report) in played.items() if not report["struck"]] == []
    return [log for log, _ in played.values()]


def test_the_invariants_hold_whatever_strikes_at_whichever_await(storm):
    log, report = storm({"calm": {}})["calm"]
    moments = report["moments"]
    assert (breaches(log, report), results(log)) == ([], ["ok"] * 3)
    assert {"driver/requestFacts 1", "driver/reply 3", "driver/callsWaiting 2"} <= set(moments)

    # The checks themselves must notice a planted fault.
    task = next(event for event in log.events if event["data"].get("id") == report["sent"][0])
    for events in ([each for each in log.events if each is not task], [*log.events, task]):
        assert breaches(attrs.evolve(log, events=events), report) == ["no input is lost or doubled"]

    single = one_strike_each(moments)
    dice = random.Random(SEED)
    mixed = [
        {moment: dice.sample(ACTIONS, 2) for moment in dice.sample(moments, 3)}
        for _ in range(RANDOM_CASES)
    ]
    for strikes, log in zip(single, weather(storm, single + mixed), strict=False):
        [(moment, [action])] = strikes.items()
        # The host contains what a listener of a plain event throws.
        harmless = action == "steer" or (action, moment) == ("fail", "agent/inbox/claimed 1")
        ending = "completed" if harmless else {"cancel": "aborted", "fail": "error"}[action]
        assert endings(log)[0] == ending, strikes


def test_they_hold_too_at_each_await_that_a_contract_adds(storm):
    contract = '[[check]]\nrun = "true"'
    log, report = storm({"calm": {}}, contract=contract)["calm"]
    assert breaches(log, report) == []
    added = ("driver/test", "driver/finishedCalls", "driver/background", "driver/shell")
    moments = [moment for moment in report["moments"] if moment.startswith(added)]
    assert {moment.split()[0] for moment in moments} == set(added)
    weather(storm, one_strike_each(moments), contract=contract)


def test_when_the_scheduler_throws_each_call_has_a_result_and_the_next_request_is_accepted(storm):
    stages = ["scheduler/prepare", "scheduler/dispatch", "scheduler/finalize"]
    moments = [f"{stage} {call}" for stage in stages for call in (1, 3)]
    for log in weather(storm, [{moment: ["fail"]} for moment in moments]):
        assert endings(log) == ["error", "completed"]
        assert len(results(log)) == 3
        assert "TOOL_OUTCOME_UNKNOWN" in results(log)


def test_a_message_cancelled_as_it_is_claimed_has_one_fate_and_it_is_the_stock_drivers(storm):
    queue = {"llm/stream 1": ["followup"]}
    moments = ["agent/turn-stopping 1", "agent/inbox/claimed 2", "llm/stream 4"]
    plan = {
        f"{action}-{number}": queue | {moment: [action]}
        for action in ("cancel", "interrupt")
        for number, moment in enumerate(moments)
    }
    ours, stock = (
        {case: fates(*outcome)[1] for case, outcome in storm(plan, driver).items()}
        for driver in ("gungnir", "stock")
    )
    assert ours == stock
    assert list(ours.values()) == [
        *(["discarded"], ["cut short"], ["delivered"]),
        *(["delivered"], ["cut short"], ["delivered"]),
    ]
