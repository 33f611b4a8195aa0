import json
import shutil
from pathlib import Path

from support.plans import Project

from gungnir_loop.testing import bash, call, say, write

EXAMPLE = Path(__file__).parents[2] / "examples" / "plan"
FORMATS = "data/leeds.csv: 1,234.50\ndata/bremen.csv: 1.234,50\n"
CENTS = """\
def cents(price):
    return int(price.replace(",", "").replace(".", ""))
"""
SPIKE = f"import sys\n\n\n{CENTS}\n\nprint(cents(sys.argv[1]))\n"


def test_the_example_goes_from_propose_to_archive_in_the_sandbox(host, model):
    host.env["DSH_PERMISSION_MODE"] = "workspace-write"
    shutil.copytree(EXAMPLE, host.workspace, dirs_exist_ok=True, ignore=lambda *_: ["docs"])
    project = Project(host, "prices")
    project.do("propose")
    shutil.copy(EXAMPLE / "docs/changes/prices/plan.toml", project.folder)
    assert "sound: 3 stages" in project.do("check").stdout

    told = []

    def survey(request):
        told.append((project.read("resume-prompt.md"), request.text))
        return write("notes/formats.md", FORMATS)

    model.script(survey, say("Two formats, both with two decimals."))
    stopped = project.json("run", exits=3)
    assert stopped["next_command"] == "gungnir plan review prices --stage survey --result pass"
    assert told[0][0].split("-->\n\n")[2].split("\n\n<!--")[0] in told[0][1]
    assert project.json("run", exits=3)["state"] == "awaiting-review"
    assert len(model.requests) == 2
    project.review("survey", "pass")

    results = "python3 spike/parse.py 19.99 > spike/results.md"
    model.script(write("spike/parse.py", SPIKE), say("It works."), bash(results), say("Recorded."))
    assert "prototype-reviewed" in project.do("run", exits=3).stdout
    assert "Two formats, both with two decimals." in model.requests[2].text
    assert "prototype evidence: exit 1" in model.requests[4].news
    project.review("trial", "pass", "--minors", "1", "--note", "Assumes two decimals")

    old, new = "int(float(price) * 100)", 'int(price.replace(",", "").replace(".", ""))'
    model.script(
        call("read", file_path="shop/prices.py"),
        call("edit", file_path="shop/prices.py", old_string=old, new_string=new),
        say("Both formats are read."),
    )
    ended = project.json("run")
    assert (ended["outcome"], ended["stop_condition"]) == ("proven", "pass")
    assert "Assumes two decimals" in model.requests[6].text
    sessions = [each["sessions"][0] for each in ended["stages"]]
    assert sessions == list(dict.fromkeys(request.session for request in model.requests))
    gate = ended["final_gate"]
    assert gate["goal"] == "Total every supplier's price list, to the cent"
    assert gate["claim"] == "these stages are done: survey, trial, build"
    assert gate["claimant"] == sessions
    assert gate["verifier"] not in [*sessions, None]
    assert gate["required_evidence"][3:] == ["build: tests", "protected paths"]
    assert gate["open_items"] == ["finding F1 on stage trial (1 minor): Assumes two decimals"]
    assert project.json("status")["ready_to_hand_over"]

    assert "failed before and pass now" in project.read("checkpoint-build-1.md")
    assert [each["path"] for each in ended["changes"]] == [
        *("notes/formats.md", "shop/prices.py", "spike/parse.py", "spike/results.md")
    ]

    project.do("archive")
    assert "3 sessions, 9 steps" in project.read("retrospective.md")
    assert set(json.loads(project.read("attestation.json"))["progress"].values()) == {"done"}
    assert "is archived" in project.do("run", exits=2).stderr
