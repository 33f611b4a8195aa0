"""Other builds of the host: `gungnir diff --dsh` and `gungnir install --dsh`."""

import json
import shlex
import shutil

import attrs
import pytest
from support.proving import put

from gungnir_loop.diff import scenario
from gungnir_loop.errors import UsageError
from gungnir_loop.host import profiles
from gungnir_loop.host.builds import find_build
from gungnir_loop.host.locations import host_command

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs node")
STOCK_SIDE_DIFFERS = 'case "$DSH_HOME" in */builtin/*) export DSH_PERMISSION_MODE=read-only;; esac'


def make_build(host, line=""):
    """Write a build that calls itself 9.9.9, runs `line`, and is otherwise the installed host."""
    path = host.root / "my builds" / "dsh é"
    version = 'test "$1" = --version && echo 9.9.9 && exit'
    start = f'exec {shlex.join(host_command())} "$@"'
    put(path.parent, {path.name: f"#!/bin/sh\n{version}\n{line}\n{start}\n"})
    path.chmod(0o755)
    return str(path)


@pytest.fixture
def one_scenario(monkeypatch):
    [barrier] = (each for each in scenario.load_scenarios() if each.name == "barrier")
    monkeypatch.setattr(scenario, "load_scenarios", lambda: [attrs.evolve(barrier, lean=True)])


@pytest.mark.tier("default")
def test_a_build_on_which_all_is_the_same_is_accepted_for_that_profile_alone(host, one_scenario):
    profiles.install(host.home, "other")
    build = make_build(host)
    ran = host.gungnir("install", "--dsh", build)
    assert (ran.returncode, "DSH 9.9.9 is accepted" in ran.stdout) == (0, True), ran.stderr
    assert shlex.split(ran.stdout.splitlines()[-1])[-3:] == [build, "--profile", "gungnir-loop"]
    assert profiles.other_accepted_hosts(host.home, "gungnir-loop") == ["9.9.9"]
    assert profiles.other_accepted_hosts(host.home, "other") == []
    assert "no longer accepts DSH 9.9.9" in host.gungnir("install").stdout
    assert profiles.other_accepted_hosts(host.home, "gungnir-loop") == []


@pytest.mark.tier("default")
def test_a_build_that_differs_is_refused_with_the_duty_named(host, one_scenario):
    ran = host.gungnir("install", "--dsh", make_build(host, STOCK_SIDE_DIFFERS))
    assert (ran.returncode, "Duty that differs: Tools (barrier)" in ran.stderr) == (1, True)
    assert not profiles.profile_folder(host.home, "gungnir-loop").exists()


@pytest.mark.tier("default")
def test_a_build_that_cannot_play_a_scenario_is_started_once_for_each_driver(host):
    starts = host.root / "starts"
    build = make_build(host, f"echo >> '{starts}'; echo no such export >&2; exit 1")
    ran = host.gungnir("diff", "--scenarios", "--dsh", build)
    assert (ran.returncode, "no such export" in ran.stdout) == (2, True)
    assert starts.read_text() == "\n\n"


@pytest.mark.parametrize(
    ("name", "cause"), [("/no/dsh", "neither a program"), ("false", "no version")]
)
def test_what_is_no_host_is_refused(name, cause):
    with pytest.raises(UsageError, match=cause):
        find_build(name)


@needs_node
@pytest.mark.tier("quick")
def test_the_version_of_a_host_that_node_runs_is_its_own(host):
    folder = profiles.install(host.home)
    script = """
        import { apply } from 'dsh-gungnir-swap'
        if (process.argv.includes('--version')) console.log('7.0.0-rc.1')
        else apply({ get: () => ({ name: 'gungnir-loop', startedBundles: [] }) })
    """
    put(folder, {"bin.mjs": script})
    build = find_build(str(folder / "bin.mjs"))
    assert build.version == "7.0.0-rc.1"
    assert "not supported: it is 7.0.0-rc.1" in host.run(build.command).stderr

    profiles.install(host.home, host_version=build.version)
    manifest = json.loads((folder / "node_modules/dsh-gungnir-loop/package.json").read_bytes())
    assert manifest["engines"] == {"dsh": f"{profiles.supported_host()} || 7.0.0-rc.1"}
    assert "not supported" not in host.run(build.command).stderr
