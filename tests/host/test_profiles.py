"""Profiles that outlive a release, and homes that two installations share."""

import json
import re
import sys

from support.python_plugin import python_with

from gungnir_loop.host import profiles
from gungnir_loop.testing import say

BUNDLE_COPIES = ("gungnir/dsh-gungnir-loop", "node_modules/dsh-gungnir-loop")


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def python_of(folder):
    return json.loads((folder / "gungnir.json").read_bytes())["python"]


def test_two_installations_keep_a_profile_each_and_resume_each_others_sessions(host, model):
    other = python_with(host.root / "other")
    model.script(say("First"), say("Second"))
    session = json.loads(host.gungnir("run", "Remember this", "--json").stdout)["session"]
    [mine] = (host.home / "profiles").glob("gungnir-run*")
    before = contents(mine)

    resumed = host.run([other, "-P", "-m", "gungnir_loop", "run", "Go on", "--resume", session])

    assert (resumed.returncode, resumed.stdout) == (0, "Second\n"), resumed.stderr
    assert "Remember this" in model.requests[-1].text
    assert contents(mine) == before
    used = map(python_of, (host.home / "profiles").glob("gungnir-run*"))
    assert sorted(used) == sorted([sys.executable, other])


def test_the_shared_run_profile_hands_its_patches_down_once_and_is_left_alone(tmp_path):
    shared = profiles.install(tmp_path, "gungnir-run")
    (shared / "cordis.patch.yml").write_text("- {id: tool-web, disabled: true}\n")
    (shared / "gungnir.json").write_text('{"format": 1, "created": true, "python": "/elsewhere"}')
    before = contents(shared)

    own = profiles.profile_folder(tmp_path, profiles.install_run_profile(tmp_path))
    assert "tool-web" in (own / "cordis.patch.yml").read_text()
    assert (python_of(own), contents(shared)) == (sys.executable, before)

    (own / "cordis.patch.yml").write_text("[]")
    assert profiles.install_run_profile(tmp_path) == own.name
    assert (own / "cordis.patch.yml").read_text() == "[]"
    assert sorted((tmp_path / "profiles").iterdir()) == [shared, own]


def test_installing_again_removes_what_an_older_bundle_left_and_nothing_else(tmp_path):
    folder = profiles.install(tmp_path)
    (folder / "node_modules" / "theirs.js").touch()
    before = contents(folder)
    for copy in BUNDLE_COPIES:
        (folder / copy / "gone").mkdir()
        for stale in ("inbox.js", "gone/old.js", "agents/old.js"):
            (folder / copy / stale).touch()
    profiles.install(tmp_path)
    assert contents(folder) == before


def test_a_profile_from_a_later_release_says_to_install_again(host, model):
    link = profiles.profile_folder(host.home, host.profile()) / BUNDLE_COPIES[1] / "sidecar/link.js"
    link.write_text(re.sub(r"PROTOCOL = \d+", "PROTOCOL = 99", link.read_text()))
    run = host.headless("Go")
    assert (run.returncode, model.requests) == (1, [])
    assert f"run `gungnir install --profile {host.profile()}` again" in run.stderr
