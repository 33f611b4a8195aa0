"""Snapshots of runs in the real host."""

import threading
from concurrent.futures import ThreadPoolExecutor

from support.processes import PATIENCE
from support.proving import run_json
from support.trees import commit_all, picture, write

import gungnir_loop
from gungnir_loop.commands.prune import prune
from gungnir_loop.testing import call, say


def shell(command):
    return call("bash", command=command, description="Work")


def test_a_model_that_wrecks_the_repository_costs_no_file_of_the_snapshot(host):
    root = host.workspace
    write(root, {"a.py": "committed\n", ".gitignore": "*.env\n"})
    commit_all(root)
    write(root, {"a.py": "not committed\n", "notes/new.txt": "not tracked\n"})
    first = picture(root)
    write(root, {"local.env": "ignored"})
    host.model.script(shell("git reset --hard; git clean -fdx; rm -rf .git"), say("Done."))
    result = run_json(host, "Tidy up")
    assert sorted(path.name for path in root.iterdir()) == [".gitignore", "a.py"]
    assert "2 files changed, 1 line added, 2 removed" in result["stderr"]
    undone = gungnir_loop.undo(cwd=root, env=host.env)
    assert picture(root) == first
    assert "is gone; only files were put back" in undone.warnings[0]


def test_two_runs_in_one_folder_and_a_prune_beside_them_do_no_harm(host):
    write(host.workspace, {"kept": "1", "one": "old", "two": "old"})
    first, both_locked = picture(host.workspace), threading.Barrier(2, timeout=PATIENCE)

    def run(name):
        def work(_request):
            both_locked.wait()
            prune(host.home, 0)
            return shell(f"echo new > {name}")

        host.model.script(work, say("Done."), when=f"Write {name}")
        result = run_json(
            host, f"Write {name}", f"--check=grep new {name}", "--protect=kept", apart=True
        )
        assert result["outcome"] == "proven", result
        return result["session"]

    with ThreadPoolExecutor() as pool:
        sessions = list(pool.map(run, ["one", "two"]))
    for session in sessions:
        gungnir_loop.undo(session, env=host.env)
    assert picture(host.workspace) == first
