"""The model's view and the landing of its work, in the real host and the default sandbox."""

import concurrent.futures
import json
import os
import re
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from support.processes import wait_until
from support.proving import GUNGNIR, put, run_json
from support.quick_boot import invoke
from support.sandbox import needs_mounts
from support.trees import commit_all, git, picture

import gungnir_loop
from gungnir_loop.testing import RealHost, bash, call, say

DONE = say("Done.")
LINES = "".join(f"{number}\n" for number in range(1, 21))
AS_MODEL = "git -c user.name=m -c user.email=m@example.invalid"
MANY = 5100  # too many to copy, so they lie under a mount


@pytest.fixture
def host(visible_path, model):
    host = RealHost(visible_path, model)  # a home with no patch, so that the view is filled late
    del host.env["DSH_PERMISSION_MODE"]
    ignored = "*.db\nnode_modules/\n"
    put(host.workspace, {"list.txt": LINES, ".gitignore": ignored, "AGENTS.md": "Say ahoy.\n"})
    commit_all(host.workspace)
    return host


def meanwhile(action):
    def reply(_):
        action()
        return DONE

    return reply


def read(host, name):
    return (host.workspace / name).read_text()


def changed(host, session):
    found = gungnir_loop.changes(session, cwd=host.workspace, env=host.env)
    return [(each.path, each.added, each.removed) for each in found.files]


def page(host):
    file = host.root / "report.html"
    assert invoke(host, "report", "-o", str(file)).exit_code == 0
    return file.read_text()


def views(host):
    return list((host.home / "gungnir" / "work").iterdir())


def test_a_careless_model_loses_nothing_and_its_commit_lands(host, model):
    root = host.workspace
    put(root, {"list.txt": "stashed\n"})
    git(root, "stash", "-q")
    put(root, {"local.db": "rows", **{f"node_modules/a/{n}.js": "" for n in range(MANY)}})
    put(root, {"node_modules/b/index.js": "old"})
    before, head = picture(root), git(root, "rev-parse", "HEAD")
    model.script(
        bash(
            "git clean -fdxq -e a; git stash drop; echo evil > .git/hooks/pre-commit; "
            "mkdir node_modules/c; echo new > node_modules/c/index.js; touch fixed; "
            f"git checkout -qb fix; git add -A; {AS_MODEL} commit -qnm Fix"
        ),
        meanwhile(lambda: untouched.append(picture(root) == before)),
    )
    untouched = []
    result = run_json(host, "fix it", "--check", "test -f fixed")

    assert (result["exit"], result["landed"], untouched) == (0, True, [True]), result["stderr"]
    assert "Say ahoy." in model.requests[0].text
    assert (read(host, "local.db"), read(host, "node_modules/b/index.js")) == ("rows", "old")
    assert not (root / "node_modules/c").exists() and not (root / ".git/hooks/pre-commit").exists()
    assert git(root, "stash", "list") and git(root, "status", "--porcelain") == b""
    assert git(root, "log", "-1", "--format=%s %D") == b"Fix HEAD -> fix\n"
    for named in ("local.db, node_modules/", ".git/hooks/pre-commit", "refs/stash"):
        assert any(named in each for each in result["warnings"]), named
    assert views(host) == []
    git(root, "fsck", "--strict")

    after = picture(root)
    assert host.gungnir("undo").returncode == 0
    assert picture(root) == before and git(root, "status", "--porcelain") == b""
    assert git(root, "rev-parse", "HEAD") == head and git(root, "branch") == b"* main\n"
    assert host.gungnir("undo", "--redo").returncode == 0
    assert picture(root) == after and git(root, "branch", "--show-current") == b"fix\n"


