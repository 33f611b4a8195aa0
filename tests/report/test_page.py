"""`gungnir report` for a run, read in Chromium."""

import re
from xml.etree import ElementTree

import pytest
from report.reading import HOSTILE, overflows, story, texts
from report.recording import Recorder

from gungnir_loop.contract.model import Check, Limits
from gungnir_loop.ledger import events
from gungnir_loop.ledger.liveness import marked_active
from gungnir_loop.results import End, Outcome, StopCondition
from gungnir_loop.testing import Reply, bash, call, say, write


def check_named(name):
    return (Check(kind="run", name=name, description=name, settings={}),)


def test_a_refused_and_then_proven_run_shows_its_outcome_steps_rounds_and_limits(
    host, model, open_report
):
    model.script(write("n", "41"), say("Done."), write("n", "42"), bash("cat n"), say("Fixed."))
    check = 'echo "n is $(cat n)"; grep -q 42 n'
    limits = ("--max-steps", "20", "--max-tokens", "2200", "--max-time", "10m")
    assert host.gungnir("run", "Write 42", "--check", check, *limits).returncode == 0

    page = open_report()

    assert texts(page, "main > :first-child :is(h1, .reason, .subject)") == [
        "✓Proven",
        "1 check passed",
        "Write 42",
    ]
    assert story(page) == [
        *("Step 1", "Step 2", "✗ fail", "Sent back to the model"),
        *("Step 3", "Step 4", "Step 5", "✓ pass", "Proven", "The work lands in the folder"),
    ]
    assert texts(page, ".story .quiet")[:2] == [
        "Started in EXECUTE mode",
        "Switched to VERIFY mode",
    ]
    assert "has landed in the folder. To take it back: gungnir undo" in texts(page, ".landing")[0]
    assert texts(page, ".step-row :is(.call, .said)") == [
        "write n",
        "Done.",
        "write n",
        "bash cat n",
        "Fixed.",
    ]
    assert texts(page, "#checks-1 :is(.badge, pre)") == ["✗ fail", "n is 41"]
    assert texts(page, "#checks-2 :is(.badge, pre)") == ["✓ pass", "n is 42"]
    assert page.locator("#checks-1 pre").is_visible()
    steps, tokens, time, refusals = texts(page, ".meter")
    assert [steps, refusals] == ["Steps 5 of 20", "Refusals 1 of 3"]
    assert re.fullmatch(r"Tokens 550 of 2,200\W+\$0\.0+[1-9]\d?\W*", tokens)
    assert re.fullmatch(r"Time \S+ of 10m", time)
    bar, filled = (page.locator(part).nth(1).bounding_box()["width"] for part in (".bar", ".bar i"))
    assert filled / bar == pytest.approx(0.25, abs=0.01)
    assert not overflows(page, 320)


def test_holds_notices_waits_failed_requests_and_subagents_are_each_told_apart(
    host, model, open_report
):
    contract = host.root / "contract.toml"
    contract.write_text('[[check]]\nrun = "false"\n[limits]\nrefusals = 2\nwait = "1ms"\n')
    model.script(write("child", "x"), say("Surveyed."), when="You are the child")
    model.script(Reply(status=500), Reply(reasoning="Hm."))
    model.script(bash("sleep 600", run_in_background=True), say("Waiting."))
    model.script(lambda asked: call("job_kill", job_id=re.search(r"running: (\S+)", asked.news)[1]))
    model.script(say("Done."), write("a", "1"), say("Done."))
    model.script(call("subagent", description="Survey", prompt="You are the child"))
    model.otherwise = say("Done.")
    assert host.gungnir("run", "Try", "--contract", str(contract)).returncode == 3

    page = open_report()

    assert texts(page, "h1") == ["✗Failed"]
    assert texts(page, ".advice") == [
        "This approach is not working. Reword the task, or try another model."
    ]
    assert story(page)[-2:] == ["✗ fail", "Failed"]
    assert texts(page, ".landing")[0].startswith("Nothing has landed in the folder. To land it")
    assert texts(page, ".nested .detail:first-child") == ["subagent 1", "subagent 1"]
    assert texts(page, ".nested .call") == ["write child"]
    assert texts(page, ".trouble") == ["The request failed: a scripted failure"]
    assert page.locator(".step-row").count() == len(model.requests)
    told = page.locator(".story").inner_text()
    for mark in ("blank answer", "Waiting for sleep 600", "still running", "Held in EXECUTE"):
        assert mark in told
    assert told.count("Sent back to the model") == 2


