"""A home that cannot be written gives one line, with the path and the cure."""

import os
import socket
import subprocess

import pytest
from support.proving import GUNGNIR
from support.trees import commit_all, write

pytestmark = pytest.mark.tier("quick")
CHECK = ("check", "--expect", "same", "--tests")
ON_A_DISK = 'mount -t tmpfs -o "$0" disk "$DSH_HOME" && exec "$@"'
NAMESPACE = ["unshare", "--mount", *["--map-root-user"] * bool(os.geteuid())]


@pytest.fixture
def gungnir(visible_path):
    workspace, home = visible_path / "workspace", visible_path / "home"
    workspace.mkdir()
    write(workspace, {"a.py": "# 1"})
    commit_all(workspace)
    write(workspace, {"a.py": "# 2"})

    def run(disk, *arguments, before_it=()):
        env = os.environ | {"DSH_HOME": str(home), "DSH_TELEMETRY_DISABLED": "1"}
        before = [*NAMESPACE, "sh", "-c", ON_A_DISK, disk] if disk else []
        home.mkdir() if disk else home.touch()
        if disk and subprocess.run([*before, "true"], env=env, capture_output=True).returncode:
            pytest.skip("needs to mount a tmpfs")
        command = [*before, *before_it, *GUNGNIR, *arguments]
        ran = subprocess.run(command, cwd=workspace, env=env, capture_output=True, text=True)
        return ran.returncode, ran.stderr.replace(str(home), "HOME").splitlines()

    run.workspace = workspace
    return run


@pytest.mark.parametrize("command", ["check", "run"])
@pytest.mark.parametrize(
    ("disk", "cause"),
    [(None, "HOME is no folder"), ("ro", "HOME is read-only"), ("size=4k", "HOME is full")],
)
def test_it_is_refused_at_once(gungnir, command, disk, cause):
    with socket.socket() as no_model:
        no_model.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{no_model.getsockname()[1]}/v1"
        task = ["task", "--base-url", url, "--model", "none"] * (command == "run")
        code, (line,) = gungnir(disk, command, *task, "--tests", "true")
    assert code == 2 and cause in line and "set DSH_HOME" in line


def test_a_snapshot_that_does_not_fit_names_the_cure(gungnir):
    (gungnir.workspace / "data").write_bytes(os.urandom(3 << 20))
    code, lines = gungnir("size=2m", *CHECK, "true")
    assert code == 2 and "HOME/gungnir/snapshots" in lines[-1] and "gungnir prune" in lines[-1]


def test_a_run_that_fills_the_disk_is_no_verdict(gungnir):
    code, lines = gungnir("size=4m", *CHECK, "head -c 5M /dev/zero > output")
    assert code == 2 and "No space left" in lines[-1] and "gungnir prune" in lines[-1]


def test_a_small_disk_that_has_room_will_do(gungnir):
    code, lines = gungnir("size=4m", *CHECK, "cat a.py; head -c 1M /dev/zero > output")
    assert code == 0, lines


@pytest.mark.parametrize("is_full", [True, False])
def test_prune_makes_room_on_a_full_disk_and_else_spares_a_recent_view(gungnir, is_full):
    (gungnir.workspace / "data").write_bytes(os.urandom(2 << 20))
    fill = 'cat /dev/zero > "$DSH_HOME/filler" 2> /dev/null; ' * is_full
    listing = 'ls "$DSH_HOME"/gungnir/views/*/tree >&2'
    steps = f'"$@" {" ".join(CHECK)} true 2> /dev/null; {fill}"$@" prune && {{ {listing}; true; }}'
    code, lines = gungnir("size=12m", before_it=["sh", "-c", steps, "-"])
    assert code == 0 and ("data" in lines) != is_full, lines