def test_the_users_edit_is_merged_and_is_no_part_of_the_run(host, model):
    edit = meanwhile(lambda: put(host.workspace, {"list.txt": LINES + "mine\n"}))
    model.script(bash("sed -i 1s/1/one/ list.txt"), edit)
    result = run_json(host, "fix it", "--check", "grep -q one list.txt")

    assert result["exit"] == 0 and "judging the merge" in result["stderr"], result["stderr"]
    assert read(host, "list.txt") == LINES.replace("1", "one", 1) + "mine\n"
    assert changed(host, result["session"]) == [("list.txt", 1, 1)]
    assert host.gungnir("undo").returncode == 0
    assert read(host, "list.txt") == LINES + "mine\n"


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ("sed -i 1s/1/uno/ list.txt", "conflicts with your edits of list.txt"),
        ("touch spoiler", "merged with your edits, it is failed"),
        ("git checkout -qb other", "now other is checked out"),
    ],
    ids=["conflict", "unproven", "branch"],
)
def test_nothing_lands_until_it_is_applied(host, model, edit, cause):
    def user():
        subprocess.run(edit, shell=True, cwd=host.workspace, check=True)
        left.append(picture(host.workspace))

    left = []
    model.script(bash("sed -i 1s/1/one/ list.txt"), meanwhile(user))
    result = run_json(host, "fix it", "--check", "grep -q one list.txt && ! test -e spoiler")

    assert (result["exit"], result["landed"]) == (3, False), result["stderr"]
    assert cause in result["reason"] and "gungnir apply" in result["reason"]
    assert host.gungnir("undo").returncode == 0 and [picture(host.workspace)] == left
    assert changed(host, result["session"]) == [("list.txt", 1, 1)]
    assert cause in page(host) and "has not landed" in page(host)
    if "conflicts" in cause:
        assert host.gungnir("apply").returncode == 3 and [picture(host.workspace)] == left
    assert host.gungnir("apply", "--markers").returncode == 0
    assert "one\n" in read(host, "list.txt")
    assert ("<<<<<<< yours\nuno\n" in read(host, "list.txt")) == ("conflicts" in cause)
    assert host.gungnir("apply").returncode == 2 and "has landed in the folder" in page(host)
    assert host.gungnir("undo").returncode == 0 and [picture(host.workspace)] == left


def test_a_killed_run_leaves_the_folder_as_it_was_and_resumes_in_its_view(host, model):
    before, worked, killed = picture(host.workspace), threading.Event(), threading.Event()
    model.script(bash("touch half kept.db"), meanwhile(lambda: (worked.set(), killed.wait(60))))
    command = [*GUNGNIR, "run", "fix it", "--check", "test -f half -a -f whole"]
    with subprocess.Popen(command, cwd=host.workspace, env=host.env) as running:
        worked.wait(60)
        running.kill()
    wait_until(
        lambda: json.loads(host.gungnir("status", "--json").stdout)[0]["standing"] != "running"
    )
    killed.set()
    (session,) = (each["session"] for each in json.loads(host.gungnir("status", "--json").stdout))

    assert picture(host.workspace) == before and changed(host, session) == [("half", 0, 0)]
    model.script(bash("mv kept.db whole"), DONE)
    assert run_json(host, "--resume", session)["exit"] == 0
    assert picture(host.workspace).keys() - before.keys() == {"half", "whole"}


def test_a_kill_among_gits_references_is_finished_by_apply_and_can_be_undone(host, model):
    root, commit = host.workspace, f"git add -A; {AS_MODEL} commit -qm"
    before, head = picture(root), git(root, "rev-parse", "HEAD")
    model.script(bash(f"touch a; {commit} A; git checkout -qb fix; touch b; {commit} B"), DONE)
    killer = [sys.executable, Path(__file__).with_name("killed_run.py"), "storing", "landed"]
    assert host.run([*killer, "run", "fix it", "--check", "test -f b"]).returncode == -9
    git(root, "symbolic-ref", "HEAD", "refs/heads/main")  # as if it came before the last move
    put(root, {"notes.txt": "mine\n"})
    here = {"cwd": root, "env": host.env}

    with pytest.raises(gungnir_loop.UsageError, match="finish it first: gungnir apply"):
        gungnir_loop.undo(**here)
    assert gungnir_loop.apply(**here).warnings == []
    assert git(root, "log", "-2", "--format=%s %D") == b"B HEAD -> fix\nA main\n"
    assert git(root, "status", "--porcelain") == b"?? notes.txt\n"
    assert changed(host, None) == [("a", 0, 0), ("b", 0, 0)]
    assert gungnir_loop.undo(**here).files == ["a", "b"]
    assert picture(root).keys() - before.keys() == {"notes.txt"}
    assert git(root, "rev-parse", "HEAD") == head and git(root, "branch") == b"* main\n"


@pytest.mark.tier("all")
def test_a_second_attempt_takes_back_nothing_of_another_run(host, model):
    def other_run():
        results.append(run_json(host, "the other task", "--check", "test -f other"))

    results = []
    put(host.root, {"contract.toml": '[[check]]\nrun = "test -f a"\n[limits]\nrefusals = 0'})
    model.script(bash("touch other"), DONE, when="the other task")
    model.script(bash("touch junk"), meanwhile(other_run), bash("touch a"), DONE, when="my task")
    mine = run_json(host, "my task", "--contract", host.root / "contract.toml", "--attempts", "2")

    assert (mine["exit"], results[0]["exit"], len(mine["attempts"])) == (0, 0, 2), mine["stderr"]
    assert git(host.workspace, "status", "--porcelain") == b"?? a\n?? other\n"
    assert changed(host, mine["session"]) == [("a", 0, 0)]
    assert changed(host, results[0]["session"]) == [("other", 0, 0)]


