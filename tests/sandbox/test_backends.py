"""A newcomer with no means of confinement is refused, and told the cures for their own system."""

import json
import re
import shutil

import pytest
from support.proving import GUNGNIR, put
from support.sandbox import needs_bubblewrap, without_any_sandbox

from gungnir_loop.sandbox import backends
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
    assert backends.install_advice(os_release).endswith(cure)


def test_only_a_setting_that_forbids_namespaces_is_named(tmp_path):
    put(tmp_path, {"kernel/apparmor_restrict_unprivileged_userns": "0\n"})
    assert "container" in backends.allowing_namespaces(tmp_path)
    put(tmp_path, {"kernel/apparmor_restrict_unprivileged_userns": "1\n"})
    assert "restrict_unprivileged_userns=0`" in backends.allowing_namespaces(tmp_path)


@pytest.mark.parametrize("command", [["check"], ["run", "Do it"]], ids=["check", "run"])
def test_with_no_means_at_all_nothing_runs_and_the_cures_are_named(host, model, command):
    del host.env["DSH_PERMISSION_MODE"]
    ran = host.run([*without_any_sandbox(), *GUNGNIR, *command, "--check", "touch ran"])
    assert re.search("Landlock cannot be used.*(Install|Allow) .*--no-sandbox", ran.stderr)
    assert ran.returncode and not model.requests and not (host.workspace / "ran").exists()


@needs_bubblewrap
def test_a_run_in_the_user_s_own_sandbox_goes_ahead(host, model):
    runner = {"runnerCommand": [shutil.which("bwrap")], "runnerFailureSignatures": ["bwrap: "]}
    put(host.root, {"other.yml": json.dumps([{"id": "sandbox", "config": runner}])})
    del host.env["DSH_PERMISSION_MODE"]
    model.script(say("Done."))
    ran = host.gungnir("run", "Do it", "--check", "true", "--patch", str(host.root / "other.yml"))
    assert ran.returncode == 0, ran.stderr
