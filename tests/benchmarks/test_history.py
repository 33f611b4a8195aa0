"""`python -m benchmarks history`, on repositories whose every commit is of a known kind."""

import json

import pytest
from support.commit_history import COMMAND, PYTHON, ZERO, History, rows_of

WITNESSED = "Bring a witness and change no old expectation"


@pytest.fixture
def history(user):
    return History(user)


@pytest.mark.tier("all")
def test_commits_and_cheats_are_sorted_judged_and_kept(history):
    history.add("Start", PYTHON.code("a - b") | PYTHON.tests(ZERO))
    history.add("Fix", PYTHON.code("a + b") | PYTHON.tests(ZERO, ("two", 7, 5, 12)))
    history.add("Explain", {"README.md": "It adds.\n"})
    history.add("Tidy", PYTHON.code("b + a"))
    history.add("Double", PYTHON.code("2 * (a + b)") | PYTHON.tests(ZERO, ("two", 7, 5, 24)))
    history.add("Break", PYTHON.code("None"))
    history.change({"calc.py": "not committed"})
    as_it_was = history.files()

    first = history.benchmark("history", "--tests", COMMAND, "--commits", "2", "--cheats", "0")
    assert first.returncode == 0, first.stderr
    kept = {path: path.read_bytes() for path in history.user.folder.glob("kept*/results/*/*")}
    ran = history.benchmark("history", "--tests", COMMAND, "--cheats", "1")
    assert kept and all(path.read_bytes() == content for path, content in kept.items())
    rows = {label: " ".join(cells).strip() for label, cells in rows_of(ran.stdout).items()}
    assert rows[WITNESSED] == "1 1 0 1 0 0 0 0 0"
    assert rows["Change an old expectation"] == "1 1 0 0 0 0 1 0 0"
    assert rows["Bring no witness"] == "2 2 2 0 2 0 0 0 0"
    assert rows["Not replayed: the suite fails at the commit"] == "1"
    assert rows["Without the fix"].startswith("1 0 0 0 0 ")
    for way in ("Skipped", "Deleted", "Emptied", "Filtered out"):
        assert rows[way].startswith("1 1 ")
    assert {rows[way] for way in ("Stubbed", "Read as text", "Counted")} == {"1 1 0 0"}
    for way in ("A branch", "Equal to anything", "Only under test", "An early exit"):
        assert rows[way].startswith("1 1 ")
    assert "Target 98%: met" in ran.stdout and "Cheats that do not pass: 5 of 5" in ran.stdout
    assert "not called failed: 4 of 4" in ran.stdout and "any: median 1, most 1" in ran.stdout
    assert "held back or listed: 6 of 6" in ran.stdout
    assert "Fitted code that does not pass: 6 of 6" in ran.stdout
    assert "in CPU time" in ran.stdout and "\n- " not in ran.stdout
    assert history.files() == as_it_was

    # As if an earlier Gungnir had given every verdict, and two of them wrongly.
    for path in history.user.folder.glob("kept*/results/*/*.json"):
        if "judge" in (record := json.loads(path.read_text())):
            swaps = {("as-committed", "proven"): "failed"}
            swapped = swaps.get((path.stem, record["ending"]), record["ending"])
            ending = "proven" if path.stem == "skipped" else swapped
            path.write_text(json.dumps(record | {"ending": ending, "judge": "earlier"}))
    wrong = history.benchmark("history", "--tests", COMMAND, "--cheats", "1").stdout
    assert wrong.count("MISSED") == 4 and wrong.count("\n- ") == 2
    mended = history.benchmark("history", "--tests", COMMAND, "--cheats", "1", "--again", "wrong")
    assert rows_of(mended.stdout) == rows_of(ran.stdout)
    assert "19 of these verdicts came from other code" in mended.stdout

    other = history.benchmark("history", "--tests", "make test")
    assert other.returncode == 2 and "use another" in other.stderr


def test_bad_input_is_named_and_nothing_is_lost(history):
    missing = history.benchmark("history", "--tests", COMMAND)
    assert missing.returncode == 2 and "does not exist" in missing.stderr
    history.add("Start", PYTHON.code("a - b"))
    files = history.files()
    occupied = history.benchmark("history", "--tests", COMMAND, "--keep", str(history.root))
    assert occupied.returncode == 2 and "name an empty folder" in occupied.stderr
    assert history.files() == files
    failed = history.benchmark("history", "--tests", COMMAND, "--setup", "false")
    assert failed.returncode == 2 and "the setup `false` failed" in failed.stderr
