"""Working ahead under `gungnir run`: in the sandbox, in each kind of view, and through a kill."""

import json
import subprocess
import sys
import threading

import pytest
from support.processes import PATIENCE, wait_until
from support.proving import GUNGNIR, put
from support.quick_boot import LeanHost
from support.sandbox import without_namespaces
from support.tiers import sampled
from support.trees import commit_all

from gungnir_loop.contract.model import NO_GRANTS
from gungnir_loop.place import Place
from gungnir_loop.sandbox.confinement import Confinement
from gungnir_loop.testing import bash, say

COMMAND = f"{sys.executable} -m unittest"
# Only the judge's runs have CI.
TEST = """\
import os, unittest, calc
class T(unittest.TestCase):
    def test_it(self):
        print("CI is", os.environ.get("CI"), open(".env").read())
        self.assertEqual(calc.double(2), 4)
"""
FIX, DONE = bash("sed -i 's/n + 1/n + n/' calc.py"), say("Done.")
SECRET = "made-up-5f2c9a7b1e"


@pytest.fixture
def host(user, model):
    host = LeanHost(user.folder, model)
    for name in ("DSH_PERMISSION_MODE", "CI", "GUNGNIR_BACKGROUND_BASELINE"):
        host.env.pop(name, None)
    host.env |= {"HOME": str(user.home), "SSH_AUTH_SOCK": ""}
    files = {"calc.py": "def double(n):\n    return n + 1\n", "test_calc.py": TEST}
    put(host.workspace, files | {".gitignore": ".env\n", ".env": f"API_TOKEN={SECRET}\n"})
    commit_all(host.workspace)
    return host


def folder_of(host):
    return Confinement.of(Place(host.workspace, host.home, host.env), NO_GRANTS).folder


@pytest.mark.parametrize("view", sampled(["mounts", "copy"], "copy"))
def test_the_judges_run_answers_the_model_and_is_the_next_turns_baseline(host, model, view):
    def run(*arguments):
        before = without_namespaces() if view == "copy" else []
        ran = host.run([*before, *GUNGNIR, "run", *arguments])
        return ran.returncode, ran.stdout + ran.stderr

    results, scratch = folder_of(host) / "results", folder_of(host) / "scratch"
    trespass = bash(f"cat {results}/*; touch {results}/mine || touch {scratch}/mine || echo closed")
    model.script(FIX, trespass, bash(COMMAND), DONE)
    status, shown = run("fix it", "--tests", COMMAND)
    assert (status, "before the work" in shown) == (0, True), shown
    assert "closed" in model.requests[2].news and "outcomes" not in model.requests[2].news
    assert "CI is true" in model.requests[3].news and SECRET not in model.requests[3].text
    assert not any(SECRET in each.read_text() for each in results.iterdir())

    model.script(bash("sed -i 's/n + n/n/' calc.py"), DONE, say("Blocked: I cannot."))
    status, shown = run("--continue", "tidy it")
    assert (status, "before the work" in shown) == (3, False), shown
    assert "test_it" in model.requests[-1].news


@pytest.mark.tier("all")
def test_a_kill_while_the_judge_works_ahead_leaves_no_result(host, model):
    def sleepers():
        return subprocess.run(["pgrep", "-f", marker], capture_output=True).stdout

    marker, killed = f"sleep 9{abs(hash(host.root)) % 10**6}.5", threading.Event()
    hang = bash(f"echo \"import os; os.system('sl''eep {marker[6:]}')\" >> calc.py")
    model.script(FIX + hang, lambda _: (killed.wait(PATIENCE), DONE)[1])
    command = [*GUNGNIR, "run", "fix it", "--tests", COMMAND]
    with subprocess.Popen(command, cwd=host.workspace, env=host.env) as running:
        wait_until(sleepers)
        stored = set((folder_of(host) / "results").iterdir())
        running.kill()
    wait_until(lambda: not sleepers())
    wait_until(lambda: "running" not in host.gungnir("status", "--json").stdout)
    killed.set()
    assert set((folder_of(host) / "results").iterdir()) == stored

    model.script(bash("sed -i '$d' calc.py"), DONE)
    result = json.loads(host.gungnir_apart("run", "--continue", "--json").stdout)
    assert (result["outcome"], "n + n" in (host.workspace / "calc.py").read_text()) == (
        "proven",
        True,
    )
