"""`gungnir report` for a plan, read in Chromium."""

import json

import pytest
from report.reading import HOSTILE, overflows, story, texts

from gungnir_loop.testing import say, write

PLAN = f"""
version = 2
goal = {json.dumps(HOSTILE)}
owner = "platform"

[[stage]]
id = "survey"
kind = "research"
question = "Which drivers need porting?"
scope = ["notes/**"]
[[stage.check]]
run = "cat notes/drivers.md"

[[stage]]
id = "port"
kind = "implementation"
question = "Does the serial driver build?"
needs = ["survey"]
[[stage.check]]
run = "grep ported serial.c"
"""


@pytest.mark.host_rows("llm-pi-ai")
def test_a_plan_shows_its_outcome_and_stages_first_and_then_each_stages_runs(
    host, model, gungnir, open_report
):
    folder = host.workspace / "docs" / "changes" / "kernel"
    folder.mkdir(parents=True)
    (folder / "plan.toml").write_text(PLAN)
    assert texts(open_report("kernel"), ".stages .badge") == ["○ pending"] * 2
    model.script(write("notes/drivers.md", "serial"), say("Surveyed."))
    model.script(
        write("serial.c", "old"), say("Done."), write("serial.c", "ported"), say("Ported.")
    )
    secret = ("--base-url", f"{model.url}/secret/v1", "--model", "tiny")

    assert gungnir("plan", "run", "kernel", *secret).exit_code == 3
    waiting = open_report("kernel")
    review = ("--stage", "survey", "--result", "pass", "--note", HOSTILE)
    assert gungnir("plan", "review", "kernel", *review).exit_code == 0
    (folder / "plan.toml").write_text(PLAN.replace("serial driver", "UART"))
    edited = open_report("kernel")
    assert (
        gungnir("plan", "review", "kernel", "--result", "pass", "--cause", "Renamed").exit_code == 0
    )
    reviewed = open_report("kernel")
    assert gungnir("plan", "run", "kernel", *secret).exit_code == 0
    page = open_report("kernel")

    assert texts(waiting, "h1, .stages .badge") == ["!Needs review", "! needs review", "○ pending"]
    assert "differs from the reviewed plan (stage port)" in edited.locator(".risks").inner_text()
    assert "Cause: Renamed" in reviewed.locator("main").inner_text()
    assert texts(reviewed, ".advice code") == ["gungnir plan run kernel"]
    assert "secret" not in reviewed.content()
    assert texts(page, "main > :nth-child(-n+2) :is(h1, .subject, .stages a, .badge)") == [
        "✓Proven",
        HOSTILE,
        *("✓ done", "survey", "✓ done", "port"),
        *("✓ pass", "✓ pass"),  # the final gate, and the edit
    ]
    assert texts(page, "main > .changes .file") == ["addednotes/drivers.md+1", "addedserial.c+1"]
    assert texts(page, "#stage-2 .changes .file") == ["addedserial.c+1"]
    assert "gungnir plan undo kernel --stage port" in texts(page, "#stage-2 > .facts")[0]
    assert texts(page, "#stage-1 .review .detail") == [HOSTILE]
    assert story(page.locator("#stage-1"))[:4] == ["Step 1", "Step 2", "✓ pass", "Proven"]
    assert story(page.locator("#stage-2"))[:8] == [
        *("Step 1", "Step 2", "✗ fail", "Sent back to the model"),
        *("Step 3", "Step 4", "✓ pass", "Proven"),
    ]
    anchors = page.locator("[id]").evaluate_all("all => all.map(each => '#' + each.id)")
    links = page.locator("a").evaluate_all("all => all.map(each => each.hash)")
    assert len(set(anchors)) == len(anchors)
    assert set(links) <= set(anchors)
    assert not overflows(page, 320)