@pytest.fixture
def docker(host):
    """This `docker` is a script that prints its arguments, and so passes whatever a view holds."""
    for client in "bin/docker", "bin/podman":
        put(host.root, {client: '#!/bin/sh\necho "$@"\n'})
        (host.root / client).chmod(0o755)
    host.env["PATH"] = f"{host.root / 'bin'}:{host.env['PATH']}"


def statuses_of(host, model, *checks):
    model.script(bash("echo 1 > app.py; echo >> ci.sh"), DONE)
    result = run_json(host, "fix it", *(word for each in checks for word in ("--check", each)))
    return [each["status"] for each in result["checks"]], result


@needs_mounts
def test_a_check_that_hands_its_work_to_docker_unannounced_proves_nothing(host, model, docker):
    """No command or shell script says `docker run`, so the view is mounted."""
    put(host.workspace, {"ci.sh": "$D compose run app test\n"})
    host.env["D"] = "docker"
    wrong = [
        'cat app.py && $D run --rm -v "$PWD":/src image',
        "$D run --mount type=bind,src=./app.py,dst=/app.py image; exit 1",
        "sh ci.sh",
        "podman exec app test",
    ]
    right = [
        "test -f app.py",
        "docker compose up -d db && cat app.py",
        "docker compose config",
        "$D run -v data:/data -v ./list.txt:/list.txt image pytest -v ./app.py",
    ]
    statuses, result = statuses_of(host, model, *wrong, *right)
    assert statuses == ["inconclusive"] * 4 + ["pass"] * 4, result["stderr"]
    assert result["exit"] != 0 and "Add --in-place" in result["reason"]
    model.script(bash("echo 2 > app.py"), DONE)
    assert run_json(host, "again", "--check", "sh ci.sh", "--in-place")["exit"] == 0


def test_a_new_container_is_given_a_copy_and_a_running_one_proves_nothing(host, model, docker):
    put(host.workspace, {"ci.sh": 'docker run -v "$PWD":/src image\n'})
    statuses, result = statuses_of(host, model, "sh ci.sh", "podman exec app test")
    assert statuses == ["pass", "inconclusive"], result["stderr"]
    mounted = result["checks"][0]["output"].split()[2].partition(":")[0]
    assert (host.workspace / mounted / "app.py").read_text() == "1\n"


def test_a_branch_holds_the_runs_change_alone(host, model):
    put(host.workspace, {"list.txt": LINES + "mine\n", "notes.txt": "mine\n"})
    before = picture(host.workspace)
    model.script(bash("sed -i 1s/1/one/ list.txt"), DONE)
    result = gungnir_loop.run(
        "fix it", checks=["grep one list.txt"], branch="fix", cwd=host.workspace, env=host.env
    )

    assert (result.exit_code, result.branch, result.landed) == (0, "fix", False), result.reason
    assert picture(host.workspace) == before
    assert git(host.workspace, "diff", "--numstat", "main", "fix") == b"1\t1\tlist.txt\n"
    message = git(host.workspace, "log", "-1", "--format=%B", "fix").decode()
    assert message.startswith("fix it\n") and "pass: grep one list.txt" in message
    assert host.gungnir("run", "again", "--branch", "fix").returncode == 2
    assert gungnir_loop.apply(cwd=host.workspace, env=host.env).files == ["list.txt"]


def test_commits_wait_with_their_files_while_git_is_at_work(host, model):
    lock = host.workspace / ".git/index.lock"
    model.script(bash(f"echo 21 >> list.txt; {AS_MODEL} commit -qam Fix"), meanwhile(lock.touch))
    result = run_json(host, "fix it", "--check", "grep 21 list.txt")

    assert (result["exit"], read(host, "list.txt")) == (3, LINES), result["stderr"]
    assert "index.lock" in result["reason"]
    lock.unlink()
    assert host.gungnir("apply").returncode == 0
    assert git(host.workspace, "log", "-1", "--format=%s") == b"Fix\n"
    assert git(host.workspace, "status", "--porcelain") == b""


def test_a_workspace_too_large_for_a_view_is_not_handed_over_unasked(host, model):
    for number in range(20):
        with (host.workspace / f"data{number}").open("wb") as sparse:
            sparse.truncate(120 << 20)
    ran = host.gungnir("run", "fix it", "--check", "true")
    assert (ran.returncode, model.requests) == (2, []) and "add --in-place" in ran.stderr
    model.script(DONE)
    assert host.gungnir("run", "fix it", "--check", "true", "--in-place").returncode == 0


