"""A profile that an earlier release installed, after the package is upgraded under it."""

import subprocess
import sys
from pathlib import Path

import pytest
from support.proving import put
from support.tiers import sampled

from gungnir_loop.host import profiles
from gungnir_loop.testing import say

RELEASES = ["c955b75", "f9674ca"]
PROFILE = "gungnir-headless"
OWN_LAYER = "# mine\n- {id: tool-jobs, disabled: true}\n"


def installed_by(release, host):
    folder = host.root / release
    folder.mkdir()
    export = ["git", "archive", release, "src", "bundles", "patches"]
    archive = subprocess.run(export, cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs the commit {release}")
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    command = [sys.executable, "-m", "gungnir_loop", "install", "--profile", PROFILE]
    subprocess.run(command, cwd=folder / "src", env=host.env, check=True)
    return profiles.profile_folder(host.home, PROFILE)


@pytest.mark.parametrize("release", sampled(RELEASES, RELEASES[-1]))
def test_it_says_to_install_again_which_keeps_the_user_s_patches(host, model, release):
    folder = installed_by(release, host)
    put(folder, {"cordis.patch.yml": OWN_LAYER})

    refused = host.headless("Go")

    assert (refused.returncode, model.requests) == (1, [])
    (line,) = refused.stderr.splitlines()
    assert f"run `gungnir install --profile {PROFILE}` again" in line

    assert host.gungnir("install", "--profile", PROFILE).returncode == 0
    model.script(say("Done."))
    assert host.headless("Go").returncode == 0
    assert (folder / "cordis.patch.yml").read_text() == OWN_LAYER