def test_markup_from_the_model_and_a_check_stays_text_in_the_page_and_in_junit(
    host, model, open_report
):
    (host.workspace / "out").write_bytes(b"\x1b[31mred\x1b[0m \x07 \xff " + HOSTILE.encode())
    model.script(call("read", file_path=HOSTILE), say(f"{HOSTILE} \ud83d"))
    assert host.gungnir("run", HOSTILE, "--check", "cat out", "--junit", "j.xml").returncode == 0

    page = open_report()

    assert texts(page, ".subject") == [HOSTILE]
    assert texts(page, ".step-row .call") == [f"read {HOSTILE}"]
    assert texts(page, ".said") == [rf"{HOSTILE} \ud83d"]
    assert texts(page, ".output") == [f"red \\x07 \ufffd {HOSTILE}"]
    cases = ElementTree.parse(host.workspace / "j.xml").iter("testcase")
    assert [
        (case.get("name"), part.tag, HOSTILE in part.text) for case in cases for part in case
    ] == [
        ("cat out", "system-out", True),
        ("outcome", "system-out", True),
    ]


def test_markup_in_every_other_field_stays_text_and_no_long_word_widens_the_page(
    ledger, open_report
):
    def text(field):
        return f"{field}{HOSTILE}{'w' * 400}"

    terms = {key: (text(key),) for key in ("protect", "scope", "poll", "allow_running")}
    run = Recorder(ledger, text("id"), goal=text("goal"), checks=check_named(text("term")), **terms)
    run.step(text("label"), answer=text("answer"), failure=text("failure"))
    run.add(events.Waited(subject=text("wait")))
    run.judge(name=text("name"), status="fail", summary=text("summary"), output=text("output"))
    run.add(events.Notified(kind=events.Notice.REFUSAL, text=text("notice"), agent=run.session))
    run.add(End(Outcome.ERROR, StopCondition.ABORT, text("reason")))

    page = open_report()

    shown = page.locator("main").text_content()
    fields = "id goal term label answer failure wait name summary output notice reason"
    assert [field for field in [*terms, *fields.split()] if text(field) not in shown] == []
    assert not overflows(page, 320)
    assert not overflows(page, 1200)


def test_500_steps_are_folded_to_one_screen_and_a_click_unfolds_them(ledger, open_report):
    run = Recorder(ledger, "long")
    for number in range(1, 501):
        run.step(f"write file{number}", agent="child" if 200 < number <= 230 else None)
        if number == 300:
            run.add(
                events.Notified(
                    kind=events.Notice.STALL, text="Try another approach.", agent="long"
                )
            )
    run.add(End(Outcome.UNPROVEN, StopCondition.SPLIT, "the limit is reached"))

    page = open_report()

    box = page.locator(".story").bounding_box()
    assert box["y"] + box["height"] < 800
    assert texts(page, ".step-row .number") == [f"Step {number}" for number in range(1, 501)]
    assert texts(page, ".fold > summary") == [
        "296 more steps, 3 to 298, 30 by subagents",
        "196 more steps, 303 to 498",
    ]
    assert texts(page, ".meter.spent") == ["Steps 500 of 500"]
    assert page.get_by_text("Warned of a stall").is_visible()
    assert not page.locator("#step-250").is_visible()
    page.locator(".fold > summary").first.click()
    page.get_by_text("write file250").wait_for(state="visible")
    assert not overflows(page, 320)


def test_a_killed_run_is_told_from_a_live_one_and_its_old_pass_is_not_shown_as_final(
    ledger, open_report
):
    run = Recorder(ledger, "killed", checks=check_named("test"), limits=Limits(refusals=0))
    run.step()
    assert texts(open_report(), ".note") == ["The checks have not run: test"]
    run.judge(status="pass")
    assert texts(open_report(), ".note") == []
    run.add(events.Requested(agent="killed", is_subagent=False))

    page = open_report()

    assert texts(page, "h1") == ["■Killed"]
    assert "its final state is unchecked" in page.locator(".note").inner_text()
    assert "no reply" in page.locator("#step-2").inner_text()
    with marked_active(ledger.home, "killed"):
        assert texts(open_report(), "h1") == ["…Running"]


def test_with_no_id_it_takes_the_newest_run_and_writes_nothing_in_the_workspace(
    host, ledger, gungnir
):
    Recorder(ledger, "session-aaa", task="The older task")
    Recorder(ledger, "../../bbb", task="The newer task")

    ran = gungnir("report")

    (written,) = (host.home / "gungnir" / "reports").iterdir()
    assert ran.stdout == f"{written}\n"
    assert "The newer task" in written.read_text("utf-8")
    assert not [*host.workspace.iterdir()]
    assert "The older task" in gungnir("report", "aa", "-o", "-").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["zzz"], "has no run 'zzz'"),
        (["a"], "begins 2 runs"),
        (["-o", "file/report.html"], "file is no folder"),
        (["-o", "."], "is a directory"),
    ],
)
def test_a_bad_id_or_path_is_refused_with_its_cause(host, ledger, gungnir, arguments, message):
    Recorder(ledger, "a1")
    Recorder(ledger, "a2")
    (host.workspace / "file").write_text("mine")

    ran = gungnir("report", *arguments)

    assert ran.exit_code == 2
    assert message in ran.stderr
    assert (host.workspace / "file").read_text() == "mine"
