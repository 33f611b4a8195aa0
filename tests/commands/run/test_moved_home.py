"""Work that was left in a view goes on in a container: with no namespaces, and another home."""

import json
import shutil
import subprocess
import threading

import pytest
from support.proving import GUNGNIR, put
from support.quick_boot import LeanHost
from support.sandbox import needs_mounts, without_namespaces
from support.trees import commit_all, git

from gungnir_loop.file_lock import is_locked
from gungnir_loop.testing import Reply, bash, say
from gungnir_loop.workspace.scanner import MAX_SAVED_FILE_BYTES
from gungnir_loop.workspace.views.ignored_changes import set_aside
from gungnir_loop.workspace.views.open_view import open_view, take_snapshot
from gungnir_loop.workspace.views.work import WorkView

pytestmark = needs_mounts
WORK = "echo half > answer; echo new > data/new; rm data/1"
COMMIT = "git add -A && git -c user.name=m -c user.email=m@example.invalid commit -qm half"


@pytest.fixture
def host(user, model):
    host = LeanHost(user.folder, model)
    put(host.workspace, {".gitignore": "data/\n", "answer": ""})
    commit_all(host.workspace)
    put(host.workspace, {f"data/{number}": "the user's" for number in range(5001)})
    return host


def leave_work(host, model, command):
    """Leave a blocked run, whose view has the large ignored folder under an overlay."""
    model.script(bash(command), say("Blocked: no more is known."))
    ran = host.gungnir("run", "answer", "--check", "grep whole answer", "--json")
    if not any((host.home / "gungnir/work").glob("*/layers/*")):
        pytest.skip("needs overlays")
    return json.loads(ran.stdout)["session"]


def only_view(host):
    (folder,) = (host.home / "gungnir/work").iterdir()
    return WorkView(host.workspace, host.home, folder.name)


def move_home(host):
    host.home = host.home.rename(host.home.with_name("moved home"))
    host.env["DSH_HOME"] = str(host.home)


def kill_after(host, model, command, before=()):
    """Leave a run whose work no snapshot holds, and return its view."""
    is_working = threading.Event()
    model.script(bash(command), lambda _: is_working.set() or Reply(fault="hang"))
    words = [*before, *GUNGNIR, "run", "answer", "--check", "grep whole answer"]
    with subprocess.Popen(words, cwd=host.workspace, env=host.env) as running:
        assert is_working.wait(120)
        running.kill()
    with (view := only_view(host)).held(patience=120):
        return view


def in_a_container(host, *arguments):
    return host.run([*without_namespaces(), *GUNGNIR, *arguments])


def test_it_resumes_with_its_files_and_its_conversation(host, model):
    run = leave_work(host, model, WORK)
    move_home(host)
    look = "cat answer data/new data/1; ls data/2; echo whole > answer"
    model.script(bash(look), say("Done."))
    resumed = in_a_container(host, "run", "--resume", run)

    assert resumed.returncode == 0, resumed.stderr
    assert "no more is known" in model.requests[2].text
    told = model.requests[3].news
    assert "half\nnew\ndata/2\n" in told and "data/1: No such file" in told
    assert (host.workspace / "answer").read_text() == "whole\n"
    assert (host.workspace / "data/1").exists() and not (host.workspace / "data/new").exists()


def test_with_commits_it_cannot_resume_but_lands_whole(host, model):
    run = leave_work(host, model, f"{WORK}; {COMMIT}")
    resumed = in_a_container(host, "run", "--resume", run)
    assert resumed.returncode == 2 and "gungnir apply" in resumed.stderr

    applied = in_a_container(host, "apply", run, "--ignored", "data/new")
    assert applied.returncode == 0, applied.stderr
    assert git(host.workspace, "log", "-1", "--format=%s") == b"half\n"
    assert [(host.workspace / name).read_text() for name in ("answer", "data/new", "data/1")] == [
        *("half\n", "new\n", "the user's")
    ]


def test_a_snapshot_is_the_same_with_mounts_and_without(host, model, monkeypatch):
    with (host.workspace / "huge").open("wb") as huge:
        huge.truncate(MAX_SAVED_FILE_BYTES + 1)
    (host.workspace / "data/incoming").mkdir()
    leave_work(host, model, WORK)
    view, rules = only_view(host), {"": "data/*\n!data/*/\n"}
    mounted = take_snapshot(view, rules)

    monkeypatch.setattr("gungnir_loop.workspace.views.ways.has_namespaces", lambda: False)
    assert take_snapshot(view, rules) == mounted
    (view.tree / "data/left by a kill").touch()
    with open_view(view) as opened:
        assert {path.name for path in (opened.path / "data").iterdir()} == {"new", "incoming"}
        assert is_locked(view.folder / "unmounted")
    assert not any((view.tree / "data").iterdir())


@pytest.mark.parametrize("way", ["mounts", "mounts, and then none", "copy"])
def test_killed_work_lands_from_a_home_that_has_moved(host, model, way):
    kill_after(host, model, WORK, before=without_namespaces() if way == "copy" else ())
    move_home(host)
    apply = ("apply", "--ignored", "data/new")
    applied = host.gungnir(*apply) if way == "mounts" else in_a_container(host, *apply)
    assert applied.returncode == 0, applied.stderr
    assert git(host.workspace, "status", "--porcelain") == b" M answer\n"
    assert len([*(host.workspace / "data").iterdir()]) == 5002


def test_a_view_whose_files_are_gone_removes_none_of_the_user_s(host, model):
    shutil.rmtree(kill_after(host, model, WORK, before=without_namespaces()).tree)
    applied = in_a_container(host, "apply")
    assert applied.returncode != 0 and "no longer in" in applied.stderr
    assert git(host.workspace, "status", "--porcelain") == b""


def test_files_that_a_killed_judge_had_set_aside_outlast_a_refused_resume(host, model):
    run = leave_work(host, model, f"{WORK}; {COMMIT}")
    with open_view(only_view(host)) as opened:
        set_aside(opened, ["data/new"])
    assert in_a_container(host, "run", "--resume", run).returncode == 2
    assert in_a_container(host, "apply", "--ignored", "data/new").returncode == 0
    assert (host.workspace / "data/new").read_text() == "new\n"


def test_a_refused_resume_leaves_no_copy_of_the_conversation(host, model):
    run = leave_work(host, model, WORK)
    del host.env["DEEPSEEK_API_KEY"]
    assert "no API key" in in_a_container(host, "run", "--resume", run).stderr
    assert len(host.logs()) == 1
