"""A kill, or a full disk, at any point of a snapshot, an undo or a prune loses nothing."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.trees import EVERYTHING

_FAULTS = Path(__file__).with_name("faults.py")
OPERATIONS = ["snapshot", "undo", "prune", "swap"]


def run_faults(*arguments, before=()):
    env = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])}
    ran = subprocess.run(
        [*before, sys.executable, _FAULTS, *arguments], env=env, capture_output=True
    )
    assert ran.returncode == 0, ran.stderr.decode()
    return int(ran.stdout)


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("operation", OPERATIONS)
def test_a_kill_loses_nothing(tmp_path, operation):
    points = 200 if EVERYTHING else 12
    assert run_faults("kill", operation, tmp_path, str(points)) == points


@pytest.mark.timeout(1800)
def test_a_full_disk_loses_nothing(tmp_path):
    own_mounts = ["unshare", "--map-root-user", "--mount"]
    probe = [*own_mounts, "mount", "-t", "tmpfs", "tmpfs", tmp_path]
    if not shutil.which("unshare") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("needs a mount namespace of its own, for a small disk")
    points = 50 if EVERYTHING else 5
    refusals = run_faults("fill", ",".join(OPERATIONS), tmp_path, str(points), before=own_mounts)
    assert refusals >= len(OPERATIONS)
