"""Work that was left in a mounted view goes on where there are no namespaces, as in a container."""

import json

import pytest
from support.proving import GUNGNIR, put
from support.quick_boot import LeanHost
from support.sandbox import needs_mounts, without_namespaces
from support.trees import commit_all, git

from gungnir_loop.testing import bash, say
from gungnir_loop.workspace.scanner import MAX_SAVED_FILE_BYTES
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


def in_a_container(host, *arguments):
    return host.run([*without_namespaces(), *GUNGNIR, *arguments])


def test_it_resumes_with_its_files_and_its_conversation(host, model):
    run = leave_work(host, model, WORK)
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
    leave_work(host, model, WORK)
    (folder,) = (host.home / "gungnir/work").iterdir()
    view, rules = WorkView(host.workspace, host.home, folder.name), {"": "data/\n"}
    mounted = take_snapshot(view, rules)

    monkeypatch.setattr("gungnir_loop.workspace.views.ways.has_namespaces", lambda: False)
    assert take_snapshot(view, rules) == mounted
    with open_view(view) as opened:
        assert [path.name for path in (opened.path / "data").iterdir()] == ["new"]
    assert not any((view.tree / "data").iterdir())
