"""A profile and a session from an earlier release, after the package is upgraded under them."""

import json
import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib import metadata
from pathlib import Path

import pytest
from support.proving import put, run_json
from support.tiers import sampled

from gungnir_loop.host import profiles
from gungnir_loop.testing import bash, say

RELEASES = ["c955b75", "f9674ca"]
PROFILE = "gungnir-headless"
OWN_LAYER = "# mine\n- {id: tool-jobs, disabled: true}\n"


def exported(release, host):
    folder = host.root / release
    folder.mkdir()
    export = ["git", "archive", release, "src", "bundles", "patches", "pyproject.toml"]
    archive = subprocess.run(export, cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs the commit {release}")
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    return folder


def gungnir_of(release, host):
    """Its command, in an environment of its own: the host starts Python anew, with `-E`."""
    folder = exported(release, host)
    project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    plugins = (" = ".join(each) for each in project["entry-points"]["gungnir_loop"].items())
    about = {
        "METADATA": f"Name: {project['name']}\nVersion: {metadata.version(project['name'])}\n",
        "entry_points.txt": "\n".join(["[gungnir_loop]", *plugins]),
    }
    venv.create(folder / "venv", symlinks=True)
    (packages,) = folder.glob("venv/lib/*/site-packages")
    put(packages / "dsh_gungnir_loop-0.dist-info", about)
    put(packages, {"release.pth": f"{folder / 'src'}\n{sysconfig.get_path('purelib')}\n"})
    return [str(folder / "venv/bin/python"), "-m", "gungnir_loop"]


def installed_by(release, host):
    command = [sys.executable, "-m", "gungnir_loop", "install", "--profile", PROFILE]
    subprocess.run(command, cwd=exported(release, host) / "src", env=host.env, check=True)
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


@pytest.mark.parametrize("release", sampled(RELEASES, RELEASES[-1]))
def test_its_session_opens_and_resumes_under_the_contract_that_it_locked(host, model, release):
    put(host.workspace, {"kept": "strict\n"})
    model.script(bash("echo bent > kept; touch fixed"), say("It is bent."))
    options = ["--check", "test -f fixed", "--protect", "kept", "--max-steps", "2", "--json"]
    ran = host.run([*gungnir_of(release, host), "run", "Mend the importer", *options])
    assert ran.returncode == 3, ran.stderr
    run = json.loads(ran.stdout)["session"]
    stored = json.loads(host.gungnir("status", run, "--json").stdout)
    assert (stored["outcome"], stored["answer"]) == ("unproven", "It is bent.")
    assert "ahead" not in stored["events"][0]["data"], "today's source wrote it"
    assert "Mend the importer" in host.gungnir("report", "-o", "-").stdout

    model.script(say("Done."), bash("echo strict > kept"), say("Done."))
    resumed = run_json(host, "--resume", run, "Try again", "--max-steps", "9")

    assert (resumed["outcome"], resumed["usage"]["steps"]) == ("proven", 5)
    assert "It is bent." in model.requests[2].text and "kept" in model.requests[3].news
