"""A newcomer with no usable bubblewrap is told the cure for their own system."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest
from support.proving import GUNGNIR, put

from gungnir_loop.sandbox import bubblewrap
from gungnir_loop.testing import say


@pytest.mark.parametrize(
    ("os_release", "cure"),
    [
        ({"ID": "debian"}, "apt-get install bubblewrap`"),
        ({"ID": "linuxmint", "ID_LIKE": "ubuntu debian"}, "apt-get install bubblewrap`"),
        ({"ID": "rocky", "ID_LIKE": "rhel centos fedora"}, "dnf install bubblewrap`"),
        ({"ID": "opensuse-leap", "ID_LIKE": "suse opensuse"}, "zypper install bubblewrap`"),
        ({"ID": "manjaro", "ID_LIKE": "arch"}, "pacman -S bubblewrap`"),
        ({"ID": "nixos"}, "your distribution's package bubblewrap"),
    ],
)
def test_the_command_that_installs_it_is_that_of_the_distribution(os_release, cure):
    assert bubblewrap.installing(os_release).endswith(cure)


def test_only_a_setting_that_forbids_namespaces_is_named(tmp_path):
    put(tmp_path, {"kernel/apparmor_restrict_unprivileged_userns": "0\n"})
    assert "container" in bubblewrap.allowing_namespaces(tmp_path)
    put(tmp_path, {"kernel/apparmor_restrict_unprivileged_userns": "1\n"})
    assert "restrict_unprivileged_userns=0`" in bubblewrap.allowing_namespaces(tmp_path)


@pytest.mark.parametrize(
    "command",
    [
        [*GUNGNIR, "check", "--check", "true"],
        [*GUNGNIR, "run", "Do it", "--check", "true"],
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", "forbids"],
    ],
    ids=["check", "run", "tests"],
)
def test_where_it_is_missing_the_cure_is_printed(host, model, command):
    programs = host.root / "programs"
    programs.mkdir()
    for program in Path("/usr/bin").iterdir():
        if program.name != "bwrap":
            (programs / program.name).symlink_to(program)
    host.env |= {"PATH": str(programs), "DSH_PERMISSION_MODE": "workspace-write"}
    ran = host.run(command)
    assert bubblewrap.cure(bubblewrap.trouble_with(None)) in ran.stdout + ran.stderr


@pytest.mark.usefixtures("visible_path")
def test_a_run_in_another_sandbox_says_what_is_lost_and_the_cure(host, model):
    runner = {"runnerCommand": [shutil.which("bwrap")], "runnerFailureSignatures": ["bwrap: "]}
    patch = json.dumps([{"id": "sandbox", "config": runner}])
    put(host.root, {"bin/bwrap": "#!/bin/sh\nexit 1", "other.yml": patch})
    (host.root / "bin" / "bwrap").chmod(0o755)
    host.env["PATH"] = f"{host.root / 'bin'}:{host.env['PATH']}"
    del host.env["DSH_PERMISSION_MODE"]
    model.script(say("Hello."))
    ran = host.gungnir("run", "Greet me", "--patch", str(host.root / "other.yml"))
    assert ran.returncode == 0, ran.stderr
    assert re.search("cannot close ~/.ssh.*Allow user namespaces", ran.stderr)

    ran = host.gungnir("run", "Do it", "--check", "true", "--patch", str(host.root / "other.yml"))
    assert (ran.returncode, len(model.requests)) == (1, 1)
    assert re.search("cannot close ~/.ssh.*add --in-place", ran.stderr)
