"""A profile that the first release installed, after the package is upgraded under it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from support.acp_client import acp_client
from support.proving import put, recorded
from support.sessions import endings, whole_logs

from gungnir_loop.dsh import profiles
from gungnir_loop.testing import Reply, bash, say

FIRST_RELEASE = "c955b75"
DONE = say("Done.")
OWN_LAYER = "# mine\n- {id: tool-jobs, disabled: true}\n"


@pytest.fixture(scope="module")
def first_release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first release")
    export = ["git", "archive", FIRST_RELEASE, "src", "bundles", "patches"]
    archive = subprocess.run(export, cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs the commit {FIRST_RELEASE}")
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    return folder


@pytest.fixture
def install(host, first_release):
    def install(template="headless"):
        name = f"gungnir-{template}"
        command = ["-m", "gungnir_loop", "install", "--profile", name, "--from", template]
        subprocess.run([sys.executable, *command], cwd=first_release / "src", env=host.env)
        folder = profiles.profile_folder(host.home, name)
        assert (folder / "node_modules/dsh-gungnir-loop/link.js").exists()
        return folder

    return install


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def bind(host, contract):
    put(host.root, {"contract.toml": contract})
    host.env["GUNGNIR_CONTRACT"] = str(host.root / "contract.toml")


@pytest.mark.whole_host
def test_it_serves_its_start_and_is_up_to_date_for_the_next(host, model, install):
    folder = install("acp")
    put(folder, {"cordis.patch.yml": OWN_LAYER})
    model.script(Reply(status=500), bash("echo hi"), say("One"), say("Two"))
    with acp_client(host) as client:
        session = client.new_session()
        assert client.prompt(session, "Go") == "end_turn"
    assert (client.stderr, model.requests[-1].news) == ("", "hi\n")

    updated = contents(folder)
    assert contents(profiles.install(host.home, folder.name)) == updated
    assert (folder / "cordis.patch.yml").read_text() == OWN_LAYER
    assert json.loads((folder / "gungnir.json").read_bytes())["created"] is True
    with acp_client(host) as client:
        client.resume(session)
        assert client.prompt(session, "Again") == "end_turn"
    assert endings(whole_logs(host)[session]) == ["completed"] * 2


def test_it_enforces_a_contract_in_the_sandbox(host, model, install):
    install()
    host.env["DSH_PERMISSION_MODE"] = "workspace-write"
    put(host.workspace, {"check.sh": "test -f fixed"})
    bind(host, 'protect = ["check.sh"]\n[[check]]\nrun = "sh check.sh"')
    model.script(Reply(status=503), bash("echo true > check.sh"), DONE)
    model.script(bash("printf 'test -f fixed' > check.sh; touch fixed"), DONE)

    ran = host.headless("Fix it")

    assert ran.returncode == 0, ran.stderr
    assert "check.sh was changed" in model.requests[3].news
    assert recorded(host.home, model.requests[0].session)[0].end.outcome == "proven"


def test_a_tests_check_waits_for_the_next_start(host, model, install):
    install()
    bind(host, '[[check]]\ntests = "test -f fixed"')
    refused = host.headless("Fix it")
    assert (refused.returncode, model.requests) == (2, [])
    assert "once dsh is started again" in refused.stderr

    model.script(bash("touch fixed"), DONE)
    assert host.headless("Fix it").returncode == 0
