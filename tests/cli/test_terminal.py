"""What the commands print: each line is ours, and is said once."""

import os
import pty
import subprocess
import sys

import pytest
from support.proving import GUNGNIR, put
from support.trees import commit_all

from gungnir_loop.testing import bash, say

NAME = "a\nFORGED b"
SUITE = """\
import unittest

class Odd(unittest.TestCase):
    def id(self):
        return "odd\\nFORGED [1]"

    def test_it(self):
        self.fail()

class Plain(unittest.TestCase):
    def test_it(self):
        self.assertTrue(1)
"""


def printed(host, *arguments):
    ran = host.gungnir(*arguments)
    lines = (ran.stdout + ran.stderr).splitlines()
    assert [line for line in lines if line.startswith("FORGED")] == []
    return "\n".join(lines)


def test_a_newline_in_a_file_name_stays_text(host, model):
    model.script(bash("echo 1 > $'a\\nFORGED b'"), say("Done."))
    assert "proven" in printed(host, "run", "Write it", "--check", "true")
    for command in (["changes", "--stat"], ["undo"], ["undo", "--redo"]):
        assert r"a\nFORGED b" in printed(host, *command)
    commit_all(host.workspace)
    put(host.workspace, {NAME: "2"})
    for command in (["changes"], ["undo"], ["check", "--protect", "a*"], ["status"]):
        assert "FORGED b" in printed(host, *command)


def test_a_newline_in_a_test_id_stays_text_and_the_offered_pattern_matches_it(host):
    put(host.workspace, {"test_odd.py": SUITE, "code.txt": "1"})
    commit_all(host.workspace)
    put(host.workspace, {"code.txt": "2"})
    check = ["check", "--tests", f"{sys.executable} -m unittest", "--expect", "same"]
    assert "--may-fail 'odd?FORGED [[]1]'" in printed(host, *check)
    excused = printed(host, *check, "--may-fail", "odd?FORGED [[]1]")
    assert "1 failure excused" in excused
    progress = [line for line in excused.splitlines() if line.startswith("  checking")]
    assert len(progress) == len(set(progress))
    assert any(line.endswith("after the work") for line in progress)


@pytest.mark.parametrize(("keys", "status"), [("dy", 0), ("n", 3)])
def test_one_key_at_a_terminal_accepts_what_needs_review(host, keys, status):
    put(host.root, {"contract.toml": 'protect = ["kept"]\n[[check]]\nhuman = "it looks right"'})
    put(host.workspace, {"logo": "old\n"})
    commit_all(host.workspace)
    put(host.workspace, {"logo": "new\n"})
    host.env.pop("CI", None)
    ours, theirs = pty.openpty()
    in_its_own_terminal = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    command = [sys.executable, "-c", in_its_own_terminal, *GUNGNIR, "check"]
    command += ["--contract", host.root / "contract.toml"]
    with subprocess.Popen(command, stdin=theirs, cwd=host.workspace, env=host.env) as child:
        os.close(theirs)
        shown = b""
        for asked, key in enumerate(keys, 1):
            while shown.count(b"[y/n/d]") < asked:
                shown += os.read(ours, 4096)
            os.write(ours, key.encode())
    os.close(ours)
    assert (child.returncode, b"+new" in shown) == (status, "d" in keys)
    assert host.gungnir("status").stdout.startswith("needs review" if status else "accepted")


def test_the_host_runs_as_install_says_with_no_dsh_on_the_path_and_no_home_named(host, model):
    del host.env["DSH_HOME"]
    host.env |= {"XDG_DATA_HOME": str(host.root / "data"), "PATH": "/usr/bin:/bin"}
    told = host.run([*GUNGNIR, "install"]).stdout.partition("Start it with: gungnir")[2]
    put(host.root, {"contract.toml": '[[check]]\nrun = "true"'})
    host.env["GUNGNIR_CONTRACT"] = str(host.root / "contract.toml")
    model.otherwise = lambda _: say("Hello.")  # this plain host also asks for a title
    ran = host.run([*GUNGNIR, *told.split(), "greet me"])
    assert (ran.returncode, ran.stdout.strip()) == (0, "Hello."), ran.stderr
    assert host.run([*GUNGNIR, "status"]).stdout.startswith("unbroken")
