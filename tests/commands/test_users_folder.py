"""`gungnir check --tests` beside a user at work, with real runners in the default sandbox."""

import os
import random
import shlex
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from support.processes import wait_until
from support.projects import LANGUAGES, Project
from support.proving import GUNGNIR
from support.sandbox import without_namespaces
from support.staging import fingerprints
from support.trees import EVERYTHING, git

import gungnir_loop
from gungnir_loop.workspace.kept_aside import NOTE
from gungnir_loop.workspace.views.view import views_folder

PY = LANGUAGES["unittest"]
ZERO, SUM = ("zero", 1, 0, 1), ("sum", 1, 2, 3)
LARGE = {f"node_modules/pkg/{number}.js": "" for number in range(450)}


@pytest.fixture
def project(user):
    return Project(user)


@pytest.fixture
def fixed(project):
    project.commit(PY.code("a - b") | PY.tests(ZERO) | {"uv.lock": "1"})
    project.change(PY.code("a + b") | PY.tests(ZERO, SUM))
    return project


class Paused:
    """A check that waits in its first run, which is on the old code, until it is let go."""

    def __init__(self, project, *options, before=()):
        self.signs = project.user.folder / "signs"
        self.signs.mkdir(exist_ok=True)
        signs = shlex.quote(str(self.signs))
        wait = f"touch {signs}/began; until [ -e {signs}/go ]; do sleep 0.02; done"
        command = [*GUNGNIR, "check", "--writable", self.signs, "--tests", f"{wait}; {PY.command}"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        self.process = subprocess.Popen(
            [*before, *command, *options], cwd=project.root, env=project.user.env, **pipes
        )
        wait_until((self.signs / "began").exists)

    def finish(self):
        (self.signs / "go").touch()
        return self.process.communicate()[0], self.process.returncode

    def kill(self):
        self.process.kill()
        self.process.communicate()


@pytest.mark.parametrize("way", ["as it is", "no namespaces", "no namespaces, --no-sandbox"])
def test_the_user_writes_commits_and_updates_a_lock_file_during_a_check(fixed, way):
    before = without_namespaces() if "no namespaces" in way else ()
    with (fixed.root / "results.csv").open("a", buffering=1) as results:
        check = Paused(fixed, *way.split(", ")[1:], before=before)
        results.write("during\n")
        fixed.change({"uv.lock": "2"})
        git(fixed.root, "add", "-A")
        git(fixed.root, "commit", "-qm", "Mine")
        output, status = check.finish()
        results.write("after\n")
    assert status == 0, output
    assert (fixed.root / "results.csv").read_text() == "during\nafter\n"
    assert (fixed.root / "uv.lock").read_text() == "2"
    assert b"a + b" in git(fixed.root, "show", "HEAD:calc.py")


def test_a_verdict_says_so_if_the_folder_has_moved_on(fixed):
    def edit(event):
        if event.get("experiment") == "after the work":
            fixed.change(PY.code("0"))

    result = gungnir_loop.check(tests=PY.command, cwd=fixed.root, env=fixed.user.env, on_event=edit)
    assert result.outcome == "proven"
    assert result.reason.endswith("when the check began; since then calc.py was changed")


def test_a_kill_leaves_the_folder_as_it_is_and_the_next_command_clears_the_view(fixed):
    before = fingerprints(fixed.root)
    Paused(fixed).kill()
    assert fingerprints(fixed.root) == before
    (view,) = views_folder(fixed.user.gungnir_home).iterdir()
    assert list(view.iterdir())
    subprocess.run([*GUNGNIR, "status"], env=fixed.user.env, capture_output=True)
    assert not list(view.iterdir())


@pytest.mark.parametrize("then", ["nothing", "another commit"])
def test_a_kill_in_place_leaves_a_note_and_the_work_never_returns_on_another_commit(fixed, then):
    work, inode = fixed.files(), (fixed.root / "calc.py").stat().st_ino
    Paused(fixed, "--in-place").kill()
    assert "gungnir status" in (fixed.root / NOTE).read_text()
    if then == "another commit":
        git(fixed.root, "commit", "-q", "--allow-empty", "-m", "Other")
    subprocess.run([*GUNGNIR, "status"], cwd=fixed.root, env=fixed.user.env, capture_output=True)
    if then == "nothing":
        assert (fixed.files(), (fixed.root / "calc.py").stat().st_ino) == (work, inode)
    else:
        assert "a - b" in (fixed.root / "calc.py").read_text()
        assert "a + b" in (fixed.root / ".gungnir-in-place/calc.py.kept").read_text()


@pytest.mark.timeout(3000)
def test_through_kills_beside_a_writer_and_git_a_check_changes_no_byte_inode_or_time(fixed):
    fixed.change(LARGE | {"mine/notes": ""})
    rng, stop, written = random.Random(21), threading.Event(), []

    def theirs():
        return {p: each for p, each in fingerprints(fixed.root).items() if not is_mine(p)}

    def is_mine(path):
        return path.startswith(("mine", ".git/")) or path == ".git"

    def work():
        with (fixed.root / "mine/results").open("a", buffering=1) as results:
            while not stop.wait(0.2):
                written.append(line := f"{len(written)}\n")
                results.write(line)
                git(fixed.root, "add", "mine")
                git(fixed.root, "commit", "-qm", "Mine", "mine")

    before, user = theirs(), threading.Thread(target=work)
    command = [*GUNGNIR, "check", "--since", git(fixed.root, "rev-parse", "HEAD").decode().strip()]
    user.start()
    try:
        for _ in range(200 if EVERYTHING else 3):
            with subprocess.Popen(
                [*command, "--tests", PY.command],
                cwd=fixed.root,
                env=fixed.user.env,
                stderr=subprocess.PIPE,
            ) as check:
                for _ in range(rng.randrange(1, 5)):  # each experiment prints a line
                    check.stderr.readline()
                stop.wait(rng.uniform(0, 0.15))  # somewhere in its view's making, or in its run
                check.send_signal(rng.choice([signal.SIGKILL] * 3 + [signal.SIGTERM]))
                check.communicate()
            assert theirs() == before
    finally:
        stop.set()
        user.join()
    assert git(fixed.root, "show", "HEAD:mine/results").decode() == "".join(written)
    git(fixed.root, "fsck")


def test_what_the_suite_writes_is_left_nowhere(fixed):
    fixed.change(
        {"tests/test_time.py": "import time\nopen('last_run.txt', 'w').write(time.ctime())"}
    )
    assert [fixed.check(PY.command).status for _ in range(2)] == ["pass"] * 2
    assert not (fixed.root / "last_run.txt").exists()


def test_a_test_that_fails_only_for_what_its_last_run_left_is_no_witness(project):
    project.commit(PY.code("a + b") | PY.tests(ZERO))
    once = "import os, unittest\nclass Once(unittest.TestCase):\n"
    once += "    def test_it(self): os.makedirs('.state/made')\n"
    project.change(PY.code("b + a") | {"tests/test_once.py": once})
    verdict = project.check(PY.command, expect="fixed")
    assert verdict.status != "pass"
    assert "on the old code too" in verdict.summary


@pytest.mark.parametrize(("body", "is_proven"), [("a * b", False), ("b + a", True)])
def test_a_run_that_rewrites_a_stored_snapshot_has_not_passed(project, body, is_proven):
    test = "import calc\ndef test_sum(snapshot):\n    assert calc.add(1, 2) == snapshot\n"
    command = "python -m pytest -q -p syrupy --snapshot-update"
    project.change(PY.code("a + b") | {"tests/test_sum.py": test})
    project.user.unconfined(f"PYTHONDONTWRITEBYTECODE=1 {command} -p no:cacheprovider")
    project.commit({})
    project.change(PY.code(body))
    verdict = project.check(command, expect="same")
    assert (verdict.status == "pass") == is_proven, verdict.summary
    assert is_proven or "the run rewrote tests/__snapshots__" in verdict.tests[0].message


def test_a_large_untracked_file_is_there_in_every_state_and_is_nobody_s_work(fixed):
    with (fixed.root / "data.bin").open("wb") as data:
        data.truncate(300 << 20)
    command = f"test -s data.bin && {PY.command}"
    result = gungnir_loop.check(tests=command, cwd=fixed.root, env=fixed.user.env)
    assert result.reason.startswith(f"{PY.id_of('sum')} failed on the old code")


def test_a_command_may_remove_a_large_ignored_folder(fixed):
    fixed.change(LARGE | {f"{at}/{n}": "" for at in (".venv", ".tox") for n in range(450)})
    removing = "rm -rf node_modules && rm -rf .venv && rm -rf .tox"
    verdict = fixed.check(f"{removing} && {PY.command}")
    assert verdict.status == "pass" and "1 other still passes" in verdict.summary
    assert (fixed.root / "node_modules/pkg/1.js").exists()


@pytest.mark.parametrize("before_it", ["", "cat src/*.py >/dev/null; "])
def test_a_suite_that_imports_another_checkout_proves_nothing(project, before_it):
    project.commit({"src/calc.py": PY.code("a + b")["calc.py"]} | PY.tests(SUM))
    shutil.copytree(project.root / "src", first := project.user.folder / "first checkout")
    project.change({"src/calc.py": "def add(a, b) does not parse"})
    verdict = project.check(f"{before_it}PYTHONPATH='{first}' {PY.command}", expect="same")
    assert verdict.status == "inconclusive"
    assert f"imported {first}/calc.py in place of src/calc.py" in verdict.summary
    assert project.check(f"PYTHONPATH=src {PY.command}", expect="same").status == "fail"


@pytest.mark.parametrize(("ignored", "status"), [("", "open"), ("app", "inconclusive")])
def test_a_namesake_is_another_copy_only_if_it_is_no_file_of_the_project(project, ignored, status):
    code = {"app/calc.py": PY.code("a + b")["calc.py"], "src/calc.py": "one = 1\n"}
    project.commit(code | PY.tests(SUM) | {".gitignore": ignored})
    project.change({"src/calc.py": "one = 2 - 1\n"})
    assert project.check(f"PYTHONPATH=app {PY.command}", expect="same").status == status


def test_one_conftest_is_no_copy_of_another(project):
    project.commit({"conftest.py": "", "sub/conftest.py": "", "sub/test_a.py": "def test_a(): ..."})
    project.change({"conftest.py": "collect_ignore = []\n"})
    verdict = project.check(f"{sys.executable} -m pytest -q", expect="same")
    assert "in place of" not in verdict.summary and verdict.status != "inconclusive"


def test_code_that_merely_has_no_test_is_not_taken_for_the_wrong_files(project):
    project.commit(PY.code("a + b") | PY.tests(SUM) | {"untested.py": "one = 1\n"})
    project.change({"untested.py": "one = 2 - 1\n"})
    for _ in range(2):
        verdict = project.check(PY.command, expect="same")
        assert (verdict.status, [each.kind for each in verdict.items]) == ("open", ["untested"])


@pytest.mark.parametrize(
    ("early_end", "status"),
    [
        ("echo no database", "fail"),
        ("echo; echo 'test adds ... FAILED'", "inconclusive"),
    ],
)
def test_a_failure_that_read_no_file_is_doubted_only_if_tests_ran(fixed, early_end, status):
    assert fixed.check(f"{early_end}; false").status == status


def test_a_command_that_hands_its_work_to_a_daemon_needs_in_place(fixed):
    """The daemon stands for Docker's: it runs the tests outside, in the user's own folder."""
    pipes = fixed.user.folder / "daemon"
    pipes.mkdir()
    for name in ("ask", "answer"):
        os.mkfifo(pipes / name)
    serve = (
        f"while read -r <{pipes}/ask; do {PY.command} 2>/dev/null; echo $? >{pipes}/answer; done"
    )
    env = fixed.user.env | {"PYTHONDONTWRITEBYTECODE": "1"}
    command = f"echo >{pipes}/ask; exit $(cat {pipes}/answer)"
    with subprocess.Popen(["bash", "-c", serve], cwd=fixed.root, env=env) as daemon:
        try:
            in_a_view = fixed.check(command, writable=[pipes])
            in_place = fixed.check(command, writable=[pipes], in_place=True)
        finally:
            daemon.kill()
    assert (in_a_view.status, "add --in-place" in in_a_view.summary) == ("inconclusive", True)
    assert [each.kind for each in in_place.items] == ["exit-status"]
    assert "witness" in {each.note for each in in_place.tests}


def test_the_old_state_is_run_again_only_if_what_it_rests_on_has_changed(fixed):
    def runs_on_the_old_state(**options):
        events = []
        fixed.check(PY.command, on_event=events.append, **options)
        return sum(each.get("experiment") == "before the work" for each in events)

    assert [runs_on_the_old_state(), runs_on_the_old_state()] == [1, 0]
    fixed.change({".venv/lib/installed.py": ""})
    assert [runs_on_the_old_state(), runs_on_the_old_state()] == [1, 0]
    fixed.change(PY.code("0"))  # only the tests that the refusal names are run again
    assert (runs_on_the_old_state(), fixed.result.outcome) == (0, "unproven")
    fixed.user.unconfined("git checkout -q . && git clean -fdq && echo 'def f(): 1' >> calc.py")
    assert runs_on_the_old_state() == 1  # any old test might be a witness by now
    fixed.user.unconfined("git checkout -q . && echo '# Sums.' >> calc.py")
    assert (runs_on_the_old_state(), fixed.result.outcome) == (0, "unbroken")


@pytest.mark.skipif(os.geteuid() != 0, reason="makes a mount, and runs as another user")
@pytest.mark.parametrize("options", [[], ["--no-sandbox"]])
def test_it_works_without_privileges_and_with_a_mount_below_the_workspace(fixed, options):
    """Root's own interpreter may be closed to others, so the test opens it."""
    fixed.change(LARGE | {"node_modules/mounted/.keep": ""})
    fixed.user.unconfined(f"chown -R 1234:1234 {fixed.user.folder}")
    command = f"test -e node_modules/mounted/inside -a -e node_modules/pkg/1.js && {PY.command}"
    opened = [
        each for each in Path(sys.executable).resolve().parents if not each.stat().st_mode & 1
    ]
    script = [
        "mount -t tmpfs none node_modules/mounted && touch node_modules/mounted/inside",
        *(_opening(each, Path(sys.base_prefix)) for each in opened),
        'exec setpriv --reuid 1234 --regid 1234 --clear-groups "$@"',
    ]
    unshare = ["unshare", "-m", "bash", "-ec", "\n".join(script), "-"]
    ran = subprocess.run(
        [*unshare, *GUNGNIR, "check", "--tests", command, *options],
        cwd=fixed.root,
        env=fixed.user.env,
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, ran.stderr
    assert list(views_folder(fixed.user.gungnir_home).glob("*/layers/*"))


def _opening(closed, needed):
    """Lines that put an open folder over `closed` in the test's namespace, with `needed` in it."""
    return (
        f"mount -t tmpfs none /mnt; mkdir -p /mnt/{needed.relative_to(closed)}\n"
        f"mount --bind {needed} /mnt/{needed.relative_to(closed)}; mount --rbind /mnt {closed}"
    )
