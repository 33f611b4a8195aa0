"""What the first release stored of a plan."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support.plans import SUITE, failures, research, stage

from gungnir_loop.testing import bash, say

DIGEST = "9443c2e1f238f68e4d0e9c05736b4679"
MEND = "printf strict > tests/wanted; printf '<testcase/>%.0s' 1 2 3 > cases; rm stray"


@pytest.fixture
def half_done(project, host):
    """Its second stage has altered a test, dropped two and left its scope."""
    dump = Path(__file__).with_name("half-done-format-1.sql").read_text()
    dump = dump.replace("file:///project", project.root.as_uri())
    (host.home / "gungnir").mkdir(parents=True)
    with closing(sqlite3.connect(host.home / "gungnir" / "ledger.sqlite")) as connection:
        connection.executescript(dump.replace('"/project"', f'"{project.root}"'))
    files = {"README": "Read me", "notes/survey": "found", "tests/run.sh": "true"}
    files |= {"cases": "<testcase/>", "stray": "", "tests/wanted": "lax"}
    for path, text in files.items():
        project.put(path, text)
    (project.root / "tests/run.sh").chmod(0o755)
    (project.root / "tests/link").symlink_to("wanted")
    port = stage("port", 'scope = ["cases", "src/**", "tests/**"]', check=SUITE)
    terms = 'protect = ["tests/**"]\nlimits = {refusals = 0}\nretries = 0'
    return project.plan(terms, research("survey"), port)


def test_its_plan_opens_unedited_and_is_still_held_to_its_lock_and_its_count(half_done, tries):
    status = half_done.json("status")
    assert status["reason"] == "stage port has spent its retry budget of 0"
    assert status["findings"][0]["review"]["note"] == "Thin"
    assert (half_done.state.plan.digest, half_done.state.edit) == (DIGEST, None)

    half_done.review(None, "pass", "--cause", "Once more")

    assert list(failures(half_done.json("run", exits=3)).values()) == [
        "tests/link was changed, tests/wanted was changed",
        "stray was added",
        "exit 0, only 1 test ran, where 3 ran at the start",
    ]


def test_its_plan_goes_on_in_the_host_to_the_end_and_redoes_no_finished_stage(half_done, model):
    half_done.review(None, "pass", "--cause", "Once more")
    model.script(bash(MEND), say("Mended."))

    ended = half_done.json("run")

    assert [len(each["sessions"]) for each in ended["stages"]] == [1, 2]
    assert "Surveyed." in model.requests[0].text
    half_done.do("archive")
