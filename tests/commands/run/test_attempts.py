"""Attempts and the ladder of models, in the real host."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.processes import is_gone, wait_until
from support.proving import put, recorded, run_json
from support.sandbox import has_bubblewrap
from support.trees import commit_all

import gungnir_loop
from gungnir_loop.ledger import events
from gungnir_loop.ledger.liveness import is_active
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.ledger.stream import name_of
from gungnir_loop.testing import Reply, bash, say
from gungnir_loop.workspace.views.mounts import has_namespaces

DONE = say("Done.")
CHECKS = '[[check]]\nrun = "test -f a"\n[[check]]\nrun = "test -f b"\n'


@pytest.fixture
def host(host):
    put(host.workspace, {"mine.txt": "uncommitted\n"})
    put(host.root, {"contract.toml": CHECKS + "[limits]\nrefusals = 0"})
    return host


def files(host):
    return {path.name: path.read_text() for path in host.workspace.iterdir()}


def run(host, *arguments):
    return run_json(host, *arguments, "--contract", host.root / "contract.toml")


def changed_by(host, session, attempt):
    found = gungnir_loop.changes(session, attempt=attempt, cwd=host.workspace, env=host.env)
    return [change.path for change in found.files]


def test_a_stronger_model_starts_clean_and_the_users_edit_stays(host, model):
    def user_edits_while_the_model_thinks(_):
        put(host.workspace, {"notes.txt": "typed meanwhile"})
        return DONE

    model.script(bash("touch a junk; echo spoilt > mine.txt"), user_edits_while_the_model_thinks)
    model.script(bash("ls | tr '\\n' ,; touch a b"), say("Fixed."))
    result = run(host, "fix it", "--model", "cheap", "--then", "strong")

    assert (result["exit"], result["answer"], result["usage"]["steps"]) == (0, "Fixed.", 4)
    assert [each.body["model"] for each in model.requests] == ["cheap"] * 2 + ["strong"] * 2
    fresh = model.requests[2].text
    assert "fix it" in fresh and "Attempt 1: test -f b: exit 1" in fresh and "junk" not in fresh
    assert model.requests[3].news.startswith("mine.txt,")
    assert files(host) == {
        "mine.txt": "uncommitted\n",
        "notes.txt": "typed meanwhile",
        "a": "",
        "b": "",
    }
    assert [
        (each["model"], each["outcome"], each["usage"]["tokens"], each["kept"])
        for each in result["attempts"]
    ] == [("cheap", "unproven", 220, False), ("strong", "proven", 220, True)]
    assert "2 of 2 starts afresh, with strong" in result["stderr"]
    assert [each["path"] for each in result["changes"]] == ["a", "b"]

    session, later = result["session"], result["attempts"][1]["session"]
    assert "junk" in changed_by(host, session, 1)
    assert [each["session"] for each in json.loads(host.gungnir("status", "--json").stdout)] == [
        session
    ]
    shown = host.gungnir("status", later).stdout
    assert (
        f"gungnir changes {session[8:16]} --attempt 1" in shown and "with strong (2 steps" in shown
    )
    _, events = recorded(host.home, session)
    assert [event.type for event in events].count("gungnir/locked") == 1
    assert host.gungnir("undo").returncode == 0
    assert files(host) == {"mine.txt": "uncommitted\n", "notes.txt": "typed meanwhile"}
    assert host.gungnir("undo", "--redo").returncode == 0

    assert host.gungnir("apply", "--attempt", "1").returncode == 0
    assert sorted(files(host)) == ["a", "junk", "mine.txt", "notes.txt"]
    assert changed_by(host, session, 1) == ["a", "junk", "mine.txt"]
    assert host.gungnir("apply", "--attempt", "2").returncode == 0
    assert sorted(files(host)) == ["a", "b", "mine.txt", "notes.txt"]
    assert host.gungnir("undo").returncode == 0
    assert files(host) == {"mine.txt": "uncommitted\n", "notes.txt": "typed meanwhile"}


def test_the_best_attempt_stays_and_an_honest_refusal_is_the_answer(host, model):
    put(host.root, {"contract.toml": CHECKS + "[limits]\nrefusals = 1\nattempts = 2"})
    model.script(bash("touch a"), DONE, bash("touch first"), DONE)
    model.script(bash("touch second"), DONE, say("This cannot be done: b is read-only."))
    result = gungnir_loop.run(
        "fix it", contract=host.root / "contract.toml", cwd=host.workspace, env=host.env
    )
    assert (result.exit_code, result.answer) == (3, "This cannot be done: b is read-only.")
    assert result.reason.startswith("attempt 1 of 2 is kept: still failing after 1")
    assert [each.cause for each in result.attempts] == ["refusals", "gave-up"]
    assert [each.status for each in result.checks] == ["pass", "fail"]
    assert (result.landed, sorted(files(host))) == (False, ["mine.txt"])
    assert [each.path for each in result.changes] == ["a", "first"]
    assert changed_by(host, result.session, 2) == ["second"]

    model.script(bash("touch b"), DONE)
    assert run(host, "--resume", result.session)["outcome"] == "proven"
    assert model.requests[-1].session == result.session
    assert sorted(files(host)) == ["a", "b", "first", "mine.txt"]


@pytest.mark.tier("all")
def test_limits_cover_all_attempts_and_a_resume_goes_on_with_the_one_cut_short(host, model):
    model.script(bash("touch a"), DONE, bash("touch b"), bash("touch a"), DONE)
    first = run(host, "fix it", "--attempts", "3", "--then", "strong", "--max-steps", "3")
    assert first["reason"] == "the limit of 3 steps is reached; attempt 1 of 2 is kept"
    assert ([each["path"] for each in first["changes"]], first["landed"]) == (["a"], False)

    last = run(host, "--resume", first["session"], "--max-steps", "9")
    assert (last["outcome"], len(last["attempts"])) == ("proven", 2)
    assert model.requests[-1].body["model"] == "strong"


@pytest.mark.parametrize(
    ("steps", "outcome"),
    [([bash("touch a b"), DONE], "proven"), ([Reply(status=401, text="no")], "error")],
)
def test_neither_a_proof_nor_an_error_is_followed_by_another_attempt(host, model, steps, outcome):
    model.script(*steps)
    result = run(host, "fix it", "--attempts", "3")
    assert (result["outcome"], len(result["attempts"])) == (outcome, 1)
    assert len(model.requests) == len(steps)


@pytest.mark.parametrize("more", [{"attempts": 2}, {"then": ["strong"]}], ids=str)
def test_further_attempts_in_place_are_refused_at_once(host, model, more):
    here = {"cwd": host.workspace, "env": host.env}
    with pytest.raises(gungnir_loop.UsageError, match="--in-place rules out"):
        gungnir_loop.run("fix it", checks=["true"], in_place=True, **more, **here)
    assert not model.requests


# Bubblewrap makes its mount namespace with `clone`, so this stops our own script alone.
NO_UNSHARE = """#include <errno.h>
long syscall(long, ...);
#include <sys/syscall.h>
int unshare(int flags) { return flags & 0x20000 ? errno = EPERM, -1 : syscall(SYS_unshare, flags); }
"""


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_where_only_bubblewrap_has_namespaces_the_model_gets_a_copy(host, model):
    if not (has_namespaces() and has_bubblewrap()):
        pytest.skip("needs bubblewrap")
    library = host.root / "no-unshare.so"
    build = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(build, input=NO_UNSHARE.encode(), check=True)
    host.env.pop("DSH_PERMISSION_MODE", None)
    host.env["LD_PRELOAD"], seen = str(library), []
    put(
        host.workspace, {"calc.py": "N = 1\n", "test_old.py": "import calc\ndef test_old(): pass\n"}
    )
    test = "echo 'import calc\ndef test_n(): assert calc.N == 2' > test_new.py"

    def look(request):
        seen.extend([(host.workspace / "calc.py").read_text(), request.news])
        return DONE

    model.script(bash(f"echo 'N = 2' > calc.py; {test}; cat {host.workspace}/calc.py"), look)
    tests = ("--tests", f"{sys.executable} -m pytest -q")
    result = run_json(host, "fix it", *tests, apart=True)
    assert (result["outcome"], seen[0]) == ("proven", "N = 1\n"), result["stderr"]
    assert "No such file" in seen[1]
    commit_all(host.workspace)
    put(host.workspace, {"calc.py": "N = 1 + 1\n"})
    in_view = ("--tests", f'test "$PWD" = "$(cat where)" && {tests[1]}')
    put(host.workspace, {"where": str(host.workspace), ".git/info/exclude": "where"})
    checked = host.gungnir_apart("check", *in_view, "--expect", "same")
    assert checked.returncode == 0 and "swapped" not in checked.stderr, checked.stderr


KILL_POINTS = [
    *(("stored", name) for name in ("snapshot", "attempt", "landed")),
    *(("heard", name) for name in ("session", "tool_result", "verdict", "ended", "final")),
    *(("heard again", name) for name in ("boot", "facts", "session", "tool_result", "verdict")),
    *(("landing", str(number)) for number in (1, 2, 3)),
]
SAMPLE = [KILL_POINTS[6], KILL_POINTS[-1]]


@pytest.mark.parametrize("point", KILL_POINTS if os.getenv("GUNGNIR_TEST_ALL") else SAMPLE, ids=str)
def test_a_killed_run_goes_on_and_no_attempts_work_is_lost(host, model, point):
    mess = "for n in 1 2 3 4 5 6; do echo $n > junk$n; done; echo spoilt > mine.txt"

    def reply(request):
        work = mess if request.body["model"] == "cheap" else "touch a b"
        return DONE if "work is done" in request.text else bash(f"{work}; echo work is done")

    model.script(*[reply] * 12)
    killer = Path(__file__).with_name("killed_run.py")
    terms = ("--contract", host.root / "contract.toml", "--model", "cheap")
    command = [sys.executable, killer, *point, "run", "fix it", *terms, "--then", "strong"]
    killed = host.run(command)
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    wait_until(lambda: all(map(is_gone, map(int, killed.stdout.split()))))
    assert not is_active(host.home, host.workspace)

    with Ledger(host.home) as ledger:
        runs = ledger.streams(name_of(events.Locked))
    again = ("--resume", runs[0]) if runs else ("fix it", "--then", "strong")
    result = run_json(host, *again, *terms)
    assert (result["outcome"], len(result["attempts"])) == ("proven", 2), result["stderr"]
    assert files(host) == {"mine.txt": "uncommitted\n", "a": "", "b": ""}
    assert len(changed_by(host, result["session"], 1)) == 7
