"""`python record.py RELEASE PYTHON`: store a small home that an installed release has written.

PYTHON is the interpreter of an environment that holds that release. Records name their workspace
by its path, so the test unpacks each archive where it was made.
"""

import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from gungnir_loop.testing import RealHost, ScriptedModel, bash, say

ARCHIVES = Path(__file__).parent
PROJECT = {"tests/t.sh": "grep -qx 42 answer.txt\n", "answer.txt": "0\n", ".gitignore": "*.out\n"}
COMMIT = "git add -A && git -c user.name=a -c user.email=a@example.invalid commit -qm"
_STORED = ("home/sessions", "home/gungnir/ledger*", "home/gungnir/snapshots", "home/gungnir/work")


def place_of(release):
    return Path("/var/tmp", f"gungnir-release-{release}")


def record(release, python):
    with ScriptedModel() as model:
        host = RealHost(place_of(release), model)

        def shell(command):
            subprocess.run(command, shell=True, cwd=host.workspace, check=True)

        def run(task, *options, exits):
            ran = host.run([python, "-P", "-m", "gungnir_loop", "run", task, *options])
            assert ran.returncode == exits, ran.stderr

        def edit_meanwhile(_):
            shell("echo mine > both.txt")
            return say("Done.")

        for path, text in PROJECT.items():
            (host.workspace / path).parent.mkdir(exist_ok=True)
            (host.workspace / path).write_text(text)
        shell(f"git init -q -b main --template= && {COMMIT} Start && echo mine > build.out")
        model.script(bash("echo made | tee made.txt build.out > new.out"), say("Done."))
        run("make a file", "--check", "test -f made.txt", exits=0)
        if release not in ("c955b75", "f9674ca"):  # these worked in the user's folder
            model.script(bash("echo theirs > both.txt"), edit_meanwhile)
            run("write both", "--check", "test -f both.txt", exits=3)
        model.script(bash("echo 41 > answer.txt"))
        unfinished = ("--check", "sh tests/t.sh", "--protect", "tests/", "--max-steps", "1")
        run("find the answer", *unfinished, exits=3)

    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(ARCHIVES / f"{release}.tar.xz", "w:xz") as archive:
        for path in (each for glob in ("workspace", *_STORED) for each in host.root.glob(glob)):
            archive.add(path, path.relative_to(host.root), filter=anonymous)
    shutil.rmtree(host.root)


if __name__ == "__main__":
    record(*sys.argv[1:])