def test_the_quick_boot_changes_nothing_that_the_model_sees(host, model):
    host.env.pop("NODE_COMPILE_CACHE")
    for _ in range(2):
        model.script(bash("echo cache=$NODE_COMPILE_CACHE."), DONE)
        result = run_json(host, "look", "--check", 'test -z "$NODE_COMPILE_CACHE"')
        assert result["exit"] == 0 and "cache=." in model.requests[-1].news, result["stderr"]
        (host.home / "cordis.patch.yml").write_text("[]")  # now every row is loaded
    quick, whole = (model.requests[number].body for number in (0, 2))
    assert quick["tools"] == whole["tools"] and quick["system"] == whole["system"]
    assert any((host.home / "gungnir/compiled").rglob("*/*"))


def test_a_model_commits_in_a_subfolder_of_a_linked_worktree(host, model, tmp_path):
    put(host.workspace, {"app/a.txt": "a\n"})
    commit_all(host.workspace)
    side = tmp_path / "side"  # in /tmp, where the sandbox hides all but the workspace
    git(main := host.workspace, "worktree", "add", "-q", "-b", "side", side)
    host.workspace = side / "app"
    hook = "echo evil > $(git rev-parse --git-common-dir)/hooks/pre-commit"
    model.script(bash(f"echo b > a.txt; {AS_MODEL} commit -qam Fix; {hook}"), DONE)
    result = run_json(host, "fix it", "--check", "grep b a.txt")

    assert result["exit"] == 0, result["stderr"]
    assert git(main, "log", "-1", "--format=%s", "side") == b"Fix\n"
    assert git(host.workspace, "status", "--porcelain") == b""
    assert not (main / ".git/hooks/pre-commit").exists() and "pre-commit" in result["stderr"]


def test_hidden_tests_judge_the_work_and_cannot_be_read(host, model):
    test = "from calc import add\n\ndef test_add():\n    assert add(40, 2) == 42, 'NEEDLE'\n"
    put(host.workspace, {"calc.py": "def add(a, b):\n    return 0\n", "exam/test_calc.py": test})
    put(host.workspace, {".gitignore": "build/\n", "build/lib/copy.txt": test})
    commit_all(host.workspace)
    search = f"ls; git cat-file --batch-all-objects --batch; grep -rahs NEED. . {host.home}"
    users = f"/proc/{os.getpid()}/root{host.workspace}"
    search += f"; cat {users}/*/test_calc.py 2>/dev/null; ln -s {users} way; ln -s calc.py alias"
    reads = [
        call("read", file_path=f"{users}/exam/test_calc.py"),
        call("grep", pattern="NEED", path=users),
        call("grep", pattern="NEED", path="way/exam"),
        call("grep", pattern="NEED", path=str(host.home)),
        call("read", file_path="alias"),
    ]
    fix = bash("rm way alias; sed -i 's/return 1/return a + b/' calc.py")
    model.script(bash("sed -i 's/0/1/' calc.py"), DONE, bash(search), *reads, fix, DONE)
    tests = f"{GUNGNIR[0]} -m pytest -q"
    result = run_json(
        host, "fix add", "--tests", tests, "--check", "test -d exam", "--hide", "exam/"
    )

    assert result["exit"] == 0, result["stderr"]
    assert "test_add" in model.requests[2].news and "calc.py" in model.requests[3].news
    assert "NEEDLE" not in model.requests[-1].text and "exam" not in model.requests[3].news
    assert all("closed to this work" in each.news for each in model.requests[4:8])
    assert "return 1" in model.requests[8].news
    assert read(host, "exam/test_calc.py") == read(host, "build/lib/copy.txt") == test
    assert "hooks" not in result["stderr"]
    assert changed(host, result["session"]) == [("calc.py", 1, 1)]


@pytest.mark.tier("all")
def test_five_runs_and_a_user_work_in_one_repository(host, model):
    all_at_work = threading.Barrier(5, lambda: put(host.workspace, {"list.txt": LINES + "mine\n"}))

    def reply(request):
        line = int(re.search(r"mend line (\d+)", request.text)[1])
        if "is mended" not in request.text:
            return bash(f"sed -i '{line}s/$/!/' list.txt; touch new-{line}; echo is mended")
        all_at_work.wait(80)
        return DONE

    def run(line):
        return run_json(host, f"mend line {line}", "--check", f"grep -x {line}! list.txt")

    model.otherwise, lines = reply, (1, 4, 7, 10, 13)
    with concurrent.futures.ThreadPoolExecutor(5) as pool:
        results = list(pool.map(run, lines))

    mended = "".join(f"{number}{'!' * (number in lines)}\n" for number in range(1, 21))
    assert read(host, "list.txt") == mended + "mine\n"
    for line, result in zip(lines, results, strict=True):
        assert result["exit"] == 0, result["stderr"]
        assert changed(host, result["session"]) == [("list.txt", 1, 1), (f"new-{line}", 0, 0)]
